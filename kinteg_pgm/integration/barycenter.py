"""Janzura and Bocek's barycenter (5.2): a geometric mean of aggregated tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import InputError, check_choice, within_memory
from ..core.potential import Potential
from ..core.runtime import Seed, generator
from ..core.zeros import IMPOSSIBLE, Zeros
from ..inference import exact
from ..knowledge.base import KnowledgeBase, check_knowledge_base
from ..knowledge.kinds import described_statements
from ..model.model import Model
from ..model.queries import impossible, labelled_errors
from ..model.report import EXACT_TOLERANCE, SAMPLED_TOLERANCE, Report
from .aggregation import Aggregation
from .cover import Cover, checked_families, minimal_cover

# Exact minimax weights take hundreds of passes, so each must be far cheaper than a
# single query may be.
_MINIMAX_PASS_SECONDS = 0.5
_SEEDS = 2**63  # all that fit an int64


class Barycenter(Model):
    """A `Model` that also shows what it is the mean of. It comes from `barycenter`.

    Parameters
    ----------
    kb : KnowledgeBase
        The tables that the model came from.
    potential : Potential
        The log of their weighted geometric mean.
    families : list of lists of int
        The tables of each family, as places in `kb.factors`.
    gamma : ndarray
        Each family's weight.
    seed : int
        For the chains behind a report beyond exact reach.
    **options
        The other arguments of `Model`.

    Attributes
    ----------
    families, gamma
        As above.
    """

    kb: KnowledgeBase

    def __init__(
        self,
        kb: KnowledgeBase,
        potential: Potential,
        families: list[list[int]],
        gamma: np.ndarray,
        seed: int,
        **options: Any,
    ) -> None:
        super().__init__(kb.domain, potential, kb, **options)
        self.families = families
        self.gamma = gamma
        self.seed = seed

    @cached_property
    def aggregated(self) -> list[Model]:
        """Each family's joint distribution Q^i, as a model."""
        aggregation = Aggregation(self.kb, self.families)
        return [
            Model(self.domain, aggregation.joint(i)) for i in range(len(self.families))
        ]

    @property
    def report(self) -> Report:
        """How far the model is from each table. It is worked out on first use."""
        if self._report is None:
            self._report = self._new_report()
        return self._report

    def _new_report(self) -> Report:
        scopes = self.kb.layout.scopes
        with labelled_errors(self, {}):
            tables, record = self.engine.marginals(scopes, {}, self.seed)
        standard_errors = None
        if record is not None:
            by_table = record.estimates(scopes, record.summary.standard_error)
            standard_errors = np.concatenate(by_table)
        return Report(
            self.kb,
            "barycenter",
            converged=True,
            tol=EXACT_TOLERANCE if record is None else SAMPLED_TOLERANCE,
            marginals=np.concatenate(tables),
            standard_errors=standard_errors,
        )


@within_memory
def barycenter(
    kb: KnowledgeBase,
    gamma: Sequence[float] | np.ndarray | str | None = None,
    cover: Cover | Sequence[Sequence[int]] | None = None,
    seed: Seed = None,
    **options: Any,
) -> Barycenter:
    """Integrate tables without any fitting.

    The result is smoother than the tables, and need not reproduce them.

    Parameters
    ----------
    kb : KnowledgeBase
        The tables. They must be plain joint tables, which is all that JB defines.
    gamma : sequence of float or "minimax", optional
        A weight for each family of the cover, or "minimax" for the true barycenter.
        By default the weights are equal or, if the tables were given weights, in
        proportion to each family's mean weight.
    cover : Cover or list of lists of int, optional
        Families of tables with disjoint scopes, by default `minimal_cover(kb)`.
    seed : int or numpy.random.Generator, optional
        For the chains behind minimax weights and the report, where those are beyond
        exact reach.
    **options
        `memory_limit`, `n_jobs` and `show_progress`, as in `Model`.

    Returns
    -------
    Barycenter
        The weighted geometric mean of the families' joint distributions.

    Raises
    ------
    InputError
        If `kb` has any other statement.
    InfeasibleError
        If the tables' zeros leave no possible state.

    References
    ----------
    M. Janzura and P. Bocek, A method for knowledge integration.

    Examples
    --------
    >>> import pandas as pd
    >>> votes = pd.Index(["no", "yes"], name="vote")
    >>> polls = [pd.Series([20, 80], votes), pd.Series([50, 50], votes)]
    >>> barycenter(KnowledgeBase(polls)).table("vote").round(3).to_dict()
    {'no': 0.333, 'yes': 0.667}
    """
    check_knowledge_base(kb)
    _check_plain(kb)
    if cover is None:
        families = minimal_cover(kb).families
    else:
        families = checked_families(kb, cover)
    _check_possible(kb)
    aggregation = Aggregation(kb, families)
    rng = generator(seed)

    def mean(weights: np.ndarray) -> Barycenter:
        potential = Potential.from_flat(kb.layout, aggregation.mean(weights))
        report_seed = int(rng.integers(_SEEDS))
        return Barycenter(kb, potential, families, weights, report_seed, **options)

    def draw(weights: np.ndarray, size: int) -> np.ndarray:
        rows, _ = mean(weights).draw(size, rng)
        return rows

    if not isinstance(gamma, str):
        return mean(_checked_gamma(kb, families, gamma))
    check_choice("gamma", gamma, ["minimax"])
    from . import minimax  # scipy.optimize is slow to import

    memory_limit = options.get("memory_limit", exact.MEMORY_LIMIT)
    plan = exact.plan(kb.layout, _MINIMAX_PASS_SECONDS, memory_limit)
    if plan:
        return mean(minimax.exact_minimax(aggregation, plan))
    return mean(minimax.sampled_minimax(aggregation, draw))


def _check_plain(kb: KnowledgeBase) -> None:
    """JB 3.1: a knowledge base is joint distributions, none of which must hold."""
    if kb.table_set.statements:
        raise InputError(
            f"The barycenter cannot take {described_statements(kb.table_set)}. It is a "
            "mean of whole joint tables of ordinary variables, so it has no meaning "
            "for a part of one, and can neither hold a table exactly nor allow for "
            "its errors. Use min_relative_entropy, which fits every statement."
        )


def _check_possible(kb: KnowledgeBase) -> None:
    """Every table's zeros are the barycenter's, so some state must avoid them all."""
    if kb.probabilities.all():
        return
    zeros = Zeros(kb.layout, kb.probabilities > 0)
    status, _ = zeros.solve(np.random.default_rng(0))
    if status == IMPOSSIBLE:
        raise impossible(kb.domain, {}, kb)


def _checked_gamma(
    kb: KnowledgeBase, families: list[list[int]], gamma: Any
) -> np.ndarray:
    """The user's weights or the default ones, scaled to sum to 1."""
    if gamma is None and kb.weighted:
        gamma = [kb.weights[family].mean() for family in families]
    elif gamma is None:
        gamma = np.ones(len(families))
    try:
        weights = np.array(gamma, dtype=np.float64)
    except TypeError, ValueError:
        weights = np.empty(0)
    one_each = weights.shape == (len(families),)
    if not (one_each and weights.min() >= 0 and 0 < weights.sum() < np.inf):
        raise InputError(
            f"gamma is {gamma!r:.200}; give {len(families)} numbers of at least 0, "
            "one for each family of the cover and not all 0, or 'minimax'."
        )
    return weights / weights.sum()
