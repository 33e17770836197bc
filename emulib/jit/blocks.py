"""Works a large batch a few rows at a time: in the CPU's cache, in little memory, on threads."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from emulib.arrays import Array

_NUMBERS_IN_A_BLOCK = 1 << 17
_FEWEST_TASKS_TO_SHARE = 4
_BLAS = threading.Lock()
"""Held while BLAS is limited. The limit is the process's, so only one caller may set it."""


def row_blocks(rows: int, width: int, budget: int = 1 << 16) -> list[slice]:
    """Slices of `rows` rows of `width` numbers, each with about `budget` numbers."""
    step = max(1, budget // max(1, width))
    return [slice(start, start + step) for start in range(0, rows, step)]


def in_blocks(function: Callable[..., Array], width: int, first: Any, *others: Any) -> Array:
    """`function` of some arrays, a few of their rows at a time. A row needs `width` numbers.

    Arrays other than NumPy's go through whole.
    """
    blocks = row_blocks(len(first), width, _NUMBERS_IN_A_BLOCK)
    if len(blocks) < 2 or not all(isinstance(array, np.ndarray) for array in (first, *others)):
        return function(first, *others)
    result = None
    for rows in blocks:
        part = function(first[rows], *(array[rows] for array in others))
        if not isinstance(part, np.ndarray):  # the function has brought in another kind itself
            return function(first, *others)
        if result is None:
            result = np.empty((len(first), *part.shape[1:]), part.dtype)
        result[rows] = part
    return result  # type: ignore[return-value]


def width_of(*shapes: Sequence[int]) -> int:
    """The `width` for rows of the largest of these shapes, with room for a learner's work."""
    return max(512, *map(math.prod, shapes))


def on_threads(function: Callable[[Any], Any], tasks: Sequence[Any]) -> list[Any]:
    """`function` of each task, on as many threads as BLAS may use."""
    if len(tasks) < _FEWEST_TASKS_TO_SHARE:
        return [function(task) for task in tasks]
    from concurrent.futures import ThreadPoolExecutor

    with one_blas_thread() as allowed, ThreadPoolExecutor(allowed) as pool:
        return list(pool.map(function, tasks))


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
