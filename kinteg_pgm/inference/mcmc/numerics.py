"""Exponentials, logarithms and random numbers, for all lanes at once in float32."""

from typing import Any

import numpy as np

from ...core.lanes import (
    LANES,
    SHORT,
    floats,
    joined,
    load_short,
    maximum,
    shorts,
    store,
    where,
)
from ...core.runtime import subroutine
from ...core.series import (
    LN2,
    exp_series,
    horner,
    log_series,
    root_half_bits,
    same_bits,
    split_log,
)

# Each series has the terms that it takes to reach float32's last digits.
_FRACTION_BITS = 23
_UNDERFLOW = -87.0  # the exponential of less is subnormal
_EXP_SERIES = exp_series(7)
_LOG_SERIES = log_series(4)
_ROOT_HALF = root_half_bits(np.float32)
# Adding this leaves the nearest integer in a float's lowest bits.
_ROUNDER = 1.5 * 2**_FRACTION_BITS

_SPARE_BITS = 32 - _FRACTION_BITS  # the lowest of a random word, which are its weakest
_SPACING = 2.0**-_FRACTION_BITS  # of the uniform draws


@subroutine
def exp(x: Any) -> Any:
    """For x <= 0. It is exactly 0 where it would underflow."""
    a, b, c, d = shorts(x)
    return joined((_exp(a), _exp(b), _exp(c), _exp(d)))


@subroutine
def _exp(x: Any) -> Any:
    clipped = maximum(x, _UNDERFLOW)
    rounded = clipped * (1 / LN2) + _ROUNDER
    power = rounded - _ROUNDER
    value = horner(clipped - power * LN2, _EXP_SERIES)
    # Adding to the exponent's bits multiplies by 2^power.
    bits = same_bits(value) + (same_bits(rounded) << _FRACTION_BITS)
    return where(x > _UNDERFLOW, same_bits(bits), 0.0)


@subroutine
def log(x: Any) -> Any:
    """For x >= 1."""
    power, rest = split_log(x, _FRACTION_BITS, _ROOT_HALF, _LOG_SERIES)
    return rest + floats(power) * LN2


def seed_generators(rng: np.random.Generator) -> np.ndarray:
    """The four words of state for each lane's generator."""
    return rng.integers(-(2**31), 2**31, (4, LANES), np.int32)


@subroutine
def uniform(generators: np.ndarray) -> Any:
    """A draw from (0, 1) in each lane, from a generator of its own.

    That is Blackman and Vigna's xoshiro128+, and the shifts are theirs.
    """
    first = _bits(generators, 0)
    second = _bits(generators, SHORT)
    third = _bits(generators, 2 * SHORT)
    fourth = _bits(generators, 3 * SHORT)
    bits = joined((first, second, third, fourth))
    return (floats(bits >> _SPARE_BITS) + 0.5) * _SPACING


@subroutine
def _bits(generators: np.ndarray, lane: int) -> Any:
    """The next words of a short vector's generators, from that lane on."""
    a = load_short(generators, lane)
    b = load_short(generators, lane + LANES)
    c = load_short(generators, lane + 2 * LANES)
    d = load_short(generators, lane + 3 * LANES)
    bits = a + d
    c ^= a
    d ^= b
    store(generators, lane, a ^ d)
    store(generators, lane + LANES, b ^ c)
    store(generators, lane + 2 * LANES, c ^ (b << 9))
    store(generators, lane + 3 * LANES, (d << 11) | (d >> 21))
    return bits
