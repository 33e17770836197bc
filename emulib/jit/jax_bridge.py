"""Lets NumPy's functions, which refuse JAX's tracers, work on them inside a formula."""

import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from emulib.jit.namespace import is_traced


class _Bridged(NDArrayOperatorsMixin):
    """A JAX tracer that sends each of NumPy's functions to its namesake in `jax.numpy`."""

    def __init__(self, array: Any) -> None:
        self.array = array

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        module = "jax.numpy" if hasattr(np, ufunc.__name__) else "jax.scipy.special"
        function = getattr(importlib.import_module(module), ufunc.__name__)
        return _on_tracers(getattr(function, method), *args, **kwargs)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        module = sys.modules[f"jax.{function.__module__}"]
        return _on_tracers(getattr(module, function.__name__), *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return np.asarray(self.array)

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return _Bridged(sys.modules["jax.numpy"])  # its functions are then bridged, as methods are

    def __bool__(self) -> bool:
        return bool(self.array)

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Any:
        return map(_Bridged, self.array)

    def __getitem__(self, index: Any) -> Any:
        return _on_tracers(self.array.__getitem__, index)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.array, name)
        is_function = callable(found) and not isinstance(found, type)
        return functools.partial(_on_tracers, found) if is_function else _bridged(found)


def _bridged(tree: Any) -> Any:
    return sys.modules["jax"].tree.map(lambda x: _Bridged(x) if is_traced(x) else x, tree)


def _bare(tree: Any) -> Any:
    return sys.modules["jax"].tree.map(lambda x: x.array if isinstance(x, _Bridged) else x, tree)


def _on_tracers(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _bridged(function(*_bare(args), **_bare(kwargs)))


def call_with_jax(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A function's result. If it refuses JAX's tracers, it is given bridged ones."""
    if _Bridged in map(type, args):  # one formula calls another
        return _on_tracers(call_with_jax, function, *args, **kwargs)
    try:
        return function(*args, **kwargs)
    except TypeError:
        if not any(map(is_traced, args)):
            raise
    return _bare(function(*(_Bridged(x) if is_traced(x) else x for x in args), **kwargs))
