"""The one place that chooses between an exact answer and a sampled one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ...core.layout import Layout, Scope, code_type
from ...core.potential import Evidence
from ...core.runtime import Seed, generator
from ..exact import AFFORDABLE_SECONDS
from ..mcmc import Record, Schedule
from .derived import derived_marginals
from .exact import ExactEngine
from .sampled import AnnealingRecord, PartitionRecord, SampledEngine

Array = np.ndarray

_SAMPLED_ROW_SECONDS = 0.02  # an exact pass is preferred up to this, in any batch
_COVARIANCE_ROWS = 16_384  # which give a standard error to a tenth of itself


@dataclass(frozen=True)
class Engine:
    """Answers exactly where that is affordable, and otherwise from Markov chains.

    Each method returns the answer and the record of its run, which is None if the
    answer is exact. Impossible evidence raises `InfeasibleError`. A seed becomes a
    generator only once it is needed, as that takes longer than a small query.

    Scopes and evidence may have derived variables. Rows and modes leave them out.
    """

    exact: ExactEngine | None
    """None to run chains whatever the question."""
    sampled: SampledEngine
    deviations: Array | None = None
    """Changes of the potential's values, each as large as its fit's own error."""

    def with_settings(self, **changes: Any) -> Engine:
        """The same engine, plans and all, with other `Settings` for its chains."""
        settings = replace(self.sampled.settings, **changes)
        return replace(self, sampled=replace(self.sampled, settings=settings))

    def marginals(
        self, scopes: Sequence[Scope], evidence: Evidence, seed: Seed
    ) -> tuple[list[Array], Record | None]:
        """The flat, normalised table of each scope."""
        exact, sampled, evidence = self._given(evidence)
        tables = None
        if exact and sampled.derived:
            tables = derived_marginals(exact, sampled.derived, scopes, evidence)
        elif exact:
            tables = exact.marginals(scopes, evidence, sampled.settings.n_jobs)
        if tables is not None:
            return tables, None
        return sampled.marginals(scopes, evidence, generator(seed))

    def fit_errors(
        self, scopes: Sequence[Scope], evidence: Evidence, record: Record | None
    ) -> Array:
        """The standard errors that the fit adds to `marginals`' tables, end to end."""
        cards = (self.sampled.derived or self.sampled.potential).cards
        layout = Layout(cards, scopes)
        if self.deviations is None or not scopes:
            return np.zeros(layout.size)
        if record is None:
            tables = self._exactly(scopes, evidence, 0.0)
            changes = [
                self._exactly(scopes, evidence, deviation) - tables
                for deviation in self.deviations
            ]
        else:
            changes = self._changes_in_draws(layout, evidence, record, self.deviations)
        return np.sqrt(np.mean(np.square(changes), axis=0))

    def batched_marginals(self, rows: Sequence[Evidence], seed: Seed) -> Array:
        """For each row, all ordinary variables' marginals end to end, from one run.

        They are NaN where `marginals` must answer: because it can do so exactly, or
        because the row needs stronger moves.
        """
        seconds = max(AFFORDABLE_SECONDS / max(len(rows), 1), _SAMPLED_ROW_SECONDS)
        ordinary = len(self.sampled.potential.cards)

        @cache
        def is_batched(observed: frozenset[int]) -> bool:
            is_exact = self.exact and self.exact.affords(observed, seconds)
            return not is_exact and max(observed, default=0) < ordinary

        batched = [i for i, row in enumerate(rows) if is_batched(frozenset(row))]
        shares = np.full((len(rows), sum(self.sampled.potential.cards)), np.nan)
        if batched:
            batch = [rows[i] for i in batched]
            shares[batched] = self.sampled.batched_marginals(batch, generator(seed))
        return shares

    def draw(
        self, size: int, evidence: Evidence, seed: Seed
    ) -> tuple[Array, Record | None]:
        """Rows as [variable, row], observed variables too."""
        exact, sampled, evidence = self._given(evidence)
        rng = generator(seed)
        n_jobs = sampled.settings.n_jobs
        rows = exact.draw(size, evidence, rng, n_jobs) if exact else None
        record = None
        if rows is None:
            rows, record = sampled.draw(size, evidence, rng)
        return self._with_evidence(rows, evidence), record

    def mode(
        self,
        evidence: Evidence,
        seed: Seed,
        schedule: Schedule = "auto",
        sweeps: int | None = None,
    ) -> tuple[Array, AnnealingRecord | None]:
        """The most probable state. The entries of observed variables mean nothing."""
        exact, sampled, evidence = self._given(evidence)
        states = exact.mode(evidence) if exact else None
        if states is not None:
            return states, None
        return sampled.mode(evidence, generator(seed), schedule, sweeps)

    def log_partition(
        self, evidence: Evidence, seed: Seed
    ) -> tuple[float, PartitionRecord | None]:
        """The log of the total weight of the states that agree with the evidence."""
        exact, sampled, evidence = self._given(evidence)
        value = exact.log_partition(evidence) if exact else None
        if value is not None:
            return value, None
        return sampled.log_partition(evidence, generator(seed))

    def _exactly(
        self, scopes: Sequence[Scope], evidence: Evidence, change: Array | float
    ) -> Array:
        """`marginals` that were exact, once more after a change of the values."""
        assert self.exact
        old = self.exact.potential
        exact = self.exact.of(replace(old, values=old.values + change))
        tables, _ = replace(self, exact=exact).marginals(scopes, evidence, 0)
        return np.concatenate(tables)

    def _changes_in_draws(
        self, layout: Layout, evidence: Evidence, record: Record, deviations: Array
    ) -> list[Array]:
        """A small change moves a cell by its covariance with that change."""
        draws = record.all_draws[-math.ceil(_COVARIANCE_ROWS / record.draws.shape[2]) :]
        _, _, known = self._given(evidence)
        rows = self._with_evidence(np.hstack(list(draws)), known)
        changes = []
        for deviation in deviations:
            scores = self.sampled.potential.layout.total(deviation, rows)
            changes.append(layout.tally(rows, (scores - scores.mean()) / len(scores)))
        return changes

    def _given(
        self, evidence: Evidence
    ) -> tuple[ExactEngine | None, SampledEngine, Evidence]:
        """Evidence on derived variables becomes zeros in their sources' own tables."""
        exact = self.exact
        sampled = self.sampled
        if sampled.derived:
            evidence, subsets = sampled.derived.resolved(evidence)
            if subsets:
                exact = exact.within(subsets) if exact else None
                within = exact.potential if exact else sampled.potential.within(subsets)
                sampled = replace(sampled, potential=within)
        return exact, sampled, evidence

    def _with_evidence(self, rows: Array, evidence: Evidence) -> Array:
        """Put back the observed states, which a conditional potential forgets."""
        if evidence:
            rows = rows.astype(code_type(self.sampled.potential.cards))
            rows[list(evidence)] = np.array(list(evidence.values()))[:, None]
        return rows
