"""Positive semidefinite systems, dense or sparse, whose equations may repeat others."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..core.runtime import blas_threads

Array = np.ndarray
Inverse = Callable[[Array], Array]

# Added to the diagonal, in proportion. It must exceed the rounding of a pivot that
# should be zero, which is some hundred times the machine's epsilon.
RIDGE = 1e-13
_SOLVED = 1e-4  # of the squared residual; two digits are enough for a starting point
_DENSE_SHARE = 0.25  # of the entries; the factor of such a matrix is full
NEGLIGIBLE = 1e-290  # stands for 0, and is still safe to divide by


def dense_inverse(matrix: Array, scale: Array) -> Inverse:
    """Factorise a lower triangle, with the least ridge times `scale` that works."""
    from scipy.linalg import blas, lapack  # slow to import, and most fits need neither

    diagonal = matrix.diagonal().copy()
    for ridge in np.geomspace(RIDGE, 1e3, 9):
        np.fill_diagonal(matrix, diagonal + ridge * scale)
        # SciPy has a BLAS of its own, whose threads would fight NumPy's for the cores.
        with blas_threads(1):
            upper, failed = lapack.dpotrf(matrix.T, clean=False)
        if not failed:
            return lambda right: blas.dtrsv(upper, blas.dtrsv(upper, right, trans=1))
    return lambda right: right / scale


def conjugate_gradients(
    multiply: Callable[[Array], Array], right: Array, inverse: Inverse, steps: int
) -> Array:
    """A few steps towards the solution, preconditioned by a rough `inverse`."""
    solution = np.zeros(len(right))
    direction = inverse(right)
    size = first_size = right @ direction
    for _ in range(steps):
        image = multiply(direction)
        curvature = direction @ image
        if not curvature > 0:
            break
        solution += size / curvature * direction
        right = right - size / curvature * image
        rough = inverse(right)
        last_size = size
        size = right @ rough
        if size < _SOLVED * first_size:
            break
        direction = rough + size / last_size * direction
    return solution


def nonzero(diagonal: Array) -> Array:
    """A diagonal with 1 for each equation that has no terms."""
    return np.where(diagonal > NEGLIGIBLE, diagonal, 1)


def is_dense(size: float, entries: float) -> bool:
    """Whether a triangle with so many entries is better factorised by LAPACK."""
    return entries > _DENSE_SHARE * size**2 / 2


class SparseForm:
    """The matrix `B M B.T`, for a fixed B and a symmetric M with a fixed pattern.

    The pattern is analysed once, for all the values to come. Each term adds its factor
    times `values[source]` to an entry of the upper triangle.
    """

    def __init__(
        self, size: int, rows: Array, columns: Array, factors: Array, sources: Array
    ) -> None:
        keys = columns.astype(np.int64) * size + rows
        diagonal = np.arange(size) * (size + 1)
        pattern, places = np.unique(np.append(keys, diagonal), return_inverse=True)
        starts = np.searchsorted(pattern, np.arange(size + 1) * size)
        entries = (np.zeros(len(pattern)), pattern % size, starts)
        self._upper = sparse.csc_array(entries, shape=(size, size))
        self._diagonal = places[len(keys) :]
        self._places = places[: len(keys)]
        self._sources = sources
        self._factors = factors
        self._solver: Any = None

    @classmethod
    def of(cls, b: Any, left: Array, right: Array, sources: Array) -> SparseForm:
        """M has `values[sources]` at `(left, right)`, and at the mirror image."""
        entries, rows, factors = _spread(b, left)
        again, columns, more = _spread(b, right[entries])
        entries = entries[again]
        rows = rows[again]
        factors = factors[again] * more
        # Folding into the upper triangle counts M's own diagonal twice, and B's once.
        factors[left[entries] == right[entries]] /= 2
        factors[rows == columns] *= 2
        upper = np.minimum(rows, columns), np.maximum(rows, columns)
        return cls(b.shape[0], *upper, factors, sources[entries])

    @classmethod
    def of_diagonal(cls, b: Any) -> SparseForm:
        """M is `diag(values)`. B's columns must have their rows in order."""
        columns = np.repeat(np.arange(b.shape[1], dtype=np.int32), np.diff(b.indptr))
        later = np.arange(b.nnz)
        counts = later + 1 - b.indptr[columns]
        earlier = _ranges(b.indptr[columns], counts)
        later = later.repeat(counts)
        factors = b.data[earlier] * b.data[later]
        return cls(
            b.shape[0], b.indices[earlier], b.indices[later], factors, columns[later]
        )

    def inverse(self, values: Array, extra: Array | float = 0.0) -> Inverse:
        """Factorise, with `extra` on the diagonal. Earlier inverses become invalid."""
        terms = self._factors * values[self._sources]
        data = np.bincount(self._places, terms, len(self._upper.data))
        diagonal = data[self._diagonal] * (1 + RIDGE) + extra
        data[self._diagonal] = nonzero(diagonal)
        self._upper.data = data
        size = len(diagonal)
        if is_dense(size, len(data)):
            return dense_inverse(self._upper.toarray(order="F").T, data[self._diagonal])
        if self._solver is None:
            import qdldl

            self._solver = qdldl.Solver(self._upper, upper=True)
        else:
            self._solver.update(self._upper, upper=True)
        return self._solver.solve


def _spread(matrix: Any, columns: Array) -> tuple[Array, Array, Array]:
    """The entries in some columns: each one's place in `columns`, row and value."""
    counts = np.diff(matrix.indptr)[columns]
    entries = _ranges(matrix.indptr[columns], counts)
    owners = np.repeat(np.arange(len(columns)), counts)
    return owners, matrix.indices[entries], matrix.data[entries]


def _ranges(starts: Array, counts: Array) -> Array:
    """Many ranges of integers, end to end."""
    shifts = starts - (np.cumsum(counts) - counts)
    return np.arange(counts.sum()) + shifts.repeat(counts)
