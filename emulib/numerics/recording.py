"""Records what a formula does to its arrays, as steps for the compiled kernels.

A formula runs once on `Recorded` arrays. All that it works out from constants alone, such as a
model's weights, is done there and then by NumPy; only the rest goes on the tape.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from emulib.numerics import instructions as op
from emulib.numerics import operations
from emulib.numerics.arrays import Array
from emulib.numerics.assembly import Code, assemble
from emulib.numerics.stand_in import StandIn
from emulib.numerics.tape import Operand, Step, Tape, constant, variable

_ELEMENTWISE: dict[Any, int] = {
    np.add: op.ADD,
    np.subtract: op.SUBTRACT,
    np.multiply: op.MULTIPLY,
    np.divide: op.DIVIDE,
    np.maximum: op.MAXIMUM,
    np.minimum: op.MINIMUM,
    np.less: op.LESS,
    np.less_equal: op.LESS_EQUAL,
    np.log: op.LOG,
    np.sqrt: op.SQRT,
    np.floor: op.FLOOR,
}
_NEUTRAL: dict[Any, float] = {np.add: 0.0, np.subtract: 0.0, np.multiply: 1.0, np.divide: 1.0}


class NotRecordable(Exception):
    """A formula reached code that needs concrete numbers, such as a user's own learner."""


class Recorded(StandIn):
    """An array whose numbers will come when the tape is run.

    If it is the exp of an `exponent`, its log is that at no cost, and a number is added at none.
    If it is the product of two `factors`, so may be a row of constants.
    """

    depth = 0

    def __init__(
        self, tape: Tape, operand: Operand, exponent: Any = None, factors: Sequence[Operand] = ()
    ) -> None:
        self.exponent, self.factors = exponent, factors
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
            return cls(tape, operations.solution(tape, _operand(a), _operand(b)))
        if isinstance(b, int | float) and b == _NEUTRAL.get(operation):
            return a
        if isinstance(a, int | float) and operation in (np.add, np.multiply):
            return cls.apply(operation, b, a)
        if operation is np.log and a.exponent is not None:
            return a.exponent
        if operation in (np.exp, np.expm1):
            return a._exp_plus(0.0 if operation is np.exp else -1.0)
        if operation is np.add and isinstance(a, Recorded):
            if a.exponent is not None and isinstance(b, int | float):
                return a.exponent._exp_plus(b)
            if (
                a.factors
                and isinstance(b, np.ndarray)
                and b.shape in (a.shape[1:], (1, a.shape[1]))
            ):
                return cls(tape, operations.product(tape, a.factors[0], a.factors[1], b.ravel()))
        return cls(tape, tape.elementwise(_ELEMENTWISE[operation], _operand(a), _operand(b)))

    def _exp_plus(self, number: float) -> "Recorded":
        result = self.tape.elementwise(op.EXP_PLUS, self.operand, constant(number))
        return Recorded(self.tape, result, None if number else self)

    @classmethod
    def piecewise(cls, breaks: Array, pieces: Array, coefficients: Any, x: Any) -> "Recorded":
        tape, (n, rows, nodes) = _tape_of([coefficients, x]), coefficients.shape
        if len(x) == 1:  # the same weights then serve every row
            coefficients = coefficients.reshape(1, n * rows, nodes)
        result = operations.piecewise(tape, breaks, pieces, _operand(coefficients), _operand(x))
        return cls(tape, result).reshape(max(n, len(x)), rows, x.shape[1])

    @classmethod
    def concatenate(cls, arrays: Sequence[Any], axis: int) -> "Recorded":
        tape = _tape_of(arrays)
        return cls(tape, operations.concatenation(tape, list(map(_operand, arrays)), axis))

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
        # The kernels skip one stretch at a time, so one inside this is always run.
        skipped = [
            step for step in steps[start:] if step.kernel not in (op.SKIP_IF_ZERO, op.RESUME)
        ]
        del steps[start:]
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
    if not math.prod(a.shape) * math.prod(b.shape):
        return np.zeros(a.shape) @ np.zeros(b.shape)
    if b.ndim == 2 and a.ndim > 2:
        return _product(tape, a.reshape(-1, a.shape[-1]), b).reshape(*a.shape[:-1], b.shape[-1])
    factors = _operand(a), _operand(b)
    result = operations.product(tape, *factors)
    return Recorded(tape, result, factors=factors if operations.suits_panels(factors[1]) else ())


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
