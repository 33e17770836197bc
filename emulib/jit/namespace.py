"""`xp`, the array functions that formulas use: JAX's where an argument is traced, else NumPy's."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from emulib.jit.tracer import Tracer


def is_traced(value: Any) -> bool:
    """Whether JAX is tracing `value`. JAX is never imported here: the caller has done that."""
    core = sys.modules.get("jax.core")
    return core is not None and isinstance(value, core.Tracer)


def is_concrete(value: Any) -> bool:
    """Whether the numbers in `value` can be looked at."""
    return not isinstance(value, Tracer) and not is_traced(value)


def as_double(value: Any) -> Any:
    """Concrete numbers as a float64 array, and any other array as it is."""
    return np.asarray(value, float) if is_concrete(value) else value


def library(*arguments: Any) -> Any:
    """`jax.numpy` or `numpy`, whichever can work on these arrays or lists of arrays."""
    if "jax.core" not in sys.modules:
        return np
    arrays = [a for given in arguments for a in (given if type(given) is list else [given])]
    if any(map(is_traced, arrays)) and not any(isinstance(a, Tracer) for a in arrays):
        return sys.modules["jax.numpy"]
    return np


class _Namespace:
    @staticmethod
    def broadcast_to(array: Any, shape: tuple[int, ...]) -> Any:
        # Most arrays have the shape already, and NumPy is slow to find that out.
        if getattr(array, "shape", None) == shape:
            return array
        return library(array).broadcast_to(array, shape)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def dispatch(*arguments: Any, **options: Any) -> Any:
            return getattr(library(*arguments), name)(*arguments, **options)

        setattr(self, name, dispatch)
        return dispatch


xp = _Namespace()
