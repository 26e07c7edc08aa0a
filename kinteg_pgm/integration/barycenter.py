"""The barycenter of Janzura and Bocek (5.2): a weighted geometric mean of the aggregated distributions."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..core.errors import InputError, check_choice
from ..core.potential import Potential
from ..core.runtime import Seed, generator
from ..core.zeros import IMPOSSIBLE, Zeros
from ..inference import exact
from ..knowledge.base import KnowledgeBase, check_knowledge_base
from ..model.diagnostics import Diagnostics
from ..model.model import Model
from ..model.questions import impossible
from ..model.report import EXACT_TOLERANCE, SAMPLED_TOLERANCE, Report
from .aggregation import Aggregation
from .cover import Cover, checked_families, minimal_cover

_MINIMAX_PASS_SECONDS = 0.5


class Barycenter(Model):
    """A model that also shows what it is the mean of.

    Attributes
    ----------
    families
        The tables of each family, as places in `kb.factors`.
    gamma
        Each family's weight.
    aggregated
        Each family's joint distribution Q^i, as a model.
    """

    kb: KnowledgeBase
    families: list[list[int]]
    gamma: np.ndarray
    seed = 0  # of the chains behind a report beyond exact reach

    @cached_property
    def aggregated(self) -> list[Model]:
        aggregation = Aggregation(self.kb, self.families)
        return [
            Model(self.domain, aggregation.joint(i)) for i in range(len(self.families))
        ]

    @property
    def report(self) -> Report:
        """How far the model is from each table. It is worked out on first use."""
        if self._report is None:
            scopes, tol, errors = self.kb.layout.scopes, EXACT_TOLERANCE, None
            with self._explaining({}):
                if (tables := self.exact.marginals(scopes, {})) is None:
                    tables, record = self.sampled.marginals(
                        scopes, {}, generator(self.seed)
                    )
                    self.diagnostics = Diagnostics(self.domain, record, {})
                    tol, errors = (
                        SAMPLED_TOLERANCE,
                        np.concatenate(
                            record.estimates(scopes, record.summary.standard_error)
                        ),
                    )
            self._report = Report(
                self.kb, "barycenter", True, tol, np.concatenate(tables), errors
            )
        return self._report


def barycenter(
    kb: KnowledgeBase,
    gamma: Sequence[float] | np.ndarray | str | None = None,
    cover: Cover | Sequence[Sequence[int]] | None = None,
    seed: Seed = None,
    **options: Any,
) -> Barycenter:
    """Integrate tables without any fitting. The result is smoother than the tables, and need not reproduce them.

    Parameters
    ----------
    gamma
        A weight for each family of the cover, or "minimax" for the true barycenter. By default the weights
        are equal or, if the tables were given weights, in proportion to each family's mean weight.
    cover
        Families of tables with disjoint scopes, by default `minimal_cover(kb)`.
    seed
        For the chains behind minimax weights and the report, where those are beyond exact reach.
    options
        `memory_limit`, `n_jobs` and `show_progress`, as in `Model`.

    Examples
    --------
    >>> import pandas as pd
    >>> polls = [pd.Series(counts, pd.Index(["no", "yes"], name="vote")) for counts in ([20, 80], [50, 50])]
    >>> barycenter(KnowledgeBase(polls)).table("vote").round(3).to_dict()
    {'no': 0.333, 'yes': 0.667}

    References
    ----------
    M. Janzura and P. Bocek, A method for knowledge integration.
    """
    check_knowledge_base(kb)
    families = (
        minimal_cover(kb).families if cover is None else checked_families(kb, cover)
    )
    if not kb.probabilities.all():
        status, _ = Zeros(kb.layout, kb.probabilities > 0).solve(
            np.random.default_rng(0)
        )
        if status == IMPOSSIBLE:
            raise impossible(kb.domain, {}, kb)
    aggregation, rng = Aggregation(kb, families), generator(seed)

    def at(weights: np.ndarray) -> Barycenter:
        model = Barycenter(
            kb.domain,
            Potential.from_flat(kb.layout, aggregation.mean(weights)),
            kb,
            **options,
        )
        model.families, model.gamma, model.seed = (
            families,
            weights,
            int(rng.integers(2**63)),
        )
        return model

    if not isinstance(gamma, str):
        return at(_weights(kb, families, gamma))
    check_choice("gamma", gamma, ["minimax"])
    from .minimax import (  # scipy.optimize is slow to import
        exact_minimax,
        sampled_minimax,
    )

    if plan := exact.plan(
        kb.layout,
        _MINIMAX_PASS_SECONDS,
        options.get("memory_limit", exact.MEMORY_LIMIT),
    ):
        return at(exact_minimax(aggregation, plan))
    return at(
        sampled_minimax(aggregation, lambda weights, size: at(weights).draw(size, rng))
    )


def _weights(kb: KnowledgeBase, families: list[list[int]], gamma: Any) -> np.ndarray:
    if gamma is None:
        gamma = [
            kb.weights[family].mean() if kb.weighted else 1.0 for family in families
        ]
    try:
        weights = np.array(gamma, dtype=np.float64)
    except (TypeError, ValueError):
        weights = np.empty(0)
    if weights.shape != (len(families),) or not (
        weights.min() >= 0 and 0 < weights.sum() < np.inf
    ):
        raise InputError(
            f"gamma is {gamma!r:.200}; give {len(families)} numbers of at least 0, one for each family of the cover "
            "and not all 0, or 'minimax'."
        )
    return weights / weights.sum()
