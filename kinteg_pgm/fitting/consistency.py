"""Local consistency: each table sums to 1, and tables agree on what they share."""

from typing import Any

import numpy as np
from scipy import sparse

from ..core.layout import Layout
from ..core.regions import Regions
from .linear import RIDGE, Inverse, SparseForm, nonzero

Array = np.ndarray

# Multiplications in a dense Newton step, below which sparse matrices cost more to set
# up than they save.
_DENSE_WORK = 2 * 10**6
# Margins on one region are compared along a tree. A star would make the equations
# dense, and a path would make them ill-conditioned.
_BRANCHES = 2


class Consistency:
    """The equations `matrix @ cells == sums`. Some of them follow from others.

    A combination of the rows is a gauge: as log-tables, it changes no distribution.
    """

    def __init__(self, regions: Regions, dense: bool | None = None) -> None:
        tables, links = regions.tables, regions.links
        children, parents = _compared_links(regions)
        # One row for each cell of a child link, and then one for each table.
        compared = Layout(tables.cards, [links.scopes[k] for k in children.tolist()])
        places = np.arange(len(compared))
        owners = regions.table_of_link
        child_cells, child_rows = tables.project(owners[children], compared, places)
        parent_cells, parent_rows = tables.project(owners[parents], compared, places)
        total_rows = compared.size + tables.per_cell(np.arange(len(tables)))
        rows = np.concatenate([child_rows, total_rows, parent_rows])
        cells = np.concatenate([child_cells, np.arange(tables.size), parent_cells])
        signs = np.ones(len(rows))
        signs[len(rows) - len(parent_rows) :] = -1
        shape = (compared.size + len(tables), tables.size)
        self.sums = np.zeros(shape[0])
        self.sums[compared.size :] = 1
        self.matrix: Any
        self._form = None
        if shape[0] ** 2 * shape[1] < _DENSE_WORK if dense is None else dense:
            self.matrix = np.zeros(shape)
            self.matrix[rows, cells] = signs
        else:
            self.matrix = sparse.csc_array((signs, (rows, cells)), shape)
            each = np.arange(tables.size)
            self._form = SparseForm(self.matrix, each, each, each)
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


def _compared_links(regions: Regions) -> tuple[Array, Array]:
    """Each link but the first on its region, and the earlier one that it must equal."""
    children = np.flatnonzero(~regions.is_first_link)
    firsts = np.flatnonzero(regions.is_first_link)[regions.region_of_link[children]]
    return children, firsts + (children - firsts - 1) // _BRANCHES
