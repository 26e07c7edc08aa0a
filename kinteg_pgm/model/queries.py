"""What a model and the samplers share: labels in, an engine's answer, labels out."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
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
from ..core.layout import Layout, Scope
from ..core.potential import Evidence, Potential
from ..core.runtime import Seed, blas_threads
from ..core.zeros import Zeros
from ..inference.engines import Engine
from ..inference.mcmc import Record
from ..knowledge.base import KnowledgeBase
from ..knowledge.domain import Domain, Labelled
from ..knowledge.labels import Label
from .diagnostics import Diagnostics, FitDiagnostics

LabelledEvidence = Mapping[Label, Label] | None

MAX_SAMPLE_CELLS = 2_000_000_000  # 2 GB as a DataFrame, at one byte for each


class Mode(dict[Label, Label]):
    """A state of each variable. `exact` is False if it is only the best found."""

    exact = True

    def __repr__(self) -> str:
        states = super().__repr__()
        return states if self.exact else f"{states}  # the best found"


class Estimate(float):
    """A number with its `standard_error`, which is 0 if it is exact."""

    standard_error = 0.0


class Queryable(Labelled):
    """A distribution over labelled variables, and the engine that answers for it."""

    diagnostics: FitDiagnostics | None = None
    """Of the user's last query or sample; None if the answer has no error.

    It is only there to be looked at. The library reads the engine's own records.
    """

    def __init__(
        self, domain: Domain, engine: Engine, kb: KnowledgeBase | None
    ) -> None:
        self.domain = domain
        self.full_domain = domain.with_derived
        self.engine = engine
        self.potential = engine.sampled.potential
        self.kb = kb

    @property
    def n_jobs(self) -> int:
        """How many threads to use, or -1 for all cores. It can be set."""
        return self.engine.sampled.settings.n_jobs

    @n_jobs.setter
    def n_jobs(self, n_jobs: int) -> None:
        self.engine = self.engine.with_settings(n_jobs=n_jobs)

    @property
    def show_progress(self) -> bool:
        """Whether long runs show a bar in a terminal or notebook. It can be set."""
        return self.engine.sampled.settings.show_progress

    @show_progress.setter
    def show_progress(self, show_progress: bool) -> None:
        self.engine = self.engine.with_settings(show_progress=show_progress)

    def _query(
        self, engine: Engine, variables: Any, evidence: LabelledEvidence, seed: Seed
    ) -> tuple[list[int], np.ndarray]:
        """The variables in the order asked, and their table in the engines' order."""
        observed = self.full_domain.evidence(evidence)
        asked = self.full_domain.variables(variables, observed)
        table, _ = self._joint(engine, asked, observed, seed)
        return asked, table

    def _joint(
        self, engine: Engine, asked: Sequence[int], observed: Evidence, seed: Seed
    ) -> tuple[np.ndarray, Record | None]:
        check_cells(
            math.prod([self.full_domain.cards[v] for v in asked]),
            f"The table over {self.full_domain.describe(asked)}",
            "Ask for fewer variables, or sample.",
        )
        scopes = [tuple(sorted(asked))]
        tables, record = self._tables(engine, scopes, observed, seed, asked)
        return tables[0], record

    def _tables(
        self,
        engine: Engine,
        scopes: Sequence[Scope],
        observed: Evidence,
        seed: Seed,
        asked: Sequence[int] = (),
    ) -> tuple[list[np.ndarray], Record | None]:
        question = partial(engine.marginals, scopes, observed, seed)
        tables, record = ask(self, question, observed, asked)
        if record is None and engine.deviations is not None:
            self.diagnostics = FitDiagnostics(self.full_domain, engine, observed, asked)
        return tables, record

    def _marginals(
        self, engine: Engine, evidence: LabelledEvidence, seed: Seed, form: Callable
    ) -> dict[Label, Any]:
        """Each unobserved variable's table, as `form(variables, table)` labels it."""
        observed = self.full_domain.evidence(evidence)
        scopes = [(v,) for v in self.full_domain.unobserved(observed)]
        tables, _ = self._tables(engine, scopes, observed, seed)
        return {
            self.full_domain.names[scope[0]]: form(scope, table)
            for scope, table in zip(scopes, tables)
        }

    def _sample(
        self, engine: Engine, size: int, evidence: LabelledEvidence, seed: Seed
    ) -> pd.DataFrame:
        observed = self.full_domain.evidence(evidence)
        question = partial(engine.draw, self._checked_size(size), observed, seed)
        rows, _ = ask(self, question, observed)
        return self.domain.frame(rows)

    def _checked_size(self, size: int) -> int:
        size = check_count("size", size)
        check_cells(
            size * len(self.full_domain.names),
            f"A sample of {size:,} rows",
            "Draw it in parts.",
            MAX_SAMPLE_CELLS,
        )
        return size

    def _asked_or_all(self, variables: Any, observed: Evidence) -> list[int]:
        if variables is None:
            return self.full_domain.unobserved(observed)
        return self.full_domain.variables(variables, observed)

    def _mode(self, asked: Sequence[int], states: Evidence, exact: bool) -> Mode:
        """`states` has each asked variable, or its source."""
        if self.domain.derived:
            states = self.domain.functions.completed(states)
        mode = Mode(self.full_domain.decode({v: states[v] for v in asked}))
        mode.exact = exact
        return mode


def ask[Answer, RunRecord](
    source: Queryable,
    question: Callable[[], tuple[Answer, RunRecord]],
    observed: Evidence,
    asked: Sequence[int] = (),
) -> tuple[Answer, RunRecord]:
    """Put a user's question to an engine, and leave its diagnostics on `source`.

    The library's own questions use `labelled_errors` alone, and so leave no trace.
    """
    source.diagnostics = None
    try:
        with labelled_errors(source, observed):
            answer, record = question()
    except ConvergenceError as error:
        source.diagnostics = error.diagnostics
        raise
    if isinstance(record, Record):
        source.diagnostics = Diagnostics(
            source.full_domain, source.engine, observed, record, asked
        )
    return answer, record


@contextmanager
def labelled_errors(source: Queryable, observed: Evidence) -> Iterator[None]:
    """Ask the engines within `n_jobs`, and put labels on their errors."""
    try:
        with blas_threads(source.n_jobs):
            yield
    except InfeasibleError:
        raise impossible(source.domain, observed, source.kb, source.potential) from None
    except ConvergenceError as error:
        if error.diagnostics is not None:
            record = error.diagnostics
            error.diagnostics = Diagnostics(
                source.full_domain, source.engine, observed, record
            )
        raise


def impossible(
    domain: Domain,
    observed: Evidence,
    kb: KnowledgeBase | None,
    potential: Potential | None = None,
) -> InfeasibleError:
    """An error that names the tables and the evidence that leave no state."""
    describe_cell = domain.with_derived.describe_cell
    at_odds = domain.functions.contradiction(observed)
    if at_odds:
        source = domain.names[domain.functions.source(at_odds[0])]
        return InfeasibleError(
            f"The evidence {describe_cell({v: observed[v] for v in at_odds})} is "
            f"impossible: no state of {source!r} agrees with all of it. "
            "Correct it, or correct derived."
        )
    culprits, variables = _blame(domain, observed, kb, potential)
    if not variables:
        return InfeasibleError(
            f"The zeros of {culprits} leave no possible state. "
            "Correct them, or smooth the tables."
        )
    cell = describe_cell({v: observed[v] for v in variables})
    return InfeasibleError(
        f"The evidence {cell} is impossible: the zeros of {culprits} rule it out. "
        "Give other evidence, or smooth the tables."
    )


def _blame(
    domain: Domain,
    observed: Evidence,
    kb: KnowledgeBase | None,
    potential: Potential | None,
) -> tuple[str, list[int]]:
    """The tables at fault, in words, and the observed variables that are at fault.

    The user's own tables are blamed if they can be, and else the model's factors.
    """
    if kb:
        found = _blame_zeros(domain, observed, kb.layout, kb.table_set.allowed())
        if found:
            tables, variables = found
            return kb.describe(tables), variables
    if potential:
        allowed = potential.values > -np.inf
        found = _blame_zeros(domain, observed, potential.layout, allowed)
        if found:
            tables, variables = found
            scopes = [domain.names_of(potential.layout.scopes[j]) for j in tables]
            return f"the model's factors on {quoted(scopes)}", variables
    return "the model", list(observed)


def _blame_zeros(
    domain: Domain, observed: Evidence, layout: Layout, allowed: np.ndarray
) -> tuple[list[int], list[int]] | None:
    """`Zeros.blame`, where evidence on a derived variable is one more table."""
    functions = domain.functions
    derived = [v for v in observed if v >= functions.ordinary]
    states = {v: state for v, state in observed.items() if v < functions.ordinary}
    extended = layout.extended([(functions.source(v),) for v in derived])
    subsets = [functions.codes(v) == observed[v] for v in derived]
    found = Zeros(extended, np.concatenate([allowed, *subsets])).blame(states)
    if found is None:
        return None
    tables, variables = found
    variables += [derived[j - len(layout)] for j in tables if j >= len(layout)]
    return [j for j in tables if j < len(layout)], variables
