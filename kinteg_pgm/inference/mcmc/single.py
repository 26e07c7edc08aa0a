"""Moves of one variable at a time: Gibbs (JB 6.2) and Metropolis (JB 6.3).

`exp` takes no positive argument, so odds are always those of the less likely state.
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.lanes import LANES, floats, gather, integers, load, maximum, store, where
from ...core.runtime import routine, subroutine
from .energies import accumulate, binary_gain, energy_of, local_energies
from .numerics import exp, uniform
from .sites import CARD, LARGE_TERMS, TERMS_END, Scratch, Sites

Array = np.ndarray

# Metropolis sometimes stays put, or it would be periodic on fair bits.
_MOVE_CHANCE = 15 / 16


class Proposals(NamedTuple):
    """Each variable's matrix [current, proposed], by its start in `chances`.

    With a start of -1, every other state is proposed equally often.
    """

    starts: Array
    chances: Array


def compile_proposals(matrices: dict[int, Array], variables: int) -> Proposals:
    starts = np.full(variables, -1)
    chances = [np.empty(0)]
    start = 0
    for v, matrix in matrices.items():
        starts[v] = start
        chances.append(matrix.ravel())
        start += matrix.size
    return Proposals(starts, np.concatenate(chances).astype(np.float32))


@routine
def gibbs_sweep(
    model: Sites,
    visits: Array,
    states: Array,
    generators: Array,
    beta: float,
    floor: float,
    scratch: Scratch,
) -> None:
    """Draw each variable in `visits` from its conditional, given all the others."""
    for v in visits:
        card = model.sites[v, CARD]
        all_small = model.sites[v, LARGE_TERMS] == model.sites[v, TERMS_END]
        if card == 2 and all_small:  # this case never leaves the registers
            gain = binary_gain(model, v, states, floor) * beta
            odds = exp(0.0 - maximum(gain, 0.0 - gain))
            high_weight = where(gain > 0.0, 1.0, odds)
            is_high = uniform(generators) * (odds + 1.0) < high_weight
            store(states, v * LANES, where(is_high, integers(1), 0))
        elif card > 1:
            local_energies(model, v, states, floor, scratch)
            sums = scratch.energies
            _, total = accumulate(sums, 0, card, beta)
            chosen = drawn_from(sums, card, uniform(generators) * total)
            store(states, v * LANES, chosen)


@subroutine
def drawn_from(sums: Array, card: int, threshold: Any) -> Any:
    """The state at which running sums of weights pass a threshold."""
    chosen = integers(0)
    for state in range(1, card):
        chosen = where(load(sums, (state - 1) * LANES) <= threshold, state, chosen)
    return chosen


@routine
def metropolis_sweep(
    model: Sites,
    proposals: Proposals,
    visits: Array,
    states: Array,
    generators: Array,
    beta: float,
    floor: float,
    scratch: Scratch,
) -> None:
    """Propose another state for each variable in `visits`."""
    for v in visits:
        card = model.sites[v, CARD]
        all_small = model.sites[v, LARGE_TERMS] == model.sites[v, TERMS_END]
        start = proposals.starts[v]
        current = load(states, v * LANES)
        hastings = floats(1.0)
        if card == 2 and start < 0 and all_small:
            gain = binary_gain(model, v, states, floor)
            proposed = current ^ 1
            gain = where(current == 0, gain, 0.0 - gain)
        elif card > 1:
            draw = uniform(generators)
            if start < 0:
                other = integers(draw * (card - 1))
                proposed = where(other >= current, other + 1, other)
            else:
                matrix = proposals.chances[start:]
                proposed, hastings = _propose(matrix, card, current, draw)
            local_energies(model, v, states, floor, scratch)
            gain = energy_of(proposed, card, scratch.energies)
            gain -= energy_of(current, card, scratch.energies)
        else:
            continue
        gain *= beta
        odds = exp(0.0 - maximum(gain, 0.0 - gain))
        # One draw serves twice: from 1 up the chain stays put, and below it is uniform.
        draw = uniform(generators) * (1 / _MOVE_CHANCE)
        passes = where(gain > 0.0, draw * odds < hastings, draw < hastings * odds)
        accept = (draw < 1.0) & passes
        store(states, v * LANES, where(accept, proposed, current))


@routine
def _propose(matrix: Array, card: int, current: Any, draw: Any) -> tuple[Any, Any]:
    """A state from the user's proposal, and Hastings' ratio of back to forth."""
    proposed = current
    forth = floats(1.0)
    for state in range(card):
        chance = gather(matrix, current * card + state)
        reached = (draw >= 0.0) & (chance > 0.0)
        proposed = where(reached, state, proposed)
        forth = where(reached, chance, forth)
        draw = draw - chance
    back = gather(matrix, proposed * card + current)
    return proposed, back / forth
