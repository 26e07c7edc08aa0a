"""Immutable log-tables over integer variables: the one form that every engine reads."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .layout import Layout, Scope

Array = np.ndarray
Evidence = Mapping[int, int]

_ALL_STATES = slice(None)


@dataclass(frozen=True, eq=False)
class Potential:
    """An unnormalised distribution: exp(`constant` + one cell of each table).

    Table `v` is over variable `v` alone. The others follow in the order of their
    scopes, one for each scope. A zero is -inf.
    """

    layout: Layout
    values: Array
    constant: float = 0.0

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    @classmethod
    def from_tables(
        cls,
        cards: Sequence[int],
        tables: Iterable[tuple[Scope, Array]],
        constant: float = 0.0,
    ) -> Potential:
        """Add up log-tables whose scopes are in rising order."""
        merged: dict[Scope, Array] = {}
        for scope, table in tables:
            merged[scope] = merged[scope] + table if scope in merged else table
        constant += float(merged.pop((), 0.0))
        layout = cls.layout_for(cards, merged)
        parts = [
            merged[scope].ravel() if scope in merged else np.zeros(cards[scope[0]])
            for scope in layout.scopes
        ]
        return cls(layout, np.concatenate(parts, dtype=np.float64), constant)

    @staticmethod
    def layout_for(cards: Sequence[int], scopes: Iterable[Scope]) -> Layout:
        """The layout of a potential that has tables over some scopes."""
        singles = [(v,) for v in range(len(cards))]
        joints = sorted({scope for scope in scopes if len(scope) > 1})
        return Layout(cards, singles + joints)

    @classmethod
    def from_flat(cls, layout: Layout, values: Array) -> Potential:
        """Add up the log-tables of any layout."""
        return cls.from_tables(layout.cards, zip(layout.scopes, layout.split(values)))

    @property
    def cards(self) -> tuple[int, ...]:
        return self.layout.cards

    @property
    def has_zeros(self) -> bool:
        return bool(self.values.min() == -np.inf)

    def tables(self) -> Iterator[tuple[Scope, Array]]:
        """Each scope with its log-table, which has an axis for each variable."""
        for j, scope in enumerate(self.layout.scopes):
            yield scope, self.layout.table(self.values, j)

    def log_weight(self, columns: Array) -> Array:
        """The unnormalised log-probability of rows given as [variable, row]."""
        return self.layout.total(self.values, columns) + self.constant

    def masked(self, evidence: Evidence) -> Array:
        """The values, with a zero for every state that contradicts the evidence.

        Unlike `given`, this keeps the layout, so a plan for it still serves.
        """
        if not evidence:
            return self.values
        values = self.values.copy()
        for v, state in evidence.items():
            span = self.layout.spans[v]
            observed = span.start + state
            values[span] = -np.inf
            values[observed] = self.values[observed]
        return values

    def within(self, subsets: Mapping[int, Array]) -> Potential:
        """With a zero for each state that is not in its variable's Boolean subset."""
        values = self.values.copy()
        for v, subset in subsets.items():
            values[self.layout.spans[v]][~subset] = -np.inf
        return Potential(self.layout, values, self.constant)

    def given(self, evidence: Evidence) -> Potential:
        """The conditional potential (JB 6.5).

        An observed variable stays, with one state and no neighbour.
        """
        if not evidence:
            return self
        cards = [1 if v in evidence else card for v, card in enumerate(self.cards)]
        return Potential.from_tables(cards, self._slices(evidence), self.constant)

    def interactions(self, vacuum: Evidence) -> Potential:
        """The same distribution by the Moebius formula (JB 2.3).

        Zeros stay in their own tables.
        """
        terms = []
        for scope, table in self.tables():
            possible = table > -np.inf
            terms += _moebius_terms(scope, np.where(possible, table, 0), vacuum)
            terms.append((scope, log(possible)))
        return Potential.from_tables(self.cards, terms, self.constant)

    def _slices(self, evidence: Evidence) -> Iterator[tuple[Scope, Array]]:
        """Each table at the observed states."""
        for scope, table in self.tables():
            unobserved = tuple([v for v in scope if v not in evidence])
            index = tuple([evidence.get(v, _ALL_STATES) for v in scope])
            yield unobserved, table[index]


def log(values: Array) -> Array:
    """The logarithm, with -inf for a zero and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(values, dtype=np.float64)


def _moebius_terms(
    scope: Scope, table: Array, vacuum: Evidence
) -> list[tuple[Scope, Array]]:
    """A table as a sum of terms that vanish where any variable is at the vacuum."""
    terms: list[tuple[Scope, Array]] = [((), table)]
    for v in scope:
        # Each term splits into its value at v's vacuum, and the change from there.
        with_v = []
        without_v = []
        for kept, term in terms:
            axis = len(kept)
            at_vacuum = term.take([vacuum[v]], axis)
            with_v.append(((*kept, v), term - at_vacuum))
            without_v.append((kept, at_vacuum.squeeze(axis)))
        terms = with_v + without_v
    return terms
