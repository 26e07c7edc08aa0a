"""What a distribution must obey: zeros, and a range for each row's share."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from ...core.layout import Layout, Scope
from ...fitting.measurements import NOWHERE, Measurements
from ..table_set import TableSet

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Constraints:
    """Measurements whose `lows`, `highs` and `forbidden` cells all hold exactly.

    No scope of the layout has a variable with only one state.
    """

    layout: Layout
    measurements: Measurements

    @classmethod
    def stated(cls, table_set: TableSet) -> Constraints:
        """Every statement taken at its word, by slot."""
        layout = table_set.layout
        scopes = layout.without_constants()
        return cls(Layout(layout.cards, scopes), table_set.measurements)

    def between(self, lows: Array, highs: Array) -> Constraints:
        """The same rows with other ranges."""
        measurements = replace(self.measurements, lows=lows, highs=highs)
        return Constraints(self.layout, measurements)

    def only(self, tables: Sequence[int] | Array) -> Constraints:
        """Some of the tables, which must be in rising order."""
        own = self.measurements
        chosen = np.zeros(len(self.layout), bool)
        chosen[tables] = True
        cells = self.layout.per_cell(chosen)
        groups = chosen[self.table_of_group]
        rows = groups[own.groups]
        measurements = Measurements(
            cell_rows=_renumbered(own.cell_rows[cells], rows),
            cell_groups=_renumbered(own.cell_groups[cells], groups),
            scores=own.scores[cells],
            forbidden=own.forbidden[cells],
            groups=_renumbered(own.groups[rows], groups),
            shares=own.shares[rows],
            lows=own.lows[rows],
            highs=own.highs[rows],
            errors=own.errors[rows],
            sizes=own.sizes[groups],
            weights=own.weights[groups],
            conditional=own.conditional[groups],
        )
        scopes = [self.layout.scopes[j] for j in tables]
        return Constraints(Layout(self.layout.cards, scopes), measurements)

    def with_zeros(self, layout: Layout, forbidden: Array) -> Constraints:
        """With further tables that only forbid cells. They may bring new variables."""
        own = self.measurements
        nowhere = np.full(layout.size, NOWHERE)
        more = {field.name: getattr(own, field.name)[:0] for field in fields(own)}
        more["cell_rows"] = more["cell_groups"] = nowhere
        more["scores"] = np.ones(layout.size)
        more["forbidden"] = forbidden
        scopes: list[Scope] = [*self.layout.scopes, *layout.without_constants()]
        measurements = Measurements.joined([own, Measurements(**more)])
        return Constraints(Layout(layout.cards, scopes), measurements)

    @cached_property
    def table_of_cell(self) -> Array:
        return self.layout.per_cell(np.arange(len(self.layout)))

    @cached_property
    def table_of_group(self) -> Array:
        own = self.measurements
        tables = np.zeros(len(own.sizes) + 1, int)  # the last is for NOWHERE
        tables[own.cell_groups] = self.table_of_cell
        return tables[:-1]

    @cached_property
    def zeros(self) -> Array:
        """The cells that are forbidden, or that count in a row whose share is 0."""
        own = self.measurements
        in_empty_row = np.append(own.highs <= 0, False)[own.cell_rows]
        return own.forbidden | (in_empty_row & (own.scores > 0))

    @cached_property
    def is_complete(self) -> Array:
        """For each table, whether it fixes the probabilities of a partition."""
        own = self.measurements
        is_fixed = (own.lows == own.highs) & ~own.conditional[own.groups]
        counted = np.append(is_fixed, False)[own.cell_rows] & (own.scores == 1)
        return self.layout.per_table(counted, np.logical_and)

    @cached_property
    def is_full(self) -> Array:
        """For each table, whether it fixes the probability of each of its cells."""
        owners = self.table_of_group[self.measurements.groups]
        rows = np.bincount(owners, minlength=len(self.layout))
        return self.is_complete & (rows == self.layout.sizes)


def _renumbered(numbers: Array, kept: Array) -> Array:
    return np.append(np.cumsum(kept) - 1, NOWHERE)[numbers]
