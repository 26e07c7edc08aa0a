"""The weights of the true barycenter (JB, Proposition 1).

They are those with the least normalising constant c(gamma). log c is convex, and its
gradient is the expectation of each log Q^i, up to a term that all families share.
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
"""The value and the gradient at some weights."""

_TOLERANCE = 1e-6  # in nats, between the divergences that should be equal
_RESTARTS = 5  # L-BFGS-B can stop early at a bound, and gets on with a fresh memory
_LBFGS_OPTIONS = {
    "ftol": 0,  # only the gradient says how far the divergences differ
    "gtol": _TOLERANCE / 100,
    "maxcor": 30,  # a long memory is cheap beside a pass
    "maxiter": 1000,
}

_ROUNDS = 30  # of sampling; each may move the weights as far as its draws can see
_ROWS = 20_000  # in a round, so that thousands still count after reweighting
# The effective share of the draws, once they are reweighted to the new weights:
_SETTLED_SHARE = 0.95  # above this, new draws would be much the same
_TRUSTED_SHARE = 0.3  # below this, too few draws count to trust the step


def exact_minimax(aggregation: Aggregation, plan: exact.Plan) -> Array:
    """The minimax weights, from exact passes over `plan`."""

    def objective(gamma: Array) -> tuple[float, Array]:
        done = exact.run(plan, aggregation.mean(gamma))
        by_cell = done.marginals()[aggregation.cells] * aggregation.finite_logs
        expected_logs = aggregation.layout.per_table(by_cell)
        return done.log_partition, aggregation.changes @ expected_logs

    gamma = _uniform(aggregation)
    for _ in range(_RESTARTS):
        gamma = _least_on_simplex(objective, gamma)
        _, gradient = objective(gamma)
        # At the optimum, every family with some weight has the least gradient.
        gap = gradient[gamma > 0].max() - gradient.min()
        if gap < _TOLERANCE:
            return gamma
    raise ConvergenceError(
        f"The minimax divergences still differ by {gap:.2g}. Give gamma yourself."
    )


def sampled_minimax(
    aggregation: Aggregation, draw: Callable[[Array, int], Array]
) -> Array:
    """The minimax weights, from `draw(gamma, size)`, which samples a barycenter.

    It minimises on reweighted draws, and draws again, until a step hardly changes
    the distribution.
    """
    gamma = _uniform(aggregation)
    for _ in range(_ROUNDS):
        scores = _scores(aggregation, draw(gamma, _ROWS))
        step = _least_on_simplex(_reweighted(scores, gamma), gamma) - gamma
        if _effective_share(step @ scores) > _SETTLED_SHARE:
            return gamma + step
        while _effective_share(step @ scores) < _TRUSTED_SHARE:
            step /= 2
        gamma = gamma + step
    raise ConvergenceError(
        f"The minimax weights did not settle in {_ROUNDS} rounds of sampling. "
        "Give gamma yourself."
    )


def _uniform(aggregation: Aggregation) -> Array:
    families = aggregation.changes.shape[0]
    return np.full(families, 1 / families)


def _scores(aggregation: Aggregation, rows: Array) -> Array:
    """log Q^i less the common product's logarithm, as [family, row]."""
    terms = aggregation.layout
    logs = terms.split(aggregation.finite_logs)
    scores = np.zeros((aggregation.changes.shape[0], rows.shape[1]))
    for i in range(len(scores)):
        changes = aggregation.changes[[i]]
        if changes.nnz:
            layout = Layout(terms.cards, [terms.scopes[t] for t in changes.indices])
            signed = [sign * logs[t] for t, sign in zip(changes.indices, changes.data)]
            scores[i] = layout.total(np.concatenate(signed), rows)
    return scores


def _reweighted(scores: Array, drawn_at: Array) -> Objective:
    """log c, up to a constant, by importance sampling from the draws at hand."""

    def objective(gamma: Array) -> tuple[float, Array]:
        log_weights = (gamma - drawn_at) @ scores
        return logsumexp(log_weights), scores @ softmax(log_weights)

    return objective


def _effective_share(log_weights: Array) -> float:
    """Kish's effective sample size, as a share of the draws."""
    effective_size = 1 / (softmax(log_weights) ** 2).sum()
    return float(effective_size / len(log_weights))


def _least_on_simplex(objective: Objective, start: Array) -> Array:
    """The weights, at least 0 and of sum 1, with the least objective.

    Bounds alone suffice once the objective ignores the scale and a penalty fixes it.
    """

    def penalised(x: Array) -> tuple[float, Array]:
        total = x.sum() or 1.0
        value, gradient = objective(x / total)
        gradient_in_x = (gradient - gradient @ x / total) / total
        excess = x.sum() - 1
        return value + excess**2 / 2, gradient_in_x + excess

    found = minimize(
        penalised,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(0, None)] * len(start),
        options=dict(_LBFGS_OPTIONS),
    )
    return found.x / found.x.sum()
