import attrs
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

import emulib
from emulib_backends.learners import NearestNeighbours, Polynomial
from emulib_backends.samplers import Given, Uniform
from failing_suites import region, suite
from toy_suites import SPACE, design, gp, polynomial, runs, two_fidelities


def suggested(model, n, **options):
    return Given(emulib.suggest(model, n, **options)).points(model.space, n)


def test_suggested_runs_lower_the_worst_error_more_than_random_ones():
    test, ratios = runs(Uniform(seed=99).points(SPACE, 500)), []
    for seed in range(6):
        start = design(12, seed)
        added = (
            suggested(gp().fit(runs(start), folds=3), 8, seed=seed),
            Uniform(seed=50 + seed).points(SPACE, 8),
        )
        models = [gp().fit(runs(np.vstack([start, new])), folds=0) for new in added]
        ours, random = (emulib.validate(model, test).summary()["worst"] for model in models)
        ratios.append(ours / random)
    assert np.exp(np.mean(np.log(ratios))) < 0.6


@pytest.mark.parametrize("folds", [0, 3])
@pytest.mark.parametrize("emulator", [gp(), polynomial(), emulib.Pointwise(NearestNeighbours())])
def test_any_learner_gets_points_apart_from_each_other_and_from_its_runs(emulator, folds):
    model = attrs.evolve(emulator).fit(runs(design(15)), folds=folds)
    unit = SPACE.to_unit(suggested(model, 8))
    assert pdist(unit).min() > 0.1
    assert cdist(unit, SPACE.to_unit(model.training_points)).min() > 0.05


def test_a_hole_in_the_design_is_filled_first():
    points = design(60)
    points = points[np.linalg.norm(SPACE.to_unit(points) - 0.5, axis=1) > 0.38]
    first = suggested(polynomial().fit(runs(points)), 1)
    assert np.linalg.norm(SPACE.to_unit(first) - 0.5) < 0.2


def test_points_meet_the_constraints_in_ranges_of_any_size():
    cut = emulib.Constraint({"omega": 1, "damping": 2}, high=2.2)
    space = emulib.ParameterSpace(
        SPACE.ranges | {"tiny": (1e-9, 3e-9), "narrow": (1000, 1000.1)}, [cut]
    )
    points = suggested(polynomial().fit(runs(design(30, space=space), space=space)), 200)
    assert ((points >= space.low) & (points <= space.high)).all()
    assert (points[:, 0] + 2 * points[:, 1] <= 2.2 + 1e-12).all()
    assert len(np.unique(points[:, 2])) > 190


def test_two_fidelities_get_suggestions():
    data = emulib.stack_fidelities(*two_fidelities(design(20), design(6, 1)))
    assert (
        len(
            np.unique(
                suggested(emulib.MultiFidelity(gp(), Polynomial()).fit(data, folds=3), 5), axis=0
            )
        )
        == 5
    )


def test_a_longer_list_begins_with_the_shorter_and_the_next_round_has_other_identifiers():
    model = polynomial().fit(runs(start := design(15)))
    first = emulib.suggest(model, 5)
    assert emulib.suggest(model, 9).isel(sample=slice(5)).identical(first)
    again = emulib.suggest(polynomial().fit(runs(np.vstack([start, suggested(model, 5)]))), 5)
    assert not set(first["sample"].values) & set(again["sample"].values)


@pytest.mark.parametrize("options", [{"n": 0}, {"n": 2.5}, {"seed": -1}])
def test_a_bad_count_or_seed_is_refused(options):
    with pytest.raises(emulib.SettingError, match="must be a whole number"):
        emulib.suggest(polynomial().fit(runs(design(8)), folds=0), **options)


def test_an_unfitted_model_is_refused():
    with pytest.raises(emulib.NotFittedError):
        emulib.suggest(gp())


@pytest.mark.parametrize("shape", ["half-space", "corner"])
def test_suggestions_avoid_the_region_where_runs_fail_and_say_so(shape):
    data = suite(2, 150, fails=(fails := region(shape, 2, 0.25)))
    model = polynomial().fit(data, folds=3, empty_corners=True)
    assert fails(suggested(model, 20, data=data, avoid_failures=False)).sum() >= 6
    assert fails(suggested(model, 20, data=data)).sum() <= 2
    assert (
        emulib.suggest(model, 1, data=data).attrs["failures"].endswith("the suggestions avoid it")
    )


def test_scattered_failures_change_no_suggestion():
    model = polynomial().fit(data := suite(2, 60, rate=0.2), folds=0)
    found = emulib.suggest(model, 5, data=data)
    assert found.equals(emulib.suggest(model, 5, avoid_failures=False))
    assert "too scattered" in found.attrs["failures"]


def test_a_saved_model_remembers_where_its_runs_failed(cli, tmp_path):
    data = suite(2, 150, fails=(fails := region("corner", 2, 0.25)))
    polynomial().fit(data, folds=3, empty_corners=True).save(path := tmp_path / "model.nc")
    assert fails(suggested(emulib.load(path), 20)).sum() <= 2
    assert "the suggestions avoid it" in cli("suggest", path)[2]
    emulib.write_report(emulib.load(path), None, tmp_path / "report.html")
    assert "Where runs fail" in (tmp_path / "report.html").read_text()
    assert "failures" not in emulib.suggest(polynomial().fit(suite(2, 30), folds=0)).attrs


def test_a_domain_that_lies_in_the_region_gets_an_error_with_the_way_out():
    table = suite(1, 30)
    model = polynomial().fit(
        attrs.evolve(table, space=table.space.narrowed({"p0": (0, 0.2)}), points=table.points / 5)
    )
    with pytest.raises(emulib.SettingError, match=r"fail nearly everywhere.*avoid_failures=False"):
        emulib.suggest(model, data=suite(1, 60, fails=lambda x: x[:, 0] < 0.5))
