"""Exact answers, from plans that are kept between questions."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from functools import cached_property

import numpy as np

from ...core.errors import InfeasibleError, TooLargeError
from ...core.layout import Layout, Scope
from ...core.potential import Evidence, Potential, log
from ...core.prices import PLANNING_PER_TABLE
from ...core.zeros import Zeros
from .. import exact
from ..exact.conditionals import conditionals
from ..exact.matrix import is_large_matrix, joint_matrix
from ..exact.pruning import pruned_mode

Array = np.ndarray
AnyPlan = exact.Plan | exact.Enumeration

# Each set of observed variables has a plan of its own, and rows can have many sets.
_MOST_PLANS = 256
# A table's span is its largest log-value less its least finite one.
_SAFE_SPAN = 100  # several such tables multiply without underflow
_WIDEST_SPAN = 745  # exp(-745) is the least positive float
_WORTH_PRUNING_SECONDS = 0.005  # of a pass; pruning takes a few milliseconds itself


class ExactEngine:
    """Each question gives its exact answer, or None if that is too costly.

    Impossible evidence raises `InfeasibleError`, unless a method says otherwise.
    """

    def __init__(
        self, potential: Potential, memory_limit: float = exact.MEMORY_LIMIT
    ) -> None:
        self.potential = potential
        self.memory_limit = memory_limit
        self._planner = _Planner(potential, memory_limit)

    def within(self, subsets: Mapping[int, Array]) -> ExactEngine:
        """The engine of `Potential.within`, which shares this one's plans."""
        return self.of(self.potential.within(subsets))

    def of(self, potential: Potential) -> ExactEngine:
        """The same plans, for a potential with this one's layout and zeros or more."""
        engine = copy(self)
        engine.potential = potential
        return engine

    def adopt(self, layout: Layout, tree: exact.Plan | None) -> None:
        """Take over what `exact.plan` gave for a layout, within the usual limits."""
        self._planner.trees[layout] = tree

    @property
    def plan(self) -> AnyPlan | None:
        """The plan for questions without evidence."""
        return self._planner.plan(self.potential, (), ())

    def affords(self, observed: Collection[int], seconds: float) -> bool:
        """Whether a pass with these variables observed takes so long at most."""
        if self.plan and self.plan.seconds <= seconds:
            return True
        layout = self.potential.layout
        cards = [1 if v in observed else card for v, card in enumerate(layout.cards)]
        given = Layout(cards, layout.scopes)
        return exact.plan(given, seconds, self.memory_limit) is not None

    def run(
        self, evidence: Evidence, maximise: bool = False, scopes: Sequence[Scope] = ()
    ) -> exact.Pass | None:
        """A pass with a table for each of `scopes`. It accepts impossible evidence."""
        whole = self.potential
        known = whole.layout.place
        extra = tuple(dict.fromkeys([scope for scope in scopes if scope not in known]))
        plan: AnyPlan | None
        if evidence and not self._planner.quick_plan:
            # Evidence makes a model smaller, but only a new plan gains from that.
            given = whole.given(evidence)
            plan = self._planner.plan(given, tuple(evidence), extra)
            if isinstance(plan, exact.Plan):
                return exact.run(plan, given.values, maximise, given.constant)
        elif evidence and not extra:
            plan = self._planner.quick_plan
        else:
            plan = self._planner.plan(whole, (), extra)
        if plan is None:
            return None
        return exact.run(plan, whole.masked(evidence), maximise, whole.constant)

    def marginals(
        self, scopes: Sequence[Scope], evidence: Evidence, n_jobs: int = 1
    ) -> list[Array] | None:
        """The flat, normalised table of each scope."""
        is_joint = not evidence and list(scopes) == [(0, 1)]
        if is_joint and is_large_matrix(self.potential.layout):
            joint = joint_matrix(self.potential, n_jobs)
            if joint is not None:
                return [joint]
        forced = self._forced(evidence)
        if not forced:
            return self._marginals(scopes, evidence)
        return self._marginals_with(forced, scopes, evidence)

    def _marginals_with(
        self, forced: Evidence, scopes: Sequence[Scope], evidence: Evidence
    ) -> list[Array] | None:
        """Forced variables are observed in the pass, but keep their axes."""
        rests = [tuple(v for v in scope if v not in forced) for scope in scopes]
        found = self._marginals(list(filter(None, rests)), {**evidence, **forced})
        if found is None:
            return None
        parts = iter(found)
        tables = []
        for scope, rest in zip(scopes, rests):
            table = np.zeros([self.potential.cards[v] for v in scope])
            part = table[*(forced.get(v, slice(None)) for v in scope), ...]
            part[...] = next(parts).reshape(part.shape) if rest else 1
            tables.append(table.ravel())
        return tables

    def _forced(self, evidence: Evidence) -> Evidence:
        """The states that zeros add to the evidence, which shorten a slow pass."""
        potential = self.potential
        if not evidence or self._planner.quick_plan or not potential.has_zeros:
            return {}
        zeros = Zeros(potential.layout, potential.masked(evidence) > -np.inf)
        live = zeros.singles.split(zeros.surviving())
        return {
            v: int(states.argmax())
            for v, states in enumerate(live)
            if states.sum() == 1 < len(states) and v not in evidence
        }

    def _marginals(
        self, scopes: Sequence[Scope], evidence: Evidence
    ) -> list[Array] | None:
        done = _possible(self.run(evidence, scopes=scopes))
        if done is None:
            return None
        flat = done.marginals()
        layout = done.layout
        return [flat[layout.spans[layout.place[scope]]] for scope in scopes]

    def log_partition(self, evidence: Evidence) -> float | None:
        """The log of the total weight of the states that agree with the evidence."""
        done = _possible(self.run(evidence))
        return done.log_partition if done else None

    def draw(
        self, size: int, evidence: Evidence, rng: np.random.Generator, n_jobs: int = -1
    ) -> Array | None:
        """Rows as [variable, row]. The entries of observed variables mean nothing."""
        done = _possible(self.run(evidence))
        return done.draw(size, rng, n_jobs) if done else None

    def mode(self, evidence: Evidence) -> Array | None:
        """The most probable state. The entries of observed variables mean nothing."""
        quick = self._planner.quick_plan
        values = self.potential.masked(evidence)
        is_slow = not quick or quick.seconds > _WORTH_PRUNING_SECONDS
        if is_slow and values.nbytes <= self.memory_limit:
            masked = Potential(self.potential.layout, values)
            states = pruned_mode(masked, self._mode_of_part)
            if states is not None:
                return states
        done = exact.run(quick, values, True) if quick else self.run(evidence, True)
        return self._mode(_possible(done))

    def _mode_of_part(self, part: Potential) -> Array | None:
        return self._mode(ExactEngine(part, self.memory_limit).run({}, maximise=True))

    @staticmethod
    def _mode(done: exact.Pass | None) -> Array | None:
        if done is None or done.log_partition == -np.inf:
            return None
        # Every draw is a mode, and a fixed seed always breaks ties in one way.
        return done.draw(1, np.random.default_rng(0))[:, 0]

    def well_scaled(self) -> Potential:
        """The same distribution, in tables whose exponentials floats can hold.

        A fit at the boundary has huge logarithms that cancel. It is then rewritten
        as a product of conditionals. Any other potential is returned as it is.
        """
        span = _widest_span(self.potential)
        if span < _SAFE_SPAN:
            return self.potential
        rewritten = self._as_conditionals()
        if rewritten is not None:
            return rewritten
        if span > _WIDEST_SPAN:
            raise TooLargeError(
                f"One of the model's tables spans e^{span:.0f}, which floats cannot "
                "hold. Smooth the tables."
            )
        return self.potential

    def _as_conditionals(self) -> Potential | None:
        """Each variable given its neighbours when it is eliminated, if those fit."""
        try:
            found = conditionals(self.potential, {})
        except TooLargeError:
            return None
        tables = [(each.scope, log(each.table)) for each in found]
        constant = self.log_partition({}) or 0.0
        return Potential.from_tables(self.potential.cards, tables, constant)


class _Planner:
    """The plans for a potential. They also serve one that has further zeros."""

    def __init__(self, potential: Potential, memory_limit: float) -> None:
        self.potential = potential
        self.memory_limit = memory_limit
        self.trees: dict[Layout, exact.Plan | None] = {}
        self._plans: dict[tuple, AnyPlan | None] = {}

    @cached_property
    def quick_plan(self) -> exact.Plan | None:
        """A plan for the whole model, if a pass costs less than planning would."""
        layout = self.potential.layout
        planning = PLANNING_PER_TABLE * len(layout)
        return exact.plan(layout, planning, self.memory_limit, quick=True)

    @cached_property
    def _unrivalled_enumeration(self) -> exact.Enumeration | None:
        """Kept, since it is the same for all evidence and may fail only slowly."""
        return self._enumeration(None)

    def _enumeration(self, rival: exact.Plan | None) -> exact.Enumeration | None:
        """The possible states, if a pass over them costs less than the rival's."""
        possible = self.potential.values > -np.inf
        return exact.enumerate_states(
            self.potential.layout, possible, rival, self.memory_limit
        )

    def plan(
        self, given: Potential, observed: Scope, extra: tuple[Scope, ...]
    ) -> AnyPlan | None:
        """`_new_plan`, remembered. Earlier calls never change which plan it is."""
        plans = self._plans
        if (observed, extra) not in plans:
            if len(plans) >= _MOST_PLANS:
                # Replaced and not cleared, as another thread may be reading it.
                self._plans = plans = {}
            plans[observed, extra] = self._new_plan(given, extra)
        return plans[observed, extra]

    def _new_plan(self, given: Potential, extra: tuple[Scope, ...]) -> AnyPlan | None:
        """A junction tree of `given`, or an enumeration of the whole potential."""
        layout = given.layout.extended(extra)
        if layout in self.trees:
            tree = self.trees[layout]
        else:
            tree = exact.plan(layout, exact.AFFORDABLE_SECONDS, self.memory_limit)
        found = self._enumeration(tree) if tree else self._unrivalled_enumeration
        if found is None:
            return tree
        return exact.Enumeration(found.layout.extended(extra), found.states)


def _possible(done: exact.Pass | None) -> exact.Pass | None:
    if done and done.log_partition == -np.inf:
        raise InfeasibleError("The zeros and the evidence leave no possible state.")
    return done


def _widest_span(potential: Potential) -> float:
    layout = potential.layout
    largest = layout.per_cell(layout.per_table(potential.values, np.maximum))
    finite = potential.values > -np.inf
    return (largest[finite] - potential.values[finite]).max(initial=0)
