"""exp and log for the compiled kernels, good to two units in the last place.

The C library's take one number at a time. These have no call and no branch, so that Numba turns a
loop over them into vector instructions, which is four times as fast.
"""

import math

import numba
import numpy as np

kernel = numba.njit(
    fastmath={"contract"},
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)
"""Compiles a function that only other compiled ones call."""

_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
"""Their sum is ln 2, and the first has few enough digits to be multiplied exactly."""
_ROUNDER = 1.5 * 2.0**52
"""Adding it rounds to a whole number, which then stands in the lowest bits."""
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_SQRT_HALF_BITS = int(np.sqrt(np.float64(0.5)).view(np.int64))
_MANTISSA_BITS, _BIAS = 52, 1023
_LEAST, _MOST = -708.0, 709.4
_TINY = 2.0**-1022
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / (2 * power + 1) for power in range(10))


@kernel
def exp_minus(x: float, offset: float) -> float:
    """exp(x) - offset, from exp(x) = 2^n exp(r), with n whole and r within ln(2) / 2 of zero."""
    rounded = np.float64(x * (1 / math.log(2)) + _ROUNDER)
    n = rounded - _ROUNDER
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    # Odd and even terms apart, so that the processor works on both at once.
    c, s = _EXP_SERIES, r * r
    even = c[2] + s * (c[4] + s * (c[6] + s * (c[8] + s * (c[10] + s * c[12]))))
    odd = c[3] + s * (c[5] + s * (c[7] + s * (c[9] + s * (c[11] + s * c[13]))))
    scale = np.int64((rounded.view(np.int64) + _BIAS) << _MANTISSA_BITS).view(np.float64)
    result = (scale - offset) + scale * (r + s * (even + r * odd))
    result = 0.0 - offset if x < _LEAST else result
    return np.inf if x > _MOST else result


@kernel
def log(x: float) -> float:
    """n ln(2) + 2 atanh((m - 1) / (m + 1)), for x = 2^n m with m within a factor sqrt(2) of 1."""
    subnormal = x < _TINY
    bits = np.float64(x * 2.0**_MANTISSA_BITS if subnormal else x).view(np.int64)
    whole = (bits - _SQRT_HALF_BITS) >> _MANTISSA_BITS
    m = np.int64(bits - (whole << _MANTISSA_BITS)).view(np.float64)
    n = np.int64(whole + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    n = n - _MANTISSA_BITS if subnormal else n
    t = (m - 1) / (m + 1)
    c, s = _ATANH_SERIES, t * t
    q = s * s
    even = c[2] + q * (c[4] + q * (c[6] + q * c[8]))
    odd = c[1] + q * (c[3] + q * (c[5] + q * (c[7] + q * c[9])))
    result = n * _LN2_HIGH + (2 * t + (t * (s * odd + q * even) + n * _LN2_LOW))
    result = result if x < np.inf else x
    result = -np.inf if x == 0 else result
    return np.nan if x < 0 else result
