"""Keeps double precision where a formula needs it, while JAX works in single, as by default."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emulib.numerics.dual import Dual, value_of
from emulib.numerics.namespace import is_traced


def in_double(function: Callable[[Any], Any], x: Any, outputs: int) -> Any:
    """A formula from rows (n, inputs) to rows (n, outputs), of which single precision makes junk.

    If JAX traces `x` in single precision, it calls back to NumPy for the values and their first
    derivatives.
    """
    if not is_traced(value_of(x)) or value_of(x).dtype == np.float64:
        return function(x)
    import jax

    def jacobian(rows: Any) -> Any:
        return np.moveaxis(function(Dual(rows, np.eye(x.shape[1])[:, None])).slopes, 0, 1)

    def call_back(formula: Callable[[Any], Any], rows: Any, *shape: int) -> Any:
        def on_host(batch: Any) -> Any:
            with np.errstate(all="ignore"):
                found = formula(np.asarray(batch, float).reshape(-1, x.shape[1]))
            return found.reshape(*batch.shape[:-1], *shape).astype(batch.dtype)

        result = jax.ShapeDtypeStruct((len(rows), *shape), rows.dtype)
        return jax.pure_callback(on_host, result, rows, vmap_method="expand_dims")

    def slopes(rows: Any, moves: Any) -> Any:
        return (moves[..., None] * call_back(jacobian, rows, x.shape[1], outputs)).sum(axis=-2)

    values = jax.custom_jvp(lambda rows: call_back(function, rows, outputs))
    values.defjvp(lambda rows, moves: (values(*rows), slopes(*rows, *moves)))
    return Dual(values(x.value), slopes(x.value, x.slopes)) if isinstance(x, Dual) else values(x)
