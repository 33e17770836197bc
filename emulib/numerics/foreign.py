"""The border between our formulas and code that may need concrete numbers, such as a plug-in's."""

from collections.abc import Callable
from typing import Any, TypeVar

from emulib.errors import EmulibError, UnsupportedError
from emulib.numerics.dual import Dual, slopes_of, value_of
from emulib.numerics.namespace import as_double, is_traced, xp
from emulib.numerics.recording import NotRecordable, Recorded

F = TypeVar("F", bound=Callable[..., Any])


def formula(method: F) -> F:
    """Mark a method as pure, and as written with `xp` for any kind of array.

    The mark is on the function, so a subclass's own version does not inherit it.
    """
    method.is_formula = True  # type: ignore[attr-defined]
    return method


def is_formula(method: Any) -> bool:
    """Whether a method has the mark of `formula`."""
    return getattr(method, "is_formula", False)


def call_foreign(owner: object, function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, a method of `owner` that is no formula, for arrays without slopes."""
    if any(isinstance(array, Recorded) for array in arrays):
        raise NotRecordable
    try:
        result = function(*arrays)
        return None if result is None else as_double(result)
    except Exception as error:  # NumPy and JAX raise many kinds on a traced array
        if isinstance(error, EmulibError) or not any(map(is_traced, arrays)):
            raise
        raise UnsupportedError(
            f"JAX can't trace {type(owner).__name__} ({type(error).__name__}); call it outside "
            "jit, vmap and grad, or write it with the functions of x.__array_namespace__()"
        ) from error


def by_differences(function: Callable[..., Any], scales: Any, step: float, *arrays: Any) -> Any:
    """`function` of arrays that each have a row for a point, with its slopes by differences.

    The first array moves by at most `step` times its `scales`, and the others in proportion.
    """
    values = [value_of(array) for array in arrays]
    result = function(*values)
    count = next(len(array.slopes) for array in arrays if isinstance(array, Dual))
    reach = xp.abs(slopes_of(arrays[0], count) / scales).max(axis=2, keepdims=True)
    lengths = step / (reach + (reach == 0))
    moved = []
    for value, array in zip(values, arrays, strict=True):
        move = lengths * slopes_of(array, count)
        moved.append(xp.stack([value + move, value - move]).reshape(-1, value.shape[1]))
    ahead, behind = function(*moved).reshape(2, count, len(result), -1)
    return Dual(result, ((ahead - behind) / (2 * lengths)).reshape(count, *result.shape))
