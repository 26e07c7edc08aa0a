"""Elimination orders: the cliques of a junction tree, one variable at a time."""

import heapq
import math
import random
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...core import prices
from ...core.layout import Scope

Graph = dict[int, set[int]]
Order = list[tuple[int, frozenset[int]]]
"""Each variable, with its neighbours at the time that it is summed out."""

_MOST_SEARCH_SECONDS = 1.0


def candidate_orders(
    cards: Sequence[int], scopes: Sequence[Scope], attempts: int, most_cells: float
) -> Iterator[Order]:
    """Ever better orders, for as long as searching is cheap beside the work that it could save.

    None has a clique of more than `most_cells`.
    """
    graph: Graph = {v: set() for v, card in enumerate(cards) if card > 1}
    arity = dict.fromkeys(graph, 0)
    for scope in scopes:
        for v in scope:
            graph[v].update(scope)
            arity[v] = max(arity[v], len(scope))
    for v, neighbours in graph.items():
        neighbours.remove(v)
    # Variables of wide tables go last, which leaves the others free for a matrix product.
    ties = {v: (arity[v], -cards[v], v) for v in graph}
    if all(len(others) == len(graph) - 1 for others in graph.values()):
        if math.prod(cards) <= most_cells:
            yield _in_turn(graph, ties)
        return
    least, spent = math.inf, 0.0
    for attempt in range(attempts):
        if attempt == 1:
            order = _follow(_copy(graph), cards, most_cells, _sweep(graph))
        else:
            order = _least_fill(
                _copy(graph),
                cards,
                most_cells,
                ties,
                random.Random(attempt) if attempt else None,
            )
        if order is not None:
            spent += prices.ORDERING_PER_NEIGHBOUR * sum(
                1 + len(others) for _, others in order
            )
            cells = cells_of(order, cards)
            if cells < least:
                least = cells
                yield order
            if (
                sum(len(others) for _, others in order)
                == sum(map(len, graph.values())) // 2
            ):
                return  # no edge was added, so no order is better
        if spent > min(
            0.3 * least * prices.TREE_PER_CLIQUE_CELL, _MOST_SEARCH_SECONDS
        ) and (attempt or least < 1e6):
            return
        if attempt and least == math.inf:
            return


def small_order(
    cards: Sequence[int], scopes: Sequence[Scope], clique_cells: float, all_cells: float
) -> Order | None:
    """The best order of a short search, if no clique has more than `clique_cells` and all together `all_cells`."""
    orders = list(candidate_orders(cards, scopes, 2, clique_cells))
    return orders[-1] if orders and cells_of(orders[-1], cards) <= all_cells else None


def _in_turn(clique: Graph, ties: dict[int, tuple]) -> Order:
    variables = sorted(clique, key=ties.__getitem__)
    return [(v, frozenset(variables[i + 1 :])) for i, v in enumerate(variables)]


def _copy(graph: Graph) -> Graph:
    return {v: set(neighbours) for v, neighbours in graph.items()}


def _least_fill(
    graph: Graph,
    cards: Sequence[int],
    most_cells: float,
    ties: dict[int, tuple],
    noise: random.Random | None,
) -> Order | None:
    """Always take the variable that adds the fewest edges, give or take some noise."""

    def entry(v: int) -> tuple:
        return (
            (fill[v] * (1 + noise.random() / 2), noise.random(), fill[v], v)
            if noise
            else (fill[v], ties[v], fill[v], v)
        )

    fill = {
        v: (len(near) * (len(near) - 1) - sum([len(near & graph[u]) for u in near]))
        // 2
        for v, near in graph.items()
    }
    heap = sorted(map(entry, graph))
    order: Order = []
    while graph:
        _, _, added, v = heapq.heappop(heap)
        if v not in graph or added != fill[v]:
            continue
        others = graph[v]
        if _cells(v, others, cards) > most_cells:
            return None
        if not added and len(others) == len(graph) - 1:
            return order + _in_turn(graph, ties)
        changed = set(others)
        for a in others if added else ():
            for b in others - graph[a] - {a}:
                common = graph[a] & graph[b]
                changed |= common
                for u in common:
                    fill[u] -= 1
                for end, far in ((a, b), (b, a)):
                    fill[end] += len(graph[end]) - len(common)
                    graph[end].add(far)
        for u in others:
            fill[u] -= len(graph[u]) - len(others)
            graph[u].remove(v)
        order.append((v, frozenset(graph.pop(v))))
        for u in sorted(changed - {v}):
            heapq.heappush(heap, entry(u))
    return order


def _sweep(graph: Graph) -> list[int]:
    """A front that crosses the graph, which beats greedy choices on grids."""
    from scipy.sparse import csgraph, csr_array

    starts = np.cumsum([0, *(len(graph.get(v, ())) for v in range(max(graph) + 1))])
    columns = np.array([u for v in graph for u in sorted(graph[v])])
    matrix = csr_array(
        (np.ones(len(columns)), columns, starts), shape=(len(starts) - 1,) * 2
    )
    return [
        v
        for v in csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True).tolist()
        if v in graph
    ]


def _follow(
    graph: Graph, cards: Sequence[int], most_cells: float, variables: list[int]
) -> Order | None:
    order = []
    for v in variables:
        if _cells(v, others := graph.pop(v), cards) > most_cells:
            return None
        for u in others:
            graph[u] |= others
            graph[u] -= {u, v}
        order.append((v, frozenset(others)))
    return order


def _cells(v: int, others: Iterable[int], cards: Sequence[int]) -> int:
    return cards[v] * math.prod([cards[u] for u in others])


def cells_of(order: Order, cards: Sequence[int]) -> int:
    return sum([_cells(v, others, cards) for v, others in order])
