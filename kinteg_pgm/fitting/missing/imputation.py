"""Completing tables by sampling: quickly under latent classes, or under the model."""

from itertools import chain, repeat

import numpy as np

from ...core.runtime import blas_threads
from ...inference.mcmc.mixtures import mixture_of_tables
from ..budget import Budget
from ..losses import exactly
from ..oracles import LogLinear
from ..stochastic.goal import Goal
from ..stochastic.learner import Learner
from ..stochastic.solver import FIRST_ROUNDS
from . import kernels
from .gaps import SampledCompletion
from .records import Completed, Records

Array = np.ndarray

_CLASS_ROUNDS = 4  # each refits the classes to the tables that the last completed
_CLASS_STEPS = 100  # of EM on the tables; the classes move little after these
_LEAST_CLASS_STEPS = 5
_MOST_STATE_STEPS = 10**5  # steps times states, which take a tenth of a second
_MOST_LOOKUPS = 5 * 10**7  # draws times tables, which take about as long
_DRAWS_PER_RECORD = 32  # so that chance adds 2% at most to the sampling error
_ENOUGH_DRAWS = 10**5  # for all records: no tolerance asks for a larger sample

_ROUND = 300
_ROUND_OVERHEAD = 100  # steps' worth of scouting and measuring
_SETTLED = 0.1  # of the tolerance: how far a round may still move the tables
_NEAR = 0.35  # of the tolerance: how far the model may be from them
# Where the likelihood is flat, the tables never settle but wander. Two rounds' moves
# then have a cosine near 0, and one near 1 while the tables are heading somewhere.
_HEADING = 0.3
_MOST_PERIOD = 5  # steps between two E-steps, so that the shortest round has eight
_FLOOR = 1e-3  # of the first tables, spread over all cells that a record could be in


def under_classes(records: Records) -> tuple[Array, Array]:
    """Tables completed under a mixture of independent classes, and filled rows.

    The draws have a fixed seed, so equal records give equal tables.
    """
    layout = records.tables
    singles = layout.singles()
    rng = np.random.default_rng(0)
    copies = _copies(records)
    weights = (records.weights / copies).repeat(copies)
    others = records.other_counts
    # Only states that some record has are drawn, but for variables that none has.
    drawn = records.shown_states()
    drawn |= ~singles.per_cell(singles.per_table(drawn, np.logical_or))
    steps = max(
        _LEAST_CLASS_STEPS, min(_CLASS_STEPS, _MOST_STATE_STEPS // singles.size)
    )
    tables = layout.normalised(records.counts)
    for _ in range(_CLASS_ROUNDS):
        classes = mixture_of_tables(layout, tables, rng, steps)
        shares = np.array([singles.normalised(own * drawn) for own in classes.shares.T])
        logs = np.log(np.vstack([classes.shares, classes.weights]))
        rows = np.ascontiguousarray(records.rows.T.repeat(copies, axis=0))
        kernels.fill_from_classes(layout.arrays[0], shares, logs, rows, rng)
        tables = layout.normalised(others + layout.tally(rows.T, weights))
    return tables, rows[np.cumsum(copies) - 1].T


def _copies(records: Records) -> Array:
    """How often to fill each row. One that weighs under 1 is still a record."""
    weights = records.weights
    per_weight = _DRAWS_PER_RECORD * max(1.0, len(weights) / weights.sum())
    draws = min(_ENOUGH_DRAWS, _MOST_LOOKUPS / len(records.tables))
    per_weight = min(per_weight, draws / records.total)
    return np.ceil(per_weight * weights).astype(int)


class _Imputing(Goal):
    """Targets that follow the model, as it fills the gaps anew every few steps."""

    def __init__(
        self,
        model: LogLinear,
        records: Records,
        completion: SampledCompletion,
        tables: Array,
    ) -> None:
        super().__init__(exactly(tables, tables > 0), 0.0)
        self.period = 1
        self._sum = np.zeros(len(tables))
        self._updates = 0
        self._model = model
        self._counts = records.counts
        self._total = records.total
        self._completion = completion
        self._steps = 0

    def moved(self, theta: Array, step: Array) -> Array:
        theta = super().moved(theta, step)
        self._steps += 1
        if self._steps % self.period == 0:
            expected = self._completion(self._model.values(theta))[self._model.cells]
            tables = (self._counts + expected) / self._total
            self._conjugate = self._conjugate._replace(targets=tables)
            self._sum += tables
            self._updates += 1
        return theta

    def mean_tables(self) -> Array:
        """The mean of the targets since the last call."""
        mean = self._sum / self._updates
        self._sum = np.zeros(len(mean))
        self._updates = 0
        return mean


def under_model(
    records: Records,
    model: LogLinear,
    allowed: Array,
    tol: float,
    budget: Budget,
    rng: np.random.Generator,
    n_jobs: int,
) -> Completed:
    """Stochastic approximation to the likelihood's optimum (Younes 1989).

    One set of chains follows the model, and another the missing values.
    """
    layout = records.tables
    guess, filled = under_classes(records)
    guess = layout.normalised(guess + _FLOOR * layout.normalised(1.0 * allowed))
    completion = SampledCompletion(model.layout, records, filled, rng)
    goal = _Imputing(model, records, completion, guess)
    with blas_threads(1):
        learner = Learner(model, goal, guess, rng, n_jobs, is_reachable=True)
        period = completion.seconds / learner.step_seconds
        goal.period = int(np.clip(period, 1, _MOST_PERIOD))
        step_seconds = learner.step_seconds + completion.seconds / goal.period
        rounds = [guess]
        for steps in chain(FIRST_ROUNDS, repeat(_ROUND)):
            learner.learn(steps)
            budget.seconds -= (steps + _ROUND_OVERHEAD) * step_seconds
            tables = goal.mean_tables()
            rounds = [*rounds[-2:], tables]
            missed = float(np.abs(tables - learner.marginals).max())
            budget.record(missed, missed)
            is_late = learner.rounds > len(FIRST_ROUNDS)
            settled = is_late and missed <= _NEAR * tol and _has_settled(rounds, tol)
            if settled or not budget.left:
                break
    return Completed(tables, settled, learner.theta)


def _has_settled(rounds: list[Array], tol: float) -> bool:
    """Whether the tables of the last three rounds have stopped, or only wander."""
    earlier, later = np.diff(rounds, axis=0)
    if np.abs(later).max() <= _SETTLED * tol:
        return True
    lengths = np.linalg.norm(earlier) * np.linalg.norm(later)
    return bool(earlier @ later < _HEADING * lengths)
