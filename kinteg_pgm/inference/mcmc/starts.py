"""Legal, dispersed states for chains to start from."""

from typing import NamedTuple

import numpy as np

from ...core.errors import ConvergenceError, InfeasibleError
from ...core.potential import Potential
from ...core.zeros import FOUND, IMPOSSIBLE, Zeros
from .chains import Chains
from .moves import Moves
from .tempering import heat

Array = np.ndarray

_MOST_SEARCHED = 128
_SIDE_FAILURES = 2000


class Starts(NamedTuple):
    states: Array  # [variable, chain]
    determined: Array  # the variables that the zeros provably leave one state


def scout(
    potential: Potential,
    moves: Moves,
    count: int,
    rng: np.random.Generator,
    n_jobs: int,
) -> Array:
    """Legal states, as [variable, chain], in as many modes as a short search can find.

    Half of the scouts fall straight from their starts, and half are cooled, with soft zeros.
    """
    starts = find_starts(potential, count, rng).states
    fallen, cooled = (
        Chains(starts[:, : count // 2], rng, n_jobs),
        Chains(starts[:, count // 2 :], rng, n_jobs),
    )
    cooled.advance(
        moves.replace(
            jumps=None,
            heat=heat(np.linspace(0.05, 1, 24)[:, None], potential.has_zeros),
        ),
        28,
    )
    fallen.advance(moves.replace(jumps=None), 4)
    states = np.hstack([fallen.states, cooled.states])
    chains = Chains(
        np.where(potential.log_weight(states) > -np.inf, states, starts), rng, n_jobs
    )
    chains.advance(moves, 12)
    return chains.states


def find_starts(potential: Potential, count: int, rng: np.random.Generator) -> Starts:
    """States in which, as far as the zeros allow, every variable takes more than one value."""
    cards = potential.layout.arrays[0]
    if potential.constant == -np.inf:
        raise InfeasibleError("The evidence is impossible.")
    if not potential.has_zeros:
        states = (
            rng.random((len(cards), count), np.float32)
            * cards[:, None].astype(np.float32)
        ).astype(np.uint16)
        # Random states all lie in the disordered phase, so a few chains start from order.
        ordered = min(count // 16, int(cards.max()))
        states[:, :ordered] = np.arange(ordered) % cards[:, None]
        return Starts(states, cards == 1)
    constraints = Zeros(potential.layout, potential.values > -np.inf)
    status, first = constraints.solve(rng)
    if status == IMPOSSIBLE:
        raise InfeasibleError("The zeros and the evidence leave no possible state.")
    if status != FOUND:
        raise ConvergenceError(
            "No state that avoids every zero was found, though none was ruled out. Smooth the tables, so that "
            "they have fewer zeros."
        )
    live, offsets = constraints.surviving(), constraints.singles.offsets[:-1]
    determined = constraints.singles.per_table(live.astype(int)) == 1
    attempts = [
        constraints.solve(rng, live, _SIDE_FAILURES)
        for _ in range(min(count, _MOST_SEARCHED) - 1)
    ]
    found = [first, *(states for status, states in attempts if status == FOUND)]
    constant = (np.array(found[: (count + 1) // 2]) == first).all(axis=0)
    rare: list[Array] = []
    for v in np.flatnonzero(constant & ~determined):
        if constant[v]:
            others = live.copy()
            others[offsets[v] + first[v]] = False
            status, states = constraints.solve(rng, others, _SIDE_FAILURES)
            determined[v] = status == IMPOSSIBLE
            if status == FOUND:
                rare.append(states)
                constant &= states == first
    found[(count + 1) // 2 : (count + 1) // 2] = rare
    return Starts(
        np.array(found, np.uint16).T.take(np.arange(count), axis=1, mode="wrap"),
        determined,
    )
