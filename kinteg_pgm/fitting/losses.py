"""What it costs to miss a target, and the convex conjugate that the solver works on."""

from typing import NamedTuple

import numpy as np

from ..core.layout import Layout
from ..core.runtime import bare_kernel

Array = np.ndarray

# A rare cell must be right to this many times the tolerance, of its own size. With
# the default tolerance that is four digits, which serves rare evidence.
_RELATIVE = 100


class Loss(NamedTuple):
    """The Poisson deviance of each cell from its target, times its weight.

    Over a whole table with one weight, that is the weight times KL(table || model). An
    infinite weight makes a target hard, and a weight of 0 leaves a cell free. Cells
    that are not `allowed` are zeros of the model.
    """

    targets: Array
    weights: Array
    allowed: Array

    @property
    def hard(self) -> Array:
        return self.weights == np.inf

    @property
    def filled(self) -> Array:
        """The cells that have a multiplier to find."""
        return self.allowed & (self.weights > 0) & (self.targets > 0)

    def fixing(self, cells: Array, values: Array, tables: Layout) -> "Loss":
        """The loss that is left once `cells` are known to have `values` at the optimum.

        The rest of each table then has a fixed sum, so only the products of its weights
        and targets matter. It gets the weight that suits that sum, however small.
        """
        rest = self.allowed & ~cells & ~self.hard
        counts = np.where(rest, self.weights, 0) * self.targets
        room = tables.per_table(values * rest)
        weights = tables.per_cell(tables.per_table(counts) / np.maximum(room, 1e-300))
        targets = np.divide(counts, weights, out=np.zeros(len(rest)), where=counts > 0)
        known = np.where(self.hard, self.targets, values)
        return Loss(
            np.where(rest, targets, known),
            np.where(rest, weights, np.inf),
            self.allowed & (rest | (known > 0)),
        )


def pooled(tables: Layout, loss: Loss) -> tuple[Layout, Loss]:
    """The same loss, with one table for each scope: their weighted mean."""
    if len(tables.place) == len(tables):
        return tables, loss
    distinct = Layout(tables.cards, tables.place)
    cells = distinct.cells_of(tables)
    weights = np.bincount(cells, loss.weights)
    targets = np.bincount(cells, loss.weights * loss.targets) / weights
    return distinct, Loss(targets, weights, np.bincount(cells, ~loss.allowed) == 0)


def exactly(values: Array, pinned: Array) -> Loss:
    """Hard targets for the pinned cells. The others are free or, if 0, empty."""
    return Loss(values, np.where(pinned, np.inf, 0.0), values > 0)


class Conjugate(NamedTuple):
    """The convex conjugate of a loss, at some multipliers.

    Its gradient is `targets`, which give way as the multipliers grow. At a pole they
    become infinite; `softness` is one over the distance to it, and None if all targets
    are hard. Holding these in place of the multipliers keeps their digits at the pole.
    """

    targets: Array
    softness: Array | None = None

    def moved(self, step: Array) -> tuple["Conjugate", float]:
        """The conjugate after a step of the multipliers, and its change in value."""
        if self.softness is None:
            return self, -float(step @ self.targets)
        share = step * self.softness
        bend = np.divide(
            np.log1p(share), share, out=np.ones(len(step)), where=share != 0
        )
        after = Conjugate(self.targets / (1 + share), self.softness / (1 + share))
        return after, -float((step * bend) @ self.targets)

    def room(self, step: Array) -> float:
        """The multiple of a step that would reach the nearest pole."""
        if self.softness is None:
            return np.inf
        return 1 / max(float((-step * self.softness).max()), 1e-300)


class Miss(NamedTuple):
    """How far marginals are from their targets."""

    differences: Array
    largest: float
    error: float
    """The largest difference, where that of a rare cell counts in proportion."""


def miss(marginals: Array, targets: Array, cells: Array) -> Miss:
    """Compare the cells that a mask marks."""
    differences = np.empty(len(marginals))
    largest, error = _compare(marginals, targets, cells, differences)
    return Miss(differences, largest, error)


@bare_kernel
def _compare(
    marginals: Array, targets: Array, cells: Array, differences: Array
) -> tuple[float, float]:
    largest = 0.0
    error = 0.0
    for cell in range(len(marginals)):
        differences[cell] = marginals[cell] - targets[cell] if cells[cell] else 0.0
        size = abs(differences[cell])
        if not size < np.inf:  # a NaN must not pass for a match
            return np.inf, np.inf
        if size > 0:
            largest = max(largest, size)
            error = max(error, size / min(_RELATIVE * targets[cell], 1.0))
    return largest, error
