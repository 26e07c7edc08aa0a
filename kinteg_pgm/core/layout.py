"""Many small tables over integer variables, laid end to end in one flat array."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain, combinations, pairwise

import numpy as np
from numpy.typing import ArrayLike

from .errors import check_cells
from .runtime import kernel

Array = np.ndarray
Scope = tuple[int, ...]

_ROWS_AT_ONCE = 2048  # so that their columns stay in cache from table to table


class Layout:
    """Where each table's cells are.

    Variable `v` has `cards[v]` states. A scope lists a table's variables in rising
    order, and the last runs fastest. Rows of data come as `columns[variable, row]`.
    """

    def __init__(self, cards: Sequence[int], scopes: Iterable[Scope]) -> None:
        self.cards = tuple(cards)
        self.scopes = tuple(scopes)
        sizes = [math.prod([self.cards[v] for v in scope]) for scope in self.scopes]
        self.size = sum(sizes)
        check_cells(
            self.size, "The tables", "Use fewer variables in a table, or merge states."
        )
        self.offsets = np.array([0, *accumulate(sizes)])
        self.sizes = np.array(sizes, dtype=np.int64)

    def __len__(self) -> int:
        return len(self.scopes)

    @cached_property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        """The layout for kernels: cards, starts, members and offsets.

        Table j's scope is `members[starts[j] : starts[j + 1]]`.
        """
        cards = np.array(self.cards, dtype=np.int64)
        starts = np.array([0, *accumulate(map(len, self.scopes))])
        members = np.fromiter(chain.from_iterable(self.scopes), np.int64)
        return cards, starts, members, self.offsets

    @cached_property
    def tables_of(self) -> list[list[int]]:
        """For each variable, the tables that have it."""
        tables: list[list[int]] = [[] for _ in self.cards]
        for j, scope in enumerate(self.scopes):
            for v in scope:
                tables[v].append(j)
        return tables

    @cached_property
    def table_index(self) -> tuple[Array, Array]:
        """`tables_of` for kernels: starts and tables.

        Variable v's tables are `tables[starts[v] : starts[v + 1]]`.
        """
        members = self.arrays[2]
        starts = np.zeros(len(self.cards) + 1, np.int64)
        np.cumsum(np.bincount(members, minlength=len(self.cards)), out=starts[1:])
        tables = self.table_of_member[np.argsort(members, kind="stable")]
        return starts, tables

    @property
    def table_of_member(self) -> Array:
        """For each entry of `members` in `arrays`, the table whose scope it is in."""
        starts = self.arrays[1]
        return np.repeat(np.arange(len(self)), np.diff(starts))

    @cached_property
    def place(self) -> dict[Scope, int]:
        """A table with each scope."""
        return {scope: j for j, scope in enumerate(self.scopes)}

    @cached_property
    def spans(self) -> list[slice]:
        """Each table's cells."""
        return [slice(*bounds) for bounds in pairwise(self.offsets.tolist())]

    def without_constants(self) -> Sequence[Scope]:
        """The scopes without the variables that have one state."""
        cards = self.cards
        if 1 not in cards:
            return self.scopes
        return [tuple([v for v in scope if cards[v] > 1]) for scope in self.scopes]

    def edges(self) -> list[tuple[int, ...]]:
        """The pairs of variables that share a table."""
        pairs = (pair for scope in self.scopes for pair in combinations(scope, 2))
        return list(dict.fromkeys(pairs))

    def extended(self, scopes: Iterable[Scope]) -> Layout:
        """These tables, followed by some more."""
        more = tuple(scopes)
        return Layout(self.cards, self.scopes + more) if more else self

    def singles(self) -> Layout:
        """One table for each variable."""
        return Layout(self.cards, [(v,) for v in range(len(self.cards))])

    def shape(self, j: int) -> tuple[int, ...]:
        return tuple([self.cards[v] for v in self.scopes[j]])

    def table(self, flat: Array, j: int) -> Array:
        """A view of one table, with an axis for each variable."""
        return flat[self.spans[j]].reshape(self.shape(j))

    def split(self, flat: Array) -> list[Array]:
        """A flat view of every table."""
        return [flat[span] for span in self.spans]

    def cell(self, index: int) -> tuple[int, dict[int, int]]:
        """The table and the states at a flat index."""
        j = int(np.searchsorted(self.offsets, index, side="right")) - 1
        states = np.unravel_index(index - self.offsets[j], self.shape(j))
        return j, dict(zip(self.scopes[j], map(int, states)))

    def per_table(self, flat: Array, reduce: np.ufunc = np.add) -> Array:
        """The sum, or another reduction, of each table's cells."""
        return reduce.reduceat(flat, self.offsets[:-1])

    def per_cell(self, by_table: Array) -> Array:
        """Each table's value, repeated for all its cells."""
        return by_table.repeat(self.sizes)

    def normalised(self, flat: Array) -> Array:
        """Each table divided by its sum."""
        return flat / self.per_cell(self.per_table(flat))

    def cells_of(self, other: Layout) -> Array:
        """For each cell of `other`, the same cell of the table here with its scope."""
        starts = self.offsets[[self.place[scope] for scope in other.scopes]]
        return np.arange(other.size) + other.per_cell(starts - other.offsets[:-1])

    def project(self, tables: ArrayLike, other: Layout, subsets: ArrayLike) -> Array:
        """The index by which `tables[i]` sums to `other`'s table `subsets[i]`.

        It has two rows: each cell of those tables, and the cell that it adds to.
        """
        sources = np.asarray(tables, dtype=np.int64)
        targets = np.asarray(subsets, dtype=np.int64)
        pairs = np.empty((2, int(self.sizes[sources].sum())), dtype=np.int64)
        _project(*self.arrays, sources, *other.arrays[1:], targets, pairs)
        return pairs

    def states_of_cells(self) -> Array:
        """The index by which every table sums to each of its variables.

        It has two rows: each cell, once for each of its variables, and that variable's
        state as a cell of `singles`.
        """
        members = self.arrays[2]
        return self.project(self.table_of_member, self.singles(), members)

    def one_way(self, flat: Array) -> Array:
        """Each variable's margin, averaged over its tables, laid out as `singles`."""
        singles = self.singles()
        cells, states = self.states_of_cells()
        sums = np.bincount(states, flat[cells], singles.size)
        unknown = singles.per_cell(singles.per_table(sums) == 0)
        return singles.normalised(np.where(unknown, 1.0, sums))

    def tally(self, columns: Array, weights: Array | None = None) -> Array:
        """Count rows in every table. A state past the last one is missing."""
        counts = np.zeros(self.size)
        _tally(*self.arrays, np.ascontiguousarray(columns), weights, counts)
        return counts

    def locate(self, columns: Array) -> Array:
        """For complete rows, their flat cell in each table, as [table, row]."""
        cells = np.empty((len(self), columns.shape[1]), np.int32)
        _locate_all(*self.arrays, np.ascontiguousarray(columns), cells)
        return cells

    def total(self, flat: Array, columns: Array) -> Array:
        """For complete rows, the sum of their cell in every table."""
        totals = np.zeros(columns.shape[1])
        _total(*self.arrays, flat, np.ascontiguousarray(columns), totals)
        return totals


def code_type(cards: Sequence[int]) -> np.dtype:
    """The type that holds any state, and one more for a missing value."""
    return np.dtype(np.uint16 if max(cards, default=0) < 2**16 else np.uint32)


# In all kernels, an index is cast to unsigned where Numba's check for a negative one
# would slow an inner loop.


@kernel
def _project(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    sources: Array,
    other_starts: Array,
    other_members: Array,
    other_offsets: Array,
    targets: Array,
    pairs: Array,
) -> None:
    first = 0
    for i in range(len(sources)):
        source = sources[i]
        target = targets[i]
        pairs[1, first] = other_offsets[target]
        size = 1
        target_size = 1
        target_axis = other_starts[target + 1] - 1
        # From the last axis to the first, each repeats the cells so far, shifted by
        # its stride in the target.
        for axis in range(starts[source + 1] - 1, starts[source] - 1, -1):
            v = members[axis]
            stride = 0
            if target_axis >= other_starts[target] and other_members[target_axis] == v:
                stride = target_size
                target_size *= cards[v]
                target_axis -= 1
            for cell in range(first + size, first + size * cards[v]):
                pairs[1, cell] = pairs[1, cell - size] + stride
            size *= cards[v]
        for cell in range(size):
            pairs[0, first + cell] = offsets[source] + cell
        first += size


@kernel
def _locate(
    cards: Array, scope: Array, columns: Array, first: int, cells: Array
) -> None:
    """From row `first` on, each row's cell in one table; -1 if a state is missing."""
    for row in range(len(cells)):
        cells[row] = 0
    for v in scope:
        card = np.int32(cards[v])
        column = columns[v, first:]
        for row in range(len(cells)):
            state = np.int32(column[row])
            cell = cells[row]
            known = (state < card) & (cell >= 0)
            cells[row] = cell * card + state if known else -1


@kernel
def _locate_all(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    columns: Array,
    cells: Array,
) -> None:
    for j in range(len(cells)):
        _locate(cards, members[starts[j] : starts[j + 1]], columns, 0, cells[j])
        for row in range(cells.shape[1]):
            cells[j, row] += offsets[j]


@kernel
def _tally(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    columns: Array,
    weights: Array | None,
    counts: Array,
) -> None:
    buffer = np.empty(_ROWS_AT_ONCE, np.int32)
    for first in range(0, columns.shape[1], _ROWS_AT_ONCE):
        cells = buffer[: min(_ROWS_AT_ONCE, columns.shape[1] - first)]
        for j in range(len(offsets) - 1):
            _locate(cards, members[starts[j] : starts[j + 1]], columns, first, cells)
            table = counts[offsets[j] :]
            for row in range(len(cells)):
                if cells[row] >= 0:
                    weight = 1.0 if weights is None else weights[first + row]
                    table[np.uint32(cells[row])] += weight


@kernel
def _total(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    flat: Array,
    columns: Array,
    totals: Array,
) -> None:
    buffer = np.empty(_ROWS_AT_ONCE, np.int32)
    for first in range(0, columns.shape[1], _ROWS_AT_ONCE):
        cells = buffer[: min(_ROWS_AT_ONCE, columns.shape[1] - first)]
        for j in range(len(offsets) - 1):
            _locate(cards, members[starts[j] : starts[j + 1]], columns, first, cells)
            table = flat[offsets[j] :]
            sums = totals[first:]
            for row in range(len(cells)):
                sums[row] += table[np.uint32(cells[row])]
