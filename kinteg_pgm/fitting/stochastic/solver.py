"""The stochastic solver. It learns on its own chains, and is judged on fresh ones."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from ...core.errors import ConvergenceError
from ...core.layout import Scope
from ...core.runtime import blas_threads
from ...core.zeros import FOUND, Zeros
from ...inference.mcmc import Run, Scheme, Settings
from ...inference.mcmc.switches import RARE_JUMPS
from ..budget import Budget
from ..fit import Fit
from ..oracles import LogLinear
from ..problem import Problem, Targets
from ..solver import reconciled
from .check import Check
from .clusters import reconcile_within, stuck_clusters
from .goal import Goal
from .learner import Learner
from .tolerance import Tolerance

Array = np.ndarray

SECONDS = 600.0  # of one core, by the fixed prices

FIRST_ROUNDS = (40, 40, 80, 160)  # steps: short while the modes still change
_FAR = 6  # an error so many times the noise needs more steps, and not more sweeps
_FAR_ROUND = 120  # steps: short for the same reason
_ROUND = 200  # later rounds grow by the sweeps in each step
_PATIENCE = 3  # rounds without progress
_PROGRESS = 0.9  # of the least distance so far
_MARGIN = 0.5  # of the tolerance; the check's confidence interval takes the rest
_NARROW = 1.25  # margins of noise, which half a round more brings within one
_NEAR = 2.0  # tolerances; further off, a round need not be precise
_OVERSHOOT = 1.3  # of the sweeps that seem needed, so that one more round is enough
_MOST_GROWTH = 10  # of the sweeps: a short round says too little about a longer one
_POLISH_SECONDS = 8.0  # a fit that has cost less goes on, as nobody would mind
_POLISHED = 1e-5  # nats; conditionals on evidence of 0.001 are then within about 0.02

_MOST_LINEARISATIONS = 6  # each costs a whole fit
_CLUSTER_SECONDS = 4.0  # for each cluster in a reconciliation
_CHANCE = 4  # standard errors: a conflict that the tables' own sampling explains
_MOST_CHECKS = 8
_MOST_UNMIXED = 3  # fresh runs in a row that fail to mix
_TRIAL_SECONDS = 5.0  # for a run that only has to show whether chains mix
_CHECK_SECONDS = 30.0
_CHECK_STEPS = 800  # a check may cost as much as these, if that is more
_SUSPECTS = 16  # draws of each fresh chain, among which traps are sought
_EMPTY_SHARE = 1e-6  # for a relaxed zero that must not be empty: inside any tolerance
_TOWARDS_TARGETS = 0.05  # keeps every filled cell of a restart's targets above 0


class StochasticSolver:
    """Fits one loss, within one budget."""

    def __init__(
        self,
        model: LogLinear,
        tolerance: Tolerance,
        budget: Budget,
        rng: np.random.Generator,
        n_jobs: int,
    ) -> None:
        self._model = model
        self._tables = model.tables
        self._tolerance = tolerance
        self._tol = tolerance.tol
        self._budget = budget
        self._rng = rng
        self._n_jobs = n_jobs
        self._unmixed = 0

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
                    return self._finish(learner)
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
            learner = self._learner(
                targets, marginals, is_reachable=True, prior_weight=prior_weight
            )
            self._approach(learner)
            change = learner.marginals - marginals
            is_settled = (np.abs(change) < self._tolerance.of(marginals)).all()
            if is_settled or not problem.has_conditionals:
                break
            marginals = marginals + (1 - _TOWARDS_TARGETS) * change
        return learner

    def _reach(self, problem: Problem, marginals: Array, agreed: bool) -> Fit:
        """Fit to tables that agree, and tighten them if they turn out impossible."""
        targets = self._with_a_state(problem, marginals)
        is_reachable = agreed or problem.as_stated() is not None
        learner = self._learner(targets, marginals, is_reachable)
        clusters: list[Scope] = []
        while not self._approach(learner) and self._budget.left:
            # Pushing on towards impossible targets would grow spurious modes.
            gap = marginals - learner.marginals
            by_chance = _CHANCE * self._tolerance._replace(tol=1).of(marginals)
            is_small = (np.abs(gap) <= np.maximum(by_chance, self._tol)).all()
            if is_small and not agreed:
                # What the chains reached is possible, and near enough.
                reached = learner.marginals + _TOWARDS_TARGETS * gap
                learner = self._learner(problem.at(reached), reached, is_reachable=True)
                self._approach(learner)
                break
            errors, _ = learner.distances(self._tolerance)
            errors = learner.goal.table_errors(self._tables, errors)
            tighter = self._tighter(problem, marginals, errors, clusters)
            if tighter is None:
                break
            agreed = False
            marginals = tighter
            targets = self._with_a_state(problem, marginals)
            learner = self._learner(targets, marginals, is_reachable=False)
        return self._finish(learner)

    def _learner(
        self,
        targets: Targets,
        guess: Array,
        is_reachable: bool,
        prior_weight: float = 0.0,
    ) -> Learner:
        model = self._model.tilted(targets.offsets)
        goal = Goal(targets.loss, prior_weight)
        return Learner(model, goal, guess, self._rng, self._n_jobs, is_reachable)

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
        stuck = stuck_clusters(self._tables, errors, _MARGIN)
        new = [cluster for cluster in stuck if cluster not in clusters]
        if not new:
            return None
        clusters += new
        self._budget.seconds -= _CLUSTER_SECONDS * len(clusters)
        solve = partial(reconcile_within, self._model, clusters)
        tighter = problem.optimum(solve, self._tol**2)
        if tighter is None:
            return None
        moves = np.abs(tighter - marginals) / self._tolerance.of(marginals)
        return tighter if moves.max() > _MARGIN / 2 else None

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
        """Learn until its own chains are well within tolerance, or progress stops."""
        least = np.full(2, np.inf)
        waited = 0
        is_far = False
        while waited < _PATIENCE and self._budget.left:
            is_early = learner.rounds < len(FIRST_ROUNDS)
            later = _FAR_ROUND if is_far else _ROUND
            self._learn(learner, FIRST_ROUNDS[learner.rounds] if is_early else later)
            errors, noises = learner.distances(self._tolerance)
            distances = np.maximum(errors, noises)
            if distances.max() <= _MARGIN:
                return True

            # A cell that is on its way from nothing shows no progress until it arrives.
            measures = np.array([distances.max(), np.mean(distances**2)])
            has_progressed = is_early or (measures < _PROGRESS * least).any()
            waited = 0 if has_progressed else waited + 1
            least = measures if is_early else np.minimum(least, measures)
            is_far = has_progressed and errors.max() > _FAR * max(noises.max(), _MARGIN)
            if learner.rounds >= len(FIRST_ROUNDS) and not is_far:
                # Less noise is of no use while the error is so much larger.
                noise = noises.max() * (_NEAR / max(errors.max(), _NEAR))
                if self._is_hopeless(learner, noise):
                    self._budget.seconds = 0
                learner.settle(errors.max(), noises.max())
                learner.sweeps = _sweeps_for(learner, noise, 2 if waited else 1)
        return False

    def _is_hopeless(self, learner: Learner, noise: float) -> bool:
        """Whether the fit is going to fail, which is best said early."""
        if learner.chains.acceptance < RARE_JUMPS:
            run = self._fresh_run(learner, _TRIAL_SECONDS)
            with suppress(ConvergenceError):
                run.sample(1)
            self._heed(run, learner)
        seconds = _ROUND * learner.step_seconds * (noise / _MARGIN) ** 2
        is_too_dear = learner.rounds > len(FIRST_ROUNDS) + 1 and seconds > 2 * SECONDS
        return is_too_dear or self._unmixed >= _MOST_UNMIXED

    def _polish(self, learner: Learner) -> None:
        """Learn on while that is cheap, for evidence that is rarer than any cell."""
        while self._budget.left:
            errors, noise = learner.distances(self._tolerance.polished)
            sweeps = _sweeps_for(learner, noise.max(), 1)
            seconds = _ROUND * learner.step_seconds * sweeps / learner.sweeps
            is_done = max(errors.max(), noise.max()) <= _MARGIN
            is_done &= not self._tolerance.aim or learner.remaining_gain <= _POLISHED
            if is_done or learner.spent + seconds > _POLISH_SECONDS:
                return
            learner.settle(errors.max(), noise.max())
            learner.sweeps = sweeps
            self._learn(learner, _ROUND)

    def _learn(self, learner: Learner, steps: int) -> None:
        spent = learner.spent
        learner.learn(steps, is_late=steps == _ROUND)
        if steps == _ROUND and self._is_narrow_miss(learner):
            learner.extend(_ROUND // 2)
        self._budget.seconds -= learner.spent - spent
        largest = float(learner.goal.errors(learner.theta, learner.marginals).max())
        self._budget.record(largest, largest)

    def _is_narrow_miss(self, learner: Learner) -> bool:
        """Whether a few more steps will do. Further off, steps need more sweeps."""
        errors, noises = learner.distances(self._tolerance)
        is_narrow = errors.max() <= _MARGIN < noises.max() <= _NARROW * _MARGIN
        return learner.is_settled and is_narrow

    def _finish(self, learner: Learner) -> Fit:
        """Check on fresh chains, and learn on until they agree."""
        self._polish(learner)
        check = Check(self._tolerance)
        for _ in range(_MOST_CHECKS):
            seconds = _TRIAL_SECONDS
            if self._budget.left:
                seconds = max(_CHECK_SECONDS, _CHECK_STEPS * learner.step_seconds)
            run = self._fresh_run(learner, 2 * seconds)
            fit = check(run, learner, seconds)
            self._heed(run, learner)
            if fit.converged or self._unmixed >= _MOST_UNMIXED or not self._budget.left:
                break
            if learner.distances(self._tolerance)[0].max() > 1:
                break  # even its own chains are stuck short of the tables
            learner.sweeps *= 2
            self._approach(learner)
        return fit

    def _fresh_run(self, learner: Learner, seconds: float) -> Run:
        """Chains as a user would run them."""
        settings = Settings(n_jobs=self._n_jobs, show_progress=False, seconds=seconds)
        mixture = learner.chains.mixture
        return Run(learner.potential, self._rng, settings, Scheme(), mixture)

    def _heed(self, run: Run, learner: Learner) -> None:
        """Pay for a fresh run, and show the learner where its chains have been."""
        self._budget.seconds -= run.spent
        self._unmixed = 0 if run.record.mixed else self._unmixed + 1
        draws = run.record.draws
        thin = math.ceil(len(draws) / _SUSPECTS)
        learner.chains.suspect(np.hstack(list(draws[::thin])))


def _sweeps_for(learner: Learner, noise: float, least_growth: float) -> int:
    """Those in each step that should bring the last round's noise within the margin."""
    growth = np.clip(_OVERSHOOT * (noise / _MARGIN) ** 2, least_growth, _MOST_GROWTH)
    return math.ceil(learner.sweeps * growth)
