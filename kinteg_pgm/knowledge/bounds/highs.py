"""One linear program in HiGHS, which keeps its basis from one objective to the next."""

from typing import Any

import numpy as np
from scipy import sparse

from ...core.errors import ConvergenceError

Array = np.ndarray

_OPTIONS = {
    "output_flag": False,
    # Far enough under the 1e-6 of a bound that many rows' errors may add up.
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,  # the least allowed; a smaller share counts as 0
}
# A new objective leaves the last vertex feasible, which suits the primal simplex.
_WARM = {"simplex_strategy": 4}
# Fitted tables agree only to round-off, which presolve may magnify into a conflict.
_ATTEMPTS: tuple[dict[str, Any], ...] = (
    {},
    {"presolve": "off", "simplex_strategy": 1},
    {"primal_feasibility_tolerance": 1e-7},
)


class Program:
    """`lows <= matrix @ x <= highs`, with `x >= floors`."""

    def __init__(self, matrix: Any, lows: Array, highs: Array, floors: Array) -> None:
        import highspy  # slow to import

        matrix = sparse.csr_array(matrix)
        self._statuses = highspy.HighsModelStatus
        self._highs: Any = highspy.Highs()  # its stubs lack some methods
        self._columns = np.arange(len(floors), dtype=np.int32)
        self._last_bounds = np.append(lows[-1:], highs[-1:])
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

    def scale(self, factor: float) -> None:
        """Multiply the last row's bounds. If all others are 0, the basis holds."""
        last = self._highs.getNumRow() - 1
        self._last_bounds = factor * self._last_bounds
        self._highs.changeRowBounds(last, *self._last_bounds)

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

    def least(self, costs: Array) -> float | None:
        """The minimum, or None if the program is infeasible."""
        self._highs.changeColsCost(len(costs), self._columns, costs)
        for options in _ATTEMPTS:
            self.set(**options)
            self._highs.run()
            status = self._highs.getModelStatus()
            if status == self._statuses.kOptimal:
                self.set(**_WARM)
                return self._highs.getInfo().objective_function_value
            self._highs.clearSolver()
        if status == self._statuses.kInfeasible:
            return None
        raise ConvergenceError(
            "The linear program for the bounds ended with the status "
            f"{self._highs.modelStatusToString(status)!r}. Merge very rare states, or "
            "leave out tables."
        )

    def point(self) -> Array:
        """Where the last minimum is."""
        return np.array(self._highs.getSolution().col_value)
