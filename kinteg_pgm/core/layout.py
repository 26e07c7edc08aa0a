"""Many small tables over integer variables, laid end to end in one flat array."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import accumulate, chain, combinations, pairwise

import numpy as np
from numpy.typing import ArrayLike

from .errors import check_cells
from .runtime import kernel

Scope = tuple[int, ...]


class Layout:
    """Where each table's cells are. A scope lists its variables in rising order; the last runs fastest."""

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
    def arrays(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For kernels: cards, where each scope starts in members, members, offsets."""
        starts = np.array([0, *accumulate(map(len, self.scopes))])
        members = np.fromiter(chain.from_iterable(self.scopes), np.int64)
        return np.array(self.cards, dtype=np.int64), starts, members, self.offsets

    @cached_property
    def tables_of(self) -> list[list[int]]:
        """For each variable, the tables that have it."""
        tables: list[list[int]] = [[] for _ in self.cards]
        for j, scope in enumerate(self.scopes):
            for v in scope:
                tables[v].append(j)
        return tables

    @cached_property
    def table_index(self) -> tuple[np.ndarray, np.ndarray]:
        """`tables_of` for kernels: v's tables are `tables[starts[v] : starts[v + 1]]`."""
        members = self.arrays[2]
        starts = np.zeros(len(self.cards) + 1, np.int64)
        np.cumsum(np.bincount(members, minlength=len(self.cards)), out=starts[1:])
        tables = self.table_of_member[np.argsort(members, kind="stable")]
        return starts, tables

    @property
    def table_of_member(self) -> np.ndarray:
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
        return (
            [tuple([v for v in scope if cards[v] > 1]) for scope in self.scopes]
            if 1 in cards
            else self.scopes
        )

    def edges(self) -> list[tuple[int, ...]]:
        """The pairs of variables that share a table."""
        return list(
            dict.fromkeys(
                pair for scope in self.scopes for pair in combinations(scope, 2)
            )
        )

    def extended(self, scopes: Iterable[Scope]) -> "Layout":
        return (
            Layout(self.cards, (*self.scopes, *more))
            if (more := tuple(scopes))
            else self
        )

    def singles(self) -> "Layout":
        """One table for each variable."""
        return Layout(self.cards, [(v,) for v in range(len(self.cards))])

    def shape(self, j: int) -> tuple[int, ...]:
        return tuple([self.cards[v] for v in self.scopes[j]])

    def table(self, flat: np.ndarray, j: int) -> np.ndarray:
        """A view of one table, with an axis for each variable."""
        return flat[self.spans[j]].reshape(self.shape(j))

    def split(self, flat: np.ndarray) -> list[np.ndarray]:
        """A flat view of every table."""
        return [flat[span] for span in self.spans]

    def cell(self, index: int) -> tuple[int, dict[int, int]]:
        """The table and the states at a flat index."""
        j = int(np.searchsorted(self.offsets, index, side="right")) - 1
        states = np.unravel_index(index - self.offsets[j], self.shape(j))
        return j, dict(zip(self.scopes[j], map(int, states)))

    def per_table(self, flat: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        return reduce.reduceat(flat, self.offsets[:-1])

    def per_cell(self, by_table: np.ndarray) -> np.ndarray:
        return by_table.repeat(self.sizes)

    def normalised(self, flat: np.ndarray) -> np.ndarray:
        return flat / self.per_cell(self.per_table(flat))

    def project(
        self, tables: ArrayLike, other: "Layout", subsets: ArrayLike
    ) -> np.ndarray:
        """Two rows: each cell of `tables[i]`, and the cell of `other`'s table `subsets[i]` that holds it."""
        sources, targets = (
            np.asarray(tables, dtype=np.int64),
            np.asarray(subsets, dtype=np.int64),
        )
        pairs = np.empty((2, int(self.sizes[sources].sum())), dtype=np.int64)
        _project(*self.arrays, sources, *other.arrays[1:], targets, pairs)
        return pairs

    def states_of_cells(self) -> np.ndarray:
        """Two rows: each cell once for each of its variables, and that variable's state as a cell of `singles`."""
        _, starts, members, _ = self.arrays
        return self.project(
            np.repeat(np.arange(len(self)), np.diff(starts)), self.singles(), members
        )

    def one_way(self, flat: np.ndarray) -> np.ndarray:
        """Each variable's margin, averaged over its tables, in the layout of `singles`."""
        singles, (cells, states) = self.singles(), self.states_of_cells()
        sums = np.bincount(states, flat[cells], singles.size)
        return singles.normalised(sums + singles.per_cell(singles.per_table(sums) == 0))

    def tally(
        self, columns: np.ndarray, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Count rows, given as [variable, row], in every table. A state past the last one is missing."""
        counts = np.zeros(self.size)
        _tally(*self.arrays, np.ascontiguousarray(columns), weights, counts)
        return counts

    def locate(self, columns: np.ndarray) -> np.ndarray:
        """For complete rows, given as [variable, row], their flat cell in each table, as [table, row]."""
        cells = np.empty((len(self), columns.shape[1]), np.int32)
        _locate_all(*self.arrays, np.ascontiguousarray(columns), cells)
        return cells

    def total(self, flat: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """For each row, given as [variable, row], the sum of its cell in every table."""
        totals = np.zeros(columns.shape[1])
        _total(*self.arrays, flat, np.ascontiguousarray(columns), totals)
        return totals


def code_type(cards: Sequence[int]) -> np.dtype:
    """The type that holds any state, and one more for a missing value."""
    return np.dtype(np.uint16 if max(cards, default=0) < 2**16 else np.uint32)


_ROWS = 2048  # rows at a time, so that their columns stay in cache
Array = np.ndarray


@kernel
def _project(
    cards: Array, starts: Array, members: Array, offsets: Array, sources: Array,
    other_starts: Array, other_members: Array, other_offsets: Array, targets: Array, pairs: Array,
) -> None:  # fmt: skip
    at = 0
    for i in range(len(sources)):
        j, k = sources[i], targets[i]
        pairs[1, at] = other_offsets[k]
        size, stride, axis = 1, 1, other_starts[k + 1] - 1
        for position in range(starts[j + 1] - 1, starts[j] - 1, -1):
            v = members[position]
            step = 0
            if axis >= other_starts[k] and other_members[axis] == v:
                step, stride, axis = stride, stride * cards[v], axis - 1
            for cell in range(at + size, at + size * cards[v]):
                pairs[1, cell] = pairs[1, cell - size] + step
            size *= cards[v]
        for cell in range(size):
            pairs[0, at + cell] = offsets[j] + cell
        at += size


@kernel
def _locate(
    cards: Array, scope: Array, columns: Array, first: int, cells: Array
) -> None:
    """Each row's cell in one table; negative where a state is missing."""
    for row in range(len(cells)):
        cells[row] = 0
    for v in scope:
        card, column = np.int32(cards[v]), columns[v, first:]
        for row in range(len(cells)):
            state, cell = np.int32(column[row]), cells[row]
            cells[row] = cell * card + state if (state < card) & (cell >= 0) else -1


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
    buffer = np.empty(_ROWS, np.int32)
    for first in range(0, columns.shape[1], _ROWS):
        cells = buffer[: min(_ROWS, columns.shape[1] - first)]
        for j in range(len(offsets) - 1):
            _locate(cards, members[starts[j] : starts[j + 1]], columns, first, cells)
            table = counts[offsets[j] :]
            for row in range(len(cells)):
                if cells[row] >= 0:
                    table[np.uint32(cells[row])] += (
                        1.0 if weights is None else weights[first + row]
                    )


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
    buffer = np.empty(_ROWS, np.int32)
    for first in range(0, columns.shape[1], _ROWS):
        cells = buffer[: min(_ROWS, columns.shape[1] - first)]
        for j in range(len(offsets) - 1):
            _locate(cards, members[starts[j] : starts[j + 1]], columns, first, cells)
            table, sums = flat[offsets[j] :], totals[first:]
            for row in range(len(cells)):
                sums[row] += table[np.uint32(cells[row])]
