"""The compromise in general, for tables that no joint distribution has even after they are reconciled.

Each stage minimises `strength * loss + KL(P || the last stage's P)`, whose dual is smooth and convex. The
stages converge to the least loss, and stay in the prior's exponential family.
"""

from functools import partial

import numpy as np

from .curvature import Covariance, Inverse
from .dual import ALWAYS, AT_ONCE, Point, minimise
from .problem import Budget, Family, Fit, Targets
from .reconcile import Gauge

Array = np.ndarray

_CHEAP_HESSIAN_SECONDS = 0.01
_GROWTH = 4.0
_MOST_STRENGTH = 1e9  # theta grows with it, and loses digits
_LEAST_FINAL_STRENGTH = 50
_MOST_STAGES = 80


def compromise(
    family: Family,
    given: Array,
    weights: Array,
    allowed: Array,
    tol: float,
    budget: Budget,
    newton: bool,
) -> Fit:
    filled, shares = given > 0, family.tables.per_cell(weights / weights.max())
    theta, gauge = np.where(allowed, 0.0, -np.inf), Gauge(family.regions)
    seconds = Covariance(family, filled, newton).seconds
    measure = ALWAYS if newton or seconds < _CHEAP_HESSIAN_SECONDS else AT_ONCE
    marginals, ratios, change = given, np.zeros(len(given)), 1.0
    reached, growth = 0.5, _GROWTH
    for _ in range(_MOST_STAGES):
        strengths = min(reached * growth, _MOST_STRENGTH) * shares
        stage, aim = (
            _Stage(family, gauge, given, strengths, theta),
            max(tol / 10, min(change, 1) / 1000),
        )
        start = min(
            stage.at(0 * ratios),
            stage.at(ratios * strengths),
            key=lambda point: point.value,
        )
        point = minimise(stage, start, aim, budget, measure, 200)
        if not budget.left:
            break
        if point.error > max(aim, tol):
            growth /= 2  # too long a stride
            continue
        change = max(
            Targets(point.marginals, filled).miss(marginals).error,
            np.abs(point.marginals - marginals).max(),
        )
        theta, ratios, marginals = (
            stage.centre + point.shift,
            point.shift / strengths,
            point.marginals,
        )
        reached, growth = strengths.max(), min(1.5 * growth, _GROWTH)
        # A small change means little until even the lightest table pulls hard.
        strong = strengths.min() >= _LEAST_FINAL_STRENGTH or reached == _MOST_STRENGTH
        if strong and max(change / min(strengths.min(), 1), point.error) <= tol:
            return Fit(theta, marginals, True)
    return Fit(theta, family.evaluate(theta)[1], False)


class _Stage:
    """The dual has soft targets, `given / (1 + shift / strength)`. Cells given as 0 only pay the strength."""

    def __init__(
        self, family: Family, gauge: Gauge, given: Array, strengths: Array, theta: Array
    ) -> None:
        self.family, self.moving, self._gauge, self._given, self._strengths = (
            family,
            given > 0,
            gauge,
            given,
            strengths,
        )
        self.centre = theta - strengths * ~self.moving
        self._solver_age = 0

    def at(self, shift: Array) -> Point:
        log_partition, marginals = self.family.evaluate(self.centre + shift)
        targets = Targets(self._targets(shift), self.moving)
        value = log_partition - (self._strengths * self._given) @ np.log1p(
            shift / self._strengths
        )
        return Point(shift, marginals, value, *targets.miss(marginals))

    def longest_step(self, shift: Array, direction: Array) -> float:
        return 0.9 / max((-direction / (self._strengths + shift)).max(), 1e-300)

    def extra_curvature(self, point: Point) -> Array:
        """A marginal above its target shows where that is heading, which keeps steps clear of the pole."""
        return np.maximum(self._targets(point.shift), point.marginals * self.moving) / (
            self._strengths + point.shift
        )

    def rough_inverse(self, point: Point) -> Inverse:
        """The covariance is flat along gauges, so those are solved for exactly and the rest is whitened."""
        if self._solver_age % 50 == 0:
            give = self.extra_curvature(point)
            self._give = np.where(
                self.moving | np.isinf(self.centre), give, 1e4 * give.max()
            )
            self._solve = self._gauge.solver(self._give)
        self._solver_age += 1
        give, solve = self._give, self._solve
        whiten = partial(
            self.family.whitening,
            probabilities=(point.marginals + self._targets(point.shift)) / 2,
        )

        def apply(gradient: Array) -> Array:
            gauge = solve(gradient, 0)
            rest = whiten(gradient - give * gauge)
            return (gauge + rest - solve(give * rest, 0)) * self.moving

        return apply

    def _targets(self, shift: Array) -> Array:
        return self._given / (1 + shift / self._strengths)
