"""Balancing a dense matrix to its row and column sums, with one read of it for a step.

The rows' multipliers follow from those of the columns. So the dual is that of one
table, the columns', under an oracle that keeps the rows at their targets.
"""

import numpy as np

from ..core.layout import Layout
from ..core.potential import Potential, log
from ..core.runtime import bare_kernel, on_threads
from ..inference import exact
from ..inference.exact.kernels import take_logs
from ..inference.exact.matrix import row_blocks, take_cells
from .boundary import has_run_away
from .budget import Budget
from .curvature.preconditioner import Preconditioner
from .descent import Dual, minimise
from .fit import Fit
from .losses import exactly
from .oracles import ExactOracle, LogLinear
from .projection import PATIENCE, starting_point

Array = np.ndarray


class _RowsHeld(ExactOracle):
    """The columns of a matrix whose rows are scaled to their targets."""

    def __init__(self, matrix: Array, rows: Array, n_jobs: int) -> None:
        model = LogLinear(Layout([matrix.shape[1]], [(0,)]))
        model.has_prior = True
        plan = exact.plan(model.layout)
        assert plan is not None
        super().__init__(model, plan)
        self._matrix = matrix
        self._rows = rows
        self._n_jobs = n_jobs
        self.sums = np.empty(len(rows))
        """Of the rows before their scaling, in the last evaluation."""

    def evaluate(self, theta: Array) -> tuple[float, Array]:
        factors = np.exp(theta)

        def column_sums(block: slice) -> Array:
            found = np.zeros(len(factors))
            matrix = self._matrix[block]
            _scale_rows(matrix, factors, self._rows[block], self.sums[block], found)
            return found

        parts = on_threads(column_sums, row_blocks(self._matrix), self._n_jobs)
        return float(self._rows @ log(self.sums)), factors * sum(parts)

    def largest_change(self, theta: Array, change: Array) -> float:
        """A bound, which holds whatever the zeros."""
        return float(change.max())


def balance(
    prior: Array,
    places: tuple[Array, Array],
    rows: Array,
    columns: Array,
    tol: float,
    budget: Budget,
    n_jobs: int,
) -> Fit | None:
    """The matrix `prior[np.ix_(*places)]`, scaled to margins that each sum to 1.

    It is None if the margins cannot be met, or only by emptying some cells.
    """
    layout = Potential.layout_for([len(rows), len(columns)], [(0, 1)])
    values = np.empty(layout.size)
    matrix = layout.table(values, 2)
    take_cells(prior, *places, matrix, n_jobs)
    oracle = _RowsHeld(matrix, rows, n_jobs)
    loss = exactly(columns, columns > 0)
    dual = Dual(oracle, loss, Preconditioner(oracle, loss, ways=()), budget)
    with np.errstate(all="ignore"):  # an empty row or column ends in the check below
        start = starting_point(dual, loss)
        if not np.isfinite(start.error):
            return None
        point, earlier = minimise(dual, start, tol, PATIENCE)
    if point.error > tol or has_run_away(dual, earlier, point):
        return None
    layout.table(values, 0)[:] = log(rows / oracle.sums)
    layout.table(values, 1)[:] = point.theta
    on_threads(
        lambda block: take_logs(matrix[block].ravel()), row_blocks(matrix), n_jobs
    )
    return Fit(Potential(layout, values), np.append(rows, point.marginals), True)


@bare_kernel
def _scale_rows(
    matrix: Array, factors: Array, targets: Array, sums: Array, columns: Array
) -> None:
    """Find each row's sum under the columns' factors, and add the scaled rows up."""
    for i in range(len(matrix)):
        row = matrix[i]
        total = 0.0
        for j in range(len(row)):
            total += row[j] * factors[j]
        sums[i] = total if targets[i] > 0 else 1.0
        scale = targets[i] / sums[i]
        for j in range(len(row)):  # the row is now in cache
            columns[j] += scale * row[j]
