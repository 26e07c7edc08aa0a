"""One zone's totals and their curvature, at its multipliers."""

import math
from typing import NamedTuple

import numpy as np

from ...core.lanes import SHORT, aligned, load_short, store
from ...core.runtime import bare_kernel, routine, subroutine
from .kinds import Kinds, Patterns, Sample

Array = np.ndarray

# No fit has so large a ratio. Beyond it ratios grow linearly, so that one step of
# Newton's method undoes any overshoot.
_STEEPEST_LOGIT = 30.0
_STEEPEST = math.exp(_STEEPEST_LOGIT)
_LEAST_LOGIT = -60.0  # a smaller ratio is 0, which saves its exponential
_SAFE_LOGIT = 600.0  # whose exponential does not overflow


class Side(NamedTuple):
    """For each pattern of one half."""

    logits: Array
    factors: Array
    sums: Array


class Work(NamedTuple):
    """One thread's scratch arrays."""

    left: Side
    right: Side
    slopes: Array
    """Each kind's weight, or 0 if it is at a bound."""
    row: Array


def work_for(kinds: Kinds, width: int) -> Work:
    left = Side(*np.empty((3, len(kinds.left.starts))))
    right = Side(*np.empty((3, len(kinds.right.starts))))
    return Work(left, right, np.empty(len(kinds.masses)), padded_rows(1, width)[0])


def padded_rows(count: int, width: int) -> Array:
    """Whole vectors, so that a loop along a row has no slow remainder."""
    return aligned((count, width + -width % SHORT), np.float64)


@routine
def prepare(kinds: Kinds, pool: int, multipliers: Array, work: Work) -> bool:
    """Find the patterns' logits. If True, a ratio is the product of two factors."""
    top = _logits(kinds.left, pool, multipliers, work.left.logits)
    if top + _logits(kinds.right, pool, multipliers, work.right.logits) > _SAFE_LOGIT:
        return False
    _factors(kinds.left, pool, -top, work.left)
    _factors(kinds.right, pool, top, work.right)
    return True


@subroutine
def ratio_of(
    kinds: Kinds, work: Work, is_product: bool, left: int, right: int
) -> tuple[float, float]:
    """A kind's new weight over its old one, and the derivative by its logit."""
    if is_product:
        ratio = work.left.factors[left] * work.right.factors[right]
    else:
        logit = work.left.logits[left] + work.right.logits[right]
        ratio = math.exp(min(logit, _SAFE_LOGIT)) if logit > _LEAST_LOGIT else 0.0
    slope = ratio
    if ratio > _STEEPEST:
        logit = work.left.logits[left] + work.right.logits[right]
        ratio = _STEEPEST * (1 + logit - _STEEPEST_LOGIT)
        slope = _STEEPEST
    bounded = min(max(ratio, kinds.low), kinds.high)
    return bounded, slope if bounded == ratio else 0.0


@routine
def weigh(
    kinds: Kinds, pool: int, scale: float, multipliers: Array, work: Work, totals: Array
) -> None:
    """The totals of the columns, where the old weights count `scale` times."""
    is_product = prepare(kinds, pool, multipliers, work)
    right_sums = work.right.sums
    right_sums[kinds.right.pools[pool] : kinds.right.pools[pool + 1]] = 0
    for left in range(kinds.left.pools[pool], kinds.left.pools[pool + 1]):
        total = 0.0
        for kind in range(kinds.starts[left], kinds.starts[left + 1]):
            right = kinds.partners[kind]
            ratio, slope = ratio_of(kinds, work, is_product, left, right)
            mass = scale * kinds.masses[kind]
            work.slopes[kind] = mass * slope
            total += mass * ratio
            right_sums[right] += mass * ratio
        work.left.sums[left] = total
    totals[:] = 0
    _add_totals(kinds.left, pool, work.left.sums, totals)
    _add_totals(kinds.right, pool, right_sums, totals)


@routine
def curvature(kinds: Kinds, pool: int, work: Work, hessian: Array) -> None:
    """The derivatives of the totals that `weigh` found last, in `padded_rows`."""
    left_half = kinds.left
    right_half = kinds.right
    right_sums = work.right.sums
    right_sums[right_half.pools[pool] : right_half.pools[pool + 1]] = 0
    hessian[:] = 0
    row = work.row
    for left in range(left_half.pools[pool], left_half.pools[pool + 1]):
        total = 0.0
        row[:] = 0
        for kind in range(kinds.starts[left], kinds.starts[left + 1]):
            slope = work.slopes[kind]
            if slope > 0:
                total += slope
                right_sums[kinds.partners[kind]] += slope
                add_pattern(right_half, kinds.partners[kind], slope, row)
        if total > 0:
            # Adding the transpose below doubles each half's block with itself.
            add_pattern(left_half, left, total / 2, row)
            for entry in range(left_half.starts[left], left_half.starts[left + 1]):
                line = hessian[left_half.columns[entry]]
                for first in range(0, len(row), SHORT):
                    term = left_half.values[entry] * load_short(row, first)
                    store(line, first, load_short(line, first) + term)
    for right in range(right_half.pools[pool], right_half.pools[pool + 1]):
        if right_sums[right] > 0:
            _add_half_square(right_half, right, right_sums[right], hessian)
    for i in range(len(hessian)):
        for j in range(i + 1):
            hessian[i, j] = hessian[j, i] = hessian[i, j] + hessian[j, i]


@bare_kernel
def weigh_zones(
    kinds: Kinds,
    pools: Array,
    scales: Array,
    multipliers: Array,
    work: Work,
    totals: Array,
) -> None:
    for zone in range(len(pools)):
        weigh(kinds, pools[zone], scales[zone], multipliers[zone], work, totals[zone])


@routine
def find_ratios(
    sample: Sample, records: Array, multipliers: Array, work: Work, ratios: Array
) -> None:
    """The ratios of some records of one pool."""
    kinds = sample.kinds
    is_product = prepare(kinds, sample.pools[records[0]], multipliers, work)
    for i, record in enumerate(records):
        left = sample.lefts[record]
        ratios[i] = ratio_of(kinds, work, is_product, left, sample.rights[record])[0]


@subroutine
def add_multiple(source: Array, factor: float, target: Array) -> None:
    for i in range(len(source)):
        target[i] += factor * source[i]


@routine
def _logits(patterns: Patterns, pool: int, multipliers: Array, logits: Array) -> float:
    """Returns the greatest, or 0 if all are excluded."""
    top = -np.inf
    for pattern in range(patterns.pools[pool], patterns.pools[pool + 1]):
        logit = 0.0
        for entry in range(patterns.starts[pattern], patterns.starts[pattern + 1]):
            logit += patterns.values[entry] * multipliers[patterns.columns[entry]]
        logits[pattern] = logit
        top = max(top, logit)
    return top if top > -np.inf else 0.0


@routine
def _factors(patterns: Patterns, pool: int, shift: float, side: Side) -> None:
    for pattern in range(patterns.pools[pool], patterns.pools[pool + 1]):
        side.factors[pattern] = math.exp(side.logits[pattern] + shift)


@routine
def _add_totals(patterns: Patterns, pool: int, sums: Array, totals: Array) -> None:
    for pattern in range(patterns.pools[pool], patterns.pools[pool + 1]):
        add_pattern(patterns, pattern, sums[pattern], totals)


@subroutine
def add_pattern(patterns: Patterns, pattern: int, factor: float, row: Array) -> None:
    for entry in range(patterns.starts[pattern], patterns.starts[pattern + 1]):
        row[patterns.columns[entry]] += factor * patterns.values[entry]


@subroutine
def _add_half_square(
    patterns: Patterns, pattern: int, factor: float, hessian: Array
) -> None:
    """The lower triangle of a pattern's outer product, with half its diagonal."""
    first = patterns.starts[pattern]
    for entry in range(first, patterns.starts[pattern + 1]):
        column = patterns.columns[entry]
        value = factor * patterns.values[entry]
        for other in range(first, entry):
            hessian[column, patterns.columns[other]] += value * patterns.values[other]
        hessian[column, column] += value * patterns.values[entry] / 2
