import attrs
import numpy as np
import pytest

import emulib
from emulib_backends.learners import NearestNeighbours, Polynomial
from toy_suites import design, polynomial, runs, two_fidelities
from toys import swings


@pytest.mark.parametrize("statistic", ["mean_abs", "rms", "sigma"])
def test_each_entry_is_what_fit_and_validate_give(statistic):
    training, test, emulator = (
        runs(design(30), noise=0.01),
        runs(design(20, 1), noise=0.01),
        polynomial(),
    )
    result = emulib.sweep(emulator, "degree", [3, 1], training, test=test, statistic=statistic).sel(
        output="x"
    )
    for degree in (1, 3):
        model = emulib.ReducedBasis(Polynomial(degree)).fit(training, folds=0, empty_corners=True)
        inside, outside = (
            emulib.validate(model, training, in_sample=True),
            emulib.validate(model, test),
        )
        assert result.in_sample.sel(degree=degree) == pytest.approx(inside.summary()[statistic])
        assert result.held_out.sel(degree=degree) == pytest.approx(outside.summary()[statistic])
    assert (emulator.space, emulator.learner.degree) == (None, None)


def test_overfitting_lowers_the_in_sample_error_and_raises_the_held_out_one():
    result = emulib.sweep(
        polynomial(), "degree", np.array([1, 3, 6]), runs(design(40), noise=0.02)
    ).sel(output="x")
    assert (result.in_sample.diff("degree") < 0).all()
    assert result.held_out.idxmin() == 3


@pytest.mark.parametrize("wrap", [lambda e: e, lambda e: emulib.BinSmoothed(e, "t", 5)])
def test_a_set_that_lacks_most_cells_gets_the_errors_of_the_whole_grid(wrap):
    training, test = swings(20), emulib.split(swings(12, seed=1), 0.15, by="cell")[1]
    emulator = wrap(emulib.Pointwise(Polynomial(3)))
    result = emulib.sweep(emulator, "degree", [3], training, test=test)
    whole = emulib.validate(emulator.fit(training, folds=0, empty_corners=True), test)
    assert result.held_out.item() == pytest.approx(whole.summary()["mean_abs"])


def test_a_split_by_cell_flatters_a_learner_that_remembers_runs_and_says_so():
    # Each run has a level of its own, which no other run tells of.
    data = swings(30)
    data.x[:] = np.random.default_rng(0).uniform(1, 2, (30, 1))
    emulator = emulib.Pointwise(NearestNeighbours())
    by_run, by_cell = (
        emulib.sweep(emulator, "neighbours", [1], data, by=by) for by in ("run", "cell")
    )
    assert by_cell.held_out.item() < 0.1 * by_run.held_out.item()
    assert "other cells were in training" in by_cell.method


def test_a_split_by_cell_deals_out_every_value_once_and_nests():
    data = swings(10)
    data.x[:, :5] = np.nan
    (training, test), (_, larger) = (emulib.split(data, share, by="cell") for share in (0.4, 0.6))
    assert (test.x.count(), training.x.count()) == (140, 210)
    np.testing.assert_array_equal(training.x.fillna(test.x), data.x)
    assert (larger.x.notnull() | test.x.isnull()).all()


def test_test_runs_that_are_in_training_are_left_out_and_named():
    points = design(30)
    mixed, clean = (
        emulib.sweep(polynomial(), "degree", [2], runs(points[:20]), test=runs(points[first:]))
        for first in (15, 20)
    )
    assert mixed.held_out.item() == pytest.approx(clean.held_out.item())
    assert "5 runs that the model was trained on" in mixed.notes


def test_both_sides_are_relative_to_one_thing_where_only_one_reaches_zero():
    training, test = (
        attrs.evolve(runs(design(20, seed)), outputs=(emulib.Output("y"),)) for seed in (0, 1)
    )
    training, test = (
        attrs.evolve(t, values={"y": np.full(20, y)}) for t, y in ((training, 2.0), (test, 0.0))
    )
    result = emulib.sweep(polynomial(), "degree", [0], training, test=test)
    assert result.held_out.item() == pytest.approx(2 / np.sqrt(2))
    assert "shares of its rms" in result.notes


def test_a_setting_is_found_by_the_end_of_its_path_and_may_take_any_values():
    points = design(30)
    data = emulib.stack_fidelities(*two_fidelities(points, points[:15]))
    emulator = emulib.MultiFidelity(polynomial(), Polynomial())
    with pytest.raises(
        emulib.SettingError, match=r"low\.learner\.degree or correction\.learner\.degree"
    ):
        emulib.sweep(emulator, "degree", [0, 2], data)
    result = emulib.sweep(emulator, "correction.learner.degree", [0, None], data).sel(output="x")
    assert result.held_out.sel(degree="None") < 0.5 * result.held_out.sel(degree="0")
    learners = {"steps": NearestNeighbours(), "smooth": Polynomial()}
    assert (
        emulib.sweep(polynomial(), "learner", learners, runs(points)).held_out[0].idxmin()
        == "smooth"
    )


def test_most_tested_limits_the_runs_that_are_predicted():
    assert (
        emulib.sweep(polynomial(), "degree", [1], runs(design(40)), most_tested=3).method
        == "on 3 held-out runs"
    )


@pytest.mark.parametrize(
    ("setting", "values", "options", "message"),
    [
        ("trees", [1], {}, "no setting 'trees'; it has: learner, degree"),
        ("degree", [], {}, "at least one value"),
        ("degree", [1, 1], {}, "only once"),
        ("degree", 3, {}, "must list"),
        ("degree", [1, -1], {}, "whole number"),
        ("degree", [1], {"statistic": "best"}, "mean_abs, rms, sigma"),
        ("degree", [1], {"by": "row"}, "'run' or 'cell'"),
        ("degree", [1], {"test": 1.5}, "between 0 and 1"),
        ("degree", [1], {"test": runs(design(5, 1)), "by": "cell"}, "must be a share"),
        ("degree", [1], {"test": runs(design(10))}, "no run is left"),
        ("degree", [1], {"most_tested": 0}, "at least 1"),
    ],
)
def test_what_cannot_be_done_is_named(setting, values, options, message):
    with pytest.raises(emulib.EmulibError, match=message):
        emulib.sweep(polynomial(), setting, values, runs(design(10)), **options)
