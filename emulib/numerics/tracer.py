"""Tracers: objects that pass through a formula in the place of arrays.

NumPy hands its functions over to them (NEP 13 and NEP 18). A subclass writes a few primitives, and
`COMPOSITES` builds the rest from those. Any other use raises `TypeError` or `AttributeError`.
"""

import functools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.mixins import NDArrayOperatorsMixin

_LARGEST_POWER_BY_PRODUCTS = 8


class Tracer(NDArrayOperatorsMixin, ABC):
    """An array of floats whose operations are recorded or differentiated. True and false are 1, 0.

    A subclass also writes indexing, `reshape`, `permuted` and `broadcast_to`, as NumPy has them.
    """

    depth: ClassVar[int]
    """Where two kinds meet, the deeper one holds the other, and so does the work."""
    shape: tuple[int, ...]
    dtype: Any = np.dtype(float)

    @classmethod
    @abstractmethod
    def apply(cls, operation: Callable[..., Any], *operands: Any) -> Any:
        """An elementwise ufunc, `np.where`, or `np.matmul` or `np.linalg.solve` of matrices."""

    @classmethod
    @abstractmethod
    def piecewise(cls, breaks: Any, pieces: Any, coefficients: Any, x: Any) -> Any:
        """`splines.piecewise`."""

    @classmethod
    @abstractmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> Any:
        """`np.concatenate`, along an axis that is not negative."""

    @abstractmethod
    def guarded(self, low: Any, high: Any, refusal: Any) -> Any:
        """`guards.guard`."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def positions(self) -> Any:
        """An integer array of this shape, with each element's place in C's order."""
        return np.arange(self.size).reshape(self.shape)

    def transpose(self, *order: Any) -> Any:
        axes = np.ravel(order).tolist() or range(self.ndim)[::-1]
        return self.permuted(normalize_axis_tuple(axes, self.ndim))

    def astype(self, dtype: Any) -> Any:
        if np.dtype(dtype) != float:
            raise TypeError(f"a formula works in float64, not in {np.dtype(dtype)}")
        return 1.0 * self

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self: Any) -> Any:
        return (self[row] for row in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        """A method such as `sum`, from NumPy's function of that name."""
        if not hasattr(np.ndarray, name) or getattr(np, name, None) not in COMPOSITES:
            raise AttributeError(f"a formula's arrays have no {name}")
        return functools.partial(getattr(np, name), self)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a formula's arrays have no values for np.array or np.asarray to take")

    def __bool__(self) -> bool:
        raise TypeError("a formula can't branch on an array's values; use np.where")

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return np

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise TypeError(f"a formula can use np.{ufunc.__name__} only plainly, and not in place")
        return self.__array_function__(ufunc, (), operands, {})

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function in COMPOSITES:
            return COMPOSITES[function](*args, **kwargs)
        if isinstance(function, np.ufunc) or function in (np.where, np.linalg.solve):
            return deepest(args).apply(function, *args, **kwargs)
        raise TypeError(f"a formula can't use np.{function.__name__}")


def deepest(arrays: Iterable[Any]) -> Any:
    """The class of tracer that does the work for some arrays, or None if there is none."""
    kinds = [type(array) for array in arrays if isinstance(array, Tracer)]
    return max(kinds, key=lambda kind: kind.depth, default=None)


def _moveaxis(array: Any, source: int, destination: int) -> Any:
    order = list(range(array.ndim))
    order.insert(destination % array.ndim, order.pop(source))
    return array.permuted(tuple(order))


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int | float):
        if exponent == 0.5:
            return np.sqrt(base)
        if exponent % 1 == 0 and 0 < abs(exponent) <= _LARGEST_POWER_BY_PRODUCTS:
            factor = base if exponent > 0 else 1 / base
            return functools.reduce(operator.mul, [factor] * int(abs(exponent)))
    return deepest([base, exponent]).apply(np.power, base, exponent)


def _matmul(a: Any, b: Any) -> Any:
    if b.ndim == 1:
        return _matmul(a, b[:, None])[..., 0]
    return _matmul(a[None], b)[..., 0, :] if a.ndim == 1 else deepest([a, b]).apply(np.matmul, a, b)


def _dot(a: Any, b: Any) -> Any:
    if np.ndim(b) > 2:
        raise TypeError("a formula can't use np.dot with a stack of matrices; use @")
    return a @ b


def _reduce(last: Callable[[Any], Any], x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """A reduction over any axes, from the one that takes away the `last` dimension."""
    axes = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    kept = [dim for dim in range(x.ndim) if dim not in axes]
    count = math.prod(x.shape[dim] for dim in axes)
    result = last(x.permuted((*kept, *axes)).reshape(*(x.shape[dim] for dim in kept), count))
    lengths = (1 if dim in axes else length for dim, length in enumerate(x.shape))
    return result.reshape(*lengths) if keepdims else result


def _total(x: Any) -> Any:
    return x @ np.ones(x.shape[-1])


def _fold(operation: Any, x: Any) -> Any:
    return functools.reduce(operation, _moveaxis(x, -1, 0))


def _einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Any:
    """As a sum of products, for explicit subscripts with no letter twice in an operand."""
    inputs, result = subscripts.replace(" ", "").split("->")
    letters = result + "".join(sorted(set(inputs) - set(result + ",")))
    aligned = (
        x.transpose(np.argsort([letters.index(letter) for letter in own]))[
            tuple(slice(None) if letter in own else None for letter in letters)
        ]
        for own, x in zip(inputs.split(","), operands, strict=True)
    )
    return functools.reduce(operator.mul, aligned).sum(tuple(range(len(result), len(letters))))


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    return deepest(arrays).concatenate(arrays, axis % arrays[0].ndim)


def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    axis %= arrays[0].ndim + 1
    return _concatenate([array[(slice(None),) * axis + (None,)] for array in arrays], axis)


def _broadcast_arrays(*arrays: Any) -> list[Any]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return [np.broadcast_to(array, shape) for array in arrays]


def _rearranged(function: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
    """A function that only moves or copies elements, from what it does to their positions."""
    return x.reshape(-1)[function(x.positions, *args, **kwargs)]


_REDUCTIONS: dict[Any, Callable[[Any], Any]] = {
    np.sum: _total,
    np.mean: lambda x: _total(x) / x.shape[-1],
    np.prod: functools.partial(_fold, np.multiply),
    np.max: functools.partial(_fold, np.maximum),
    np.min: functools.partial(_fold, np.minimum),
}
_REARRANGEMENTS = (
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.copy),
    *(np.transpose, np.swapaxes, np.take, np.repeat, np.tile, np.roll, np.flip, np.diagonal),
)

COMPOSITES: dict[Any, Callable[..., Any]] = {
    **{function: functools.partial(_reduce, last) for function, last in _REDUCTIONS.items()},
    **{function: functools.partial(_rearranged, function) for function in _REARRANGEMENTS},
    np.negative: lambda x: -1.0 * x,
    np.positive: lambda x: x,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.power: _power,
    np.clip: lambda x, min=None, max=None: np.minimum(
        x if min is None else np.maximum(x, min), np.inf if max is None else max
    ),
    np.greater: lambda a, b: np.less(b, a),
    np.greater_equal: lambda a, b: np.less_equal(b, a),
    np.equal: lambda a, b: (a <= b) & (b <= a),
    np.not_equal: lambda a, b: ~np.equal(a, b),
    np.isnan: lambda x: x != x,
    np.isfinite: lambda x: abs(x) < np.inf,
    np.invert: lambda x: x < 0.5,
    np.bitwise_and: np.minimum,
    np.bitwise_or: np.maximum,
    np.logical_not: lambda x: x == 0,
    np.logical_and: lambda a, b: (a != 0) & (b != 0),
    np.logical_or: lambda a, b: (a != 0) | (b != 0),
    np.matmul: _matmul,
    np.dot: _dot,
    np.outer: lambda a, b: np.ravel(a)[:, None] * np.ravel(b),
    np.einsum: _einsum,
    np.linalg.norm: lambda x, *, axis=None, keepdims=False: np.sqrt(
        np.sum(x * x, axis, keepdims=keepdims)
    ),
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.hstack: lambda arrays: _concatenate(arrays, min(1, arrays[0].ndim - 1)),
    np.vstack: lambda arrays: _concatenate([np.atleast_2d(array) for array in arrays]),
    np.column_stack: lambda arrays: _concatenate([a.reshape(len(a), -1) for a in arrays], 1),
    np.moveaxis: _moveaxis,
    np.broadcast_to: lambda x, shape: x.broadcast_to(tuple(shape)),
    np.broadcast_arrays: _broadcast_arrays,
    np.zeros_like: lambda x: np.zeros(x.shape, x.dtype),
    np.ones_like: lambda x: np.ones(x.shape, x.dtype),
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
}
