"""A few predictions from a loaded model, so that a broken one is refused now and not in a chain."""

from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.errors import ModelFileError

_MOST_NODES = 8
_MOST_RUNS_FOR_SPREAD = 200
"""With more, a Gaussian process takes too long to work out its first uncertainty."""
_TOLERANCE = 1e-5
"""Machines differ in their last digits, and a plugin may work in single precision."""


def check_card(card: Any) -> None:
    """Refuse what is no card, or can't be printed."""
    if getattr(card, "name", None) != "card":
        raise ModelFileError("it has no model card")
    str(card)


def check_model(model: Any) -> None:
    """Use every output and its error bars at one point."""
    if getattr(model, "kind", None) != "emulator":
        raise ModelFileError(f"it holds a {type(model).__name__}, not an emulator")
    if not model.outputs:
        raise ModelFileError("it has no outputs")
    if model.card is not None:
        check_card(model.card)
    point = model.space.from_unit(np.full((1, len(model.space)), 0.5))
    if model.training_points is not None:
        if model.training_points.shape != (*model.training_groups.shape, len(model.space)):
            raise ModelFileError("its training runs don't have its parameters")
        point = model.training_points[[0]]

    for output in model.outputs:
        axes = _few_nodes(output)
        with np.errstate(all="ignore"):
            found = [model.function(output, axes)(point)]
            if output.name in model.error_bars:
                found.append(_sigma(model, output, point, axes))
        shape = (1, *map(len, axes.values()))
        if any(values.shape != shape or not np.isfinite(values).all() for values in found):
            raise ModelFileError(
                f"it does not give finite numbers of the right shape for {output.name}; train it "
                "again"
            )


def _few_nodes(output: Output) -> dict[str, Array]:
    """Nodes spread along each axis. A short axis may have a learner for each, so it has all."""
    nodes = {}
    for axis in output.axes:
        spread = np.linspace(0, len(axis) - 1, _MOST_NODES).astype(int)
        nodes[axis.name] = axis.values if len(axis) <= 32 else axis.values[spread]
    return nodes


def _sigma(model: Any, output: Output, point: Array, axes: dict[str, Array]) -> Array:
    if model.training_points is not None and len(model.training_points) <= _MOST_RUNS_FOR_SPREAD:
        return model._sigma(output, point, axes)
    return model.error_bars[output.name].sigma(model.space.to_unit(point), None, axes)


def predictions_to_keep(model: Any) -> dict[str, Any]:
    """A few points of a fitted emulator's space and its values there, as JSON data."""
    unit = np.random.default_rng(0).random((256, len(model.space)))
    points = model.space.from_unit(unit)
    points = points[model.space.contains(points)][:3]
    if model.training_points is not None:
        points = np.vstack([points, model.training_points[:1]])
    values = {}
    for output in model.outputs if len(points) else ():
        first, again = _values(model, output, points), _values(model, output, points)
        if _agree(again, first):  # of a model that draws random numbers, nothing can be kept
            values[output.name] = first.tolist()
    sigmas = _largest_sigmas(model, points[:1]) if len(points) else {}
    return {"points": points.tolist(), "values": values, "sigmas": sigmas}


def check_unchanged(model: Any, kept: dict[str, Any]) -> None:
    """Refuse a model that no longer gives what `predictions_to_keep` did."""
    for name, values in kept["values"].items():
        found = _values(model, model.output(name), np.array(kept["points"], float))
        if not _agree(found, np.array(values, float)):
            raise ModelFileError(
                f"its {name} is not what it was when it was saved, so the code of one of its "
                "classes has changed since; restore that code, or train it again"
            )
    if kept.get("sigmas"):
        sigmas = _largest_sigmas(model, np.array(kept["points"][:1], float))
        for name, sigma in kept["sigmas"].items():
            # An uncertainty is a small difference of large numbers, so only its order counts.
            if not sigma / 10 <= sigmas[name] <= sigma * 10:
                raise ModelFileError(
                    f"the error bars of {name} are not what they were when it was saved; train "
                    "it again"
                )


def _largest_sigmas(model: Any, point: Array) -> dict[str, float]:
    with np.errstate(all="ignore"):
        return {
            output.name: float(_sigma(model, output, point, _few_nodes(output)).max())
            for output in model.outputs
            if output.name in model.error_bars
        }


def _values(model: Any, output: Output, points: Array) -> Array:
    """Some values at each point, (points, cells), as logarithms if the output has `log`."""
    with np.errstate(all="ignore"):
        values = output.target(model.function(output, _few_nodes(output))(points))
    values = values.reshape(len(points), -1)
    return np.array(values[:, np.unique(np.linspace(0, values.shape[1] - 1, 16).astype(int))])


def _agree(found: Array, expected: Array) -> bool:
    """Whether they differ by little beside the values' changes between points, or by rounding."""
    allowed = _TOLERANCE * np.ptp(expected, axis=0).max() + 1e-6 * np.abs(expected).max()
    return found.shape == expected.shape and bool((np.abs(found - expected) <= allowed).all())
