"""A potential laid out for the kernels: for each variable, the tables that give its local energies."""

from typing import Any, NamedTuple

import numpy as np

from ...core.errors import TooLargeError
from ...core.layout import Layout
from ...core.runtime import kernel, routine, subroutine
from .lanes import (
    LANES,
    SHORT,
    aligned,
    doubles,
    floats,
    load,
    load_short,
    lookup,
    maximum,
    store,
    where,
)

Array = np.ndarray

ZERO = -1e30
"""The logarithm of zero. It is finite, so that differences are defined."""

MAX_STATES = 2**16 - 1

# A term is one table as seen from one of its variables. The other variables are its context.
START, CONTEXTS, FIRST, OTHERS, OTHERS_END, TABLE = range(6)
# A site is a variable with runs of terms: those with few contexts, then those with many.
VARIABLE, CARD, UNARY, FEW, MANY, END = range(6)


class Sites(NamedTuple):
    """`values` starts with the potential's tables. Every term has a copy, in the order that suits it."""

    cards: Array
    sites: Array  # one for each variable; then one each with only the tables that it leads; then any more
    terms: Array
    members: Array
    values: Array


class SiteLayout:
    """The part of `Sites` that does not depend on the values."""

    def __init__(self, layout: Layout) -> None:
        cards, starts, members, offsets = layout.arrays
        if cards.max() > MAX_STATES:
            raise TooLargeError(
                f"A variable has {cards.max():,} states, and samplers take {MAX_STATES:,}. Merge some."
            )
        n, arity = len(cards), np.diff(starts)
        table = np.repeat(np.arange(len(layout)), arity)[n:]
        variable, sizes = members[n:], layout.sizes[table]
        if (cells := layout.size + int(sizes.sum())) > 2**29:
            raise TooLargeError(
                f"The sampler's tables would have {cells:,} cells; the limit is {2**29:,}. Merge states."
            )
        order = np.lexsort((sizes > SHORT * cards[variable], variable))
        self.layout, self.variable = layout, variable[order]
        self.terms = np.empty((len(order), 6), np.int32)
        self.members = np.empty(int((arity[table] - 2).sum()), np.int32)
        self._sources = np.zeros(
            cells + 2 * SHORT, np.int32
        )  # kernels read a little past a table's end
        self._sources[: layout.size] = np.arange(layout.size)
        _write_terms(
            cards,
            starts,
            members,
            offsets,
            table[order],
            self.variable,
            self.terms,
            self.members,
            self._sources,
        )
        self.sites = np.empty((0, 6), np.int32)
        self.add_sites(np.arange(n), self.variable, np.arange(len(order)), copy=False)
        leads = np.flatnonzero(self.variable == members[starts[self.terms[:, TABLE]]])
        self.add_sites(np.arange(n), self.variable[leads], leads)

    def add_sites(
        self, variables: Array, site_of_term: Array, terms: Array, copy: bool = True
    ) -> int:
        """Add sites for some variables, each with some of its terms in their order. Gives the first's place."""
        first, count = len(self.sites), len(variables)
        sizes = np.bincount(site_of_term, minlength=count)
        many = np.bincount(
            site_of_term[self.terms[terms, CONTEXTS] > SHORT], minlength=count
        )
        ends = np.cumsum(sizes) + (len(self.terms) if copy else 0)
        cards, offsets = self.layout.arrays[0], self.layout.offsets
        rows = np.column_stack(
            [
                variables,
                cards[variables],
                offsets[variables],
                ends - sizes,
                ends - many,
                ends,
            ]
        )
        self.sites = np.concatenate([self.sites, rows.astype(np.int32)])
        if copy:
            self.terms = np.concatenate([self.terms, self.terms[terms]])
        return first

    def filled(self, values: Array) -> Sites:
        """With these log-values. Each table's largest becomes 0, which spares float32's digits."""
        shifted = np.maximum(
            values - self.layout.per_cell(self.tops(values)), ZERO
        ).astype(np.float32)
        return Sites(
            self.layout.arrays[0],
            self.sites,
            self.terms,
            self.members,
            shifted.take(self._sources),
        )

    def tops(self, values: Array) -> Array:
        return np.maximum(self.layout.per_table(values, np.maximum), ZERO)


class Scratch(NamedTuple):
    """Room for one thread."""

    energies: Array  # [state, lane]
    rows: Array
    places: Array
    tables: Array  # of a block
    states: Array  # of a jump
    densities: Array
    visits: Array


def scratch_for(model: Sites, block_room: int = 0) -> Scratch:
    n, widest = (
        len(model.cards),
        int((model.sites[:, END] - model.sites[:, MANY]).max()),
    )
    return Scratch(
        aligned((int(model.cards.max()) + 1) * LANES, np.float32),
        aligned(SHORT * LANES, np.float32),
        aligned(widest * LANES, np.int32),
        aligned(block_room * LANES, np.float32),
        aligned((n + 1, LANES), np.uint16),
        aligned(LANES, np.float64),
        np.empty(n + LANES, np.uint32),
    )


@kernel
def _write_terms(
    cards: Array, starts: Array, members: Array, offsets: Array,
    tables: Array, variables: Array, terms: Array, others: Array, sources: Array,
) -> None:  # fmt: skip
    at, listed = offsets[-1], 0
    for t in range(len(terms)):
        j, v = tables[t], variables[t]
        card, size = cards[v], offsets[j + 1] - offsets[j]
        contexts, stride = size // card, 1
        terms[t, START], terms[t, CONTEXTS], terms[t, TABLE] = at, contexts, j
        terms[t, FIRST], terms[t, OTHERS] = -1, listed
        for u in members[starts[j] : starts[j + 1]]:
            stride *= cards[u] if u > v else 1
            if u != v and terms[t, FIRST] < 0:
                terms[t, FIRST] = u
            elif u != v:
                others[listed] = u
                listed += 1
        terms[t, OTHERS_END] = listed
        for cell in range(size):
            state, context = (
                cell // stride % card,
                cell // (stride * card) * stride + cell % stride,
            )
            place = (
                state * contexts + context
                if contexts <= SHORT
                else context * card + state
            )
            sources[at + place] = offsets[j] + cell
        at += size


@subroutine
def _context(model: Sites, t: int, states: Array) -> Any:
    context = load(states, model.terms[t, FIRST] * LANES)
    for i in range(model.terms[t, OTHERS], model.terms[t, OTHERS_END]):
        u = model.members[np.uint32(i)]
        context = context * model.cards[np.uint32(u)] + load(states, u * LANES)
    return context


@subroutine
def two_energies(
    model: Sites, site: int, state: int, states: Array, floor: float
) -> tuple[Any, Any]:
    """The log-weights of a state and the next, from the terms with few contexts. No table counts below `floor`."""
    values, unary = model.values, np.uint32(model.sites[site, UNARY] + state)
    low, high = (
        maximum(floats(values[unary]), floor),
        maximum(floats(values[unary + np.uint32(1)]), floor),
    )
    for t in range(
        np.uint32(model.sites[site, FEW]), np.uint32(model.sites[site, MANY])
    ):
        context, contexts = _context(model, t, states), model.terms[t, CONTEXTS]
        start = model.terms[t, START] + state * contexts
        low += lookup(maximum(load_short(values, start), floor), context)
        high += lookup(maximum(load_short(values, start + contexts), floor), context)
    return low, high


@routine
def local_energies(
    model: Sites, site: int, states: Array, floor: float, scratch: Scratch
) -> None:
    """Leave the log-weight of each of a site's states, given its neighbours, in `scratch.energies`."""
    card, energies = model.sites[site, CARD], scratch.energies
    for state in range(0, card, 2):
        low, high = two_energies(model, site, state, states, floor)
        store(energies, state * LANES, low)
        store(energies, (state + 1) * LANES, high)
    first, count = (
        model.sites[site, MANY],
        model.sites[site, END] - model.sites[site, MANY],
    )
    if not count:
        return
    # Too many contexts for one permutation: each chain adds up whole rows, with states across the vector.
    places, rows = scratch.places, scratch.rows
    for i in range(count):
        t = np.uint32(first + i)
        store(
            places, i * LANES, _context(model, t, states) * card + model.terms[t, START]
        )
    for state in range(0, card, SHORT):
        for lane in range(LANES):
            row = maximum(load_short(model.values, places[lane] + state), floor)
            for i in range(1, count):
                row += maximum(
                    load_short(
                        model.values, places[np.uint32(i * LANES + lane)] + state
                    ),
                    floor,
                )
            store(rows, lane * SHORT, row)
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
def total_energy(model: Sites, states: Array, floor: float, scratch: Scratch) -> Any:
    """Each chain's log-weight, less the tables' tops."""
    n, total = len(model.cards), doubles(0.0)
    for v in range(n):
        local_energies(model, np.uint32(n + v), states, floor, scratch)
        total += doubles(
            energy_of(load(states, v * LANES), model.cards[v], scratch.energies)
        )
    return total
