"""The test that ends a fit: fresh chains must show every cell within its tolerance.

A cell passes if the whole of its confidence interval does, at any look. A wrong fit has
a wrong cell, and passes only if that one does, so the number of cells adds no luck. A
cell's k-th look has the level `LUCK / (k (k + 1))`, and those sum to less than `LUCK`.
"""

import math
from contextlib import suppress

import numpy as np

from ...core.errors import ConvergenceError
from ...inference.mcmc import Run
from ...inference.mcmc.diagnostics import Summary
from ..fit import Fit
from .learner import Learner
from .tolerance import Tolerance

Array = np.ndarray

LUCK = 0.001  # the most chance that a wrong fit passes, over all looks of all checks

# Shares of the tolerance.
_FIRST_WIDTH = 0.65  # of an interval; a wider one would mostly waste its look
_LEAST_WIDTH = 0.25  # learning on is cheaper than narrowing them further
_HOPELESS = 0.65  # an error that such intervals would hardly pass

_GROWTH = 1.25  # of the draws from one look to the next, unless less will do
_MOST_GROWTH = 3.5  # early widths are too wide, and a poor fit is found out early
_MEAN_ERROR = 0.8  # the mean size of a normal error, in standard deviations


class Check:
    """All checks of one fit, which share one chance of a lucky pass."""

    def __init__(self, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._looks: Array = np.zeros(1, int)
        self._passed = False
        self._is_open: Array

    def __call__(self, run: Run, learner: Learner, seconds: float) -> Fit:
        """The learner's fit, as a new run on it sees it in about so many seconds."""

        def needed(summary: Summary) -> float:
            multiple = self._look(summary, learner)
            return multiple if run.spent * multiple <= seconds else 0

        tables = learner.model.tables
        self._is_open = np.ones(len(learner.theta), bool)
        with suppress(ConvergenceError):
            run.estimate(tables.scopes, needed)
        record = run.record
        if not record.mixed:
            drawn = np.hstack(list(record.draws))
            marginals = tables.tally(drawn) / drawn.shape[1]
            errors = np.full(len(marginals), np.nan)
        else:
            cells = record.summary.layout.cells_of(tables)
            marginals = record.summary.mean[cells]
            errors = record.summary.standard_error[cells]
        return Fit(
            learner.potential,
            marginals,
            record.mixed and self._passed,
            errors,
            learner.chains.mixture,
            self._tolerance.of(learner.reference),
            learner.deviations,
        )

    def _look(self, summary: Summary, learner: Learner) -> float:
        """The draws that a verdict needs, as a multiple of these; 0 if there is one."""
        goal = learner.goal
        tables = learner.model.tables
        cells = summary.layout.cells_of(tables)
        marginals = summary.mean[cells]
        allowed = self._tolerance.of(learner.reference, goal.loss.statistics)
        errors = goal.errors(learner.theta, marginals)
        noise = goal.noise(summary, cells, learner.reference)

        widths = _quantiles(self._looks, summary.counts.chains) * noise / allowed
        is_seen = self._is_open & (widths <= _FIRST_WIDTH)
        self._looks = self._looks + is_seen
        self._is_open &= ~is_seen | (errors / allowed + widths > 1)
        is_open = self._is_open
        variation = _variation(learner, errors, noise) / (2 * self._tolerance.tol)
        self._passed = not is_open.any() and variation <= 1
        most_noise = math.sqrt(2 * math.log(2 * len(errors))) * noise
        distance = ((errors - most_noise) / allowed).max()
        width = widths.max(where=is_open, initial=0)
        if self._passed or distance > _HOPELESS or width < _LEAST_WIDTH:
            return 0
        if width > _FIRST_WIDTH:
            # Half of the way, since the widest of many intervals is wide by chance.
            return float(np.clip(width / _FIRST_WIDTH, _GROWTH, _MOST_GROWTH))
        room = np.maximum(1 - errors / allowed, _LEAST_WIDTH)
        needed = (widths / room).max(where=is_open, initial=1) ** 2
        return float(min(needed, _GROWTH))


def _quantiles(looks: Array, chains: int) -> Array:
    """Student's, for the next look at cells that have had so many."""
    from scipy.special import stdtrit

    ordinals = np.arange(1, looks.max() + 2)
    levels = LUCK / (ordinals * (ordinals + 1))
    return -stdtrit(chains - 1, levels)[looks]


def _variation(learner: Learner, errors: Array, noise: Array) -> float:
    """The largest total variation of a table, beyond what noise adds to it."""
    tables = learner.model.tables
    totals = tables.per_table(errors[: tables.size])
    of_noise = tables.per_table(_MEAN_ERROR * noise[: tables.size])
    return float(np.sqrt(np.maximum(totals**2 - of_noise**2, 0)).max() / 2)
