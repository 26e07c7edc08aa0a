"""A step for noisy gradients. Clustered data has a few directions hundreds of times steeper than the rest."""

import numpy as np

from ...core.runtime import bare_kernel, on_threads
from .problem import Family

Array = np.ndarray

_RANK = 96
_FLOOR = 0.1
_ROWS_AT_ONCE = 512


class Levelling:
    """Whitening, after which the covariance's leading eigenvalues are cut down to `level`."""

    def __init__(
        self, family: Family, moving: Array, rng: np.random.Generator, n_jobs: int
    ) -> None:
        self._family, self._moving, self._n_jobs = family, moving, n_jobs
        self._basis = rng.standard_normal(
            (len(moving), min(_RANK, len(moving))), np.float32
        )
        self._iterations, self.level = 2, 1.0

    def __call__(self, gradient: Array) -> Array:
        """The step, in units that are safe at a rate below 1."""
        excess = (
            self._shrinkage * (self._steep @ gradient.astype(np.float32))
        ) @ self._steep
        return (self._whiten(gradient) - excess) / self.level

    def measure(self, rows: Array, probabilities: Array) -> None:
        """Subspace iteration on the covariance of some rows. It goes on from one call to the next."""
        self._probabilities, basis = probabilities, self._basis
        for _ in range(self._iterations):
            images = (
                self._images(rows, self._scores(rows, basis)) * self._moving[:, None]
            )
            basis = np.array(
                [
                    self._whiten(image)
                    for image in np.ascontiguousarray(images.T, np.float64)
                ]
            ).T
            lengths, axes = np.linalg.eigh(images.T @ basis)
            basis = (
                basis
                @ (axes / np.sqrt(np.maximum(lengths, 1e-7 * lengths[-1] + 1e-30)))
            ).astype(np.float32)
        scores = self._scores(rows, basis)
        steepness, axes = np.linalg.eigh(scores.T @ scores / len(scores))
        # With far more cells than rows, chance alone makes directions look this steep.
        chance, rest = (
            0.6 * self._moving.sum() / len(scores),
            float(steepness[len(steepness) // 8]),
        )
        self._basis, self._iterations, self.level = (
            basis @ axes,
            1,
            max(rest - chance, rest / 3, 1.0),
        )
        steep = steepness > 1.2 * max(rest, 1)
        self._steep, self._shrinkage = (
            np.ascontiguousarray(self._basis[:, steep].T),
            1 - self.level / steepness[steep],
        )

    def _whiten(self, gradient: Array) -> Array:
        return (
            self._family.whitening(gradient, self._probabilities, _FLOOR) * self._moving
        )

    def _scores(self, rows: Array, basis: Array) -> Array:
        """Each row's centred value along each direction."""
        scores = np.zeros((rows.shape[1], basis.shape[1]), np.float32)

        def task(part: slice) -> None:
            _multiply(
                self._family.tables.locate(rows[:, part]), basis, scores[part], False
            )

        on_threads(task, _parts(rows), self._n_jobs)
        return scores - scores.mean(axis=0)

    def _images(self, rows: Array, scores: Array) -> Array:
        images = np.zeros(self._basis.shape, np.float32)
        for part in _parts(rows):
            _multiply(
                self._family.tables.locate(rows[:, part]), images, scores[part], True
            )
        return images


def _parts(rows: Array) -> list[slice]:
    return [
        slice(first, first + _ROWS_AT_ONCE)
        for first in range(0, rows.shape[1], _ROWS_AT_ONCE)
    ]


@bare_kernel
def _multiply(cells: Array, by_cell: Array, by_row: Array, transposed: bool) -> None:
    """Add the rows' indicator matrix times `by_cell` to `by_row`, or its transpose times `by_row` to `by_cell`."""
    for j in range(len(cells)):
        for row in range(cells.shape[1]):
            to, of = (
                (by_cell[cells[j, row]], by_row[row])
                if transposed
                else (by_row[row], by_cell[cells[j, row]])
            )
            for k in range(len(to)):
                to[k] += of[k]
