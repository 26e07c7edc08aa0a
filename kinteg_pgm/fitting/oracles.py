"""The models that a fit chooses from, and the exact oracle that gives their marginals.

An oracle turns log-tables into log Z and its gradient, the marginals. The oracle of
Markov chains is in `stochastic/`.
"""

import copy
from functools import cached_property
from typing import Any

import numpy as np

from ..core.layout import Layout
from ..core.potential import Potential, log
from ..core.regions import Regions
from ..inference import exact
from .curvature.whitening import Whitening
from .start import TreeDecomposition

Array = np.ndarray


class LogLinear:
    """The models `prior * exp(theta)`, where theta is laid out as the tables.

    No two tables have the same scope. Inference runs on `layout`, which by default is
    that of the resulting `Potential`, so that one plan serves the fit and the model.
    The first tables, by default all, are `full`: each of their cells has a target.
    """

    def __init__(
        self,
        tables: Layout,
        prior: Potential | None = None,
        layout: Layout | None = None,
        full: Layout | None = None,
    ) -> None:
        self.tables = tables
        self.full = tables if full is None else full
        self.has_prior = prior is not None
        scopes = [*tables.scopes, *(prior.layout.scopes if prior else ())]
        self.layout = layout or Potential.layout_for(tables.cards, scopes)
        self.cells = _as_slice(self.layout.cells_of(tables))
        self.patterns: dict[Any, Any] = {}
        """The last sparse Hessian's, which later stages of the fit can often use."""
        self._base = np.zeros(self.layout.size)
        if prior:
            self._base[self.layout.cells_of(prior.layout)] = prior.values

    @cached_property
    def regions(self) -> Regions:
        return Regions(self.tables)

    @cached_property
    def full_regions(self) -> Regions:
        return self.regions if self.full is self.tables else Regions(self.full)

    @cached_property
    def decomposition(self) -> TreeDecomposition:
        return TreeDecomposition(self.full_regions)

    @cached_property
    def whitening(self) -> Whitening:
        return Whitening(self.full_regions)

    def tilted(self, offsets: Array | None) -> LogLinear:
        """The same models, with further log-tables in their prior."""
        if offsets is None:
            return self
        other = copy.copy(self)
        other.has_prior = True
        other._base = self.values(offsets)
        return other

    def values(self, theta: Array) -> Array:
        """The log-tables, laid out as `layout`."""
        values = self._base.copy()
        values[self.cells] += theta
        return values

    def legal(self, allowed: Array) -> Array:
        """The cells of `layout` that the tables allow and that the prior does too."""
        legal = self._base > -np.inf
        legal[self.cells] &= allowed
        return legal

    def potential(self, theta: Array) -> Potential:
        return Potential(self.layout, self.values(theta))


class ExactOracle:
    """Exact inference on a log-linear model, by a junction tree or a list of states.

    Cells that are not `allowed` count as zeros, whatever their multipliers. Whatever
    else is planned or allocated for the fit obeys `memory_limit` too.
    """

    def __init__(
        self,
        model: LogLinear,
        plan: exact.Plan | exact.Enumeration,
        memory_limit: float = exact.MEMORY_LIMIT,
        allowed: Array | None = None,
    ) -> None:
        self.model = model
        self.plan = plan
        self.memory_limit = memory_limit
        self._zeros = np.empty(0, int)
        if allowed is not None and not allowed.all():
            self._zeros = np.arange(model.layout.size)[model.cells][~allowed]

    def values(self, theta: Array) -> Array:
        values = self.model.values(theta)
        if len(self._zeros):
            values[self._zeros] = -np.inf
        return values

    def run(self, theta: Array) -> exact.Pass:
        return exact.run(self.plan, self.values(theta))

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        """The log partition function, and its gradient: the marginals."""
        done = self.run(theta)
        return done.log_partition, done.marginals()[self.model.cells]

    def largest_change(self, theta: Array, change: Array) -> float:
        """The most that `change` adds to the log-weight of a state that is possible."""
        values = log(self.values(theta) > -np.inf)
        values[self.model.cells] += change
        return exact.run(self.plan, values, maximise=True).log_partition

    def tilted(self, offsets: Array | None) -> ExactOracle:
        other = copy.copy(self)
        other.model = self.model.tilted(offsets)
        return other

    def restricted(self, allowed: Array) -> ExactOracle:
        """An oracle with more zeros. Listing the states that they leave may pay."""
        if np.count_nonzero(~allowed) <= len(self._zeros):
            return self
        plan = _quickest(self.model, allowed, self.plan, self.memory_limit)
        return ExactOracle(self.model, plan or self.plan, self.memory_limit, allowed)


def exact_oracle(
    model: LogLinear, allowed: Array, tree: exact.Plan | None, memory_limit: float
) -> ExactOracle | None:
    """The oracle of a junction tree or, if that is quicker, of the legal states."""
    plan = _quickest(model, allowed, tree, memory_limit)
    return ExactOracle(model, plan, memory_limit, allowed) if plan else None


def _as_slice(cells: Array) -> Array | slice:
    """Cells that lie side by side are read without a copy."""
    if (cells[1:] - cells[:-1] == 1).all():
        return slice(int(cells[0]), int(cells[-1]) + 1)
    return cells


def _quickest(
    model: LogLinear,
    allowed: Array,
    rival: exact.Plan | exact.Enumeration | None,
    memory_limit: float,
) -> exact.Plan | exact.Enumeration | None:
    legal = model.legal(allowed)
    if isinstance(rival, exact.Enumeration):
        kept = model.layout.total(log(legal), rival.states) == 0
        return exact.Enumeration(model.layout, rival.states[:, kept])
    return exact.enumerate_states(model.layout, legal, rival, memory_limit) or rival
