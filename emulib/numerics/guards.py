"""Checks inside a formula, which work whether or not the numbers can be looked at."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emulib.numerics.namespace import is_traced, xp
from emulib.numerics.stand_in import StandIn


def guard(values: Any, low: Any, high: Any, refusal: Callable[[Any, Any], Exception]) -> Any:
    """`values`, which must lie from `low` to `high`.

    Concrete values outside raise `refusal(values, inside)`, with `inside` true for the sound ones.
    A recorded formula stops there, and is run again on concrete values. Values that JAX traces
    become NaN, since nothing can be raised; pass them on to `spoiled`.
    """
    if isinstance(values, StandIn):
        return values.guarded(low, high, refusal)  # type: ignore[attr-defined]
    inside = (values >= low) & (values <= high)
    if is_traced(inside):
        # A product and not a choice, so that the derivative is NaN too.
        return values * xp.where(inside, 1.0, np.nan)
    if not np.all(inside):
        raise refusal(np.asarray(values), np.asarray(inside))
    return values


def spoiled(result: Any, guarded: Any) -> Any:
    """`result`, with NaN in each row for which `guarded` has one. Only JAX needs that."""
    guarded = getattr(guarded, "value", guarded) if isinstance(guarded, StandIn) else guarded
    if not is_traced(guarded):
        return result
    sound = ~xp.isnan(guarded).reshape(len(guarded), -1).any(axis=1)
    return result * xp.where(sound, 1.0, np.nan).reshape(-1, *[1] * (result.ndim - 1))
