"""Calls the `function` that a subclass of `Emulator` writes, on any kind of array."""

from collections.abc import Mapping
from typing import Any

from emulib.arrays import Array
from emulib.data.outputs import Output
from emulib.jit.dual import Dual
from emulib.jit.formulas import call_differentiably, call_method, formula, is_formula
from emulib.jit.namespace import xp
from emulib.jit.tracer import value_of

_STEP = 1e-3
"""For central differences, as a share of each range. It stands clear of single precision."""


def target_of(model: Any, output: Output, points: Any, axes: Mapping[str, Any]) -> Array:
    """`output.target` of the model's `function`. The last axis may have a row for each point."""
    moving = [name for name, values in axes.items() if values.ndim == 2]

    def values(points: Array, *along: Array) -> Array:
        return model.function(output, dict(zip(axes, along, strict=True)))(points)

    function = formula(values) if is_formula(model.function) else values

    def target(points: Array, *rows: Array) -> Array:
        if not rows:
            return output.target(call_method(model, function, points, *axes.values()))
        calls = zip(points[:, None], ({**axes, moving[0]: row} for row in rows[0]), strict=True)
        found = [call_method(model, function, x, *own.values()) for x, own in calls]
        return output.target(xp.concatenate(found))

    rows = [xp.broadcast_to(axes[name], (len(points), axes[name].shape[1])) for name in moving]
    if not any(isinstance(array, Dual) for array in (points, *rows)):
        return target(points, *rows)
    steps = _STEP * model.space.scales(value_of(points))
    whole = formula(target) if is_formula(function) else target
    return call_differentiably(model, whole, steps, points, *rows)
