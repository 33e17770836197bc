"""The quantities that any emulator gives. Each function builds the call signature of one."""

import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from emulib.calls.forms import Form
from emulib.calls.intake import Values
from emulib.calls.predictor import Axes, Predictor
from emulib.data.outputs import Output
from emulib.numerics.arrays import Array
from emulib.numerics.blocks import row_blocks
from emulib.numerics.guards import spoiled
from emulib.numerics.namespace import xp
from emulib.numerics.precision import check_single, is_single
from emulib.numerics.recording import Recorded

Names = tuple[str, ...]

_MOST_CELLS = 256
"""A recorded program keeps its constants, which for a larger covariance are too much memory."""


def _on_axes(
    model: Predictor,
    given: Names,
    output: Output,
    formula: Callable[[Array, Axes], Array],
    is_matrix: bool = False,
) -> Form:
    """The signature of `formula(points, axes)`, behind the checks of an output's axes."""

    def checked(points: Array, _: Values, *values: Array) -> Array:
        if any(map(is_single, (points, *values))):
            _check_single(model, output, 1 + is_matrix)
        pairs = zip(output.axes, values, strict=True)
        axes = {axis.name: axis.check(own, model.trained_range) for axis, own in pairs}
        result = formula(points, axes)
        for later, axis in enumerate(reversed(axes.values())):
            result = spoiled(result, axis.reshape(-1, *[1] * later))
        return result

    units = {axis.name: axis.units or None for axis in output.axes}
    return Form(model.intake(given, output.ignores), checked, units, is_matrix=is_matrix)


def _check_single(model: Predictor, output: Output, power: int) -> None:
    """Refuse an output whose axes, or whose values to a `power`, don't fit single precision."""
    import jax

    for axis in output.axes:
        check_single(axis.name, axis.values, is_range=True)
    with jax.ensure_compile_time_eval():  # a subclass may be written with JAX's functions
        sample = output.from_target(model.target_at(output, model.space.sample(32), output.grid))
    check_single(output.name + " squared" * (power - 1), sample**power)


def values(model: Predictor, given: Names, name: str) -> Form:
    """An output's values."""
    output = model.output(name)

    def formula(points: Array, axes: Axes) -> Array:
        return output.from_target(model.target_at(output, points, axes))

    return _on_axes(model, given, output, formula)


def error(model: Predictor, given: Names, name: str) -> Form:
    """An output's standard deviation, in its own units."""
    output = model.output(name)

    def formula(points: Array, axes: Axes) -> Array:
        sigma = model.sigma(output, points, axes)
        return sigma * xp.exp(model.target_at(output, points, axes)) if output.log else sigma

    return _on_axes(model, given, output, formula)


def covariance(model: Predictor, given: Names, name: str) -> Form:
    """The covariance of an output's error, in its own units squared."""
    output = model.output(name)

    def formula(points: Array, axes: Axes) -> Array:
        lengths = [len(axis) for axis in axes.values()]
        if isinstance(points, Recorded) and math.prod(lengths) > _MOST_CELLS:
            raise MemoryError(f"a covariance of more than {_MOST_CELLS} values is not recorded")
        bars, *arguments = model._bars_at(output, points, axes)
        matrix = bars.covariance(*arguments)
        if output.log:
            size = xp.exp(model.target_at(output, points, axes)).reshape(len(points), -1)
            matrix = _scaled(matrix, size)
        return matrix.reshape(len(points), *lengths, *lengths)

    return _on_axes(model, given, output, formula, is_matrix=True)


def _scaled(matrix: Array, size: Array) -> Array:
    """Matrices (n, m, m) times the outer products of `size`, (n, m); in place, for NumPy's."""
    if not isinstance(matrix, np.ndarray):
        return matrix * (size[:, :, None] * size[:, None])
    for rows in row_blocks(size.shape[1], size.size):
        matrix[:, rows] *= size[:, rows, None] * size[:, None]
    return matrix


def gradient(model: Predictor, given: Names, quantity: Callable[..., Form], *options: Any) -> Form:
    """The derivatives of another quantity."""
    form = quantity(model, given, *options)
    model.check_smooth("has no gradient")
    return form.differentiated()


def unhurried(model: Predictor, given: Names, quantity: Callable[..., Form], *options: Any) -> Form:
    """Another quantity, for a caller that would rather not wait for the kernels to load."""
    return attrs.evolve(quantity(model, given, *options), hurried=False)


def containment(model: Predictor, given: Names) -> Form:
    """Whether each point lies in the domain. What some output ignores may be left out."""
    intake = model.intake(given, {name for output in model.outputs for name in output.ignores})
    return Form(intake, intake.contains, strict=False)
