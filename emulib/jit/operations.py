"""Puts on a tape the operations whose kernels need their constants laid out in a special way."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from emulib.arrays import Array
from emulib.jit import instructions as op
from emulib.jit.tape import Operand, Tape, constant, variable

_ONE = int(np.float64(1).view(np.int64))
"""A table holds integers, and this one has the bits of 1.0."""
_MATRICES, _BINS_PER_INTERVAL = (2, 2, 2), 8
LEAVES = 32
"""The most in a tree for `leaf_sums`: the bits of a mask."""


@functools.cache
def numpy_loop(ufunc: Any) -> tuple[Operand, object]:
    """The table for NumPy's own float64 loop of a ufunc, and the capsule that keeps that alive.

    NumPy offers this to compilers, and names the capsule for its layout: the loop, its context, its
    data, and whether it needs Python.
    """
    float64 = np.dtype(float)
    dtypes, capsule = ufunc._resolve_dtypes_and_context((*[float64] * ufunc.nin, None))
    ufunc._get_strided_loop(capsule)
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    opened = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    *pointers, flags = (ctypes.c_int64 * 4).from_address(
        opened(capsule, b"numpy_1.24_ufunc_call_info")
    )
    if ufunc.signature or ufunc.nin > 2 or set(dtypes) != {float64} or flags & 0xFF:
        raise TypeError(f"a formula can't use {ufunc.__name__}")
    return constant([*pointers, ufunc.nin], np.int64), capsule


def suits_panels(a: Operand, b: Operand) -> bool:
    """Whether a @ b is made with panels, and so can add a bias at no cost.

    A narrow b wastes most of a panel, but a small a takes less time than a call of BLAS.
    """
    is_worth_it = 2 * b.view.shape[-1] > op.PANEL or a.view.size <= 2 * op.PANEL
    return b.block.area == op.CONSTANTS and b.view.ndim == 2 and is_worth_it


def product(tape: Tape, a: Operand, b: Operand, bias: Array | float = 0.0) -> Operand:
    """a @ b, for matrices or stacks of them. Only where it `suits_panels` may there be a bias."""
    (m, k), n = a.view.shape[-2:], b.view.shape[-1]
    if k != b.view.shape[-2]:
        raise ValueError(f"the shapes {a.view.shape} and {b.view.shape} can't be multiplied")
    shape = (*np.broadcast_shapes(a.view.shape[:-2], b.view.shape[:-2]), m, n)
    a, b = tape.adjacent(a), tape.adjacent(b)
    is_constant = b.block.area == op.CONSTANTS and b.view.ndim == 2
    if suits_panels(a, b):
        panels, single = _panels(b.view)
        start = constant(np.append(np.broadcast_to(bias, n), np.zeros(2 * op.PANEL)))
        header = [m, k, single, start.block.offset]
        return tape.whole(op.PANELS, shape, a, panels, (2, 2, 1), (n, 1, 1, 1), [header, start])
    # BLAS takes columns where we have rows, and so is asked for b.T @ a.T.
    if n == 1:
        kernel, table, (a, b) = op.VECTOR_PRODUCT, [ord("T"), k, m, _ONE, k, 1, 0, 1], (b, a)
    elif m == 1 and is_constant:
        kernel, table = op.VECTOR_PRODUCT, [ord("T"), k, n, _ONE, k, 1, 0, 1]
        b = constant(b.view.T)
    else:
        kernel, table = op.MATRIX_PRODUCT, [ord("N"), ord("N"), n, m, k, _ONE, n, k, 0, n]
    return tape.whole(kernel, shape, b, a, _MATRICES, (1, 1, 1, 1), [table])


def _panels(matrix: Array) -> tuple[Operand, bool]:
    """A matrix as panels, and whether they are float32, as they are where that loses nothing."""
    padded = np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % (2 * op.PANEL))])
    panels = padded.reshape(len(matrix), -1, op.PANEL).swapaxes(0, 1).ravel()
    single = panels.astype(np.float32)
    if np.array_equal(single, panels):
        return constant(single.view(np.int64), np.int64), True
    return constant(panels), False


def solution(tape: Tape, matrix: Operand, vector: Operand) -> Operand:
    """x in matrix @ x = vector, for stacks of square matrices and of single columns."""
    first, second = matrix.view.shape, vector.view.shape
    size = first[-1]
    if (first[-2], *second[-2:]) != (size, size, 1):
        raise ValueError(f"the shapes {first} and {second} can't be solved")
    shape = (*np.broadcast_shapes(first[:-2], second[:-2]), size, 1)
    a, b = tape.adjacent(matrix), tape.adjacent(vector)
    return tape.whole(op.SOLVE, shape, a, b, _MATRICES, (size, 1, 1, 1))


def piecewise(
    tape: Tape, breaks: Array, pieces: Array, c: Operand, x: Operand, transposed: bool
) -> Operand:
    """`splines.piecewise`, for the coefficients c; or its transpose, for values c at the points."""
    (_, rows, nodes), (_, row_stride, stride) = c.view.shape, c.strides
    (powers, window, intervals), count = pieces.shape, x.view.shape[1]
    if transposed:
        c, nodes, row_stride, stride = tape.adjacent(c), *[intervals + window - 1] * 2, 1
    if max(powers, window) > 4 or (nodes, len(breaks)) != (intervals + window - 1, intervals):
        raise ValueError(f"{nodes} coefficients don't suit pieces shaped {pieces.shape}")
    padded = np.zeros((intervals, 4, 4))
    padded[:, 4 - powers :, :window] = pieces.transpose(2, 0, 1)
    # Each even bin has a guess of its points' interval, which is at most some `steps` short.
    bins = _BINS_PER_INTERVAL * intervals
    scale = bins / (breaks[-1] - breaks[0] or 1.0)
    guesses = np.searchsorted(breaks[1:], breaks[0] + (np.arange(bins + 1) - 0.5) / scale)
    steps = np.max(np.append(guesses[2:], [intervals - 1] * 2) - guesses)
    arrays = [
        constant(np.append(breaks, np.nan)),
        constant(padded),
        constant(guesses, np.int64),
        constant([bins, scale, -scale * breaks[0] - 0.5, steps]),
    ]
    header = [rows, row_stride, window, *(array.block.offset for array in arrays), transposed]
    shape = (max(len(c.view), len(x.view)), rows, nodes if transposed else count)
    inner = (count, 1, stride, 1)
    return tape.whole(op.PIECEWISE, shape, c, tape.adjacent(x), (2, 2, 1), inner, [header, *arrays])


def leaf_sums(
    tape: Tape, tables: Sequence[tuple[Array, Array]], values: Array, x: Operand
) -> Operand:
    """For each row of x, the sum of the `values` of the leaves that it reaches: (rows, 1).

    Each feature has its thresholds, and for each interval among them a mask for each tree.
    """
    masks = [np.pad(own, [(0, 0), (0, own.shape[1] % 2)]) for _, own in tables]
    inside = np.unpackbits(masks[-1].view(np.uint8), axis=1, bitorder="little")
    first, words = inside.argmax(axis=0), masks[0].shape[1] // 2
    arrays = [constant(np.c_[np.resize(values, 64 * words), first, first + inside.sum(axis=0)])]
    header = [x.view.shape[1], len(tables), words, arrays[0].block.offset]
    for (thresholds, _), own in zip(tables, masks, strict=True):
        arrays += [constant(thresholds), constant(own.view(np.int64), np.int64)]
        header += [len(thresholds), *(array.block.offset for array in arrays[-2:])]
    # The second operand is scratch space, which filling it gives a place.
    rows, scratch = len(x.view), variable([1, words + len(inside) + 1])
    tape.fill(op.COPY, scratch, constant(0.0), constant(0.0))
    inner, table = (rows, 1, 1, 1), [header, *arrays]
    return tape.whole(op.LEAF_SUMS, (rows, 1), tape.adjacent(x), scratch, _MATRICES, inner, table)
