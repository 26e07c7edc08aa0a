"""Intervals for a query, from refits to resampled tables."""

import copy
from collections.abc import Callable, Collection
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from ..core.errors import InputError, check_count, quoted
from ..core.runtime import Seed, generator, on_workers, progress
from ..knowledge.base import KnowledgeBase, check_knowledge_base
from ..knowledge.domain import Label
from ..knowledge.tally import count, smoothed
from ..model.model import Model
from ..model.questions import LabelledEvidence
from .entropy import min_relative_entropy

Array = np.ndarray

_PER_TASK, _TASKS_AT_ONCE = 5, 40


def bootstrap(
    kb: KnowledgeBase,
    variables: Any,
    evidence: LabelledEvidence = None,
    *,
    records: pd.DataFrame | None = None,
    separate: bool | Collection[Label] = False,
    method: Callable[..., Model] = min_relative_entropy,
    replicates: int = 400,
    level: float = 0.95,
    seed: Seed = None,
    n_jobs: int = -1,
    show_progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """A query's probabilities, with standard errors and percentile intervals for the tables' sampling noise.

    Say where the tables come from, with `records`, `separate` or both. Observations get random weights
    (Rubin's Bayesian bootstrap), so a refit has no zero that the tables lack.

    Parameters
    ----------
    records
        The records from which the tables were tallied. Those tables are resampled together, through them.
    separate
        True if each table counts a sample of its own, or the names of those that do.
    method, options
        `min_relative_entropy` or `barycenter`, and its arguments.
    """
    check_knowledge_base(kb)
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(
            f"level is {level!r}; give a number between 0 and 1, such as 0.95."
        )
    resampler, rng = _Resampler(kb, records, separate), generator(seed)
    answer = partial(_answer, partial(method, **options), variables, evidence)
    estimate = answer(kb, rng)
    replicates = check_count("replicates", replicates, 2)
    seeds = rng.integers(2**63, size=replicates).tolist()
    tasks, found = (
        [seeds[first : first + _PER_TASK] for first in range(0, replicates, _PER_TASK)],
        [],
    )
    with (
        threadpool_limits(1),
        progress("Refitting", show_progress, replicates, " refits") as bar,
    ):
        for first in range(0, len(tasks), _TASKS_AT_ONCE):
            for part in on_workers(
                partial(_refits, resampler, answer),
                tasks[first : first + _TASKS_AT_ONCE],
                n_jobs,
            ):
                found += part
                bar.update(len(part))
    lower, upper = np.quantile(
        found, [(1 - level) / 2, (1 + level) / 2], axis=0, method="weibull"
    )
    return estimate.to_frame().assign(
        standard_error=np.std(found, axis=0, ddof=1), lower=lower, upper=upper
    )


class _Resampler:
    def __init__(
        self,
        kb: KnowledgeBase,
        records: pd.DataFrame | None,
        separate: bool | Collection[Label],
    ) -> None:
        self._kb, self._rows = kb, None
        names = list(
            kb.names if separate is True else () if separate is False else separate
        )
        if unknown := [name for name in names if name not in kb.names]:
            raise InputError(
                f"separate has {quoted(unknown)}, but the tables are {quoted(kb.names)}."
            )
        alone = np.array(
            [name in set(names) for name in kb.names]
            if separate is not True
            else [True] * len(kb)
        )[kb.order]
        if records is None and not alone.all():
            raise InputError(
                f"It is not known where {kb.describe(np.flatnonzero(~alone))} came from. Pass records= if they were "
                "tallied from the same records, or separate=True if each counts a sample of its own."
            )
        if len(shares := np.flatnonzero(alone & (kb.totals[kb.order] < 2))):
            raise InputError(
                f"The sample size of {kb.describe(shares)} is not known. Give counts, not probabilities."
            )
        if kb.smoothing is not None and alone.sum() > 1:
            raise InputError(
                "from_data tallied these tables from the same records. Pass them as records=, not separate."
            )
        self._alone, self._counts = (
            kb.layout.per_cell(alone),
            kb.probabilities * kb.layout.per_cell(kb.totals[kb.order]),
        )
        if records is not None and not alone.all():
            used = sorted(
                {v for j in np.flatnonzero(~alone) for v in kb.layout.scopes[j]}
            )
            self._rows, _, self._repeats = kb.domain.distinct(
                kb.domain.encode(records, used)
            )
            gaps = (
                np.nan_to_num(
                    np.abs(self._tallied(self._repeats) - kb.probabilities), nan=1
                )
                * ~self._alone
            )
            if gaps.max() > 1e-6:
                raise InputError(
                    f"The records do not give {kb.describe([kb.layout.cell(gaps.argmax())[0]])}. Pass those that do."
                )

    def __call__(self, rng: np.random.Generator) -> KnowledgeBase:
        kb = copy.copy(self._kb)
        # A gamma variable is the sum of as many exponential weights as there are observations.
        kb.probabilities = kb.layout.normalised(
            np.maximum(rng.gamma(self._counts), 1e-12 * self._counts)
        )
        if self._rows is not None:
            kb.probabilities = np.where(
                self._alone, kb.probabilities, self._tallied(rng.gamma(self._repeats))
            )
        return kb

    def _tallied(self, weights: Array) -> Array:
        layout = self._kb.layout
        with np.errstate(
            invalid="ignore"
        ):  # the records may lack a separate table's variables
            return layout.normalised(
                smoothed(
                    layout, count(layout, self._rows, weights), self._kb.smoothing or 0
                )
            )


def _answer(
    fit: Callable[..., Model],
    variables: Any,
    evidence: LabelledEvidence,
    kb: KnowledgeBase,
    rng: Seed,
) -> pd.Series:
    return fit(kb, seed=rng).table(variables, evidence, rng)


def _refits(
    resampler: _Resampler, answer: Callable[..., pd.Series], seeds: list[int]
) -> list[Array]:
    return [
        answer(resampler(rng), rng).to_numpy()
        for rng in map(np.random.default_rng, seeds)
    ]
