"""Minimising the convex dual, log Z plus a loss's conjugate (LD 3), by L-BFGS.

L-BFGS starts from a preconditioner. With a fresh Hessian, its step is Newton's.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core import prices
from .budget import Budget
from .curvature.preconditioner import Preconditioner
from .lbfgs import Memory
from .linear import Inverse
from .losses import Conjugate, Loss, miss
from .oracles import ExactOracle

Array = np.ndarray

# Of one multiplier, towards hard targets. Further than e^8, no quadratic model holds.
_LONGEST_STEP = 8.0
_TO_POLE = 0.99  # the share of the way to the conjugate's pole that one step may go
_MOST_BACKTRACKS = 25
_STRAIGHT = 0.9  # the share of the slope that is left after a step that is too short
_EXTENSION = 4
_MOST_EXTENSIONS = 10
_ARMIJO = 1e-4  # the usual share of the promised decrease
_WOLFE = 0.8  # the usual share of the slope that may be left
_ROUNDING = 1e-14  # of log Z, in proportion to the largest term in it
# Hard targets get this much curvature for each unit of error. That keeps Newton's
# steps short where the model has almost no mass to move, and vanishes at the optimum.
_DAMPING = 0.01
_WELL_BEFORE = 30  # times the tolerance: a few steps, where convergence is linear


class Point(NamedTuple):
    """The dual at some multipliers. Its gradient is the marginals less the targets.

    Where there are statistics, each array has their rows after the cells.
    """

    theta: Array
    conjugate: Conjugate
    log_partition: float
    marginals: Array
    sizes: Array
    """How large each target is, for errors in proportion."""
    gradient: Array
    largest: float
    error: float


class Dual:
    """The dual of a loss, as a function of the multipliers that are `moving`."""

    def __init__(
        self,
        oracle: ExactOracle,
        loss: Loss,
        preconditioner: Preconditioner,
        budget: Budget,
    ) -> None:
        self.oracle = oracle
        self.loss = loss
        self.statistics = loss.statistics
        self.moving = loss.filled
        self.preconditioner = preconditioner
        self.budget = budget
        self._step_seconds = oracle.plan.seconds + prices.FIT_STEP
        if self.statistics:
            self._step_seconds += prices.FIT_PER_STATISTIC * len(self.moving)

    def tables(self, theta: Array) -> Array:
        """Multipliers as log-tables."""
        return self.statistics.tables(theta) if self.statistics else theta

    def at(self, theta: Array, conjugate: Conjugate) -> Point:
        self.budget.seconds -= self._step_seconds
        log_partition, marginals = self.oracle.evaluate(self.tables(theta))
        targets, _, scales = conjugate
        sizes = targets if scales is None else np.maximum(np.abs(targets), scales)
        wholes = None
        statistics = self.statistics
        if statistics:
            rows = slice(statistics.cells, None)
            masses = statistics.masses(marginals)
            slacks = statistics.slacks(theta)
            log_partition += slacks.sum() / statistics.sharpness
            marginals = statistics.expected(marginals)
            marginals[rows] += statistics.sides * slacks
            # A conditional must be right however rare its condition is.
            sizes[rows] = np.maximum(sizes[rows], statistics.ratios * masses)
            wholes = np.ones(len(theta))
            wholes[rows] = np.where(statistics.ratios > 0, masses, 1)
        found = miss(marginals, targets, self.moving, sizes, wholes)
        return Point(theta, conjugate, log_partition, marginals, sizes, *found)

    @property
    def is_due(self) -> bool:
        """Whether the next step will measure the Hessian."""
        return self.preconditioner.is_due(self._step_seconds)

    def restricted(self, allowed: Array) -> Dual:
        """The same dual, with passes that skip the cells that are not `allowed`."""
        oracle = self.oracle.restricted(allowed[: self.loss.cells])
        if oracle is self.oracle:
            return self
        preconditioner = self.preconditioner.with_oracle(oracle)
        return Dual(oracle, self.loss, preconditioner, self.budget)

    def curvature(self, point: Point) -> Array:
        """What the conjugate and the slacks add to the diagonal of the covariance."""
        targets, softness, scales = point.conjugate
        curvature = _DAMPING * min(point.error, 1) * point.sizes
        if softness is not None:
            # A marginal above its target shows where that is heading, which keeps
            # steps clear of the pole.
            give = np.maximum(targets, point.marginals)
            if scales is not None:
                give = np.where(scales > 0, scales, give)
            curvature = np.where(softness > 0, give * softness, curvature)
        if self.statistics:
            slacks = self.statistics.slacks(point.theta)
            curvature[self.statistics.cells :] += self.statistics.sharpness * slacks
        return curvature

    def measure(self, point: Point) -> None:
        """Precondition with the Hessian at a point."""
        tables = self.tables(point.theta)
        self.preconditioner.measure(tables, point.marginals, self.curvature(point))
        self.budget.seconds -= self.preconditioner.seconds

    def inverse(self, point: Point) -> Inverse:
        """The stand-in for the inverse Hessian, for one more step."""
        return self.preconditioner.inverse(point.marginals, point.sizes)

    def descend(self, point: Point) -> Iterator[Point]:
        """The start and each point after it, while there are steps and a budget."""
        preconditioner = self.preconditioner
        memory = Memory(len(point.theta), self.oracle.plan.seconds)
        while True:
            self.budget.record(point.largest, point.error)
            yield point
            if not self.budget.left:
                return
            if self.is_due:
                self.measure(point)
                if not preconditioner.is_rough:
                    memory.clear()
            reached = self._step(point, memory)
            if reached is None and preconditioner.is_stale:
                self.measure(point)
                memory.clear()
                reached = self._step(point, memory)
            if reached is None:
                return
            point = reached

    def _step(self, point: Point, memory: Memory) -> Point | None:
        preconditioner = self.preconditioner
        inverse = self.inverse(point)
        direction = memory.direction(point.gradient, inverse, preconditioner.is_rough)
        found = self._line_search(point, direction)
        if found is None and memory.clear():
            found = self._line_search(point, -inverse(point.gradient))
        if found is None:
            return None
        reached, step = found
        memory.add(step, reached.gradient - point.gradient)
        return reached

    def _line_search(
        self, point: Point, direction: Array
    ) -> tuple[Point, Array] | None:
        """A better point along a direction, and the step to it."""
        slope = point.gradient @ direction
        if not slope < 0:
            return None
        length = min(1.0, _TO_POLE * point.conjugate.room(direction))
        if point.conjugate.softness is None:
            length = min(length, _LONGEST_STEP / np.abs(direction).max())
        for _ in range(_MOST_BACKTRACKS):
            step = length * direction
            conjugate, change = point.conjugate.moved(step)
            reached = self.at(point.theta + step, conjugate)
            new_slope = reached.gradient @ direction
            if new_slope <= 0 and point.conjugate.softness is None:
                return reached, step
            if new_slope <= 0:
                return self._extended(point, reached, step)
            change += reached.log_partition - point.log_partition
            size = abs(point.log_partition) + np.abs(point.theta[self.moving]).max()
            noise = _ROUNDING * (10 + size)
            if change < _ARMIJO * length * slope - noise:
                return reached, step
            # Near the optimum, values differ by less than their rounding.
            if change < noise and new_slope < -_WOLFE * slope:
                return reached, step
            length *= np.clip(slope / (slope - new_slope), 0.1, 0.6)
        return None

    def _extended(
        self, point: Point, reached: Point, step: Array
    ) -> tuple[Point, Array]:
        """Lengthen a step along which the dual has hardly bent.

        That happens while a state that is needed is still too rare to show.
        """
        slope = point.gradient @ step
        for _ in range(_MOST_EXTENSIONS):
            longer = _EXTENSION * step
            if reached.gradient @ step > _STRAIGHT * slope:
                break
            if point.conjugate.room(longer) * _TO_POLE < 1:
                break
            further = self.at(point.theta + longer, point.conjugate.moved(longer)[0])
            if not further.gradient @ step <= 0:
                break
            reached = further
            step = longer
            slope *= _EXTENSION
        return reached, step


def minimise(
    dual: Dual,
    start: Point,
    tol: float,
    patience: int,
    hessians: float = np.inf,
) -> tuple[Point, Point]:
    """The first point within `tol` or else the best, and one from well before it.

    It gives up after `patience` steps, or so many `hessians`, that do not halve the
    error, or once a step proves that hard targets cannot be met.
    """
    preconditioner = dual.preconditioner
    since = dual.budget.taken
    best = earlier = last = start
    mark = start.error
    marked_at = preconditioner.measurements
    for point in dual.descend(start):
        if point.error < best.error:
            best = point
        elif _proves_conflict(dual, last, point, tol):
            break
        last = point
        if point.error > _WELL_BEFORE * tol:
            earlier = point
        if point.error <= tol or dual.budget.stalled(since, patience):
            break
        if point.error < mark / 2:
            mark = point.error
            marked_at = preconditioner.measurements
        if preconditioner.measurements - marked_at >= hessians and dual.is_due:
            break
    return best, earlier


def _proves_conflict(dual: Dual, before: Point, after: Point, tol: float) -> bool:
    """Farkas's lemma: a step that adds more to the targets than to any one state."""
    if before is after or after.conjugate.softness is not None or dual.statistics:
        return False
    step = np.zeros(len(after.theta))
    np.subtract(after.theta, before.theta, out=step, where=dual.moving)
    lengths = np.abs(step)
    if lengths.max() < _LONGEST_STEP / 2:  # only a runaway is worth a pass
        return False
    largest = dual.oracle.largest_change(after.theta, step)
    return bool(step @ after.conjugate.targets - largest > tol * lengths.sum())
