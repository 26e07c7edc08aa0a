"""Which variables to update together: blocks that hold the strongest ties and are still cheap to draw."""

import heapq
import math
from collections.abc import Sequence

import numpy as np

from ...core.layout import Layout
from ...core.potential import Potential
from ..exact.order import Order, small_order

NARROW, WIDE = 64, 4096  # cells in a block's cliques
MOST_BLOCK_CELLS = 2**21
_STRONGEST = 12.0  # a log-ratio that ties variables as firmly as a zero does
_MOST_COVERS = 3  # blocks hold at most about this many times the variables


def order_of(
    layout: Layout, variables: Sequence[int], most_cells: float = MOST_BLOCK_CELLS
) -> Order | None:
    """A good order in which to sum out some variables, given all the others. None if it has too many cells."""
    members = [v for v in sorted(variables) if layout.cards[v] > 1]
    place = {v: i for i, v in enumerate(members)}
    tables = sorted({j for v in members for j in layout.tables_of[v]})
    scopes = [tuple([place[v] for v in layout.scopes[j] if v in place]) for j in tables]
    order = small_order(
        [layout.cards[v] for v in members], scopes, most_cells, most_cells
    )
    return order and [
        (members[v], frozenset(members[u] for u in others)) for v, others in order
    ]


def choose_blocks(
    potential: Potential, clique_cells: int
) -> tuple[list[Order], np.ndarray]:
    """Blocks with no clique above `clique_cells`, and the variables whose whole component is one block."""
    layout, cards = potential.layout, potential.cards
    ties = _ties(potential)
    blocks, whole = [], np.array([not near for near in ties])
    for component in _components(ties):
        most_cells = min(clique_cells * len(component), MOST_BLOCK_CELLS)
        if order := order_of(layout, component, most_cells):
            whole[component] = True
            blocks.append(order)
        else:
            blocks += _cover(
                {v: ties[v] for v in component}, cards, most_cells // len(component)
            )
    return blocks, whole


def _ties(potential: Potential) -> list[dict[int, float]]:
    """For each variable, its neighbours and how strongly a table binds it to each."""
    layout = potential.layout
    tops = layout.per_cell(layout.per_table(potential.values, np.maximum))
    logs = np.maximum(potential.values - tops, -_STRONGEST)
    ties: list[dict[int, float]] = [{} for _ in layout.cards]
    for j in range(len(layout.cards), len(layout)):
        table = layout.table(logs, j)
        for axis in range(table.ndim):
            table = table - table.mean(
                axis=tuple(a for a in range(table.ndim) if a != axis), keepdims=True
            )
        strength, scope = (
            float(table.std()) + 1e-6,
            [v for v in layout.scopes[j] if layout.cards[v] > 1],
        )
        for v in scope:
            ties[v].update({u: ties[v].get(u, 0) + strength for u in scope if u != v})
    return ties


def _components(ties: list[dict[int, float]]) -> list[list[int]]:
    import networkx as nx

    return list(
        map(
            sorted,
            nx.connected_components(
                nx.Graph({v: list(near) for v, near in enumerate(ties) if near})
            ),
        )
    )


def _cover(
    ties: dict[int, dict[int, float]], cards: Sequence[int], clique_cells: int
) -> list[Order]:
    """Grow blocks from the strongest ties that no block holds yet."""
    blocks, held = [], 0
    seeds = sorted(
        (-strength, v, u) for v in ties for u, strength in ties[v].items() if v < u
    )
    for negative, v, u in seeds:
        if held >= _MOST_COVERS * len(ties):
            break
        if (
            ties[v][u] == -negative
            and len(block := _grow(v, ties, cards, clique_cells)) > 1
        ):
            blocks.append(
                [(w, frozenset(parents)) for w, parents in reversed(block.items())]
            )
            held += len(block)
            for w in block:
                ties[w].update(
                    {
                        other: strength / 4
                        for other, strength in ties[w].items()
                        if other in block
                    }
                )
    return blocks


def _grow(
    seed: int, ties: dict[int, dict[int, float]], cards: Sequence[int], limit: int
) -> dict[int, set[int]]:
    """A block, as each variable's parents. Each newcomer is summed out before those that are already there."""
    parents: dict[int, set[int]] = {}
    rank: dict[int, int] = {}
    heap, tried = [(0.0, seed)], set()
    while heap:
        if (v := heapq.heappop(heap)[1]) in tried:
            continue
        tried.add(v)
        widened, child, others = {}, v, {u for u in ties[v] if u in parents}
        while (
            others != parents.get(child)
            and cards[child] * math.prod([cards[u] for u in others]) <= limit
        ):
            widened[child] = others
            if not others:
                break
            child = max(others, key=rank.__getitem__)
            others = parents[child] | (others - {child})
        else:
            if others != parents.get(child):
                continue
        rank[v] = len(rank)
        parents.update(widened)
        for u, strength in ties[v].items():
            heapq.heappush(heap, (-strength, u))
    return parents
