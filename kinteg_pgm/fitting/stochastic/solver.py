"""The stochastic solver. It learns on its own chains, and is judged on fresh ones."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from ...core.errors import ConvergenceError
from ...core.layout import Scope
from ...core.runtime import blas_threads
from ...core.zeros import FOUND, Zeros
from ...inference.mcmc import Run, Scheme, Settings
from ..budget import Budget
from ..fit import Fit
from ..oracles import LogLinear
from ..problem import Problem, Targets
from ..solver import reconciled
from .clusters import reconcile_within, stuck_clusters
from .goal import Goal
from .learner import Learner

Array = np.ndarray

SECONDS = 400.0  # of one core, by the fixed prices
_FIRST_ROUNDS = (40, 40, 80, 160)  # steps: short while the modes still change
_ROUND = 300
_ROUND_OVERHEAD = 100  # steps' worth of scouting and measuring
_PATIENCE = 3  # rounds without progress
_PROGRESS = 0.9  # of the least distance so far
_MOST_LINEARISATIONS = 6  # each costs a whole fit
_MOST_CHECKS = 8
_MOST_UNMIXED = 3  # checks in which the fresh chains fail to mix
_CHECK_SECONDS = 30.0
_CHECK_STEPS = 3000  # a check may cost as much as these, if that is more
_LEAST_PACE = 0.25
_EMPTY_SHARE = (
    1e-4  # for a relaxed zero that must not be empty: far inside the tolerance
)
_TOWARDS_TARGETS = 0.05  # keeps every filled cell of a restart's targets above 0

# Shares of the tolerance. A fit aims well inside it, so that a user's own noisy sample
# is within it too.
_OWN_MARGIN = 0.35
_FRESH_MARGIN = 0.5
_FRESH_VARIATION_MARGIN = 0.9
_CHECK_ERROR = 1 / 14  # so that the largest of thousands of errors is a third of it
_CHECK_VARIATION = 0.4
_MEAN_ERROR = 0.8  # the mean size of a normal error, in standard deviations


class StochasticSolver:
    """Fits one loss, within one budget."""

    def __init__(
        self,
        model: LogLinear,
        tol: float,
        budget: Budget,
        rng: np.random.Generator,
        n_jobs: int,
    ) -> None:
        self._model = model
        self._tables = model.tables
        self._tol = tol
        self._budget = budget
        self._rng = rng
        self._n_jobs = n_jobs

    def solve(
        self,
        problem: Problem,
        prior_weight: float = 0.0,
        check_feasible: Callable[[], None] = lambda: None,
    ) -> Fit:
        """`check_feasible` may raise. It is called before any chain runs."""
        check_feasible()
        # The chains fill the cores, and sums must not depend on their number.
        with blas_threads(1):
            agreed = not problem.rows and problem.as_stated() is not None
            marginals = problem.cells.targets if agreed else self._reconciled(problem)
            if prior_weight and not problem.is_hard:
                learner = self._with_weighted_prior(problem, marginals, prior_weight)
                if not problem.has_conditionals:
                    return self._finish(learner, learner.goal)
                # As in the exact solver, the conditionals now go into the prior.
                gap = marginals - learner.marginals
                marginals = learner.marginals + _TOWARDS_TARGETS * gap
            return self._reach(problem, marginals, agreed)

    def _with_weighted_prior(
        self, problem: Problem, marginals: Array, prior_weight: float
    ) -> Learner:
        """Conditionals are linearised again until their conditions have settled."""
        for _ in range(_MOST_LINEARISATIONS):
            targets = Targets(problem.near(marginals))
            learner = self._learner(targets, marginals, prior_weight)
            self._approach(learner)
            change = learner.marginals - marginals
            if not problem.has_conditionals or np.abs(change).max() < self._tol / 3:
                break
            marginals = marginals + (1 - _TOWARDS_TARGETS) * change
        return learner

    def _reach(self, problem: Problem, marginals: Array, agreed: bool) -> Fit:
        """Fit to tables that agree, and tighten them if they turn out impossible."""
        learner = self._learner(self._with_a_state(problem, marginals), marginals)
        goal = learner.goal
        clusters: list[Scope] = []
        while not self._approach(learner) and self._budget.left:
            # Pushing on towards impossible targets would grow spurious modes.
            errors = goal.table_errors(self._tables, learner.theta, learner.marginals)
            tighter = self._tighter(problem, marginals, errors, clusters)
            if tighter is None:
                if not agreed and errors.max() <= self._tol:
                    # What the chains reached is possible, and near enough.
                    gap = marginals - learner.marginals
                    reached = learner.marginals + _TOWARDS_TARGETS * gap
                    learner = self._learner(problem.at(reached), reached)
                    self._approach(learner)
                break
            agreed = False
            marginals = tighter
            learner = self._learner(self._with_a_state(problem, marginals), marginals)
            goal = learner.goal
        return self._finish(learner, goal)

    def _learner(
        self, targets: Targets, guess: Array, prior_weight: float = 0.0
    ) -> Learner:
        model = self._model.tilted(targets.offsets)
        goal = Goal(targets.loss, prior_weight)
        return Learner(model, goal, guess, self._rng, self._n_jobs)

    def _reconciled(self, problem: Problem) -> Array:
        marginals = problem.optimum(partial(reconciled, self._model), self._tol**2)
        if marginals is None:
            raise ConvergenceError(
                "The tables' shared margins could not be reconciled. Smooth them, or "
                "even out the weights."
            )
        return marginals

    def _tighter(
        self, problem: Problem, marginals: Array, errors: Array, clusters: list[Scope]
    ) -> Array | None:
        """Other tables, if more clusters show these to be impossible."""
        stuck = stuck_clusters(self._tables, errors, _OWN_MARGIN * self._tol)
        new = [cluster for cluster in stuck if cluster not in clusters]
        if not new or errors.max() <= self._tol:
            return None
        clusters += new
        solve = partial(reconcile_within, self._model, clusters)
        tighter = problem.optimum(solve, self._tol**2)
        if tighter is None or np.abs(tighter - marginals).max() <= self._tol / 10:
            return None
        return tighter

    def _with_a_state(self, problem: Problem, marginals: Array) -> Targets:
        """Relaxed zeros that were left empty stay so, unless that leaves no state."""
        targets = problem.at(marginals)
        allowed = targets.loss.allowed[: self._tables.size]
        empty = problem.cells.allowed & ~allowed
        if not empty.any():
            return targets
        zeros = Zeros(self._model.layout, self._model.legal(allowed))
        if zeros.solve(np.random.default_rng(0))[0] == FOUND:
            return targets
        opened = self._tables.normalised(marginals + _EMPTY_SHARE * empty)
        loss, offsets = problem.at(opened)
        loss.weights[: len(empty)][empty] = np.inf
        return Targets(loss, offsets)

    def _approach(self, learner: Learner) -> bool:
        """Learn until its own chains are well within `tol`, or progress stops."""
        least = np.inf
        waited = 0
        while waited < _PATIENCE:
            early = learner.rounds < len(_FIRST_ROUNDS)
            steps = _FIRST_ROUNDS[learner.rounds] if early else _ROUND
            learner.learn(steps)
            self._budget.seconds -= (steps + _ROUND_OVERHEAD) * learner.step_seconds
            largest, variation = self._distances(
                learner.goal, learner.theta, learner.marginals, learner.noise
            )
            distance = max(largest, variation)
            self._budget.record(largest, distance)
            if distance <= _OWN_MARGIN * self._tol:
                return True
            if not self._budget.left:
                break
            waited += 1
            if early or distance < _PROGRESS * least:
                least = distance
                waited = 0
        return False

    def _finish(self, learner: Learner, goal: Goal) -> Fit:
        """Check on fresh chains, and learn on until they agree."""
        passes = 0
        unmixed = 0
        for _ in range(_MOST_CHECKS):
            fit, is_clear = self._check(learner, goal)
            passes += fit.converged
            unmixed += not fit.mixed
            # A narrow pass could be luck, so it must happen twice.
            passed = is_clear or (fit.converged and passes > 1)
            if passed or unmixed == _MOST_UNMIXED or not self._budget.left:
                break
            # A theta that swings widely has a mean with other marginals.
            learner.pace = max(learner.pace / 2, _LEAST_PACE)
            self._approach(learner)
        return fit

    def _check(self, learner: Learner, goal: Goal) -> tuple[Fit, bool]:
        """The fit as a user's chains would see it, and whether it clearly passes."""
        tables = self._tables
        tol = self._tol
        potential = learner.potential
        seconds = max(_CHECK_SECONDS, _CHECK_STEPS * learner.step_seconds)
        settings = Settings(n_jobs=self._n_jobs, show_progress=False, seconds=seconds)
        run = Run(potential, self._rng, settings, Scheme(), learner.mixture)
        # Noise adds to a table's total variation, so large tables need more draws.
        roughness = tables.per_table(np.sqrt(learner.marginals)).max()
        draws = (_CHECK_VARIATION * roughness / tol) ** 2
        with suppress(ConvergenceError):
            run.estimate(tables.scopes, _CHECK_ERROR * tol, least_draws=draws)
        record = run.record
        self._budget.seconds -= run.spent
        learner.suspect(record.draws[-1])
        if not record.mixed:
            drawn = np.hstack(list(record.draws))
            marginals = tables.tally(drawn) / drawn.shape[1]
            unknown = np.full(len(marginals), np.nan)
            return Fit(potential, marginals, False, unknown, learner.mixture), False
        marginals, errors = (
            np.concatenate(record.estimates(tables.scopes, flat))
            for flat in (record.summary.mean, record.summary.standard_error)
        )
        cell, variation = self._distances(
            goal, learner.theta, marginals, _MEAN_ERROR * errors
        )
        converged = max(cell, variation) <= tol
        fit = Fit(potential, marginals, converged, errors, learner.mixture)
        is_clear = cell <= _FRESH_MARGIN * tol
        return fit, is_clear and variation <= _FRESH_VARIATION_MARGIN * tol

    def _distances(
        self, goal: Goal, theta: Array, marginals: Array, noise: Array
    ) -> tuple[float, float]:
        """The largest error, and half the largest total variation beyond noise."""
        errors = goal.errors(theta, marginals)
        totals = self._tables.per_table(errors[: self._tables.size])
        squares = totals**2 - self._tables.per_table(noise) ** 2
        variation = np.sqrt(np.maximum(squares, 0)) / 2
        return float(errors.max()), float(variation.max() / 2)
