"""What a model and the samplers share: labels in, an engine's answer, labels out."""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import (
    ConvergenceError,
    InfeasibleError,
    check_cells,
    check_count,
    quoted,
)
from ..core.layout import Scope
from ..core.potential import Evidence, Potential
from ..core.runtime import Seed, generator
from ..core.zeros import Zeros
from ..inference.engines import Exact, Sampled
from ..knowledge.base import KnowledgeBase
from ..knowledge.domain import Domain, Label, Labelled
from .diagnostics import Diagnostics

LabelledEvidence = Mapping[Label, Label] | None
MAX_SAMPLE_CELLS = 2_000_000_000


class Mode(dict[Label, Label]):
    """A state of each variable. `exact` is False if it is only the best that was found."""

    exact = True

    def __repr__(self) -> str:
        return super().__repr__() + "  # the best found" * (not self.exact)


class Estimate(float):
    """A number with its `standard_error`, which is 0 if it is exact."""

    standard_error = 0.0


class Answering(Labelled):
    """Asks the exact engine, if there is one and it can afford the question, and otherwise the chains."""

    potential: Potential
    kb: KnowledgeBase | None
    diagnostics: Diagnostics | None = None
    """Of the last call that ran chains; None after an exact answer."""
    exact: Exact | None = None

    def _query(
        self, sampled: Sampled, variables: Any, evidence: LabelledEvidence, seed: Seed
    ) -> tuple[list[int], np.ndarray]:
        observed = self.domain.evidence(evidence)
        asked = self.domain.variables(variables, observed)
        cells = math.prod([self.domain.cards[v] for v in asked])
        check_cells(
            cells,
            f"The table over {self.domain.describe(asked)}",
            "Ask for fewer variables, or sample.",
        )
        return asked, self._tables(
            sampled, [tuple(sorted(asked))], observed, seed, asked
        )[0]

    def _marginals(
        self, sampled: Sampled, evidence: LabelledEvidence, seed: Seed, form: Callable
    ) -> dict[Label, Any]:
        observed = self.domain.evidence(evidence)
        scopes = [(v,) for v in self.domain.unobserved(observed)]
        tables = self._tables(sampled, scopes, observed, seed)
        return {
            self.domain.names[scope[0]]: form(scope, table)
            for scope, table in zip(scopes, tables)
        }

    def _tables(
        self,
        sampled: Sampled,
        scopes: Sequence[Scope],
        observed: Evidence,
        seed: Seed,
        asked: Sequence[int] = (),
    ) -> list[np.ndarray]:
        with self._explaining(observed):
            if (
                tables := self.exact.marginals(scopes, observed) if self.exact else None
            ) is None:
                tables, record = sampled.marginals(scopes, observed, generator(seed))
                self.diagnostics = Diagnostics(self.domain, record, observed, asked)
        return tables

    def _sample(
        self, sampled: Sampled, size: int, evidence: LabelledEvidence, seed: Seed
    ) -> pd.DataFrame:
        return self.domain.frame(
            self._rows(sampled, size, self.domain.evidence(evidence), seed)
        )

    def _rows(
        self, sampled: Sampled, size: int, observed: Evidence, seed: Seed
    ) -> np.ndarray:
        size, rng = check_count("size", size), generator(seed)
        check_cells(
            size * len(self.domain.names),
            f"A sample of {size:,} rows",
            "Draw it in parts.",
            MAX_SAMPLE_CELLS,
        )
        with self._explaining(observed):
            rows = (
                self.exact.draw(size, observed, rng, sampled.settings.n_jobs)
                if self.exact
                else None
            )
            if rows is None:
                rows, record = sampled.draw(size, observed, rng)
                self.diagnostics = Diagnostics(self.domain, record, observed)
        return rows

    def _mode(self, states: Mapping[int, int], exact: bool, warn: bool = False) -> Mode:
        mode = Mode(self.domain.decode(states))
        mode.exact = exact
        if warn and not exact:
            warnings.warn(
                "The exact mode is out of reach, so this is the best state found.",
                stacklevel=3,
            )
        return mode

    @contextmanager
    def _explaining(self, observed: Evidence) -> Iterator[None]:
        """Put labels on the engines' errors."""
        self.diagnostics = None
        try:
            yield
        except InfeasibleError:
            raise impossible(self.domain, observed, self.kb, self.potential) from None
        except ConvergenceError as error:
            if error.diagnostics is not None:
                self.diagnostics = error.diagnostics = Diagnostics(
                    self.domain, error.diagnostics, observed
                )
            raise


def impossible(
    domain: Domain,
    observed: Evidence,
    kb: KnowledgeBase | None,
    potential: Potential | None = None,
) -> InfeasibleError:
    """An error that names the tables and the evidence that leave no state."""
    culprits, fixed = "the model", list(observed)
    if kb and (found := Zeros(kb.layout, kb.probabilities > 0).blame(observed)):
        culprits, fixed = kb.describe(found[0]), found[1]
    elif potential and (
        found := Zeros(potential.layout, potential.values > -np.inf).blame(observed)
    ):
        scopes = (
            tuple(domain.names[v] for v in potential.layout.scopes[j]) for j in found[0]
        )
        culprits, fixed = f"the model's factors on {quoted(scopes)}", found[1]
    if not fixed:
        return InfeasibleError(
            f"The zeros of {culprits} leave no possible state. Correct them, or smooth the tables."
        )
    return InfeasibleError(
        f"The evidence {domain.describe_cell({v: observed[v] for v in fixed})} is impossible: the zeros of {culprits} "
        "rule it out. Give other evidence, or smooth the tables."
    )
