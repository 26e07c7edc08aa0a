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
from .losses import Conjugate, miss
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
    """The dual at some multipliers. Its gradient is the marginals less the targets."""

    theta: Array
    conjugate: Conjugate
    log_partition: float
    marginals: Array
    gradient: Array
    largest: float
    error: float


class Dual:
    """The dual as a function of the multipliers of the `moving` cells."""

    def __init__(
        self,
        oracle: ExactOracle,
        moving: Array,
        preconditioner: Preconditioner,
        budget: Budget,
    ) -> None:
        self.oracle = oracle
        self.moving = moving
        self.preconditioner = preconditioner
        self.budget = budget
        self._step_seconds = oracle.plan.seconds + prices.FIT_STEP

    def at(self, theta: Array, conjugate: Conjugate) -> Point:
        self.budget.seconds -= self._step_seconds
        log_partition, marginals = self.oracle.evaluate(theta)
        found = miss(marginals, conjugate.targets, self.moving)
        return Point(theta, conjugate, log_partition, marginals, *found)

    @property
    def is_due(self) -> bool:
        """Whether the next step will measure the Hessian."""
        return self.preconditioner.is_due(self._step_seconds)

    def restricted(self, allowed: Array) -> "Dual":
        """The same dual, with passes that skip the cells that are not `allowed`."""
        oracle = self.oracle.restricted(allowed)
        if oracle is self.oracle:
            return self
        preconditioner = self.preconditioner.with_oracle(oracle)
        return Dual(oracle, self.moving, preconditioner, self.budget)

    def curvature(self, point: Point) -> Array:
        """What the conjugate adds to the diagonal of the covariance."""
        targets, softness = point.conjugate
        damping = _DAMPING * min(point.error, 1) * targets
        if softness is None:
            return damping
        # A marginal above its target shows where that is heading, which keeps steps
        # clear of the pole.
        soft = np.maximum(targets, point.marginals) * softness
        return np.where(softness > 0, soft, damping)

    def measure(self, point: Point) -> None:
        """Precondition with the Hessian at a point."""
        self.preconditioner.measure(point.theta, point.marginals, self.curvature(point))
        self.budget.seconds -= self.preconditioner.seconds

    def descend(self, point: Point) -> Iterator[Point]:
        """The start and each point after it, while there are steps and a budget."""
        preconditioner = self.preconditioner
        memory = Memory(len(point.theta), self._step_seconds)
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
        inverse = preconditioner.inverse(point.marginals, point.conjugate.targets)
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
    error.
    """
    preconditioner = dual.preconditioner
    since = dual.budget.taken
    best = earlier = start
    mark = start.error
    marked_at = preconditioner.measurements
    for point in dual.descend(start):
        if point.error < best.error:
            best = point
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
