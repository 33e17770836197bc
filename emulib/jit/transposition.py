"""A linear map for JAX, whose transpose has code of its own.

`jax.custom_vjp` would rule out forward mode, and `jax.custom_derivatives.linear_call` `vmap`.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Maps = tuple[Callable[..., Any], ...]
"""A map and its transpose. Each takes the array in which it is linear, and then the same others."""

_LINEAR_MAP = Primitive("emulib_linear_map")


def linear_map(maps: Maps, shape: tuple[int, ...], *arrays: Any, transposed: bool = False) -> Any:
    """One of the `maps` of some arrays, which has a `shape`. Only the one that runs is traced."""
    return _LINEAR_MAP.bind(*arrays, maps=maps, shape=shape, transposed=transposed)


def transpose_of(forward: Callable[..., Any], shape: tuple[int, ...]) -> Callable[..., Any]:
    """JAX's own transpose of a map that is linear in its first array, which has a `shape`."""

    def transpose(g: Any, *others: Any) -> Any:
        return jax.vjp(lambda x: forward(x, *others), jnp.zeros(shape, g.dtype))[1](g)[0]

    return transpose


def _value(*arrays: Any, maps: Maps, transposed: bool, **_: Any) -> Any:
    return maps[transposed](*arrays)


def _derivative(arrays: Any, tangents: Any, **params: Any) -> Any:
    if all(type(each) is ad.Zero for each in tangents[1:]):  # no second derivative is needed
        return [_LINEAR_MAP.bind(x, *arrays[1:], **params) for x in (arrays[0], tangents[0])]
    forward = params["maps"][0]  # only this one has derivatives
    function = transpose_of(forward, params["shape"]) if params["transposed"] else forward
    return jax.jvp(function, list(arrays), list(map(ad.instantiate_zeros, tangents)))


def _transpose(g: Any, x: Any, *others: Any, maps: Maps, transposed: bool, **_: Any) -> list[Any]:
    g = ad.instantiate_zeros(g)
    found = linear_map(maps, x.aval.shape, g, *others, transposed=not transposed)
    return [found, *[None] * len(others)]


def _batched(arrays: Any, dims: Any, *, maps: Maps, shape: Any, transposed: bool) -> Any:
    size = next(a.shape[dim] for a, dim in zip(arrays, dims, strict=True) if dim is not None)
    (x, *others), (first, *rest), (forward, transpose) = arrays, dims, maps
    # As in `jacrev`, one matrix may serve many cotangents, and the forward map has that.
    if transposed and size > 1 and all(dim is None for dim in rest):
        transpose = transpose_of(forward, shape)
    x = jnp.broadcast_to(x, (size, *x.shape)) if first is None else jnp.moveaxis(x, first, 0)
    maps = jax.vmap(forward, (0, *rest)), jax.vmap(transpose, (0, *rest))
    return linear_map(maps, (size, *shape), x, *others, transposed=transposed), 0


_LINEAR_MAP.def_impl(_value)
_LINEAR_MAP.def_abstract_eval(lambda x, *_, shape, **__: jax.core.ShapedArray(shape, x.dtype))
mlir.register_lowering(_LINEAR_MAP, mlir.lower_fun(_value, multiple_results=False))
ad.primitive_jvps[_LINEAR_MAP] = _derivative
ad.primitive_transposes[_LINEAR_MAP] = _transpose
batching.primitive_batchers[_LINEAR_MAP] = _batched
