"""Works a large batch a few rows at a time: in the CPU's cache, in little memory, and on several cores."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from emulib.numerics.arrays import Array

_MOST_ROWS = 256
_NUMBERS_IN_A_BLOCK = 1 << 17
_FEWEST_BLOCKS_TO_SHARE = 32
"""Starting threads takes about as long as a few blocks."""
_BLAS = threading.Lock()
"""Held while BLAS is limited. The limit is the whole process's, so only one caller may set and restore it."""


def row_blocks(rows: int, width: int, budget: int = 1 << 16) -> list[slice]:
    """Slices of `rows` rows, each with about `budget` numbers, so that work stays in the CPU's cache."""
    step = max(1, budget // max(1, width))
    return [slice(start, start + step) for start in range(0, rows, step)]


def in_blocks(
    function: Callable[..., Array], shape: tuple[int, ...], width: int = 0, threads: bool = False
) -> Callable[..., Array]:
    """`function`, applied to a few rows of its arguments at a time.

    `shape` is that of a row of the result, and `width` the numbers that a row needs on the way, if
    more. `threads` says that several threads may call `function` at once. It is never called with
    no rows.
    """
    step = min(_MOST_ROWS, max(1, _NUMBERS_IN_A_BLOCK // max(1, width, math.prod(shape))))

    def evaluate(*arrays: Array) -> Array:
        if 0 < (rows := len(arrays[0])) <= step:
            return function(*arrays)
        result, starts = np.empty((rows, *shape)), range(0, rows, step)

        def fill(starts: range) -> None:
            for start in starts:
                result[start : start + step] = function(
                    *(array[start : start + step] for array in arrays)
                )

        if threads and len(starts) >= _FEWEST_BLOCKS_TO_SHARE:
            _share(fill, starts)
        else:
            fill(starts)
        return result

    return evaluate


def _share(fill: Callable[[range], None], starts: range) -> None:
    from concurrent.futures import ThreadPoolExecutor

    with one_blas_thread() as allowed:
        if allowed == 1:
            fill(starts)
        else:
            # Short tasks, so that an error or Ctrl-C cancels the rest.
            with ThreadPoolExecutor(allowed) as pool:
                list(
                    pool.map(
                        fill, (starts[first : first + 4] for first in range(0, len(starts), 4))
                    )
                )


@contextmanager
def one_blas_thread() -> Iterator[int]:
    """Hold each BLAS that is loaded to one thread, and give the number that they were allowed.

    NumPy and SciPy each bring a BLAS whose idle threads spin. Work that alternates between the two
    on small matrices takes ten times as long with their threads as without.
    """
    from threadpoolctl import ThreadpoolController

    if not _BLAS.acquire(blocking=False):
        yield 1
        return
    try:
        blas = ThreadpoolController().select(user_api="blas")
        allowed = min((library["num_threads"] for library in blas.info()), default=1)
        with blas.limit(limits=1):
            yield allowed
    finally:
        _BLAS.release()
