"""Switches between the modes of a large model, from which no jump is accepted.

A product of margins misses the weak ties within a mode, and thousands of those add up.
So each mode draws a candidate one variable at a time, given the ones before. A chain's
own state stands for its own mode, as in Carlin and Chib (1995). It picks another by
their importance weights, and accepts that as in Liu (1996).
"""

from typing import Any, NamedTuple

import numpy as np

from ...core.lanes import (
    LANES,
    doubles,
    fetch,
    floats,
    integers,
    lane_numbers,
    load,
    maximum,
    narrowed,
    store,
    sum_of_lanes,
    where,
)
from ...core.runtime import routine
from .energies import accumulate, local_energies
from .numerics import exp, log, uniform
from .single import drawn_from
from .sites import CARD, UNARY, VARIABLE, ZERO, Scratch, Sites

Array = np.ndarray

RARE_JUMPS = 0.02  # a rate of acceptance below which switches may do better

_LARGEST_PRODUCT = 1e30  # of totals, for one logarithm; one more cannot overflow
# The odds of a move are reckoned against this share of all weight at least, or a chain
# would alternate between two equal modes.
_LEAST_REST = 3 / 4


class Switches(NamedTuple):
    """Modes, as the kernel reads them."""

    guide: Sites  # in the order of drawing
    conditionals: Array  # [mode, as the guide's values]
    signs: Array  # rows of sites, whose variables say to which mode a state belongs
    logs: Array  # [mode, state]: margins
    chances: Array  # that each mode takes part in a switch
    afresh: bool = False
    """Whether chains give up their states, as if they had no weight."""


@routine
def switch(
    modes: Switches, states: Array, generators: Array, scratch: Scratch
) -> float:
    """Give each chain a choice of all modes. Gives how many took another."""
    own = _nearest(modes, states)
    if modes.afresh:
        own = integers(-1)
    candidate = scratch.states
    top = doubles(ZERO / 2)  # the log-weight that counts as 1; above any with a zero
    kept = floats(0.0)  # the weight of a chain's own state
    picked = floats(0.0)
    others = floats(0.0)
    absent = integers(0)  # whether its own mode takes no part
    for mode in range(len(modes.logs)):
        shared = sum_of_lanes(where(lane_numbers() == 0, uniform(generators), 0.0))
        if shared > modes.chances[mode]:
            absent = where(own == mode, 1, absent)
            continue
        log_weight = _draw(modes, mode, own, states, generators, scratch)
        log_weight = where(_nearest(modes, candidate) == mode, log_weight, ZERO)
        scale = exp(narrowed(top - maximum(top, log_weight)))
        top = maximum(top, log_weight)
        weight = exp(narrowed(log_weight - top))
        kept = where(own == mode, weight, kept * scale)
        weight = where(own == mode, 0.0, weight)
        others = others * scale + weight
        wins = uniform(generators) * others < weight
        picked = where(wins, weight, picked * scale)
        _copy(candidate, wins, scratch.chosen)
    total = others + kept
    rest = maximum(maximum(others, total - picked), total * _LEAST_REST)
    moves = (uniform(generators) * rest < others) & (absent == 0)
    _copy(scratch.chosen, moves, states)
    return sum_of_lanes(where(moves, floats(1.0), 0.0))


@routine
def _draw(
    modes: Switches,
    mode: int,
    own: Any,
    states: Array,
    generators: Array,
    scratch: Scratch,
) -> Any:
    """Leave candidates in the scratch space, and give their log-importances.

    The guide's energies add up to the model's, so only their normalisers are left.
    """
    cards, sites, terms, members, _ = modes.guide
    guide = Sites(cards, sites, terms, members, modes.conditionals[mode])
    candidate = scratch.states
    sums = scratch.energies
    weight = doubles(0.0)
    tops = floats(0.0)  # of a few dozen variables, which single precision can add
    product = floats(1.0)
    most = 1.0  # that it can be
    for site in range(np.uint32(len(sites))):
        v = sites[site, VARIABLE]
        card = sites[site, CARD]
        local_energies(guide, site, candidate, ZERO, scratch)
        top, total = accumulate(sums, 0, card, 1.0)
        drawn = drawn_from(sums, card, uniform(generators) * total)
        store(candidate, v * LANES, where(own == mode, load(states, v * LANES), drawn))
        tops += top
        product *= total
        most *= card
        if most > _LARGEST_PRODUCT or site == len(sites) - 1:
            weight += doubles(tops) + doubles(log(product))
            tops = floats(0.0)
            product = floats(1.0)
            most = 1.0
    return weight


@routine
def _nearest(modes: Switches, states: Array) -> Any:
    """The mode whose margins make each chain's state likeliest."""
    nearest = integers(0)
    best = floats(-np.inf)
    for mode in range(len(modes.logs)):
        score = floats(0.0)
        for site in modes.signs:
            current = load(states, site[VARIABLE] * LANES)
            score += fetch(modes.logs[mode], site[UNARY], site[CARD], current)
        nearest = where(score > best, mode, nearest)
        best = where(score > best, score, best)
    return nearest


@routine
def _copy(source: Array, lanes: Any, target: Array) -> None:
    """All variables, but not the row that follows them."""
    for place in range(0, source.size - LANES, LANES):
        store(target, place, where(lanes, load(source, place), load(target, place)))
