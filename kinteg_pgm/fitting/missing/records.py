"""All that the likelihood needs to know of records with missing values."""

from typing import NamedTuple

import numpy as np

from ...core.layout import Layout, code_type

Array = np.ndarray

_ROUNDING = 1e-12  # of a count, which is all that is left of it where rows make it up


class Records(NamedTuple):
    """Counts for what the records show, and the distinct rows that lack something."""

    tables: Layout
    """No two have the same scope."""
    counts: Array
    """In each table, of the records that have all its variables."""
    rows: Array
    """As [variable, row]. A state past the last one is missing."""
    weights: Array

    @property
    def lacking(self) -> Array:
        """Which values of `rows` are missing."""
        return self.rows >= self.tables.arrays[0][:, None]

    @property
    def total(self) -> float:
        """The weight of all records."""
        unseen = self.lacking[list(self.tables.scopes[0])].any(axis=0)
        return float(self.counts[self.tables.spans[0]].sum() + self.weights @ unseen)

    @property
    def other_counts(self) -> Array:
        """The counts, less those of `rows`. Filled rows may be tallied on top."""
        shown = self.tables.tally(self.rows, self.weights)
        rest = self.counts - shown
        return np.where(rest > _ROUNDING * self.counts, rest, 0)

    def shown_states(self) -> Array:
        """Which states some record has, laid out as `tables.singles()`."""
        singles = self.tables.singles()
        cells, states = self.tables.states_of_cells()
        counts = np.bincount(states, self.counts[cells], singles.size)
        return counts + singles.tally(self.rows, self.weights) > 0

    def allowed(self) -> Array:
        """The cells that some record could be in, with states that some record has."""
        tables = self.tables
        cells, states = tables.states_of_cells()
        has_unshown = np.bincount(cells, ~self.shown_states()[states]) > 0
        cards = tables.arrays[0]
        wider = Layout((cards + 1).tolist(), tables.scopes)  # where missing is a state
        seen = wider.tally(self.rows) > 0
        reached = []
        for j in range(len(tables)):
            table = wider.table(seen, j)
            for _ in range(table.ndim):
                table = np.moveaxis(table[:-1] | table[-1], 0, -1)
            reached.append(table.ravel())
        return (self.counts > 0) | (np.concatenate(reached) & ~has_unshown)

    def within(self, cards: tuple[int, ...], numbers: tuple[int, ...]) -> Records:
        """The same records among more variables, where theirs have rising `numbers`."""
        scopes = [tuple([numbers[v] for v in scope]) for scope in self.tables.scopes]
        rows = np.empty((len(cards), len(self.weights)), code_type(cards))
        rows[:] = np.array(cards)[:, None]
        rows[list(numbers)] = self.rows
        return self._replace(tables=Layout(cards, scopes), rows=rows)


class Completed(NamedTuple):
    """Each table's shares of all the records, with their gaps filled by a model."""

    tables: Array
    converged: bool
    theta: Array | None = None
    """That model's multipliers, unless there is none."""
