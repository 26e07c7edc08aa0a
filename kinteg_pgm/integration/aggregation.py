"""Aggregation (JB 4.1, 4.2): each family of disjoint tables, extended to a joint."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from ..core.layout import Layout, Scope
from ..core.potential import Potential, log
from ..knowledge.base import KnowledgeBase

Array = np.ndarray
Term = tuple[int, Scope]
"""A table's slot, and some of its variables: their conditional given its others."""


class Aggregation:
    """The aggregated distributions Q^i, without a copy of each table for each family.

    A family comes first, and the other tables follow in the knowledge base's
    canonical order, each as the conditional of its variables that are still new. So a
    variable that a family lacks always comes from the first table that has it, and
    each Q^i is one common product of conditionals with a few changes.

    Attributes
    ----------
    layout
        The terms of all the products, each laid out as the table that it comes from.
    common
        For each term, its power in the common product: 1 or 0.
    changes
        A sparse matrix [family, term] of what a family adds to those powers.
    cells
        For each cell of a term, that of the knowledge base.
    finite_logs
        The terms' logarithms, with 0 wherever the knowledge base has a zero.
    """

    def __init__(self, kb: KnowledgeBase, families: Sequence[Sequence[int]]) -> None:
        self.kb = kb
        self._first_table = [tables[0] for tables in kb.layout.tables_of]
        self._introduced: dict[int, Scope] = defaultdict(tuple)
        for v, j in enumerate(self._first_table):
            self._introduced[j] += (v,)

        terms, self.changes = self._terms_and_changes(families)
        self.common = np.zeros(len(terms))
        self.common[: len(self._introduced)] = 1

        slots = [j for j, _ in terms]
        self.layout = Layout(kb.layout.cards, [kb.layout.scopes[j] for j in slots])
        self.cells = kb.layout.project(slots, self.layout, range(len(terms)))[0]
        conditionals = [self._conditional(*term).ravel() for term in terms]
        self._logs = log(np.concatenate(conditionals))
        self.finite_logs = np.where(kb.probabilities[self.cells] > 0, self._logs, 0)

    def joint(self, i: int) -> Potential:
        """Q^i."""
        layout = self.layout
        powers = self.common + self.changes[[i]].toarray()[0]
        used = np.flatnonzero(powers).tolist()
        tables = [(layout.scopes[t], layout.table(self._logs, t)) for t in used]
        return Potential.from_tables(layout.cards, tables)

    def mean(self, gamma: Array) -> Array:
        """The log of the product of the (Q^i)^gamma_i, laid out as the tables are.

        Every table's zeros stay zeros, even where its power is 0.
        """
        powers = self.layout.per_cell(self.common + gamma @ self.changes)
        logs = np.bincount(self.cells, powers * self.finite_logs, self.kb.layout.size)
        return np.where(self.kb.probabilities > 0, logs, -np.inf)

    def _terms_and_changes(
        self, families: Sequence[Sequence[int]]
    ) -> tuple[list[Term], sparse.csr_array]:
        """Every distinct term, the common ones first, and the matrix of changes."""
        numbers = {term: t for t, term in enumerate(self._introduced.items())}
        signs = []
        rows = []
        columns = []
        for i, family in enumerate(families):
            for sign, term in self._changes_for(family):
                signs.append(sign)
                rows.append(i)
                columns.append(numbers.setdefault(term, len(numbers)))
        shape = (len(families), len(numbers))
        return list(numbers), sparse.csr_array((signs, (rows, columns)), shape=shape)

    def _changes_for(self, family: Sequence[int]) -> Iterator[tuple[float, Term]]:
        """The terms that leave the common product (-1), and those that join it (1)."""
        scopes = self.kb.layout.scopes
        slots = self.kb.slots[list(family)].tolist()
        covered = {v for j in slots for v in scopes[j]}
        displaced = sorted({self._first_table[v] for v in covered})
        for j in displaced:
            yield -1.0, (j, self._introduced[j])
        for j in slots:
            yield 1.0, (j, scopes[j])
        for j in displaced:
            still_new = tuple([v for v in self._introduced[j] if v not in covered])
            if still_new:
                yield 1.0, (j, still_new)

    def _conditional(self, j: int, new: Scope) -> Array:
        """Table `j` as the conditional of `new`; their margin where it is undefined."""
        layout = self.kb.layout
        scope = layout.scopes[j]
        table = layout.table(self.kb.probabilities, j)
        if new == scope:
            return table
        new_axes = tuple(axis for axis, v in enumerate(scope) if v in new)
        given_axes = tuple(axis for axis, v in enumerate(scope) if v not in new)
        of_given = table.sum(axis=new_axes, keepdims=True)
        of_new = table.sum(axis=given_axes, keepdims=True)
        defined = of_given > 0
        return np.where(defined, table / np.where(defined, of_given, 1), of_new)
