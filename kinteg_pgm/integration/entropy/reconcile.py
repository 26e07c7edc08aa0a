"""The nearest tables that agree on their shared variables. No inference is needed, so this works at any size.

If some joint distribution has these tables, they are the compromise.
"""

from collections.abc import Callable

import numpy as np

from ...regions import Regions
from .problem import Targets

Array = np.ndarray

_MOST_STEPS = 200
_RIDGE = 1e-11
_EMPTY = 1e-10


def local_targets(regions: Regions, given: Array, weights: Array, allowed: Array) -> Targets | None:
    """The tables as given if they differ by no more than floating-point rounding, and otherwise reconciled."""
    margins = regions.margins(given)
    if (np.abs(margins - margins[regions.first_cells]) <= 1e-10 * margins).all():
        return Targets(given, given > 0)
    return reconcile(regions, given, weights, allowed)


def reconcile(regions: Regions, given: Array, weights: Array, allowed: Array) -> Targets | None:
    """Minimise the weighted KL(given || table) by a primal-dual Newton method. None if that fails.

    At the optimum, `table * price = weight * given`, where `price` is the weight plus a gauge. An allowed cell
    that is given as 0 has a pseudo-count that shrinks away.
    """
    layout, gauge, filled = regions.tables, Gauge(regions), given > 0
    price = layout.per_cell(weights / weights.min())
    table = np.where(filled, given, allowed * 0.1 / layout.per_cell(layout.sizes))
    wanted, unobserved = table * price, allowed & ~filled
    for _ in range(_MOST_STEPS):
        wanted[unobserved] = np.maximum((table * price)[unobserved] / 5, 1e-15)
        price_step = gauge.solver(table / price)(wanted / price, 1)
        table_step = wanted / price - table - table / price * price_step
        settled = (np.abs(table_step) <= 1e-9 * table + 1e-13).all()
        table = table + _room(table, table_step) * table_step
        price = price + _room(price[allowed], price_step[allowed]) * price_step * allowed
        if settled:
            return Targets(layout.normalised(np.where(filled | (table > _EMPTY), table, 0)), filled)
    return None


def _room(values: Array, step: Array) -> float:
    """The share of a step that keeps all values positive."""
    falling = step < 0
    return min(1.0, 0.95 * float((values[falling] / -step[falling]).min(initial=np.inf)))


class Gauge:
    """Changes of the log-tables that leave the distribution as it is.

    They add a constant to a table, or move a function of shared variables from one table to another.
    """

    def __init__(self, regions: Regions) -> None:
        from scipy.sparse import csr_array

        self._regions, tables, links = regions, regions.tables, regions.links.size
        rows = np.concatenate([regions.cells[1], links + tables.per_cell(np.arange(len(tables)))])
        columns = np.concatenate([regions.cells[0], np.arange(tables.size)])
        self._sums = csr_array((np.ones(len(rows)), (rows, columns)))  # each link's margin, and each table's total
        shape = (links + len(tables), regions.layout.size)
        self._copies = csr_array((np.ones(links), (np.arange(links), regions.region_cells)), shape)

    def solver(self, give: Array) -> Callable[[Array, float], Array]:
        """A function of `flat` and `total`: the gauge x with which `flat - give * x` agrees and has that total."""
        from scipy.sparse import block_array, diags_array, eye_array
        from scipy.sparse.linalg import splu

        regions, row_scale = self._regions, _inverse_root(self._sums @ give)
        sums = diags_array(row_scale) @ self._sums
        copies = diags_array(row_scale) @ self._copies
        copies = copies @ diags_array(_inverse_root(copies.power(2).sum(axis=0)))
        normal = sums @ diags_array(give) @ sums.T + _RIDGE * eye_array(len(row_scale))
        system = block_array([[normal, copies], [copies.T, -_RIDGE * eye_array(copies.shape[1])]], format="csc")
        factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})

        def solve(flat: Array, total: float) -> Array:
            excess = np.concatenate([regions.disagreement(flat), regions.tables.per_table(flat) - total]) * row_scale
            return sums.T @ factors.solve(np.pad(excess, (0, copies.shape[1])))[: len(excess)]

        return solve


def _inverse_root(values: Array) -> Array:
    return np.divide(1, np.sqrt(values), where=values > 0, out=np.zeros(len(values)))
