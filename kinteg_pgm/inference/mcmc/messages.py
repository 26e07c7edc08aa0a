"""Belief propagation's messages, passed for 64 starts at once.

A link joins a table to one of its variables. A message is a logarithm for each state of
a link, and a variable's sums are its own table plus the messages to it.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.lanes import LANES, floats, load, maximum, store
from ...core.runtime import bare_kernel, routine
from .numerics import exp, log

Array = np.ndarray

LEAST_LOG = -40.0  # stands in for a zero, so that a proposal can reach every state
_LEAST = math.exp(LEAST_LOG)


class Links(NamedTuple):
    """The tables of two variables or more, as the kernel reads them."""

    starts: Array  # of each table's links
    offsets: Array  # of each table's cells
    bounds: Array  # of each link's states among the messages
    states: Array  # for each message, its place among the sums
    places: Array  # for each link in turn, each of its table's cells' message


@bare_kernel
def pass_messages(
    links: Links,
    weights: Array,
    messages: Array,
    beliefs: Array,
    sums: Array,
    rate: float,
    scratch: Array,
) -> None:
    """Move each table's messages towards what `beliefs` imply, and `sums` with them.

    If those two are one array, each table hears of the ones before, which settles
    sooner. `scratch` has two vectors for each message of the widest table.
    """
    cavities = scratch[0]
    totals = scratch[1]
    place = 0
    for j in range(len(links.starts) - 1):
        first = links.starts[j]
        end = links.starts[j + 1]
        base = links.bounds[first]
        own = weights[links.offsets[j] : links.offsets[j + 1]]
        places = links.places[place:]
        place += (end - first) * len(own)
        for link in range(first, end):
            _fill_cavity(links, link, base, messages, beliefs, cavities)
        for message in range(links.bounds[end] - base):
            store(totals, message * LANES, floats(0.0))

        for target in range(end - first):
            for cell in range(len(own)):
                weight = floats(own[cell])
                for other in range(end - first):
                    if other != target:
                        source = places[other * len(own) + cell] - base
                        weight *= load(cavities, source * LANES)
                total = (places[target * len(own) + cell] - base) * LANES
                store(totals, total, load(totals, total) + weight)
            _send(links, first + target, base, totals, rate, messages, sums)


@routine
def _fill_cavity(
    links: Links, link: int, base: int, messages: Array, beliefs: Array, cavities: Array
) -> None:
    """A link's belief in its variable without its own message, as weights up to 1."""
    own = range(links.bounds[link], links.bounds[link + 1])
    top = floats(-np.inf)
    for message in own:
        belief = load(beliefs, links.states[message] * LANES)
        cavity = belief - load(messages, message * LANES)
        store(cavities, (message - base) * LANES, cavity)
        top = maximum(top, cavity)
    for message in own:
        place = (message - base) * LANES
        store(cavities, place, exp(maximum(load(cavities, place) - top, LEAST_LOG)))


@routine
def _send(
    links: Links,
    link: int,
    base: int,
    totals: Array,
    rate: float,
    messages: Array,
    sums: Array,
) -> None:
    own = range(links.bounds[link], links.bounds[link + 1])
    whole = floats(0.0)
    for message in own:
        whole += load(totals, (message - base) * LANES)
    for message in own:
        part = maximum(load(totals, (message - base) * LANES), whole * _LEAST)
        old = load(messages, message * LANES)
        change = (0.0 - log(whole / part) - old) * rate
        store(messages, message * LANES, old + change)
        state = links.states[message] * LANES
        store(sums, state, load(sums, state) + change)
