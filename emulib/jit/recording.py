"""Records what a formula does to its arrays, as steps for the compiled kernels.

A formula runs once on `Recorded` arrays. All that it works out from constants alone, such as a
model's weights, is done there and then by NumPy; only the rest goes on the tape.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.jit import instructions as op
from emulib.jit import operations
from emulib.jit.assembly import Code, assemble
from emulib.jit.dual import Dual
from emulib.jit.tape import Operand, Tape, constant, variable
from emulib.jit.tracer import Tracer

_KERNELS: dict[Any, int] = {
    np.add: op.ADD,
    np.subtract: op.SUBTRACT,
    np.multiply: op.MULTIPLY,
    np.divide: op.DIVIDE,
    np.maximum: op.MAXIMUM,
    np.minimum: op.MINIMUM,
    np.less: op.LESS,
    np.less_equal: op.LESS_EQUAL,
    np.log: op.LOG,
}
"""The ufuncs with kernels of their own, which save a call of NumPy's loop."""
_NEUTRAL: dict[Any, float] = {np.add: 0.0, np.subtract: 0.0, np.multiply: 1.0, np.divide: 1.0}
_FLOAT, _BOOL = np.dtype(float), np.dtype(bool)


class Recorded(Tracer):
    """An array whose numbers will come when the tape is run.

    If it is the exp of an `exponent`, its log is that at no cost, and a number is added at none.
    If it is the product of two `factors`, so may be a row of constants.
    """

    depth = 0

    def __init__(
        self,
        tape: Tape,
        operand: Operand,
        dtype: Any = _FLOAT,
        exponent: Any = None,
        factors: Sequence[Operand] = (),
    ) -> None:
        self.dtype, self.exponent, self.factors = dtype, exponent, factors
        self.tape, self.operand, self.shape = tape, operand, operand.view.shape

    @classmethod
    def apply(cls, operation: Callable[..., Any], *operands: Any) -> Any:
        tape, a, b = _tape_of(operands), operands[0], operands[-1]
        if operation is np.where:
            condition, yes, no = map(_operand, operands)
            kept = tape.elementwise(op.KEEP, yes, condition)
            is_zero = isinstance(b, float) and b == 0
            rest = b if is_zero else cls(tape, tape.elementwise(op.DROP, no, condition))
            return cls(tape, kept) + rest
        if operation is np.matmul:
            return _product(tape, a, b)
        if operation is np.linalg.solve:
            return cls(tape, operations.solution(tape, _operand(a), _operand(b)))
        if operation in (np.exp, np.expm1):
            return a._exp_plus(0.0 if operation is np.exp else -1.0)
        are_bool = all(getattr(each, "dtype", type(each)) == _BOOL for each in operands)
        if are_bool and operation is np.add:  # NumPy's True + True is True
            operation = np.maximum
        if not isinstance(a, Recorded) and operation in (np.add, np.multiply):
            a, b = b, a
        if isinstance(a, Recorded) and (simpler := a._simplified(operation, b)) is not None:
            return simpler
        if operation not in _KERNELS:
            table, _ = operations.numpy_loop(operation)
            return cls(tape, tape.elementwise(op.UFUNC, _operand(a), _operand(b), table))
        result = tape.elementwise(_KERNELS[operation], _operand(a), _operand(b))
        is_bool = operation in (np.less, np.less_equal) or (are_bool and operation is not np.divide)
        return cls(tape, result, _BOOL if is_bool else _FLOAT)

    def _simplified(self, operation: Any, other: Any) -> "Recorded | None":
        """The result of an operation that needs no step of its own."""
        is_number = isinstance(other, int | float)
        if is_number and other == _NEUTRAL.get(operation):
            return Recorded(self.tape, self.operand, _FLOAT, self.exponent, self.factors)
        if operation is np.log:
            return self.exponent
        if operation is np.add and is_number and self.exponent is not None:
            return self.exponent._exp_plus(other)
        is_row = isinstance(other, np.ndarray) and other.shape in (
            self.shape[1:],
            (1, *self.shape[1:]),
        )
        if operation is np.add and is_row and self.factors:
            a, b = self.factors
            return Recorded(self.tape, operations.product(self.tape, a, b, other.ravel()))
        return None

    def _exp_plus(self, number: float) -> "Recorded":
        result = self.tape.elementwise(op.EXP_PLUS, self.operand, constant(number))
        return Recorded(self.tape, result, exponent=None if number else self)

    @classmethod
    def piecewise(
        cls, breaks: Array, pieces: Array, coefficients: Any, x: Any, transposed: bool = False
    ) -> "Recorded":
        tape, (n, rows, nodes) = _tape_of([coefficients, x]), coefficients.shape
        if len(x) == 1:  # the same weights then serve every row
            coefficients = coefficients.reshape(1, n * rows, nodes)
        operands = _operand(coefficients), _operand(x)
        result = operations.piecewise(tape, breaks, pieces, *operands, transposed)
        return cls(tape, result).reshape(max(n, len(x)), rows, result.view.shape[-1])

    @classmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> "Recorded":
        tape, parts = _tape_of(arrays), list(map(_operand, arrays))
        *starts, length = np.cumsum([array.shape[axis] for array in arrays]).tolist()

        def write(result: Operand) -> None:
            for part, view in zip(parts, np.split(result.view, starts, axis), strict=True):
                place = Operand(result.block, view)
                tape.fill(op.COPY, place, part, part)
                tape.sources[place.cells] = part

        shape = (*arrays[0].shape[:axis], length, *arrays[0].shape[axis + 1 :])
        return cls(tape, tape.once((axis, "joined", *(p.identity for p in parts)), shape, write))

    def guarded(self, low: Any, high: Any, refusal: Any) -> "Recorded":
        for a, b in ((constant(low), self.operand), (self.operand, constant(high))):
            self.tape.elementwise(op.REQUIRE, a, b)
        return self

    def unless_none(self, term: Callable[[], Any], rare: bool) -> Any:
        """`guards.unless_none`."""
        tape = self.tape
        if rare and not tape.with_rare:
            tape.elementwise(op.REQUIRE, self.operand, constant(0.0))
            tape.lacks_rare = True
            return 0.0
        count = self.reshape(1, -1).sum(axis=1).operand
        switch = tape.elementwise(op.COPY, count, count).block
        start, known, found = len(tape.steps), dict(tape.results), term()
        skipped = Tape()
        tape.steps, skipped.steps = tape.steps[:start], tape.steps[start:]

        def optional(array: Any) -> Any:
            """The array, as zeros that a skipped step would fill in."""
            if isinstance(array, Dual):
                return array.like(optional(array.value), optional(array.tangents))
            if not isinstance(array, Recorded):
                return array
            result, zero = variable(array.shape), constant(0.0)
            result.block.switch = switch
            tape.fill(op.COPY, result, zero, zero)
            skipped.fill(op.COPY, result, array.operand, array.operand)
            return Recorded(tape, result)

        found = optional(found)
        tape.steps += [
            step._replace(conditions=(switch, *step.conditions)) for step in skipped.steps
        ]
        tape.results = known
        return found

    def _viewed(self, view: Array) -> "Recorded":
        return Recorded(self.tape, Operand(self.operand.block, view), self.dtype)

    def _is_view(self, array: Array) -> bool:
        return np.may_share_memory(array, self.operand.block.array) or not array.size

    def __getitem__(self, index: Any) -> Any:
        if self._is_view(view := self.operand.view[index]):
            # A column of a table is what it was made from, so what follows from a default value is
            # worked out while recording, and a step that two tables share is taken once.
            own = Operand(self.operand.block, view)
            source = self.tape.sources.get(own.cells, own)
            view = np.broadcast_to(source.view.reshape(view.shape), view.shape)
            if source.block.area == op.CONSTANTS:
                return view
            return Recorded(self.tape, Operand(source.block, view), self.dtype)
        positions, flat = self.positions[index], self.tape.adjacent(self.operand)
        dims, inner = (positions.ndim, self.ndim, self.ndim), (positions.size, 1, 1, 1)
        result = self.tape.whole(op.GATHER, positions.shape, flat, flat, dims, inner, [positions])
        return Recorded(self.tape, result, self.dtype)

    def scattered(self, positions: Array, length: int) -> "Recorded":
        """`np.bincount(positions, self, length)`, for flat arrays."""
        a, inner = self.tape.adjacent(self.operand), (self.size, 1, 1, 1)
        table = [np.append(positions, length)]
        result = self.tape.whole(op.SCATTER, [length], a, a, (1, 1, 1), inner, table)
        return Recorded(self.tape, result)

    def reshape(self, *shape: Any) -> "Recorded":
        if self._is_view(view := self.operand.view.reshape(*shape or [()])):
            return self._viewed(view)
        return Recorded(self.tape, self.tape.adjacent(self.operand), self.dtype).reshape(*shape)

    def permuted(self, order: tuple[int, ...]) -> "Recorded":
        return self._viewed(self.operand.view.transpose(order))

    def broadcast_to(self, shape: tuple[int, ...]) -> "Recorded":
        return self._viewed(np.broadcast_to(self.operand.view, shape))


def _tape_of(arrays: Sequence[Any]) -> Tape:
    return next(array.tape for array in arrays if isinstance(array, Recorded))


def _operand(array: Any) -> Operand:
    return array.operand if isinstance(array, Recorded) else constant(array)


def _product(tape: Tape, a: Any, b: Any) -> Any:
    if not math.prod(a.shape) * math.prod(b.shape):
        return np.zeros(a.shape) @ np.zeros(b.shape)
    if b.ndim == 2 and a.ndim > 2:
        return _product(tape, a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[-1])
    factors = _operand(a), _operand(b)
    result = operations.product(tape, *factors)
    return Recorded(tape, result, factors=factors if operations.suits_panels(*factors) else ())


def record(
    formula: Callable[..., Any], shape: Sequence[int], lengths: Sequence[int], with_rare: bool
) -> tuple[Code, tuple[int, ...], bool]:
    """The code of `formula(table, *axes)`, its result's shape, and whether it lacks a rare term.

    The table has a `shape`, and each axis is flat, with one of the `lengths`. A run takes the
    axes, and after them the table of each block of rows, as one string of bytes.
    """
    tape, starts = Tape(with_rare), np.cumsum([0, *lengths]).tolist()
    axes = [variable([n], op.AXES, start) for n, start in zip(lengths, starts, strict=False)]
    table = variable(shape, op.ROWS, starts[-1])
    result = _operand(formula(*(Recorded(tape, operand) for operand in (table, *axes))))
    is_own = result.block.area == op.WORKSPACE and result.view.size == result.block.array.size
    if not (is_own and result.view.flags.c_contiguous):
        result = tape.elementwise(op.COPY, result, result)
    return assemble(tape.steps, result.block, table.block), result.view.shape, tape.lacks_rare
