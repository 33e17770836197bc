"""Records what a formula does to its arrays, as steps for the compiled kernels.

A formula runs once on `Recorded` arrays. All that it works out from constants alone, such as a
model's weights, is done there and then by NumPy; only the rest goes on the tape.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from emulib.numerics import instructions as op
from emulib.numerics.arrays import Array
from emulib.numerics.stand_in import StandIn
from emulib.numerics.tape import Code, Operand, Step, assemble, constant, variable

_ELEMENTWISE = {
    np.add: op.ADD,
    np.subtract: op.SUBTRACT,
    np.multiply: op.MULTIPLY,
    np.divide: op.DIVIDE,
    np.maximum: op.MAXIMUM,
    np.minimum: op.MINIMUM,
    np.less: op.LESS,
    np.less_equal: op.LESS_EQUAL,
    np.exp: op.EXP,
    np.expm1: op.EXPM1,
    np.log: op.LOG,
    np.sqrt: op.SQRT,
    np.floor: op.FLOOR,
}
_NEUTRAL = {np.add: 0.0, np.subtract: 0.0, np.multiply: 1.0, np.divide: 1.0}
_ONE = int(np.float64(1).view(np.int64))
"""A table holds integers, and this one has the bits of 1.0."""
_GUESSES_PER_INTERVAL = 8


class NotRecordable(Exception):
    """A formula reached code that needs concrete numbers, such as a user's own learner."""


class Tape:
    """The steps of one recording. A step that was taken before is not taken again."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.results: dict[Hashable, Operand] = {}

    def once(
        self, key: Hashable, shape: Sequence[int], write: Callable[[Operand], None]
    ) -> Operand:
        """The result that `write` fills in, or that it did fill in for the same key."""
        if key not in self.results:
            self.results[key] = variable(shape)
            write(self.results[key])
        return self.results[key]

    def elementwise(self, kernel: int, a: Operand, b: Operand) -> Operand:
        shape = np.broadcast_shapes(a.view.shape, b.view.shape)
        key = (kernel, a.identity, b.identity)
        return self.once(key, shape, lambda result: self.fill(kernel, result, a, b))

    def fill(self, kernel: int, result: Operand, a: Operand, b: Operand) -> None:
        if result.view.size:
            loops = _loops((result, a, b), (0, 0, 0)) or [(1, 1, 1, 1)]
            self.steps.append(Step(kernel, (result, a, b), loops))

    def adjacent(self, a: Operand) -> Operand:
        """`a` with no gaps or repeats, in C's order."""
        return a if a.view.flags.c_contiguous else self.elementwise(op.COPY, a, a)

    def blas(self, a: Operand, b: Operand) -> Operand:
        """a @ b. BLAS takes columns where we have rows, and so is asked for b.T @ a.T."""
        (m, k), n = a.view.shape[-2:], b.view.shape[-1]
        shape = (*np.broadcast_shapes(a.view.shape[:-2], b.view.shape[:-2]), m, n)
        a, b = self.adjacent(a), self.adjacent(b)
        if n == 1:
            kernel, table = op.VECTOR_PRODUCT, [ord("T"), k, m, _ONE, k, 1, 0, 1]
            return self.whole(kernel, shape, a, b, (2, 2, 2), (1, 1, 1, 1), [table])
        if m > 1:
            kernel, table = op.MATRIX_PRODUCT, [ord("N"), ord("N"), n, m, k, _ONE, n, k, 0, n]
        elif 2 * k > n and b.block.area == op.CONSTANTS:  # long dot products are the quickest
            kernel, table = op.VECTOR_PRODUCT, [ord("T"), k, n, _ONE, k, 1, 0, 1]
            b = constant(np.swapaxes(b.view, -1, -2))
        else:
            kernel, table = op.VECTOR_PRODUCT, [ord("N"), n, k, _ONE, n, 1, 0, 1]
        return self.whole(kernel, shape, b, a, (2, 2, 2), (1, 1, 1, 1), [table])

    def whole(
        self,
        kernel: int,
        shape: Sequence[int],
        a: Operand,
        b: Operand,
        own: tuple[int, int, int],
        inner: tuple[int, ...],
        table: Sequence[Any] = (),
    ) -> Operand:
        """A kernel that takes the last `own` dimensions of its result and operands whole."""
        tables = [constant(table[0], np.int64), *table[1:]] if table else []

        def write(result: Operand) -> None:
            loops = [*_loops((result, a, b), own), inner]
            self.steps.append(Step(kernel, (result, a, b), loops, tables))

        key = (kernel, a.identity, b.identity, *(each.identity for each in tables))
        return self.once(key, shape, write)


def _loops(operands: Sequence[Operand], own: Sequence[int]) -> list[tuple[int, ...]]:
    """The length and strides of each level of a loop over all but the `own` last dimensions."""
    shape = operands[0].view.shape[: operands[0].view.ndim - own[0]]
    strides = []
    for operand, kept in zip(operands, own, strict=True):
        view = operand.view[(..., *[0] * kept, None)]
        strides.append(Operand(operand.block, np.broadcast_to(view, (*shape, 1))).strides)
    loops: list[tuple[int, ...]] = []
    for length, *steps in zip(shape, *strides, strict=False):
        if loops and loops[-1][1:] == tuple(length * step for step in steps):
            loops[-1] = (loops[-1][0] * length, *steps)  # two levels that make one even run
        elif length > 1:
            loops.append((length, *steps))
    return loops


class Recorded(StandIn):
    """An array whose numbers will come when the tape is run."""

    depth = 0

    def __init__(self, tape: Tape, operand: Operand) -> None:
        self.tape, self.operand, self.shape = tape, operand, operand.view.shape

    @classmethod
    def apply(cls, operation: Callable[..., Any], *operands: Any) -> Any:
        tape = _tape_of(operands)
        if operation is np.where:
            condition, *choices = map(_operand, operands)
            kept = tape.elementwise(op.KEEP, choices[0], condition)
            dropped = tape.elementwise(op.DROP, choices[1], condition)
            return cls(tape, tape.elementwise(op.ADD, kept, dropped))
        a, b = operands[0], operands[-1]
        if operation is np.matmul:
            return _product(tape, a, b)
        if operation is np.linalg.solve:
            return _solution(tape, a, b)
        if isinstance(b, int | float) and b == _NEUTRAL.get(operation):
            return a
        if isinstance(a, int | float) and operation in (np.add, np.multiply):
            return cls.apply(operation, b, a)
        return cls(tape, tape.elementwise(_ELEMENTWISE[operation], _operand(a), _operand(b)))

    @classmethod
    def piecewise(cls, breaks: Array, pieces: Array, coefficients: Any, x: Any) -> "Recorded":
        tape = _tape_of([coefficients, x])
        c, at = _operand(coefficients), tape.adjacent(_operand(x))
        (_, rows, nodes), (_, row_stride, stride) = c.view.shape, c.strides
        (powers, window, intervals), count = pieces.shape, x.shape[1]
        if max(powers, window) > 4 or nodes != intervals + window - 1:
            raise ValueError(f"{nodes} coefficients don't suit pieces shaped {pieces.shape}")
        padded = np.zeros((intervals, 4, 4))
        padded[:, 4 - powers :, :window] = pieces.transpose(2, 0, 1)
        # A table of even bins gives the interval at once, or one just before it.
        bins = _GUESSES_PER_INTERVAL * intervals
        per_unit = bins / (breaks[-1] - breaks[0] or 1.0)
        starts = breaks[0] + (np.arange(bins + 1) - 0.01) / per_unit
        guesses = constant(np.searchsorted(breaks[1:], starts), np.int64)
        arrays = [constant(np.append(breaks, per_unit)), constant(padded), guesses]
        header = [rows, row_stride, intervals - 1, bins, *np.minimum([1, 2, 3], window - 1)]
        header += [array.block.offset for array in arrays]
        shape = (max(len(coefficients), len(x)), rows, count)
        inner = (count, 1, stride, 1)
        return cls(
            tape, tape.whole(op.PIECEWISE, shape, c, at, (2, 2, 1), inner, [header, *arrays])
        )

    @classmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> "Recorded":
        tape, parts = _tape_of(arrays), [_operand(array) for array in arrays]
        if len(parts) == 1:
            return cls(tape, parts[0])
        ends = np.cumsum([array.shape[axis] for array in arrays])
        shape = (*arrays[0].shape[:axis], int(ends[-1]), *arrays[0].shape[axis + 1 :])

        def write(result: Operand) -> None:
            for part, place in zip(parts, np.split(result.view, ends[:-1], axis), strict=True):
                tape.fill(op.COPY, Operand(result.block, place), part, part)

        key = ("joined", axis, *(part.identity for part in parts))
        return cls(tape, tape.once(key, shape, write))

    def guarded(self, low: Any, high: Any, refusal: Any) -> "Recorded":
        for a, b in ((constant(low), self.operand), (self.operand, constant(high))):
            self.tape.elementwise(op.REQUIRE, a, b)
        return self

    def unless_none(self, term: Callable[[], Any]) -> Any:
        """What `guards.unless_none` gives."""
        count = self.reshape(1, -1).sum(axis=1).operand
        steps, known = self.tape.steps, dict(self.tape.results)
        start, found = len(steps), term()
        if not isinstance(found, Recorded):
            return found
        # The result is set to zero before the steps that may be skipped, and filled in by the last.
        result, zero = variable(found.shape), constant(0.0)
        self.tape.fill(op.COPY, result, found.operand, found.operand)
        skipped, steps[start:] = steps[start:], []
        self.tape.fill(op.COPY, result, zero, zero)
        steps.append(Step(op.SKIP_IF_ZERO, (result, count, count), [(1, 1, 1, 1)]))
        steps += [*skipped, Step(op.RESUME, (result, result, result), [(1, 1, 1, 1)])]
        self.tape.results = known
        return Recorded(self.tape, result)

    def _viewed(self, view: Array) -> "Recorded":
        if view.size and not np.may_share_memory(view, self.operand.block.array):
            raise TypeError("a formula may index only with integers, slices and None")
        return Recorded(self.tape, Operand(self.operand.block, view))

    def __getitem__(self, index: Any) -> "Recorded":
        return self._viewed(self.operand.view[index])

    def reshape(self, *shape: int) -> "Recorded":
        view = self.operand.view.reshape(*shape)
        if np.may_share_memory(view, self.operand.block.array) or not view.size:
            return self._viewed(view)
        return Recorded(self.tape, self.tape.adjacent(self.operand)).reshape(*shape)

    def transpose(self, *order: int) -> "Recorded":
        return self._viewed(self.operand.view.transpose(*order))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Recorded":
        return self._viewed(np.broadcast_to(self.operand.view, shape))


def _tape_of(arrays: Sequence[Any]) -> Tape:
    return next(array.tape for array in arrays if isinstance(array, Recorded))


def _operand(array: Any) -> Operand:
    return array.operand if isinstance(array, Recorded) else constant(array)


def _product(tape: Tape, a: Any, b: Any) -> Any:
    if a.shape[-1] != b.shape[-2]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} can't be multiplied")
    if not a.shape[-1] * math.prod(a.shape[:-1]) * b.shape[-1]:
        return np.zeros(a.shape) @ np.zeros(b.shape)
    if b.ndim == 2 and a.ndim > 2:
        return _product(tape, a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[-1])
    return Recorded(tape, tape.blas(_operand(a), _operand(b)))


def _solution(tape: Tape, matrix: Any, vector: Any) -> Recorded:
    size = matrix.shape[-1]
    if (matrix.shape[-2], *vector.shape[-2:]) != (size, size, 1):
        raise ValueError(f"the shapes {matrix.shape} and {vector.shape} can't be solved")
    shape = (*np.broadcast_shapes(matrix.shape[:-2], vector.shape[:-2]), size, 1)
    a, b = tape.adjacent(_operand(matrix)), tape.adjacent(_operand(vector))
    return Recorded(tape, tape.whole(op.SOLVE, shape, a, b, (2, 2, 2), (size, 1, 1, 1)))


def record(
    formula: Callable[..., Any], rows: int, columns: int, lengths: Sequence[int]
) -> tuple[Code, tuple[int, ...]]:
    """The code of `formula(table, *axes)`, and the shape of its result.

    The table is (rows, columns), and each axis is flat, with one of the `lengths`. A run takes the
    axes, and after them the table of each block of rows, as one string of bytes.
    """
    tape, starts = Tape(), np.cumsum([0, *lengths]).tolist()
    axes = [variable([n], op.AXES, start) for n, start in zip(lengths, starts, strict=False)]
    table = variable([rows, columns], op.ROWS, starts[-1])
    result = _operand(formula(*(Recorded(tape, operand) for operand in (table, *axes))))
    is_own = result.block.area == op.WORKSPACE and result.view.size == result.block.array.size
    if not (is_own and result.view.flags.c_contiguous):
        result = tape.elementwise(op.COPY, result, result)
    return assemble(tape.steps, result.block, table.block), result.view.shape
