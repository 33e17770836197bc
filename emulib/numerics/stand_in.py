"""Objects that pass through a formula in the place of arrays, to record or to differentiate it.

NumPy hands its functions over to them (NEP 13 and NEP 18). A subclass writes the primitives, and
all else that formulas may use is built from those here.
"""

import functools
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

_LARGEST_POWER_BY_PRODUCTS = 8


class StandIn(NDArrayOperatorsMixin, ABC):
    """An array of floats whose values are out of reach. A truth value is 0 or 1."""

    depth: ClassVar[int]
    """Where two kinds meet, the deeper one holds the other, and so does the work."""
    shape: tuple[int, ...]

    @classmethod
    @abstractmethod
    def apply(cls, operation: Callable[..., Any], *operands: Any) -> Any:
        """One of `PRIMITIVES`, `np.where`, `np.matmul` of matrices, or `np.linalg.solve`."""

    @classmethod
    @abstractmethod
    def piecewise(cls, breaks: Any, pieces: Any, coefficients: Any, x: Any) -> Any:
        """As in `splines`."""

    @classmethod
    @abstractmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> Any:
        """As in NumPy, along an axis that is not negative."""

    @abstractmethod
    def guarded(self, low: Any, high: Any, refusal: Any) -> Any:
        """What `guard` gives."""

    @abstractmethod
    def __getitem__(self, index: Any) -> Any:
        """As in NumPy, for integers, slices, None and an ellipsis."""

    @abstractmethod
    def reshape(self, *shape: int) -> Any: ...

    @abstractmethod
    def transpose(self, *order: int) -> Any: ...

    @abstractmethod
    def broadcast_to(self, shape: tuple[int, ...]) -> Any: ...

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def T(self) -> Any:
        return self.transpose(*reversed(range(self.ndim)))

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def sum(self, axis: int) -> Any:
        last = _moveaxis(self, axis, -1)
        return (last @ np.ones((last.shape[-1], 1)))[..., 0]

    def mean(self, axis: int) -> Any:
        return self.sum(axis) / self.shape[axis]

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError(f"a {type(self).__name__} has no values for NumPy to take")

    def __bool__(self) -> bool:
        raise TypeError(f"a formula can't branch on a {type(self).__name__}")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return NotImplemented
        return self.__array_function__(ufunc, (), operands, {})

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function in _COMPOSITES:
            return _COMPOSITES[function](*args, **kwargs)
        if function in (*PRIMITIVES, np.where, np.matmul, np.linalg.solve):
            return deepest(args).apply(function, *args)
        return NotImplemented


def deepest(arrays: Iterable[Any]) -> Any:
    """The class of stand-in that does the work for some arrays, or None if there is none."""
    kinds = [type(array) for array in arrays if isinstance(array, StandIn)]
    return max(kinds, key=lambda kind: kind.depth, default=None)


def _moveaxis(array: StandIn, source: int, destination: int) -> Any:
    order = list(range(array.ndim))
    order.insert(destination % array.ndim, order.pop(source))
    return array.transpose(*order)


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, int | float):
        if exponent == 0.5:
            return np.sqrt(base)
        if exponent % 1 == 0 and 0 < abs(exponent) <= _LARGEST_POWER_BY_PRODUCTS:
            product = functools.reduce(operator.mul, [base] * int(abs(exponent)))
            return product if exponent > 0 else 1 / product
    return np.exp(exponent * np.log(base))


def _concatenate(arrays: Sequence[Any], axis: int = 0) -> Any:
    return deepest(arrays).concatenate(arrays, axis % arrays[0].ndim)


def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    axis %= arrays[0].ndim + 1
    return _concatenate([array[(slice(None),) * axis + (None,)] for array in arrays], axis)


def _broadcast_arrays(*arrays: Any) -> list[Any]:
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return [np.broadcast_to(array, shape) for array in arrays]


PRIMITIVES = (
    *(np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum),
    *(np.less, np.less_equal, np.exp, np.expm1, np.log, np.sqrt, np.floor),
)

_COMPOSITES: dict[Any, Callable[..., Any]] = {
    np.negative: lambda x: -1.0 * x,
    np.square: lambda x: x * x,
    np.power: _power,
    np.absolute: lambda x: np.maximum(x, -x),
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
    np.greater: lambda a, b: np.less(b, a),
    np.greater_equal: lambda a, b: np.less_equal(b, a),
    np.equal: lambda a, b: (a <= b) & (b <= a),
    np.bitwise_and: np.minimum,
    np.bitwise_or: np.maximum,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.moveaxis: _moveaxis,
    np.broadcast_to: lambda x, shape: x.broadcast_to(tuple(shape)),
    np.broadcast_arrays: _broadcast_arrays,
    np.shape: lambda x: x.shape,
    np.ndim: lambda x: x.ndim,
}
