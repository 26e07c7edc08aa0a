"""From a checked statement to its measurements, on the cells of its ordinary variables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.errors import InputError, check_cells, quoted
from ...core.layout import Scope
from ...fitting.measurements import NOWHERE, Measurements
from ..domain import Domain, Label
from ..table import LabelledArray
from .checks import Labels, variables_of
from .kinds import Mean, Probability, Statement, Table

Array = np.ndarray

_ROUND_OFF = 1e-9  # of a total, by which cells may exceed it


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
        except (KeyError, TypeError):
            odd = [label for label in labels if label not in list(codes)]
            raise InputError(
                f"{self._what} has {quoted(odd)} for {name!r}, whose states are "
                f"{quoted(codes, 40)}. Correct the label or, if these are other bands "
                "or groups, give them a name of their own and list that in derived."
            ) from None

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


def _table(table: Table, grid: Grid, domain: Domain) -> Measured:
    names = axes_of(table, domain)
    conditions = math.prod(len(grid.labels(name)) for name in table.given)
    counts = grid.aligned(table.values, names, 0).reshape(conditions, -1)
    inside = grid.within(table.where)
    forbidden = _forbidden(table, grid, inside)
    cell_entries = np.where(inside & ~forbidden, grid.index(names), NOWHERE)
    occurs = np.bincount(cell_entries + 1, minlength=counts.size + 1)[1:] > 0
    occurs = occurs.reshape(counts.shape)
    if not table.noise:
        _check_occur(table, grid, names, (counts > 0) & ~occurs)
    known = occurs & ~np.isnan(counts)
    counts = np.where(known, counts, 0)
    has_rest = (occurs & ~known).any(axis=1)
    sizes = _sizes(table, grid, counts, has_rest)
    described = (sizes > 0) & known.any(axis=1)
    known &= described[:, None]
    has_rest &= described & (not table.noise)

    # The rows are the known entries, and then each group's unknown ones together.
    entries = np.flatnonzero(known)
    rests = np.flatnonzero(has_rest)
    rows = np.full(counts.shape, NOWHERE)
    rows[rests] = len(entries) + np.arange(len(rests))[:, None]
    rows[known] = np.arange(len(entries))
    conditions_of_rows = np.append(entries // counts.shape[1], rests)
    left = np.maximum(sizes - counts.sum(axis=1), 0)
    row_sizes = sizes[conditions_of_rows]
    shares = np.append(counts[known], left[rests]) / row_sizes
    terms = np.append(np.ones(len(entries)), known.sum(axis=1)[rests])
    margins = (table.rounded or 0) / 2 * terms / row_sizes
    groups = np.where(described, np.cumsum(described) - 1, NOWHERE)
    is_conditional = bool(table.given or table.where)
    measurements = Measurements(
        cell_rows=np.append(rows, NOWHERE)[cell_entries],
        cell_groups=np.where(inside, groups[grid.index(table.given)], NOWHERE),
        scores=np.ones(grid.size),
        forbidden=forbidden,
        groups=groups[conditions_of_rows],
        shares=shares,
        lows=shares - margins,
        highs=shares + margins,
        errors=(table.noise or 0) / row_sizes,
        sizes=sizes[described],
        weights=np.where(table.exact, np.inf, sizes[described]),
        conditional=np.full(described.sum(), is_conditional),
    )
    if not described.any():
        raise InputError(f"{table.values} adds up to no more than 0. Give its total=.")
    in_order = np.array_equal(measurements.cell_rows, np.arange(grid.size))
    is_full = in_order and not (is_conditional or table.rounded or len(rests))
    entries = np.append(entries, np.full(len(rests), NOWHERE))
    return Measured(table, grid.scope, measurements, entries, is_full)


def _forbidden(table: Table, grid: Grid, inside: Array) -> Array:
    """Outside the part a variable has its `otherwise`; inside, only if that is listed."""
    forbidden = np.zeros(grid.size, bool)
    for name, label in table.otherwise.items():
        has_it = grid.within({name: Labels([label])})
        forbidden |= ~inside & ~has_it
        if label not in table.values.states[table.values.variables.index(name)]:
            forbidden |= inside & has_it
    return forbidden


def _check_occur(table: Table, grid: Grid, names: list[Label], stray: Array) -> None:
    if stray.any():
        labels = [grid.labels(name) for name in names]
        codes = np.unravel_index(stray.argmax(), list(map(len, labels)))
        cell = ", ".join(f"{n}={own[i]!r}" for n, own, i in zip(names, labels, codes))
        raise InputError(
            f"{table.values} has a count for {cell}, which where= or derived rules out. "
            "Correct one of them."
        )


def _sizes(table: Table, grid: Grid, counts: Array, has_rest: Array) -> Array:
    """Each condition's total, as stated or else as counted."""
    sums = counts.sum(axis=1)
    if table.total is None:
        if has_rest.any():
            raise InputError(f"{table.values} has unknown cells. Give its total=.")
        return sums
    total = table.total
    if not isinstance(total, LabelledArray):
        total = LabelledArray(None, (), (), np.array(float(total)))
    totals = np.nan_to_num(grid.aligned(total, table.given, 0))
    is_listed = has_rest | (sums != 0)
    slack = (table.rounded or 0) / 2 * counts.shape[1] + _ROUND_OFF * totals
    wrong = (sums > totals + slack) | (~has_rest & (sums < totals - slack))
    if not table.noise and (wrong & is_listed).any():
        i = (wrong & is_listed).argmax()
        raise InputError(
            f"{table.values} has the total {totals[i]:.10g}, and its known cells add up "
            f"to {sums[i]:.10g}. Correct one of them; an unknown cell must be NaN."
        )
    return totals * is_listed


def _probability(statement: Probability, grid: Grid, what: str) -> Measured:
    inside = grid.within(statement.given)
    event = grid.within(statement.event)
    if not (inside & event).any() or not (inside & ~event).any():
        raise InputError(
            f"{what} is about an event that is {'certain' if (inside & event).any() else 'impossible'} "
            "whatever the model. Correct its labels, or leave it out."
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
    values = _values(statement, grid, what)
    origin = float(values.min())
    unit = float(np.ptp(values)) or 1.0
    by = statement.equals.variables
    means = grid.aligned(statement.equals, by, np.nan)
    errors = np.zeros(len(means))
    if statement.standard_error is not None:
        errors = grid.aligned(statement.standard_error, by, np.nan)
    conditions = np.where(grid.within(statement.given), grid.index(by), NOWHERE)
    occurs = np.bincount(conditions + 1, minlength=len(means) + 1)[1:] > 0
    entries = np.flatnonzero(occurs & ~np.isnan(means))
    shares = (means[entries] - origin) / unit
    errors = errors[entries] / unit
    beyond = np.isinf(shares) | ((errors == 0) & ((shares < 0) | (shares > 1)))
    if beyond.any():
        raise InputError(
            f"{what} has the mean {means[entries][beyond][0]:g}, but its values run from "
            f"{origin:g} to {values.max():g}. Correct it, or give values=."
        )
    if not len(entries) or np.isnan(errors).any():
        raise InputError(
            f"{what} needs a mean, and a standard_error for each or for none."
        )
    rows = np.full(len(means) + 1, NOWHERE)
    rows[entries] = np.arange(len(entries))
    cell_rows = rows[conditions]
    scores = (values[grid.codes(statement.variable)] - origin) / unit
    at_the_top = np.append((shares == 1) & (errors == 0), False)
    is_hard = statement.standard_error is None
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
        conditional=np.full(
            len(entries), bool(cell_rows.min() < 0 or len(entries) > 1)
        ),
    )
    return Measured(statement, grid.scope, measurements, entries, False, origin, unit)


def _values(statement: Mean, grid: Grid, what: str) -> Array:
    """The number of each of the variable's codes."""
    labels = grid.labels(statement.variable)
    numbers = statement.values or {
        label: label for label in labels if isinstance(label, int | float | np.number)
    }
    lacking = [label for label in labels if label not in numbers]
    if lacking:
        raise InputError(
            f"{what} has no number for {statement.variable}={quoted(lacking)}. Give "
            "values={label: number} for all its states."
        )
    return np.array([numbers[label] for label in labels], float)


def with_weight(measured: Measured, weight: float) -> Measured:
    """The same, with its groups sharing a weight in proportion to their sizes."""
    own = measured.measurements
    if own.hard.any():
        return measured
    weights = own.sizes * weight / own.sizes.sum()
    return replace(measured, measurements=replace(own, weights=weights))
