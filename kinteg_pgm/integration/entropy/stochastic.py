"""Minimum relative entropy beyond exact reach. The fit is judged only on fresh chains."""

from contextlib import suppress

import numpy as np
from threadpoolctl import threadpool_limits

from ...core.errors import ConvergenceError
from ...core.layout import Scope
from ...core.zeros import FOUND, Zeros
from ...inference.mcmc import Run, Scheme, Settings
from .clusters import reconcile_within, stuck_clusters
from .learner import Learner
from .problem import Budget, Family, Fit, Targets
from .reconcile import local_targets

Array = np.ndarray

_SECONDS = 400.0  # of one core, by the fixed prices
_FIRST_ROUNDS, _ROUND = (40, 40, 80, 160), 300
_PATIENCE = 3  # rounds without a new best
_MOST_CHECKS, _MOST_UNMIXED = (
    8,
    3,
)  # on fresh chains, and those of them in which the chains fail to mix
_CHECK_SECONDS = 30.0
# Shares of the tolerance to aim at in the fit and in its check, so that a user's noisy sample is within it too.
_OWN_MARGIN, _FRESH_MARGIN = 0.35, 0.5


def fit_by_sampling(
    family: Family, given: Array, weights: Array, allowed: Array, tol: float,
    budget: Budget, rng: np.random.Generator, n_jobs: int,
) -> Fit:  # fmt: skip
    if (targets := local_targets(family.regions, given, weights, allowed)) is None:
        raise ConvergenceError(
            "The tables' shared margins could not be reconciled. Smooth them, or even out the weights."
        )
    budget.seconds, clusters = _SECONDS, list[Scope]()
    aim = targets = _reachable(family, targets, allowed)
    with threadpool_limits(
        1
    ):  # the chains fill the cores, and sums must not depend on their number
        learner = Learner(family, aim, rng, n_jobs)
        while not _approach(learner, tol, budget) and budget.left and aim is targets:
            # Perhaps no joint distribution has these targets. Pushing on towards them would grow spurious modes.
            errors = family.tables.per_table(
                np.abs(learner.marginals - targets.values), np.maximum
            )
            new = [
                c
                for c in stuck_clusters(family.tables, errors, _OWN_MARGIN * tol)
                if c not in clusters
            ]
            clusters, worthwhile = (
                clusters + new,
                new and (not clusters or errors.max() > tol),
            )
            tighter = (
                reconcile_within(family, clusters, given, weights, allowed)
                if worthwhile
                else None
            )
            if tighter and np.abs(tighter[0].values - targets.values).max() > tol / 10:
                aim = targets = _reachable(family, tighter[0], allowed)
            elif (
                targets.values is not given and errors.max() <= tol
            ):  # what the chains reached is possible, and near
                aim = Targets(
                    0.95 * learner.marginals + 0.05 * targets.values, targets.pinned
                )
            else:
                break
            learner = Learner(family, aim, rng, n_jobs)
        return _finish(learner, targets, tol, budget, rng, n_jobs)


def _approach(learner: Learner, tol: float, budget: Budget) -> bool:
    """Learn until the fit's own chains are well within the tolerance. False if progress stops first."""
    least, waited = np.inf, 0
    while waited < _PATIENCE:
        steps = (
            _FIRST_ROUNDS[learner.rounds]
            if learner.rounds < len(_FIRST_ROUNDS)
            else _ROUND
        )
        learner.learn(steps)
        budget.seconds -= (steps + 100) * learner.step_seconds
        own = max(
            _distances(
                learner.family, learner.targets, learner.marginals, learner.noise
            )
        )
        budget.record(learner.targets.miss(learner.marginals).largest, own)
        if own <= _OWN_MARGIN * tol or not budget.left:
            return own <= _OWN_MARGIN * tol
        least, waited = (
            (own, 0) if own < 0.9 * least or steps < _ROUND else (least, waited + 1)
        )
    return False


def _finish(
    learner: Learner,
    targets: Targets,
    tol: float,
    budget: Budget,
    rng: np.random.Generator,
    n_jobs: int,
) -> Fit:
    """Check on fresh chains, and learn on until they agree."""
    near_misses = unmixed = 0
    for _ in range(_MOST_CHECKS):
        fit, settled = _check(learner, targets, tol, budget, rng, n_jobs)
        near_misses, unmixed = near_misses + fit.converged, unmixed + (not fit.mixed)
        if (
            settled
            or (fit.converged and near_misses > 1)
            or unmixed == _MOST_UNMIXED
            or not budget.left
        ):
            break
        learner.pace = max(
            learner.pace / 2, 0.25
        )  # a theta that swings widely has an average with other marginals
        _approach(learner, tol, budget)
    return fit


def _reachable(family: Family, targets: Targets, allowed: Array) -> Targets:
    """Relaxed zeros that reconciling left empty stay empty, unless together they leave no state at all."""
    empty = allowed & (targets.values == 0)
    legal = family.legal(targets.values > 0)
    if (
        not empty.any()
        or Zeros(family.layout, legal).solve(np.random.default_rng(0))[0] == FOUND
    ):
        return targets
    return Targets(
        family.tables.normalised(targets.values + 1e-4 * empty), targets.pinned | empty
    )


def _distances(
    family: Family, targets: Targets, marginals: Array, noise: Array
) -> tuple[float, float]:
    """The largest cell error, and half the largest total variation of a table beyond its noise."""
    errors, tables = (
        np.abs(marginals - targets.values) * (targets.pinned | (targets.values == 0)),
        family.tables,
    )
    variation = (
        np.sqrt(
            np.maximum(tables.per_table(errors) ** 2 - tables.per_table(noise) ** 2, 0)
        )
        / 2
    )
    return float(errors.max()), float(variation.max() / 2)


def _check(
    learner: Learner,
    targets: Targets,
    tol: float,
    budget: Budget,
    rng: np.random.Generator,
    n_jobs: int,
) -> tuple[Fit, bool]:
    """The fit as fresh chains see it, just as a user's would, and whether it is well within the tolerance."""
    family, scopes = learner.family, learner.family.tables.scopes
    settings = Settings(
        n_jobs=n_jobs,
        show_progress=False,
        seconds=max(_CHECK_SECONDS, 3000 * learner.step_seconds),
    )
    run = Run(family.potential(learner.theta), rng, settings, Scheme(), learner.mixture)
    # Noise adds to a table's total variation, so large tables need more draws.
    roughness = family.tables.per_table(np.sqrt(learner.targets.values)).max()
    with suppress(ConvergenceError):
        run.estimate(scopes, tol / 14, least_draws=(0.4 * roughness / tol) ** 2)
    record, budget.seconds = run.record, budget.seconds - run.spent
    learner.suspect(record.draws[-1])
    if not record.mixed:
        drawn = np.hstack(list(record.draws))
        marginals = family.tables.tally(drawn) / drawn.shape[1]
        return Fit(
            learner.theta,
            marginals,
            False,
            np.full(len(marginals), np.nan),
            learner.mixture,
        ), False
    summary = record.summary
    marginals, errors = (
        np.concatenate(record.estimates(scopes, s))
        for s in (summary.mean, summary.standard_error)
    )
    cell, variation = _distances(
        family, targets, marginals, 0.8 * errors
    )  # the mean size of a normal error
    fit = Fit(
        learner.theta, marginals, max(cell, variation) <= tol, errors, learner.mixture
    )
    return fit, cell <= _FRESH_MARGIN * tol and variation <= 0.9 * tol
