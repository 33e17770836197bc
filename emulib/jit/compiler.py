"""`compile`: runs a formula on the compiled kernels where it can, and in NumPy where it can't.

Numba takes a second and 200 MB to load, and some seconds more the first time that it compiles. So
calls start on NumPy, and move to the kernels when they have taken a fair share of that.
"""

import logging
import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.jit.blocks import in_blocks, on_threads, one_blas_thread, width_of
from emulib.jit.caches import Memo
from emulib.jit.recording import record

Formula = Callable[..., Any]
"""From a table (rows, columns) and some flat axes, to an array with as many rows."""

_SECONDS_BEFORE_LOADING = 0.25
_LARGE, _HUGE = 10**5, 5 * 10**7
"""NumPy takes a millisecond over so many results, and longer than loading the kernels does."""
_MOST_ROWS, _NUMBERS_IN_A_BLOCK, _NUMBERS_FOR_A_THREAD = 32, 1 << 14, 1 << 20
_SMALL_WORKSPACE, _RESULTS_IN_A_WORKSPACE = 1 << 22, 12
"""Above the small size, a workspace may be so many results. NumPy needs less, block by block."""
_MOST_PROGRAMS, _CALLS_THAT_PAY_FOR_A_RECORDING, _REPEATS_TO_FIX_AXES = 64, 32, 256


class Kernels:
    """The compiled kernels of this process. `run` is None until they are loaded."""

    def __init__(self) -> None:
        self.run: Any = None
        self.seconds_in_numpy = 0.0
        self._attempt = threading.Lock()

    @property
    def wanted(self) -> bool:
        """Whether calls have gone on for long enough, and the kernels are there or may come."""
        allowed = os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"
        possible = self.run is not None or not self._attempt.locked()
        return self.seconds_in_numpy > _SECONDS_BEFORE_LOADING and allowed and possible

    def want(self) -> bool:
        """`wanted`, for a caller that is about to take far longer than loading does."""
        self.seconds_in_numpy += 1
        return self.wanted

    def load(self) -> bool:
        """Whether the kernels are there. While one thread loads them, the others go on in NumPy."""
        # A process makes one attempt, since an interrupted one leaves Numba half imported.
        if self._attempt.acquire(blocking=False):
            try:
                from emulib.jit.kernels import compile_run

                self.run = compile_run()
            except BaseException as error:
                warnings.warn(f"emulib's calls stay slow without Numba: {error!r}", stacklevel=1)
                raise
        return self.run is not None


KERNELS = Kernels()


class Program:
    """A formula, recorded for blocks of rows shaped as `table`, and for axes of these lengths.

    Recording raises an exception if the formula needs its arrays' values, or too much memory.
    Unless it is `with_rare` terms, it stops at one that is needed, as at a guard.
    """

    def __init__(
        self, formula: Formula, table: Array, *axes: Array, with_rare: bool = True
    ) -> None:
        with np.errstate(all="ignore"):
            recording = record(formula, table.shape, [len(axis) for axis in axes], with_rare)
        self.code, self.shape, self.lacks_rare = recording
        self.formula, self.address, self.size = formula, self.code.address, math.prod(self.shape)
        self.is_checked = False
        if self.code.workspace > max(_SMALL_WORKSPACE, _RESULTS_IN_A_WORKSPACE * self.size):
            raise MemoryError(f"it needs a workspace of {self.code.workspace} numbers")

    def __call__(self, table: Array, *axes: Array) -> Array | None:
        """The result for any number of rows, or None if a guard fails or the kernels are absent."""
        rows, data = self.shape[0], b"".join(axis.tobytes() for axis in axes)
        blocks = -(-len(table) // rows)
        # The last block is filled up with the first rows again.
        padded = np.concatenate([table, table[: blocks * rows - len(table)]])
        inputs, result = padded.reshape(blocks, -1), np.empty((blocks, self.size))

        def fill(part: slice) -> bool:
            numbers = data + inputs[part].tobytes()
            return KERNELS.run(self.address, numbers, len(result[part]), result[part].ravel())

        step = max(1, _NUMBERS_FOR_A_THREAD // self.size)
        parts = [slice(start, start + step) for start in range(0, blocks, step)]
        if not (KERNELS.load() and all(on_threads(fill, parts))):
            return None
        if not self.is_checked:
            self._check(result[0].reshape(self.shape), table[:rows], axes)
        return result.reshape(-1, *self.shape[1:])[: len(table)]

    @np.errstate(all="ignore")
    def _check(self, found: Array, table: Array, axes: Sequence[Array]) -> None:
        """Raise `ArithmeticError` unless a block's result is NumPy's, to within rounding."""
        expected = np.asarray(self.formula(table, *axes), float).reshape(self.shape)
        margin = 1e-7 * _largest(expected)
        if not np.allclose(found, expected, 0, margin, equal_nan=True):
            # Where terms cancel, rounding is larger. Moving the inputs a little shows how large.
            moved = self.formula(np.where(table % 1, table * (1 + 1e-11), table), *axes)
            margin += 1e3 * _largest(np.reshape(moved, self.shape) - expected)
            if not np.allclose(found, expected, 0, margin, equal_nan=True):
                raise ArithmeticError("the recording's result differs from NumPy's")
        self.is_checked = not np.isnan(expected).all()


def _largest(values: Array) -> float:
    return np.max(abs(values), where=np.isfinite(values), initial=0)


class compile:
    """A formula, with a cache of its programs. It gives NumPy's numbers and raises its errors.

    A row needs `workspace` numbers on the way, where those are far more than its result.
    """

    def __init__(self, formula: Formula, workspace: int = 0, with_rare: bool = False) -> None:
        self.formula, self.workspace = formula, workspace
        self._rare = None if with_rare else compile(formula, with_rare=True)
        """For the calls that need a rare term of `unless_none`."""
        self._programs = Memo()
        """By the rows in a block and the axes' lengths: a program; None if there can't be one; or,
        until it is recorded, the number of blocks that have been asked for."""

    def __call__(
        self, table: Array, axes: Sequence[Array], size: int, loads_kernels: bool = True
    ) -> Array:
        """The result, of `size` numbers. Without `loads_kernels`, only a large one is compiled."""
        width = max(size // len(table), self.workspace)
        loads_kernels = loads_kernels or size > _LARGE
        wanted = KERNELS.want() if size > _HUGE else loads_kernels and KERNELS.wanted
        result = self._by_kernels(table, axes, width) if wanted else None
        if result is None:
            start = time.perf_counter()
            # BLAS rounds otherwise on more threads, and gains nothing from them on small blocks.
            with one_blas_thread() if size > _LARGE else nullcontext():
                result = in_blocks(lambda rows: self.formula(rows, *axes), width_of([width]), table)
            KERNELS.seconds_in_numpy += time.perf_counter() - start if loads_kernels else 0.0
        return result

    def _by_kernels(self, table: Array, axes: Sequence[Array], width: int) -> Array | None:
        most_rows = min(_MOST_ROWS, max(1, _NUMBERS_IN_A_BLOCK // width))
        rows = math.ceil(len(table) / math.ceil(len(table) / most_rows))
        key = (rows, *map(len, axes))
        program = self._programs.get(key, 0)
        try:
            if isinstance(program, int):
                program += len(table) // rows
                # Once the cache is full, shapes keep changing, and a new one must prove common.
                if (
                    len(self._programs) < _MOST_PROGRAMS
                    or program >= _CALLS_THAT_PAY_FOR_A_RECORDING
                ):
                    program = Program(self.formula, table[:rows], *axes, with_rare=not self._rare)
                self._programs.keep(key, program, _MOST_PROGRAMS)
            result = program(table, *axes) if isinstance(program, Program) else None
        except Exception as error:  # The one fallback: for recording, loading, running, checking.
            logging.getLogger("emulib").info("a formula runs in NumPy: %r", error)
            return self._programs.keep(key, None, _MOST_PROGRAMS)
        if result is None and self._rare and getattr(program, "lacks_rare", False):
            return self._rare._by_kernels(table, axes, _NUMBERS_IN_A_BLOCK)
        return result

    def for_one_row(
        self, pack: Callable[..., bytes], lengths: Sequence[int], shape: tuple[int, ...]
    ) -> Callable[[Iterable[Any], bytes], Array | None] | None:
        """The quickest call, once one of these sizes has been made. Each step of Python counts.

        It takes what `pack` makes a row's bytes of, and the axes' bytes. It gives the result in
        this `shape`, or None to ask for the full call. Axes that have come often in a row, as from
        a sampler, are recorded as constants, so that all that depends on them alone is done once.
        """
        general = self._programs.get((1, *lengths), 0)
        if not (general is None or getattr(general, "is_checked", False)):
            return self._rare.for_one_row(pack, lengths, shape) if self._rare else None
        empty, size = np.empty, math.prod(shape)
        last, repeats, patience = b"", 0, _REPEATS_TO_FIX_AXES
        fixed: tuple[bytes | None, Any] = (None, None)
        rare: Any = None

        def call(row: Iterable[Any], axes: bytes) -> Array | None:
            nonlocal last, repeats, patience, fixed, rare
            inputs, (fixed_axes, program) = pack(*row), fixed
            if axes != fixed_axes:
                last, repeats = axes, (repeats + 1 if axes == last else 0)
                if repeats > patience and axes:
                    repeats, patience = 0, 2 * patience
                    fixed = self._with_fixed_axes(inputs, axes, lengths) or fixed
                program, inputs = general, axes + inputs
            result = empty(size)
            if program is None or not KERNELS.run(program.address, inputs, 1, result):
                rare = rare or (self._rare and self._rare.for_one_row(pack, lengths, shape))
                return rare and rare(row, axes)
            return result if len(shape) == 1 else result.reshape(shape)

        return call

    def _with_fixed_axes(
        self, row: bytes, axes: bytes, lengths: Sequence[int]
    ) -> tuple[bytes, Program] | None:
        arrays = np.split(np.frombuffer(axes), np.cumsum(lengths)[:-1])
        fixed = compile(lambda table: self.formula(table, *arrays), with_rare=not self._rare)
        fixed._by_kernels(np.frombuffer(row)[None], [], 1)
        program = fixed._programs[1,]
        return (axes, program) if program and program.is_checked else None
