"""The `formula` decorator, and how emulib calls a subclass's methods with or without it."""

import functools
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import Any, TypeVar, cast

from emulib.errors import EmulibError, UnsupportedError
from emulib.jit.dual import latest
from emulib.jit.jax_bridge import call_with_jax
from emulib.jit.namespace import as_double, is_traced, xp
from emulib.jit.recording import Recorded

F = TypeVar("F", bound=Callable[..., Any])


def formula(method: F) -> F:
    """Let emulib compile a method, differentiate it exactly, and pass it JAX's tracers.

    It suits a learner's `predict` and `std`, and an emulator's `function` and `spread`. The method
    must be pure: its result depends only on its arguments and on what `fit` learned.

    It may use operators, indexing, NumPy's elementwise functions such as `np.tanh`, and its usual
    products, reductions and rearrangements, by name or through `x.__array_namespace__()`. One that
    needs its arrays' values, as to branch on them, or that changes an array in place, still works:
    it runs in NumPy, with derivatives by central differences. `emulib.testing` tells which it is.

    A subclass that overrides the method needs the decorator again.

    Examples
    --------
    >>> class Mine(emulib.Learner):
    ...     @emulib.formula
    ...     def predict(self, x):
    ...         return np.tanh(x @ self.first) @ self.second
    """
    return cast(F, _Formula(method))


class _Formula:
    """A function with the decorator. attrs mends `super()` through a method's `__closure__`."""

    __wrapped__: Any

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)

    @property
    def __closure__(self) -> Any:
        return self.__wrapped__.__closure__

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return call_with_jax(self.__wrapped__, *args, **kwargs)


def is_formula(method: Any) -> bool:
    """Whether a method has the decorator `formula`."""
    return isinstance(getattr(method, "__func__", method), _Formula)


def call_method(owner: object, function: Callable[..., Any], *arrays: Any) -> Any:
    """`function(*arrays)`, which is code of `owner` that may or may not be a `formula`."""
    if not is_formula(function) and any(isinstance(array, Recorded) for array in arrays):
        raise TypeError(f"{type(owner).__name__} lacks @emulib.formula")
    try:
        result = function(*arrays)
        return None if result is None else as_double(result)
    except Exception as error:  # NumPy and JAX raise many kinds on a traced array
        if isinstance(error, EmulibError) or not any(map(is_traced, arrays)):
            raise
        raise UnsupportedError(
            f"JAX can't trace {type(owner).__name__} ({type(error).__name__}); call it outside "
            "jit, vmap and grad, or write it as an @emulib.formula"
        ) from error


def call_differentiably(
    owner: object, function: Callable[..., Any], steps: Any, *arrays: Any
) -> Any:
    """Like `call_method`, for arrays (n, columns) that may be `Dual`.

    Where the function can't take those, the tangents are central differences, in which the first
    array's columns move by at most `steps`, and the other arrays in proportion.
    """
    call = functools.partial(call_method, owner, function)
    if (top := latest(arrays)) is None:
        return call(*arrays)
    if is_formula(function):
        with suppress(TypeError, ValueError, AttributeError, LookupError):
            return function(*arrays)
    values, count = list(map(top.value_of, arrays)), len(top.tangents)
    result = call(*values)
    reach = xp.abs(top.tangents_of(arrays[0]) / steps).max(axis=2, keepdims=True)
    lengths = 1 / (reach + (reach == 0))
    moves = [lengths * top.tangents_of(array) for array in arrays]
    moved = (xp.stack([x + move, x - move]) for x, move in zip(values, moves, strict=True))
    both = call(*(x.reshape(-1, x.shape[-1]) for x in moved))
    ahead, behind = both.reshape(2, count, len(result), -1)
    return top.like(result, ((ahead - behind) / (2 * lengths)).reshape(count, *result.shape))
