"""What can be asked of any emulator. Each question builds the `Form` for some given names."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import attrs

from emulib.calls.forms import Containment, Form
from emulib.calls.intake import Values
from emulib.data.outputs import Output
from emulib.numerics.arrays import Array
from emulib.numerics.guards import spoiled
from emulib.numerics.namespace import xp
from emulib.numerics.recording import NotRecordable, Recorded

if TYPE_CHECKING:
    from emulib.emulator import Emulator

Names = tuple[str, ...]

_MOST_CELLS = 256
"""A recorded program keeps its workspace, which for a larger covariance is too much memory."""


def _on_axes(
    model: Emulator,
    given: Names,
    output: Output,
    formula: Callable[[Array, Mapping[str, Array]], Array],
) -> Form:
    """The form of `formula(points, axes)`, behind the checks of an output's axes."""

    def checked(points: Array, _: Values, *values: Array) -> Array:
        pairs = zip(output.axes, values, strict=True)
        axes = {axis.name: axis.check(own, model.trained_range) for axis, own in pairs}
        result = formula(points, axes)
        for later, axis in enumerate(reversed(axes.values())):
            result = spoiled(result, axis.reshape(-1, *[1] * later))
        return result

    units = {axis.name: axis.units or None for axis in output.axes}
    return Form(model.intake(given, output.ignores), checked, units)


def values(model: Emulator, given: Names, name: str) -> Form:
    """An output's values."""
    output = model.output(name)

    def formula(points: Array, axes: Mapping[str, Array]) -> Array:
        return output.from_target(model.target_at(output, points, axes))

    return _on_axes(model, given, output, formula)


def error(model: Emulator, given: Names, name: str) -> Form:
    """An output's standard deviation, in its own units."""
    output = model.output(name)

    def formula(points: Array, axes: Mapping[str, Array]) -> Array:
        sigma = model.sigma(output, points, axes)
        return sigma * xp.exp(model.target_at(output, points, axes)) if output.log else sigma

    return _on_axes(model, given, output, formula)


def covariance(model: Emulator, given: Names, name: str) -> Form:
    """The covariance of an output's error, in its own units squared."""
    output = model.output(name)

    def formula(points: Array, axes: Mapping[str, Array]) -> Array:
        lengths = [len(axis) for axis in axes.values()]
        if isinstance(points, Recorded) and math.prod(lengths) > _MOST_CELLS:
            raise NotRecordable
        bars, *arguments = model.bars_at(output, points, axes)
        matrix = bars.covariance(*arguments)
        if output.log:
            size = xp.exp(model.target_at(output, points, axes)).reshape(len(points), -1)
            matrix = matrix * (size[:, :, None] * size[:, None])
        return matrix.reshape(len(points), *lengths, *lengths)

    return attrs.evolve(_on_axes(model, given, output, formula), repeats=2)


def gradient(model: Emulator, given: Names, question: Callable[..., Form], *options: Any) -> Form:
    """The derivatives of another question's answer."""
    form = question(model, given, *options)
    model.check_smooth("has no gradient")
    return form.differentiated()


def unhurried(model: Emulator, given: Names, question: Callable[..., Form], *options: Any) -> Form:
    """Another question, from a caller whose own work takes longer than NumPy does."""
    return attrs.evolve(question(model, given, *options), hurried=False)


def points(model: Emulator, given: Names) -> Form:
    """The checked points themselves."""
    return Form(
        model.intake(given), lambda points, _: points, labels=model.space.names, hurried=False
    )


def containment(model: Emulator, given: Names) -> Form:
    """Whether each point lies in the domain. What some output ignores may be left out."""
    intake = model.intake(given, {name for output in model.outputs for name in output.ignores})
    return Containment(intake, intake.contains)
