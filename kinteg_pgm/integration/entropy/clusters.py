"""Reconciling again, with joint tables over clusters of variables.

Tables can agree in pairs and still have no joint distribution. An empty table over a cluster makes those
inside it agree with one. That only rules out impossible targets, so a fit that reaches the new ones is optimal.
"""

import math

import numpy as np

from ...core.layout import Layout, Scope
from ...core.potential import Potential, log
from ...core.regions import Regions
from ...inference.exact.order import small_order
from .problem import Family, Targets
from .reconcile import reconcile

Array = np.ndarray

_CELLS = 5000
_AT_ONCE = 8
_CLIQUE_CELLS, _ALL_CLIQUE_CELLS = 2500, 10**6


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


def narrow_cliques(layout: Layout) -> list[Scope]:
    """The cliques of a junction tree, if all are small. Tables that agree on those have a joint distribution."""
    order = (
        small_order(
            layout.cards, layout.without_constants(), _CLIQUE_CELLS, _ALL_CLIQUE_CELLS
        )
        or []
    )
    messages = {others for _, others in order}
    cliques = [
        tuple(sorted({v, *others}))
        for v, others in order
        if others | {v} not in messages
    ]
    return [clique for clique in cliques if clique not in layout.place]


def reconcile_within(
    family: Family, clusters: list[Scope], given: Array, weights: Array, allowed: Array
) -> tuple[Targets, Potential] | None:
    """The new targets, and the zeros that every model with them has on the clusters."""
    tables, joints = family.tables, Layout(family.tables.cards, clusters)
    pairs = [
        (c, j)
        for c, cluster in enumerate(clusters)
        for j in _inside(family.layout, cluster)
    ]
    cells, parts = joints.project(
        [c for c, _ in pairs], family.layout, [j for _, j in pairs]
    )
    possible = np.concatenate(
        [allowed, np.bincount(cells, ~family.legal(allowed)[parts], joints.size) == 0]
    )
    padded = (
        np.pad(given, (0, joints.size)),
        np.pad(weights, (0, len(joints)), "minimum"),
    )
    if (
        found := reconcile(Regions(tables.extended(clusters)), *padded, possible)
    ) is None:
        return None
    zeros = Potential.from_flat(joints, log(found.values[tables.size :] > 0))
    return Targets(found.values[: tables.size], found.pinned[: tables.size]), zeros


def _inside(tables: Layout, cluster: Scope) -> list[int]:
    return sorted(
        {
            j
            for v in cluster
            for j in tables.tables_of[v]
            if set(tables.scopes[j]) <= set(cluster)
        }
    )
