"""Reconciling again, with joint tables over the clusters of variables where a fit is stuck.

Tables can agree in pairs and still have no joint distribution. An empty table over a cluster makes those
inside it agree with one. That only rules out impossible targets, so a fit that reaches the new ones is optimal.
"""

import math

import numpy as np

from ...layout import Layout, Scope
from ...regions import Regions
from .problem import Targets
from .reconcile import reconcile

Array = np.ndarray

_CELLS = 5000
_AT_ONCE = 8


def stuck_clusters(tables: Layout, errors: Array, enough: float) -> list[Scope]:
    """Clusters grown from the tables with an error above `enough`, along those with the next largest."""
    errors, clusters = errors.copy(), list[Scope]()
    while errors.max() > enough and len(clusters) < _AT_ONCE:
        cluster = set(tables.scopes[errors.argmax()])
        while True:
            pulls: dict[int, float] = {}
            for j in sorted({j for v in cluster for j in tables.tables_of[v]}):
                for v in set(tables.scopes[j]) - cluster:
                    pulls[v] = pulls.get(v, 0) + errors[j] ** 2
            room = _CELLS // math.prod([tables.cards[v] for v in cluster])
            if not (fitting := [v for v in sorted(pulls) if tables.cards[v] <= room]):
                break
            cluster.add(max(fitting, key=pulls.__getitem__))
        errors[_inside(tables, tuple(cluster))] = 0
        clusters.append(tuple(sorted(cluster)))
    return clusters


def reconcile_within(
    tables: Layout, clusters: list[Scope], given: Array, weights: Array, allowed: Array
) -> Targets | None:
    layout = tables.extended(clusters)
    pairs = [(len(tables) + c, j) for c, cluster in enumerate(clusters) for j in _inside(tables, cluster)]
    cells, parts = layout.project([c for c, _ in pairs], layout, [j for _, j in pairs])
    possible = np.bincount(cells, ~allowed[parts], layout.size) == 0
    possible[: tables.size] = allowed
    padded = np.pad(given, (0, layout.size - tables.size)), np.pad(weights, (0, len(clusters)), "minimum")
    found = reconcile(Regions(layout), *padded, possible)
    return found and Targets(found.values[: tables.size], found.pinned[: tables.size])


def _inside(tables: Layout, cluster: Scope) -> list[int]:
    return sorted({j for v in cluster for j in tables.tables_of[v] if set(tables.scopes[j]) <= set(cluster)})
