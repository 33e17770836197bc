"""Exact derivatives of a formula, by forward-mode differentiation with dual numbers."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.jit.guards import guard
from emulib.jit.namespace import library, xp
from emulib.jit.splines import piecewise
from emulib.jit.tracer import Tracer

_LEVELS = itertools.count(1)


class Dual(Tracer):
    """A `value`, with `tangents`: its derivatives along some directions, (directions, *shape).

    Both may be NumPy's arrays, JAX's or recorded ones, and the tangents may be `reverse.Linear`.
    For higher derivatives, both may be duals of an earlier `level`, which count as constants here.
    """

    depth = 2

    def __init__(self, value: Any, tangents: Any, level: int = 0) -> None:
        self.value, self.shape, self.level = value, tuple(value.shape), level or next(_LEVELS)
        self.tangents = xp.broadcast_to(tangents, (len(tangents), *self.shape))

    def like(self, value: Any, tangents: Any) -> "Dual":
        """Another dual of this level."""
        return Dual(value, tangents, self.level)

    def has_tangents(self, array: Any) -> bool:
        """Whether an array has tangents at this level."""
        return isinstance(array, Dual) and array.level == self.level

    def value_of(self, array: Any) -> Any:
        """An array without those."""
        return array.value if self.has_tangents(array) else array

    def tangents_of(self, array: Any) -> Any:
        """Those tangents, or zeros."""
        return (
            array.tangents
            if self.has_tangents(array)
            else np.zeros((len(self.tangents), *array.shape))
        )

    @classmethod
    def apply(cls, operation: Callable[..., Any], *operands: Any) -> Any:
        if operation is np.linalg.solve:
            return _solution(*operands)
        top = latest(operands)
        values, name = list(map(top.value_of, operands)), operation.__name__
        result = getattr(library(*values), name, operation)(*values)
        if name in _PIECEWISE_CONSTANT:
            return result
        terms = [
            _CHAIN_RULES[name][place](operand._lifted(result.ndim), result, *values)
            for place, operand in enumerate(operands)
            if top.has_tangents(operand)
        ]
        return top.like(result, sum(terms[1:], terms[0]))

    def _lifted(self, ndim: int) -> Any:
        """The tangents, with room for the dimensions that broadcasting puts before the value's."""
        return self.tangents[(slice(None), *[None] * (ndim - self.ndim))]

    @classmethod
    def piecewise(cls, breaks: Array, pieces: Array, coefficients: Any, x: Any) -> "Dual":
        top = latest([coefficients, x])
        c, at = top.value_of(coefficients), top.value_of(x)
        result, terms = piecewise(breaks, pieces, c, at), []
        if top.has_tangents(coefficients):
            count, n, rows, nodes = coefficients.tangents.shape
            as_rows = xp.moveaxis(coefficients.tangents, 0, 1).reshape(n, count * rows, nodes)
            tangents = piecewise(breaks, pieces, as_rows, at)
            terms.append(xp.moveaxis(tangents.reshape(len(result), count, rows, -1), 1, 0))
        if top.has_tangents(x):
            powers = np.arange(len(pieces))[::-1, None, None]
            derivative = piecewise(breaks, np.roll(powers * pieces, 1, axis=0), c, at)
            terms.append(x.tangents[:, :, None] * derivative)
        return top.like(result, sum(terms[1:], terms[0]))

    @classmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> "Dual":
        top = latest(arrays)
        values, tangents = list(map(top.value_of, arrays)), list(map(top.tangents_of, arrays))
        return top.like(xp.concatenate(values, axis), xp.concatenate(tangents, axis + 1))

    def guarded(self, low: Any, high: Any, refusal: Any) -> "Dual":
        return self.like(guard(self.value, low, high, refusal), self.tangents)

    def __getitem__(self, index: Any) -> "Dual":
        index = index if isinstance(index, tuple) else (index,)
        if all(part is None or part is ... or type(part) in (int, slice) for part in index):
            return self.like(self.value[index], self.tangents[(slice(None), *index)])
        # Arrays of indices might put their dimensions before that of the directions.
        flat, positions = self.reshape(-1), self.positions[index]
        return self.like(flat.value[positions], flat.tangents[:, positions])

    def reshape(self, *shape: Any) -> "Dual":
        value = self.value.reshape(*shape or [()])
        return self.like(value, self.tangents.reshape(len(self.tangents), *value.shape))

    def permuted(self, order: tuple[int, ...]) -> "Dual":
        tangents = self.tangents.transpose(0, *(dim + 1 for dim in order))
        return self.like(self.value.transpose(order), tangents)

    def broadcast_to(self, shape: tuple[int, ...]) -> "Dual":
        return self.like(xp.broadcast_to(self.value, shape), self._lifted(len(shape)))


def plain_if_still(array: Any) -> Any:
    """An array, without its tangents if those are known to be zero."""
    tangents = getattr(array, "tangents", None)
    return array.value if isinstance(tangents, np.ndarray) and not tangents.any() else array


def latest(arrays: Iterable[Any]) -> Any:
    """A dual of the highest level among some arrays, or None."""
    duals = (array for array in arrays if isinstance(array, Dual))
    return max(duals, key=lambda dual: dual.level, default=None)


def jacobian(function: Callable[[Any], Any], x: Any, directions: Array | None = None) -> Any:
    """The derivatives of a function of rows, (n, directions, ...); by default, in each column."""
    directions = np.eye(x.shape[1]) if directions is None else directions
    dual = Dual(x, directions[:, None])
    return xp.moveaxis(dual.tangents_of(function(dual if len(directions) else x)), 0, 1)


def _solution(matrix: Any, columns: Any) -> Dual:
    """x in A x = b, and its tangents from A dx = db - dA x."""
    if columns.ndim == 1:
        return _solution(matrix, columns[:, None])[..., 0]
    top = latest([matrix, columns])
    a, b = top.value_of(matrix), top.value_of(columns)
    x = library(a, b).linalg.solve(a, b)
    change = (columns - matrix @ x).tangents
    return top.like(x, library(a, change).linalg.solve(a, change))


_PIECEWISE_CONSTANT = {
    "less",
    "less_equal",
    "floor",
    "ceil",
    "rint",
    "trunc",
    "sign",
    "floor_divide",
}
_TINY = 1e-150
"""Added to a root that may be 0, such as a distance, so that a tangent of 0 stays 0 and not NaN."""

# By a ufunc's name, for each operand: its term in the result's tangents, from its own tangents d,
# the result r, and the values of all the operands. At a tie, the first operand's tangents pass.
_CHAIN_RULES: dict[str, Sequence[Any]] = {
    "add": (lambda d, *_: d, lambda d, *_: d),
    "subtract": (lambda d, *_: d, lambda d, *_: -d),
    "multiply": (lambda d, r, a, b: d * b, lambda d, r, a, b: d * a),
    "divide": (lambda d, r, a, b: d * (1 / b), lambda d, r, a, b: d * (-r / b)),
    "matmul": (lambda d, r, a, b: xp.matmul(d, b), lambda d, r, a, b: xp.matmul(a, d)),
    "maximum": (lambda d, r, a, b: d * (a >= b), lambda d, r, a, b: d * (a < b)),
    "minimum": (lambda d, r, a, b: d * (a <= b), lambda d, r, a, b: d * (a > b)),
    "power": (
        lambda d, r, a, b: d * (b * a ** (b - 1.0 * xp.not_equal(b, 0))),
        lambda d, r, a, b: d * (r * xp.log(a + 1.0 * xp.equal(a, 0))),
    ),
    "hypot": (
        lambda d, r, a, b: d * (a / (r + _TINY)),
        lambda d, r, a, b: d * (b / (r + _TINY)),
    ),
    "arctan2": (
        lambda d, r, a, b: d * (b / (a * a + b * b)),
        lambda d, r, a, b: d * (-a / (a * a + b * b)),
    ),
    "logaddexp": (lambda d, r, a, b: d * xp.exp(a - r), lambda d, r, a, b: d * xp.exp(b - r)),
    "remainder": (lambda d, *_: d, lambda d, r, a, b: d * ((r - a) / b)),
    "expit": (lambda d, r, a: d * (r * (1 - r)),),
    "erf": (lambda d, r, a: d * (2 / math.sqrt(math.pi) * xp.exp(-a * a)),),
    "absolute": (lambda d, r, a: d * (2.0 * (a >= 0) - 1),),
    "sqrt": (lambda d, r, a: d * (0.5 / (r + _TINY)),),
    "cbrt": (lambda d, r, a: d / (3 * r * r + _TINY),),
    "exp": (lambda d, r, a: d * r,),
    "exp2": (lambda d, r, a: d * (math.log(2) * r),),
    "expm1": (lambda d, r, a: d * (r + 1),),
    "log": (lambda d, r, a: d * (1 / a),),
    "log2": (lambda d, r, a: d / (math.log(2) * a),),
    "log10": (lambda d, r, a: d / (math.log(10) * a),),
    "log1p": (lambda d, r, a: d / (1 + a),),
    "sin": (lambda d, r, a: d * xp.cos(a),),
    "cos": (lambda d, r, a: d * -xp.sin(a),),
    "tan": (lambda d, r, a: d * (1 + r * r),),
    "arcsin": (lambda d, r, a: d / xp.sqrt(1 - a * a),),
    "arccos": (lambda d, r, a: d / -xp.sqrt(1 - a * a),),
    "arctan": (lambda d, r, a: d / (1 + a * a),),
    "sinh": (lambda d, r, a: d * xp.cosh(a),),
    "cosh": (lambda d, r, a: d * xp.sinh(a),),
    "tanh": (lambda d, r, a: d * (1 - r * r),),
    "arcsinh": (lambda d, r, a: d / xp.sqrt(a * a + 1),),
    "arccosh": (lambda d, r, a: d / xp.sqrt(a * a - 1),),
    "arctanh": (lambda d, r, a: d / (1 - a * a),),
    "where": (
        lambda d, *_: 0.0 * d,
        lambda d, r, c, *_: xp.where(c, d, 0.0),
        lambda d, r, c, *_: xp.where(c, 0.0, d),
    ),
}
