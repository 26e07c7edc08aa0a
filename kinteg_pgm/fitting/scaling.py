"""LD's iterative scaling: each table in turn is matched exactly."""

import numpy as np

from ..core import prices
from .budget import Budget
from .fit import Fit
from .losses import Loss, miss
from .oracles import ExactOracle
from .projection import first_guess

Array = np.ndarray

_PATIENCE = (
    400  # sweeps that do not halve the error; scaling is slow even when it works
)


def scale(oracle: ExactOracle, loss: Loss, tol: float, budget: Budget) -> Fit:
    """It does not converge if no joint distribution has the hard targets."""
    theta = first_guess(oracle.model, loss, oracle)
    pinned = loss.filled
    since = budget.taken
    marginals = oracle.evaluate(theta)[1]
    while True:
        _, largest, error = miss(marginals, loss.targets, pinned)
        budget.record(largest, error)
        stuck = budget.stalled(since, _PATIENCE) or not marginals[pinned].all()
        if error <= tol or stuck or not budget.left:
            return Fit(oracle.model.potential(theta), marginals, error <= tol)
        for span in oracle.model.tables.spans:
            theta[span] += _step(loss.targets[span], marginals[span], pinned[span])
            marginals = oracle.evaluate(theta)[1]
            budget.seconds -= oracle.plan.seconds + prices.FIT_STEP


def _step(targets: Array, marginals: Array, pinned: Array) -> Array:
    """Free cells are scaled together, to what the pinned ones leave."""
    step = np.zeros(len(targets))
    pinned = pinned & (marginals > 0)
    step[pinned] = np.log(targets[pinned] / marginals[pinned])
    free = ~pinned & (marginals > 0)
    if free.any():
        step[free] = np.log(targets[free].sum() / marginals[free].sum())
    return step
