"""Brings the methods that a user's `Emulator` writes, for concrete arrays, into a formula."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from emulib.data.outputs import Output
from emulib.numerics.arrays import Array
from emulib.numerics.dual import Dual, value_of
from emulib.numerics.foreign import by_differences, call_foreign, is_formula
from emulib.numerics.namespace import xp

if TYPE_CHECKING:
    from emulib.emulator import Emulator

_STEP = 1e-3
"""For central differences, as a share of each range. It stands clear of single precision."""


def target_at(model: Emulator, output: Output, points: Any, axes: Mapping[str, Any]) -> Array:
    """`Emulator.target_at`, by the model's `function`."""
    moving = [name for name, values in axes.items() if values.ndim == 2]

    def at_shared_axes(points: Array, own: Mapping[str, Array]) -> Array:
        def function(points: Array, *values: Array) -> Array:
            return model.function(output, dict(zip(own, values, strict=True)))(points)

        return output.target(call_foreign(model, function, points, *own.values()))

    def target(points: Array, *rows: Array) -> Array:
        if not moving:
            return at_shared_axes(points, axes)
        pairs = zip(points, rows[0], strict=True)
        return xp.concatenate([at_shared_axes(x[None], {**axes, moving[0]: r}) for x, r in pairs])

    rows = [xp.broadcast_to(axes[name], (len(points), axes[name].shape[1])) for name in moving]
    if any(isinstance(array, Dual) for array in (points, *rows)):
        return by_differences(target, model.space.scales(value_of(points)), _STEP, points, *rows)
    return target(points, *rows)


def spread(model: Emulator, output: Output, points: Any) -> Array | None:
    """`model.spread`, for any kind of array."""
    if is_formula(model.spread):
        return model.spread(output, points)
    return call_foreign(model, lambda points: model.spread(output, points), points)
