"""A preconditioner for noisy gradients: whitening, with the steep directions deflated.

Clustered data has a few directions hundreds of times steeper than the rest.
"""

from functools import partial

import numpy as np

from ...core.runtime import bare_kernel, on_threads
from ..curvature.preconditioner import whitening
from ..losses import Loss
from ..oracles import LogLinear

Array = np.ndarray

_RANK = 96  # more than the steep directions of any data tried
_ROWS_AT_ONCE = 512  # so that their cells stay in cache
_PARTS = 4  # of the tables, which share no cell, so threads can add side by side
_FIRST_ITERATIONS = 2  # later measurements go on from the last, and take one
_LEAST_EIGENVALUE = 1e-7  # of the largest: single precision resolves no less
# With far more cells than rows, chance alone gives eigenvalues of about this many
# times their ratio.
_CHANCE = 0.6
_STEEP = 1.2  # times the bulk's eigenvalue; anything less is not worth deflating


class Deflation:
    """Whitens, and then cuts the covariance's leading eigenvalues down to `level`."""

    def __init__(
        self, model: LogLinear, loss: Loss, rng: np.random.Generator, n_jobs: int
    ) -> None:
        self._model = model
        self._statistics = loss.statistics
        self._moving = moving = loss.filled
        self._n_jobs = n_jobs
        shape = (len(moving), min(_RANK, len(moving)))
        self._basis = rng.standard_normal(shape, np.float32)
        self._iterations = _FIRST_ITERATIONS
        self.level = 1.0

    def __call__(self, gradient: Array) -> Array:
        """The step, in units that are safe at a rate below 1."""
        along = self._steep @ gradient[self._moving].astype(np.float32)
        step = self._whiten(gradient)
        step[self._moving] -= (self._shrinkage * along) @ self._steep
        return step / self.level

    def measure(
        self, rows: Array, marginals: Array, sizes: Array, floor: float
    ) -> None:
        """Subspace iteration on the covariance of some rows.

        Cells that are rarer than `floor` take shorter steps.
        """
        self._whitening = whitening(
            self._model, self._statistics, marginals, sizes, floor
        )
        basis = self._basis
        for _ in range(self._iterations):
            basis = self._iterate(rows, basis)
        self._iterations = 1
        scores = self._scores(rows, basis)
        eigenvalues, axes = np.linalg.eigh(scores.T @ scores / len(scores))
        self._basis = basis @ axes
        # The lowest few have not converged, so the bulk is read a little above them.
        bulk = float(eigenvalues[len(eigenvalues) // 8])
        chance = _CHANCE * int(self._moving.sum()) / len(scores)
        self.level = max(bulk - chance, bulk / 3, 1.0)
        steep = eigenvalues > _STEEP * max(bulk, 1)
        self._steep = np.ascontiguousarray(self._basis[self._moving][:, steep].T)
        self._shrinkage = 1 - self.level / eigenvalues[steep]

    def _iterate(self, rows: Array, basis: Array) -> Array:
        """Multiply by the whitened covariance, and make the result orthonormal."""
        images = self._images(rows, self._scores(rows, basis))
        images = np.multiply(images.T, self._moving, dtype=np.float64, order="C")
        whitened = np.empty_like(images)
        for image, own in zip(images, whitened):
            own[:] = self._whiten(image)
        lengths, axes = np.linalg.eigh(images @ whitened.T)
        lengths = np.maximum(lengths, _LEAST_EIGENVALUE * lengths[-1] + 1e-30)
        return (whitened.T @ (axes / np.sqrt(lengths))).astype(np.float32)

    def _whiten(self, gradient: Array) -> Array:
        return self._whitening(gradient) * self._moving

    def _scores(self, rows: Array, basis: Array) -> Array:
        """Each row's centred value along each direction."""
        scores = np.zeros((rows.shape[1], basis.shape[1]), np.float32)
        if self._statistics:
            tables = [self._statistics.tables(column) for column in basis.T]
            basis = np.array(np.transpose(tables), np.float32, order="C")

        def task(part: slice) -> None:
            cells = self._model.tables.locate(rows[:, part])
            _multiply(cells, basis, scores[part], False)

        on_threads(task, _parts(rows), self._n_jobs)
        return scores - scores.mean(axis=0)

    def _images(self, rows: Array, scores: Array) -> Array:
        images = np.zeros((self._model.tables.size, scores.shape[1]), np.float32)
        for part in _parts(rows):
            cells = self._model.tables.locate(rows[:, part])
            add = partial(
                _multiply, by_cell=images, by_row=scores[part], transposed=True
            )
            on_threads(add, np.array_split(cells, _PARTS), self._n_jobs)
        if self._statistics:
            return np.transpose([self._statistics.expected(each) for each in images.T])
        return images


def _parts(rows: Array) -> list[slice]:
    firsts = range(0, rows.shape[1], _ROWS_AT_ONCE)
    return [slice(first, first + _ROWS_AT_ONCE) for first in firsts]


@bare_kernel
def _multiply(cells: Array, by_cell: Array, by_row: Array, transposed: bool) -> None:
    """Add the rows' indicator matrix times `by_cell` to `by_row`, or the reverse."""
    for j in range(len(cells)):
        for row in range(cells.shape[1]):
            of_cell = by_cell[cells[j, row]]
            total = of_cell if transposed else by_row[row]
            term = by_row[row] if transposed else of_cell
            for k in range(len(total)):
                total[k] += term[k]
