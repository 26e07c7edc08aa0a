"""Newton's steps, with the covariance of the cells counted in a large sample.

Tables that nearly rule out some states leave directions so flat that whitened steps
never drain those states. No cell shows much of that, but rare evidence does.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ...core import prices
from ...core.lanes import (
    LANES,
    aligned,
    floats,
    integers,
    load,
    ones_in_bytes,
    sum_of_lanes,
)
from ...core.layout import Layout
from ...core.runtime import bare_kernel, on_threads
from ..linear import dense_inverse
from ..losses import Loss

Array = np.ndarray

ROWS_AT_ONCE = 4 * 32 * LANES  # a cell's bits for these fill four vectors

_TILE = 32  # masks that stay in the first cache
_PARTS = 8  # for threads
_UNSEEN = 4  # rows' worth of curvature, for what the sample is too small to show


def newton_seconds(loss: Loss, rows: int) -> float:
    """The price of a `Newton`."""
    size = int(_counted(loss).sum())
    counting = size**2 / 2 * rows * prices.STOCHASTIC_PER_PAIR
    return counting + prices.dense_factorisation(int(loss.filled.sum()))


class Newton:
    """Solves with the covariance of some batches of rows, plus `extra` curvature."""

    def __init__(
        self,
        tables: Layout,
        loss: Loss,
        batches: Iterable[Array],
        extra: Array,
        n_jobs: int,
    ) -> None:
        self._moving = loss.filled
        counted = _counted(loss)
        matrix, rows = _covariance(tables, counted, batches, n_jobs)
        if loss.statistics:
            sums = loss.statistics.rough_matrix[self._moving][:, counted]
            matrix = sums @ (sums @ matrix).T
        diagonal = matrix.diagonal() + extra[self._moving] + _UNSEEN / rows
        np.fill_diagonal(matrix, diagonal)
        self._solve = dense_inverse(np.ascontiguousarray(matrix), diagonal)

    def __call__(self, gradient: Array) -> Array:
        step = np.zeros(len(gradient))
        step[self._moving] = self._solve(gradient[self._moving])
        return step


def _counted(loss: Loss) -> Array:
    """The cells that the moving statistics depend on."""
    return (loss.allowed if loss.statistics else loss.filled)[: loss.cells]


def _covariance(
    tables: Layout, counted: Array, batches: Iterable[Array], n_jobs: int
) -> tuple[Array, int]:
    """Of the counted cells. Also gives the number of rows."""
    size = int(counted.sum())
    places = np.where(counted, counted.cumsum() - 1, size)
    masks = aligned((size + 1, ROWS_AT_ONCE // 32), np.int32)
    together = np.zeros((size, size), np.float32)
    rows = 0
    for batch in batches:
        masks[:] = 0
        _mark(tables.locate(batch), places, masks)
        on_threads(partial(_add_pairs, masks, together), range(_PARTS), n_jobs)
        rows += batch.shape[1]
    matrix = np.divide(together + np.tril(together, -1).T, rows, dtype=np.float64)
    matrix -= np.outer(matrix.diagonal(), matrix.diagonal())
    return matrix, rows


@bare_kernel
def _mark(cells: Array, places: Array, masks: Array) -> None:
    """Set a bit for each row in the mask of each of its cells."""
    for j in range(len(cells)):
        for row in range(cells.shape[1]):
            masks[places[cells[j, row]], row >> 5] |= 1 << (row & 31)


@bare_kernel
def _add_pairs(masks: Array, together: Array, part: int) -> None:
    """Count the rows in each two cells, for one part of the tiles."""
    for tile in range(part * _TILE, len(together), _PARTS * _TILE):
        for i in range(tile, len(together)):
            for j in range(tile, min(tile + _TILE, i + 1)):
                ones = integers(0)
                for first in range(0, ROWS_AT_ONCE // 32, LANES):
                    ones += ones_in_bytes(load(masks[i], first) & load(masks[j], first))
                # No byte has more than 32, so the last byte of this has their sum.
                together[i, j] += sum_of_lanes(floats((ones * 0x01010101) >> 24))
