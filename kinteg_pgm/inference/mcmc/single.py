"""Moves of one variable at a time: Gibbs (JB 6.2) and Metropolis (JB 6.3)."""

from typing import Any, NamedTuple

import numpy as np

from ...core.runtime import routine, subroutine
from .lanes import (
    LANES,
    exp,
    floats,
    gather,
    integers,
    load,
    maximum,
    store,
    uniform,
    where,
)
from .sites import (
    CARD,
    END,
    MANY,
    Scratch,
    Sites,
    energy_of,
    local_energies,
    two_energies,
)

Array = np.ndarray

_MOVES = 15 / 16  # Metropolis sometimes stays put, or it would be periodic on fair bits


class Proposals(NamedTuple):
    """For each variable with a start of at least 0, a matrix [current, proposed] in `chances`."""

    starts: Array
    chances: Array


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
    for v in visits:
        card = model.sites[v, CARD]
        if card == 2 and model.sites[v, MANY] == model.sites[v, END]:
            low, high = two_energies(model, v, 0, states, floor)
            gain = (high - low) * beta
            odds = exp(0.0 - maximum(gain, 0.0 - gain))  # of the less likely state
            chosen = where(
                uniform(generators) * (odds + 1.0) < where(gain > 0.0, 1.0, odds),
                integers(1),
                0,
            )
            store(states, v * LANES, chosen)
        elif card > 1:
            local_energies(model, v, states, floor, scratch)
            energies = scratch.energies
            _, total = accumulate(energies, 0, card, beta)
            threshold, chosen = uniform(generators) * total, integers(0)
            for state in range(1, card):
                chosen = where(
                    load(energies, (state - 1) * LANES) <= threshold, state, chosen
                )
            store(states, v * LANES, chosen)


@subroutine
def accumulate(energies: Array, start: int, card: int, beta: float) -> tuple[Any, Any]:
    """Turn energies into running sums of weights. Gives the energy whose weight is 1, and the total."""
    top, total = floats(-np.inf), floats(0.0)
    for state in range(card):
        top = maximum(top, load(energies, start + state * LANES))
    for state in range(card):
        total += exp((load(energies, start + state * LANES) - top) * beta)
        store(energies, start + state * LANES, total)
    return top, total


@routine
def metropolis_sweep(
    model: Sites, proposals: Proposals, visits: Array, states: Array, generators: Array,
    beta: float, floor: float, scratch: Scratch,
) -> None:  # fmt: skip
    for v in visits:
        card, current, start, bias = (
            model.sites[v, CARD],
            load(states, v * LANES),
            proposals.starts[v],
            floats(1.0),
        )
        if card == 2 and start < 0 and model.sites[v, MANY] == model.sites[v, END]:
            low, high = two_energies(model, v, 0, states, floor)
            proposed, gain = current ^ 1, where(current == 0, high - low, low - high)
        elif card > 1:
            if start < 0:
                proposed = integers(uniform(generators) * (card - 1))
                proposed = where(proposed >= current, proposed + 1, proposed)
            else:
                proposed, bias = _propose(
                    proposals.chances[start:], card, current, uniform(generators)
                )
            local_energies(model, v, states, floor, scratch)
            gain = energy_of(proposed, card, scratch.energies) - energy_of(
                current, card, scratch.energies
            )
        else:
            continue
        gain = gain * beta
        shrink = exp(0.0 - maximum(gain, 0.0 - gain))
        draw = uniform(generators) * (1 / _MOVES)
        accept = (draw < 1.0) & where(
            gain > 0.0, draw * shrink < bias, draw < bias * shrink
        )
        store(states, v * LANES, where(accept, proposed, current))


@routine
def _propose(chances: Array, card: int, current: Any, draw: Any) -> tuple[Any, Any]:
    """A state from the user's proposal, and Hastings' ratio of the way back to the way there."""
    proposed, there = current, floats(1.0)
    for state in range(card):
        chance = gather(chances, current * card + state)
        reached = (draw >= 0.0) & (chance > 0.0)
        proposed, there, draw = (
            where(reached, state, proposed),
            where(reached, chance, there),
            draw - chance,
        )
    return proposed, gather(chances, proposed * card + current) / there
