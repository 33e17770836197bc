"""Keeps double precision where a formula needs it while JAX works in single, as by default."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emulib.errors import UnsupportedError
from emulib.jit.dual import Dual, jacobian
from emulib.jit.namespace import is_traced
from emulib.jit.tracer import value_of

_COARSEST_STEP = 1e-4
"""The most, as a share of a range, that neighbouring single-precision numbers may lie apart."""
_LARGEST = 1e30
"""Single precision ends at 3e38. This leaves room for derivatives, and for untried points."""


def is_single(x: Any) -> bool:
    """Whether JAX is tracing `x` in less than double precision."""
    return is_traced(value_of(x)) and value_of(x).dtype != np.float64


def check_single(name: str, values: Any, is_range: bool = False) -> None:
    """Refuse numbers too large or too small for single precision, or a range that it blurs."""
    largest, width = np.abs(values).max(), np.ptp(values)
    is_blurred = is_range and 0 < _COARSEST_STEP * width < largest * np.finfo(np.float32).eps
    if is_blurred or largest > _LARGEST or 0 < largest < 1 / _LARGEST:
        raise UnsupportedError(
            f"JAX is working in single precision, which can't represent {name}, from "
            f'{np.min(values):.9g} to {np.max(values):.9g}; call jax.config.update("jax_enable_x64"'
            ", True) first"
        )


def in_double(function: Callable[[Any], Any], x: Any, outputs: int) -> Any:
    """A formula from rows (n, inputs) to rows (n, outputs), of which single precision makes junk.

    If JAX traces `x` in single precision, it calls back to NumPy for the values and their first
    derivatives.
    """
    if not is_single(x):
        return function(x)
    import jax

    def call_back(formula: Callable[[Any], Any], rows: Any, *shape: int) -> Any:
        def on_host(batch: Any) -> Any:
            with np.errstate(all="ignore"):
                found = formula(np.asarray(batch, float).reshape(-1, x.shape[1]))
            return found.reshape(*batch.shape[:-1], *shape).astype(batch.dtype)

        result = jax.ShapeDtypeStruct((len(rows), *shape), rows.dtype)
        return jax.pure_callback(on_host, result, rows, vmap_method="expand_dims")

    def tangents(rows: Any, moves: Any) -> Any:
        matrices = call_back(lambda rows: jacobian(function, rows), rows, x.shape[1], outputs)
        return (moves[..., None] * matrices).sum(axis=-2)

    values = jax.custom_jvp(lambda rows: call_back(function, rows, outputs))
    values.defjvp(lambda rows, moves: (values(*rows), tangents(*rows, *moves)))
    if isinstance(x, Dual):
        return x.like(values(x.value), tangents(x.value, x.tangents))
    return values(x)
