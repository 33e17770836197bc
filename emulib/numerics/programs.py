"""Runs recorded formulas on the compiled kernels, once a process calls its models in earnest.

Numba takes a second and 200 MB to load, and some seconds more the first time that it compiles. So
calls start on NumPy, and move to the kernels when they have taken a fair share of that.
"""

import math
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import attrs
import numpy as np

from emulib.numerics.arrays import Array
from emulib.numerics.assembly import Code
from emulib.numerics.blocks import on_threads
from emulib.numerics.recording import NotRecordable, record

_PATIENCE = 0.25
"""The seconds that calls spend in NumPy before the kernels are loaded."""
_SMALL_WORKSPACE = 1 << 22
_RESULTS_IN_A_WORKSPACE = 12
"""Above the small size, a workspace may be so many results. NumPy needs less, block by block."""
_NUMBERS_FOR_A_THREAD = 1 << 20


class Kernels:
    """The compiled kernels of this process. `run` is None until they are loaded."""

    def __init__(self) -> None:
        self.run: Callable[..., bool] | None = None
        self.seconds_in_numpy = 0.0
        self._loading = threading.Lock()

    @property
    def wanted(self) -> bool:
        """Whether calls have gone on for long enough, and Numba has not been switched off."""
        return self.seconds_in_numpy > _PATIENCE and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"

    @contextmanager
    def counting(self) -> Iterator[None]:
        """Count the time inside this block as spent in NumPy."""
        start = time.perf_counter()
        yield
        self.seconds_in_numpy += time.perf_counter() - start

    def load(self) -> bool:
        """Whether the kernels are there. While one thread loads them, the others go on in NumPy."""
        if self.run is None and self._loading.acquire(blocking=False):
            try:
                from emulib.numerics.kernels import compile_run

                self.run = compile_run()
            except ImportError as error:  # as when NumPy is newer than Numba allows
                self.seconds_in_numpy = -math.inf
                warnings.warn(f"emulib's calls stay slow without Numba: {error}", stacklevel=1)
            finally:
                self._loading.release()
        return self.run is not None


KERNELS = Kernels()


@attrs.frozen
class Program:
    """`formula(table, *axes)`, recorded for blocks of `rows` rows and for axes of given lengths.

    `size` counts the numbers in a block's result, and `address` is that of the code.
    """

    code: Code
    address: int
    rows: int
    row_shape: tuple[int, ...]
    size: int

    @classmethod
    def of(
        cls, formula: Callable[..., Any], rows: int, columns: int, lengths: Sequence[int]
    ) -> Self | None:
        """The program, or None if the formula needs concrete numbers or too much memory."""
        try:
            with np.errstate(all="ignore"):
                code, shape = record(formula, rows, columns, lengths)
        except NotRecordable:
            return None
        size = math.prod(shape)
        if code.workspace > max(_SMALL_WORKSPACE, _RESULTS_IN_A_WORKSPACE * size):
            return None
        return cls(code, code.address, rows, shape[1:], size)

    def __call__(self, table: Array, axes: bytes) -> Array | None:
        """The result for any number of rows, or None if a guard fails."""
        blocks = -(-len(table) // self.rows)
        # The last block is filled up with the first rows again.
        padded = np.concatenate([table, table[: blocks * self.rows - len(table)]])
        inputs, result = padded.reshape(blocks, -1), np.empty((blocks, self.size))
        run: Any = KERNELS.run

        def fill(part: slice) -> bool:
            numbers = axes + inputs[part].tobytes()
            return run(self.address, numbers, len(result[part]), result[part].ravel())

        step = max(1, _NUMBERS_FOR_A_THREAD // self.size)
        parts = [slice(start, start + step) for start in range(0, blocks, step)]
        if not all(on_threads(fill, parts)):
            return None
        return result.reshape(-1, *self.row_shape)[: len(table)]
