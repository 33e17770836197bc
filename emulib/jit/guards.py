"""Checks inside a formula, which work whether or not the numbers can be looked at."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emulib.jit.namespace import is_traced, xp
from emulib.jit.tracer import Tracer


def guard(values: Any, low: Any, high: Any, refusal: Callable[[Any, Any], Exception]) -> Any:
    """`values`, which must lie from `low` to `high`.

    Concrete values outside raise `refusal(values, inside)`, with `inside` true for the sound ones.
    A recorded formula stops there, and is run again on concrete values. Values that JAX traces
    become NaN, since nothing can be raised; pass them on to `with_nan`.
    """
    if isinstance(values, Tracer):
        return values.guarded(low, high, refusal)
    inside = (values >= low) & (values <= high)
    if is_traced(inside):
        # A product and not a choice, so that the derivative is NaN too.
        return values * xp.where(inside, 1.0, np.nan)
    if not np.all(inside):
        raise refusal(np.asarray(values), np.asarray(inside))
    return values


def with_nan(result: Any, guarded: Any) -> Any:
    """`result`, with NaN wherever `guarded`, which broadcasts to it, has NaN. Only JAX needs it."""
    guarded = _value(guarded)
    return result * xp.where(xp.isnan(guarded), np.nan, 1.0) if is_traced(guarded) else result


def with_nan_rows(result: Any, guarded: Any) -> Any:
    """`result`, with NaN in each row for which `guarded` has one anywhere."""
    guarded = _value(guarded)
    if not is_traced(guarded):
        return result
    rows = guarded.reshape(len(guarded), -1).max(axis=1)
    return with_nan(result, rows.reshape(-1, *[1] * (result.ndim - 1)))


def unless_none(needed: Any, term: Callable[[], Any]) -> Any:
    """`term()`, which must be zero where `needed` is false. If it always is, it is skipped."""
    if isinstance(needed, Tracer):
        return needed.unless_none(term)
    return term() if is_traced(needed) or needed.any() else 0.0


def _value(array: Any) -> Any:
    """An array without the tangents that it may carry."""
    return getattr(array, "value", array) if isinstance(array, Tracer) else array
