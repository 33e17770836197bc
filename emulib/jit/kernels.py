"""The Numba kernels, and the loop that runs a recorded formula's instructions through them.

They are compiled once, for every model and call. They work on bare pointers, which `recording`
vouches for, and each is tested against the NumPy function that it stands for.
"""

import inspect
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import caching, serialize
from numba.cpython.unsafe.numbers import trailing_zeros

from emulib.jit import elementary, intrinsics
from emulib.jit import instructions as op
from emulib.jit.elementary import exp_plus, kernel, log
from emulib.jit.intrinsics import address_of, floats, integers


@numba.njit(inline="always")
def _each(ufunc: Any, n: int, result: Any, a: Any, b: Any) -> None:
    for i in range(n):
        result[i] = ufunc(a[i], b[i])


@kernel
def elementwise(which: int, n: int, result: Any, a: Any, b: Any) -> bool:
    """One of the kernels up to `REQUIRE`, on n adjacent numbers. False if a requirement fails."""
    if which == op.ADD:
        _each(np.add, n, result, a, b)
    elif which == op.SUBTRACT:
        _each(np.subtract, n, result, a, b)
    elif which == op.MULTIPLY:
        _each(np.multiply, n, result, a, b)
    elif which == op.DIVIDE:
        _each(np.divide, n, result, a, b)
    elif which == op.MAXIMUM:
        _each(np.maximum, n, result, a, b)
    elif which == op.MINIMUM:
        _each(np.minimum, n, result, a, b)
    elif which == op.LESS:
        _each(np.less, n, result, a, b)
    elif which == op.LESS_EQUAL:
        _each(np.less_equal, n, result, a, b)
    elif which == op.LOG:
        log(n, result, a)
    elif which == op.KEEP or which == op.DROP:
        for i in range(n):
            x = a[i]
            result[i] = x if (b[i] != 0) == (which == op.KEEP) else 0.0
    else:
        sound = 0
        for i in range(n):
            sound += a[i] <= b[i]
        return sound == n
    return True


@kernel
def with_number(which: int, n: int, result: Any, a: Any, b: float) -> None:
    """One of the kernels up to `MULTIPLY`, on n adjacent numbers and a single one."""
    if which == op.EXP_PLUS:
        exp_plus(n, result, a, b)
    elif which == op.ADD:
        for i in range(n):
            result[i] = a[i] + b
    else:
        for i in range(n):
            result[i] = a[i] * b


@kernel
def gathered(n: int, result: Any, a: Any, stride: int) -> Any:
    """`result`, filled with n numbers that lie `stride` apart."""
    if stride == 0:
        value = a[0]
        for i in range(n):
            result[i] = value
    else:
        for i in range(n):
            result[i] = a[i * stride]
    return result


@kernel
def scatter(n: int, result: Any, a: Any, table: Any) -> None:
    """`np.bincount` with n weights. The table has their positions, and then the result's length."""
    for i in range(table[n]):
        result[i] = 0.0
    for i in range(n):
        result[table[i]] += a[i]


@kernel
def solve(n: int, result: Any, matrix: Any, vector: Any, scratch: Any) -> None:
    """Gaussian elimination with partial pivoting, for one right-hand side."""
    gathered(n * n, scratch, matrix, 1)
    gathered(n, result, vector, 1)
    for j in range(n):
        pivot = j
        for i in range(j + 1, n):
            if abs(scratch[i * n + j]) > abs(scratch[pivot * n + j]):
                pivot = i
        if pivot != j:
            result[j], result[pivot] = result[pivot], result[j]
            for c in range(j, n):
                a, b = j * n + c, pivot * n + c
                scratch[a], scratch[b] = scratch[b], scratch[a]
        for i in range(j + 1, n):
            factor = scratch[i * n + j] / scratch[j * n + j]
            result[i] -= factor * result[j]
            for c in range(j + 1, n):
                scratch[i * n + c] -= factor * scratch[j * n + c]
    for j in range(n - 1, -1, -1):
        result[j] /= scratch[j * n + j]
        for i in range(j):
            result[i] -= scratch[i * n + j] * result[j]


@kernel
def piecewise(n: int, result: int, first: int, stride: int, x: Any, table: int, at: int) -> None:
    """`splines.piecewise` for rows of coefficients at n points. `operations` lays out the table.

    `first` is the address of the first coefficient, and `at` that of some scratch space. Short
    loops take less time than one long one, since the processor overlaps more of their turns.
    """
    header = integers(table)
    rows, row_stride, window, pieces = header[0], header[1], header[2], header[4]
    breaks, guesses, binning = floats(header[3]), integers(header[5]), floats(header[6])
    bins, scale, shift, is_crowded = binning[0], binning[1], binning[2], binning[3] > 1
    intervals, distances = integers(at), floats(at + op.POINTS_AT_ONCE)
    transposed = header[7]
    if transposed:  # the values are read, and the coefficients summed
        result, first = first, result
        for i in range(rows * row_stride):
            floats(first)[i] = 0.0
    for start in range(0, n, op.POINTS_AT_ONCE):
        count = min(op.POINTS_AT_ONCE, n - start)
        for i in range(count):
            estimate = x[start + i] * scale + shift
            estimate = estimate if estimate > 0 else 0.0
            intervals[i] = elementary.nearest(estimate if estimate < bins else bins)
        for i in range(count):
            j, point = guesses[intervals[i]], x[start + i]
            j += point >= breaks[j + 1]  # the last of the breaks is NaN
            intervals[i], distances[i] = j, point - breaks[j]
        for i in range(count if is_crowded else 0):  # the bin's guess may be more than one short
            while x[start + i] >= breaks[intervals[i] + 1]:
                intervals[i] += 1
                distances[i] = x[start + i] - breaks[intervals[i]]
        together = count & -4 if stride == 1 and window == 4 and not transposed else 0
        for i in range(0, together, 4):
            own, place = floats(at + op.POINTS_AT_ONCE + i), floats(result + start + i)
            intrinsics.four_points(
                place, n, floats(first), row_stride, rows, floats(pieces), integers(at + i), own
            )
        for i in range(together, count):
            j = intervals[i]
            weights = intrinsics.four_cubics(floats(pieces + 16 * j), distances[i])
            for row in range(rows):
                values, place = floats(first + row * row_stride), row * n + start + i
                if transposed:
                    _spread(weights, values, j, window, floats(result)[place])
                else:
                    floats(result)[place] = _sum(weights, values, j, stride, window)


@kernel
def _sum(w: Any, values: Any, j: int, stride: int, window: int) -> float:
    """Past the window the weights are 0, and its last value is read again."""
    near = w[0] * values[j * stride] + w[1] * values[(j + min(1, window - 1)) * stride]
    far = w[2] * values[(j + min(2, window - 1)) * stride]
    return near + (far + w[3] * values[(j + window - 1) * stride])


@kernel
def _spread(w: Any, values: Any, j: int, window: int, amount: float) -> None:
    """The transpose of `_sum`."""
    for place in range(4):
        values[j + min(place, window - 1)] += w[place] * amount


@kernel
def _stored(result: Any, sums: Any, count: int, most: int) -> None:
    """Copy `count` sums, or the `most` that there are. A fixed length is far quicker to copy."""
    if count >= most:
        for i in range(most):
            result[i] = sums[i]
    else:
        for i in range(count):
            result[i] = sums[i]


@kernel
def panels(n: int, result: int, x: int, matrix: int, table: int, scratch: int) -> None:
    """x @ matrix + bias, for a matrix of n columns that is stored as an even number of panels."""
    header = integers(table)
    rows, k, single, bias = header[0], header[1], header[2], header[3]
    tall, wide, sums = (
        intrinsics.ROWS_AT_ONCE,
        intrinsics.PANELS_AT_ONCE * op.PANEL,
        floats(scratch),
    )
    together = rows - rows % tall
    for start in range(0, n, op.PANEL):
        panel = floats(matrix + (start * k >> single))
        for row in range(0, together, tall):
            if single:
                intrinsics.tall_single(sums, floats(x + row * k), panel, floats(bias + start), k)
            else:
                intrinsics.tall_double(sums, floats(x + row * k), panel, floats(bias + start), k)
            for done in range(tall):
                place = result + (row + done) * n + start
                _stored(floats(place), floats(scratch + done * op.PANEL), n - start, op.PANEL)
    for row in range(together, rows):
        for start in range(0, n, wide):
            panel = floats(matrix + (start * k >> single))
            if single:
                intrinsics.wide_single(sums, floats(x + row * k), panel, floats(bias + start), k)
            else:
                intrinsics.wide_double(sums, floats(x + row * k), panel, floats(bias + start), k)
            _stored(floats(result + row * n + start), sums, n - start, wide)


@kernel
def _interval(feature: Any, x: float) -> int:
    """How many of a feature's thresholds lie below x, by bisection."""
    low, high, thresholds = 0, feature[0], floats(feature[1])
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if thresholds[middle] < x else (low, middle)
    return low


@kernel
def leaf_sums(n: int, result: Any, x: Any, table: int, scratch: int) -> None:
    """`operations.leaf_sums` for n rows.

    Rows in a run differ only in the last feature, along which the sum is a staircase. Each leaf
    that the other features leave in reach adds a step up and a step down.
    """
    header, row = integers(table), 0
    columns, count, words, leaves = header[0], header[1], header[2], floats(header[3])
    last = integers(table + 3 * count + 1)
    reach, stairs = integers(scratch), floats(scratch + words)
    while row < n:
        end, is_same = row + 1, True
        while end < n and is_same:
            for f in range(count - 1):
                is_same &= x[end * columns + f] == x[row * columns + f]
            end += is_same
        for i in range(words):
            reach[i] = -1
        for f in range(count - (end > row + 1)):
            feature = integers(table + 3 * f + 4)
            masks = integers(feature[2] + words * _interval(feature, x[row * columns + f]))
            for i in range(words):
                reach[i] &= masks[i]
        for i in range(last[0] + 2):
            stairs[i] = 0.0
        for i in range(words):
            bits = reach[i]
            while bits:
                leaf, bits = 3 * (64 * i + trailing_zeros(bits)), bits & (bits - 1)
                stairs[int(leaves[leaf + 1])] += leaves[leaf]
                stairs[int(leaves[leaf + 2])] -= leaves[leaf]
        for i in range(last[0]):
            stairs[i + 1] += stairs[i]
        for i in range(row, end):
            result[i] = stairs[_interval(last, x[i * columns + count - 1])]
        row = end


@kernel
def product(which: int, result: Any, a: Any, b: Any, table: int) -> None:
    """BLAS's product of two matrices, or with a vector. The table holds its other arguments."""
    t0, t1, t2, t3 = floats(table), floats(table + 1), floats(table + 2), floats(table + 3)
    t4, t5, t6, t7 = floats(table + 4), floats(table + 5), floats(table + 6), floats(table + 7)
    if which == op.VECTOR_PRODUCT:
        intrinsics.dgemv(t0, t1, t2, t3, a, t4, b, t5, t6, result, t7)
    else:
        intrinsics.dgemm(
            t0, t1, t2, t3, t4, t5, a, t6, b, t7, floats(table + 8), result, floats(table + 9)
        )


@kernel
def ufunc(row: Any, result: int, a: int, b: int, scratch: int) -> None:
    """Call one of NumPy's loops, of one operand or two. `operations` lays out the table."""
    table, arguments = integers(row[op.TABLE]), integers(scratch)
    last = table[3]
    arguments[0], arguments[1], arguments[last] = 8 * a, 8 * b, 8 * result
    arguments[3], arguments[4] = 8 * row[op.FIRST + op.STRIDE], 8 * row[op.SECOND + op.STRIDE]
    arguments[3 + last], arguments[6] = 8, row[op.LENGTH]
    pointers, strides, length = 8 * scratch, 8 * (scratch + 3), 8 * (scratch + 6)
    intrinsics.call_loop(table[0], table[1], pointers, length, strides, table[2])


@kernel
def _address(areas: Any, operand: int, outer: int, middle: int) -> int:
    columns = integers(operand)
    start = areas[columns[op.AREA]] + columns[op.OFFSET]
    return start + outer * columns[op.OUTER_STRIDE] + middle * columns[op.MIDDLE_STRIDE]


# Inlined before it is compiled, since Numba optimises all that a function calls once more.
@numba.njit(inline="always")
def _step(start: int, areas: Any, scratch: int) -> bool:
    """Carry out the instruction at an address. False if a requirement fails."""
    row, sound = integers(start), True
    which, n, table = row[op.KERNEL], row[op.LENGTH], row[op.TABLE]
    a_stride, b_stride = row[op.FIRST + op.STRIDE], row[op.SECOND + op.STRIDE]
    for outer in range(row[op.OUTER]):
        for middle in range(row[op.MIDDLE]):
            target = _address(areas, start + op.RESULT, outer, middle)
            first = _address(areas, start + op.FIRST, outer, middle)
            second = _address(areas, start + op.SECOND, outer, middle)
            result, a, b = floats(target), floats(first), floats(second)
            if which <= op.REQUIRE:
                if a_stride != 1:
                    a = gathered(n, floats(scratch), a, a_stride)
                if which == op.EXP_PLUS or (which <= op.MULTIPLY and b_stride == 0):
                    with_number(which, n, result, a, b[0])
                    continue
                if b_stride != 1:
                    b = gathered(n, floats(scratch + n), b, b_stride)
                sound &= elementwise(which, n, result, a, b)
            elif which == op.COPY:
                stride = row[op.RESULT + op.STRIDE]
                for i in range(n):
                    result[i * stride] = a[i * a_stride]
            elif which == op.UFUNC:
                ufunc(row, target, first, second, scratch)
            elif which == op.GATHER:
                for i in range(n):
                    result[i] = a[integers(table)[i]]
            elif which == op.SCATTER:
                scatter(n, result, a, integers(table))
            elif which == op.PIECEWISE:
                piecewise(n, target, first, a_stride, b, table, scratch)
            elif which == op.PANELS:
                panels(n, target, first, second, table, scratch)
            elif which == op.LEAF_SUMS:
                leaf_sums(n, result, a, table, second)
            elif which == op.SOLVE:
                solve(n, result, a, b, floats(scratch))
            else:
                product(which, result, a, b, table)
    return sound


@kernel
def _arithmetic(which: int, start: int, areas: Any) -> None:
    """Carry out an instruction on single numbers, of which a formula has hundreds."""
    a = floats(_address(areas, start + op.FIRST, 0, 0))[0]
    b = floats(_address(areas, start + op.SECOND, 0, 0))[0]
    result = floats(_address(areas, start + op.RESULT, 0, 0))
    if which == op.ADD:
        result[0] = a + b
    elif which == op.MULTIPLY:
        result[0] = a * b
    elif which == op.SUBTRACT:
        result[0] = a - b
    else:
        result[0] = a / b if which == op.DIVIDE else a


def _main_loop(sources: int) -> Callable[..., bool]:
    """The function to compile. Numba's cache tells its closures apart by their `sources`."""

    def run(code: int, inputs: bytes, blocks: int, result: Any) -> bool:
        """Run the code at an address for each block of rows. False if a requirement fails."""
        header = integers(code)
        # The table of areas comes first, and then the workspace, at the start of a cache line.
        memory = np.empty(16 + header[op.WORKSPACE_SIZE] + header[op.SCRATCH_SIZE])
        areas, workspace = integers(address_of(memory)), (address_of(memory) + 15) & -8
        areas[op.CONSTANTS], areas[op.WORKSPACE], areas[op.AXES] = 0, workspace, address_of(inputs)
        sound, last = True, code + header[op.COUNT] * op.WIDTH
        for block in range(blocks):
            areas[op.ROWS] = areas[op.AXES] + block * header[op.ROWS_PER_BLOCK]
            areas[op.RESULTS] = address_of(result) + block * header[op.RESULT_PER_BLOCK]
            start = code + (block > 0) * header[op.COUNT_ONCE] * op.WIDTH
            while start < last and sound:
                start += op.WIDTH
                which = integers(start)[op.KERNEL]
                if which >= op.SINGLE:
                    _arithmetic(which - op.SINGLE, start, areas)
                elif which != op.SKIP_IF_ZERO:
                    sound = _step(start, areas, workspace + header[op.WORKSPACE_SIZE])
                elif floats(workspace)[integers(start)[op.FIRST + op.OFFSET]] == 0:
                    start += integers(start)[op.LENGTH] * op.WIDTH
        memory[0] = sources  # Numba frees an array after its last use by name
        return sound

    return run


class _ChecksummedCache(caching.FunctionCache):
    """Numba's cache, which by itself would run damaged machine code. zlib adds a checksum."""

    class _impl_class(caching.CompileResultCacheImpl):
        def reduce(self, result: Any) -> bytes:
            return zlib.compress(serialize.dumps(super().reduce(result)), 1)

        def rebuild(self, context: Any, payload: bytes) -> Any:
            return super().rebuild(context, pickle.loads(zlib.decompress(payload)))

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:
            with suppress(OSError):
                self.flush()

    def save_overload(self, *arguments: Any) -> None:
        with suppress(Exception):
            super().save_overload(*arguments)


def compile_run() -> Callable[..., bool]:
    """The main loop in machine code, from Numba's cache if it is there and sound."""
    # By itself, the cache would notice a change in this file alone.
    text = "".join(inspect.getsource(module) for module in (op, elementary, intrinsics))
    run = numba.njit(_main_loop(zlib.crc32(text.encode())), nogil=True, no_cfunc_wrapper=True)
    with suppress(Exception):  # the cache only saves time, and there may be no folder for it
        run._cache = _ChecksummedCache(run.py_func)
    data = types.Bytes(types.uint8, 1, "C", readonly=True)
    return run.compile((types.int64, data, types.int64, types.float64[::1]))
