"""Which cells the zeros leave possible, and errors for statements that cannot hold."""

import numpy as np

from ..core.errors import InfeasibleError, keyword, option, table_keyword
from ..core.potential import Potential, log
from ..core.zeros import IMPOSSIBLE, Zeros
from ..fitting.oracles import LogLinear
from ..fitting.problem import Problem
from ..inference import exact
from ..knowledge.base import KnowledgeBase
from ..knowledge.bounds import contradiction

Array = np.ndarray
AnyPlan = exact.Plan | exact.Enumeration | None


def restrict_to_possible(
    problem: Problem,
    kb: KnowledgeBase,
    prior: Potential | None,
    relax: bool,
    plans: tuple[AnyPlan, exact.Plan | None],
) -> None:
    """Narrow the problem's cells to those that some state has, or raise.

    The plans are the oracle's, which may rely on zeros, and one that relies on none.
    A soft statement gives way to the zeros of hard ones, and to no others.
    """
    model = problem.model
    legal = model.legal(problem.cells.allowed)
    if legal.all():
        return
    possible = _supported(model, plans[0], legal)
    cells = model.tables.cells_of(kb.layout)
    if not kb.table_set.statements:
        doubtful = np.flatnonzero(~possible[cells] & (kb.probabilities > 0))
    else:
        hard_zeros = np.bincount(cells, ~kb.table_set.allowed(relax=True)) > 0
        legal = np.ones(model.layout.size, bool)
        legal[model.cells] = ~hard_zeros
        unforbidden = _supported(model, plans[1], legal)[cells]
        doubtful = _starved_cells(kb, possible[cells], unforbidden)
    if doubtful.size:
        _prove_impossible(kb, prior, kb.table_set.allowed(relax), doubtful)
    else:
        problem.cells = problem.cells._replace(allowed=possible)


def check_hard_statements(
    kb: KnowledgeBase, prior: Potential | None, memory_limit: float
) -> None:
    """Raise if some hard statements provably cannot hold together."""
    if not any(s.measurements.hard.any() for s in kb.table_set.statements.values()):
        return
    slots = contradiction(kb.table_set, prior, memory_limit)
    if slots is not None:
        and_prior = ", with the prior's zeros," if prior and prior.has_zeros else ""
        raise InfeasibleError(
            f"The hard {kb.describe(slots)}{and_prior} cannot hold together. "
            f"Correct one, or let it give way: leave out {keyword('exact')}, or give "
            f"{keyword('n')} or {keyword('standard_error')}."
        )


def _supported(model: LogLinear, plan: AnyPlan, legal: Array) -> Array:
    """The tables' cells that a legal state has; without a plan, by arc consistency."""
    if plan is None:
        return Zeros(model.layout, legal).supported()[model.cells]
    done = exact.run(plan, log(legal))
    if done.log_partition == -np.inf:
        return np.zeros(model.tables.size, bool)
    return done.marginals()[model.cells] > 0


def _starved_cells(kb: KnowledgeBase, possible: Array, unforbidden: Array) -> Array:
    """A cell of each row that needs some probability, and can have none."""
    own = kb.table_set.measurements
    if not possible.any():
        return np.arange(1)
    needs = (own.lows > 0) & (own.errors == 0) & (own.row_sums @ possible == 0)
    needs &= (own.group_sums @ possible > 0)[own.groups]
    needs &= own.hard | (own.row_sums @ unforbidden > 0)
    in_needy_row = np.append(needs, False)[own.cell_rows] & (own.scores > 0)
    return np.flatnonzero(in_needy_row & (unforbidden | own.hard[own.cell_rows]))


def _prove_impossible(
    kb: KnowledgeBase, prior: Potential | None, allowed: Array, doubtful: Array
) -> None:
    """Raise if the zeros provably rule out one of some cells of the knowledge base.

    A marginal of 0 may be underflow, so each needs a proof.
    """
    layout = kb.layout
    if prior:
        layout = layout.extended(prior.layout.scopes)
        allowed = np.concatenate([allowed, prior.values > -np.inf])
    zeros = Zeros(layout, allowed)
    status, _ = zeros.solve(np.random.default_rng(0))
    found = zeros.blame({}) if status == IMPOSSIBLE else None
    if found:
        raise InfeasibleError(
            f"The zeros of {_describe(kb, found[0])} leave no possible state. "
            + _remedy(kb, found[0])
        )
    for cell in doubtful.tolist():
        j, states = kb.layout.cell(cell)
        found = zeros.blame(states)
        if found:
            own = kb.table_set.measurements
            raise InfeasibleError(
                f"The cell {kb.domain.describe_cell(states)} has probability "
                f"{own.shares[own.cell_rows[cell]]:.3g} in {kb.describe([j])}, but the "
                f"zeros of {_describe(kb, found[0])} rule it out. "
                + _remedy(kb, found[0])
            )


def _describe(kb: KnowledgeBase, tables: list[int]) -> str:
    own = [j for j in tables if j < len(kb)]
    names = [kb.describe(own)] if own else []
    if len(own) < len(tables):
        names.append("the prior")
    return " and ".join(names)


def _remedy(kb: KnowledgeBase, tables: list[int]) -> str:
    own = [j for j in tables if j < len(kb)]
    if not own:
        return (
            "The prior's zeros always hold: give it some mass there, or correct the "
            "table."
        )
    if all(kb.table_set.measurements_of(j).hard.any() for j in own):
        return "Those zeros are exact: correct a statement, or let one be soft."
    relax = option("zeros", "relax")
    return (
        f"If those zeros only mean that no case was seen, pass {relax}. If the counts "
        f"were rounded, say so with {table_keyword('rounded')}; if a table counts only "
        f"a part of the population, with {table_keyword('where')}."
    )
