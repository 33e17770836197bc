"""A list of steps on blocks of memory, and its assembly into instructions for the kernels."""

import hashlib
import math
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np

from emulib.numerics import instructions as op
from emulib.numerics.arrays import Array

_ALIGNMENT = 8
_constants: weakref.WeakValueDictionary[Hashable, "Block"] = weakref.WeakValueDictionary()
"""By content, so that all the calls of a model share one copy of its weights."""


@attrs.define(eq=False)
class Block:
    """Adjacent numbers in one area. Only a constant's `array` is ever filled in."""

    array: Array
    area: int = op.WORKSPACE
    offset: int = 0


class Operand(NamedTuple):
    """Some of a block's numbers. A NumPy view of its array tells which, and in what shape."""

    block: Block
    view: Array

    @property
    def start(self) -> int:
        return _address(self.view) - _address(self.block.array)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(stride // 8 for stride in self.view.strides)

    @property
    def identity(self) -> Hashable:
        return self.block, self.start, self.view.shape, self.view.strides


def _address(array: Array) -> int:
    return array.__array_interface__["data"][0] // 8


def constant(values: Any, dtype: type = float) -> Operand:
    """An operand that holds these numbers."""
    array = np.require(values, dtype, ["C", "A"])
    key = (array.dtype, hashlib.sha256(array.ravel()).digest())
    block = _constants.get(key)
    if block is None:
        own = array.ravel().copy()
        block = _constants[key] = Block(own, op.CONSTANTS, _address(own))
    return Operand(block, block.array.reshape(array.shape))


def variable(shape: Sequence[int], area: int = op.WORKSPACE, offset: int = 0) -> Operand:
    """An operand that is filled in when the tape is run."""
    block = Block(np.empty(math.prod(shape)), area, offset)
    return Operand(block, block.array.reshape(shape))


class Step(NamedTuple):
    """A kernel, with its result and two operands.

    `loops` has the length and the three strides of each level, of which the last is the kernel's
    own. `table` holds its other arguments, first, and then whatever those point to.
    """

    kernel: int
    operands: tuple[Operand, Operand, Operand]
    loops: Sequence[tuple[int, ...]]
    table: Sequence[Operand] = ()


@attrs.frozen
class Code:
    """Assembled instructions. It keeps alive all that they point to."""

    rows: Array
    constants: frozenset[Block]

    @property
    def address(self) -> int:
        return _address(self.rows)

    @property
    def workspace(self) -> int:
        """How many numbers a run needs on the way."""
        return int(self.rows[0, op.WORKSPACE_SIZE])


def assemble(steps: Sequence[Step], result: Block, rows: Block) -> Code:
    """The instructions that fill `result`, or check something, from the inputs in `rows`."""
    steps = _needed(steps, result)
    result.area = op.RESULTS
    header = np.zeros(op.WIDTH, np.int64)
    header[op.WORKSPACE_SIZE] = _allocate(steps)
    header[op.SCRATCH_SIZE] = max(map(_scratch, steps))
    header[op.ROWS_PER_BLOCK] = rows.array.size
    header[op.RESULT_PER_BLOCK] = result.array.size
    code = np.array([header, *(row for step in steps for row in _instructions(step))], np.int64)
    code[0, op.COUNT] = len(code) - 1
    blocks = {operand.block for step in steps for operand in (*step.operands, *step.table)}
    return Code(code, frozenset(block for block in blocks if block.area == op.CONSTANTS))


def _needed(steps: Sequence[Step], result: Block) -> list[Step]:
    wanted, kept = {result}, []
    for step in reversed(steps):
        if step.kernel == op.REQUIRE or step.operands[0].block in wanted:
            wanted.update(operand.block for operand in step.operands)
            kept.append(step)
    return kept[::-1]


def _allocate(steps: Sequence[Step]) -> int:
    """Give each block the first gap in the workspace that is free for its life; return the size."""
    last_use = {operand.block: i for i, step in enumerate(steps) for operand in step.operands}
    living: dict[Block, int] = {}
    size = 0
    for i, step in enumerate(steps):
        block = step.operands[0].block
        if block.area != op.WORKSPACE or block in living:
            continue
        living = {other: end for other, end in living.items() if last_use[other] >= i}
        length = -(-block.array.size // _ALIGNMENT) * _ALIGNMENT
        block.offset = 0
        for start, end in sorted((other.offset, end) for other, end in living.items()):
            if start - block.offset >= length:
                break
            block.offset = max(block.offset, end)
        living[block] = block.offset + length
        size = max(size, living[block])
    return size


def _scratch(step: Step) -> int:
    """The numbers that a kernel needs for copies of its operands."""
    length = step.loops[-1][0]
    return length * {op.SOLVE: length, op.PIECEWISE: 5}.get(step.kernel, 2)


def _instructions(step: Step) -> Iterator[list[int]]:
    """One instruction, or several if the step has more than two outer levels."""
    *unrolled, outer, middle, inner = [(1, 0, 0, 0)] * (3 - len(step.loops)) + list(step.loops)
    table = step.table[0].block.offset if step.table else 0
    for place in np.ndindex(*(loop[0] for loop in unrolled)):
        row = [step.kernel, outer[0], middle[0], inner[0], table]
        for which, operand in enumerate(step.operands, 1):
            moved = sum(index * loop[which] for index, loop in zip(place, unrolled, strict=True))
            offset = operand.block.offset + operand.start + moved
            row += [operand.block.area, offset, outer[which], middle[which], inner[which]]
        yield row
