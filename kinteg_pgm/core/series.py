"""The series for exp and log, on a float or on a vector of lanes.

Calls to the C library would keep LLVM from vectorising a loop, so both engines sum
these series instead, each to its own precision. Coefficients run from the highest power
down.
"""

import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .runtime import subroutine

LN2 = math.log(2)

_SAME_WIDTH = {
    types.float64: types.int64,
    types.int64: types.float64,
    types.float32: types.int32,
    types.int32: types.float32,
}


def exp_series(terms: int) -> tuple[float, ...]:
    """Taylor's series of exp(r), for the |r| <= ln(2) / 2 that a power of 2 leaves."""
    return tuple(1 / math.factorial(k) for k in reversed(range(terms)))


def log_series(terms: int) -> tuple[float, ...]:
    """The series in r^2 of log((1 + r) / (1 - r)) / r, which `split_log` sums."""
    return tuple(2 / (2 * k + 1) for k in reversed(range(terms)))


def root_half_bits(dtype: type) -> int:
    """The bits of sqrt(1/2) in a float type."""
    root_half: np.ndarray = np.array(math.sqrt(0.5), dtype)
    return int(root_half.view(f"i{root_half.itemsize}"))


@subroutine
def split_log(
    x: Any, fraction_bits: int, root_half: int, series: tuple[float, ...]
) -> tuple[Any, Any]:
    """Write x as 2^power * mantissa. Gives the power and the mantissa's logarithm.

    The mantissa is between sqrt(1/2) and sqrt(2), where the series converges fastest.
    """
    power = (same_bits(x) - root_half) >> fraction_bits
    mantissa = same_bits(same_bits(x) - (power << fraction_bits))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return power, horner(ratio * ratio, series) * ratio


def _horner(typing: Any, x: Any, coefficients: Any) -> Any:
    """A polynomial at x. The loop runs while compiling, so the code has none."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        multiply = context.get_function(operator.mul, x(x, x))
        scale = context.get_function(operator.mul, x(x, types.float64))
        add = context.get_function(operator.add, x(x, types.float64))
        point = arguments[0]
        leading, *middle, constant = cgutils.unpack_tuple(builder, arguments[1])
        value = scale(builder, [point, leading])
        for coefficient in middle:
            value = add(builder, [value, coefficient])
            value = multiply(builder, [value, point])
        return add(builder, [value, constant])

    return x(x, coefficients), emit


def _same_bits(typing: Any, value: Any) -> Any:
    """A float's bits as an integer, or the reverse."""
    if isinstance(value, types.Number):
        result = _SAME_WIDTH[value]
    else:
        result = value.with_dtype(_SAME_WIDTH[value.dtype])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), emit


horner: Any = intrinsic(_horner)
same_bits: Any = intrinsic(_same_bits)
