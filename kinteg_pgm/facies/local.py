"""The facies at a place given its neighbours, by minimum relative entropy on all pairs among them."""

import math
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ..core.errors import (
    ConvergenceError,
    InputError,
    TooLargeError,
    check_cells,
    check_count,
)
from ..core.layout import Layout
from ..core.runtime import progress
from ..inference import exact
from ..integration.entropy.problem import Budget, Family, Targets
from ..integration.entropy.projection import project
from .grids import Image
from .lags import count_pairs, table_cells

Array = np.ndarray

TOLERANCE = 1e-3  # finer than the tables themselves: an image shows only so many bodies

_NEIGHBOURS = 8
_QUICK_PASS = 5e-4  # seconds, by the planner's fixed prices
_SLOWEST_PASS = 0.5
_MOST_NEIGHBOURS = 32
_LAG_CELLS = 2 * 10**7  # what the default radius may cost
_CELLS_AT_ONCE = 2**16
_STEPS = 1000
# Each try blends a table with independence: by a share of the image's cells, and of the pairs that its edges cut off.
_SMOOTHING = (
    (3e-4, 0.02),
    (2e-3, 0.2),
    (1e-2, 1.0),
    (0.1, 1.0),
    (1.0, 1.0),
    (100.0, 1.0),
)


class LocalModels:
    """Fits configurations: arrays [neighbour, 3] of offsets from a centre, filled up with rows of zeros.

    Of a fitted pairwise model, only the tables that hold the centre matter once the neighbours are known. So a fit
    is kept as factors [neighbour, its facies, the centre's facies], whose product is proportional to the conditional.
    """

    def __init__(
        self,
        image: Image,
        neighbours: int | None,
        radius: int | None,
        proportions: Any,
        tol: float,
    ) -> None:
        if not (isinstance(tol, float | np.floating) and 1e-9 <= tol < 1):
            raise InputError(f"tol is {tol!r}; give a number from 1e-9 to below 1.")
        self.image, self._tol = image, float(tol)
        self._own, self._target = image.proportions, image.target(proportions)
        self._families: dict[int, Family] = {}
        self.neighbours = (
            self._usual_neighbours()
            if neighbours is None
            else self._affordable(neighbours)
        )
        self.radius = (
            _usual_radius(image) if radius is None else check_count("radius", radius, 1)
        )
        self.radius = min(
            self.radius, sum(image.states.shape)
        )  # the image says nothing beyond
        self._lags = count_pairs(
            image, 2 * self.radius
        )  # two neighbours may lie on opposite sides

    def fit(self, configurations: Array, show_progress: bool) -> Array:
        """The factors of each configuration."""
        shape = (*configurations.shape[:2], len(self._own), len(self._own))
        check_cells(
            math.prod(shape),
            "The local models",
            "Work on a part of the grid at a time.",
        )
        factors, counts = np.ones(shape), configurations.any(axis=2).sum(axis=1)
        factors[counts == 0, 0] = self._target
        # The products are small, and their sums must not depend on the number of cores.
        with (
            threadpool_limits(1),
            progress("Fitting", show_progress, len(factors), " configurations") as bar,
        ):
            for count in np.unique(counts[counts > 0]).tolist():
                rows = np.flatnonzero(counts == count)
                step = max(1, _CELLS_AT_ONCE // self._family(count).tables.size)
                for batch in np.split(rows, range(step, len(rows), step)):
                    factors[batch, :count] = self._fit_batch(
                        configurations[batch, :count], bar.update
                    )
        return factors

    def lag_tables(self, lags: Array) -> Array:
        """The joint table at each lag: as the image shows it, unless other proportions are wanted."""
        tables = self._smoothed(lags, 0)
        return (
            tables
            if np.allclose(self._own, self._target)
            else _with_margins(tables, self._target)
        )

    def pair_tables(self, configurations: Array, attempt: int = 0) -> Array:
        """[configuration, pair, facies, facies], where the centre is the first variable.

        The image's edges shift each table's margins a little, so all are given the same ones.
        """
        points = np.pad(configurations, [(0, 0), (1, 0), (0, 0)])
        first, second = np.triu_indices(points.shape[1], 1)
        lags, which = distinct((points[:, second] - points[:, first]).reshape(-1, 3))
        return _with_margins(self._smoothed(lags, attempt), self._target)[
            which.reshape(len(points), -1)
        ]

    def _smoothed(self, lags: Array, attempt: int) -> Array:
        pairs, (everywhere, at_edges) = (
            self._lags.at(lags) / self.image.states.size,
            _SMOOTHING[attempt],
        )
        kept = pairs.sum(axis=(1, 2), keepdims=True)
        blend = everywhere + at_edges * (1 - kept)
        return (pairs + blend * np.outer(self._own, self._own)) / (kept + blend)

    def _fit_batch(
        self, configurations: Array, tick: Callable[[int], object], attempt: int = 0
    ) -> Array:
        """Tables that agree in their margins may still have no joint distribution. Those are smoothed more."""
        if attempt == len(_SMOOTHING):
            raise ConvergenceError(
                f"The offsets {configurations[0].tolist()} missed tol={self._tol:g}. Raise it."
            )
        family, tables = (
            self._family(count := configurations.shape[1]),
            self.pair_tables(configurations, attempt),
        )
        factors = np.empty_like(tables[:, :count])
        for i, given in enumerate(tables.reshape(len(tables), -1)):
            fit = project(
                family,
                Targets(given, given > 0),
                self._tol,
                Budget(_STEPS, np.inf),
                "lbfgs",
            )
            if fit.converged:
                logs = fit.theta.reshape(tables.shape[1:])[:count].swapaxes(1, 2)
                factors[i] = np.exp(logs - logs.max(axis=2, keepdims=True))
                tick(1)
            else:
                factors[i] = self._fit_batch(
                    configurations[i : i + 1], tick, attempt + 1
                )[0]
        return factors

    def _family(self, count: int) -> Family:
        if count not in self._families:
            family = Family(
                Layout(
                    [len(self._own)] * (count + 1), combinations(range(count + 1), 2)
                )
            )
            family.plan = exact.plan(family.layout, _SLOWEST_PASS, quick=True)
            self._families[count] = family
        return self._families[count]

    def _usual_neighbours(self) -> int:
        plans = (
            (count, self._family(count).plan) for count in range(_NEIGHBOURS, 2, -1)
        )
        return next(
            (count for count, plan in plans if plan and plan.seconds <= _QUICK_PASS), 2
        )

    def _affordable(self, neighbours: int) -> int:
        count = check_count("neighbours", neighbours, 1)
        if count > _MOST_NEIGHBOURS or not self._family(count).plan:
            most = next(
                n
                for n in range(min(count, _MOST_NEIGHBOURS), 0, -1)
                if self._family(n).plan
            )
            raise TooLargeError(
                f"neighbours is {count:,}, but {len(self._own)} facies allow at most {most}. Lower it."
            )
        return count


def distinct(rows: Array) -> tuple[Array, Array]:
    """The different rows, and which of them each row is. Hashing is ten times faster than `np.unique`'s sort."""
    which = (
        pd.DataFrame(rows)
        .groupby(list(range(rows.shape[1])), sort=False)
        .ngroup()
        .to_numpy()
    )
    different = np.empty((which.max(initial=-1) + 1, rows.shape[1]), rows.dtype)
    different[which] = rows
    return different, which


def _usual_radius(image: Image) -> int:
    radius = max(2, max(image.states.shape) // 2)
    while radius > 2 and table_cells(image, 2 * radius) > _LAG_CELLS:
        radius = radius * 7 // 8
    return radius


def _with_margins(tables: Array, margin: Array) -> Array:
    """Scale rows and columns, which keeps every odds ratio."""
    tables = tables.transpose(1, 2, 0).copy()  # NumPy is fast along the last axis only
    for _ in range(20_000):
        tables *= (ratios := margin[:, None] / tables.sum(axis=1))[:, None]
        tables *= margin[:, None] / tables.sum(axis=0)
        if np.abs(ratios - 1).max(initial=0) < 1e-11:
            break
    return tables.transpose(2, 0, 1)
