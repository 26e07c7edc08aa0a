"""Minimum relative entropy beyond exact reach. The fit is judged only on fresh chains."""

import numpy as np
from threadpoolctl import threadpool_limits

from ...errors import ConvergenceError
from ...layout import Layout
from ...mcmc import Mixture, Run, Scheme, Settings
from .learner import Learner
from .problem import Budget, Family, Fit, Targets

Array = np.ndarray

_SECONDS = 400.0  # of one core, by the fixed prices
_FIRST_ROUNDS = (40, 40, 80, 160)
_ROUND = 300
_CHECK_SECONDS = 30.0
_MARGIN = 0.6  # of the tolerance, so that a user's own sample, with its noise, is within it too
_OWN_MARGIN = 0.45
import time


def fit_by_sampling(
    family: Family, targets: Targets, tol: float, budget: Budget, rng: np.random.Generator, n_jobs: int
) -> tuple[Fit, Mixture | None, Array]:
    """The fit, the mixture that makes it mix, and the standard errors of its marginals."""
    budget.seconds = _SECONDS
    t0 = time.time()
    with threadpool_limits(1):  # the chains fill the cores, and sums must not depend on their number
        learner = Learner(family, targets, rng, n_jobs)
        for number in range(10**6):
            steps = _FIRST_ROUNDS[number] if number < len(_FIRST_ROUNDS) else _ROUND
            learner.learn(steps)
            budget.seconds -= (steps + 100) * learner.step_seconds
            own = _distance(family.tables, targets, learner.marginals, learner.noise)
            budget.record(learner.marginals - targets.values, own)
            print(
                f"{time.time() - t0:.1f} left {budget.seconds:.0f} own {own:.4f} max {budget.errors[-1]:.4f}",
                np.round(learner.dbg, 3),
                np.abs(learner.theta[targets.pinned]).max().round(1),
                flush=True,
            )
            if own > _OWN_MARGIN * tol and budget.left:
                continue
            marginals, errors, mixed = _check(learner, tol, budget, rng, n_jobs)
            distance = _distance(family.tables, targets, marginals, 0.8 * errors)  # the mean of a normal's size
            print(f"{time.time() - t0:.1f} FRESH {distance:.4f} {mixed}")
            if (mixed and distance <= _MARGIN * tol) or not budget.left:
                return Fit(learner.theta, marginals, mixed and distance <= tol), learner.mixture, errors


def _distance(tables: Layout, targets: Targets, marginals: Array, noise: Array) -> float:
    """The largest cell error or, if more, half the largest total variation of a table beyond its noise."""
    errors = np.abs(marginals - targets.values) * (targets.pinned | (targets.values == 0))
    variation = np.sqrt(np.maximum(tables.per_table(errors) ** 2 - tables.per_table(noise) ** 2, 0)) / 2
    return float(max(errors.max(), variation.max() / 2))


def _check(
    learner: Learner, tol: float, budget: Budget, rng: np.random.Generator, n_jobs: int
) -> tuple[Array, Array, bool]:
    """The marginals on fresh chains, as a user would get them, their errors, and whether the chains mixed."""
    family, scopes = learner.family, learner.family.tables.scopes
    settings = Settings(n_jobs=n_jobs, show_progress=False, seconds=max(_CHECK_SECONDS, 3000 * learner.step_seconds))
    run = Run(family.potential(learner.theta), rng, settings, Scheme(), learner.mixture)
    # Noise adds to a table's total variation, so large tables need more draws.
    roughness = family.tables.per_table(np.sqrt(learner.targets.values)).max()
    try:
        run.estimate(scopes, tol / 12, independent_draws=(0.4 * roughness / tol) ** 2)
    except ConvergenceError:
        pass
    record = run.record
    print("   ", record.moves, record.sweeps, record.thin, record.summary.worst_r_hat, run.spent)
    learner.suspect(record.draws[-1])
    budget.seconds -= run.spent
    if not record.mixed:
        drawn = np.hstack(list(record.draws))
        marginals = family.tables.tally(drawn) / drawn.shape[1]
        return marginals, np.full(len(marginals), np.nan), False
    summary = record.summary
    return *(
        np.concatenate(record.estimates(scopes, values)) for values in (summary.mean, summary.standard_error)
    ), True
