"""The observed-data likelihood, maximised exactly.

Its gradient is the completed tables less the model's marginals, and the curvature of
complete data preconditions it. So L-BFGS's first step is much like one of EM, and its
later ones learn what the missing values take from that curvature.
"""

from typing import NamedTuple

import numpy as np

from ...core import prices
from ..budget import Budget
from ..curvature.preconditioner import Preconditioner
from ..lbfgs import Memory
from ..losses import exactly
from ..oracles import ExactOracle
from .gaps import ExactCompletion
from .records import Completed, Records

Array = np.ndarray

# The gradient understates the distance to the optimum by the share of the information
# that was observed. So a fit aims far inside the tolerance, and further still for a
# cell of which records show less than the second share.
_MARGIN = 1e-3
_SELDOM_SEEN = 0.01
_LONGEST_STEP = 4.0  # of one multiplier; a cell that overshoots is slow to come back
_MOST_BACKTRACKS = 20
_ARMIJO = 1e-4  # the usual share of the promised gain
_ROUNDING = 1e-13  # of the log-likelihood of a record, in proportion to its terms
# Each cell gets this much curvature for each unit of error. Without it, the cells that
# are nearly empty ask for the longest steps, and so hold all others back.
_DAMPING = 0.01
_PATIENCE = 400  # steps that do not halve the error
_VANISHED = 0.01  # of the tolerance, and of the lightest record


class _Point(NamedTuple):
    theta: Array
    loss: float
    """Minus the mean log-likelihood, but for a constant."""
    marginals: Array
    tables: Array
    gradient: Array
    largest: float
    error: float
    """The largest of the gradient, where a cell that is seldom seen counts more."""


class Likelihood:
    """Of some records, over the models of an oracle whose zeros are not `allowed`."""

    def __init__(
        self,
        records: Records,
        oracle: ExactOracle,
        completion: ExactCompletion,
        allowed: Array,
        budget: Budget,
    ) -> None:
        self._records = records
        self._total = records.total
        self._oracle = oracle
        self._completion = completion
        self._allowed = allowed
        self._budget = budget
        self._seconds = oracle.plan.seconds + completion.seconds + prices.FIT_STEP

    def maximise(self, tol: float) -> Completed:
        """The tables at the optimum that a climb from the prior reaches."""
        point = self._at(np.zeros(len(self._allowed)))
        if point.loss == np.inf or (point.tables[point.marginals == 0] > 0).any():
            # The prior rules a record out. Fitting the tables will name the cell.
            return Completed(point.tables, point.loss < np.inf)
        point = self._climb(point, tol)
        converged = point.error <= tol
        point = self._without_vanishing(point, tol)
        # At the optimum both are the same, but the marginals need no further fitting.
        tables = point.marginals if converged else point.tables
        return Completed(tables, converged, point.theta)

    def _at(self, theta: Array) -> _Point:
        self._budget.seconds -= self._seconds
        log_partition, marginals = self._oracle.evaluate(theta)
        observed, tables = self._completed(theta)
        gradient = marginals - tables
        sizes = np.abs(gradient)
        seen = self._records.counts > 0
        multiples = tables[seen] * self._total / self._records.counts[seen]
        largest = float(sizes.max())
        error = max(largest, _SELDOM_SEEN * float((sizes[seen] * multiples).max()))
        loss = log_partition - observed
        return _Point(theta, loss, marginals, tables, gradient, largest, error)

    def _completed(self, theta: Array) -> tuple[float, Array]:
        """The mean log-weight of a record, and the completed tables."""
        counts = self._records.counts
        in_gaps, expected = self._completion(self._oracle.values(theta))
        seen = counts > 0
        observed = (in_gaps + counts[seen] @ theta[seen]) / self._total
        return observed, (counts + expected[self._oracle.model.cells]) / self._total

    def _climb(self, point: _Point, tol: float) -> _Point:
        """The last point within `tol`, or else the last.

        Few records can leave a ridge so flat that the margin is never reached.
        """
        budget = self._budget
        within = None
        remembered = point
        since = budget.taken
        moving = point.marginals > 0
        preconditioner = Preconditioner(self._oracle, exactly(point.marginals, moving))
        memory = Memory(len(moving), self._seconds)
        while point.error > _MARGIN * tol and budget.left:
            budget.record(point.largest, point.error)
            if budget.stalled(since, _PATIENCE):
                break
            damping = _DAMPING * point.largest * moving
            if preconditioner.is_due(self._seconds):
                preconditioner.measure(point.theta, point.marginals, damping)
                budget.seconds -= preconditioner.seconds
                # Only the memory knows of the missing values, so it is kept until
                # some cell's curvature has changed.
                if not preconditioner.is_rough and _has_shrunk(point, remembered):
                    memory.clear()
                    remembered = point
            inverse = preconditioner.inverse(point.marginals, point.tables + damping)
            direction = memory.direction(
                point.gradient, inverse, preconditioner.is_rough
            )
            reached = self._line_search(point, direction)
            if reached is None and memory.clear():
                reached = self._line_search(point, -inverse(point.gradient))
            if reached is None:
                break
            memory.add(reached.theta - point.theta, reached.gradient - point.gradient)
            point = reached
            if point.error <= tol:
                within = point
        return within or point

    def _line_search(self, point: _Point, direction: Array) -> _Point | None:
        """The likelihood is not concave, so every step must show its gain."""
        slope = point.gradient @ direction
        if not slope < 0:
            return None
        length = min(1.0, _LONGEST_STEP / np.abs(direction).max())
        noise = _ROUNDING * (1 + np.abs(point.theta).max())
        for _ in range(_MOST_BACKTRACKS):
            reached = self._at(point.theta + length * direction)
            change = reached.loss - point.loss
            new_slope = reached.gradient @ direction
            if change < _ARMIJO * length * slope - noise:
                return reached
            # Near the optimum, values differ by less than their rounding.
            if change < noise and new_slope < -slope:
                return reached
            length *= np.clip(slope / (slope - new_slope), 0.1, 0.6)
        return None

    def _without_vanishing(self, point: _Point, tol: float) -> _Point:
        """The point with a zero for each cell that the fit was emptying."""
        lightest = self._records.weights.min() / self._total
        vanishing = point.tables < _VANISHED * min(tol, lightest)
        vanishing &= self._records.counts == 0
        emptied = self._at(np.where(vanishing, -np.inf, point.theta))
        return emptied if emptied.loss < np.inf else point


def _has_shrunk(point: _Point, earlier: _Point) -> bool:
    """Whether some cell has lost half its mass."""
    return bool((2 * point.marginals < earlier.marginals).any())
