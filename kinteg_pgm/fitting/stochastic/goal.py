"""Where noisy steps should lead: hard targets, bounds, or targets that give way."""

import numpy as np

from ...core.layout import Layout
from ..losses import Conjugate, Loss
from ..oracles import LogLinear
from ..projection import first_guess

Array = np.ndarray

_TO_POLE = 0.5  # the share of the way to a count's pole that one step may go
_MOST_VARIANCE = 0.25  # of a share
# A conditional is judged as a share of its condition, or of this if that is rarer: the
# chains' noise would swamp it.
_LEAST_CONDITION = 0.2
_TYPICAL = 5.0  # multiplier of the first guess; a weaker pull cannot hold it


class Goal:
    """A loss's dual, seen from multipliers alone. A prior with weight softens it."""

    def __init__(self, loss: Loss, prior_weight: float) -> None:
        self.loss = loss
        self._moving = loss.filled
        self._sides = np.zeros(len(loss.targets))
        if loss.statistics:
            self._sides[loss.cells :] = loss.statistics.sides
        softness = None
        if prior_weight:
            softness = np.zeros(len(loss.targets))
            np.divide(prior_weight, loss.weights, out=softness, where=loss.weights > 0)
        self._conjugate = Conjugate(loss.targets, softness, loss.scales)

    def start(self, model: LogLinear) -> Array:
        theta = first_guess(model, self.loss)
        softness = self._conjugate.softness
        if softness is None:
            return theta
        origin = np.where(self.loss.allowed, 0, -np.inf)
        theta = self.moved(
            origin, np.where(self._moving, theta, 0) / (1 + _TYPICAL * softness)
        )
        # A cell with a target of 0 has no multiplier to find: it just pays its pull.
        unobserved = self.loss.allowed & ~self._moving & (softness > 0)
        theta[unobserved] = -1 / softness[unobserved]
        return theta

    def tables(self, theta: Array) -> Array:
        statistics = self.loss.statistics
        return statistics.tables(theta) if statistics else theta

    def shortfall(self, theta: Array, marginals: Array) -> Array:
        """Targets less statistics. A bound that does not bind has none."""
        gaps = (self._targets(theta).targets - self._expected(marginals)) * self._moving
        if self.loss.statistics:
            gaps[(self._sides * gaps > 0) & (theta == 0)] = 0
        return gaps

    def moved(self, theta: Array, step: Array) -> Array:
        """A bound's multiplier keeps its sign, and a count's avoids its pole."""
        conjugate = self._targets(theta)
        if conjugate.softness is not None:
            step = step / np.maximum(1, -conjugate.towards_pole(step) / _TO_POLE)
        theta = theta + step
        if self.loss.statistics:
            rows = slice(self.loss.cells, None)
            theta[rows][self._sides[rows] * theta[rows] > 0] = 0
        return theta

    def sizes(self, theta: Array, marginals: Array) -> tuple[Array, Array]:
        """The statistics, and how large their targets are."""
        sizes = np.abs(self._targets(theta).targets)
        statistics = self.loss.statistics
        if statistics:
            sizes[statistics.cells :] += statistics.ratios * statistics.masses(
                marginals
            )
        return self._expected(marginals), sizes

    def shrinkage(self, theta: Array, marginals: Array, shortfall: Array) -> Array:
        """The root of the factor by which each multiplier's step must be shortened.

        Targets that give way need shorter steps, and a bound that is idle takes none.
        """
        is_active = (self._sides == 0) | (shortfall != 0)
        targets, softness, scales = self._targets(theta)
        if softness is None:
            return is_active
        expected, sizes = self.sizes(theta, marginals)
        give = targets if scales is None else np.where(scales > 0, scales, targets)
        variances = np.maximum(np.abs(expected) + sizes, 1e-300) / 2
        return is_active * np.sqrt(variances / (variances + give * softness))

    def errors(self, theta: Array, marginals: Array) -> Array:
        """Of each statistic that has a target, or that must be 0."""
        expected = self._expected(marginals)
        gaps = (self._targets(theta).targets - expected) * self._moving
        errors = np.abs(gaps)
        statistics = self.loss.statistics
        if statistics:
            # A mean of multipliers is seldom just 0. A bound with slack is as wrong as
            # its push could have moved it.
            has_slack = self._sides * gaps > 0
            pushes = _MOST_VARIANCE * np.abs(theta[has_slack])
            errors[has_slack] = np.minimum(errors[has_slack], pushes)
            conditions = np.maximum(statistics.masses(marginals), _LEAST_CONDITION)
            errors[statistics.cells :] /= np.where(statistics.ratios > 0, conditions, 1)
        return np.where(self.loss.allowed, errors, expected)

    def table_errors(self, tables: Layout, theta: Array, marginals: Array) -> Array:
        """The largest error of each table's cells and rows."""
        errors = self.errors(theta, marginals)
        cells = errors[: tables.size]
        if self.loss.statistics:
            cells = cells + self.loss.statistics.sums.T @ errors[tables.size :]
        return tables.per_table(cells, np.maximum)

    def _expected(self, marginals: Array) -> Array:
        statistics = self.loss.statistics
        return statistics.expected(marginals) if statistics else marginals

    def _targets(self, theta: Array) -> Conjugate:
        if self._conjugate.softness is None:
            return self._conjugate
        return self._conjugate.moved(np.where(self._moving, theta, 0))[0]
