import numpy as np
import pytest

from emulib import Validation
from emulib.report.evidence import own_evidence
from toy_suites import T, design, runs

ROW = 7


def evidence(true, predicted):
    truth = runs(design(30))
    truth.values["x"] = true
    result = Validation(truth, {"x": predicted}, {}, "by hand")
    return own_evidence(result, "x", ROW, np.arange(30) != ROW)


def straight():
    return np.exp(np.outer(design(30)[:, 1], T))


def test_a_spike_that_no_other_run_has_is_evidence():
    true = straight()
    true[ROW, 5] *= 1.2
    assert "jump beside t=1," in evidence(true, straight())


def test_a_smooth_bump_that_no_other_run_has_is_none():
    true = straight()
    true[ROW] *= 1 + 0.5 * np.exp(-((T - 1.5) ** 2))
    assert evidence(true, straight()) == ""


@pytest.mark.parametrize("shift", [1, 3])
def test_a_step_that_every_run_has_is_none_though_the_model_misplaces_it(shift):
    def stepped(places):
        return straight() * np.where(np.arange(16) > places[:, None], 2, 1)

    places = 2 + np.arange(30) % 10
    assert evidence(stepped(places), stepped(places + shift * (np.arange(30) == ROW))) == ""
