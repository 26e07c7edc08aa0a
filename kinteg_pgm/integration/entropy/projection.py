"""The model closest to the prior that has given marginals: LD's problem itself."""

from functools import partial

import numpy as np

from .curvature import Inverse
from .dual import ALWAYS, WHEN_SLOW, Point, minimise
from .problem import Budget, Family, Fit, Targets

Array = np.ndarray

_LONGEST_STEP = 8.0


def project(
    family: Family,
    targets: Targets,
    tol: float,
    budget: Budget,
    solver: str,
    patience: int = 120,
) -> Fit:
    """It does not converge if no joint distribution has the targets."""
    theta = first_guess(family, targets)
    if solver == "scaling":
        return _scale(family, targets, theta, tol, budget)
    dual = _Projection(family, targets, theta)
    point = dual.at(np.zeros(len(theta)))
    if point.value > -np.inf:
        point = minimise(
            dual,
            point,
            tol,
            budget,
            *((ALWAYS, 40) if solver == "newton" else (WHEN_SLOW, patience)),
        )
    return Fit(theta + point.shift, point.marginals, point.error <= tol)


def first_guess(family: Family, targets: Targets) -> Array:
    possible = targets.values > 0
    theta = np.zeros(len(possible))
    if (targets.pinned == possible).all() and (
        family.plan or not family.has_prior
    ):  # a free cell's theta must stay 0
        theta = family.peeling.logs(targets.values)
        if family.has_prior:
            theta -= family.peeling.logs(family.evaluate(0 * theta)[1])
    return np.where(possible, theta, -np.inf)


class _Projection:
    def __init__(self, family: Family, targets: Targets, centre: Array) -> None:
        self.family, self.centre, self.moving, self._targets = (
            family,
            centre,
            targets.pinned,
            targets,
        )

    def at(self, shift: Array) -> Point:
        log_partition, marginals = self.family.evaluate(self.centre + shift)
        return Point(
            shift,
            marginals,
            log_partition - shift @ self._targets.values,
            *self._targets.miss(marginals),
        )

    def longest_step(self, shift: Array, direction: Array) -> float:
        return _LONGEST_STEP / np.abs(direction).max()

    def extra_curvature(self, point: Point) -> Array:
        """Damping, which keeps steps short where the model has almost no mass to move."""
        return 0.01 * min(point.error, 1) * self._targets.values

    def rough_inverse(self, point: Point) -> Inverse:
        whiten = partial(
            self.family.whitening,
            probabilities=(point.marginals + self._targets.values) / 2,
        )
        return lambda gradient: whiten(gradient) * self.moving


def _scale(
    family: Family, targets: Targets, theta: Array, tol: float, budget: Budget
) -> Fit:
    """LD's iterative scaling: each table in turn is matched exactly."""
    since = len(budget.errors)
    marginals = family.evaluate(theta)[1]
    while True:
        _, largest, error = targets.miss(marginals)
        budget.record(largest, error)
        if error <= tol or not budget.left or budget.stalled(since, 400):
            return Fit(theta, marginals, error <= tol)
        for span in family.tables.spans:
            wanted, found, pinned = (
                targets.values[span],
                marginals[span],
                targets.pinned[span],
            )
            free = ~pinned & (found > 0)
            if not found[pinned].all():
                return Fit(theta, marginals, False)
            theta[span][pinned] += np.log(wanted[pinned] / found[pinned])
            if free.any():
                theta[span][free] += np.log(wanted[free].sum() / found[free].sum())
            marginals = family.evaluate(theta)[1]
            budget.seconds -= family.plan.seconds + 3e-5
