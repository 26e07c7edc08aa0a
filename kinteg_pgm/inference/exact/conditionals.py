"""A potential as a product of conditionals, which is a Bayesian network.

Summing a variable out leaves its conditional given its neighbours at that time. A
CPD sums to a constant, which ties no parents together. So of a network that some
tables have changed, only the ancestors of their variables gain edges.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ...core.errors import InfeasibleError, TooLargeError
from ...core.layout import Scope
from ...core.potential import Potential, log
from .order import Order, candidate_orders, cells_of

Array = np.ndarray
Parents = Mapping[int, Sequence[int]]

MOST_CELLS = 20_000_000  # of all that is added: 160 MB, which other programs can read
_ATTEMPTS = 16  # at an order; the search usually stops itself before
_NO_EFFECT = 1e-10  # on a logarithm: above round-off, and far below any tolerance
_PER_REVERSAL = 0.2  # in edges: directions matter, but an edge multiplies a CPD


class Conditional(NamedTuple):
    """One variable's probabilities, with an axis for it and for each parent."""

    variable: int
    scope: Scope
    table: Array

    @classmethod
    def of(cls, v: int, scope: Scope, weights: Array) -> Conditional:
        """From a joint table. Where the parents are impossible, it is uniform."""
        uniform = np.full(weights.shape, 1 / weights.shape[scope.index(v)])
        return cls(v, scope, uniform).fitted_to(weights)

    def fitted_to(self, weights: Array) -> Conditional:
        """That of a joint table, and as it was where the parents are impossible."""
        weights = weights.reshape(self.table.shape)
        totals = weights.sum(axis=self.scope.index(self.variable), keepdims=True)
        table = np.divide(weights, totals, out=self.table.copy(), where=totals > 0)
        return self._replace(table=table)

    @property
    def parents(self) -> list[int]:
        return [u for u in self.scope if u != self.variable]


def conditionals(potential: Potential, known: Parents) -> list[Conditional]:
    """Each variable given some later ones. The `known` edges are kept if possible."""
    tables = _Elimination(potential, known)
    tables.peel(only_cpds=True)
    tables.peel(only_cpds=False)
    for v, _ in tables.order():
        tables.sum_out(v)
    for v in sorted(tables.left):  # those with one state
        tables.sum_out(v)
    return tables.found


def with_ancestors(variables: Iterable[int], parents: Parents) -> set[int]:
    """Some variables, their parents, and so on."""
    found = set(variables)
    waiting = list(found)
    while waiting:
        new = set(parents.get(waiting.pop(), ())) - found
        found |= new
        waiting += new
    return found


class _Elimination:
    """The log-tables that are left, and the conditionals so far."""

    def __init__(self, potential: Potential, known: Parents) -> None:
        self.found: list[Conditional] = []
        self._cards = potential.cards
        self._known = known
        self._tables = dict(potential.tables())
        self.left: dict[int, set[Scope]] = {v: set() for v in range(len(self._cards))}
        self._children: dict[int, set[int]] = {v: set() for v in self.left}
        for scope in self._tables:
            for v in scope:
                self.left[v].add(scope)
        for v, parents in known.items():
            for u in parents:
                self._children[u].add(v)

    def peel(self, only_cpds: bool) -> None:
        """Sum out each childless variable whose neighbours all share one table."""
        waiting = sorted(self.left)
        while waiting:
            v = waiting.pop()
            if v in self.left and not self._children[v]:
                scope = self._clique(v)
                if scope in self._tables and self.sum_out(v, only_cpds):
                    waiting += [*scope, *self._known.get(v, ())]

    def order(self) -> Order:
        """Children before their parents, unless another order has fewer edges."""
        cards = [card if v in self.left else 1 for v, card in enumerate(self._cards)]
        scopes = [tuple([v for v in scope if cards[v] > 1]) for scope in self._tables]
        orders = list(candidate_orders(cards, scopes, _ATTEMPTS, MOST_CELLS))[-1:]
        if any(self._children[v] for v in self.left):
            orders += filter(None, [self._children_first()])
        orders = [order for order in orders if cells_of(order, cards) <= MOST_CELLS]
        if not orders:
            raise TooLargeError(
                f"An exact Bayesian network would have over {MOST_CELLS:,} "
                "probabilities. Give the edges as structure, for the closest one."
            )
        return min(orders, key=self._edges)

    def sum_out(self, v: int, only_cpds: bool = False) -> bool:
        """With `only_cpds`, only if the sum is constant. Gives whether it was done."""
        scope = self._clique(v)
        logs = np.zeros([self._cards[u] for u in scope])
        for own in sorted(self.left[v]):
            shape = [self._cards[u] if u in own else 1 for u in scope]
            logs += self._tables[own].reshape(shape)
        axis = scope.index(v)
        tops = logs.max(axis=axis, keepdims=True)
        if tops.max() == -np.inf:
            raise InfeasibleError("The zeros leave no possible state.")
        weights = np.exp(logs - np.nan_to_num(tops, neginf=0))
        totals = weights.sum(axis=axis, keepdims=True)
        others, message = _without_idle_axes(scope, tops + log(totals), ())
        if others and only_cpds:
            return False

        self._remove(v)
        self._add(others, message)
        with np.errstate(invalid="ignore"):  # NaN where the parents are impossible
            shares = log(weights / totals)
        scope, shares = _without_idle_axes(scope, shares, (v, *self._known.get(v, ())))
        self.found.append(Conditional.of(v, scope, np.nan_to_num(np.exp(shares))))
        return True

    def _edges(self, order: Order) -> float:
        """Those that an order gives, and a little for each that it reverses."""
        reversals = sum(len(others & self._children[v]) for v, others in order)
        return sum(len(others) for _, others in order) + _PER_REVERSAL * reversals

    def _clique(self, v: int) -> Scope:
        return tuple(sorted({v}.union(*self.left[v])))

    def _remove(self, v: int) -> None:
        for scope in self.left.pop(v):
            del self._tables[scope]
            for u in set(scope) - {v}:
                self.left[u].remove(scope)
        for u in self._known.get(v, ()):
            self._children[u].discard(v)

    def _add(self, scope: Scope, logs: Array) -> None:
        if scope:
            self._tables[scope] = self._tables.get(scope, 0) + logs
        for v in scope:
            self.left[v].add(scope)

    def _children_first(self) -> Order | None:
        """Min-fill, among the variables that have no child left."""
        graph = {v: set(self._clique(v)) - {v} for v in self.left}
        children = {v: set(self._children[v]) for v in graph}
        ready = {v for v in graph if not children[v]}

        def cost(v: int) -> tuple[int, int, int]:
            fill = sum(b not in graph[a] for a, b in combinations(graph[v], 2))
            return fill, len(graph[v]), v

        order = []
        cells = 0
        while ready:
            v = min(ready, key=cost)
            ready.remove(v)
            others = graph.pop(v)
            order.append((v, frozenset(others)))
            cells += cells_of(order[-1:], self._cards)
            if cells > MOST_CELLS:
                return None
            for u in others:
                graph[u] = (graph[u] | others) - {u, v}
            for u in self._known.get(v, ()):
                children[u].discard(v)
                if not children[u]:
                    ready.add(u)
        return None if graph else order  # known edges may form a cycle


def _without_idle_axes(scope: Scope, logs: Array, kept: Scope) -> tuple[Scope, Array]:
    """A log-table without the variables that change nothing. NaN equals anything."""
    for v in reversed(scope):
        if v not in kept:
            axis = scope.index(v)
            most = np.fmax.reduce(logs, axis)
            if not (np.fmin.reduce(logs, axis) + _NO_EFFECT < most).any():
                scope = scope[:axis] + scope[axis + 1 :]
                logs = most
    return scope, logs
