"""Energies of 64 chains at once. An energy is a log-weight here, so higher is likelier.

`states` is [variable, lane]. No table's value counts for less than `floor`, which is
how tempering softens zeros.
"""

from typing import Any

import numpy as np

from ...core.lanes import (
    LANES,
    SHORT,
    doubles,
    fetch,
    floats,
    load,
    load_short,
    lookup,
    maximum,
    store,
    where,
)
from ...core.runtime import routine, subroutine
from .numerics import exp
from .sites import (
    AT_ONCE,
    CARD,
    CONTEXTS,
    FIRST,
    LARGE_TERMS,
    OTHERS,
    OTHERS_END,
    SMALL_TERMS,
    START,
    TERMS_END,
    UNARY,
    Scratch,
    Sites,
)

Array = np.ndarray


@subroutine
def _context(model: Sites, term: int, states: Array) -> Any:
    """Each chain's joint state of a term's other variables."""
    context = load(states, model.terms[term, FIRST] * LANES)
    for i in range(model.terms[term, OTHERS], model.terms[term, OTHERS_END]):
        u = model.members[np.uint32(i)]
        context = context * model.cards[np.uint32(u)] + load(states, u * LANES)
    return context


@subroutine
def _entries(values: Array, start: int, size: int, context: Any, floor: float) -> Any:
    return lookup(maximum(load_short(values, start), floor), size, context)


@subroutine
def binary_gain(model: Sites, site: int, states: Array, floor: float) -> Any:
    """The second state's energy less the first's, for a site without large terms."""
    values = model.values
    own = values[np.uint32(model.sites[site, UNARY]) :]
    gain = floats(max(own[1], floor) - max(own[0], floor))
    first = np.uint32(model.sites[site, SMALL_TERMS])
    end = np.uint32(model.sites[site, LARGE_TERMS])
    for term in range(first, end):
        size = model.terms[term, CONTEXTS]
        start = model.terms[term, START]
        low = maximum(load_short(values, start), floor)
        high = maximum(load_short(values, start + size), floor)
        gain += lookup(high - low, size, _context(model, term, states))
    return gain


@subroutine
def _few_energies(
    model: Sites, site: int, state: int, count: int, states: Array, floor: float
) -> tuple[Any, Any, Any, Any]:
    """The energies of two to four states from `state`, without the site's large terms.

    They share the work on each context.
    """
    values = model.values
    own = values[np.uint32(model.sites[site, UNARY] + state) :]
    a = maximum(floats(own[0]), floor)
    b = maximum(floats(own[1]), floor)
    c = maximum(floats(own[2]), floor)
    d = maximum(floats(own[3]), floor)
    first = np.uint32(model.sites[site, SMALL_TERMS])
    end = np.uint32(model.sites[site, LARGE_TERMS])
    for term in range(first, end):
        context = _context(model, term, states)
        size = model.terms[term, CONTEXTS]
        start = model.terms[term, START] + state * size
        a += _entries(values, start, size, context, floor)
        b += _entries(values, start + size, size, context, floor)
        if count > 2:
            c += _entries(values, start + 2 * size, size, context, floor)
        if count > 3:
            d += _entries(values, start + 3 * size, size, context, floor)
    return a, b, c, d


@subroutine
def local_energies(
    model: Sites, site: int, states: Array, floor: float, scratch: Scratch
) -> None:
    """Leave the energy of each of a site's states in `scratch.energies`."""
    card = model.sites[site, CARD]
    energies = scratch.energies
    for state in range(0, card, AT_ONCE):
        a, b, c, d = _few_energies(model, site, state, card - state, states, floor)
        store(energies, state * LANES, a)
        store(energies, (state + 1) * LANES, b)
        store(energies, (state + 2) * LANES, c)
        store(energies, (state + 3) * LANES, d)
    # A call passes over a hundred words, which costs as much as several small terms.
    if model.sites[site, LARGE_TERMS] < model.sites[site, TERMS_END]:
        _add_large_terms(model, site, states, floor, scratch)


@routine
def _add_large_terms(
    model: Sites, site: int, states: Array, floor: float, scratch: Scratch
) -> None:
    """The vector runs over states here, and each chain adds up its own rows."""
    card = model.sites[site, CARD]
    first = model.sites[site, LARGE_TERMS]
    count = model.sites[site, TERMS_END] - first
    energies = scratch.energies
    places = scratch.places
    rows = scratch.rows
    for i in range(count):
        term = np.uint32(first + i)
        context = _context(model, term, states)
        store(places, i * LANES, context * card + model.terms[term, START])
    for state in range(0, card, SHORT):
        for lane in range(LANES):
            row = maximum(load_short(model.values, places[lane] + state), floor)
            for i in range(1, count):
                place = places[np.uint32(i * LANES + lane)]
                row += maximum(load_short(model.values, place + state), floor)
            store(rows, lane * SHORT, row)
        # Transpose the sums back to one vector for each state.
        for k in range(min(SHORT, card - state)):
            column = energies[(state + k) * LANES :]
            for lane in range(LANES):
                column[lane] += rows[np.uint32(lane * SHORT + k)]


@subroutine
def energy_of(chosen: Any, card: int, energies: Array) -> Any:
    """The energy of each lane's chosen state."""
    energy = load(energies, 0)
    for state in range(1, card):
        energy = where(chosen == state, load(energies, state * LANES), energy)
    return energy


@routine
def total_energy(model: Sites, states: Array, floor: float) -> Any:
    """Each chain's log-weight, less the tables' tops."""
    n = len(model.cards)
    total = doubles(0.0)
    for v in range(n):
        site = model.sites[n + v]
        card = site[CARD]
        current = load(states, v * LANES)
        energy = maximum(fetch(model.values, site[UNARY], card, current), floor)
        for term in range(np.uint32(site[SMALL_TERMS]), np.uint32(site[TERMS_END])):
            context = _context(model, term, states)
            contexts = model.terms[term, CONTEXTS]
            if term < site[LARGE_TERMS]:
                cell = current * contexts + context
            else:
                cell = context * card + current
            start = model.terms[term, START]
            energy += maximum(fetch(model.values, start, card * contexts, cell), floor)
        total += doubles(energy)
    return total


@subroutine
def accumulate(energies: Array, start: int, card: int, beta: float) -> tuple[Any, Any]:
    """Turn energies into running sums of weights.

    Gives the energy whose weight is 1, and the total.
    """
    top = floats(-np.inf)
    for state in range(card):
        top = maximum(top, load(energies, start + state * LANES))
    total = floats(0.0)
    for state in range(card):
        total += exp((load(energies, start + state * LANES) - top) * beta)
        store(energies, start + state * LANES, total)
    return top, total
