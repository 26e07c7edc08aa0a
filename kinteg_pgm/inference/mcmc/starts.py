"""Legal, dispersed states for chains to start from, as [variable, chain]."""

from typing import NamedTuple

import numpy as np

from ...core.errors import ConvergenceError, InfeasibleError
from ...core.potential import Potential
from ...core.zeros import FOUND, IMPOSSIBLE, Zeros
from .chains import Chains
from .moves import Moves
from .tempering import heat

Array = np.ndarray

# Only the first legal state is essential, so further searches are few and short.
_MOST_SEARCHES = 128
_FAILURES_PER_SEARCH = 2000
# Random states all lie in the disordered phase, so one chain in so many starts ordered.
_CHAINS_PER_ORDERED = 16

# Scouts need only reach a mode, not mix, so all their runs are short.
_COOLING = np.linspace(0.05, 1, 24)
_QUENCH_SWEEPS = 4
_SETTLING_SWEEPS = 12


class Starts(NamedTuple):
    states: Array
    determined: Array  # the variables that the zeros provably leave one state


def find_starts(potential: Potential, count: int, rng: np.random.Generator) -> Starts:
    """States in which, as far as the zeros allow, every variable varies."""
    if potential.constant == -np.inf:
        raise InfeasibleError("The evidence is impossible.")
    if potential.has_zeros:
        return _searched_starts(potential, count, rng)
    return _random_starts(potential.layout.arrays[0], count, rng)


def scout(
    potential: Potential,
    moves: Moves,
    count: int,
    rng: np.random.Generator,
    n_jobs: int,
) -> Array:
    """Legal states in as many modes as a short search can find.

    Half of the scouts are quenched straight from their starts, and half are cooled,
    with soft zeros.
    """
    starts = find_starts(potential, count, rng).states
    quenched = Chains(starts[:, : count // 2], rng, n_jobs)
    cooled = Chains(starts[:, count // 2 :], rng, n_jobs)
    local = moves.replace(jumps=None)
    cooling = local.replace(heat=heat(_COOLING[:, None], potential.has_zeros))
    cooled.advance(cooling, len(_COOLING) + _QUENCH_SWEEPS)
    quenched.advance(local, _QUENCH_SWEEPS)

    states = np.hstack([quenched.states, cooled.states])
    is_legal = potential.log_weight(states) > -np.inf
    chains = Chains(np.where(is_legal, states, starts), rng, n_jobs)
    chains.advance(moves, _SETTLING_SWEEPS)
    return chains.states


def _random_starts(cards: Array, count: int, rng: np.random.Generator) -> Starts:
    uniforms = rng.random((len(cards), count), np.float32)
    states = (uniforms * cards[:, None].astype(np.float32)).astype(np.uint16)
    ordered = min(count // _CHAINS_PER_ORDERED, int(cards.max()))
    states[:, :ordered] = np.arange(ordered) % cards[:, None]
    return Starts(states, cards == 1)


def _searched_starts(
    potential: Potential, count: int, rng: np.random.Generator
) -> Starts:
    zeros = Zeros(potential.layout, potential.values > -np.inf)
    first = _legal_state(zeros, rng)
    live = zeros.surviving()
    determined = zeros.singles.per_table(live.astype(int)) == 1
    found = [first]
    for _ in range(min(count, _MOST_SEARCHES) - 1):
        status, states = zeros.solve(rng, live, _FAILURES_PER_SEARCH)
        if status == FOUND:
            found.append(states)

    # Half of the chains keep these starts. For a variable that is the same in all of
    # them, find a state in which it differs, or prove that there is none.
    half = (count + 1) // 2
    constant = (np.array(found[:half]) == first).all(axis=0)
    rare = []
    for v in np.flatnonzero(constant & ~determined):
        if not constant[v]:
            continue
        candidates = live.copy()
        candidates[zeros.singles.offsets[v] + first[v]] = False
        status, states = zeros.solve(rng, candidates, _FAILURES_PER_SEARCH)
        determined[v] = status == IMPOSSIBLE
        if status == FOUND:
            rare.append(states)
            constant &= states == first
    columns = np.array(found[:half] + rare + found[half:], np.uint16).T
    return Starts(columns.take(np.arange(count), axis=1, mode="wrap"), determined)


def _legal_state(zeros: Zeros, rng: np.random.Generator) -> Array:
    status, states = zeros.solve(rng)
    if status == IMPOSSIBLE:
        raise InfeasibleError("The zeros and the evidence leave no possible state.")
    if status != FOUND:
        raise ConvergenceError(
            "No state that avoids every zero was found, though none was ruled out. "
            "Smooth the tables, so that they have fewer zeros."
        )
    return states
