"""Which data a cell listens to.

The nearest are candidates. Of these, the one that tells most is chosen first, and then
each time the one that adds most to those before it. A well's second sample repeats its
first, so it ranks behind the first of another well.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...core.runtime import routine, subroutine
from ..grids import distinct_rows
from ..pairs.tables import Moments

Array = np.ndarray

_TILES_IN_LENGTH = 4  # so that the cells of a tile have much the same nearest data
_WIDEST_TILE = 4  # cells; dense data then still surround a tile's corners
_LEAST_GAIN = 1e-3  # of the variance that is left; less is lost in the tables' noise
_LEAST_VARIANCE = 0.01  # a point that others explain better than this adds only error


class Candidates(NamedTuple):
    """The data from which each of some cells may choose."""

    row_of_cell: Array
    """Its row in `rows`, or -1 if it has none."""
    rows: Array
    """Numbers of data. The number after the last datum's fills a short row."""


class Search:
    """Finds the nearest data, counting distances in `lengths` along each axis."""

    def __init__(self, places: Array, lengths: Array, count: int) -> None:
        self._tree = KDTree(places / lengths)
        self._lengths = lengths
        self._count = max(1, min(count, len(places)))
        tile = (lengths / _TILES_IN_LENGTH).astype(np.int64)
        self._tile = tile.clip(1, _WIDEST_TILE)

    def near(self, cells: Array, wanted: Array | None = None) -> Candidates:
        """For the cells that are `wanted`, or for all. Those of a tile share a row."""
        chosen = slice(None) if wanted is None else wanted
        row_of_cell = np.full(len(cells), -1)
        if self._tree.n <= self._count:
            row_of_cell[chosen] = 0
            return Candidates(row_of_cell, np.arange(self._count)[None])
        tiles, row_of_cell[chosen] = distinct_rows(cells[chosen] // self._tile)
        centres = tiles * self._tile + (self._tile - 1) / 2
        _, rows = self._tree.query(centres / self._lengths, range(1, self._count + 1))
        return Candidates(row_of_cell, np.sort(rows, axis=1))


class Choice(NamedTuple):
    """Room for `choose`, whose *points* are any drawn cells, the centre, and data."""

    points: Array
    """Their places."""
    data: Array
    """For each point that is a datum, its number."""
    variances: Array
    """What the points taken so far leave unexplained of each."""
    covariances: Array
    """Likewise, of each with the centre."""
    crossings: Array
    factor: Array
    """The rows of a pivoted Cholesky factor."""

    @classmethod
    def empty(cls, drawn: int, candidates: int, most: int) -> Choice:
        size = drawn + 1 + candidates
        return cls(
            np.zeros((size, 3), np.int64),
            np.zeros(size, np.int64),
            np.zeros(size),
            np.zeros(size),
            np.zeros(size),
            np.zeros((drawn + most, size)),
        )


@subroutine
def lag_index(reach: Array, points: Array, first: int, second: int) -> int:
    """The place in `Moments` of the lag from one point to another."""
    z = points[second, 0] - points[first, 0]
    y = points[second, 1] - points[first, 1]
    x = points[second, 2] - points[first, 2]
    ny = 2 * reach[1] + 1
    nx = 2 * reach[2] + 1
    within = (abs(z) <= reach[0]) & (abs(y) <= reach[1]) & (abs(x) <= reach[2])
    index = ((z + reach[0]) * ny + y + reach[1]) * nx + x + reach[2]
    return index if within else -1


@routine
def choose(moments: Moments, choice: Choice, centre: int, count: int) -> int:
    """Choose among the points after `centre`, given those before it.

    Of `count` points, the chosen ones move up behind the centre, best first. Their
    number is returned.
    """
    for i in range(count):
        lag = lag_index(moments.reach, choice.points, centre, i)
        choice.variances[i] = 1.0
        choice.covariances[i] = moments.correlations[lag]
        choice.crossings[i] = moments.crossings[lag]
    for i in range(centre):
        _take(moments, choice, i, i, centre, count)

    chosen = 0
    while centre + chosen < len(choice.factor):
        place = centre + 1 + chosen
        best = _best(choice, centre, place, count)
        if best < 0:
            break
        _swap(choice, place, best, centre + chosen)
        _take(moments, choice, place, centre + chosen, centre, count)
        chosen += 1
    return chosen


@subroutine
def _best(choice: Choice, centre: int, first: int, count: int) -> int:
    """The point that explains most of the centre, or -1 if none is worth taking."""
    left = max(choice.covariances[centre], _LEAST_VARIANCE)
    best = -1
    most = _LEAST_GAIN * left
    for i in range(first, count):
        variance = choice.variances[i]
        gain = choice.covariances[i] ** 2 / max(variance, _LEAST_VARIANCE)
        gain += choice.crossings[i] * variance * left
        if gain > most and variance > _LEAST_VARIANCE:
            best = i
            most = gain
    return best


@subroutine
def _swap(choice: Choice, i: int, j: int, rows: int) -> None:
    for axis in range(3):
        _exchange(choice.points[:, axis], i, j)
    for row in range(rows):
        _exchange(choice.factor[row], i, j)
    _exchange(choice.data, i, j)
    _exchange(choice.variances, i, j)
    _exchange(choice.covariances, i, j)
    _exchange(choice.crossings, i, j)


@subroutine
def _exchange(values: Array, i: int, j: int) -> None:
    values[i], values[j] = values[j], values[i]


@routine
def _take(
    moments: Moments, choice: Choice, point: int, row: int, centre: int, count: int
) -> None:
    """Remove what a point explains from the centre and from the points after it."""
    variance = choice.variances[point]
    scale = 1 / np.sqrt(variance) if variance > _LEAST_VARIANCE else 0.0
    of_centre = choice.covariances[point] * scale
    if point > centre:
        choice.covariances[centre] -= of_centre**2

    first = point + 1
    loadings = choice.factor[row, first:count]
    for i in range(len(loadings)):
        lag = lag_index(moments.reach, choice.points, point, first + i)
        loadings[i] = moments.correlations[lag]
    for earlier in range(row):
        weight = choice.factor[earlier, point]
        others = choice.factor[earlier, first:count]
        for i in range(len(loadings)):
            loadings[i] -= weight * others[i]
    variances = choice.variances[first:count]
    covariances = choice.covariances[first:count]
    for i in range(len(loadings)):
        loadings[i] *= scale
        variances[i] -= loadings[i] ** 2
        covariances[i] -= loadings[i] * of_centre
