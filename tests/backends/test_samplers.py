import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import emulib
from emulib import Choice, Constraint, Integer, Log, ParameterSpace
from emulib.parts.lookup import _installed
from emulib.testing import check_sampler, strategies
from emulib_backends.samplers import Edges, Given, Join, LatinHypercube, Normal, Sobol, Uniform

RANDOM = [
    Uniform(),
    Normal(),
    LatinHypercube(),
    Sobol(),
    Edges(0.2),
    Join([Sobol(), Uniform()], [3]),
]
BOX = ParameterSpace({"a": (0, 1), "b": (10, 20)})


@pytest.mark.parametrize("sampler", RANDOM, ids=lambda s: s.name)
def test_our_samplers_keep_the_contract(sampler):
    check_sampler(sampler)
    assert emulib.lookup("sampler", sampler.name) is type(sampler)


def test_every_declared_backend_can_be_found():
    for kind in ("sampler", "simulator", "learner", "emulator", "features"):
        for name in _installed(kind):
            assert emulib.lookup(kind, name).name == name


@given(st.sampled_from(RANDOM), strategies.spaces(), st.integers(8, 40), st.integers(0, 2**31))
def test_samples_lie_in_the_space_and_follow_the_seed(sampler, space, n, seed):
    points = attrs.evolve(sampler, seed=seed).points(space, n)
    assert points.shape == (n, len(space))
    assert space.contains(points).all()
    assert np.array_equal(points, attrs.evolve(sampler, seed=seed).points(space, n))
    assert not np.array_equal(points, attrs.evolve(sampler, seed=seed + 1).points(space, n))


def test_a_latin_hypercube_has_one_point_in_each_slice():
    slices = (BOX.to_unit(LatinHypercube().points(BOX, 10)) * 10).astype(int)
    assert (np.sort(slices, axis=0) == np.arange(10)[:, None]).all()


def test_a_normal_sampler_is_truncated_and_not_clipped():
    a = Normal({"a": 0.1}, {"a": 0.3}).points(BOX, 4000)[:, 0]
    assert stats.kstest(a, stats.truncnorm(-1 / 3, 3, 0.1, 0.3).cdf).pvalue > 0.01


def test_a_join_makes_an_er_set_of_given_nodes_and_a_narrow_box():
    nodes = Given({"b": [10, 20], "a": [0, 1]})
    check_sampler(nodes, BOX, 2)
    design = Join([nodes, Uniform(within={"a": (0.4, 0.6)})], [2]).sample(BOX, 30)
    assert design.a.values[:2].tolist() == [0, 1]
    assert (abs(design.a[2:] - 0.5) <= 0.1).all()
    assert list(design.a.attrs["range"]) == [0, 1]


def test_a_given_point_outside_the_space_is_refused_and_not_dropped():
    with pytest.raises(emulib.DomainError, match="a=2"):
        Given({"a": [0.5, 2], "b": [10, 10]}).points(BOX, 2)


def test_constraints_that_leave_no_room_are_reported():
    with pytest.raises(emulib.SettingError, match="almost none"):
        Uniform().points(BOX.narrowed({}, constraints=[Constraint({"a": 1}, high=-1)]), 4)


def test_the_check_catches_a_sampler_that_ignores_its_generator():
    @attrs.frozen
    class Unseeded(emulib.Sampler):
        def draw(self, space, n, rng):
            return space.from_unit(np.random.default_rng().random((n, len(space))))

    with pytest.raises(AssertionError, match="generator"):
        check_sampler(Unseeded())


KINDS = ParameterSpace(
    {"mass": Log(1e-2, 1e2), "layers": Integer(1, 6), "wind": Choice(["a", "b", "c", "d", "e"])}
)


@pytest.mark.parametrize("sampler", RANDOM, ids=lambda s: s.name)
def test_a_log_is_drawn_in_its_logarithm_and_every_integer_and_option_is_drawn(sampler):
    design = sampler.sample(KINDS, 1024)
    assert 0.45 < (design.mass < 1).mean() < 0.55
    assert set(design.layers.values) == {1, 2, 3, 4, 5, 6}
    counts = np.unique(design.wind, return_counts=True)[1]
    np.testing.assert_allclose(counts / 1024, 0.2, atol=0.04)


@pytest.mark.parametrize("options", [["e", "c"], ["d"], "b"])
def test_within_keeps_some_options_under_their_own_names(options):
    inner = Sobol(within={"wind": options, "layers": (2, 3), "mass": (1, 100)})
    for sampler in (inner, Join([inner, inner], [8], within={"wind": ["e", "d", "c", "b"]})):
        design = sampler.sample(KINDS, 16)
        assert set(design.wind.values) == set(options)
        assert set(design.layers.values) == {2, 3}
        assert (design.mass < 10).sum() == 8


def test_a_normal_log_peaks_at_its_mean_and_a_choice_has_none():
    logs = np.log(Normal({"mass": 0.5}, {"mass": 0.2}).points(KINDS, 2000)[:, 0])
    assert stats.kstest(logs, stats.norm(np.log(0.5), 0.2).cdf).pvalue > 0.01
    with pytest.raises(emulib.SettingError, match="wind is not among"):
        Normal({"wind": 1}).points(KINDS, 2)


def test_given_points_may_hold_words_but_no_fraction_for_an_integer():
    table = {"wind": ["e", "b"], "mass": [1, 2], "layers": [3, 4]}
    assert Given(table).points(KINDS, 2).tolist() == [[1, 3, 4], [2, 4, 1]]
    with pytest.raises(emulib.DomainError, match=r"layers=3\.5"):
        Given(table | {"layers": [3.5, 4]}).points(KINDS, 2)
