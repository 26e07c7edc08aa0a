"""Switches between the modes of a large model, from which no jump is accepted.

A product of margins misses the weak ties within a mode, and thousands of those add up.
So each mode draws a candidate one variable at a time, given the ones before. A chain's
own state stands for its own mode, and it takes one of them all by their importance
weights, as in Carlin and Chib (1995).
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.runtime import routine
from .beliefs import Modes
from .energies import accumulate, local_energies
from .lanes import (
    LANES,
    SHORT,
    doubles,
    fetch,
    floats,
    integers,
    lane_numbers,
    load,
    store,
    sum_of_lanes,
    where,
)
from .numerics import log, uniform
from .single import drawn_from
from .sites import ZERO, Scratch, Sites

Array = np.ndarray

RARE_JUMPS = 0.02  # a rate of acceptance below which switches may do better

_ABOVE_ONE = 2.0**40  # a factor, as `log` takes nothing less than 1
_LARGEST_PRODUCT = 1e30  # of totals, for one logarithm; one more cannot overflow
_LIGHT = 0.3  # of the heaviest mode's weight; a lighter one takes part less often
_LEAST_CHANCE = 1 / 16  # so that no mode holds a chain for long
_LEAST_SHARE = 1e-4  # so that no one variable decides which mode a state is in


class Switches(NamedTuple):
    """Modes, as the kernel reads them."""

    conditionals: Array  # [mode, as `Sites.values`]
    logs: Array  # [mode, state]: margins, which say to which mode a state belongs
    chances: Array  # that each mode takes part in a switch
    afresh: bool = False
    """Whether chains give up their states, as if they had no weight."""


def compile_switches(conditionals: Array, modes: Modes) -> Switches:
    logs = np.pad(np.log(modes.shares.T + _LEAST_SHARE), [(0, 0), (0, SHORT)])
    weights = np.exp(modes.log_weights - modes.log_weights.max())
    chances = np.clip(weights / _LIGHT, _LEAST_CHANCE, 1)
    return Switches(conditionals, logs.astype(np.float32, "C"), chances)


@routine
def switch(
    model: Sites, modes: Switches, states: Array, generators: Array, scratch: Scratch
) -> float:
    """Give each chain a choice of all modes. Gives how many took another."""
    own = _nearest(model, modes, states)
    if modes.afresh:
        own = integers(-1)
    candidate = scratch.states
    chosen = own
    best = doubles(ZERO / 2)  # above every state that has a zero
    stuck = integers(0)
    for mode in range(len(modes.logs)):
        shared = sum_of_lanes(where(lane_numbers() == 0, uniform(generators), 0.0))
        if shared > modes.chances[mode]:
            stuck = where(own == mode, 1, stuck)
            continue
        guide = Sites(
            model.cards,
            model.sites,
            model.terms,
            model.members,
            modes.conditionals[mode],
        )
        weight = _draw(guide, own == mode, states, generators, scratch)
        # The largest log-weight plus Gumbel's noise is a draw by weight.
        weight -= doubles(log(1.0 + _ABOVE_ONE * log(1.0 / uniform(generators))))
        wins = (_nearest(model, modes, candidate) == mode) & (weight > best)
        best = where(wins, weight, best)
        chosen = where(wins, mode, chosen)
        _copy(candidate, wins, scratch.chosen)
    moves = where(chosen == own, 1, stuck) == 0
    _copy(scratch.chosen, moves, states)
    return sum_of_lanes(where(moves, floats(1.0), 0.0))


@routine
def _draw(
    guide: Sites, stays: Any, states: Array, generators: Array, scratch: Scratch
) -> Any:
    """Leave candidates in the scratch space, and give their log-importances.

    The guide's energies add up to the model's, so only their normalisers are left.
    """
    candidate = scratch.states
    sums = scratch.energies
    weight = doubles(0.0)
    product = floats(1.0)
    most = 1.0  # that it can be
    n = len(guide.cards)
    for v in range(n):
        card = guide.cards[v]
        local_energies(guide, np.uint32(2 * n + v), candidate, ZERO, scratch)
        top, total = accumulate(sums, 0, card, 1.0)
        drawn = drawn_from(sums, card, uniform(generators) * total)
        store(candidate, v * LANES, where(stays, load(states, v * LANES), drawn))
        weight += doubles(top)
        product *= total
        most *= card
        if most > _LARGEST_PRODUCT or v == n - 1:
            weight += doubles(log(product))
            product = floats(1.0)
            most = 1.0
    return weight


@routine
def _nearest(model: Sites, modes: Switches, states: Array) -> Any:
    """The mode whose margins make each chain's state likeliest."""
    nearest = integers(0)
    best = floats(-np.inf)
    for mode in range(len(modes.logs)):
        score = floats(0.0)
        start = 0
        for v in range(len(model.cards)):
            card = model.cards[v]
            score += fetch(modes.logs[mode], start, card, load(states, v * LANES))
            start += card
        nearest = where(score > best, mode, nearest)
        best = where(score > best, score, best)
    return nearest


@routine
def _copy(source: Array, lanes: Any, target: Array) -> None:
    """All variables, but not the row that follows them."""
    for place in range(0, source.size - LANES, LANES):
        store(target, place, where(lanes, load(source, place), load(target, place)))
