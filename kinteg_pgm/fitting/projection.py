"""The model closest to the prior that meets hard targets: LD's problem itself."""

import numpy as np

from .budget import Budget
from .curvature.preconditioner import Preconditioner
from .descent import Dual, Point, minimise
from .losses import Conjugate, Loss
from .oracles import ExactOracle, LogLinear

Array = np.ndarray


PATIENCE = 120  # steps that do not halve the error


def project(oracle: ExactOracle, loss: Loss, tol: float, budget: Budget) -> Point:
    """Its error stays above `tol` if no joint distribution has the targets."""
    dual = Dual(oracle, loss.filled, Preconditioner(oracle, loss.filled), budget)
    return minimise(dual, starting_point(dual, loss), tol, PATIENCE)[0]


def starting_point(dual: Dual, loss: Loss) -> Point:
    theta = first_guess(dual.oracle.model, loss, dual.oracle)
    return dual.at(theta, Conjugate(loss.targets))


def first_guess(
    model: LogLinear, loss: Loss, oracle: ExactOracle | None = None
) -> Array:
    """Multipliers for targets that agree. Only an oracle can allow for a prior."""
    filled = loss.filled
    theta = np.zeros(len(filled))
    if oracle or not model.prior:
        theta = model.decomposition.logs(loss.targets)
    if oracle and model.prior:
        theta -= model.decomposition.logs(oracle.evaluate(np.zeros(len(theta)))[1])
    free = loss.allowed & ~filled
    if free.any():
        # A free cell's multiplier must be 0. A constant on its table changes nothing.
        tables = model.tables
        counts = np.maximum(tables.per_table(free.astype(int)), 1)
        theta -= tables.per_cell(tables.per_table(theta * free) / counts)
        theta[free] = 0
    return np.where(loss.allowed, theta, -np.inf)
