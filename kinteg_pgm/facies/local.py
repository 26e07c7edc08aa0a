"""The facies at a place given its neighbours.

It comes from the joint of least relative entropy with the tables of all their pairs.
"""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any, cast

import numpy as np

from ..core.errors import (
    ConvergenceError,
    InputError,
    TooLargeError,
    check_cells,
    check_count,
    option,
)
from ..core.layout import Layout
from ..core.runtime import blas_threads, progress
from ..fitting.budget import Budget
from ..fitting.losses import exactly
from ..fitting.oracles import ExactOracle, LogLinear
from ..fitting.projection import project
from ..inference import exact
from .grids import Image, distinct_rows
from .lags import count_pairs, table_cells

Array = np.ndarray

TOLERANCE = 1e-3  # finer than the tables themselves: an image shows only so many bodies
_FINEST_TOLERANCE = 1e-9  # well above the error of the tables' margins

_USUAL_NEIGHBOURS = 8  # the ring around a cell of a lattice
_FEWEST_USUAL_NEIGHBOURS = 2  # one on each side, however many facies there are
_MOST_NEIGHBOURS = 32  # even two facies are then far past exact reach
# Budgets for one exact pass, in seconds by the planner's fixed prices.
_QUICK_PASS = 5e-4  # by default, since a grid may need thousands of fits
_SLOWEST_PASS = 0.5  # where the user sets the number of neighbours
_STEPS = 1000  # a fit that needs more is taken to have no joint

_SMALLEST_USUAL_RADIUS = 2  # reaches past the adjacent cells
_MOST_LAG_CELLS = 2 * 10**7  # keeps the counts within 80 MB at the default radius
_RADIUS_SHRINKAGE = 7 / 8  # in small steps, since the counts grow with its cube
_CELLS_AT_ONCE = 2**16  # of pair tables, so that they stay in the cache

# A table is blended with independence, so that no pattern is impossible. The weight is
# a share of the image's cells, plus a share of the pairs that its edges cut off. Each
# further attempt at a fit blends more, and the last is all but independence.
_SMOOTHING = (
    (3e-4, 0.02),
    (2e-3, 0.2),
    (1e-2, 1.0),
    (0.1, 1.0),
    (1.0, 1.0),
    (100.0, 1.0),
)

_MARGIN_TOLERANCE = 1e-11  # relative; tables whose margins differ have no joint
_MOST_SCALINGS = 20_000  # a table that is nearly diagonal converges slowly


class LocalModels:
    """Fits the neighbourhoods of cells to an image's pair statistics.

    A *configuration* is an array [neighbour, 3] of offsets from a centre, filled up
    with rows of zeros. Once the neighbours are known, only the fitted tables that hold
    the centre matter. So a fit is kept as *factors* [neighbour, its facies, the
    centre's facies], whose product is proportional to the conditional.

    The parameters are those of `estimate`.
    """

    def __init__(
        self,
        image: Image,
        neighbours: int | None,
        radius: int | None,
        proportions: Any,
        tol: float,
    ) -> None:
        if not (isinstance(tol, float | np.floating) and _FINEST_TOLERANCE <= tol < 1):
            raise InputError(f"tol is {tol!r}; give a number from 1e-9 to below 1.")
        self.image = image
        self._tol = float(tol)
        self._own = image.proportions
        self._target = image.target_proportions(proportions)
        self._oracles: dict[int, ExactOracle | None] = {}
        if neighbours is None:
            self.neighbours = self._usual_neighbours()
        else:
            self.neighbours = self._checked_neighbours(neighbours)
        if radius is None:
            radius = _usual_radius(image)
        radius = check_count(option("radius"), radius, 1)
        self.radius = min(radius, sum(image.states.shape))  # the image ends there
        # Two neighbours may lie on opposite sides.
        self._lags = count_pairs(image, 2 * self.radius)

    def fit(self, configurations: Array, show_progress: bool) -> Array:
        """The factors of each configuration."""
        facies = len(self._own)
        shape = (*configurations.shape[:2], facies, facies)
        remedy = "Work on a part of the grid at a time."
        check_cells(math.prod(shape), "The local models", remedy)
        factors = np.ones(shape)
        neighbours = configurations.any(axis=2).sum(axis=1)
        factors[neighbours == 0, 0] = self._target
        # The products are small, and their sums must not depend on the number of cores.
        with (
            blas_threads(1),
            progress("Fitting", show_progress, len(factors), " configurations") as bar,
        ):
            for count in np.unique(neighbours[neighbours > 0]).tolist():
                rows = np.flatnonzero(neighbours == count)
                cells = math.comb(count + 1, 2) * len(self._own) ** 2
                step = max(1, _CELLS_AT_ONCE // cells)
                for first in range(0, len(rows), step):
                    batch = rows[first : first + step]
                    offsets = configurations[batch, :count]
                    factors[batch, :count] = self._fit_batch(offsets, bar.update)
        return factors

    def lag_tables(self, lags: Array) -> Array:
        """The joint table at each lag, scaled only if other proportions are wanted."""
        tables = self._smoothed(lags, attempt=0)
        if np.allclose(self._own, self._target):
            return tables
        return _with_margins(tables, self._target)

    def pair_tables(self, configurations: Array, attempt: int = 0) -> Array:
        """As [configuration, pair, facies, facies]. The centre is the first variable.

        The image's edges shift each table's margins a little, so all are given the
        same ones.
        """
        points = np.pad(configurations, [(0, 0), (1, 0), (0, 0)])
        first, second = np.triu_indices(points.shape[1], 1)
        all_lags = points[:, second] - points[:, first]
        lags, lag_of_pair = distinct_rows(all_lags.reshape(-1, 3))
        tables = _with_margins(self._smoothed(lags, attempt), self._target)
        return tables[lag_of_pair.reshape(len(points), -1)]

    def _smoothed(self, lags: Array, attempt: int) -> Array:
        everywhere, at_edges = _SMOOTHING[attempt]
        pairs = self._lags.at(lags) / self.image.states.size
        within_image = pairs.sum(axis=(1, 2), keepdims=True)
        blend = everywhere + at_edges * (1 - within_image)
        independence = np.outer(self._own, self._own)
        return (pairs + blend * independence) / (within_image + blend)

    def _fit_batch(
        self, configurations: Array, tick: Callable[[int], object], attempt: int = 0
    ) -> Array:
        """The factors of configurations that use all their neighbours.

        Tables that agree in their margins may still have no joint distribution. Those
        are smoothed more, and fitted again.
        """
        if attempt == len(_SMOOTHING):
            raise ConvergenceError(
                f"The offsets {configurations[0].tolist()} missed tol={self._tol:g}. "
                "Raise it."
            )
        count = configurations.shape[1]
        oracle = cast(ExactOracle, self._oracle(count))
        tables = self.pair_tables(configurations, attempt)
        factors = np.empty_like(tables[:, :count])
        for i, given in enumerate(tables.reshape(len(tables), -1)):
            fit = project(oracle, exactly(given, given > 0), self._tol, Budget(_STEPS))
            if fit.error <= self._tol:
                logs = fit.theta.reshape(tables.shape[1:])[:count].swapaxes(1, 2)
                factors[i] = np.exp(logs - logs.max(axis=2, keepdims=True))
                tick(1)
            else:
                alone = configurations[i : i + 1]
                factors[i] = self._fit_batch(alone, tick, attempt + 1)[0]
        return factors

    def _oracle(self, count: int) -> ExactOracle | None:
        """For all pairs among the centre and so many neighbours, if affordable."""
        if count not in self._oracles:
            pairs = combinations(range(count + 1), 2)
            tables = Layout([len(self._own)] * (count + 1), pairs)
            plan = exact.plan(tables, _SLOWEST_PASS, quick=True)
            model = LogLinear(tables, layout=tables)
            self._oracles[count] = ExactOracle(model, plan) if plan else None
        return self._oracles[count]

    def _usual_neighbours(self) -> int:
        for count in range(_USUAL_NEIGHBOURS, _FEWEST_USUAL_NEIGHBOURS, -1):
            oracle = self._oracle(count)
            if oracle and oracle.plan.seconds <= _QUICK_PASS:
                return count
        return _FEWEST_USUAL_NEIGHBOURS

    def _checked_neighbours(self, neighbours: int) -> int:
        count = check_count(option("neighbours"), neighbours, 1)
        most = min(count, _MOST_NEIGHBOURS)
        while not self._oracle(most):
            most -= 1
        if count > most:
            raise TooLargeError(
                f"{option('neighbours')} is {count:,}, but {len(self._own)} facies "
                f"allow at most {most}. Lower it."
            )
        return count


def _usual_radius(image: Image) -> int:
    radius = max(_SMALLEST_USUAL_RADIUS, max(image.states.shape) // 2)
    while (
        radius > _SMALLEST_USUAL_RADIUS
        and table_cells(image, 2 * radius) > _MOST_LAG_CELLS
    ):
        radius = int(radius * _RADIUS_SHRINKAGE)
    return radius


def _with_margins(tables: Array, margin: Array) -> Array:
    """Scale the rows and columns of each table, which keeps every odds ratio."""
    # As [row, column, table], since NumPy is fast along the last axis only.
    tables = tables.transpose(1, 2, 0).copy()
    for _ in range(_MOST_SCALINGS):
        row_ratios = margin[:, None] / tables.sum(axis=1)
        tables *= row_ratios[:, None]
        tables *= margin[:, None] / tables.sum(axis=0)
        if np.abs(row_ratios - 1).max(initial=0) < _MARGIN_TOLERANCE:
            break
    return tables.transpose(2, 0, 1)
