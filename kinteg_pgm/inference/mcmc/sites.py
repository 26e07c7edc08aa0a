"""A potential laid out for the kernels: for each variable, the tables that it is in.

A term is one table as seen from one of its variables. The joint state of the other
variables is the term's context. A small term has few states, and so few contexts that
one permutation looks up all chains' values. It is stored as [state, context], and a
large term as [context, state].

A site is a variable with some of its terms. With n variables, the sites are:

- from 0, each variable with all its terms, for updates;
- from n, each variable with the tables that it is first in, so that these sites count
  every table once, for total energies;
- from 2n, those that blocks add.

For drawing the variables in some order there are only n, in that order: each variable
with the tables that it completes.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.errors import TooLargeError
from ...core.lanes import LANES, SHORT, aligned
from ...core.layout import Layout
from ...core.potential import Evidence
from ...core.runtime import kernel

Array = np.ndarray

ZERO = -1e30
"""The logarithm of zero. It is finite, so that differences are defined."""

MAX_STATES = 2**16 - 1  # states are stored in 16 bits
_MAX_CELLS = 2**29  # indices have 32 bits, and so many floats already take 2 GB
AT_ONCE = 4  # states, whose energies are summed together
_PADDING = 2 * SHORT  # kernels read up to a state and a vector past a table's end

# The columns of a term: its start in `values`, its number of contexts, the context's
# first variable, the bounds of any others in `members`, and its table in the layout.
_TERM_COLUMNS = 6
START, CONTEXTS, FIRST, OTHERS, OTHERS_END, TABLE = range(_TERM_COLUMNS)

# The columns of a site: its variable, the number of states, the start in `values` of
# the variable's own table, and bounds in `terms`.
_SITE_COLUMNS = 6
VARIABLE, CARD, UNARY, SMALL_TERMS, LARGE_TERMS, TERMS_END = range(_SITE_COLUMNS)


class Sites(NamedTuple):
    """A model as the kernels read it."""

    cards: Array
    sites: Array
    terms: Array
    members: Array
    values: Array  # the potential's tables, and then every term's copy


class SiteLayout:
    """The part of `Sites` that does not depend on the values."""

    def __init__(self, layout: Layout, order: Array | None = None) -> None:
        self.layout = layout
        cards, starts, members, _ = layout.arrays
        n = len(cards)
        # The first n tables are the variables' own, and make no terms.
        tables = layout.table_of_member[n:]
        variables = members[n:]
        rank = np.arange(n) if order is None else order.argsort()
        if order is not None:
            last = np.maximum.reduceat(rank[members], starts[:-1])
            completes = rank[variables] == last[tables]
            tables = tables[completes]
            variables = variables[completes]
        sizes = layout.sizes[tables]
        cells = layout.size + int(sizes.sum())
        _check_size(int(cards.max()), cells)

        # Large terms come last, and like ones together, so that branches are foreseen.
        by_site = np.lexsort((sizes, rank[variables]))
        tables = tables[by_site]
        variables = variables[by_site]
        self.terms = np.empty((len(tables), _TERM_COLUMNS), np.int32)
        further_members = np.diff(starts)[tables] - 2
        self.members = np.empty(int(further_members.sum()), np.int32)
        # For each cell of `Sites.values`, the potential's cell that it copies.
        self._sources = np.zeros(cells + _PADDING, np.int32)
        self._sources[: layout.size] = np.arange(layout.size)
        _write_terms(
            *layout.arrays, tables, variables, self.terms, self.members, self._sources
        )

        self.sites = self._site_rows(rank.argsort(), rank[variables], self.terms, 0)
        if order is None:
            leading = np.flatnonzero(variables == members[starts[tables]])
            self.add_sites(np.arange(n), variables[leading], leading)

    def add_sites(self, variables: Array, site_of_term: Array, terms: Array) -> int:
        """Add a site for each of some variables. Gives the number of the first.

        `terms` are existing ones, ordered by their new site with the small ones first.
        """
        first = len(self.sites)
        copies = self.terms[terms]
        rows = self._site_rows(variables, site_of_term, copies, len(self.terms))
        self.sites = np.concatenate([self.sites, rows])
        self.terms = np.concatenate([self.terms, copies])
        return first

    def filled(self, values: Array) -> Sites:
        """The model with these log-values.

        Each table's largest becomes 0, which spares float32's digits.
        """
        shifted = values - self.layout.per_cell(self.tops(values))
        copies = self.copies(np.maximum(shifted, ZERO))
        return Sites(
            self.layout.arrays[0], self.sites, self.terms, self.members, copies
        )

    def copies(self, values: Array) -> Array:
        """`Sites.values`, along the last axis."""
        return values.astype(np.float32).take(self._sources, axis=-1)

    def given(self, values: Array, evidence: Evidence) -> Sites:
        """`filled`, for chains that hold the evidence.

        A table with one free variable or none joins the variables' own tables, and its
        terms go.
        """
        layout = self.layout
        cards, starts, members, offsets = layout.arrays
        is_free = np.ones(len(cards), bool)
        is_free[list(evidence)] = False
        free = np.add.reduceat(is_free[members], starts[:-1], dtype=int)
        is_folded = free <= 1
        is_folded[: len(cards)] = False
        is_free_state = is_free.repeat(cards)
        is_ruled_out = ~is_free_state
        is_ruled_out[[offsets[v] + state for v, state in evidence.items()]] = False

        cells, states = self._states_of_cells
        is_held = np.bincount(cells, is_ruled_out[states]) == 0
        is_added = (is_held & layout.per_cell(is_folded))[cells]
        is_added &= is_free_state[states] | layout.per_cell(free == 0)[cells]
        added = np.bincount(states[is_added], values[cells[is_added]], len(values))

        is_kept = ~is_folded[self.terms[:, TABLE]]
        sites = self.sites.copy()
        sites[:, SMALL_TERMS:] = np.append(0, is_kept.cumsum())[sites[:, SMALL_TERMS:]]
        model = self.filled(values + added)
        return model._replace(sites=sites, terms=self.terms[is_kept])

    @cached_property
    def _states_of_cells(self) -> Array:
        return self.layout.states_of_cells()

    def tops(self, values: Array) -> Array:
        """What `filled` takes off each table."""
        return np.maximum(self.layout.per_table(values, np.maximum), ZERO)

    def _site_rows(
        self, variables: Array, site_of_term: Array, terms: Array, first_term: int
    ) -> Array:
        cards, _, _, offsets = self.layout.arrays
        counts = np.bincount(site_of_term, minlength=len(variables))
        is_large = _is_large(terms[:, CONTEXTS], cards[variables][site_of_term])
        large_counts = np.bincount(site_of_term[is_large], minlength=len(variables))
        ends = first_term + np.cumsum(counts)
        rows = np.empty((len(variables), _SITE_COLUMNS), np.int32)
        rows[:, VARIABLE] = variables
        rows[:, CARD] = cards[variables]
        rows[:, UNARY] = offsets[variables]
        rows[:, SMALL_TERMS] = ends - counts
        rows[:, LARGE_TERMS] = ends - large_counts
        rows[:, TERMS_END] = ends
        return rows


class Scratch(NamedTuple):
    """Working space for one thread."""

    energies: Array  # [state, lane], of the site in hand
    spare: Array  # the same again
    rows: Array  # [lane, state], the sums of its large terms
    places: Array  # [large term, lane], where each chain's row starts in `values`
    tables: Array  # of a block
    states: Array  # that a jump proposes
    chosen: Array  # the best of several such
    densities: Array  # of the mixture, at each chain's state
    visits: Array  # of a random scan


def scratch_for(model: Sites, block_room: int = 0) -> Scratch:
    """`block_room` is the number of vectors that the largest block needs."""
    n = len(model.cards)
    most_states = int(model.cards.max()) + AT_ONCE
    large_terms = model.sites[:, TERMS_END] - model.sites[:, LARGE_TERMS]
    return Scratch(
        energies=aligned(most_states * LANES, np.float32),
        spare=aligned(most_states * LANES, np.float32),
        rows=aligned(SHORT * LANES, np.float32),
        places=aligned(int(large_terms.max()) * LANES, np.int32),
        tables=aligned(block_room * LANES, np.float32),
        states=aligned((n + 1, LANES), np.uint16),
        chosen=aligned((n + 1, LANES), np.uint16),
        densities=aligned(LANES, np.float64),
        visits=np.empty(n + LANES, np.uint32),
    )


def _is_large(contexts: Array, cards: Array) -> Array:
    return np.maximum(contexts, cards) > SHORT


def _check_size(most_states: int, cells: int) -> None:
    if most_states > MAX_STATES:
        raise TooLargeError(
            f"A variable has {most_states:,} states, and samplers take {MAX_STATES:,}. "
            "Merge some."
        )
    if cells > _MAX_CELLS:
        raise TooLargeError(
            f"The sampler's tables would have {cells:,} cells; "
            f"the limit is {_MAX_CELLS:,}. Merge states."
        )


@kernel
def _write_terms(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    tables: Array,
    variables: Array,
    terms: Array,
    others: Array,
    sources: Array,
) -> None:
    """Fill in the last three arrays. Term t is `tables[t]` seen from `variables[t]`."""
    start = offsets[-1]
    listed = 0
    for t in range(len(terms)):
        j = tables[t]
        v = variables[t]
        card = cards[v]
        size = offsets[j + 1] - offsets[j]
        contexts = size // card
        terms[t, START] = start
        terms[t, CONTEXTS] = contexts
        terms[t, TABLE] = j

        terms[t, FIRST] = -1
        terms[t, OTHERS] = listed
        stride = 1  # of v in the table
        for u in members[starts[j] : starts[j + 1]]:
            if u == v:
                continue
            if u > v:
                stride *= cards[u]
            if terms[t, FIRST] < 0:
                terms[t, FIRST] = u
            else:
                others[listed] = u
                listed += 1
        terms[t, OTHERS_END] = listed

        for cell in range(size):
            state = cell // stride % card
            context = cell // (stride * card) * stride + cell % stride
            if max(contexts, card) <= SHORT:
                place = state * contexts + context
            else:
                place = context * card + state
            sources[start + place] = offsets[j] + cell
        start += size
