"""The distributions that obey some constraints, and their multiples, as a matrix."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.layout import Layout
from .clusters import Clusters
from .constraints import Constraints

Array = np.ndarray

NO_TABLE = -1  # owns the rows that only make clusters agree


class Cone(NamedTuple):
    """All x >= 0 with `matrix @ x >= 0`, and with equality in some rows.

    The columns are the clusters' cells, the mass of each conditional group, and last
    the total mass.
    """

    matrix: sparse.csr_array
    is_equation: Array
    owners: Array
    """The table that each row comes from."""
    margins: sparse.csr_array
    """[cell of a table, column]."""
    masses: Array
    """The column of each group's mass."""


def cone_of(constraints: Constraints, clusters: Clusters, prune: bool) -> Cone:
    """With `prune`, cells that are zeros get no column, and a total that a table
    implies gets no row. The cone is the same, but `owners` no longer explain it.
    """
    own = constraints.measurements
    margins = _sums(clusters.layout, clusters.homes, constraints.layout)
    first, second = (_sums(clusters.layout, c, clusters.shared) for c in clusters.pairs)
    is_live = np.ones(clusters.layout.size, bool)
    if prune:
        is_live = margins.T @ constraints.zeros == 0
    cells = np.flatnonzero(is_live)
    conditions = np.flatnonzero(own.conditional)
    total = len(cells) + len(conditions)
    masses = np.full(len(own.sizes), total)
    masses[conditions] = np.arange(len(cells), total)

    def on_columns(matrix: sparse.csr_array) -> sparse.csr_array:
        matrix = matrix[:, cells]
        matrix.resize(matrix.shape[0], total + 1)
        return matrix

    def times(factors: Array | float, columns: Array) -> sparse.csr_array:
        rows = np.arange(len(columns))
        values = np.broadcast_to(factors, len(rows))
        return sparse.csr_array((values, (rows, columns)), (len(rows), total + 1))

    margins = on_columns(margins)
    row_sums = own.row_sums @ margins
    row_masses = masses[own.groups]
    row_owners = constraints.table_of_group[own.groups]
    is_range = own.lows < own.highs
    ranges = np.flatnonzero(is_range)
    roots = _roots(clusters, constraints.is_complete & prune)
    nothing = Layout(clusters.layout.cards, [()] * len(roots))
    totals = on_columns(_sums(clusters.layout, roots, nothing))
    group_sums = own.group_sums[conditions] @ margins
    banned = np.flatnonzero(own.forbidden)
    # Each has its rows, whether they are equations, and their owners.
    blocks: list[tuple[sparse.csr_array, Array | bool, Array | int]] = [
        (on_columns(first - second), True, NO_TABLE),
        (totals - times(1.0, np.full(len(roots), total)), True, NO_TABLE),
        (
            group_sums - times(1.0, masses[conditions]),
            True,
            constraints.table_of_group[conditions],
        ),
        (margins[banned], True, constraints.table_of_cell[banned]),
        (row_sums - times(own.lows, row_masses), ~is_range, row_owners),
        ((times(own.highs, row_masses) - row_sums)[ranges], False, row_owners[ranges]),
    ]
    matrix = sparse.vstack([block for block, _, _ in blocks], format="csr")
    matrix.eliminate_zeros()
    is_equation = [np.broadcast_to(flag, block.shape[0]) for block, flag, _ in blocks]
    owners = [np.broadcast_to(owner, block.shape[0]) for block, _, owner in blocks]
    return Cone(
        matrix, np.concatenate(is_equation), np.concatenate(owners), margins, masses
    )


def _sums(clusters: Layout, holders: Array, parts: Layout) -> sparse.csr_array:
    """[cell of a part, cell of a cluster]: each part as a margin of its holder."""
    shape = (parts.size, clusters.size)
    if not len(parts):
        return sparse.csr_array(shape)
    cells, sums = clusters.project(holders, parts, np.arange(len(parts)))
    return sparse.csr_array((np.ones(len(cells)), (sums, cells)), shape)


def _roots(clusters: Clusters, fixes_total: Array) -> Array:
    """One cluster of each connected set of them, unless a table fixes its total."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    count = len(clusters.layout)
    links = np.ones(clusters.pairs.shape[1])
    graph = sparse.csr_array((links, tuple(clusters.pairs)), (count, count))
    _, components = connected_components(graph, directed=False)
    _, roots = np.unique(components, return_index=True)
    return np.delete(roots, components[clusters.homes[fixes_total]])
