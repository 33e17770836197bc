import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import emulib
from emulib import ReducedBasis
from emulib.data.spline import Spline
from emulib.testing import strategies
from emulib_backends.learners import GaussianProcess, Polynomial
from toys import swing, swings


@given(st.data(), strategies.axes().filter(lambda axis: len(axis) > 1))
def test_our_splines_are_scipys(data, unordered):
    axis = emulib.Axis("t", np.sort(unordered.values), log=unordered.log)
    values, at = np.cos(np.outer([1, 2], axis.values)), data.draw(strategies.axis_values(axis))
    spline = Spline.on(axis)
    expected = CubicSpline(axis.coordinate(axis.values), values, axis=1)(axis.coordinate(at))
    coefficients = np.ascontiguousarray(spline.coefficients(values, 1))
    np.testing.assert_allclose(spline.evaluate(coefficients, 1, at), expected, atol=1e-9)
    each = spline.evaluate(coefficients, 1, np.array([at, at[::-1]]))
    np.testing.assert_allclose(each, [expected[0], expected[1, ::-1]], atol=1e-9)


def test_it_is_accurate_between_the_nodes():
    model, t = ReducedBasis(GaussianProcess()).fit(swings(64), folds=0), np.linspace(0, 5, 333)
    np.testing.assert_allclose(
        model.predict(omega=1.37, damping=0.22, t=t).x,
        swing(np.array([[1.37, 0.22]]), t)[0],
        atol=1e-3,
    )


def test_many_values_of_an_axis_give_the_same_numbers_as_a_few():
    model, t = ReducedBasis(Polynomial()).fit(swings(), folds=0), np.linspace(0, 5, 400_001)
    long, short = (model.predict(omega=1.4, damping=0.3, t=at).x for at in (t, t[::100_000]))
    np.testing.assert_allclose(long[::100_000], short)


def test_features_of_ones_own_give_values_and_gradients(engine):
    class Squares(emulib.Features):
        def inputs(self, space, output, along, at):
            return lambda points: np.asarray(points)[:, None] ** 2

    data = swings().assign(y=lambda d: (d.omega**4 + d.damping**2).reset_coords(drop=True))
    model = ReducedBasis(Polynomial(2), features=Squares()).fit(data, folds=0)
    assert model.evaluate("y", omega=1.5, damping=0.2) == pytest.approx(1.5**4 + 0.04)
    gradient = model.gradient("y", omega=1.5, damping=0.2)
    assert gradient == pytest.approx({"omega": 13.5, "damping": 0.4}, rel=1e-5)


def test_an_output_that_never_changes_is_reproduced():
    data = swings()
    data["x"] = (0 * data.x + np.sin(data.t)).assign_attrs(units="m")
    found = ReducedBasis(GaussianProcess()).fit(data).predict(omega=1.5, damping=0.2, error=True)
    np.testing.assert_allclose(found.x, np.sin(data.t), atol=1e-12)
    assert found.x_error.max() < 1e-9
