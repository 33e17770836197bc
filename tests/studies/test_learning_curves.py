from typing import ClassVar

import attrs
import numpy as np
import pytest

import emulib
from emulib_backends.learners import NearestNeighbours, Polynomial
from toy_suites import SPACE, design, gp, polynomial, runs, two_fidelities


@attrs.define(eq=False)
class Counted(emulib.Learner):
    """Predicts the mean, and records how many rows each fit had."""

    fits: ClassVar[list[int]] = []
    mean: np.ndarray = attrs.field(init=False)

    def fit(self, x, y):
        self.fits.append(len(x))
        self.mean = y.mean(axis=0)
        return self

    def predict(self, x):
        return np.tile(self.mean, (len(x), 1))


@pytest.fixture
def fits():
    Counted.fits.clear()
    return Counted.fits


def test_held_out_error_falls_with_runs_and_lies_above_in_sample_error():
    emulator = gp()
    curve = emulib.learning_curve(emulator, runs(design(40)).to_dataset(), folds=2).sel(output="x")
    assert curve.runs.values.tolist() == [4, 8, 16, 32]
    assert (curve.held_out.diff("runs") < 0).all()
    assert (curve.in_sample < curve.held_out).sel(runs=[16, 32]).all()
    assert curve.gain[-1] == pytest.approx(
        1 - curve.held_out.values[-1] / curve.held_out.values[-2]
    )
    assert emulator.space is None


def test_errors_equal_the_noise_where_the_learner_is_otherwise_exact():
    points = design(400)
    values = 5 + points[:, 0] + 0.05 * np.random.default_rng(0).standard_normal(400)
    table = attrs.evolve(runs(points), outputs=(emulib.Output("y"),), values={"y": values})
    last = emulib.learning_curve(polynomial(), table, [160, 320], folds=5).isel(output=0, runs=-1)
    expected = np.mean(np.abs(values - 5 - points[:, 0]) / values)
    assert [last.in_sample, last.held_out] == pytest.approx([expected] * 2, rel=0.05)
    assert abs(last.gain) < 0.05


def test_a_test_set_frees_every_run_for_training_and_is_the_same_at_each_size():
    points = design(40)
    data, test = runs(points[:30]), runs(points[25:])
    curve = emulib.learning_curve(
        polynomial(), data, [10, 30], test=test, statistic="sigma", folds=2
    ).sel(output="x")
    model = polynomial().fit(data, folds=0, empty_corners=True)
    assert curve.held_out[-1] == pytest.approx(emulib.validate(model, test).summary()["sigma"])
    assert curve.method == "on 10 held-out runs"


def test_the_error_of_a_gain_is_its_scatter_over_test_sets():
    data, rng = runs(design(16)), np.random.default_rng(0)
    tests = [runs(SPACE.from_unit(rng.random((60, 2)))) for _ in range(60)]
    emulator = emulib.ReducedBasis(Polynomial(1))
    last = [
        emulib.learning_curve(emulator, data, [5, 16], test=test).isel(output=0, runs=-1)
        for test in tests
    ]
    assert np.mean([c.gain_error for c in last]) == pytest.approx(
        np.std([c.gain for c in last]), rel=0.25
    )


def test_rows_of_one_group_are_never_on_both_sides():
    points = design(20)
    twins = runs(
        np.vstack([points, 0.9999 * points + 0.0001 * points.mean(0)]), group=[*range(20)] * 2
    )
    emulator = emulib.ReducedBasis(NearestNeighbours(1))
    curve, single = (emulib.learning_curve(emulator, table) for table in (twins, runs(points)))
    assert curve.runs.values.tolist() == [4, 8, 16]
    np.testing.assert_allclose(curve.held_out, single.held_out, rtol=0.05)


def test_a_slow_learner_is_fitted_three_times(fits, monkeypatch):
    monkeypatch.setattr(Counted, "slow", True)
    emulib.learning_curve(emulib.ReducedBasis(Counted()), runs(design(50)))
    assert fits == [10, 20, 40]


def test_two_fidelities_vary_the_expensive_runs_and_fit_the_cheap_ones_once_a_fold(fits):
    points = design(40)
    data = emulib.stack_fidelities(*two_fidelities(points, points[:10]))
    emulator = emulib.BinSmoothed(
        emulib.MultiFidelity(emulib.ReducedBasis(Counted()), Polynomial()), "t"
    )
    curve = emulib.learning_curve(emulator, data, folds=2)
    assert curve.runs.values.tolist() == [4, 8]
    assert fits == [38, 38]


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (7, {}, "at least 8 distinct runs, not 7"),
        (10, {"sizes": [4, 9]}, "from 2 to 8"),
        (10, {"sizes": []}, "from 2 to 8"),
        (10, {"folds": 6}, "from 1 to 5"),
        (10, {"most": 1}, "at least 3"),
    ],
)
def test_what_cannot_be_done_is_named(count, options, message):
    with pytest.raises(emulib.EmulibError, match=message):
        emulib.learning_curve(polynomial(), runs(design(count)), **options)
