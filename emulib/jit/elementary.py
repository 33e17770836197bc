"""exp and log for the compiled kernels, good to two units in the last place.

The C library's take one number at a time. These have no call and no branch, so that Numba turns a
loop over them into vector instructions, which is four times as fast.
"""

import math
from typing import Any

import numba
import numpy as np

kernel = numba.njit(
    fastmath={"contract"},
    error_model="numpy",
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    no_rewrites=True,
)
"""Compiles a function that only other compiled ones call, as quickly as Numba can."""

_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
"""Their sum is ln 2, and the first has few enough digits to be multiplied exactly."""
_MANTISSA_BITS, _BIAS = 52, 1023
_ROUNDER = 1.5 * 2.0**_MANTISSA_BITS
"""Adding it rounds to a whole number, which then stands in the lowest bits."""
_ROUNDER_BITS, _ONE_BITS, _SQRT_HALF_BITS = np.array([_ROUNDER, 1, 0.5**0.5]).view(int).tolist()
_LARGEST_EXPONENT, _SMALLEST_NORMAL = 708.0, 2.0**-1022
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / (2 * power + 1) for power in range(10))


@kernel
def exp_plus(n: int, result: Any, a: Any, offset: float) -> None:
    """exp(a) + offset, from exp(x) = 2^m exp(r), with m whole and r within ln(2) / 2 of zero."""
    c, usual = _EXP_SERIES, 0
    for i in range(n):
        x = a[i]
        rounded = np.float64(x * (1 / math.log(2)) + _ROUNDER)
        m = rounded - _ROUNDER
        r = x - m * _LN2_HIGH - m * _LN2_LOW
        # Odd and even terms apart, so that the processor works on both at once.
        s = r * r
        even = c[2] + s * (c[4] + s * (c[6] + s * (c[8] + s * (c[10] + s * c[12]))))
        odd = c[3] + s * (c[5] + s * (c[7] + s * (c[9] + s * (c[11] + s * c[13]))))
        scale = np.int64((rounded.view(np.int64) + _BIAS) << _MANTISSA_BITS).view(np.float64)
        result[i] = (scale + offset) + scale * (r + s * (even + r * odd))
        usual += abs(x) < _LARGEST_EXPONENT
    for i in range(n if usual < n else 0):
        if not abs(a[i]) < _LARGEST_EXPONENT:
            result[i] = np.exp(a[i]) + offset


@kernel
def log(n: int, result: Any, a: Any) -> None:
    """m ln(2) + 2 atanh((r - 1) / (r + 1)), for x = 2^m r with r within a factor sqrt(2) of 1."""
    c, usual = _ATANH_SERIES, 0
    for i in range(n):
        x: Any = np.float64(a[i])
        bits = x.view(np.int64)
        biased = ((bits + (_ONE_BITS - _SQRT_HALF_BITS)) >> _MANTISSA_BITS) & 0xFFF
        r = np.int64(bits + _ONE_BITS - (biased << _MANTISSA_BITS)).view(np.float64)
        m = np.int64(biased + _ROUNDER_BITS).view(np.float64) - (_ROUNDER + _BIAS)
        t = (r - 1) / (r + 1)
        s = t * t
        q = s * s
        even = c[2] + q * (c[4] + q * (c[6] + q * c[8]))
        odd = c[1] + q * (c[3] + q * (c[5] + q * (c[7] + q * c[9])))
        result[i] = m * math.log(2) + t * (2 + s * odd + q * even)
        usual += (x >= _SMALLEST_NORMAL) & (x < np.inf)
    for i in range(n if usual < n else 0):
        if not _SMALLEST_NORMAL <= a[i] < np.inf:
            result[i] = np.log(a[i])
