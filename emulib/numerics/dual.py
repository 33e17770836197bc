"""Exact derivatives of a formula, by carrying slopes beside its values (forward mode)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emulib.numerics.arrays import Array
from emulib.numerics.guards import guard
from emulib.numerics.namespace import library, xp
from emulib.numerics.splines import piecewise
from emulib.numerics.stand_in import StandIn


class Dual(StandIn):
    """A `value` with its `slopes` along some directions, shaped (directions, *value.shape).

    Both may be NumPy's arrays, JAX's or recorded ones.
    """

    depth = 1

    def __init__(self, value: Any, slopes: Any) -> None:
        self.value, self.shape = value, tuple(value.shape)
        self.slopes = xp.broadcast_to(slopes, (len(slopes), *self.shape))

    @classmethod
    def apply(cls, operation: Callable[..., Any], *operands: Any) -> Any:
        values = [value_of(operand) for operand in operands]
        if operation is np.linalg.solve:
            return _solution(*operands)
        result = getattr(xp, operation.__name__)(*values)
        if operation in (np.less, np.less_equal, np.floor):
            return result
        terms = [
            _CHAIN_RULES[operation][place](operand._lifted(result.ndim), result, *values)
            for place, operand in enumerate(operands)
            if isinstance(operand, Dual)
        ]
        return cls(result, sum(terms[1:], terms[0]))

    def _lifted(self, ndim: int) -> Any:
        """The slopes, with room for the dimensions that broadcasting puts before the value's."""
        return self.slopes[(slice(None), *[None] * (ndim - self.ndim))]

    @classmethod
    def piecewise(cls, breaks: Array, pieces: Array, coefficients: Any, x: Any) -> "Dual":
        c, at = value_of(coefficients), value_of(x)
        result, terms = piecewise(breaks, pieces, c, at), []
        if isinstance(coefficients, Dual):
            count, n, rows, nodes = coefficients.slopes.shape
            as_rows = xp.moveaxis(coefficients.slopes, 0, 1).reshape(n, count * rows, nodes)
            slopes = piecewise(breaks, pieces, as_rows, at)
            terms.append(xp.moveaxis(slopes.reshape(len(result), count, rows, -1), 1, 0))
        if isinstance(x, Dual):
            powers = np.arange(len(pieces))[::-1, None, None]
            steepness = piecewise(breaks, np.roll(powers * pieces, 1, axis=0), c, at)
            terms.append(x.slopes[:, :, None] * steepness)
        return cls(result, sum(terms[1:], terms[0]))

    @classmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> "Dual":
        count = next(len(array.slopes) for array in arrays if isinstance(array, Dual))
        slopes = [slopes_of(array, count) for array in arrays]
        values = [value_of(array) for array in arrays]
        return cls(xp.concatenate(values, axis), xp.concatenate(slopes, axis + 1))

    def guarded(self, low: Any, high: Any, refusal: Any) -> "Dual":
        return Dual(guard(self.value, low, high, refusal), self.slopes)

    def __getitem__(self, index: Any) -> "Dual":
        index = index if isinstance(index, tuple) else (index,)
        return Dual(self.value[index], self.slopes[(slice(None), *index)])

    def reshape(self, *shape: int) -> "Dual":
        value = self.value.reshape(*shape)
        return Dual(value, self.slopes.reshape(len(self.slopes), *value.shape))

    def transpose(self, *order: int) -> "Dual":
        slopes = self.slopes.transpose(0, *(dim + 1 for dim in order))
        return Dual(self.value.transpose(*order), slopes)

    def broadcast_to(self, shape: tuple[int, ...]) -> "Dual":
        return Dual(xp.broadcast_to(self.value, shape), self._lifted(len(shape)))


def value_of(array: Any) -> Any:
    """An array without its slopes."""
    return array.value if isinstance(array, Dual) else array


def slopes_of(array: Any, count: int) -> Any:
    """An array's slopes along `count` directions. Those of a plain array are zero."""
    return array.slopes if isinstance(array, Dual) else np.zeros((count, *array.shape))


def _solution(matrix: Any, vector: Any) -> Dual:
    """x in A x = b, and its slopes from A dx = db - dA x."""
    a = value_of(matrix)
    x = library(a, value_of(vector)).linalg.solve(a, value_of(vector))
    change = (vector - matrix @ x).slopes
    return Dual(x, library(a, change).linalg.solve(a, change))


# For each operand: its term in the result's slopes, from its own slopes d, the result r, and the
# values of all the operands.
_CHAIN_RULES: dict[Any, Sequence[Any]] = {
    np.add: (lambda d, *_: d, lambda d, *_: d),
    np.subtract: (lambda d, *_: d, lambda d, *_: -d),
    np.multiply: (lambda d, r, a, b: d * b, lambda d, r, a, b: d * a),
    np.divide: (lambda d, r, a, b: d * (1 / b), lambda d, r, a, b: d * (-r / b)),
    np.matmul: (lambda d, r, a, b: xp.matmul(d, b), lambda d, r, a, b: xp.matmul(a, d)),
    np.maximum: (lambda d, r, a, b: d * (a >= b), lambda d, r, a, b: d * (a < b)),
    np.minimum: (lambda d, r, a, b: d * (a <= b), lambda d, r, a, b: d * (a > b)),
    np.exp: (lambda d, r, a: d * r,),
    np.expm1: (lambda d, r, a: d * (r + 1),),
    np.log: (lambda d, r, a: d * (1 / a),),
    np.sqrt: (lambda d, r, a: d * (0.5 / r),),
    np.where: (
        None,
        lambda d, r, c, *_: xp.where(c, d, 0.0),
        lambda d, r, c, *_: xp.where(c, 0.0, d),
    ),
}
