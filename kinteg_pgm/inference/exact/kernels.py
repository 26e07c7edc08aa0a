"""The compiled steps of a plan.

Forward, tables hold logarithms, and summing a variable out leaves its conditional distribution behind.
Backward, every step is reversed on probabilities, so each table ends up holding its own marginal. Nothing
is divided by a message, and nothing can overflow.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from ...core.runtime import bare_kernel, subroutine

Array = np.ndarray

# A step is a row: kind, the large table's start, the small table's start and size, and then
# for COPY and ADD: three bounds in `axes` (outer axes, inner axes); for ELIMINATE: the number of states.
COPY, ADD, ELIMINATE = range(3)
RUN = 16  # an inner axis this long is worth a loop of its own
CHUNK = 512

_EXP_TERMS = tuple(1 / math.factorial(k) for k in range(12, -1, -1))
_LOG_TERMS = tuple(2 / (2 * k + 1) for k in range(9, -1, -1))
_LN2 = math.log(2)
_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@bare_kernel
def forward(
    steps: Array,
    axes: Array,
    work: Array,
    offsets: Array,
    scratch: Array,
    maximise: bool,
) -> None:
    for i in range(len(steps)):
        kind, large, small = steps[i, 0], work[steps[i, 1] :], work[steps[i, 2] :]
        if kind == ELIMINATE:
            eliminate(large, small[: steps[i, 3]], steps[i, 4], scratch, maximise)
            continue
        outer, length, stride = _offsets(steps[i], axes, offsets)
        for j in range(outer):
            to, of = large[j * length :], small[offsets[j] :]
            if kind == COPY:
                for k in range(length):
                    to[k] = 0.0
            if stride == 0:
                value = of[0]
                for k in range(length):
                    to[k] += value
            elif stride == 1:
                for k in range(length):
                    to[k] += of[k]
            else:
                inner = offsets[outer:]
                for k in range(length):
                    to[k] += of[inner[k]]


@bare_kernel
def backward(steps: Array, axes: Array, work: Array, offsets: Array) -> None:
    for i in range(len(steps) - 1, -1, -1):
        large, small, size = work[steps[i, 1] :], work[steps[i, 2] :], steps[i, 3]
        if steps[i, 0] == ELIMINATE:
            for state in range(steps[i, 4]):
                row = large[state * size :]
                for k in range(size):
                    row[k] *= small[k]
            continue
        for k in range(size):
            small[k] = 0.0
        outer, length, stride = _offsets(steps[i], axes, offsets)
        for j in range(outer):
            of, to = large[j * length :], small[offsets[j] :]
            if stride == 0:
                total = 0.0
                for k in range(length):
                    total += of[k]
                to[0] += total
            elif stride == 1:
                for k in range(length):
                    to[k] += of[k]
            else:
                inner = offsets[outer:]
                for k in range(length):
                    to[inner[k]] += of[k]


@bare_kernel
def eliminate(
    table: Array, message: Array, states: int, scratch: Array, maximise: bool
) -> None:
    """Sum out the first axis. The table becomes its conditional; with `maximise`, 1 at each best state."""
    size = len(message)
    for first in range(0, size, CHUNK):
        top, length = message[first:], min(CHUNK, size - first)
        for k in range(length):
            top[k], scratch[k] = -1e300, 0.0
        for state in range(states):
            row = table[state * size + first :]
            for k in range(length):
                top[k] = row[k] if row[k] > top[k] else top[k]
        for state in range(states):
            row = table[state * size + first :]
            if maximise:
                for k in range(length):
                    row[k] = 1.0 if (row[k] == top[k]) & (scratch[k] == 0) else 0.0
                    scratch[k] += row[k]
            else:
                for k in range(length):
                    row[k] = _exp(row[k] - top[k])
                    scratch[k] += row[k]
        for k in range(length):
            top[k] += _log(scratch[k])
            scratch[k] = 1 / scratch[k] if scratch[k] > 0 else 0.0
        for state in range(states):
            row = table[state * size + first :]
            for k in range(length):
                row[k] *= scratch[k]


@bare_kernel
def draw(
    steps: Array,
    given: Array,
    cards: Array,
    work: Array,
    uniforms: Array,
    cells: Array,
    rows: Array,
) -> None:
    """Draw variables from running sums. A step is: variable, table's start, two bounds in `given`."""
    for i in range(len(steps)):
        v, size = steps[i, 0], 1
        for r in range(len(cells)):
            cells[r] = 0
        for u in given[steps[i, 2] : steps[i, 3]]:
            card, column = cards[u], rows[u]
            for r in range(len(cells)):
                cells[r] = cells[r] * card + column[r]
            size *= card
        pick(work[steps[i, 1] :], cards[v], size, cells, uniforms[i], rows[v])


@bare_kernel
def accumulate(steps: Array, given: Array, cards: Array, work: Array) -> None:
    """Turn the conditionals of `draw`'s steps into running sums."""
    for i in range(len(steps)):
        size = 1
        for u in given[steps[i, 2] : steps[i, 3]]:
            size *= cards[u]
        for state in range(1, cards[steps[i, 0]]):
            row, before = (
                work[steps[i, 1] + state * size :],
                work[steps[i, 1] + (state - 1) * size :],
            )
            for k in range(size):
                row[k] += before[k]


@bare_kernel
def pick(
    sums: Array, states: int, size: int, cells: Array, uniforms: Array, drawn: Array
) -> None:
    """For each row, a state by bisection in the column `cells[row]` of running sums. A zero is never drawn."""
    for r in range(len(cells)):
        threshold, chosen, span = (
            uniforms[r] * sums[(states - 1) * size + cells[r]],
            0,
            states,
        )
        while span > 1:
            half = span >> 1
            chosen += (
                half if sums[(chosen + half - 1) * size + cells[r]] <= threshold else 0
            )
            span -= half
        drawn[r] = chosen


@bare_kernel
def log_outer(sums: Array, left: Array, right: Array, out: Array) -> None:
    for a in range(len(left)):
        for b in range(len(right)):
            out[a, b] = _log(sums[a, b]) + left[a] + right[b]


@bare_kernel
def max_product(left: Array, right: Array, out: Array) -> None:
    """Raise `out[a, b]` to the largest `left[c, a] + right[c, b]`."""
    for c in range(len(right)):
        for a in range(out.shape[0]):
            value, row, other = left[c, a], out[a], right[c]
            for b in range(len(row) if value > -np.inf else 0):
                row[b] = value + other[b] if value + other[b] > row[b] else row[b]


@subroutine
def _offsets(step: Array, axes: Array, offsets: Array) -> tuple[int, int, int]:
    """List where each run of the large table starts in the small one, and then the offsets within a run."""
    outer = _list_offsets(axes[step[4] : step[5]], offsets)
    inner = axes[step[5] : step[6]]
    if len(inner) == 1 and inner[0, 1] <= 1:
        return outer, inner[0, 0], inner[0, 1]
    return outer, _list_offsets(inner, offsets[outer:]), -1


@subroutine
def _list_offsets(axes: Array, offsets: Array) -> int:
    offsets[0], size = 0, 1
    for axis in range(len(axes) - 1, -1, -1):
        for state in range(1, axes[axis, 0]):
            block, shift = offsets[state * size :], state * axes[axis, 1]
            for k in range(size):
                block[k] = offsets[k] + shift
        size *= axes[axis, 0]
    return size


# The C library's exp and log would keep LLVM from vectorising the loops above.


@subroutine
def _exp(x: float) -> float:
    """For x <= 0."""
    clipped = x if x > -708.0 else -708.0
    power = np.rint(clipped / _LN2)
    rest, value = clipped - power * _LN2, 0.0
    for term in _EXP_TERMS:
        value = value * rest + term
    return (
        value * _same_bits((np.int64(np.int32(power)) + 1023) << 52)
        if x > -708.0
        else 0.0
    )


@subroutine
def _log(x: float) -> float:
    power = (_same_bits(x) - _ROOT_HALF) >> 52
    mantissa = _same_bits(_same_bits(x) - (power << 52))
    ratio, value = (mantissa - 1) / (mantissa + 1), 0.0
    for term in _LOG_TERMS:
        value = value * (ratio * ratio) + term
    return value * ratio + np.int32(power) * _LN2 if x > 0 else -np.inf


def _bit_cast(typing: Any, value: Any) -> Any:
    """A float64 as an int64, or the reverse."""
    other = types.int64 if value == types.float64 else types.float64
    return other(value), lambda context, builder, _, args: builder.bitcast(
        args[0], context.get_value_type(other)
    )


_same_bits: Any = intrinsic(_bit_cast)
