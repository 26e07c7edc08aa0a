"""The servo, which steers a realisation to the image's transition probabilities.

A few near neighbours cannot hold the transitions at longer lags. So the pairs drawn
along each axis are counted, and each draw is tilted towards those that are short.

The servo's tables have a *row* for each lag and each of six directions: forwards and
backwards along z, y and x. Rows `2k` and `2k + 1` are opposites.
"""

from typing import NamedTuple

import numpy as np

from ..core.runtime import subroutine
from .grids import UNKNOWN
from .local import LocalModels

Array = np.ndarray

_DIRECTIONS = np.array(
    [[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [0, 0, 1], [0, 0, -1]]
)
_ROWS_PER_LAG = len(_DIRECTIONS)

# These were chosen on seven training images.
_REACH = 8  # how far the servo looks, in spacings of the current lattice
_GAIN = 12.0  # the tilt for each unit of relative shortfall
_DAMPING = 3000.0  # pairs; among fewer, a shortfall is mostly chance
_RARE = 0.02  # below this probability, a shortfall no longer counts in proportion
_LARGEST_TILT = 2.0  # in log-weight, so that the neighbours keep the last word

MOST_PAIRS = _ROWS_PER_LAG * _REACH
"""The most pairs that one cell can form."""


class Servo(NamedTuple):
    """What all realisations aim for."""

    wanted: Array
    """The share of each pair, as [row, facies at the lag, facies here]."""
    gains: Array
    """Laid out as `wanted`."""
    coarsest_spacing: int

    @classmethod
    def of(
        cls,
        local: LocalModels,
        grid: tuple[int, ...],
        coarsest_spacing: int,
        strength: float,
    ) -> "Servo":
        longest_lag = min(local.radius, max(grid) - 1) if strength else 0
        lengths = np.arange(1, longest_lag + 1)
        lags = np.multiply.outer(lengths, _DIRECTIONS).reshape(-1, 3)
        # Negated, so that the far cell comes first.
        wanted = np.ascontiguousarray(local.lag_tables(-lags))
        gains = strength * _GAIN / (wanted + _RARE)
        return cls(wanted, gains, coarsest_spacing)


class Tally(NamedTuple):
    """The pairs that one realisation has drawn so far."""

    counts: Array
    """Laid out as `Servo.wanted`."""
    totals: Array
    """One for each two opposite rows."""

    @classmethod
    def empty(cls, servo: Servo) -> "Tally":
        return cls(np.zeros(servo.wanted.shape), np.zeros(len(servo.wanted) // 2))


@subroutine
def find_pairs(servo: Servo, grid: Array, shape: Array, cell: int, pairs: Array) -> int:
    """List the row and the facies of each known cell along the axes from `cell`.

    Returns how many entries of `pairs` that fills.
    """
    z = cell // (shape[1] * shape[2])
    y = cell // shape[2] % shape[1]
    x = cell % shape[2]
    place = (z, y, x)
    bits = z | y | x | servo.coarsest_spacing
    spacing = bits & -bits  # the lowest bit tells which lattice the cell is on
    longest_lag = min(_REACH * spacing, len(servo.wanted) // _ROWS_PER_LAG)

    count = 0
    stride = 1
    for axis in range(2, -1, -1):
        for backwards in range(2):
            room = place[axis] if backwards else shape[axis] - 1 - place[axis]
            step = -stride if backwards else stride
            direction = 2 * axis + backwards
            for lag in range(spacing, min(longest_lag, room) + 1, spacing):
                other = grid[cell + lag * step]
                pairs[count, 0] = _ROWS_PER_LAG * (lag - 1) + direction
                pairs[count, 1] = other
                # Written first and kept only if known, which spares a branch.
                count += 1 if other != UNKNOWN else 0
        stride *= shape[axis]
    return count


@subroutine
def tilt(servo: Servo, tally: Tally, pairs: Array, weights: Array) -> None:
    """Set each facies' weight by the shortfall of the pairs that it would form."""
    for k in range(len(weights)):
        weights[k] = 0.0
    for i in range(len(pairs)):
        row = pairs[i, 0]
        other = pairs[i, 1]
        total = tally.totals[row // 2]
        scale = 1 / (total + _DAMPING)
        for k in range(len(weights)):
            wanted = total * servo.wanted[row, other, k]
            shortfall = wanted - tally.counts[row, other, k]
            weights[k] += scale * servo.gains[row, other, k] * shortfall
    for k in range(len(weights)):
        weights[k] = np.exp(min(max(weights[k], -_LARGEST_TILT), _LARGEST_TILT))


@subroutine
def record_pairs(tally: Tally, pairs: Array, state: int) -> None:
    """Count the pairs of a cell that was drawn as `state`, from both of their ends."""
    for i in range(len(pairs)):
        row = pairs[i, 0]
        other = pairs[i, 1]
        opposite_row = row ^ 1
        tally.counts[row, other, state] += 1
        tally.counts[opposite_row, state, other] += 1
        tally.totals[row // 2] += 1
