"""The nearest tables that agree on their shared variables. No inference is needed, so this works at any size.

If some joint distribution has these tables, they are the compromise.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ...core.regions import Regions
from .problem import Targets

Array = np.ndarray

_MOST_STEPS = 200
_RIDGE = 1e-11
_FIRM_RIDGES = (1e-9, -1e-5)
_DENSE_WORK = 10**7


def local_targets(
    regions: Regions, given: Array, weights: Array, allowed: Array
) -> Targets | None:
    """The tables as given if they differ by no more than floating-point rounding, and otherwise reconciled."""
    margins = regions.margins(given)
    if (np.abs(margins - margins[regions.first_cells]) <= 1e-10 * margins).all():
        return Targets(given, given > 0)
    return reconcile(regions, given, weights, allowed)


def reconcile(
    regions: Regions, given: Array, weights: Array, allowed: Array
) -> Targets | None:
    """Minimise the weighted KL(given || table) by a primal-dual Newton method. None if that fails.

    At the optimum, `table * price = weight * given`, where `price` is the weight plus a gauge. An allowed cell
    that is given as 0 has a pseudo-count that shrinks away, and is empty if it shrinks along.
    """
    layout, gauge, filled = regions.tables, Gauge(regions), given > 0
    price, unobserved = layout.per_cell(weights / weights.min()), allowed & ~filled
    table = np.where(filled, given, allowed * 0.1 / layout.per_cell(layout.sizes))
    wanted, earlier, shrinking = table * price, table, unobserved.any()
    least = (
        1e-13 if gauge.dense else 1e-11
    )  # below this pseudo-count, the Newton systems lose all their digits
    for step in range(_MOST_STEPS):
        price_step = gauge.solver(table / price)(wanted / price, 1) * (wanted > 0)
        table_step = wanted / price - table - table / price * price_step
        if (
            not shrinking
            and (
                np.abs(table_step) <= (1e-9 if step < 60 else 1e-7) * (table + 1e-4)
            ).all()
        ):
            return Targets(
                layout.normalised(np.maximum(table + table_step, table / 2)), filled
            )
        shares = _room(table, table_step), _room(price, price_step)
        table, price = table + shares[0] * table_step, price + shares[1] * price_step
        if shrinking and (count := wanted[unobserved].max()) > least:
            earlier = table if count > 100 * least else earlier
            wanted[unobserved] = np.maximum(
                wanted[unobserved] * (1 - 0.9 * min(shares) ** 2), least
            )
        elif shrinking and min(shares) == 1:
            empty, shrinking = (
                unobserved & (table < earlier / 4) & (table < 3 * least**0.5),
                False,
            )
            table[empty] = wanted[empty] = 0
    return None


def _room(values: Array, step: Array) -> float:
    """The share of a step that keeps all values positive."""
    falling = step < 0
    return min(
        1.0, 0.95 * float((values[falling] / -step[falling]).min(initial=np.inf))
    )


class Gauge:
    """Changes of the log-tables that leave the distribution as it is.

    They add a constant to a table, or move a function of shared variables from one table to another.
    """

    def __init__(self, regions: Regions) -> None:
        self._regions, tables, links = regions, regions.tables, regions.links.size
        rows = np.concatenate(
            [regions.cells[1], links + tables.per_cell(np.arange(len(tables)))]
        )
        columns, height = (
            np.concatenate([regions.cells[0], np.arange(tables.size)]),
            links + len(tables),
        )
        # Sparse matrices cost milliseconds to set up.
        self.dense = dense = height**2 * max(height, tables.size) < _DENSE_WORK
        self._sums = _ones(
            rows, columns, (height, tables.size), dense
        )  # each link's margin, and each table's total
        self._copies = _ones(
            np.arange(links), regions.region_cells, (height, regions.layout.size), dense
        )

    def solver(self, give: Array) -> Callable[[Array, float], Array]:
        """A function of `flat` and `total`: the gauge x with which `flat - give * x` agrees and has that total."""
        regions, row_scale = self._regions, _inverse_root(self._sums @ give)
        sums, copies = (
            self._sums * row_scale[:, None],
            self._copies * row_scale[:, None],
        )
        copies = copies * _inverse_root((copies * copies).sum(axis=0))
        inverse = _saddle_inverse((sums * give) @ sums.T, copies)

        def solve(flat: Array, total: float) -> Array:
            excess = (
                np.concatenate(
                    [regions.disagreement(flat), regions.tables.per_table(flat) - total]
                )
                * row_scale
            )
            return (
                inverse(np.concatenate([excess, np.zeros(copies.shape[1])]))[
                    : len(excess)
                ]
                @ sums
            )

        return solve


def _ones(rows: Array, columns: Array, shape: tuple[int, int], dense: bool) -> Any:
    if dense:
        return (
            np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1])
            .reshape(shape)
            .astype(float)
        )
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _saddle_inverse(normal: Any, copies: Any) -> Callable[[Array], Array]:
    """Of [[normal, copies], [copies.T, 0]]. Some conditions repeat others, so it needs a ridge."""
    ridge = np.repeat([_RIDGE, -_RIDGE], copies.shape)
    if isinstance(normal, np.ndarray):
        system, height = np.diag(ridge), len(normal)
        system[:height] += np.hstack([normal, copies])
        system[height:, :height] = copies.T
        return partial(np.linalg.solve, system)
    from scipy.sparse.linalg import splu

    # Pivoting would fill the factors in. Firmer ridges make it needless, and refinement takes them out again.
    matrix = sparse.block_array(
        [[normal, copies], [copies.T, None]], format="csc"
    ) + sparse.diags_array(ridge)
    firmer = matrix + sparse.diags_array(np.repeat(_FIRM_RIDGES, copies.shape))
    factors = splu(
        firmer, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
    )

    def solve(right: Array) -> Array:
        solution = factors.solve(right)
        for _ in range(2):
            solution += factors.solve(right - matrix @ solution)
        return solution

    return solve


def _inverse_root(values: Array) -> Array:
    return np.divide(1, np.sqrt(values), where=values > 0, out=np.zeros(len(values)))
