"""The Hessian of log Z, which is the covariance of the tables' cells."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from ...core.runtime import bare_kernel
from ...inference import exact
from .problem import Family

Array = np.ndarray
Inverse = Callable[[Array], Array]

MOST_DENSE_CELLS = 5000
_DRAWS_PER_CELL = 30

_POWERS = (1.0, 0.75, 0.55, 0.4, 0.25)
_ROWS_AT_ONCE = 4096
_SECONDS_PER_MULTIPLICATION = 1e-11


class Covariance:
    """The Hessian on the cells that can move, by the cheapest way: listed states, a pass for each cell, or draws."""

    def __init__(self, family: Family, moving: Array, exactly: bool) -> None:
        self._family, self._cells = family, np.flatnonzero(moving)
        size, plan = len(self._cells), family.plan
        each_row = size * (size * _SECONDS_PER_MULTIPLICATION + 4e-9)
        ways = [(size * (plan.seconds + 1e-5), 1, self._by_passes)]
        if isinstance(plan, exact.Enumeration):
            ways.append((plan.states.shape[1] * each_row, 1, self._by_listing))
        if not exactly:  # draws are rough, so they must be much cheaper
            ways.append(
                (
                    _DRAWS_PER_CELL * size * (each_row + 3e-6)
                    + len(_POWERS) * plan.seconds,
                    5,
                    self._by_draws,
                )
            )
        seconds, roughness, self._measure = min(ways, key=lambda way: way[0] * way[1])
        self._least_ridge = -13 if roughness == 1 else -9
        self.seconds = (
            seconds + size**3 * _SECONDS_PER_MULTIPLICATION / 2 + 1e-4
            if size <= MOST_DENSE_CELLS
            else np.inf
        )

    def measure(self, theta: Array, marginals: Array) -> None:
        self._matrix, self._marginals = self._measure(theta, marginals), marginals

    def inverse(self, extra: Array) -> Inverse:
        """Of the last measurement, with `extra` added to the diagonal."""
        cells, matrix = self._cells, self._matrix.copy()
        scale = np.sqrt(self._marginals[cells] + extra[cells])
        diagonal = (matrix.diagonal() + extra[cells]) / scale**2
        matrix /= np.outer(scale, scale)
        for power in range(
            self._least_ridge, 3
        ):  # the cells are linearly dependent, so rounding matters
            np.fill_diagonal(matrix, diagonal + 10.0**power)
            with suppress(np.linalg.LinAlgError):
                lower = np.linalg.cholesky(matrix)
                break

        def apply(gradient: Array) -> Array:
            step, solved = np.zeros(len(gradient)), gradient[cells] / scale
            _solve(lower, solved)
            step[cells] = solved / scale
            return step

        return apply

    def _by_passes(self, theta: Array, marginals: Array) -> Array:
        cells, tables = self._cells, self._family.tables
        matrix, owners = (
            np.zeros((len(cells), len(cells))),
            tables.per_cell(np.arange(len(tables))),
        )
        for row, cell in zip(matrix, cells):
            given = theta.copy()
            given[tables.spans[owners[cell]]] = -np.inf
            given[cell] = 0
            row[:] = (
                marginals[cell] * (self._family.evaluate(given)[1] - marginals)[cells]
            )
        return matrix

    def _by_listing(self, theta: Array, marginals: Array) -> Array:
        done = self._family.run(theta)
        assert isinstance(done, exact.EnumerationPass)
        return self._of_rows(done.states, done.weights, marginals[self._cells])

    def _by_draws(self, theta: Array, marginals: Array) -> Array:
        """Flattened copies of the model supply the rare cells, and importance weights undo the flattening."""
        family, cells, rng = self._family, self._cells, np.random.default_rng(0)
        values, count = (
            family.values(theta),
            _DRAWS_PER_CELL * len(cells) // len(_POWERS),
        )
        draws, log_partitions = [], []
        for power in _POWERS:
            done = exact.run(family.plan, power * values)
            draws.append(done.draw(count, rng))
            log_partitions.append(done.log_partition)
        rows = np.hstack(draws)
        logs = (
            np.outer(_POWERS, family.layout.total(values, rows))
            - np.array(log_partitions)[:, None]
        )
        weights = np.exp(logs[0] - np.logaddexp.reduce(logs))
        weights /= weights.sum()
        means = family.tables.tally(rows, weights)[cells]
        matrix = self._of_rows(rows, weights, means)
        # A cell that the draws missed must not look free to move.
        matrix[np.diag_indices(len(cells))] += 0.1 * np.maximum(
            marginals[cells] - means, 0
        )
        return matrix

    def _of_rows(self, rows: Array, weights: Array, means: Array) -> Array:
        matrix, columns = (
            -np.outer(means, means),
            np.full(self._family.tables.size, len(means)),
        )
        columns[self._cells] = np.arange(
            len(means)
        )  # the other cells share a last column
        for first in range(0, len(weights), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            places = columns[self._family.tables.locate(rows[:, part])]
            scaled = np.zeros((places.shape[1], len(means) + 1))
            scaled[np.arange(len(scaled)), places] = np.sqrt(weights[part])
            matrix += (scaled.T @ scaled)[:-1, :-1]
        return matrix


@bare_kernel
def _solve(lower: Array, vector: Array) -> None:
    """With a Cholesky factor. SciPy's own BLAS would fight NumPy's for the cores."""
    for i in range(len(vector)):
        total = 0.0
        for k in range(i):
            total += lower[i, k] * vector[k]
        vector[i] = (vector[i] - total) / lower[i, i]
    for i in range(len(vector) - 1, -1, -1):
        vector[i] = solved = vector[i] / lower[i, i]
        for k in range(i):
            vector[k] -= solved * lower[i, k]
