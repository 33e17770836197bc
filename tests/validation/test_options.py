import numpy as np
import pytest

import emulib
from emulib import Choice, Output, ParameterSpace, ReducedBasis, Table
from emulib.errors import DomainError
from emulib_backends.learners import Polynomial

SPACE = ParameterSpace({"wind": Choice(["calm", "storm", "breeze"]), "a": (0, 1)})
POINTS = np.column_stack([np.arange(30) % 3, np.linspace(0, 1, 30)])


def runs(*failing):
    """Each option adds its position. The last run fails, and so do all with these options."""
    values = np.where(np.isin(POINTS[:, 0], failing), np.nan, 1 + POINTS.sum(axis=1))
    values[-1] = np.nan
    return Table(SPACE, POINTS, (Output("y"),), {"y": values})


def test_an_option_whose_runs_all_failed_leaves_the_domain():
    model = ReducedBasis(Polynomial(1)).fit(runs(1))
    assert model.space.options("wind") == ("calm", "breeze")
    assert model.evaluate("y", a=0.5, wind=["calm", "breeze"]) == pytest.approx([1.5, 3.5])
    assert "the domain leaves out wind = 'storm'" in str(model)
    with pytest.raises(DomainError, match="'storm' is not among its choices"):
        model.evaluate("y", a=0.5, wind="storm")
    assert model.space.stated(model.failed_points)["wind"].tolist() == ["breeze"]


def test_the_only_option_with_runs_is_held_fixed():
    data = runs(0, 1)
    model = ReducedBasis(Polynomial(1)).fit(data)
    assert model.space.fixed == {"wind": "breeze"}
    assert model.evaluate("y", a=0.5) == pytest.approx(3.5)
    with pytest.raises(DomainError, match="holds wind fixed"):
        model.evaluate("y", a=0.5, wind="calm")
    assert emulib.cross_validate(model, data).summary()["rms"] < 1e-6


def test_a_test_set_that_lacks_an_option_is_said_to():
    model = ReducedBasis(Polynomial(1)).fit(
        runs().take(np.arange(30) % 2 == 0), test=runs(1).take(np.arange(30) % 2 == 1)
    )
    assert "of the domain (wind breeze or calm)" in str(model)
