"""Intervals for a query, from refits to resampled tables."""

from collections.abc import Callable, Collection
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import (
    InfeasibleError,
    InputError,
    TooLargeError,
    check_count,
    check_flag,
    within_memory,
)
from ..core.runtime import Seed, blas_threads, generator, on_workers, progress
from ..knowledge.base import KnowledgeBase, check_knowledge_base
from ..knowledge.bounds import bounds_of_cells
from ..knowledge.labels import Label
from ..model.model import Model
from ..model.queries import LabelledEvidence
from .entropy import min_relative_entropy
from .prior import with_prior
from .resampling import Resampler, possible_cells

Array = np.ndarray

_REFITS_PER_TASK = 5  # a small fit is quicker than handing it to a worker
_TASKS_AT_ONCE = 40  # between batches the progress bar moves, and Ctrl-C gets in
_MOST_REPLICATES = 10**6  # more would take hours, and gain nothing
_SEEDS = 2**63  # all that fit an int64


@within_memory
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
    bounds: bool = True,
    seed: Seed = None,
    n_jobs: int = -1,
    show_progress: bool = True,
    **options: Any,
) -> pd.DataFrame:
    """A query's probabilities, with intervals for the tables' sampling noise.

    Say where the tables come from, with `records`, `separate` or both. Observations
    get random weights (Rubin's Bayesian bootstrap), so a refit has no zero that the
    tables lack, and a count of 0 gets a little. A table's weight, if given, is its
    sample size. Gaussian noise is drawn anew, and hard statements stay as they are.

    Parameters
    ----------
    kb : KnowledgeBase
        The tables.
    variables : label, list of labels, or callable
        The variables asked for, or a function of the model that returns a number, an
        array or a Series.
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
    bounds : bool, default True
        Whether to add the range that the tables allow, where that is affordable.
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
        For each cell of the query: `probability`, `standard_error`, `lower`, `upper`,
        and the bounds `least`, `greatest` and `sharp`. A function has `estimate` in
        place of `probability`. It has no bounds, and nor has the barycenter.

    Examples
    --------
    >>> poll = KnowledgeBase([pd.Series({"no": 50, "yes": 50}).rename_axis("vote")])
    >>> found = bootstrap(poll, "vote", separate=True, seed=0)
    >>> found[["lower", "upper"]].loc["yes"].round(1).tolist()
    [0.4, 0.6]
    """
    check_knowledge_base(kb)
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(
            f"level is {level!r}; give a number between 0 and 1, such as 0.95."
        )
    replicates = check_count("replicates", replicates, least=2)
    if replicates > _MOST_REPLICATES:
        raise TooLargeError(f"Ask for at most {_MOST_REPLICATES:,} replicates.")
    check_flag("bounds", bounds)
    if not callable(method):
        raise InputError(f"method is {method!r}; give kp.barycenter, or leave it out.")
    if callable(variables) and evidence is not None:
        raise InputError(
            "A function takes no evidence; put it in the function's query."
        )
    resampler = Resampler(kb, records, separate)
    rng = generator(seed)
    fit = partial(method, **options)
    model = fit(kb, seed=rng)
    answer = partial(_answer, variables, evidence)
    estimate = answer(model, rng)
    if not kb.table_set.allowed().all():
        _open_zeros(resampler, kb, fit, options.get("prior"), rng)

    seeds = rng.integers(_SEEDS, size=replicates).tolist()
    refits = partial(_refits, resampler, fit, answer, estimate.index)
    found = _in_parallel(refits, seeds, n_jobs, show_progress)
    tails = [(1 - level) / 2, (1 + level) / 2]
    lower, upper = np.quantile(found, tails, axis=0, method="weibull")
    if not callable(variables):  # no refit reaches a 0 or a 1 that was observed
        lower = np.where(estimate == 0, 0, lower)
        upper = np.where(estimate == 1, 1, upper)
    intervals = estimate.to_frame().assign(
        standard_error=np.std(found, axis=0, ddof=1), lower=lower, upper=upper
    )
    if bounds and method is min_relative_entropy and not callable(variables):
        relax = options.get("zeros") == "relax"
        return intervals.assign(**_bounds(model, variables, evidence, relax))
    return intervals


def _open_zeros(
    resampler: Resampler,
    kb: KnowledgeBase,
    fit: Callable[..., Model],
    prior: Any,
    rng: np.random.Generator,
) -> None:
    """Let refits fill the empty cells, unless a trial shows that they cannot."""
    if isinstance(prior, KnowledgeBase):
        prior = min_relative_entropy(prior, zeros="relax", seed=rng)
    resampler.open_zeros(possible_cells(*with_prior(kb, prior)))
    try:
        fit(resampler(rng), seed=rng)
    except InfeasibleError:
        resampler.keep_zeros()


def _bounds(
    model: Model, variables: Any, evidence: Any, relax: bool
) -> dict[str, Array]:
    """The columns of bounds, or none if they are too costly."""
    report = model.report
    assert report is not None
    try:
        columns = bounds_of_cells(
            report.kb.table_set,
            report.marginals,
            variables,
            None if evidence is None else dict(evidence),
            margin=0 if report.standard_errors is None else report.tol,
            relax=relax,
            memory_limit=model.memory_limit,
        )
    except TooLargeError:
        return {}
    return dict(zip(["least", "greatest", "sharp"], columns))


def _answer(
    variables: Any, evidence: LabelledEvidence, model: Model, rng: Seed
) -> pd.Series:
    if not callable(variables):
        return model.table(variables, evidence, rng)
    result = variables(model)
    try:
        values = np.array(result, float, ndmin=1)
    except TypeError, ValueError:
        values = np.empty(0)
    if result is None or not values.size:
        raise InputError(
            f"The function returned a {type(result).__name__} without numbers; return "
            "a number, an array or a Series."
        )
    index = result.index if isinstance(result, pd.Series) else None
    if values.ndim > 1:
        axes = result.axes if isinstance(result, pd.DataFrame) else None
        index = pd.MultiIndex.from_product(axes or list(map(range, values.shape)))
    return pd.Series(values.ravel(), index, name="estimate")


def _refits(
    resampler: Resampler,
    fit: Callable[..., Model],
    answer: Callable[..., pd.Series],
    index: pd.Index,
    seeds: list[int],
) -> list[Array]:
    """One task: the answer from a new sample for each seed."""
    generators = map(np.random.default_rng, seeds)
    answers = [answer(fit(resampler(rng), seed=rng), rng) for rng in generators]
    return [_aligned(found, index) for found in answers]


def _aligned(found: pd.Series, index: pd.Index) -> Array:
    """A function may sort its Series, so answers are matched by label."""
    if found.index.equals(index):
        return found.to_numpy()
    if (
        not index.is_unique
        or len(found) != len(index)
        or not index.isin(found.index).all()
    ):
        raise InputError(
            "The function returned other labels for a refit than for the model; "
            "return the same ones each time."
        )
    return found.reindex(index).to_numpy()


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
