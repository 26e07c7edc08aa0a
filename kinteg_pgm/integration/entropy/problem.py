"""What the solvers share: the family of models, the marginals to reach, and when they are reached."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...core.layout import Layout
from ...core.potential import Potential
from ...core.regions import Regions
from ...core.runtime import bare_kernel
from ...inference import exact
from ...inference.mcmc import Mixture
from .start import Peeling
from .whitening import Whitening

Array = np.ndarray

_RELATIVE = 100  # a cell must also be right to this many times tol of its own size


class Family:
    """The models `prior * exp(theta)`, where theta is laid out as the tables."""

    def __init__(self, tables: Layout, prior: Potential | None = None) -> None:
        self.tables, self.has_prior = tables, prior is not None
        self.layout = tables.extended(prior.layout.scopes) if prior else tables
        self._prior = prior.values if prior else np.empty(0)
        self.plan: Any = None  # a Plan or a Enumeration; None beyond exact reach

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.tables)

    @cached_property
    def peeling(self) -> Peeling:
        return Peeling(self.regions)

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening(self.regions)

    def values(self, theta: Array) -> Array:
        return np.concatenate([theta, self._prior]) if self.has_prior else theta

    def legal(self, allowed: Array) -> Array:
        """The allowed cells of the tables, and then the prior's that are no zeros."""
        return np.concatenate([allowed, self._prior > -np.inf])

    def times(self, factor: Potential) -> "Family":
        """The family with one more factor in its prior. It has no plan yet."""
        rest = self.potential(np.zeros(self.tables.size)).tables()
        return Family(
            self.tables, Potential.from_tables(factor.cards, [*rest, *factor.tables()])
        )

    def potential(self, theta: Array) -> Potential:
        return Potential.from_flat(self.layout, self.values(theta))

    def run(self, theta: Array) -> exact.Pass:
        return exact.run(self.plan, self.values(theta))

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The log partition function, and its gradient: the marginals."""
        done = self.run(theta)
        return done.log_partition, done.marginals()[: self.tables.size]


class Miss(NamedTuple):
    """How far marginals are from their targets, in the pinned cells."""

    differences: Array
    largest: float
    error: float
    """The largest difference, where that of a small cell counts in proportion."""


class Targets(NamedTuple):
    """Marginals that agree on shared variables. A cell that is not `pinned` is free or, if its value is 0, empty."""

    values: Array
    pinned: Array

    def miss(self, marginals: Array) -> Miss:
        differences = np.empty(len(marginals))
        return Miss(
            differences, *_compare(marginals, self.values, self.pinned, differences)
        )


@bare_kernel
def _compare(
    marginals: Array, targets: Array, pinned: Array, differences: Array
) -> tuple[float, float]:
    largest = error = 0.0
    for cell in range(len(marginals)):
        differences[cell] = marginals[cell] - targets[cell] if pinned[cell] else 0.0
        if differences[cell] != 0:
            size = (
                abs(differences[cell]) if abs(differences[cell]) < np.inf else np.inf
            )  # NaN too
            largest = max(largest, size)
            error = max(error, size / min(_RELATIVE * targets[cell], 1.0))
    return largest, error


class Budget:
    """The steps that a fit may take, and the largest cell error after each that it took."""

    def __init__(
        self, steps: int, seconds: float, tick: Callable[[], object] = lambda: None
    ) -> None:
        self.errors: list[float] = []
        self._relative_errors: list[float] = []
        self._steps, self.seconds, self._tick = steps, seconds, tick

    @property
    def left(self) -> bool:
        return len(self.errors) <= self._steps and self.seconds > 0

    def record(self, largest: float, error: float) -> None:
        self.errors.append(largest)
        self._relative_errors.append(error)
        self._tick()

    def stalled(self, since: int, patience: int) -> bool:
        """Whether the later half of the steps from `since` failed to halve either kind of error."""
        steps = len(self.errors) - since
        if steps < patience or steps % 8:
            return False
        middle = since + steps // 2
        return all(
            min(e[middle:]) > min(e[since:middle]) / 2
            for e in (self.errors, self._relative_errors)
        )


class Fit(NamedTuple):
    theta: Array
    marginals: Array
    converged: bool
    standard_errors: Array | None = None
    mixture: Mixture | None = None

    @property
    def mixed(self) -> bool:
        """False if fresh chains did not agree, so that the marginals have no standard errors."""
        return self.standard_errors is None or not np.isnan(self.standard_errors[0])
