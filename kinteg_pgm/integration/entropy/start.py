"""A first guess that is already the answer for trees, decomposable tables and a Bayesian network's families."""

import numpy as np

from ...core.layout import Layout
from ...core.potential import log
from ...core.regions import Regions
from ...core.runtime import building

Array = np.ndarray


class Peeling:
    """Tables leave one by one, each as the conditional of the variables that no other table still has.

    Those that remain form cycles, and their variables start out independent.
    """

    @building()
    def __init__(self, regions: Regions) -> None:
        self._tables = tables = regions.tables
        holders = [set(those) for those in tables.tables_of]
        peeled: list[tuple[int, tuple[int, ...]]] = []
        waiting = [v for v, those in enumerate(holders) if len(those) == 1]
        contained = [
            j for j, scope in enumerate(tables.scopes) if scope in regions.layout.place
        ]
        while waiting or contained:
            if waiting:
                if len(those := holders[waiting.pop()]) != 1:
                    continue
                (j,) = those
                peeled.append(
                    (j, tuple([v for v in tables.scopes[j] if len(holders[v]) > 1]))
                )
            else:
                j = contained.pop()
                if (
                    len(set.intersection(*(holders[v] for v in tables.scopes[j])) - {j})
                    == 0
                ):
                    continue
            for v in tables.scopes[j]:
                holders[v].discard(j)
                waiting += [v] * (len(holders[v]) == 1)
        alone = [(min(those), (v,)) for v, those in enumerate(holders) if those]
        # A table's log is its cells' less its context's; a variable that starts alone adds its margin's.
        parts = Layout(tables.cards, [scope for _, scope in peeled + alone])
        self._cells, self._part_cells = tables.project(
            [j for j, _ in peeled + alone], parts, range(len(parts))
        )
        self._conditional = parts.per_cell(np.arange(len(parts)) < len(peeled))[
            self._part_cells
        ]

    def logs(self, marginals: Array) -> Array:
        """The guess, laid out as the tables. It is 0 where a marginal is."""
        cells = marginals[self._cells]
        sums = np.bincount(self._part_cells, cells)[self._part_cells]
        shares = np.divide(cells, sums, where=self._conditional & (cells > 0), out=sums)
        return np.bincount(
            self._cells, log(np.where(cells > 0, shares, 1)), self._tables.size
        )
