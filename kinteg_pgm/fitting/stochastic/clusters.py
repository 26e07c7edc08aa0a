"""Reconciling again, with joint tables over clusters of variables.

Tables can agree in pairs and still have no joint distribution. A free table over a
cluster makes those inside it agree with one. That rules out only impossible targets, so
a fit that reaches the new ones is optimal.
"""

import math
from collections import defaultdict

import numpy as np

from ...core.layout import Layout, Scope
from ...core.regions import Regions
from ..consistency import Consistency
from ..losses import Loss
from ..oracles import LogLinear
from ..reconcile import reconcile

Array = np.ndarray

_MOST_CELLS = 5000  # of one cluster, which then takes well under a second to reconcile
_AT_ONCE = 8


def stuck_clusters(tables: Layout, errors: Array, enough: float) -> list[Scope]:
    """Clusters around the tables with an error above `enough`."""
    errors = errors.copy()
    clusters: list[Scope] = []
    while errors.max() > enough and len(clusters) < _AT_ONCE:
        cluster = _grown(tables, errors)
        errors[_inside(tables, cluster)] = 0
        clusters.append(cluster)
    return clusters


def reconcile_within(
    model: LogLinear, clusters: list[Scope], loss: Loss
) -> Array | None:
    """The tables of least loss that agree with a joint table on each cluster."""
    tables = model.tables
    joints = Layout(tables.cards, clusters)
    pairs = [
        (c, j)
        for c, cluster in enumerate(clusters)
        for j in _inside(model.layout, cluster)
    ]
    cells, parts = joints.project(
        [c for c, _ in pairs], model.layout, [j for _, j in pairs]
    )
    zeros = np.bincount(
        cells, ~model.legal(loss.allowed[: loss.cells])[parts], joints.size
    )
    extended = tables.extended(clusters)
    padded = loss.with_free_cells(zeros == 0)
    found = reconcile(
        Consistency(Regions(extended), padded.statistics), extended, padded
    )
    return None if found is None else found[: tables.size]


def _grown(tables: Layout, errors: Array) -> Scope:
    """From the worst table, add the variables that the next worst lead to."""
    cluster = set(tables.scopes[errors.argmax()])
    while True:
        room = _MOST_CELLS // math.prod([tables.cards[v] for v in cluster])
        pulls: dict[int, float] = defaultdict(float)
        for j in _touching(tables, tuple(cluster)):
            for v in set(tables.scopes[j]) - cluster:
                pulls[v] += errors[j] ** 2
        small = [v for v in sorted(pulls) if tables.cards[v] <= room]
        if not small:
            return tuple(sorted(cluster))
        cluster.add(max(small, key=pulls.__getitem__))


def _touching(tables: Layout, cluster: Scope) -> list[int]:
    return sorted({j for v in cluster for j in tables.tables_of[v]})


def _inside(tables: Layout, cluster: Scope) -> list[int]:
    variables = set(cluster)
    return [j for j in _touching(tables, cluster) if variables >= set(tables.scopes[j])]
