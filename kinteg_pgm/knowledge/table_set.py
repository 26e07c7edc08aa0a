"""All that a knowledge base knows, as one immutable record on integer variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..core.errors import InputError
from ..core.layout import Layout
from ..fitting.measurements import Measurements
from ..fitting.missing.records import Records
from .domain import Domain
from .labels import Label
from .statements.measuring import Measured, with_weight
from .weights import Weights, table_weights

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class TableSet:
    """Joint tables that are already checked. `KnowledgeBase(table_set)` wraps one.

    Tables have two orders. A table's *place* is its position as the user gave it. Its
    *slot* is its position in `layout`, which does not depend on the order given.
    """

    domain: Domain

    # By place:
    names: list[Label]
    axes: list[tuple[int, ...]]
    """Each table's variables, in the order given."""
    totals: Array
    whole: Array
    """Whether a table holds whole counts, which may have been rounded."""
    weights: Array

    # By slot:
    layout: Layout
    probabilities: Array
    order: Array
    """The place of the table in each slot."""

    weighted: bool = False
    """Whether the user chose the weights."""
    declared: Mapping[Label, Sequence[Label]] = field(default_factory=dict)
    """The states of the variables that the user listed in `state_names`."""
    smoothing: float | None = None
    """None unless the tables were tallied from records."""
    statements: Mapping[int, Measured] = field(default_factory=dict)
    """By place, all that are more than a soft, full table of counts. Their scope is
    that of their ordinary variables, and their `probabilities` are NaN."""
    records: Records | None = None
    """The records behind all tables, if they lack values. The tables are then filled
    in by a quick model, and `min_relative_entropy` completes them anew."""
    incomplete: Mapping[int, TableSet] = field(default_factory=dict)
    """Nested table sets that have `records`, by the place of their first table."""
    tallies: Sequence[Sequence[int]] = ()
    """For each nested tally of several tables, their places. They share one sample."""

    def __post_init__(self) -> None:
        self.probabilities.flags.writeable = False

    @classmethod
    def from_arrays(
        cls,
        domain: Domain,
        names: Sequence[Label],
        axes: Sequence[tuple[int, ...]],
        values: Sequence[Array],
        weights: Weights = None,
        *,
        declared: Mapping[Label, Sequence[Label]] | None = None,
        smoothing: float | None = None,
        statements: Mapping[int, Measured] | None = None,
    ) -> TableSet:
        """Normalise, weigh and sort tables whose `values` are in the engines' order.

        Those of statements only hold their place.
        """
        statements = statements or {}
        given = Layout(domain.cards, [tuple(sorted(variables)) for variables in axes])
        flat = np.concatenate([table.ravel() for table in values], dtype=np.float64)
        totals = _totals(names, given, flat)
        all_integers = given.per_table(flat == flat.round(), np.logical_and)
        tables = given.split(flat / given.per_cell(totals))
        for place, statement in statements.items():
            totals[place] = statement.measurements.sizes.sum()
            all_integers[place] = False
            tables[place] = np.full(len(tables[place]), np.nan)
        sizes = {place: _sample_size(each) for place, each in statements.items()}
        each_weight = table_weights(names, totals, sizes, weights)
        statements = {
            place: with_weight(statement, each_weight[place])
            for place, statement in statements.items()
        }
        order = _canonical_order(given, tables, each_weight, statements)
        return cls(
            domain=domain,
            names=list(names),
            axes=list(axes),
            totals=totals,
            whole=all_integers & (totals > 1),
            weights=each_weight,
            layout=Layout(domain.cards, [given.scopes[i] for i in order]),
            probabilities=np.concatenate([tables[i] for i in order]),
            order=np.array(order),
            weighted=weights is not None,
            declared=declared or {},
            smoothing=smoothing,
            statements=statements,
        )

    @cached_property
    def slots(self) -> Array:
        """The slot of the table in each place."""
        return np.argsort(self.order)

    def measurements_of(self, slot: int) -> Measurements:
        """Any table or statement, as measurements on its own cells."""
        place = int(self.order[slot])
        if place in self.statements:
            return self.statements[place].measurements
        shares = self.probabilities[self.layout.spans[slot]]
        return Measurements.of_table(shares, self.totals[place], self.weights[place])

    @cached_property
    def measurements(self) -> Measurements:
        """All of them, by slot, on the cells of `layout`."""
        slots = range(len(self.layout))
        return Measurements.joined([self.measurements_of(slot) for slot in slots])

    def allowed(self, relax: bool = False) -> Array:
        """The cells of `layout` that are no zeros. With `relax`, no hard zeros."""
        allowed = (self.probabilities > 0) | relax
        for place, statement in self.statements.items():
            span = self.layout.spans[self.slots[place]]
            allowed[span] = ~statement.measurements.zeros(relax)
        return allowed

    def within(self, domain: Domain) -> TableSet:
        """The same tables, numbered in a domain with further variables."""
        numbers = [domain.index[name] for name in self.domain.names]

        def renumbered(scopes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
            return [tuple([numbers[v] for v in scope]) for scope in scopes]

        layout = Layout(domain.cards, renumbered(self.layout.scopes))
        statements = {
            place: replace(statement, scope=renumbered([statement.scope])[0])
            for place, statement in self.statements.items()
        }
        axes = renumbered(self.axes)
        return replace(
            self, domain=domain, axes=axes, layout=layout, statements=statements
        )


def _totals(names: Sequence[Label], layout: Layout, flat: Array) -> Array:
    with np.errstate(over="ignore"):
        totals = layout.per_table(flat)
    largest = int(totals.argmax())
    if totals[largest] == np.inf:
        raise InputError(
            f"The total of table {names[largest]!r} overflows; scale the table down."
        )
    return totals


def _sample_size(statement: Measured) -> float:
    """NaN if the statement is hard, and infinite if its noise is stated instead."""
    own = statement.measurements
    if own.hard.any():
        return np.nan
    return np.inf if own.errors.any() else float(own.sizes.max())


def _canonical_order(
    layout: Layout,
    tables: list[Array],
    weights: Array,
    statements: Mapping[int, Measured],
) -> list[int]:
    """The tables' places, heaviest first, and then by scope and by values."""
    contents = [table.tobytes() for table in tables]
    for place, statement in statements.items():
        own = statement.measurements
        parts = (
            own.cell_rows,
            own.scores,
            own.lows,
            own.highs,
            own.errors,
            own.weights,
        )
        contents[place] = b"".join(part.tobytes() for part in parts)
    keys = list(zip((-weights).tolist(), layout.scopes, contents))
    return sorted(range(len(keys)), key=keys.__getitem__)
