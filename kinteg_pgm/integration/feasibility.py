"""Which cells the zeros leave possible, and an error if they rule out a filled one."""

import numpy as np

from ..core.errors import InfeasibleError, option
from ..core.potential import Potential, log
from ..core.zeros import IMPOSSIBLE, Zeros
from ..fitting.oracles import ExactOracle, LogLinear
from ..inference import exact
from ..knowledge.base import KnowledgeBase

Array = np.ndarray


def possible_cells(
    model: LogLinear, oracle: ExactOracle | None, allowed: Array
) -> Array:
    """The allowed cells that some legal state has.

    Without an oracle, they are those that arc consistency leaves.
    """
    legal = model.legal(allowed)
    if legal.all():
        return allowed
    if oracle is None:
        return Zeros(model.layout, legal).supported()[model.cells]
    done = exact.run(oracle.plan, log(legal))
    if done.log_partition == -np.inf:
        return np.zeros(len(allowed), bool)
    return done.marginals()[model.cells] > 0


def check_cells_possible(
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
            raise InfeasibleError(
                f"The cell {kb.domain.describe_cell(states)} has probability "
                f"{kb.probabilities[cell]:.3g} in {kb.describe([j])}, but the zeros of "
                f"{_describe(kb, found[0])} rule it out. {_remedy(kb, found[0])}"
            )


def _describe(kb: KnowledgeBase, tables: list[int]) -> str:
    own = [j for j in tables if j < len(kb)]
    names = [kb.describe(own)] if own else []
    if len(own) < len(tables):
        names.append("the prior")
    return " and ".join(names)


def _remedy(kb: KnowledgeBase, tables: list[int]) -> str:
    if min(tables) >= len(kb):
        return (
            "The prior's zeros always hold: give it some mass there, or correct the "
            "table."
        )
    relax = option("zeros", "relax")
    return f"If those zeros only mean that no case was seen, pass {relax}."
