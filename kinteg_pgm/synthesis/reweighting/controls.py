"""A statement as rows over the columns of each zone.

`knowledge.statements.measuring` gives its rows, on a small grid of its own.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ...core.errors import InputError, check_cells
from ...fitting.measurements import NOWHERE
from ...fitting.weighting.kinds import Tally
from ...fitting.weighting.problem import Targets
from ...knowledge.conditional import check_joint
from ...knowledge.domain import Domain
from ...knowledge.statements import Mean, Table
from ...knowledge.statements.checks import Labels
from ...knowledge.statements.measuring import Measured, measured, values_of
from .geography import Geography
from .grid import Event, Grid, event_of
from .records import Members, Units, codes_of
from .statements import Stated

Array = np.ndarray

# A probability or a mean is stated on this variable of two states: the event and the
# rest, or the greatest value and the least. Each unit is a mix of the two.
_OUTCOME = ("outcome",)

_SHARES_TOTAL = 1.05  # shares that were rounded for print sum to less


@dataclass(frozen=True, eq=False)
class Control:
    stated: Stated
    domain: Domain
    measured: Measured
    tallies: list[Tally]
    cells: Array
    """[zone, column]: the cell of the grid, or `NOWHERE`."""
    targets: Targets
    units: Array
    """What each row's count or share is multiplied by, to give it as it was stated."""
    is_of_all: bool
    """Whether each of its groups takes in all the units of its zones."""

    @property
    def is_count(self) -> bool:
        return bool(self.targets.groups[0] < 0)

    def as_counts(self, wholes: Array) -> Control:
        """Where each group's total is known."""
        by_row = wholes[self.targets.groups]
        units = self.units / np.where(by_row > 0, by_row, np.nan)
        return replace(self, targets=self.targets.as_counts(by_row), units=units)

    def sums(self, first: int, width: int) -> sparse.csr_array:
        """[row, place], where its columns start at `first` among `width`."""
        own = self.measured.measurements
        return self._matrix(own.cell_rows, len(own.groups), own.scores, first, width)

    def wholes(self, first: int, width: int) -> sparse.csr_array:
        """[group, place]."""
        if self.is_count:
            return sparse.csr_array((0, len(self.cells) * width))
        own = self.measured.measurements
        ones = np.ones(len(own.scores))
        return self._matrix(own.cell_groups, len(own.sizes), ones, first, width)

    def _matrix(
        self, owners: Array, count: int, scores: Array, first: int, width: int
    ) -> sparse.csr_array:
        rows = np.append(np.where(scores > 0, owners, NOWHERE), NOWHERE)[self.cells]
        zones, columns = np.nonzero(rows >= 0)
        entries = (rows[zones, columns], zones * width + first + columns)
        values = scores[self.cells[zones, columns]]
        return sparse.csr_array((values, entries), (count, len(rows) * width))


def control_of(
    stated: Stated, units: Units, geography: Geography, is_part_counted: bool
) -> Control:
    """`is_part_counted`: whether another table gives the size of this one's part."""
    part = event_of(stated.part, stated, units, geography)
    statement = stated.statement
    axes = stated.axes
    conditions = tuple(axes)
    is_share = True
    outcome = None
    if isinstance(statement, Table):
        statement, is_share = _table(stated, geography, is_part_counted)
        conditions = statement.given
    elif isinstance(statement, Mean):
        statement, outcome = _mean(statement, stated, units, part.units)
    else:
        outcome = event_of(statement.event, stated, units, geography)
        statement = replace(statement, event={_OUTCOME: Labels([1])}, given={})
    domain = Domain(axes if outcome is None else {**axes, _OUTCOME: (0, 1)})
    found = measured(statement, stated.name, domain)
    grid = Grid(stated, domain, conditions)
    tallies, cells = _columns(stated, grid, units, geography, part, outcome)
    is_of_all = part.units is None and set(conditions) <= set(geography.areas)
    targets, factors = _targets(found, stated.importance, is_share)
    return Control(stated, domain, found, tallies, cells, targets, factors, is_of_all)


def _columns(
    stated: Stated,
    grid: Grid,
    units: Units,
    geography: Geography,
    part: Event,
    outcome: Event | None,
) -> tuple[list[Tally], Array]:
    """What the units add to each column, and the cell of each [zone, column]."""
    of_zones = grid.of_zones(geography, part.zones)[:, None]
    codes, of_codes = grid.of_units(units, geography, part.units)
    of_columns = np.unique(of_codes[of_codes >= 0])
    check_cells(of_zones.size * of_columns.size, str(stated), "Merge some states.")
    columns = np.where(of_codes < 0, NOWHERE, of_columns.searchsorted(of_codes))
    owners = units.owners if isinstance(units, Members) else None
    tallies = [Tally(codes, columns, None, owners)]
    cells = of_zones + of_columns
    if outcome is not None:
        scores = np.ones(units.count) if outcome.units is None else outcome.units * 1.0
        upper = np.where(columns < 0, NOWHERE, columns + len(of_columns))
        tallies = [
            Tally(codes, columns, 1 - scores, owners),
            Tally(codes, upper, scores, owners),
        ]
        can_happen = True if outcome.zones is None else outcome.zones[:, None]
        cells = np.hstack([cells, cells + grid.stride(_OUTCOME) * can_happen])
    return tallies, np.where(of_zones < 0, NOWHERE, cells)


def _table(
    stated: Stated, geography: Geography, is_part_counted: bool
) -> tuple[Table, bool]:
    """The table without its part, and whether it gives shares and not counts."""
    table: Any = stated.statement
    values = table.values
    zones = tuple(name for name in values.variables if name in geography.names)
    # A hundred households in each zone are no row percentages.
    if stated.is_bare and not (zones and values.values.max() > 1):
        check_joint(values)
    table = replace(table, where={}, otherwise={})
    if table.given:
        return table, True
    total = values.values.sum() if table.total is None else table.total
    if total < _SHARES_TOTAL:
        return table, True
    if is_part_counted and table.total is None and len(zones) < len(values.variables):
        return replace(table, given=zones), True
    # Each count is within its rounding, whatever their sum is.
    return replace(table, total=total) if table.rounded else table, False


def _mean(
    mean: Mean, stated: Stated, units: Units, inside: Array | None
) -> tuple[Mean, Event]:
    """The mean of the outcome, and each unit's share of the greater state."""
    name = mean.variable
    inside = np.ones(units.count, bool) if inside is None else inside
    numbers = None if mean.values else units.numbers(name)
    if numbers is None:
        coded = units.coded(name)
        used = coded.take(inside).used()
        values = np.append(values_of(mean, used, str(stated)), np.nan)
        numbers = values[coded.recoded(codes_of(used))]
    is_bad = inside & ~np.isfinite(numbers)
    if is_bad.any():
        raise InputError(
            f"{stated} needs a number for {name!r}, and {units.describe(is_bad)} has "
            f"{numbers[is_bad][0]}. Fill it in, or leave such rows out with given."
        )
    least = float(numbers[inside].min())
    greatest = float(numbers[inside].max())
    scores = np.where(inside, numbers - least, 0) / ((greatest - least) or 1)
    mean = replace(mean, variable=_OUTCOME, values={0: least, 1: greatest}, given={})
    return mean, Event(None, scores)


def _targets(
    found: Measured, importance: float, is_share: bool
) -> tuple[Targets, Array]:
    """Also what they are multiplied by, to give the figures as stated."""
    own = found.measurements
    sizes = own.sizes[own.groups]
    is_sample = own.sizes.max() >= _SHARES_TOTAL
    targets = Targets(
        lows=np.where(own.errors > 0, own.lows, np.maximum(own.lows, 0)),
        highs=own.highs,
        weights=np.where(own.hard, np.inf, importance),
        variances=own.errors**2,
        groups=own.groups,
        sizes=sizes if is_sample else np.full(len(sizes), np.nan),
    )
    if is_share:
        is_table = isinstance(found.statement, Table)
        return targets, sizes if is_table else np.full(len(sizes), found.unit)
    return targets.as_counts(sizes), np.ones(len(sizes))
