"""Large tables of two variables, where each read of the whole counts."""

from itertools import pairwise

import numpy as np

from ...core.layout import Layout
from ...core.potential import Potential
from ...core.runtime import bare_kernel, on_threads
from .kernels import exponentiate_rows

Array = np.ndarray

# Rows are split by the matrix alone, so that no sum depends on the threads.
LARGE_MATRIX = 400_000  # cells; a smaller one takes less time than handing it over
_MOST_BLOCKS = 16
_TILE = 64  # rows and columns of a transposed copy, to stay in cache


def is_large_matrix(layout: Layout) -> bool:
    return layout.size > LARGE_MATRIX and layout.scopes == ((0,), (1,), (0, 1))


def row_blocks(matrix: Array) -> list[slice]:
    """Parts for threads."""
    count = min(max(matrix.size // LARGE_MATRIX, 1), _MOST_BLOCKS)
    ends = [len(matrix) * k // count for k in range(count + 1)]
    return [slice(*pair) for pair in pairwise(ends)]


def joint_matrix(potential: Potential, n_jobs: int) -> Array | None:
    """Flat and normalised, or None if no state is possible."""
    rows, columns, logs = (table for _, table in potential.tables())
    joint = np.empty(logs.shape)
    tops, sums = np.empty((2, len(rows)))
    blocks = row_blocks(joint)
    on_threads(
        lambda b: exponentiate_rows(logs[b], columns, joint[b], tops[b], sums[b]),
        blocks,
        n_jobs,
    )
    tops = np.where(sums > 0, tops + rows, -np.inf)
    if tops.max() == -np.inf:
        return None
    scales = np.exp(tops - tops.max())[:, None]
    scales /= sums @ scales
    on_threads(lambda b: np.multiply(joint[b], scales[b], out=joint[b]), blocks, n_jobs)
    return joint.ravel()


def take_cells(
    source: Array, rows: Array, columns: Array, out: Array, n_jobs: int
) -> None:
    """Set `out` to `source[np.ix_(rows, columns)]`, whatever the source's strides."""
    on_threads(
        lambda b: _copy(source, rows[b], columns, out[b]), row_blocks(out), n_jobs
    )


@bare_kernel
def _copy(source: Array, rows: Array, columns: Array, matrix: Array) -> None:
    for first in range(0, len(columns), _TILE):
        tile = columns[first : first + _TILE]
        for i in range(len(rows)):
            row = np.uint64(rows[i])
            part = matrix[i, first : first + _TILE]
            for j in range(len(tile)):
                part[j] = source[row, np.uint64(tile[j])]
