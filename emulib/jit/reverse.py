"""Reverse-mode differentiation, as the transpose of forward mode.

A `Dual`'s tangents only ever pass through linear operations. So they can be symbols that remember
those, and the rules for derivatives are written once (Radul et al. 2023, arXiv:2204.10923). A term
of `unless_none` is not skipped on the way back, unless it is rare and no rare term is needed.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.jit.dual import Dual
from emulib.jit.recording import Recorded
from emulib.jit.splines import local_weights
from emulib.jit.tracer import Tracer, deepest

_SERIALS = itertools.count()

# For each operand that may be `Linear`: its cotangents, from the result's, g, and the operands.
_TRANSPOSES: dict[Any, Sequence[Any]] = {
    np.add: (lambda g, *_: g, lambda g, *_: g),
    np.multiply: (lambda g, a, b: g * b, lambda g, a, b: g * a),
    np.divide: (lambda g, a, b: g / b, None),
    np.matmul: (lambda g, a, b: g @ _flipped(b), lambda g, a, b: _flipped(a) @ g),
    np.linalg.solve: (None, lambda g, a, b: np.linalg.solve(_flipped(a), g)),
    np.where: (None, lambda g, c, *_: np.where(c, g, 0.0), lambda g, c, *_: np.where(c, 0.0, g)),
}


class Linear(Tracer):
    """A linear function of its `sources`. With each goes the transpose of the map from it."""

    depth = 1
    moves: Any = True
    """False where it is known to be zero. A part that is all so is given as NumPy's zeros."""

    def __init__(self, shape: Sequence[int], *sources: tuple[Any, Any], by: Any = None) -> None:
        self.shape, self.operation, self.serial = tuple(shape), by, next(_SERIALS)
        self.sources = [source for source in sources if isinstance(source[0], Linear)]

    @classmethod
    def apply(cls, operation: Callable[..., Any], *operands: Any) -> "Linear":
        shapes, own = list(map(np.shape, operands)), tuple[int, ...]()
        if operation in (np.matmul, np.linalg.solve):
            shapes, own = [shape[:-2] for shape in shapes], (shapes[0][-2], shapes[1][-1])
        transposes = [lambda g, rule=rule: rule(g, *operands) for rule in _TRANSPOSES[operation]]
        sources = zip(operands, transposes, strict=True)
        return cls(np.broadcast_shapes(*shapes) + own, *sources, by=operation)

    @classmethod
    def piecewise(cls, breaks: Array, pieces: Array, coefficients: Any, x: Any) -> "Linear":
        shape = (max(len(coefficients), len(x)), coefficients.shape[1])

        def transpose(g: Any) -> Any:
            if deepest([g, x]):
                return Recorded.piecewise(breaks, pieces, g, x, transposed=True)
            interval, weights = local_weights(breaks, pieces, x)
            first = coefficients.positions[..., :1] + interval[:, None]
            terms = enumerate(weights[:, :, None])
            return sum(_scattered(g * w, first + j, coefficients.shape) for j, w in terms)

        return cls((*shape, x.shape[1]), (coefficients, transpose))

    @classmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> "Linear":
        ends = np.cumsum([0, *(array.shape[axis] for array in arrays)]).tolist()
        parts = [(*[slice(None)] * axis, slice(*pair)) for pair in itertools.pairwise(ends)]
        shape = (*arrays[0].shape[:axis], ends[-1], *arrays[0].shape[axis + 1 :])
        return cls(shape, *zip(arrays, map(operator.itemgetter, parts), strict=True))

    def __getitem__(self, index: Any) -> Any:
        positions = self.positions[index]
        if not np.broadcast_to(self.moves, self.shape)[index].any():
            return np.zeros(positions.shape)
        return Linear(positions.shape, (self, lambda g: _scattered(g, positions, self.shape)))

    def reshape(self, *shape: Any) -> "Linear":
        return Linear(self.positions.reshape(*shape).shape, (self, lambda g: g.reshape(self.shape)))

    def permuted(self, order: tuple[int, ...]) -> "Linear":
        shape, back = [self.shape[dim] for dim in order], np.argsort(order).tolist()
        return Linear(shape, (self, lambda g: g.transpose(back)))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Linear":
        return Linear(shape, (self, lambda g: g))


def pullback(function: Callable[[Any], Any], x: Any, cotangents: Any, moves: Any = True) -> Any:
    """The gradient in x of sum(cotangents * function(x)), for NumPy's arrays or recorded ones.

    It holds only where `moves`, which broadcasts to x, is true.
    """
    start = Linear((1, *x.shape))
    start.moves = moves
    dual = Dual(x, start)
    end = start.apply(np.add, dual.tangents_of(function(dual)), 0.0)
    pending = {start.serial: (start, np.zeros(start.shape), False)}
    pending[end.serial] = end, cotangents.reshape(end.shape), False
    while pending:
        # A branch is read only through `np.where`. Its slopes may be NaN where it is not taken.
        node, g, is_branch = pending.pop(max(pending))
        for source, transpose in node.sources:
            part = transpose(g)
            if is_branch and node.operation in (np.multiply, np.divide):
                part = np.where(g, part, 0.0)
            _, known, so_far = pending.get(source.serial, (source, 0.0, True))
            so_far &= is_branch or node.operation is np.where
            pending[source.serial] = source, known + _summed_to(part, source.shape), so_far
    return g[0]


def _flipped(matrices: Any) -> Any:
    return np.moveaxis(matrices, -1, -2)


def _summed_to(array: Any, shape: tuple[int, ...]) -> Any:
    """The transpose of broadcasting from a shape."""
    lengths = (1,) * (array.ndim - len(shape)) + shape
    for dim in np.flatnonzero(np.not_equal(array.shape, lengths)).tolist():
        before, count, after = array.shape[:dim], array.shape[dim], array.shape[dim + 1 :]
        blocks = array.reshape(math.prod(before), count, math.prod(after))
        total = np.ones((1, count)) @ blocks if math.prod(after) > 1 else blocks.sum(axis=1)
        array = total.reshape(*before, 1, *after)
    return array.reshape(shape)


def _scattered(values: Any, positions: Array, shape: tuple[int, ...]) -> Any:
    """The transpose of indexing: an array of a shape, with the values added at their positions."""
    flat, size = positions.ravel(), math.prod(shape)
    if np.array_equal(flat, np.arange(size)):
        return values.reshape(shape)
    if isinstance(values, Recorded):
        return values.reshape(-1).scattered(flat, size).reshape(shape)
    return np.bincount(flat, values.ravel(), size).reshape(shape)
