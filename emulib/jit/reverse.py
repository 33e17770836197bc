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
from emulib.jit.dual import Dual, tangents_of
from emulib.jit.recording import Recorded
from emulib.jit.splines import piecewise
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

    def __init__(self, shape: Sequence[int], *sources: tuple[Any, Callable[[Any], Any]]) -> None:
        self.shape, self.serial = tuple(shape), next(_SERIALS)
        self.sources = [source for source in sources if isinstance(source[0], Linear)]

    @classmethod
    def apply(cls, operation: Callable[..., Any], *operands: Any) -> "Linear":
        shapes, own = list(map(np.shape, operands)), tuple[int, ...]()
        if operation in (np.matmul, np.linalg.solve):
            shapes, own = [shape[:-2] for shape in shapes], (shapes[0][-2], shapes[1][-1])
        transposes = [lambda g, rule=rule: rule(g, *operands) for rule in _TRANSPOSES[operation]]
        return cls(np.broadcast_shapes(*shapes) + own, *zip(operands, transposes, strict=True))

    @classmethod
    def piecewise(cls, breaks: Array, pieces: Array, coefficients: Any, x: Any) -> "Linear":
        n, rows, nodes = coefficients.shape

        def transpose(g: Any) -> Any:
            if deepest([g, x]):
                return Recorded.piecewise(breaks, pieces, g, x, transposed=True)
            return g @ _flipped(piecewise(breaks, pieces, np.eye(nodes)[None], x))

        return cls((max(n, len(x)), rows, x.shape[1]), (coefficients, transpose))

    @classmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> "Linear":
        ends = np.cumsum([0, *(array.shape[axis] for array in arrays)]).tolist()
        parts = [(*[slice(None)] * axis, slice(*pair)) for pair in itertools.pairwise(ends)]
        shape = (*arrays[0].shape[:axis], ends[-1], *arrays[0].shape[axis + 1 :])
        return cls(shape, *zip(arrays, map(operator.itemgetter, parts), strict=True))

    def __getitem__(self, index: Any) -> "Linear":
        positions = self.positions[index]
        return Linear(positions.shape, (self, lambda g: _scattered(g, positions, self.shape)))

    def reshape(self, *shape: Any) -> "Linear":
        return Linear(self.positions.reshape(*shape).shape, (self, lambda g: g.reshape(self.shape)))

    def permuted(self, order: tuple[int, ...]) -> "Linear":
        shape, back = [self.shape[dim] for dim in order], np.argsort(order).tolist()
        return Linear(shape, (self, lambda g: g.transpose(back)))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Linear":
        return Linear(shape, (self, lambda g: g))


def pullback(function: Callable[[Any], Any], x: Any, cotangents: Any) -> Any:
    """The gradient in x of sum(cotangents * function(x)), for NumPy's arrays or recorded ones."""
    start = Linear((1, *x.shape))
    end = start.apply(np.add, tangents_of(function(Dual(x, start)), 1), 0.0)
    pending = {start.serial: (start, np.zeros(start.shape))}
    pending[end.serial] = end, cotangents.reshape(end.shape)
    while pending:
        node, g = pending.pop(max(pending))
        for source, transpose in node.sources:
            part = _summed_to(transpose(g), source.shape)
            known = pending.get(source.serial)
            pending[source.serial] = source, known[1] + part if known else part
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
    flat = positions.ravel()
    if np.array_equal(flat, np.arange(math.prod(shape))):
        return values.reshape(shape)
    # Each place gathers its first value, its second and so on, or else a zero.
    order = np.argsort(flat)
    ranks = np.arange(len(flat)) - np.searchsorted(flat[order], flat[order])
    table = np.full((ranks.max(initial=0) + 1, math.prod(shape)), len(flat))
    table[ranks, flat[order]] = order
    return np.concatenate([values.reshape(-1), np.zeros(1)])[table.reshape(-1, *shape)]
