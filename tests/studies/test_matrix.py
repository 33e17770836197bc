import numpy as np
import pytest

import emulib
from emulib_backends.learners import Polynomial
from toy_suites import design, polynomial, runs

POINTS = design(40)
SETS = {"a": runs(POINTS[:20]), "b": runs(POINTS[15:]), "c": runs(design(12, 1))}


def test_each_cell_is_what_fit_and_validate_give():
    result = emulib.cross_matrix(emulib.ReducedBasis(Polynomial(2)), SETS, statistic="sigma").sel(
        output="x"
    )
    assert result.shared.values.tolist() == [[20, 5, 0], [5, 25, 0], [0, 0, 12]]
    assert result.runs.values.tolist() == [[20, 25, 12]] * 3
    for train, data in SETS.items():
        model = emulib.ReducedBasis(Polynomial(2)).fit(data, folds=0, empty_corners=True)
        for test, other in SETS.items():
            cell = result.sel(train=train, test=test)
            assert cell.error == pytest.approx(
                emulib.validate(model, other, in_sample=True).summary()["sigma"]
            )
            if train == test:
                assert np.isnan(cell.held_out)
                assert cell.in_sample == pytest.approx(cell.error.item())
            else:
                assert cell.held_out == pytest.approx(
                    emulib.validate(model, other).summary()["sigma"]
                )


def test_runs_outside_a_training_sets_space_are_counted_out_and_named():
    low, high = (
        emulib.ParameterSpace({"omega": ends, "damping": (0.1, 0.5)})
        for ends in ((1, 1.5), (1.6, 2))
    )
    tests = {"whole": SETS["c"], "high": runs(design(5, space=high), space=high)}
    result = emulib.cross_matrix(
        polynomial(), {"low": runs(design(20, space=low), space=low)}, tests
    )
    assert result.runs.values.tolist() == [[6, 0]]
    assert np.isnan(result.error.values).tolist() == [[[False, True]]]
    assert "low on whole: left out: 6 runs outside" in result.notes
    assert "low on high: every run is outside" in result.notes


def test_most_tested_limits_each_test_set():
    assert (
        emulib.cross_matrix(polynomial(), SETS, most_tested=15).runs.values.tolist()
        == [[15, 15, 12]] * 3
    )


@pytest.mark.parametrize("datasets", [{}, [SETS["a"]], SETS["a"].to_dataset()])
def test_the_datasets_need_names(datasets):
    with pytest.raises(emulib.SettingError, match="by name"):
        emulib.cross_matrix(polynomial(), datasets)
