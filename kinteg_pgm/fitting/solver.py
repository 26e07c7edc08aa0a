"""The exact solver: the least loss, and then the least relative entropy to the prior.

Both `_project` and `_compromise` minimise the same dual by the same steps. Projection
is the fast path: it takes the tables, reconciled if need be, as hard targets.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..core.potential import Potential
from .boundary import forced_zeros
from .budget import Budget
from .compromise import compromise
from .consistency import Consistency
from .curvature.preconditioner import Preconditioner
from .descent import Dual, Point, minimise
from .fit import Fit
from .losses import Loss, exactly
from .oracles import ExactOracle
from .projection import PATIENCE, first_guess, starting_point
from .reconcile import agree, centred, reconcile
from .scaling import scale

Array = np.ndarray

# How many Hessians a projection may spend without halving its error. Tables that agree
# nearly always have a joint distribution. Reconciled ones that are slow seldom do.
_HESSIANS_IF_AGREED = 4
_HESSIANS_IF_RECONCILED = 0
_HESSIANS_IF_REACHABLE = 10
_LONG_PATIENCE = 1000  # steps, for targets that are known to be reachable
_EMPTY = 1e-12  # of the rarest filled cell


class Method(NamedTuple):
    """The choices within the solver. Each can be forced, to test it by itself."""

    fast_path: bool = True
    newton: bool = False
    """Whether to measure the Hessian at every step."""
    hessians: tuple[str, ...] | None = None
    """The ways of `curvature.preconditioner.hessians` to choose from, if not all."""
    dense_equations: bool | None = None


class Solver:
    """Fits one loss with one oracle, within one budget."""

    def __init__(
        self, oracle: ExactOracle, tol: float, budget: Budget, method: Method
    ) -> None:
        self._oracle = oracle
        self._tables = oracle.model.tables
        self._tol = tol
        self._budget = budget
        self._method = method

    def solve(self, loss: Loss) -> Fit:
        if self._method.fast_path:
            targets, hessians = self._local_targets(loss)
            if targets is not None:
                fit = self._project(targets, self._tol, PATIENCE, hessians)
                if fit.converged or not self._budget.left:
                    return fit
        return self._compromise(loss)

    def scale(self, loss: Loss) -> Fit:
        """Iterative scaling in place of the dual, and without the compromise."""
        targets = self._local_targets(loss)[0] or exactly(loss.targets, loss.filled)
        return scale(self._oracle, targets, self._tol, self._budget)

    def _local_targets(self, loss: Loss) -> tuple[Loss | None, int]:
        if agree(self._oracle.model.regions, loss.targets):
            return exactly(loss.targets, loss.filled), _HESSIANS_IF_AGREED
        return reconcile(self._equations, self._tables, loss), _HESSIANS_IF_RECONCILED

    def _project(self, targets: Loss, tol: float, patience: int, hessians: int) -> Fit:
        dual = self._dual(targets)
        if self._method.newton:
            hessians = _HESSIANS_IF_REACHABLE
        start = starting_point(dual, targets)
        if start.log_partition == -np.inf:  # the zeros of the targets leave no state
            return self._fit(start, False)
        point, earlier = minimise(dual, start, tol, patience, hessians)
        if point.error > tol:
            return self._fit(point, False)
        point, zeros = forced_zeros(dual, start, earlier, point)
        fit = self._fit(point, True)
        if not zeros:
            return fit
        tables = [*fit.potential.tables(), *zeros]
        return fit._replace(potential=Potential.from_tables(self._tables.cards, tables))

    def _compromise(self, loss: Loss) -> Fit:
        """Settle the cells, dearest first if their prices span too many digits."""
        filled = loss.filled
        while True:
            agreeing = centred(self._equations, self._tables, loss)
            theta = first_guess(self._oracle.model, agreeing, self._oracle)
            dual = self._dual(agreeing)
            point, settled = compromise(dual, agreeing, theta, self._tol / 2)
            if settled is None:
                return self._fit(point, False)
            if settled[loss.filled].all():
                break
            if not settled[loss.filled & ~loss.hard].any():
                return self._fit(point, False)
            loss = loss.fixing(settled, point.marginals, self._tables)
        # The multipliers are now huge. Reaching the same marginals afresh gives ones
        # that can be exported and sampled, and shows which states are impossible.
        rarest = point.marginals[filled].min()
        kept = filled | (point.marginals > _EMPTY * rarest)
        reached = exactly(point.marginals * kept, kept)
        fit = self._project(
            reached, self._tol / 2, _LONG_PATIENCE, _HESSIANS_IF_REACHABLE
        )
        return fit if fit.converged else self._fit(point, True)

    def _dual(self, loss: Loss) -> Dual:
        oracle = self._oracle.restricted(loss.allowed)
        method = self._method
        preconditioner = Preconditioner(
            oracle, loss.filled, method.newton, method.hessians
        )
        return Dual(oracle, loss.filled, preconditioner, self._budget)

    def _fit(self, point: Point, converged: bool) -> Fit:
        potential = self._oracle.model.potential(point.theta)
        return Fit(potential, point.marginals, converged)

    @cached_property
    def _equations(self) -> Consistency:
        return Consistency(self._oracle.model.regions, self._method.dense_equations)
