"""The stand-in for the inverse Hessian: whitening at first, and a Hessian once due."""

from functools import cached_property, partial
from typing import Protocol

import numpy as np

from ..consistency import Consistency
from ..junction import junction_tree
from ..linear import Inverse, nonzero
from ..losses import Loss
from ..oracles import ExactOracle, LogLinear
from ..statistics import Statistics
from .cliques import CliqueHessian
from .dense import dense_hessians
from .ranges import MergedEnds

Array = np.ndarray

_FIRST_STEPS = 40  # most fits end within these, and need no Hessian
_LEAST_STEPS = 3  # with one Hessian, for L-BFGS to mend it
# A Hessian is due when the steps since the last have cost this share of one.
_PATIENCE = 1 / 3
_MOST_CLIQUE_CELLS = 10**8  # more would fit in no memory that users give
_MOST_SECONDS = 60.0  # for one Hessian


class Hessian(Protocol):
    seconds: float
    setup_seconds: float
    roughness: float
    """How many times more steps it needs than an exact Hessian."""

    def inverse(self, theta: Array, marginals: Array, extra: Array) -> Inverse: ...


def hessians(oracle: ExactOracle, loss: Loss) -> dict[str, Hessian]:
    """Every affordable way to measure the curvature, by name."""
    ways: dict[str, Hessian] = dict(dense_hessians(oracle, loss))
    tree = junction_tree(oracle.model.layout, _MOST_CLIQUE_CELLS)
    if tree:
        cliques = CliqueHessian(oracle, tree, loss)
        if cliques.bytes <= oracle.memory_limit:
            ways["cliques"] = cliques
    return {name: way for name, way in ways.items() if way.seconds <= _MOST_SECONDS}


class Preconditioner:
    """`ways` limits the Hessians by name. With `newton`, one is due at every step."""

    def __init__(
        self,
        oracle: ExactOracle,
        loss: Loss,
        newton: bool = False,
        ways: tuple[str, ...] | None = None,
    ) -> None:
        self._oracle = oracle
        self._loss = loss
        self._moving = loss.filled
        self._newton = newton
        self._ways = ways
        self._inverse: Inverse | None = None
        self._age = 0
        self.measurements = 0

    def with_oracle(self, oracle: ExactOracle) -> Preconditioner:
        """One for another oracle of the same model. A sparse pattern is kept."""
        other = Preconditioner(oracle, self._loss, self._newton, self._ways)
        both = (self.hessian, other.hessian)
        return self if all(isinstance(way, CliqueHessian) for way in both) else other

    @cached_property
    def hessian(self) -> Hessian | None:
        """The way that gives most for its price."""
        ways = hessians(self._oracle, self._ends.loss)
        chosen = [
            ways[name] for name in ways if self._ways is None or name in self._ways
        ]
        return min(chosen, key=lambda way: way.seconds * way.roughness, default=None)

    @property
    def seconds(self) -> float:
        return self.hessian.seconds if self.hessian else 0.0

    @property
    def is_rough(self) -> bool:
        return self._inverse is None or self.hessian is None

    @property
    def is_stale(self) -> bool:
        return self._inverse is None or self._age > 1

    def is_due(self, step_seconds: float) -> bool:
        if self._newton:
            return self._inverse is None or self._age > 0
        if self._inverse is None and self._age < _FIRST_STEPS:
            return False
        if self.hessian is None:
            return self._inverse is not None and self._age > _FIRST_STEPS
        if self._age < _LEAST_STEPS * self.hessian.roughness:
            return False
        setup = 0 if self._inverse else self.hessian.setup_seconds
        return self._age * step_seconds > _PATIENCE * (self.seconds + setup)

    def measure(self, theta: Array, marginals: Array, extra: Array) -> None:
        """Measure the covariance. The loss's own curvature is `extra`."""
        self._age = 0
        self.measurements += 1
        if self.hessian:
            factorise = partial(self.hessian.inverse, theta, marginals)
            self._inverse = self._ends.inverse(factorise, extra)
        else:
            # A gauge cannot touch a cell that does not move, but for that cell's mass.
            self._give = np.where(self._moving, extra, marginals)
            self._inverse = self._equations.inverse(self._give)

    def inverse(self, marginals: Array, sizes: Array) -> Inverse:
        """The stand-in for one more step, towards targets of some sizes."""
        self._age += 1
        if self._inverse and self.hessian:
            return self._inverse
        whiten = whitening(self._oracle.model, self._loss.statistics, marginals, sizes)
        if self._inverse:
            return partial(self._beside_gauges, whiten, self._inverse)
        return lambda gradient: whiten(gradient) * self._moving

    def _beside_gauges(self, whiten: Inverse, solve: Inverse, gradient: Array) -> Array:
        """Along gauges the covariance is flat, so those are solved for exactly."""
        equations = self._equations

        def gauge(change: Array) -> Array:
            return equations.transpose @ solve(equations.matrix @ change)

        flat = gauge(gradient)
        rest = whiten(gradient - self._give * flat)
        return (flat + rest - gauge(self._give * rest)) * self._moving

    @cached_property
    def _ends(self) -> MergedEnds:
        return MergedEnds(self._loss)

    @cached_property
    def _equations(self) -> Consistency:
        regions = self._oracle.model.regions
        return Consistency(regions, self._loss.statistics, with_slacks=False)


def whitening(
    model: LogLinear,
    statistics: Statistics | None,
    marginals: Array,
    sizes: Array,
    floor: float = 0.0,
) -> Inverse:
    """Full tables are whitened together, and each row is divided by its variance."""
    # Halfway to the target, a step changes no log-probability by more than 2.
    halfway = (marginals + sizes) / 2
    if statistics is None:
        return partial(model.whitening, marginals=halfway, floor=floor)
    full = slice(model.full.size)
    rows = slice(statistics.cells, None)
    own_share = np.where(statistics.ratios > 0, 1 - statistics.ratios, 1)
    variances = (statistics.second_moments(marginals) + sizes[rows] * own_share) / 2
    variances = nonzero(variances + floor)

    def whiten(gradient: Array) -> Array:
        step = np.zeros(len(gradient))
        if model.full.size:
            step[full] = model.whitening(gradient[full], halfway[full], floor)
        step[rows] = gradient[rows] / variances
        return step

    return whiten
