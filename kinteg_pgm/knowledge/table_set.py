"""All that a knowledge base knows, as one immutable record on integer variables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..core.errors import InputError
from ..core.layout import Layout
from .domain import Domain, Label
from .weights import Weights, checked_weights, default_weights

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
    ) -> "TableSet":
        """Normalise, weigh and sort tables whose `values` are in the engines' order."""
        given = Layout(domain.cards, [tuple(sorted(variables)) for variables in axes])
        flat = np.concatenate([table.ravel() for table in values], dtype=np.float64)
        totals = _totals(names, given, flat)
        all_integers = given.per_table(flat == flat.round(), np.logical_and)
        if weights is None:
            table_weights = default_weights(names, totals)
        else:
            table_weights = checked_weights(names, weights)
        tables = given.split(flat / given.per_cell(totals))
        order = _canonical_order(given, tables, table_weights)
        return cls(
            domain=domain,
            names=list(names),
            axes=list(axes),
            totals=totals,
            whole=all_integers & (totals > 1),
            weights=table_weights,
            layout=Layout(domain.cards, [given.scopes[i] for i in order]),
            probabilities=np.concatenate([tables[i] for i in order]),
            order=np.array(order),
            weighted=weights is not None,
            declared=declared or {},
            smoothing=smoothing,
        )

    @cached_property
    def slots(self) -> Array:
        """The slot of the table in each place."""
        return np.argsort(self.order)

    def within(self, domain: Domain) -> "TableSet":
        """The same tables, numbered in a domain with further variables."""
        numbers = [domain.index[name] for name in self.domain.names]

        def renumbered(scopes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
            return [tuple([numbers[v] for v in scope]) for scope in scopes]

        layout = Layout(domain.cards, renumbered(self.layout.scopes))
        return replace(self, domain=domain, axes=renumbered(self.axes), layout=layout)


def _totals(names: Sequence[Label], layout: Layout, flat: Array) -> Array:
    with np.errstate(over="ignore"):
        totals = layout.per_table(flat)
    largest = int(totals.argmax())
    if totals[largest] == np.inf:
        raise InputError(
            f"The total of table {names[largest]!r} overflows; scale the table down."
        )
    return totals


def _canonical_order(layout: Layout, tables: list[Array], weights: Array) -> list[int]:
    """The tables' places, heaviest first, and then by scope and by values."""
    keys = [
        (-weight, scope, table.tobytes())
        for weight, scope, table in zip(weights.tolist(), layout.scopes, tables)
    ]
    return sorted(range(len(keys)), key=keys.__getitem__)
