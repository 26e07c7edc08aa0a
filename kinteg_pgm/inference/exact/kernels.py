"""The compiled steps of a plan.

Forward, tables hold logarithms, and summing a variable out leaves its conditional
distribution behind. Backward, every step is reversed on probabilities, so each table
ends up holding its own marginal. Nothing is divided by a message, and nothing can
overflow.

Loops are written out, since Numba's array expressions allocate and compile slowly.
"""

import numpy as np

from ...core.runtime import bare_kernel, subroutine
from ...core.series import (
    LN2,
    exp_series,
    horner,
    log_series,
    root_half_bits,
    same_bits,
    split_log,
)

Array = np.ndarray

# A step relates a large table to a small one. It copies or adds the small one to the
# large, or it eliminates the large one's first axis and so makes the small.
COPY, ADD, ELIMINATE = range(3)

# The columns of a step. LARGE and SMALL are starts in the workspace. The last three are
# bounds in `axes`, whose rows are an axis of the large table and its stride in the
# small one. An elimination has its variable's number of states there instead.
STEP_COLUMNS = 7
KIND, LARGE, SMALL, SMALL_SIZE, OUTER_AXES, INNER_AXES, AXES_END = range(STEP_COLUMNS)
STATES = OUTER_AXES
LENGTH, STRIDE = range(2)

# The columns of a draw: a variable, its conditional's start, and bounds in `parents`.
DRAW_COLUMNS = 4
VARIABLE, CONDITIONAL, PARENTS, PARENTS_END = range(DRAW_COLUMNS)

CHUNK = 512  # columns eliminated at a time, so that they stay in the first cache

_IRREGULAR = -1  # in place of a stride, where a run's offsets are listed
_LOWEST = -1e300  # finite, so that a column of zeros does not give inf - inf

# For float64. Each series has the terms that it takes to reach its last digit.
_FRACTION_BITS = 52
_EXPONENT_BIAS = 1023
_UNDERFLOW = -708.0  # the exponential of less is subnormal
_EXP_SERIES = exp_series(13)
_LOG_SERIES = log_series(10)
_ROOT_HALF = root_half_bits(np.float64)


@bare_kernel
def forward(
    steps: Array,
    axes: Array,
    work: Array,
    offsets: Array,
    scratch: Array,
    maximise: bool,
) -> None:
    """Run the steps on logarithms."""
    for i in range(len(steps)):
        kind = steps[i, KIND]
        large = work[steps[i, LARGE] :]
        small = work[steps[i, SMALL] :]
        if kind == ELIMINATE:
            message = small[: steps[i, SMALL_SIZE]]
            eliminate(large, message, steps[i, STATES], scratch, maximise)
            continue
        runs, length, stride = _list_runs(steps[i], axes, offsets)
        for run in range(runs):
            target = large[run * length :]
            source = small[offsets[run] :]
            if kind == COPY:
                for k in range(length):
                    target[k] = 0.0
            if stride == 0:
                value = source[0]
                for k in range(length):
                    target[k] += value
            elif stride == 1:
                for k in range(length):
                    target[k] += source[k]
            else:
                inner = offsets[runs:]
                for k in range(length):
                    target[k] += source[inner[k]]


@bare_kernel
def backward(steps: Array, axes: Array, work: Array, offsets: Array) -> None:
    """Reverse the steps on probabilities."""
    for i in range(len(steps) - 1, -1, -1):
        large = work[steps[i, LARGE] :]
        small = work[steps[i, SMALL] :]
        size = steps[i, SMALL_SIZE]
        if steps[i, KIND] == ELIMINATE:
            # The conditional times the message's marginal is the joint.
            for state in range(steps[i, STATES]):
                row = large[state * size :]
                for k in range(size):
                    row[k] *= small[k]
            continue
        for k in range(size):
            small[k] = 0.0
        runs, length, stride = _list_runs(steps[i], axes, offsets)
        for run in range(runs):
            source = large[run * length :]
            target = small[offsets[run] :]
            if stride == 0:
                total = 0.0
                for k in range(length):
                    total += source[k]
                target[0] += total
            elif stride == 1:
                for k in range(length):
                    target[k] += source[k]
            else:
                inner = offsets[runs:]
                for k in range(length):
                    target[inner[k]] += source[k]


@bare_kernel
def eliminate(
    table: Array, message: Array, states: int, totals: Array, maximise: bool
) -> None:
    """Sum out the first axis, and leave its conditional in the table.

    With `maximise`, the conditional is 1 at the first best state. `totals` is scratch.
    """
    size = len(message)
    for first in range(0, size, CHUNK):
        length = min(CHUNK, size - first)
        top = message[first:]
        for k in range(length):
            top[k] = _LOWEST
            totals[k] = 0.0
        for state in range(states):
            row = table[state * size + first :]
            for k in range(length):
                top[k] = row[k] if row[k] > top[k] else top[k]
        for state in range(states):
            row = table[state * size + first :]
            if maximise:
                for k in range(length):
                    is_first_best = (row[k] == top[k]) & (totals[k] == 0)
                    row[k] = 1.0 if is_first_best else 0.0
                    totals[k] += row[k]
            else:
                for k in range(length):
                    row[k] = _exp(row[k] - top[k])
                    totals[k] += row[k]
        scales = totals
        for k in range(length):
            top[k] += _log(totals[k])
            scales[k] = 1 / totals[k] if totals[k] > 0 else 0.0
        for state in range(states):
            row = table[state * size + first :]
            for k in range(length):
                row[k] *= scales[k]


@bare_kernel
def accumulate(draws: Array, parents: Array, cards: Array, work: Array) -> None:
    """Turn the conditionals of some draws into running sums over their states."""
    for i in range(len(draws)):
        size = 1
        for u in parents[draws[i, PARENTS] : draws[i, PARENTS_END]]:
            size *= cards[u]
        start = draws[i, CONDITIONAL]
        for state in range(1, cards[draws[i, VARIABLE]]):
            row = work[start + state * size :]
            before = work[start + (state - 1) * size :]
            for k in range(size):
                row[k] += before[k]


@bare_kernel
def draw(
    draws: Array,
    parents: Array,
    cards: Array,
    work: Array,
    uniforms: Array,
    cells: Array,
    rows: Array,
) -> None:
    """Draw variables from their running sums, each given its parents in `rows`."""
    for i in range(len(draws)):
        size = 1
        for row in range(len(cells)):
            cells[row] = 0
        for u in parents[draws[i, PARENTS] : draws[i, PARENTS_END]]:
            card = cards[u]
            column = rows[u]
            for row in range(len(cells)):
                cells[row] = cells[row] * card + column[row]
            size *= card
        v = draws[i, VARIABLE]
        sums = work[draws[i, CONDITIONAL] :]
        pick(sums, cards[v], size, cells, uniforms[i], rows[v])


@bare_kernel
def pick(
    sums: Array, states: int, size: int, cells: Array, uniforms: Array, drawn: Array
) -> None:
    """For each row, a state by bisection in column `cells[row]` of the running sums.

    A zero is never drawn.
    """
    for row in range(len(cells)):
        cell = cells[row]
        threshold = uniforms[row] * sums[(states - 1) * size + cell]
        chosen = 0
        span = states
        while span > 1:
            half = span >> 1
            below = sums[(chosen + half - 1) * size + cell]
            chosen += half if below <= threshold else 0
            span -= half
        drawn[row] = chosen


@bare_kernel
def log_outer(sums: Array, left: Array, right: Array, out: Array) -> None:
    """The logarithm of sums whose rows and columns were scaled by these logarithms."""
    for a in range(len(left)):
        for b in range(len(right)):
            out[a, b] = _log(sums[a, b]) + left[a] + right[b]


@bare_kernel
def add_columns(left: Array, a: Array, right: Array, b: Array, out: Array) -> None:
    """Set `out` to `left[:, a] + right[:, b]`."""
    for c in range(len(out)):
        row = out[c]
        left_row = left[c]
        right_row = right[c]
        for k in range(len(row)):
            row[k] = left_row[np.uint64(a[k])] + right_row[np.uint64(b[k])]


@bare_kernel
def scatter_columns(shares: Array, mass: Array, columns: Array, out: Array) -> None:
    """Add `shares * mass` to `out[:, columns]`, where columns may repeat."""
    for c in range(len(out)):
        row = out[c]
        for k in range(len(columns)):
            row[np.uint64(columns[k])] += shares[c, k] * mass[k]


@bare_kernel
def max_product(left: Array, right: Array, out: Array) -> None:
    """Raise `out[a, b]` to the largest `left[c, a] + right[c, b]`."""
    for c in range(len(right)):
        for a in range(out.shape[0]):
            value = left[c, a]
            if value == -np.inf:
                continue
            best = out[a]
            row = right[c]
            for b in range(len(best)):
                total = value + row[b]
                best[b] = total if total > best[b] else best[b]


@subroutine
def _list_runs(step: Array, axes: Array, offsets: Array) -> tuple[int, int, int]:
    """Cut the large table into runs. Gives their number, length and stride.

    `offsets` gets each run's start in the small table and then, if the stride is
    irregular, the offsets within a run.
    """
    runs = _list_offsets(axes[step[OUTER_AXES] : step[INNER_AXES]], offsets)
    inner = axes[step[INNER_AXES] : step[AXES_END]]
    if len(inner) == 1 and inner[0, STRIDE] <= 1:
        return runs, inner[0, LENGTH], inner[0, STRIDE]
    return runs, _list_offsets(inner, offsets[runs:]), _IRREGULAR


@bare_kernel
def exponentiate_rows(
    logs: Array, columns: Array, out: Array, tops: Array, sums: Array
) -> None:
    """Each row of `logs + columns`, less its largest. Also gives that, and its sum."""
    for i in range(len(logs)):
        source = logs[i]
        row = out[i]
        top = _LOWEST
        for j in range(len(row)):
            row[j] = source[j] + columns[j]
            top = row[j] if row[j] > top else top
        total = 0.0
        for j in range(len(row)):
            row[j] = _exp(row[j] - top)
            total += row[j]
        tops[i] = top
        sums[i] = total


@bare_kernel
def take_logs(values: Array) -> None:
    """In place. Without AVX-512, NumPy takes three times as long."""
    for i in range(len(values)):
        values[i] = _log(values[i])


@subroutine
def _list_offsets(axes: Array, offsets: Array) -> int:
    """List the offset of each joint state of some axes. Gives their number."""
    offsets[0] = 0
    size = 1
    for axis in range(len(axes) - 1, -1, -1):
        for state in range(1, axes[axis, LENGTH]):
            block = offsets[state * size :]
            shift = state * axes[axis, STRIDE]
            for k in range(size):
                block[k] = offsets[k] + shift
        size *= axes[axis, LENGTH]
    return size


@subroutine
def _exp(x: float) -> float:
    """For x <= 0."""
    clipped = x if x > _UNDERFLOW else _UNDERFLOW
    power = np.rint(clipped / LN2)
    value = horner(clipped - power * LN2, _EXP_SERIES)
    # By way of int32, since AVX2 has no conversions between float64 and int64.
    exponent = np.int64(np.int32(power)) + _EXPONENT_BIAS
    return value * same_bits(exponent << _FRACTION_BITS) if x > _UNDERFLOW else 0.0


@subroutine
def _log(x: float) -> float:
    power, rest = split_log(x, _FRACTION_BITS, _ROOT_HALF, _LOG_SERIES)
    return rest + np.int32(power) * LN2 if x > 0 else -np.inf
