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
TieBreaks = dict[int, tuple[int, int, int]]

# Further orders seldom gain much, so the search takes at most this share of the pass
# that it hopes to shorten, and never keeps a user waiting long.
_SEARCH_SHARE = 0.3
_MOST_SEARCH_SECONDS = 1.0
# From this many cells the sweep is always tried, as on a grid it can gain a great deal.
_SWEEP_FROM_CELLS = 10**6
_FILL_NOISE = 0.5  # relative: enough to reorder near ties, and not to take bad steps


def candidate_orders(
    cards: Sequence[int], scopes: Sequence[Scope], attempts: int, most_cells: float
) -> Iterator[Order]:
    """Ever better orders, while searching is cheap beside the work that it could save.

    The first attempt is min-fill, the second a sweep, and the rest are min-fill with
    noise. No order has a clique of more than `most_cells`.
    """
    graph, tie_breaks = _interaction_graph(cards, scopes)
    edges = sum(map(len, graph.values())) // 2
    if edges == math.comb(len(graph), 2):
        if math.prod(cards) <= most_cells:
            yield _clique_order(graph, tie_breaks)
        return

    fewest_cells = math.inf
    spent = 0.0
    for attempt in range(attempts):
        remaining = {v: set(neighbours) for v, neighbours in graph.items()}
        if attempt == 1:
            order = _sweep_order(remaining, cards, most_cells)
        else:
            noise = random.Random(attempt) if attempt else None
            order = _min_fill_order(remaining, cards, most_cells, tie_breaks, noise)
        if order is not None:
            cells = cells_of(order, cards)
            if cells < fewest_cells:
                fewest_cells = cells
                yield order
            filled_edges = sum([len(others) for _, others in order])
            if filled_edges == edges:
                return  # no edge was added, so no order is better
            spent += prices.ORDERING_PER_NEIGHBOUR * (len(order) + filled_edges)
        if attempt == 0 and fewest_cells >= _SWEEP_FROM_CELLS:
            continue
        worth = _SEARCH_SHARE * fewest_cells * prices.TREE_PER_CLIQUE_CELL
        if fewest_cells == math.inf or spent > min(worth, _MOST_SEARCH_SECONDS):
            return


def small_order(
    cards: Sequence[int], scopes: Sequence[Scope], clique_cells: float, all_cells: float
) -> Order | None:
    """The better of min-fill and the sweep, within limits on one clique and on all."""
    orders = list(candidate_orders(cards, scopes, 2, clique_cells))
    if orders and cells_of(orders[-1], cards) <= all_cells:
        return orders[-1]
    return None


def cells_of(order: Order, cards: Sequence[int]) -> int:
    """The cells of all cliques together."""
    return sum([_clique_cells(v, others, cards) for v, others in order])


def _clique_cells(v: int, others: Iterable[int], cards: Sequence[int]) -> int:
    cells = cards[v]
    for u in others:
        cells *= cards[u]
    return cells


def _interaction_graph(
    cards: Sequence[int], scopes: Sequence[Scope]
) -> tuple[Graph, TieBreaks]:
    """The variables that share a table, and a key that says which of equals is first.

    Variables of wide tables go last, which leaves the others free for a matrix product.
    """
    graph: Graph = {v: set() for v, card in enumerate(cards) if card > 1}
    widest = dict.fromkeys(graph, 0)
    for scope in scopes:
        width = len(scope)
        for v in scope:
            graph[v].update(scope)
            if width > widest[v]:
                widest[v] = width
    for v, neighbours in graph.items():
        neighbours.remove(v)
    return graph, {v: (widest[v], -cards[v], v) for v in graph}


def _clique_order(clique: Graph, tie_breaks: TieBreaks) -> Order:
    variables = sorted(clique, key=tie_breaks.__getitem__)
    return [(v, frozenset(variables[i + 1 :])) for i, v in enumerate(variables)]


def _min_fill_order(
    graph: Graph,
    cards: Sequence[int],
    most_cells: float,
    tie_breaks: TieBreaks,
    noise: random.Random | None,
) -> Order | None:
    """Always take the variable that adds the fewest edges. This uses the graph up."""
    fill = {}  # for each variable, the pairs of its neighbours that have no edge
    for v, neighbours in graph.items():
        edges = sum([len(neighbours & graph[u]) for u in neighbours]) // 2
        fill[v] = math.comb(len(neighbours), 2) - edges

    def heap_entry(v: int) -> tuple:
        if noise is None:
            return fill[v], tie_breaks[v], fill[v], v
        score = fill[v] * (1 + _FILL_NOISE * noise.random())
        return score, noise.random(), fill[v], v

    heap = sorted(map(heap_entry, graph))
    order: Order = []
    while graph:
        _, _, added, v = heapq.heappop(heap)
        if v not in graph or added != fill[v]:
            continue  # the entry is out of date
        others = graph[v]
        if _clique_cells(v, others, cards) > most_cells:
            return None
        if not added and len(others) == len(graph) - 1:
            return order + _clique_order(graph, tie_breaks)
        changed = _connect(graph, others, fill) - {v} if added else others
        for u in others:
            fill[u] -= len(graph[u]) - len(others)
            graph[u].remove(v)
        del graph[v]
        order.append((v, frozenset(others)))
        for u in sorted(changed):
            heapq.heappush(heap, heap_entry(u))
    return order


def _connect(graph: Graph, variables: set[int], fill: dict[int, int]) -> set[int]:
    """Make a clique of some variables. Gives all those whose fill may have changed."""
    changed = set(variables)
    for a in variables:
        for b in variables - graph[a] - {a}:
            common = graph[a] & graph[b]
            changed |= common
            for u in common:
                fill[u] -= 1
            fill[a] += len(graph[a]) - len(common)
            fill[b] += len(graph[b]) - len(common)
            graph[a].add(b)
            graph[b].add(a)
    return changed


def _sweep_order(graph: Graph, cards: Sequence[int], most_cells: float) -> Order | None:
    """A front that crosses the graph, which beats greedy choices on grids.

    This uses the graph up.
    """
    order = []
    for v in _reverse_cuthill_mckee(graph):
        others = graph.pop(v)
        if _clique_cells(v, others, cards) > most_cells:
            return None
        for u in others:
            graph[u] |= others
            graph[u] -= {u, v}
        order.append((v, frozenset(others)))
    return order


def _reverse_cuthill_mckee(graph: Graph) -> list[int]:
    from scipy.sparse import csgraph, csr_array

    size = max(graph) + 1
    starts = np.cumsum([0, *(len(graph.get(v, ())) for v in range(size))])
    columns = np.array([u for v in graph for u in sorted(graph[v])])
    matrix = csr_array((np.ones(len(columns)), columns, starts), shape=(size, size))
    variables = csgraph.reverse_cuthill_mckee(matrix, symmetric_mode=True)
    return [v for v in variables.tolist() if v in graph]
