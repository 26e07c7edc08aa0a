"""A checked statement as measurements, on the cells of its ordinary variables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...core.errors import InputError, check_cells, keyword, quoted
from ...core.layout import Scope
from ...fitting.measurements import NOWHERE, Measurements
from ..domain import Domain
from ..labels import MOST_CHOICES, Label
from ..table import LabelledArray
from .checks import Labels, variables_of
from .kinds import Mean, Probability, Statement, Table

Array = np.ndarray

_ROUND_OFF = 1e-9  # of a total, by which cells may exceed it
_SUM_DEVIATIONS = 4  # how far the rounding errors of many counts may add up


@dataclass(frozen=True, eq=False)
class Measured:
    """A checked statement, with its measurements on the cells of `scope`."""

    statement: Statement
    scope: Scope
    measurements: Measurements
    entries: Array
    """For each row, what it is of. In a table or a mean that is the flat cell over its
    own variables, by their codes, or `NOWHERE` for all unknown cells of a group. A
    probability has 0 for its event and 1 for the rest."""
    is_full: bool = False
    """Whether it has a row for each cell, in order, and no range."""
    origin: float = 0.0
    unit: float = 1.0
    """A mean is `origin + unit * share`."""


class Grid:
    """The cells of the ordinary variables behind some variables."""

    def __init__(self, domain: Domain, names: Sequence[Label], what: str) -> None:
        self._domain = domain
        self._what = what
        self._axes = {name: domain.axis(name) for name in names}
        self.scope = tuple(sorted({axis.source for axis in self._axes.values()}))
        self._shape = [domain.cards[v] for v in self.scope]
        self.size = math.prod(self._shape)
        check_cells(self.size, what, "Split it into smaller statements.")

    def labels(self, name: Label) -> tuple[Label, ...]:
        return self._axes[name].labels

    def codes(self, name: Label) -> Array:
        """A variable's code in each cell."""
        axis = self._axes[name]
        position = self.scope.index(axis.source)
        inner = math.prod(self._shape[position + 1 :])
        return np.tile(axis.of_source.repeat(inner), math.prod(self._shape[:position]))

    def index(self, names: Sequence[Label]) -> Array:
        """Each cell's flat place in a table over some variables, by their codes."""
        index = np.zeros(self.size, int)
        for name in names:
            index = index * len(self.labels(name)) + self.codes(name)
        return index

    def within(self, event: Mapping | None) -> Array:
        """Which cells a checked event holds."""
        inside = np.ones(self.size, bool)
        for name, labels in (event or {}).items():
            if not isinstance(labels, Labels) and labels in self._axes[name].codes:
                labels = [labels]
            chosen = np.zeros(len(self.labels(name)), bool)
            chosen[self.codes_of(name, labels)] = True
            inside &= chosen[self.codes(name)]
        return inside

    def codes_of(self, name: Label, labels: Sequence[Label]) -> list[int]:
        codes = self._axes[name].codes
        try:
            return [codes[label] for label in labels]
        except KeyError:
            odd = [label for label in labels if label not in codes]
            raise InputError(
                f"{self._what} has {quoted(odd)} for {name!r}, whose states are "
                f"{quoted(codes, MOST_CHOICES)}. Correct the label or, if these are "
                "other bands or groups, give them a name of their own and list that "
                f"in {keyword('derived')}. A state that no table lists goes in "
                "state_names."
            ) from None

    def describe(self, names: Sequence[Label], place: int) -> str:
        """For a message, a flat place in a table over some variables."""
        labels = [self.labels(name) for name in names]
        codes = np.unravel_index(place, list(map(len, labels)))
        return ", ".join(
            f"{name}={own[code]!r}" for name, own, code in zip(names, labels, codes)
        )

    def aligned(
        self, table: LabelledArray, names: Sequence[Label], fill: float
    ) -> Array:
        """A table with axes as in `names`, flat and by codes. It may have no axes."""
        shape = [len(self.labels(name)) for name in names]
        check_cells(math.prod(shape), self._what, "Split it into smaller statements.")
        if not table.variables:
            return np.full(math.prod(shape), table.values)
        order = [table.variables.index(name) for name in names]
        places = [self.codes_of(table.variables[i], table.states[i]) for i in order]
        full = np.full(shape, fill, float)
        full[np.ix_(*places)] = table.values.transpose(order)
        return full.ravel()


def measured(statement: Statement, name: Label, domain: Domain) -> Measured:
    """Its weights are its sample sizes, or infinite."""
    what = f"{'Table' if isinstance(statement, Table) else 'Statement'} {name!r}"
    grid = Grid(domain, variables_of(statement), what)
    if isinstance(statement, Table):
        return _table(statement, grid, domain)
    if isinstance(statement, Probability):
        return _probability(statement, grid, what)
    return _mean(statement, grid, what)


def axes_of(table: Table, domain: Domain) -> list[Label]:
    """The order of a table's variables in its `entries`: the given ones first."""
    own = [name for name in table.values.variables if name not in table.given]
    return [*table.given, *sorted(own, key=lambda name: domain.axis(name).source)]


class _Rows(NamedTuple):
    """A table's known entries, and then each condition's unknown ones together."""

    of_entries: Array
    """For each entry, flat, its row or `NOWHERE`."""
    entries: Array
    conditions: Array
    counts: Array
    terms: Array
    """How many stated counts a row's count was worked out from."""


def _table(table: Table, grid: Grid, domain: Domain) -> Measured:
    names = axes_of(table, domain)
    inside = grid.within(table.where)
    forbidden = _forbidden(table, grid, inside)
    cell_entries = np.where(inside & ~forbidden, grid.index(names), NOWHERE)
    counts, known, unknown = _counts(table, grid, names, cell_entries)
    totals = _stated_totals(table, grid)
    sizes = _sizes(table, grid, counts, totals, unknown.sum(axis=1) > 0)
    described = (sizes > 0) & known.any(axis=1)
    if not described.any():
        raise InputError(
            f"{table.values} adds up to {counts.sum():g}. Give the number that it "
            f"counts as {keyword('total')}."
        )
    # What noisy counts leave of their total says no more than they do.
    unknown &= described[:, None] & (not table.noise)
    rows = _rows(counts, known & described[:, None], unknown, sizes)
    row_sizes = sizes[rows.conditions]
    shares = rows.counts / row_sizes
    lows = highs = shares
    if table.rounded:
        lows, highs = _rounding_ranges(rows, table.rounded, sizes, np.isnan(totals))
    groups = np.where(described, np.cumsum(described) - 1, NOWHERE)
    is_conditional = bool(table.given or table.where)
    measurements = Measurements(
        cell_rows=np.append(rows.of_entries, NOWHERE)[cell_entries],
        cell_groups=np.where(inside, groups[grid.index(table.given)], NOWHERE),
        scores=np.ones(grid.size),
        forbidden=forbidden,
        groups=groups[rows.conditions],
        shares=shares,
        lows=lows,
        highs=highs,
        errors=(table.noise or 0) / row_sizes,
        sizes=sizes[described],
        weights=np.where(table.exact, np.inf, sizes[described]),
        conditional=np.full(described.sum(), is_conditional),
    )
    in_order = np.array_equal(measurements.cell_rows, np.arange(grid.size))
    is_full = in_order and not (is_conditional or table.rounded or unknown.any())
    return Measured(table, grid.scope, measurements, rows.entries, is_full)


def _counts(
    table: Table, grid: Grid, names: list[Label], cell_entries: Array
) -> tuple[Array, Array, Array]:
    """As [condition, entry]: the counts, and which are known and which unknown.

    An entry that no cell has is neither. Only the known have a count other than 0.
    """
    conditions = math.prod(len(grid.labels(name)) for name in table.given)
    counts = grid.aligned(table.values, names, 0).reshape(conditions, -1)
    occurs = _occurring(cell_entries, counts.size).reshape(counts.shape)
    stray = (counts > 0) & ~occurs
    if stray.any() and not table.noise:
        raise InputError(
            f"{table.values} has a count for {grid.describe(names, stray.argmax())}, "
            "which where, otherwise or derived rules out. Correct one of them."
        )
    known = occurs & ~np.isnan(counts)
    return np.where(known, counts, 0), known, occurs & ~known


def _occurring(places: Array, size: int) -> Array:
    """Which places some cell has. Cells may be `NOWHERE`."""
    return np.bincount(places + 1, minlength=size + 1)[1:] > 0


def _rows(counts: Array, known: Array, unknown: Array, sizes: Array) -> _Rows:
    entries = np.flatnonzero(known)
    rests = np.flatnonzero(unknown.any(axis=1))
    of_entries = np.full(counts.shape, NOWHERE)
    of_entries[rests] = len(entries) + np.arange(len(rests))[:, None]
    of_entries[known] = np.arange(len(entries))
    left = np.maximum(sizes - counts.sum(axis=1), 0)
    return _Rows(
        of_entries=of_entries.ravel(),
        entries=np.append(entries, np.full(len(rests), NOWHERE)),
        conditions=np.append(entries // counts.shape[1], rests),
        counts=np.append(counts[known], left[rests]),
        terms=np.append(np.ones(len(entries)), known.sum(axis=1)[rests]),
    )


def _forbidden(table: Table, grid: Grid, inside: Array) -> Array:
    """Outside the part a variable has its `otherwise`; inside, only if listed."""
    forbidden = np.zeros(grid.size, bool)
    for name, label in table.otherwise.items():
        has_it = grid.within({name: Labels([label])})
        forbidden |= ~inside & ~has_it
        if label not in table.values.states[table.values.variables.index(name)]:
            forbidden |= inside & has_it
    return forbidden


def _rounding_ranges(
    rows: _Rows, step: float, sizes: Array, is_summed: Array
) -> tuple[Array, Array]:
    """Each row's least and greatest share. A sum of rounded counts is rounded too."""

    def over_the_others(values: Array) -> Array:
        return np.bincount(rows.conditions, values)[rows.conditions] - values

    half = step / 2
    others = over_the_others(np.ones(len(rows.counts)))
    chance = _SUM_DEVIATIONS * step * np.sqrt(others / 12)
    # A zero can only have been rounded down, so their errors do not cancel.
    zeros = over_the_others((rows.counts == 0) * 1.0)
    more = np.minimum(half * others, chance + half * zeros) - half
    fewer = np.minimum(over_the_others(np.minimum(rows.counts, half)), chance) - half
    size = sizes[rows.conditions]
    doubt = is_summed[rows.conditions]
    margins = half * rows.terms
    lows = (rows.counts - margins) / np.maximum(size + doubt * more, half * doubt)
    return lows, (rows.counts + margins) / (size - doubt * fewer)


def _stated_totals(table: Table, grid: Grid) -> Array:
    """For each condition, or NaN."""
    total = np.nan if table.total is None else table.total
    if not isinstance(total, LabelledArray):
        total = LabelledArray(None, (), (), np.array(float(total)))
    return grid.aligned(total, table.given, np.nan)


def _sizes(
    table: Table, grid: Grid, counts: Array, totals: Array, has_rest: Array
) -> Array:
    """Each condition's total, as stated or else as counted."""
    sums = counts.sum(axis=1)
    if table.total is None:
        return sums
    lacking = np.isnan(totals)
    if (lacking & has_rest).any():
        row = grid.describe(table.given, (lacking & has_rest).argmax())
        raise InputError(
            f"{table.values} has unknown cells for {row}, but no total. Add that row "
            f"to {keyword('total')}."
        )
    totals = np.where(lacking, sums, totals) * (has_rest | counts.any(axis=1))
    if not table.noise:
        slack = (table.rounded or 0) / 2 * counts.shape[1] + _ROUND_OFF * totals
        wrong = (sums > totals + slack) | (~has_rest & (sums < totals - slack))
        if wrong.any():
            i = wrong.argmax()
            row = f" for {grid.describe(table.given, i)}" if table.given else ""
            raise InputError(
                f"{table.values} has the total {totals[i]:.10g}{row}, and its known "
                f"cells add up to {sums[i]:.10g}. Correct one of them, mark an unknown "
                f"cell as NaN, or give {keyword('rounded')} if they were rounded."
            )
    return totals


def _probability(statement: Probability, grid: Grid, what: str) -> Measured:
    inside = grid.within(statement.given)
    event = grid.within(statement.event)
    is_possible = (inside & event).any()
    if not is_possible or not (inside & ~event).any():
        verdict = "certain" if is_possible else "impossible"
        raise InputError(
            f"{what} is about an event that is {verdict} whatever the model. Correct "
            "its labels, or leave it out."
        )
    ends: Any = statement.between or (statement.equals, statement.equals)
    low, high = map(float, ends)
    lows = np.array([low, 1 - high])
    highs = np.array([high, 1 - low])
    measurements = Measurements(
        cell_rows=np.where(inside, ~event, NOWHERE),
        cell_groups=np.where(inside, 0, NOWHERE),
        scores=np.ones(grid.size),
        forbidden=np.zeros(grid.size, bool),
        groups=np.zeros(2, int),
        shares=(lows + highs) / 2,
        lows=lows,
        highs=highs,
        errors=np.zeros(2),
        sizes=np.array([statement.n or 1.0], float),
        weights=np.array([statement.n or np.inf], float),
        conditional=np.array([not inside.all()]),
    )
    return Measured(statement, grid.scope, measurements, np.arange(2))


def _mean(statement: Mean, grid: Grid, what: str) -> Measured:
    values = values_of(statement, grid.labels(statement.variable), what)
    origin = float(values.min())
    unit = float(np.ptp(values)) or 1.0
    by = statement.equals.variables
    means = grid.aligned(statement.equals, by, np.nan)
    conditions = np.where(grid.within(statement.given), grid.index(by), NOWHERE)
    entries = np.flatnonzero(_occurring(conditions, len(means)) & ~np.isnan(means))
    is_hard = statement.standard_error is None
    _check_means(means[entries], values, is_hard, what)
    shares = (means[entries] - origin) / unit
    errors = _standard_errors(statement, grid, entries, what) / unit
    rows = np.full(len(means) + 1, NOWHERE)
    rows[entries] = np.arange(len(entries))
    cell_rows = rows[conditions]
    scores = (values[grid.codes(statement.variable)] - origin) / unit
    at_the_top = np.append((shares == 1) & (errors == 0), False)
    is_conditional = cell_rows.min() < 0 or len(entries) > 1
    measurements = Measurements(
        cell_rows=cell_rows,
        cell_groups=cell_rows,
        scores=scores,
        forbidden=at_the_top[cell_rows] & (scores < 1),
        groups=np.arange(len(entries)),
        shares=shares,
        lows=shares,
        highs=shares,
        errors=errors,
        sizes=np.ones(len(entries)),
        weights=np.full(len(entries), np.inf if is_hard else 1.0),
        conditional=np.full(len(entries), is_conditional),
    )
    return Measured(statement, grid.scope, measurements, entries, False, origin, unit)


def _check_means(means: Array, values: Array, is_hard: bool, what: str) -> None:
    if not len(means):
        raise InputError(
            f"{what} has no mean for any group that it is given. Give one, or leave it "
            "out."
        )
    beyond = (means < values.min()) | (means > values.max())
    bad = beyond if is_hard else np.isinf(means)
    if bad.any():
        raise InputError(
            f"{what} has the mean {means[bad][0]:g}, but its values run from "
            f"{values.min():g} to {values.max():g}. Correct it, or give the number "
            f"that each state stands for in {keyword('values')}."
        )


def _standard_errors(statement: Mean, grid: Grid, entries: Array, what: str) -> Array:
    if statement.standard_error is None:
        return np.zeros(len(entries))
    by = statement.equals.variables
    errors = grid.aligned(statement.standard_error, by, np.nan)[entries]
    if np.isnan(errors).any():
        group = grid.describe(by, entries[np.isnan(errors).argmax()])
        raise InputError(
            f"{what} has no standard_error for {group}. Give one for each mean, or for "
            "none."
        )
    return errors


def values_of(statement: Mean, labels: Sequence[Label], what: str) -> Array:
    """The number that each of the variable's labels stands for."""
    stated = statement.values
    values = np.array(
        [stated.get(label, np.nan) if stated else _number(label) for label in labels]
    )
    lacking = [label for label, value in zip(labels, values) if not np.isfinite(value)]
    if lacking:
        raise InputError(
            f"{what} has no number for {statement.variable}={quoted(lacking)}. Give "
            f"one for each of its states in {keyword('values')}."
        )
    return values


def _number(label: Any) -> float:
    """Labels from files are text. Python alone reads the band 0_4 as a number."""
    try:
        return np.nan if "_" in str(label) else float(label)
    except TypeError, ValueError:
        return np.nan


def with_weight(measured: Measured, weight: float) -> Measured:
    """The same, with its groups sharing a weight in proportion to their sizes."""
    own = measured.measurements
    if own.hard.any():
        return measured
    weights = own.sizes * weight / own.sizes.sum()
    return replace(measured, measurements=replace(own, weights=weights))
