"""Intervals for a query, from refits to resampled tables."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_count, quoted
from ..core.runtime import Seed, blas_threads, generator, on_workers, progress
from ..knowledge.base import KnowledgeBase, check_knowledge_base
from ..knowledge.domain import Label
from ..knowledge.tally import count, smoothed
from ..model.model import Model
from ..model.queries import LabelledEvidence
from .entropy import min_relative_entropy

Array = np.ndarray

_REFITS_PER_TASK = 5  # a small fit is quicker than handing it to a worker
_TASKS_AT_ONCE = 40  # between batches the progress bar moves, and Ctrl-C gets in
_SEEDS = 2**63  # all that fit an int64
_LEAST_SAMPLE = 2  # a table with a smaller total holds probabilities
_TALLY_TOLERANCE = 1e-6  # round-off, but not one record in a million
_LEAST_SHARE = 1e-12  # of a count: the draw for a tiny one can underflow to a zero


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
    """A query's probabilities, with intervals for the tables' sampling noise.

    Say where the tables come from, with `records`, `separate` or both. Observations
    get random weights (Rubin's Bayesian bootstrap), so a refit has no zero that the
    tables lack.

    Parameters
    ----------
    kb : KnowledgeBase
        The tables.
    variables : label or list of labels
        The variables asked for.
    evidence : dict, optional
        The observed state of some other variables, as labels.
    records : DataFrame, optional
        The records from which the tables were tallied. Those tables are resampled
        together, through them.
    separate : bool or list of names, default False
        True if each table counts a sample of its own, or the names of those that do.
    method : callable, default `min_relative_entropy`
        What makes a model of the tables: that, or `barycenter`.
    replicates : int, default 400
        The number of refits.
    level : float, default 0.95
        The probability that each percentile interval covers.
    seed : int or numpy.random.Generator, optional
        One seed gives the same result on any number of workers.
    n_jobs : int, default -1
        How many refits to run at once, or -1 for one on each core.
    show_progress : bool, default True
        Whether a long run shows a bar in a terminal or notebook.
    **options
        Further arguments of `method`.

    Returns
    -------
    DataFrame
        For each cell of the query: `probability`, `standard_error`, `lower`, `upper`.

    Examples
    --------
    >>> poll = KnowledgeBase([pd.Series({"no": 50, "yes": 50}).rename_axis("vote")])
    >>> found = bootstrap(poll, "vote", separate=True, seed=0)
    >>> found.loc["yes", ["lower", "upper"]].round(1).tolist()
    [0.4, 0.6]
    """
    check_knowledge_base(kb)
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(
            f"level is {level!r}; give a number between 0 and 1, such as 0.95."
        )
    replicates = check_count("replicates", replicates, least=2)
    resampler = _Resampler(kb, records, separate)
    rng = generator(seed)
    answer = partial(_answer, partial(method, **options), variables, evidence)
    estimate = answer(kb, rng)
    seeds = rng.integers(_SEEDS, size=replicates).tolist()
    found = _in_parallel(
        partial(_refits, resampler, answer), seeds, n_jobs, show_progress
    )
    tails = [(1 - level) / 2, (1 + level) / 2]
    lower, upper = np.quantile(found, tails, axis=0, method="weibull")
    return estimate.to_frame().assign(
        standard_error=np.std(found, axis=0, ddof=1), lower=lower, upper=upper
    )


class _Resampler:
    """Makes the tables that another sample from the same population might give."""

    def __init__(
        self,
        kb: KnowledgeBase,
        records: pd.DataFrame | None,
        separate: bool | Collection[Label],
    ) -> None:
        is_separate = _separate_slots(kb, separate)
        _check_origins(kb, is_separate, has_records=records is not None)
        self._kb = kb
        self._separate_cells = kb.layout.per_cell(is_separate)
        self._counts = kb.probabilities * kb.layout.per_cell(kb.totals[kb.order])
        self._rows: Array | None = None
        if records is not None and not is_separate.all():
            tallied = np.flatnonzero(~is_separate)
            used = sorted({v for j in tallied for v in kb.layout.scopes[j]})
            columns = kb.domain.encode(records, used)
            self._rows, _, self._repeats = kb.domain.distinct(columns)
            self._check_records()

    def __call__(self, rng: np.random.Generator) -> KnowledgeBase:
        # A gamma variable is the sum of one exponential weight for each observation.
        counts = np.maximum(rng.gamma(self._counts), _LEAST_SHARE * self._counts)
        probabilities = self._kb.layout.normalised(counts)
        if self._rows is not None:
            tallied = self._tallied(rng.gamma(self._repeats))
            probabilities = np.where(self._separate_cells, probabilities, tallied)
        return KnowledgeBase(replace(self._kb.table_set, probabilities=probabilities))

    def _tallied(self, weights: Array) -> Array:
        """The tables of the distinct records, with a weight for each."""
        layout = self._kb.layout
        # The records may lack a separate table's variables, which gives 0 / 0 there.
        with np.errstate(invalid="ignore"):
            counts = count(layout, self._rows, weights)
            return layout.normalised(smoothed(layout, counts, self._kb.smoothing or 0))

    def _check_records(self) -> None:
        kb = self._kb
        gaps = np.abs(self._tallied(self._repeats) - kb.probabilities)
        gaps = np.where(self._separate_cells, 0, np.nan_to_num(gaps, nan=1))
        if gaps.max() > _TALLY_TOLERANCE:
            slot, _ = kb.layout.cell(int(gaps.argmax()))
            raise InputError(
                f"The records do not give {kb.describe([slot])}. Pass those that do."
            )


def _separate_slots(kb: KnowledgeBase, separate: bool | Collection[Label]) -> Array:
    """For each table of the layout, whether it counts a sample of its own."""
    if isinstance(separate, bool):
        return np.full(len(kb), separate)
    names = list(separate)
    unknown = [name for name in names if name not in kb.names]
    if unknown:
        raise InputError(
            f"separate has {quoted(unknown)}, but the tables are {quoted(kb.names)}."
        )
    chosen = set(names)
    return np.array([name in chosen for name in kb.names])[kb.order]


def _check_origins(kb: KnowledgeBase, is_separate: Array, has_records: bool) -> None:
    """Refuse tables whose noise is not known, or is known to be shared."""
    if not has_records and not is_separate.all():
        raise InputError(
            f"It is not known where {kb.describe(np.flatnonzero(~is_separate))} came "
            "from. Pass records= if they were tallied from the same records, or "
            "separate=True if each counts a sample of its own."
        )
    unsized = np.flatnonzero(is_separate & (kb.totals[kb.order] < _LEAST_SAMPLE))
    if len(unsized):
        raise InputError(
            f"The sample size of {kb.describe(unsized)} is not known. "
            "Give counts, not probabilities."
        )
    if kb.smoothing is not None and is_separate.sum() > 1:
        raise InputError(
            "from_data tallied these tables from the same records. "
            "Pass them as records=, not separate."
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
    """One task: the answer from a new sample for each seed."""
    generators = map(np.random.default_rng, seeds)
    return [answer(resampler(rng), rng).to_numpy() for rng in generators]


def _in_parallel(
    refits: Callable[[list[int]], list[Array]],
    seeds: list[int],
    n_jobs: int,
    show_progress: bool,
) -> list[Array]:
    """The answer for each seed. The refits fill the cores, so BLAS gets one."""
    found: list[Array] = []
    bar = progress("Refitting", show_progress, len(seeds), " refits")
    with blas_threads(1), bar:
        for tasks in _batches(_batches(seeds, _REFITS_PER_TASK), _TASKS_AT_ONCE):
            for answers in on_workers(refits, tasks, n_jobs):
                found += answers
                bar.update(len(answers))
    return found


def _batches(items: list, size: int) -> list[list]:
    return [items[first : first + size] for first in range(0, len(items), size)]
