"""One linear program in HiGHS, which keeps its basis from one objective to the next."""

from typing import Any

import numpy as np
from scipy import sparse

Array = np.ndarray

_OPTIONS = {
    "output_flag": False,
    # Far enough under the 1e-6 of a bound that many rows' errors may add up.
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,  # the least allowed; a smaller share counts as 0
}


class Program:
    """`lows <= matrix @ x <= highs`, with `x >= floors`."""

    def __init__(self, matrix: Any, lows: Array, highs: Array, floors: Array) -> None:
        import highspy  # slow to import

        matrix = sparse.csr_array(matrix)
        self._statuses = highspy.HighsModelStatus
        self._highs = highspy.Highs()
        self._columns = np.arange(len(floors), dtype=np.int32)
        self.set(**_OPTIONS)
        self._highs.addVars(len(floors), floors, np.full(len(floors), np.inf))
        self._highs.addRows(
            len(lows),
            lows,
            highs,
            matrix.nnz,
            matrix.indptr[:-1].astype(np.int32),
            matrix.indices.astype(np.int32),
            matrix.data,
        )

    def set(self, **options: Any) -> None:
        for name, value in options.items():
            self._highs.setOptionValue(name, value)

    def is_feasible(self) -> bool:
        """False also if HiGHS cannot tell."""
        self._highs.run()
        return self._highs.getModelStatus() == self._statuses.kOptimal

    def certificate(self) -> Array | None:
        """Farkas's multipliers for the rows, if the program is infeasible."""
        self._highs.run()
        if self._highs.getModelStatus() != self._statuses.kInfeasible:
            return None
        _, exists, ray = self._highs.getDualRay()
        return np.array(ray) if exists else None
