"""The convex dual, minimised by L-BFGS or by Newton's method (LD 3)."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ...core.runtime import bare_kernel
from .curvature import Covariance, Inverse
from .problem import Budget, Family

Array = np.ndarray

WHEN_SLOW, AT_ONCE, ALWAYS = range(3)  # when to measure the Hessian

_SECONDS_PER_STEP = 6e-5
_EAGERNESS = 3
_MEMORY_CELLS = 2 * 10**7


class Point(NamedTuple):
    shift: Array
    marginals: Array
    value: float
    gradient: Array
    largest: float
    error: float


class Dual(Protocol):
    """log Z(centre + shift), less a concave function of the shift that is a sum over the `moving` cells."""

    family: Family
    centre: Array
    moving: Array

    def at(self, shift: Array) -> Point: ...

    def longest_step(self, shift: Array, direction: Array) -> float: ...

    def extra_curvature(self, point: Point) -> Array:
        """What to add to the covariance's diagonal."""

    def rough_inverse(self, point: Point) -> Inverse:
        """A cheap stand-in for the inverse Hessian."""


def minimise(
    dual: Dual, point: Point, tol: float, budget: Budget, measure: int, patience: int
) -> Point:
    """Step until the error is below `tol`, or progress stops.

    L-BFGS starts from the rough inverse. Whenever its steps have cost a third of what measuring the Hessian would,
    it measures the Hessian and goes on from that. Newton's method measures it at every step.
    """
    covariance, step_seconds = (
        Covariance(dual.family, dual.moving, measure == ALWAYS),
        dual.family.plan.seconds + _SECONDS_PER_STEP,
    )
    memory = _Memory(len(point.shift), 200 if step_seconds > 1e-3 else 30)
    measured: Inverse | None = None
    since, unmeasured, best = len(budget.errors), 0, point
    while True:
        budget.record(point.largest, point.error)
        best = point if point.error < best.error else best
        if point.error <= tol or not budget.left or budget.stalled(since, patience):
            return best
        overdue = (
            _EAGERNESS * unmeasured * step_seconds > covariance.seconds
            and unmeasured >= (3 if measured else 40)
        )
        if (
            measure == ALWAYS
            or overdue
            or (measure == AT_ONCE and not measured and covariance.seconds < np.inf)
        ):
            covariance.measure(dual.centre + point.shift, point.marginals)
            measured = covariance.inverse(extra := dual.extra_curvature(point))
            budget.seconds -= covariance.seconds
            memory.count = unmeasured = 0
        elif (
            measured
            and measure == AT_ONCE
            and not np.allclose(extra, dual.extra_curvature(point), 0.3, 0)
        ):
            measured, memory.count = (
                covariance.inverse(extra := dual.extra_curvature(point)),
                0,
            )
        direction = memory.direction(
            point.gradient, measured or dual.rough_inverse(point), rescale=not measured
        )
        budget.seconds -= step_seconds
        unmeasured += 1
        if reached := _line_search(dual, point, direction):
            memory.add(reached.shift - point.shift, reached.gradient - point.gradient)
            point = reached
        elif memory.count:
            memory.count = 0
        elif covariance.seconds == np.inf or (measured and unmeasured == 1):
            return best
        else:
            measured, measure = None, max(measure, AT_ONCE)


def _line_search(dual: Dual, point: Point, direction: Array) -> Point | None:
    slope = point.gradient @ direction
    if not slope < 0:
        return None
    length = min(1.0, dual.longest_step(point.shift, direction))
    for _ in range(25):
        reached = dual.at(point.shift + length * direction)
        if (new_slope := reached.gradient @ direction) <= 0:
            return reached
        # Close to the optimum, values differ by less than their rounding, and only slopes can judge a step.
        noise = 1e-14 * (
            10 + abs(point.value) + np.abs(dual.centre + point.shift)[dual.moving].max()
        )
        change = reached.value - point.value
        if change < 1e-4 * length * slope - noise or (
            change < noise and new_slope < -0.8 * slope
        ):
            return reached
        length *= max(0.1, min(slope / (slope - new_slope), 0.6))
    return None


class _Memory:
    """L-BFGS's last steps and changes of gradient."""

    def __init__(self, size: int, most: int) -> None:
        most = max(5, min(most, _MEMORY_CELLS // size))
        self._steps, self._changes = np.empty((2, most, size))
        self._products, self._weights = np.empty((2, most))
        self.count = 0

    def add(self, step: Array, change: Array) -> None:
        if (product := step @ change) > 0:
            i = self.count % len(self._products)
            self._steps[i], self._changes[i], self._products[i] = step, change, product
            self.count += 1

    def direction(
        self, gradient: Array, inverse: Callable[[Array], Array], rescale: bool
    ) -> Array:
        rest = -gradient
        _correct(
            rest,
            self._steps,
            self._changes,
            self._products,
            self._weights,
            self.count,
            True,
        )
        direction = inverse(rest)
        if self.count and rescale:
            last = (self.count - 1) % len(self._products)
            direction *= self._products[last] / max(
                self._changes[last] @ inverse(self._changes[last]), 1e-300
            )
        _correct(
            direction,
            self._changes,
            self._steps,
            self._products,
            self._weights,
            self.count,
            False,
        )
        return direction


@bare_kernel
def _correct(
    vector: Array,
    probes: Array,
    updates: Array,
    products: Array,
    weights: Array,
    count: int,
    back: bool,
) -> None:
    """Either loop of L-BFGS's two-loop recursion."""
    kept = min(count, len(products))
    for age in range(kept):
        i, total = (
            (count - 1 - age if back else count - kept + age) % len(products),
            0.0,
        )
        for k in range(len(vector)):
            total += probes[i, k] * vector[k]
        weights[i] = (0.0 if back else weights[i]) - total / products[i]
        share = weights[i]
        for k in range(len(vector)):
            vector[k] += share * updates[i, k]
        weights[i] = -share
