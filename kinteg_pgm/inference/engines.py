"""The two engines behind one set of questions, on integer variables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..core.errors import InfeasibleError, TooLargeError
from ..core.layout import Scope, code_type
from ..core.potential import Evidence, Potential, log
from . import exact
from .exact.order import small_order
from .mcmc import CHAINS, Mixture, Record, Run, Scheme, Settings, estimate_log_partition

Array = np.ndarray

_PLANNING_SECONDS_PER_TABLE = 3e-5
_MOST_PLANS = 256
_TAME_DEPTH, _DEEPEST = 100, 745  # of a log-value below its table's largest
_TAMED_CELLS = 2 * 10**7


class Exact:
    """Exact answers, or None where they are too costly. Plans are kept between questions."""

    def __init__(
        self, potential: Potential, memory_limit: float = exact.MEMORY_LIMIT
    ) -> None:
        self.potential, self.memory_limit = potential, memory_limit
        self._plans: dict[tuple, exact.Plan | exact.Enumeration | None] = {}

    @property
    def plan(self) -> exact.Plan | exact.Enumeration | None:
        return self._plan(self.potential, (), ())

    def run(
        self, evidence: Evidence, maximise: bool = False, scopes: Sequence[Scope] = ()
    ) -> exact.Pass | None:
        """A pass with a table for each of `scopes`. Unlike the others, it accepts impossible evidence."""
        whole = self.potential
        extra = tuple(
            dict.fromkeys(scope for scope in scopes if scope not in whole.layout.place)
        )
        plan: exact.Plan | exact.Enumeration | None
        if (
            evidence and not self._quick_plan
        ):  # evidence makes a model smaller, but only a new plan gains from that
            given = whole.given(evidence)
            if isinstance(
                plan := self._plan(given, tuple(evidence), extra), exact.Plan
            ):
                return exact.run(plan, given.values, maximise, given.constant)
        else:
            plan = (
                self._quick_plan
                if evidence and not extra
                else self._plan(whole, (), extra)
            )
        return (
            exact.run(plan, whole.masked(evidence), maximise, whole.constant)
            if plan
            else None
        )

    def marginals(
        self, scopes: Sequence[Scope], evidence: Evidence
    ) -> list[Array] | None:
        if not (done := _possible(self.run(evidence, scopes=scopes))):
            return None
        flat, layout = done.marginals(), done.layout
        return [flat[layout.spans[layout.place[scope]]] for scope in scopes]

    def single_marginals(self, evidence: Evidence) -> Array | None:
        """Every variable's marginal, flat, if the plan in hand gives them. None too if the evidence is impossible."""
        done = self.run(evidence) if self._quick_plan else None
        if done is None or done.log_partition == -np.inf:
            return None
        return done.marginals()[: done.layout.offsets[len(done.layout.cards)]]

    def log_partition(self, evidence: Evidence) -> float | None:
        done = _possible(self.run(evidence))
        return done.log_partition if done else None

    def draw(
        self, size: int, evidence: Evidence, rng: np.random.Generator, n_jobs: int = -1
    ) -> Array | None:
        done = _possible(self.run(evidence))
        return (
            _with_evidence(done.draw(size, rng, n_jobs), self.potential, evidence)
            if done
            else None
        )

    def mode(self, evidence: Evidence) -> Array | None:
        """The most probable state of the unobserved variables, each in its place."""
        done = _possible(self.run(evidence, maximise=True))
        return done.draw(1, np.random.default_rng(0))[:, 0] if done else None

    def tamed(self) -> Potential:
        """The potential, or the same distribution as conditionals if plain floats could not hold its tables.

        A fit at the boundary has huge logarithms that cancel. Their exponentials would overflow.
        """
        potential, layout = self.potential, self.potential.layout
        tops = layout.per_cell(layout.per_table(potential.values, np.maximum))
        finite = potential.values > -np.inf
        if (
            depth := (tops[finite] - potential.values[finite]).max(initial=0)
        ) < _TAME_DEPTH:
            return potential
        order = small_order(
            layout.cards, layout.without_constants(), _TAMED_CELLS, _TAMED_CELLS
        )
        cliques = {v: tuple(sorted({v, *others})) for v, others in order or ()}
        if cliques and (joints := self.marginals(list(cliques.values()), {})):
            tables = []
            for (v, clique), joint in zip(cliques.items(), joints):
                joint = joint.reshape([layout.cards[u] for u in clique])
                tables.append(
                    (
                        clique,
                        log(
                            joint
                            / np.maximum(
                                joint.sum(clique.index(v), keepdims=True), 1e-300
                            )
                        ),
                    )
                )
            return Potential.from_tables(
                layout.cards, tables, self.log_partition({}) or 0.0
            )
        if depth > _DEEPEST:
            raise TooLargeError(
                f"One of the model's tables spans e^{depth:.0f}, which floats cannot hold. Smooth the tables."
            )
        return potential

    @cached_property
    def _quick_plan(self) -> exact.Plan | None:
        """A plan for the whole model, if a pass costs less than planning would."""
        planning = _PLANNING_SECONDS_PER_TABLE * len(self.potential.layout)
        return exact.plan(
            self.potential.layout, planning, self.memory_limit, quick=True
        )

    @cached_property
    def _longest_listing(self) -> exact.Enumeration | None:
        return self._listing(None)

    def _listing(self, rival: exact.Plan | None) -> exact.Enumeration | None:
        return exact.enumerate_states(
            self.potential.layout,
            self.potential.values > -np.inf,
            rival,
            self.memory_limit,
        )

    def _plan(
        self, given: Potential, observed: Scope, extra: tuple[Scope, ...]
    ) -> exact.Plan | exact.Enumeration | None:
        """A plan for the conditional potential, or a listing of the whole one. Earlier calls never change which."""
        plans = self._plans
        if (observed, extra) not in plans:
            if len(plans) >= _MOST_PLANS:
                self._plans = plans = {}
            plan = exact.plan(
                given.layout.extended(extra),
                exact.AFFORDABLE_SECONDS,
                self.memory_limit,
            )
            listing = self._listing(plan) if plan else self._longest_listing
            plans[observed, extra] = (
                exact.Enumeration(listing.layout.extended(extra), listing.states)
                if listing
                else plan
            )
        return plans[observed, extra]


@dataclass(frozen=True)
class Sampled:
    """Answers from Markov chains, each with the record of its run."""

    potential: Potential
    mixture: Mixture | None = None
    scheme: Scheme = field(default_factory=Scheme)
    settings: Settings = field(default_factory=Settings)

    def marginals(
        self, scopes: Sequence[Scope], evidence: Evidence, rng: np.random.Generator
    ) -> tuple[list[Array], Record]:
        record = self._run(evidence, rng, self.settings).estimate(scopes)
        return record.estimates(scopes, record.summary.mean), record

    def draw(
        self, size: int, evidence: Evidence, rng: np.random.Generator
    ) -> tuple[Array, Record]:
        # A large sample pays for the warm-up of more chains, which keep more cores busy.
        chains = self.settings.chains or CHAINS * min(8, math.ceil(size / 50_000) or 1)
        record = self._run(evidence, rng, replace(self.settings, chains=chains)).sample(
            size
        )
        rows = record.draws.transpose(1, 0, 2).reshape(record.draws.shape[1], -1)[
            :, :size
        ]
        return _with_evidence(rows, self.potential, evidence), record

    def log_partition(
        self, evidence: Evidence, rng: np.random.Generator
    ) -> tuple[float, float]:
        return estimate_log_partition(
            self.potential.given(evidence), self._mixture(evidence), rng, self.settings
        )

    def _run(
        self, evidence: Evidence, rng: np.random.Generator, settings: Settings
    ) -> Run:
        return Run(
            self.potential.given(evidence),
            rng,
            settings,
            self.scheme,
            self._mixture(evidence),
        )

    def _mixture(self, evidence: Evidence) -> Mixture | None:
        return (
            self.mixture.given(self.potential.layout.singles(), evidence)
            if self.mixture and evidence
            else self.mixture
        )


def _with_evidence(rows: Array, potential: Potential, evidence: Evidence) -> Array:
    """Rows of a conditional potential, with the observed states put back."""
    if evidence:
        rows = rows.astype(code_type(potential.cards))
        rows[list(evidence)] = np.array(list(evidence.values()))[:, None]
    return rows


def _possible(done: exact.Pass | None) -> exact.Pass | None:
    if done and done.log_partition == -np.inf:
        raise InfeasibleError("The zeros and the evidence leave no possible state.")
    return done
