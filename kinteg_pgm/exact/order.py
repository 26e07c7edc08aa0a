"""Elimination orders: the cliques of a junction tree, one variable at a time."""

import heapq
import math
import random
from collections.abc import Iterator, Sequence

import numpy as np

from ..layout import Scope

Order = list[tuple[int, frozenset[int]]]
"""Each variable, with its neighbours at the time that it is summed out."""

_HOPELESS_BITS = 42  # no method here handles a clique of 2**42 cells
_SECONDS_PER_CELL = 3e-9
_SECONDS_PER_NEIGHBOUR = 1e-5  # of searching, not of inference
_MOST_SEARCH_SECONDS = 1.0


def candidate_orders(cards: Sequence[int], scopes: Sequence[Scope], attempts: int) -> Iterator[Order]:
    """Ever better orders, for as long as searching is cheap beside the work that it could save."""
    graph: dict[int, set[int]] = {v: set() for v, card in enumerate(cards) if card > 1}
    arity = dict.fromkeys(graph, 0)
    for scope in scopes:
        for v in scope:
            graph[v].update(scope)
            arity[v] = max(arity[v], len(scope))
    for v, neighbours in graph.items():
        neighbours.remove(v)
    # Variables of wide tables go last, which leaves the others free for a matrix product.
    ties = {v: (arity[v], -cards[v], v) for v in graph}
    least, spent = math.inf, 0.0
    for attempt in range(attempts):
        if attempt == 1:
            order = _follow(_copy(graph), cards, _sweep(graph))
        else:
            order = _least_fill(_copy(graph), cards, ties, random.Random(attempt), 0.5 * (attempt > 0))
        if order is not None:
            spent += _SECONDS_PER_NEIGHBOUR * sum(1 + len(others) for _, others in order)
            cells = sum(cards[v] * math.prod([cards[u] for u in others]) for v, others in order)
            if cells < least:
                least = cells
                yield order
            if sum(len(others) for _, others in order) == sum(map(len, graph.values())) // 2:
                return  # no edge was added, so no order is better
        if spent > min(0.3 * least * _SECONDS_PER_CELL, _MOST_SEARCH_SECONDS) and (attempt or least < 1e6):
            return
        if attempt and least == math.inf:
            return


def _copy(graph: dict[int, set[int]]) -> dict[int, set[int]]:
    return {v: set(neighbours) for v, neighbours in graph.items()}


def _least_fill(
    graph: dict[int, set[int]], cards: Sequence[int], ties: dict[int, tuple], rng: random.Random, noise: float
) -> Order | None:
    """Always take the variable that adds the fewest edges, give or take some noise."""

    def count_fill(v: int) -> float:
        others = graph[v]
        if len(others) > _HOPELESS_BITS:
            return math.inf
        return (len(others) * (len(others) - 1) - sum([len(others & graph[u]) for u in others])) // 2

    def entry(v: int) -> tuple:
        return (fill[v] * (1 + noise * rng.random()), rng.random() if noise else ties[v], fill[v], v)

    fill = {v: count_fill(v) for v in graph}
    heap = sorted(map(entry, graph))
    order: Order = []
    while graph:
        *_, added, v = heapq.heappop(heap)
        if v not in graph or added != fill[v]:
            continue
        others = graph[v]
        if _hopeless(v, others, cards):
            return None
        if not added and len(others) == len(graph) - 1:
            rest = sorted(graph, key=ties.__getitem__)
            return order + [(u, frozenset(rest[i + 1 :])) for i, u in enumerate(rest)]
        changed = set(others)
        for a in others if added else ():
            for b in others - graph[a]:
                for u in (graph[a] & graph[b]) - others if a < b else ():
                    fill[u] -= 1
                    changed.add(u)
        order.append(_remove(graph, v))
        for u in others:
            fill[u] = count_fill(u)
        for u in sorted(changed - {v}):
            heapq.heappush(heap, entry(u))
    return order


def _sweep(graph: dict[int, set[int]]) -> list[int]:
    """A front that crosses the graph, which beats greedy choices on grids."""
    from scipy.sparse import csgraph, csr_array

    starts = np.cumsum([0, *(len(graph.get(v, ())) for v in range(max(graph) + 1))])
    columns = np.array([u for v in graph for u in sorted(graph[v])])
    matrix = csr_array((np.ones(len(columns)), columns, starts), shape=(len(starts) - 1,) * 2)
    return [v for v in csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True).tolist() if v in graph]


def _follow(graph: dict[int, set[int]], cards: Sequence[int], variables: list[int]) -> Order | None:
    order = []
    for v in variables:
        if _hopeless(v, graph[v], cards):
            return None
        order.append(_remove(graph, v))
    return order


def _remove(graph: dict[int, set[int]], v: int) -> tuple[int, frozenset[int]]:
    others = graph.pop(v)
    for u in others:
        graph[u] |= others
        graph[u] -= {u, v}
    return v, frozenset(others)


def _hopeless(v: int, others: set[int], cards: Sequence[int]) -> bool:
    return len(others) > _HOPELESS_BITS or cards[v] * math.prod([cards[u] for u in others]) > 2**_HOPELESS_BITS
