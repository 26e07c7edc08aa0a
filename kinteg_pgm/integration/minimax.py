"""The weights of the true barycenter (JB, Proposition 1): those with the least normalising constant c(gamma).

log c is convex, and its gradient is the expectation of each log Q^i, up to a term that all families share.
"""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from ..core.errors import ConvergenceError
from ..core.layout import Layout
from ..inference import exact
from .aggregation import Aggregation

Array = np.ndarray
Objective = Callable[[Array], tuple[float, Array]]

_TOLERANCE = 1e-6
_ROUNDS = 30
_ROWS = 20_000


def exact_minimax(aggregation: Aggregation, plan: exact.Plan) -> Array:
    def objective(gamma: Array) -> tuple[float, Array]:
        done = exact.run(plan, aggregation.mean(gamma))
        expected = done.marginals()[aggregation.cells] * aggregation.finite_logs
        return done.log_partition, aggregation.changes @ aggregation.layout.per_table(
            expected
        )

    gamma = _uniform(aggregation)
    for _ in range(5):
        gamma = _least_on_simplex(objective, gamma)
        gradient = objective(gamma)[1]
        if (gap := gradient[gamma > 0].max() - gradient.min()) < _TOLERANCE:
            return gamma
    raise ConvergenceError(
        f"The minimax divergences still differ by {gap:.2g}. Give gamma yourself."
    )


def sampled_minimax(
    aggregation: Aggregation, draw: Callable[[Array, int], Array]
) -> Array:
    """Minimise on reweighted draws, and draw again, until the weights hardly change the distribution."""
    gamma, terms = _uniform(aggregation), aggregation.layout
    logs = terms.split(aggregation.finite_logs)
    for _ in range(_ROUNDS):
        rows = draw(gamma, _ROWS)
        scores = np.array([
            Layout(terms.cards, [terms.scopes[t] for t in change.indices]).total(
                np.concatenate([[], *(sign * logs[t] for t, sign in zip(change.indices, change.data))]), rows
            )
            for change in (aggregation.changes[[i]] for i in range(len(gamma)))
        ])  # fmt: skip
        step = _least_on_simplex(_reweighted(scores, gamma), gamma) - gamma
        if _effective_share(step @ scores) > 0.95:
            return gamma + step
        while _effective_share(step @ scores) < 0.3:
            step /= 2
        gamma = gamma + step
    raise ConvergenceError(
        f"The minimax weights did not settle in {_ROUNDS} rounds of sampling. Give gamma yourself."
    )


def _uniform(aggregation: Aggregation) -> Array:
    return np.full(aggregation.changes.shape[0], 1 / aggregation.changes.shape[0])


def _reweighted(scores: Array, drawn_at: Array) -> Objective:
    def objective(gamma: Array) -> tuple[float, Array]:
        logs = (gamma - drawn_at) @ scores
        return logsumexp(logs), scores @ softmax(logs)

    return objective


def _effective_share(log_weights: Array) -> float:
    return float(1 / (softmax(log_weights) ** 2).sum() / len(log_weights))


def _least_on_simplex(objective: Objective, start: Array) -> Array:
    """Bounds alone suffice, once the objective ignores the scale and a penalty fixes it."""

    def scaled(x: Array) -> tuple[float, Array]:
        total = x.sum() or 1.0
        value, gradient = objective(x / total)
        return value + (x.sum() - 1) ** 2 / 2, (
            gradient - gradient @ x / total
        ) / total + (x.sum() - 1)

    options = {"ftol": 0, "gtol": _TOLERANCE / 100, "maxcor": 30, "maxiter": 1000}
    found = minimize(
        scaled,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * len(start),
        options=options,
    ).x
    return found / found.sum()
