"""What it costs to miss a target, and the convex conjugate that the solver works on."""

from typing import NamedTuple

import numpy as np

from ..core.layout import Layout
from ..core.runtime import bare_kernel
from .statistics import Statistics

Array = np.ndarray

# A rare cell must be right to this many times the tolerance, of its own size. With
# the default tolerance that is four digits, which serves rare evidence.
_RELATIVE = 100


class Loss(NamedTuple):
    """The Poisson deviance of each statistic from its target, times its weight.

    Over a whole table with one weight, that is the weight times KL(table || model). An
    infinite weight makes a target hard, and a weight of 0 leaves it free. Cells that
    are not `allowed` are zeros of the model.

    A statistic with a scale above 0 is Gaussian instead, and may be negative. Its loss
    is the weight times its squared error over twice the scale.
    """

    targets: Array
    weights: Array
    allowed: Array
    scales: Array | None = None
    statistics: Statistics | None = None
    """The rows that follow the cells, if any."""

    @property
    def hard(self) -> Array:
        return self.weights == np.inf

    @property
    def filled(self) -> Array:
        """The statistics that have a multiplier to find."""
        has_target = self.targets > 0
        if self.scales is not None:
            has_target |= self.scales > 0
        return self.allowed & (self.weights > 0) & has_target

    @property
    def gaussian(self) -> Array:
        return (
            np.zeros(len(self.targets), bool)
            if self.scales is None
            else self.scales > 0
        )

    @property
    def cells(self) -> int:
        return self.statistics.cells if self.statistics else len(self.targets)

    def extended(
        self, statistics: Statistics, targets: Array, weights: Array, scales: Array
    ) -> Loss:
        """This loss on the cells, and one on some rows."""
        own_scales = np.zeros(self.cells) if self.scales is None else self.scales
        return Loss(
            np.concatenate([self.targets, targets]),
            np.concatenate([self.weights, weights]),
            np.concatenate([self.allowed, np.ones(len(targets), bool)]),
            np.concatenate([own_scales, scales]),
            statistics,
        )

    def with_free_cells(self, allowed: Array) -> Loss:
        """The same loss, where more tables follow the others."""

        def inserted(old: Array, new: Array | float) -> Array:
            return np.insert(old, np.full(len(allowed), self.cells), new)

        return Loss(
            inserted(self.targets, 0),
            inserted(self.weights, 0),
            inserted(self.allowed, allowed),
            None if self.scales is None else inserted(self.scales, 0),
            self.statistics and self.statistics.widened(len(allowed)),
        )

    def without(self, cells: Array) -> Loss:
        """The same, with more cells as zeros."""
        lost = np.pad(cells, (0, len(self.allowed) - len(cells)))
        return self._replace(allowed=self.allowed & ~lost)

    def pooled_into(self, cells: Array) -> Loss:
        """Counts that are of one cell add up to their weighted mean."""
        weights = np.bincount(cells, self.weights)
        counts = np.bincount(cells, self.weights * self.targets)
        targets = np.divide(counts, weights, out=counts, where=weights > 0)
        return Loss(targets, weights, np.bincount(cells, ~self.allowed) == 0)

    def fixing(self, known: Array, values: Array, tables: Layout) -> Loss:
        """The loss that is left once some statistics have `values` at the optimum.

        The rest of each table then has a fixed sum, so only the products of its weights
        and targets matter. It gets the weight that suits that sum, however small.
        """
        rest = self.allowed & ~known & ~self.hard
        weights = np.where(rest, self.weights, np.inf)
        targets = np.where(rest | self.hard, self.targets, values)
        cells = slice(tables.size)
        counted = (rest & ~self.gaussian)[cells]
        counts = np.where(counted, weights[cells], 0) * targets[cells]
        room = np.maximum(tables.per_table(values[cells] * counted), 1e-300)
        suited = tables.per_cell(tables.per_table(counts) / room)
        weights[cells][counted] = suited[counted]
        np.divide(counts, suited, out=targets[cells], where=counts > 0)
        allowed = self.allowed.copy()
        allowed[cells] &= rest[cells] | (targets[cells] > 0)
        return self._replace(targets=targets, weights=weights, allowed=allowed)


def pooled(tables: Layout, loss: Loss) -> tuple[Layout, Loss]:
    """The same loss of counts, with one table for each scope."""
    if len(tables.place) == len(tables):
        return tables, loss
    distinct = Layout(tables.cards, tables.place)
    return distinct, loss.pooled_into(distinct.cells_of(tables))


def exactly(values: Array, pinned: Array) -> Loss:
    """Hard targets for the pinned cells. The others are free or, if 0, empty."""
    return Loss(values, np.where(pinned, np.inf, 0.0), values > 0)


class Conjugate(NamedTuple):
    """The convex conjugate of a loss, at some multipliers.

    Its gradient is `targets`, which give way as the multipliers grow: by `softness`
    times their own size or, if they are Gaussian, their scale. It is None if all of
    them are hard. Counts have a pole at one over their softness, and holding these in
    place of the multipliers keeps their digits there.
    """

    targets: Array
    softness: Array | None = None
    scales: Array | None = None

    def moved(self, step: Array) -> tuple[Conjugate, float]:
        """The conjugate after a step of the multipliers, and its change in value."""
        if self.softness is None:
            return self, -float(step @ self.targets)
        share = self.towards_pole(step)
        bend = np.divide(
            np.log1p(share), share, out=np.ones(len(step)), where=share != 0
        )
        change = -float((step * bend) @ self.targets)
        targets = self.targets / (1 + share)
        if self.scales is not None:
            given_way = self.scales * self.softness * step
            targets -= given_way
            change += float(given_way @ step) / 2
        return Conjugate(targets, self.softness / (1 + share), self.scales), change

    def room(self, step: Array) -> float:
        """The multiple of a step that would reach the nearest pole."""
        if self.softness is None:
            return np.inf
        return 1 / max(-float(self.towards_pole(step).min()), 1e-300)

    def towards_pole(self, step: Array) -> Array:
        """A step over each distance to the pole, which it reaches at -1."""
        share = step * self.softness
        return share if self.scales is None else share * (self.scales == 0)


class Miss(NamedTuple):
    """How far marginals are from their targets."""

    differences: Array
    largest: float
    error: float
    """The largest difference, where that of a rare cell counts in proportion."""


def miss(
    marginals: Array,
    targets: Array,
    cells: Array,
    sizes: Array | None = None,
    wholes: Array | None = None,
) -> Miss:
    """Compare the cells that a mask marks.

    They are as rare as their targets or their `sizes`, and are shares of `wholes`.
    """
    differences = np.empty(len(marginals))
    sizes = targets if sizes is None else sizes
    largest, error = _compare(marginals, targets, cells, sizes, wholes, differences)
    return Miss(differences, largest, error)


@bare_kernel
def _compare(
    marginals: Array,
    targets: Array,
    cells: Array,
    sizes: Array,
    wholes: Array | None,
    differences: Array,
) -> tuple[float, float]:
    largest = 0.0
    error = 0.0
    for cell in range(len(marginals)):
        differences[cell] = marginals[cell] - targets[cell] if cells[cell] else 0.0
        distance = abs(differences[cell])
        if not distance < np.inf:  # a NaN must not pass for a match
            distance = np.inf
        if distance > 0:
            whole = 1.0 if wholes is None else wholes[cell]
            largest = max(largest, distance)
            error = max(error, distance / min(_RELATIVE * sizes[cell], whole))
    return largest, error
