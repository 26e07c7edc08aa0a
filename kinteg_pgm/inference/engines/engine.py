"""The one place that chooses between an exact answer and a sampled one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...core.layout import Scope, code_type
from ...core.potential import Evidence
from ...core.runtime import Seed, generator
from ..mcmc import Record, Schedule
from .derived import derived_marginals
from .exact import ExactEngine
from .sampled import AnnealingRecord, PartitionRecord, SampledEngine

Array = np.ndarray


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

    def with_settings(self, **changes: Any) -> "Engine":
        """The same engine, plans and all, with other `Settings` for its chains."""
        settings = replace(self.sampled.settings, **changes)
        return Engine(self.exact, replace(self.sampled, settings=settings))

    def marginals(
        self, scopes: Sequence[Scope], evidence: Evidence, seed: Seed
    ) -> tuple[list[Array], Record | None]:
        """The flat, normalised table of each scope."""
        exact, sampled, evidence = self._given(evidence)
        tables = None
        if exact and sampled.derived:
            tables = derived_marginals(exact, sampled.derived, scopes, evidence)
        elif exact:
            tables = exact.marginals(scopes, evidence)
        if tables is not None:
            return tables, None
        return sampled.marginals(scopes, evidence, generator(seed))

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
