import attrs
import numpy as np
import pytest

import emulib
from emulib.generation.failure_regions import failure_region
from emulib_backends.samplers import Sobol
from failing_suites import SHAPES, cube, probes, region, suite


@pytest.mark.parametrize(("dimensions", "n"), [(2, 150), (4, 200), (8, 400)])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_real_region_is_found_and_little_else(shape, dimensions, n):
    fails, points = region(shape, dimensions), probes(dimensions)
    inside = failure_region(suite(dimensions, n, fails=fails)).contains(points)
    assert inside[fails(points)].mean() > 0.8
    assert inside[~fails(points)].mean() < 0.06


def test_a_region_stands_out_from_many_random_failures():
    fails, points = region("corner", 3), probes(3)
    found = failure_region(suite(3, 400, fails=fails, rate=0.3))
    assert set(found.parameters) == {"p0", "p2"}
    assert found.contains(points)[fails(points)].mean() > 0.9
    assert found.contains(points)[~fails(points)].mean() < 0.25


def test_random_failures_make_no_region():
    """One suite in 1,000 may, by design."""
    cases = [
        (d, n, rate) for d, n in ((2, 40), (4, 60), (8, 100)) for rate in (0.05, 0.1, 0.2, 0.5, 0.8)
    ] * 6
    assert [
        seed
        for seed, (d, n, rate) in enumerate(cases)
        if failure_region(suite(d, n, seed, rate=rate))
    ] == []


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_few_failures_make_no_region_even_side_by_side(count):
    assert (
        failure_region(suite(2, 100, fails=lambda x: x.sum(axis=1).argsort().argsort() < count))
        is None
    )


def with_draws(table, draws):
    """Each run many times, with new values of its last parameter."""
    rows = np.repeat(np.arange(len(table)), draws)
    drawn = table.take(rows)
    drawn.points[:, -1] = np.random.default_rng(0).random(len(rows))
    return attrs.evolve(drawn, labels={"group": rows})


def test_the_draws_of_a_run_count_once():
    for seed in range(5):
        drawn = with_draws(suite(3, 40, seed, rate=0.15), 25)
        assert failure_region(drawn) is None
    assert failure_region(attrs.evolve(drawn, labels={})) is not None
    found = failure_region(with_draws(suite(3, 60, fails=lambda x: x[:, 0] > 0.8), 10))
    assert str(found).startswith("a region in p0 that holds 12 of the 12 failed runs")


def test_runs_that_succeeded_on_a_second_try_are_not_failures():
    first, second = suite(2, 60, fails=region("corner", 2, 0.3)), suite(2, 60)
    assert failure_region(first) is not None
    assert failure_region(emulib.concatenate(first, second.take(first.failed()))) is None


def test_a_parameter_that_spans_decades_is_learned_in_its_logarithm():
    table = suite(2, 150, fails=lambda x: abs(x[:, 0] - 0.3) < 0.1)
    space = emulib.ParameterSpace({"mass": (1, 1e6), "spin": (0, 1)})
    points = np.column_stack([1e6 ** table.points[:, 0], table.points[:, 1]])
    found = failure_region(attrs.evolve(table, space=space, points=points))
    expected = failure_region(table).probability(p0=(unit := np.array([0.05, 0.3, 0.55])), p1=0.5)
    assert expected.round().tolist() == [0, 1, 0]
    np.testing.assert_allclose(found.probability(mass=1e6**unit, spin=0.5), expected, rtol=1e-4)
    with pytest.raises(emulib.DomainError, match="mass=0"):
        found.probability(mass=0, spin=0.5)
    with pytest.raises(emulib.ParameterError, match="a column for each of mass, spin"):
        found.contains(np.ones((4, 3)))


def test_a_large_suite_is_thinned_without_moving_the_boundary():
    found = failure_region(suite(1, 4000, fails=lambda x: x[:, 0] > 0.9, rate=0.05))
    assert found.contains(np.array([[0.1], [0.5], [0.8], [0.92]])).tolist() == [
        False,
        False,
        False,
        True,
    ]


@attrs.frozen
class Fragile(emulib.Simulator):
    name = "fragile"
    space = cube(2)
    outputs = (emulib.Output("y"),)

    def run(self, p0, p1):
        if p1 > 0.7:
            raise ValueError("no convergence")
        return {"y": p0 + p1}


def test_a_generated_file_shows_where_its_simulator_raised(tmp_path):
    with pytest.warns(match="runs failed"):
        emulib.save_dataset(
            emulib.generate(Fragile(), Sobol(seed=0), 32), path := tmp_path / "runs.nc"
        )
    assert failure_region(path).probability(p0=0.5, p1=[0.3, 0.9]).round().tolist() == [0, 1]


def test_a_dataset_with_no_success_or_no_output_is_refused():
    with pytest.raises(emulib.DatasetError, match="every run"):
        failure_region(suite(2, 20, rate=1))
    with pytest.raises(emulib.DatasetError, match="no outputs"):
        failure_region(Sobol().sample(cube(2), 8))
