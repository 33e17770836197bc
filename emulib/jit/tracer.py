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

    A subclass also writes indexing, `reshape`, `permuted` and `broadcast_to`, as NumPy has them;
    and if it holds values, `guarded`, for `guards.guard`.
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

    def flatten(self: Any) -> Any:
        return self.reshape(-1)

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
        return functools.partial(COMPOSITES[getattr(np, name)], self)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("a formula's arrays have no values for np.array or np.asarray to take")

    def __bool__(self) -> bool:
        raise TypeError("a formula can't branch on an array's values; use np.where")

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return _ArrayApi()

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


class _ArrayApi:
    """NumPy's namespace, with an `asarray` that lets a tracer through."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)

    def asarray(self, x: Any, dtype: Any = None) -> Any:
        return x.astype(dtype or float) if isinstance(x, Tracer) else np.asarray(x, dtype)


def deepest(arrays: Iterable[Any]) -> Any:
    """The class of tracer that does the work for some arrays, or None if there is none."""
    kinds = [type(array) for array in arrays if isinstance(array, Tracer)]
    return max(kinds, key=lambda kind: kind.depth, default=None)


def value_of(array: Any) -> Any:
    """An array without the tangents that a `Dual` has, at any level."""
    is_dual = isinstance(array, Tracer) and hasattr(array, "tangents")
    return value_of(array.value) if is_dual else array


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
    return 1.0 * x[..., 0] if x.shape[-1] == 1 else x @ np.ones(x.shape[-1])


def _fold(operation: Any, x: Any) -> Any:
    return functools.reduce(operation, _moveaxis(x, -1, 0))


def _einsum(subscripts: str, *operands: Any, optimize: Any = None) -> Any:
    """As a sum of products. The subscripts must be explicit, with `->`."""
    inputs, result = subscripts.replace(" ", "").split("->")
    # Digits, counted from the right, name the dimensions of an ellipsis.
    pairs = zip(inputs.split(","), operands, strict=True)
    named = [(own.replace("...", "9876543210"[len(own) + 7 - x.ndim :]), x) for own, x in pairs]
    if any(len(set(own)) != x.ndim or len(own) != x.ndim for own, x in named):
        raise TypeError("a formula can't use np.einsum with a subscript twice in one operand")
    used = sorted({letter for own, _ in named for letter in own}, reverse=True)
    result = result.replace("...", "".join(filter(str.isdigit, used)))
    letters = [*result, *(letter for letter in used if letter not in result)]
    aligned = (
        x.transpose([own.index(letter) for letter in letters if letter in own])[
            tuple(slice(None) if letter in own else None for letter in letters)
        ]
        for own, x in named
    )
    return functools.reduce(operator.mul, aligned).sum(tuple(range(len(result), len(letters))))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None and not (ord == 2 and isinstance(axis, int)):
        raise TypeError("a formula can use np.linalg.norm only for the Euclidean norm")
    return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))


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
    np.var: lambda x: np.mean((x - x.mean(-1, keepdims=True)) ** 2, -1),
    np.std: lambda x: np.sqrt(np.var(x, -1)),
    **dict.fromkeys([np.max, np.amax], functools.partial(_fold, np.maximum)),
    **dict.fromkeys([np.min, np.amin], functools.partial(_fold, np.minimum)),
}
_REARRANGEMENTS = (
    *(np.reshape, np.ravel, np.squeeze, np.expand_dims, np.atleast_1d, np.atleast_2d, np.copy),
    np.matrix_transpose,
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
    np.float_power: _power,
    np.fabs: abs,
    np.deg2rad: lambda x: x * (np.pi / 180),
    np.rad2deg: lambda x: x * (180 / np.pi),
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
    np.linalg.norm: _norm,
    np.polyval: lambda p, x: functools.reduce(lambda total, c: total * x + c, p, 0.0 * x),
    np.append: lambda a, b, axis: _concatenate([a, b], axis),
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
