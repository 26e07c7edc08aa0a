"""How far a model is from each table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..knowledge.base import KnowledgeBase
from ..knowledge.display import Displayed, counted
from ..knowledge.domain import label_index

EXACT_TOLERANCE = 1e-6
SAMPLED_TOLERANCE = 0.015


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """The model's marginals beside the tables that it came from.

    Attributes
    ----------
    converged
        Whether the model is within `tol` of what its method defines. That may be far from conflicting tables.
    """

    kb: KnowledgeBase
    method: str
    converged: bool
    tol: float
    marginals: np.ndarray  # laid out as the knowledge base
    standard_errors: np.ndarray | None = None  # None if exact
    errors: Sequence[float] = ()

    @cached_property
    def _cell_errors(self) -> np.ndarray:
        """Each table's largest, in the order given."""
        return self._by_table(
            np.abs(self.marginals - self.kb.probabilities), np.maximum
        )

    @property
    def max_error(self) -> float:
        """The largest difference between a table's cell and the model's."""
        return float(self._cell_errors.max())

    @property
    def consistent(self) -> bool:
        """Whether the model reproduces every table, within `tol` and the rounding of whole counts."""
        return bool(
            (self._cell_errors <= self.tol + self.kb.whole / self.kb.totals).all()
        )

    @property
    def relaxed_mass(self) -> float:
        """The most probability that the model puts in the zeros of any one table."""
        return float(self.tables["relaxed_mass"].max())

    @cached_property
    def tables(self) -> pd.DataFrame:
        """For each table as given: its weight, and its distance from the model. `divergence` is KL(table || model)."""
        from scipy.special import rel_entr

        given, fitted, errors = (
            self.kb.probabilities,
            self.marginals,
            self.standard_errors,
        )
        if (
            errors is not None
        ):  # a cell that no draw reached is rarer than the error, not impossible
            fitted = np.where(
                (fitted == 0) & (given > 0),
                np.minimum(given, errors.max() ** 2),
                fitted,
            )
        columns = {
            "weight": self.kb.weights,
            "max_error": self._cell_errors,
            "total_variation": self._by_table(np.abs(self.marginals - given)) / 2,
            "divergence": np.maximum(self._by_table(rel_entr(given, fitted)), 0),
            "relaxed_mass": self._by_table(fitted * (given == 0)),
        }
        if errors is not None:
            columns["standard_error"] = self._by_table(errors, np.maximum)
        return pd.DataFrame(columns, label_index(self.kb.names).rename("table"))

    @property
    def history(self) -> pd.DataFrame:
        """The largest cell error after each of the solver's steps."""
        return pd.DataFrame({"error": np.array(self.errors, float)}).rename_axis(
            "iteration"
        )

    def _by_table(self, flat: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        return self.kb.layout.per_table(flat, reduce)[self.kb.slots]

    def _headline(self) -> str:
        tables = counted(len(self.kb), "table")
        reproduced = f"{tables} reproduced" + " to within one count" * (
            self.max_error > self.tol
        )
        outcome = reproduced if self.consistent else f"a compromise among {tables}"
        return (
            f"{self.method.capitalize()}, {'exact' if self.standard_errors is None else 'sampled'}: "
            f"{outcome if self.converged else 'NOT converged'}, largest cell error {self.max_error:.2g}"
        )

    def _details(self) -> pd.DataFrame:
        tables = self.tables.round(10).sort_values(
            "max_error", ascending=False, kind="stable"
        )
        return tables if self.relaxed_mass else tables.drop(columns="relaxed_mass")
