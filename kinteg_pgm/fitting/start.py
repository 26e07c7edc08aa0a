"""A first guess that is the answer for trees, decomposable tables and a network's."""

import numpy as np

from ..core.layout import Layout, Scope
from ..core.potential import log
from ..core.regions import Regions
from ..core.runtime import building

Array = np.ndarray


class TreeDecomposition:
    """The tables as a product of conditionals, as far as Graham's reduction gets.

    Tables leave one by one, each as the conditional of the variables that no other
    table still has. Those that remain form cycles, and their variables start out
    independent.
    """

    @building()
    def __init__(self, regions: Regions) -> None:
        tables = regions.tables
        holders = [set(those) for those in tables.tables_of]
        conditionals = _reduce(regions, holders)
        margins = [(min(those), (v,)) for v, those in enumerate(holders) if those]
        owners = [j for j, _ in conditionals + margins]
        parts = Layout(tables.cards, [scope for _, scope in conditionals + margins])
        self._size = tables.size
        self._cells, self._part_cells = tables.project(owners, parts, range(len(parts)))
        is_context = np.arange(len(parts)) < len(conditionals)
        self._conditional = parts.per_cell(is_context)[self._part_cells]

    def logs(self, marginals: Array) -> Array:
        """The product's log-tables, laid out as the tables; 0 where a marginal is."""
        cells = marginals[self._cells]
        filled = cells > 0
        sums = np.bincount(self._part_cells, cells)[self._part_cells]
        shares = np.divide(cells, sums, where=self._conditional & filled, out=sums)
        return np.bincount(self._cells, log(np.where(filled, shares, 1)), self._size)


def _reduce(regions: Regions, holders: list[set[int]]) -> list[tuple[int, Scope]]:
    """Take tables out of `holders`. Gives the conditionals, with their contexts."""
    scopes = regions.tables.scopes
    conditionals = []
    leaves = [v for v, those in enumerate(holders) if len(those) == 1]
    contained = [j for j, scope in enumerate(scopes) if scope in regions.layout.place]
    while leaves or contained:
        if leaves:
            those = holders[leaves.pop()]
            if len(those) != 1:
                continue
            (j,) = those
            context = tuple([v for v in scopes[j] if len(holders[v]) > 1])
            conditionals.append((j, context))
        else:
            j = contained.pop()
            if not set.intersection(*(holders[v] for v in scopes[j])) - {j}:
                continue
        for v in scopes[j]:
            holders[v].discard(j)
            if len(holders[v]) == 1:
                leaves.append(v)
    return conditionals
