"""Which variables to update together: those most strongly tied, while that is cheap."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from ...core.layout import Layout
from ...core.potential import Potential
from ..exact.order import Order, small_order

Ties = dict[int, dict[int, float]]
"""For each variable, its neighbours and how strongly the tables bind it to each."""

# The cells of a block's cliques. Narrow blocks cost a few single updates for each
# variable, and wide ones are the last thing to try before tempering.
NARROW = 64
WIDE = 4096
MOST_BLOCK_CELLS = 2**21  # for 64 chains in float32 these take 0.5 GB

_STRONGEST = 12.0  # a log-ratio that ties variables as firmly as a zero does
_WEAKEST = 1e-6  # so that a table without interaction still ties its variables
_MOST_OVERLAP = 3  # blocks hold each variable about this often at most, for their cost
_HELD_TIE = 0.25  # the strength left to a tie in a block, so that later blocks differ


def order_of(
    layout: Layout, variables: Sequence[int], most_cells: float = MOST_BLOCK_CELLS
) -> Order | None:
    """A good order in which to sum out some variables, given all the others.

    None if it has too many cells.
    """
    members = [v for v in sorted(variables) if layout.cards[v] > 1]
    place = {v: i for i, v in enumerate(members)}
    tables = sorted({j for v in members for j in layout.tables_of[v]})
    scopes = [tuple([place[v] for v in layout.scopes[j] if v in place]) for j in tables]
    cards = [layout.cards[v] for v in members]
    order = small_order(cards, scopes, most_cells, most_cells)
    if order is None:
        return None
    return [(members[v], frozenset(members[u] for u in others)) for v, others in order]


def choose_blocks(
    potential: Potential, clique_cells: int, among: set[int] | None = None
) -> tuple[list[Order], np.ndarray]:
    """Blocks whose cliques have about `clique_cells` at most.

    Also flags the variables that are then drawn exactly, because their whole connected
    component is one block. With `among`, that is given all other variables.
    """
    ties = _ties(potential)
    blocks = []
    exact = np.array([not neighbours for neighbours in ties.values()])
    if among is not None:
        ties = {
            v: {u: ties[v][u] for u in ties[v] if u in among} for v in sorted(among)
        }
    for component in _components(ties):
        most_cells = min(clique_cells * len(component), MOST_BLOCK_CELLS)
        order = order_of(potential.layout, component, most_cells)
        if order:
            exact[component] = True
            blocks.append(order)
        else:
            own_ties = {v: ties[v] for v in component}
            blocks += _cover(own_ties, potential.cards, most_cells // len(component))
    return blocks, exact


def _ties(potential: Potential) -> Ties:
    layout = potential.layout
    n = len(layout.cards)
    tops = layout.per_cell(layout.per_table(potential.values, np.maximum))
    logs = np.maximum(potential.values - tops, -_STRONGEST)
    ties: Ties = {v: {} for v in range(n)}
    for j in range(n, len(layout)):
        strength = _interaction(layout.table(logs, j)) + _WEAKEST
        scope = [v for v in layout.scopes[j] if layout.cards[v] > 1]
        for v in scope:
            for u in scope:
                if u != v:
                    ties[v][u] = ties[v].get(u, 0) + strength
    return ties


def _interaction(table: np.ndarray) -> float:
    """The standard deviation of a log-table without its main effects."""
    for axis in range(table.ndim):
        others = tuple(a for a in range(table.ndim) if a != axis)
        table = table - table.mean(axis=others, keepdims=True)
    return float(table.std())


def _components(ties: Ties) -> list[list[int]]:
    """The connected components of more than one variable."""
    import networkx as nx

    graph = nx.Graph({v: list(others) for v, others in ties.items() if others})
    return [sorted(component) for component in nx.connected_components(graph)]


def _cover(ties: Ties, cards: Sequence[int], clique_cells: int) -> list[Order]:
    """Grow blocks from the strongest ties that no block holds yet."""
    strongest_first = sorted(
        (-strength, v, u) for v in ties for u, strength in ties[v].items() if v < u
    )
    blocks = []
    held = 0
    for minus_strength, v, u in strongest_first:
        if held >= _MOST_OVERLAP * len(ties):
            break
        if ties[v][u] != -minus_strength:
            continue  # a block holds it
        parents = _grow(v, ties, cards, clique_cells)
        if len(parents) < 2:
            continue
        blocks.append([(w, frozenset(parents[w])) for w in reversed(parents)])
        held += len(parents)
        for member in parents:
            for other in ties[member]:
                if other in parents:
                    ties[member][other] *= _HELD_TIE
    return blocks


def _grow(
    seed: int, ties: Ties, cards: Sequence[int], clique_cells: int
) -> dict[int, set[int]]:
    """A block, as each variable's parents, grown along the strongest ties.

    Each newcomer is summed out before those that are already there.
    """
    parents: dict[int, set[int]] = {}
    rank: dict[int, int] = {}
    tried = set()
    heap = [(0.0, seed)]
    while heap:
        _, v = heapq.heappop(heap)
        if v in tried:
            continue
        tried.add(v)
        neighbours = {u for u in ties[v] if u in parents}
        changes = _fill_in(v, neighbours, parents, rank, cards, clique_cells)
        if changes is None:
            continue
        rank[v] = len(rank)
        parents.update(changes)
        for u, strength in ties[v].items():
            heapq.heappush(heap, (-strength, u))
    return parents


def _fill_in(
    v: int,
    needed: set[int],
    parents: dict[int, set[int]],
    rank: dict[int, int],
    cards: Sequence[int],
    clique_cells: int,
) -> dict[int, set[int]] | None:
    """The new sets of parents if v joins a block, or None if a clique gets too large.

    Summing v out leaves a message on its parents. The newest of them takes it and so
    gains the others as parents, and so on.
    """
    changes = {}
    while needed != parents.get(v):
        if cards[v] * math.prod([cards[u] for u in needed]) > clique_cells:
            return None
        changes[v] = needed
        if not needed:
            break
        v = max(needed, key=rank.__getitem__)
        needed = parents[v] | (needed - {v})
    return changes
