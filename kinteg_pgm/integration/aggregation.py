"""Aggregation (JB 4.1, 4.2): each family of disjoint tables, extended to a joint distribution."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..core.layout import Layout, Scope
from ..core.potential import Potential, log
from ..knowledge.base import KnowledgeBase


class Aggregation:
    """The aggregated distributions Q^i, without a copy of every table for every family.

    A family comes first, and the other tables follow in the knowledge base's canonical order, each as the
    conditional of its variables that are still new. So a variable that a family lacks always comes from the
    first table that has it, and each Q^i is one `common` product of conditionals with a few `changes`.
    """

    def __init__(self, kb: KnowledgeBase, families: Sequence[Sequence[int]]) -> None:
        self.kb = kb
        scopes, owners = kb.layout.scopes, [tables[0] for tables in kb.layout.tables_of]
        owned: dict[int, Scope] = defaultdict(tuple)
        for v, j in enumerate(owners):
            owned[j] += (v,)
        terms = {
            term: t for t, term in enumerate(owned.items())
        }  # a table, and its new variables
        entries = []
        for i, family in enumerate(families):
            slots = kb.slots[list(family)].tolist()
            covered = {v for j in slots for v in scopes[j]}
            displaced = sorted({owners[v] for v in covered})
            rests = [
                (j, tuple([v for v in owned[j] if v not in covered])) for j in displaced
            ]
            entries += [(-1, i, terms[j, owned[j]]) for j in displaced]
            added = [(j, scopes[j]) for j in slots] + [
                rest for rest in rests if rest[1]
            ]
            entries += [(1, i, terms.setdefault(term, len(terms))) for term in added]
        signs, rows, columns = zip(*entries)
        self.changes = sparse.csr_array(
            (np.array(signs, float), (rows, columns)), shape=(len(families), len(terms))
        )
        self.common = (np.arange(len(terms)) < len(owned)).astype(float)
        self.layout = Layout(kb.layout.cards, [scopes[j] for j, _ in terms])
        self.cells = kb.layout.project(
            [j for j, _ in terms], self.layout, range(len(terms))
        )[0]
        """For each cell of a term, the knowledge base's."""
        self._logs = log(
            np.concatenate([self._conditional(*term).ravel() for term in terms])
        )
        self.finite_logs = np.where(kb.probabilities[self.cells] > 0, self._logs, 0)

    def joint(self, i: int) -> Potential:
        """Q^i."""
        used = np.flatnonzero(self.common + self.changes[[i]].toarray()[0]).tolist()
        return Potential.from_tables(
            self.layout.cards,
            [(self.layout.scopes[t], self.layout.table(self._logs, t)) for t in used],
        )

    def mean(self, gamma: np.ndarray) -> np.ndarray:
        """The log of the product of the (Q^i)^gamma_i, laid out as the knowledge base. Every zero stays one."""
        powers = self.layout.per_cell(self.common + gamma @ self.changes)
        logs = np.bincount(self.cells, powers * self.finite_logs, self.kb.layout.size)
        return np.where(self.kb.probabilities > 0, logs, -np.inf)

    def _conditional(self, j: int, new: Scope) -> np.ndarray:
        scope, table = (
            self.kb.layout.scopes[j],
            self.kb.layout.table(self.kb.probabilities, j),
        )
        if new == scope:
            return table
        axes = tuple(a for a, v in enumerate(scope) if v in new)
        contexts = table.sum(axis=axes, keepdims=True)
        margin = table.sum(
            axis=tuple(a for a in range(len(scope)) if a not in axes), keepdims=True
        )
        return np.where(
            contexts > 0, table / np.where(contexts > 0, contexts, 1), margin
        )
