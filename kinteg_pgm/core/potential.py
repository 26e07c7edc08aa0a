"""Immutable log-tables over integer variables: the one form that every engine reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .layout import Layout, Scope

Evidence = Mapping[int, int]


@dataclass(frozen=True, eq=False)
class Potential:
    """An unnormalised distribution: the exponential of `constant` plus one cell of each table.

    Table `v` is over variable `v` alone. The others follow in the order of their scopes, one for each
    scope. A zero is -inf.
    """

    layout: Layout
    values: np.ndarray
    constant: float = 0.0

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    @classmethod
    def from_tables(
        cls,
        cards: Sequence[int],
        tables: Iterable[tuple[Scope, np.ndarray]],
        constant: float = 0.0,
    ) -> "Potential":
        """Add up log-tables whose scopes are in rising order."""
        merged: dict[Scope, np.ndarray] = {}
        for scope, table in tables:
            merged[scope] = merged[scope] + table if scope in merged else table
        constant += float(merged.pop((), 0.0))
        layout = Layout(
            cards,
            [(v,) for v in range(len(cards))] + sorted(s for s in merged if len(s) > 1),
        )
        parts = [
            merged[s].ravel() if s in merged else np.zeros(cards[s[0]])
            for s in layout.scopes
        ]
        return cls(layout, np.concatenate(parts, dtype=np.float64), constant)

    @classmethod
    def from_flat(cls, layout: Layout, values: np.ndarray) -> "Potential":
        """Add up the log-tables of any layout."""
        return cls.from_tables(layout.cards, zip(layout.scopes, layout.split(values)))

    @property
    def cards(self) -> tuple[int, ...]:
        return self.layout.cards

    @property
    def has_zeros(self) -> bool:
        return bool(self.values.min() == -np.inf)

    def tables(self) -> Iterator[tuple[Scope, np.ndarray]]:
        return (
            (scope, self.layout.table(self.values, j))
            for j, scope in enumerate(self.layout.scopes)
        )

    def log_weight(self, columns: np.ndarray) -> np.ndarray:
        """The unnormalised log-probability of rows given as [variable, row]."""
        return self.layout.total(self.values, columns) + self.constant

    def masked(self, evidence: Evidence) -> np.ndarray:
        """The values with every state that contradicts the evidence at zero. The layout stays as it is."""
        if not evidence:
            return self.values
        values, spans = self.values.copy(), self.layout.spans
        for v, state in evidence.items():
            values[spans[v]] = -np.inf
            values[spans[v].start + state] = self.values[spans[v].start + state]
        return values

    def given(self, evidence: Evidence) -> "Potential":
        """The conditional potential (JB 6.5). An observed variable stays, with one state and no neighbour."""
        if not evidence:
            return self
        cards = [1 if v in evidence else card for v, card in enumerate(self.cards)]
        tables = (
            (
                tuple(v for v in scope if v not in evidence),
                table[tuple(evidence.get(v, _ALL) for v in scope)],
            )
            for scope, table in self.tables()
        )
        return Potential.from_tables(cards, tables, self.constant)

    def interactions(self, vacuum: Evidence) -> "Potential":
        """The same distribution by the Moebius formula (JB 2.3). Zeros stay in their own tables."""
        terms = []
        for scope, table in self.tables():
            parts: list[tuple[Scope, np.ndarray]] = [
                ((), np.where(table > -np.inf, table, 0))
            ]
            for v in scope:  # split each part into its value at the vacuum, and the change from there
                rests = [
                    (kept, part.take([vacuum[v]], len(kept))) for kept, part in parts
                ]
                parts = [
                    ((*kept, v), part - rest)
                    for (kept, part), (_, rest) in zip(parts, rests)
                ]
                parts += [(kept, rest.squeeze(len(kept))) for kept, rest in rests]
            terms += [*parts, (scope, log(table > -np.inf))]
        return Potential.from_tables(self.cards, terms, self.constant)


def log(values: np.ndarray) -> np.ndarray:
    """The logarithm, with -inf for a zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values)


_ALL = slice(None)
