"""The sets of variables that tables share, found without comparing all pairs."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from .layout import Layout, Scope
from .runtime import building


class Regions:
    """Every intersection of two or more scopes, smallest first.

    A link joins a table to one of its regions. `links` lays out a copy of the region
    for each link, so that it can hold that table's margin.
    """

    @building()
    def __init__(self, tables: Layout) -> None:
        self.tables = tables
        holders = _shared_sets(tables)
        scopes = sorted(holders, key=lambda scope: (len(scope), scope))
        self.layout = Layout(tables.cards, scopes)
        linked = [j for scope in scopes for j in holders[scope]]
        self.table_of_link = np.array(linked, np.int64)
        counts = [len(holders[scope]) for scope in scopes]
        self.region_of_link = np.repeat(np.arange(len(scopes)), counts)
        self.is_first_link = np.diff(self.region_of_link, prepend=-1) > 0

    @cached_property
    def links(self) -> Layout:
        return Layout(
            self.tables.cards,
            [self.layout.scopes[r] for r in self.region_of_link.tolist()],
        )

    @cached_property
    def cells(self) -> np.ndarray:
        """Two rows: a table's cell, and the cell of a link that it adds to."""
        return self.tables.project(
            self.table_of_link, self.links, np.arange(len(self.links))
        )

    @cached_property
    def region_cells(self) -> np.ndarray:
        """For each cell of a link, the same cell of its region."""
        return self.links.project(
            np.arange(len(self.links)), self.layout, self.region_of_link
        )[1]

    @cached_property
    def first_cells(self) -> np.ndarray:
        """For each cell of a link, the same cell of its region's first link."""
        return np.flatnonzero(self.links.per_cell(self.is_first_link))[
            self.region_cells
        ]

    def margins(self, flat: np.ndarray) -> np.ndarray:
        """The tables' margins, laid out as `links`."""
        return np.bincount(self.cells[1], flat[self.cells[0]], self.links.size)


def _shared_sets(tables: Layout) -> dict[Scope, list[int]]:
    """Grow each shared set by one variable, and add all that its holders then share."""
    scopes = tables.scopes
    found = {}
    waiting = [holders for holders in tables.tables_of if len(holders) > 1]
    while waiting:
        holders = waiting.pop()
        sharing = defaultdict(list)
        for j in holders:
            for v in scopes[j]:
                sharing[v].append(j)
        common = tuple(
            [v for v, those in sharing.items() if len(those) == len(holders)]
        )
        if common not in found:
            found[common] = holders
            waiting += [
                those for those in sharing.values() if 1 < len(those) < len(holders)
            ]
    return found
