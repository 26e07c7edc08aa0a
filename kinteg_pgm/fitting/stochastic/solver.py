"""The stochastic solver. It learns on its own chains, and is judged on fresh ones."""

from contextlib import suppress

import numpy as np

from ...core.errors import ConvergenceError
from ...core.layout import Scope
from ...core.runtime import blas_threads
from ...core.zeros import FOUND, Zeros
from ...inference.mcmc import Run, Scheme, Settings
from ..budget import Budget
from ..consistency import Consistency
from ..fit import Fit
from ..losses import Loss, exactly, miss
from ..oracles import LogLinear
from ..reconcile import agree, reconcile
from .clusters import reconcile_within, stuck_clusters
from .learner import Learner

Array = np.ndarray

SECONDS = 400.0  # of one core, by the fixed prices
_FIRST_ROUNDS = (40, 40, 80, 160)  # steps: short while the modes still change
_ROUND = 300
_ROUND_OVERHEAD = 100  # steps' worth of scouting and measuring
_PATIENCE = 3  # rounds without progress
_PROGRESS = 0.9  # of the least distance so far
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

    def solve(self, loss: Loss) -> Fit:
        # The chains fill the cores, and sums must not depend on their number.
        with blas_threads(1):
            agreed = agree(self._model.regions, loss.targets)
            targets = (
                exactly(loss.targets, loss.filled) if agreed else self._local(loss)
            )
            learner = self._learner(targets)
            clusters: list[Scope] = []
            while not self._approach(learner) and self._budget.left:
                # Perhaps no joint distribution has these targets. Pushing on towards
                # them would grow spurious modes.
                errors = np.abs(learner.marginals - targets.targets)
                errors = self._tables.per_table(errors, np.maximum)
                tighter = self._tighter(loss, targets, errors, clusters)
                if tighter is None:
                    if not agreed and errors.max() <= self._tol:
                        learner = self._restarted(learner)
                    break
                agreed = False
                targets = tighter
                learner = self._learner(targets)
            return self._finish(learner, targets)

    def _learner(self, targets: Loss) -> Learner:
        return Learner(self._model, targets, self._rng, self._n_jobs)

    def _local(self, loss: Loss) -> Loss:
        targets = reconcile(Consistency(self._model.regions), self._tables, loss)
        if targets is None:
            raise ConvergenceError(
                "The tables' shared margins could not be reconciled. Smooth them, or "
                "even out the weights."
            )
        return self._with_a_state(targets, loss)

    def _tighter(
        self, loss: Loss, targets: Loss, errors: Array, clusters: list[Scope]
    ) -> Loss | None:
        """Other targets, if more clusters show these to be impossible."""
        stuck = stuck_clusters(self._tables, errors, _OWN_MARGIN * self._tol)
        new = [cluster for cluster in stuck if cluster not in clusters]
        if not new or errors.max() <= self._tol:
            return None
        clusters += new
        tighter = reconcile_within(self._model, clusters, loss)
        if tighter is None:
            return None
        moved = np.abs(tighter.targets - targets.targets).max()
        return self._with_a_state(tighter, loss) if moved > self._tol / 10 else None

    def _restarted(self, learner: Learner) -> Learner:
        """A new fit to what the chains reached, which is possible and near enough."""
        gap = learner.loss.targets - learner.marginals
        reached = learner.marginals + _TOWARDS_TARGETS * gap
        restarted = self._learner(exactly(reached, learner.loss.filled))
        self._approach(restarted)
        return restarted

    def _with_a_state(self, targets: Loss, loss: Loss) -> Loss:
        """Relaxed zeros that were left empty stay so, unless that leaves no state."""
        empty = loss.allowed & ~targets.allowed
        if not empty.any():
            return targets
        zeros = Zeros(self._model.layout, self._model.legal(targets.allowed))
        if zeros.solve(np.random.default_rng(0))[0] == FOUND:
            return targets
        opened = self._tables.normalised(targets.targets + _EMPTY_SHARE * empty)
        return exactly(opened, targets.filled | empty)

    def _approach(self, learner: Learner) -> bool:
        """Learn until its own chains are well within `tol`, or progress stops."""
        least = np.inf
        waited = 0
        while waited < _PATIENCE:
            early = learner.rounds < len(_FIRST_ROUNDS)
            steps = _FIRST_ROUNDS[learner.rounds] if early else _ROUND
            learner.learn(steps)
            self._budget.seconds -= (steps + _ROUND_OVERHEAD) * learner.step_seconds
            loss = learner.loss
            distance = max(self._distances(loss, learner.marginals, learner.noise))
            largest = miss(learner.marginals, loss.targets, loss.filled).largest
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

    def _finish(self, learner: Learner, targets: Loss) -> Fit:
        """Check on fresh chains, and learn on until they agree."""
        passes = 0
        unmixed = 0
        for _ in range(_MOST_CHECKS):
            fit, is_clear = self._check(learner, targets)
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

    def _check(self, learner: Learner, targets: Loss) -> tuple[Fit, bool]:
        """The fit as a user's chains would see it, and whether it clearly passes."""
        tables = self._tables
        tol = self._tol
        potential = self._model.potential(learner.theta)
        seconds = max(_CHECK_SECONDS, _CHECK_STEPS * learner.step_seconds)
        settings = Settings(n_jobs=self._n_jobs, show_progress=False, seconds=seconds)
        run = Run(potential, self._rng, settings, Scheme(), learner.mixture)
        # Noise adds to a table's total variation, so large tables need more draws.
        roughness = tables.per_table(np.sqrt(learner.loss.targets)).max()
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
        cell, variation = self._distances(targets, marginals, _MEAN_ERROR * errors)
        converged = max(cell, variation) <= tol
        fit = Fit(potential, marginals, converged, errors, learner.mixture)
        is_clear = cell <= _FRESH_MARGIN * tol
        return fit, is_clear and variation <= _FRESH_VARIATION_MARGIN * tol

    def _distances(
        self, targets: Loss, marginals: Array, noise: Array
    ) -> tuple[float, float]:
        """The largest cell error, and half the largest total variation beyond noise."""
        judged = targets.filled | ~targets.allowed
        errors = np.abs(marginals - targets.targets) * judged
        squares = (
            self._tables.per_table(errors) ** 2 - self._tables.per_table(noise) ** 2
        )
        variation = np.sqrt(np.maximum(squares, 0)) / 2
        return float(errors.max()), float(variation.max() / 2)
