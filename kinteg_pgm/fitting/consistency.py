"""Local consistency: each table sums to 1, and tables agree on what they share."""

from typing import Any

import numpy as np
from scipy import sparse

from ..core.layout import Layout
from ..core.regions import Regions
from .linear import RIDGE, Inverse, SparseForm, nonzero
from .statistics import Statistics

Array = np.ndarray

# Multiplications in a dense Newton step, below which sparse matrices cost more to set
# up than they save.
_DENSE_WORK = 2 * 10**6
# Margins on one region are compared along a tree. A star would make the equations
# dense, and a path would make them ill-conditioned.
_BRANCHES = 2


class Consistency:
    """The equations `matrix @ unknowns == sums`. Some of them follow from others.

    The unknowns are the cells, then the rows of any statistics, and then their slacks.
    A combination of the equations is a gauge: as multipliers, it changes no model.
    """

    def __init__(
        self,
        regions: Regions,
        statistics: Statistics | None = None,
        dense: bool | None = None,
        with_slacks: bool = True,
    ) -> None:
        rows, unknowns, values, sums = _among_tables(regions)
        count = regions.tables.size
        if statistics:
            defined = _definitions(statistics, with_slacks)
            rows = np.concatenate([rows, len(sums) + defined.row])
            unknowns = np.concatenate([unknowns, defined.col])
            values = np.concatenate([values, defined.data])
            sums = np.pad(sums, (0, defined.shape[0]))
            count = defined.shape[1]
        shape = (len(sums), count)
        self.sums = sums
        self.matrix: Any
        self._form = None
        if shape[0] ** 2 * shape[1] < _DENSE_WORK if dense is None else dense:
            self.matrix = np.zeros(shape)
            self.matrix[rows, unknowns] = values
        else:
            self.matrix = sparse.csc_array((values, (rows, unknowns)), shape)
            self._form = SparseForm.of_diagonal(self.matrix)
        self.transpose = self.matrix.T

    def inverse(self, give: Array) -> Inverse:
        """The inverse of `matrix @ diag(give) @ matrix.T`."""
        if self._form:
            return self._form.inverse(give)
        normal = (self.matrix * give) @ self.transpose
        scale = nonzero(normal.diagonal()) ** -0.5
        normal *= scale * scale[:, None]
        np.fill_diagonal(normal, 1 + RIDGE)
        return lambda right: scale * np.linalg.solve(normal, scale * right)


def _among_tables(regions: Regions) -> tuple[Array, Array, Array, Array]:
    """Each term's equation, cell and sign, and each equation's sum."""
    tables = regions.tables
    children, parents = _compared_links(regions)
    # One equation for each cell of a child link, and then one for each table.
    compared = Layout(
        tables.cards, [regions.links.scopes[k] for k in children.tolist()]
    )
    places = np.arange(len(compared))
    owners = regions.table_of_link
    child_cells, child_rows = tables.project(owners[children], compared, places)
    parent_cells, parent_rows = tables.project(owners[parents], compared, places)
    total_rows = compared.size + tables.per_cell(np.arange(len(tables)))
    rows = np.concatenate([child_rows, total_rows, parent_rows])
    cells = np.concatenate([child_cells, np.arange(tables.size), parent_cells])
    signs = np.repeat([1.0, -1.0], [len(rows) - len(parent_rows), len(parent_rows)])
    return rows, cells, signs, np.repeat([0.0, 1.0], [compared.size, len(tables)])


def _definitions(statistics: Statistics, with_slacks: bool) -> sparse.coo_array:
    """Each row is its sum of cells, and its slack."""
    parts = [statistics.matrix, -sparse.eye_array(len(statistics.sides))]
    if with_slacks:
        bounds = np.flatnonzero(statistics.sides)
        parts.append(sparse.diags_array(statistics.sides, format="csc")[:, bounds])
    return sparse.hstack(parts, format="coo")


def _compared_links(regions: Regions) -> tuple[Array, Array]:
    """Each link but the first on its region, and the earlier one that it must equal."""
    children = np.flatnonzero(~regions.is_first_link)
    firsts = np.flatnonzero(regions.is_first_link)[regions.region_of_link[children]]
    return children, firsts + (children - firsts - 1) // _BRANCHES
