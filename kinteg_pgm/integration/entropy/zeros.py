"""Which cells the zeros leave possible, and an error if they rule out one that a table fills."""

import numpy as np

from ...core.errors import InfeasibleError, option
from ...core.zeros import IMPOSSIBLE, Zeros
from ...inference import exact
from ...knowledge.base import KnowledgeBase
from .problem import Family

Array = np.ndarray


def possible_cells(kb: KnowledgeBase, family: Family, allowed: Array) -> Array:
    """The allowed cells that some legal state has; without a plan, those that arc consistency leaves."""
    legal = family.legal(allowed)
    if legal.all():
        return allowed
    if family.plan:
        done = exact.run(family.plan, np.where(legal, 0.0, -np.inf))
        possible = (done.marginals()[: len(allowed)] > 0) & (
            done.log_partition > -np.inf
        )
    else:
        possible = Zeros(family.layout, legal).supported()[: len(allowed)]
    if not (doubtful := np.flatnonzero(~possible & (kb.probabilities > 0))).size:
        return possible
    constraints = Zeros(family.layout, legal)
    status, _ = constraints.solve(np.random.default_rng(0))
    if status == IMPOSSIBLE and (found := constraints.blame({})):
        culprits = _describe(kb, found[0])
        raise InfeasibleError(
            f"The zeros of {culprits} leave no possible state. {_remedy(kb, found[0])}"
        )
    for (
        cell
    ) in doubtful.tolist():  # a marginal of 0 may be underflow, so each needs a proof
        j, states = kb.layout.cell(cell)
        if found := constraints.blame(states):
            raise InfeasibleError(
                f"The cell {kb.domain.describe_cell(states)} has probability {kb.probabilities[cell]:.3g} in "
                f"{kb.describe([j])}, but the zeros of {_describe(kb, found[0])} rule it out. {_remedy(kb, found[0])}"
            )
    return allowed


def _describe(kb: KnowledgeBase, tables: list[int]) -> str:
    own = [j for j in tables if j < len(kb)]
    return " and ".join(
        ([kb.describe(own)] if own else []) + ["the prior"] * (len(own) < len(tables))
    )


def _remedy(kb: KnowledgeBase, tables: list[int]) -> str:
    if min(tables) >= len(kb):
        return "The prior's zeros always hold: give it some mass there, or correct the table."
    relax = option("zeros", "relax")
    return f"If those zeros only mean that no case was seen, pass {relax}."
