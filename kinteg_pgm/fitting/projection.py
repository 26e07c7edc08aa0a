"""The model closest to the prior that meets hard targets: LD's problem itself."""

import numpy as np

from .budget import Budget
from .curvature.preconditioner import Preconditioner
from .descent import Dual, Point, minimise
from .losses import Conjugate, Loss
from .oracles import ExactOracle, LogLinear

Array = np.ndarray


PATIENCE = 120  # steps that do not halve the error
_LEAST_SHARE = 0.1  # of its noise: the guess for a count that is smaller, or negative


def project(oracle: ExactOracle, loss: Loss, tol: float, budget: Budget) -> Point:
    """Its error stays above `tol` if no joint distribution has the targets."""
    dual = Dual(oracle, loss, Preconditioner(oracle, loss), budget)
    return minimise(dual, starting_point(dual, loss), tol, PATIENCE)[0]


def starting_point(dual: Dual, loss: Loss) -> Point:
    theta = first_guess(dual.oracle.model, loss, dual.oracle)
    return dual.at(theta, Conjugate(loss.targets, None, loss.scales))


def first_guess(
    model: LogLinear, loss: Loss, oracle: ExactOracle | None = None
) -> Array:
    """Multipliers for full tables that agree. Only an oracle can allow for a prior."""
    theta = np.zeros(len(loss.targets))
    full = model.full
    if full.size and (oracle or not model.has_prior):
        targets = loss.targets[: full.size]
        if loss.scales is not None:
            targets = np.maximum(targets, _LEAST_SHARE * loss.scales[: full.size])
        logs = model.decomposition.logs(targets)
        if oracle and model.has_prior:
            prior = oracle.evaluate(np.zeros(model.tables.size))[1]
            logs -= model.decomposition.logs(prior[: full.size])
        free = (loss.allowed & ~loss.filled)[: full.size]
        if free.any():
            # A free cell's multiplier must be 0. A constant on its table is a gauge.
            counts = np.maximum(full.per_table(free.astype(int)), 1)
            logs -= full.per_cell(full.per_table(logs * free) / counts)
            logs[free] = 0
        theta[: full.size] = logs
    return np.where(loss.allowed, theta, -np.inf)
