import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import emulib
from emulib import ReducedBasis
from emulib.numerics.splines import Spline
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
    polynomials = spline.polynomials(coefficients)
    np.testing.assert_allclose(
        spline.evaluate_rows(polynomials, np.array([at, at])), expected, atol=1e-9
    )


@given(st.data(), strategies.datasets(), st.booleans(), st.booleans())
def test_the_fast_paths_equal_the_plain_one_and_slopes_equal_differences(
    data, dataset, split, per_node
):
    along = "t" if split and "t" in dataset.dims else None
    model = ReducedBasis(Polynomial(2), along=along, per_node=per_node).fit(dataset, folds=0)
    points = model.training_points[:3]
    directions = np.tile(np.diag(model.space.high - model.space.low), (3, 1, 1))
    for output in model.outputs:
        axes = {axis.name: data.draw(strategies.axis_values(axis)) for axis in output.axes}
        plain = model.plain_function(output, axes)(points)
        np.testing.assert_allclose(model.function(output, axes)(points), plain, 2e-6)
        np.testing.assert_allclose(
            model.point_function(output, axes)(points[0].tolist()), plain[0].ravel(), 2e-6
        )
        differences = emulib.Emulator.slope_function(model, output, axes)(points, directions)
        np.testing.assert_allclose(
            model.slope_function(output, axes)(points, directions), differences, atol=1e-3
        )


def test_it_is_accurate_between_the_nodes():
    model, t = ReducedBasis(GaussianProcess()).fit(swings(64), folds=0), np.linspace(0, 5, 333)
    np.testing.assert_allclose(
        model.predict(omega=1.37, damping=0.22, t=t).x,
        swing(np.array([[1.37, 0.22]]), t)[0],
        atol=1e-3,
    )


def test_a_grid_too_large_to_fold_gives_the_same_numbers():
    model, t = ReducedBasis(Polynomial()).fit(swings(), folds=0), np.linspace(0, 5, 400_001)
    long, short = (model.predict(omega=1.4, damping=0.3, t=at).x for at in (t, t[::100_000]))
    np.testing.assert_allclose(long[::100_000], short)


def test_moving_axes_too_large_to_fold_give_the_same_numbers(root):
    model = ReducedBasis(Polynomial()).fit(root / "datasets/r100.nc", folds=0)
    output, points = model.outputs[0], model.training_points[:2]
    z, k = np.linspace(0, 4, 900), np.array([[0.1, 1], [0.2, 3]])
    expected = [
        model.plain_function(output, {"z": z, "k": own})(points)[i] for i, own in enumerate(k)
    ]
    np.testing.assert_allclose(model.moving_function(output, {"z": z})(points, k), expected, 1e-9)


def test_features_of_ones_own_also_serve_a_single_point():
    class Squares(emulib.Features):
        def inputs(self, space, output, along, at):
            return lambda points: points[:, None] ** 2

    data = swings()
    data["x"] = np.exp(data.x).assign_attrs(log=1)
    model = ReducedBasis(Polynomial(), features=Squares()).fit(data, folds=0)
    output, points = model.outputs[0], model.training_points[:1]
    assert output.log
    found = model.point_function(output, output.grid)(points[0].tolist())
    np.testing.assert_allclose(found, model.plain_function(output, output.grid)(points)[0], 1e-6)


def test_an_output_that_never_changes_is_reproduced():
    data = swings()
    data["x"] = (0 * data.x + np.sin(data.t)).assign_attrs(units="m")
    found = ReducedBasis(GaussianProcess()).fit(data).predict(omega=1.5, damping=0.2, error=True)
    np.testing.assert_allclose(found.x, np.sin(data.t), atol=1e-12)
    assert found.x_error.max() < 1e-9


def test_an_incomplete_run_is_left_out_and_many_name_the_way_out():
    data = swings()
    data.x[7, 3] = np.nan
    assert "the runs 7 lack some values, and are left out" in str(
        ReducedBasis(Polynomial()).fit(data)
    )
    data.x[8:30, 4] = np.nan
    with pytest.raises(emulib.DatasetError, match=r"runs 7, 8, .* use Pointwise"):
        ReducedBasis(Polynomial()).fit(data)
    assert emulib.Pointwise(Polynomial(5)).fit(data).card.errors["x"]["rms"] < 0.05
