"""Checks inside a formula, which work whether or not the numbers can be looked at."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

from emulib.jit.namespace import is_traced, xp
from emulib.jit.tracer import Tracer, value_of

_GIVING_NAN = ContextVar("giving_nan", default=False)


@contextmanager
def giving_nan() -> Iterator[None]:
    """Make guards treat every kind of array as they do JAX's, for a formula that JAX calls back."""
    token = _GIVING_NAN.set(True)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _GIVING_NAN.reset(token)


def _gives_nan(array: Any) -> bool:
    return is_traced(array) or _GIVING_NAN.get()


def guard(values: Any, low: Any, high: Any, refusal: Callable[[Any, Any], Exception]) -> Any:
    """`values`, which must lie from `low` to `high`.

    Concrete values outside raise `refusal(values, inside)`, with `inside` true for the sound ones.
    A recorded formula stops there, and is run again on concrete values. Values that JAX traces
    become NaN, since nothing can be raised; pass them on to `with_nan`.
    """
    if isinstance(values, Tracer) and not _GIVING_NAN.get():
        return values.guarded(low, high, refusal)
    inside = (values >= low) & (values <= high)
    if _gives_nan(inside):
        # A product and not a choice, so that the derivative is NaN too.
        return values * xp.where(inside, 1.0, np.nan)
    if not np.all(inside):
        raise refusal(np.asarray(values), np.asarray(inside))
    return values


def with_nan(result: Any, guarded: Any) -> Any:
    """`result`, with NaN wherever `guarded`, which broadcasts to it, has NaN. Only JAX needs it."""
    guarded = value_of(guarded)
    return result * xp.where(xp.isnan(guarded), np.nan, 1.0) if _gives_nan(guarded) else result


def with_nan_rows(result: Any, guarded: Any) -> Any:
    """`result`, with NaN in each row for which `guarded` has one anywhere."""
    guarded = value_of(guarded)
    if not _gives_nan(guarded):
        return result
    rows = xp.abs(guarded.reshape(len(guarded), -1)).sum(axis=1)
    return with_nan(result, rows.reshape(-1, *[1] * (result.ndim - 1)))


def unless_none(needed: Any, term: Callable[[], Any], rare: bool = False) -> Any:
    """`term()`, which must be zero where `needed` is false. If it always is, it is skipped.

    A skipped term costs a program only its zeros, and terms may be nested. What a term keeps for
    use outside it, as in a cached property, is never skipped. A `rare` term costs nothing, and is
    not even recorded, until a call needs it. Such a call runs a second program, row by row.
    """
    if isinstance(needed, Tracer):
        return needed.unless_none(term, rare)
    return term() if is_traced(needed) or needed.any() else 0.0
