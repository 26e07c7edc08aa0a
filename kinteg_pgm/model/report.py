"""How far a model is from each table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ..knowledge.base import KnowledgeBase
from ..knowledge.display import Displayed, counted
from ..knowledge.domain import label_index

EXACT_TOLERANCE = 1e-6  # of a cell: one count in a million
SAMPLED_TOLERANCE = 0.015  # of a cell: well clear of the chains' own standard error

_DIGITS_SHOWN = 10  # the rest is round-off, which would print as noise


@dataclass(frozen=True, eq=False, repr=False)
class Report(Displayed):
    """The model's marginals beside the tables that it came from: `model.report`.

    Parameters
    ----------
    kb : KnowledgeBase
        The tables.
    method : str
        The name of the method that made the model.
    converged : bool
        Whether the model is within `tol` of what its method defines. That may be far
        from tables that conflict.
    tol : float
        The largest distance of a cell's probability from that optimum.
    marginals : ndarray
        The model's probability of every cell, laid out as `kb.probabilities`.
    standard_errors : ndarray, optional
        Those of `marginals`; None if they are exact.
    errors : sequence of float, optional
        The largest cell error after each of the solver's steps.

    Examples
    --------
    >>> import kinteg_pgm as kp
    >>> votes = pd.Index(["no", "yes"], name="vote")
    >>> polls = {"big": pd.Series([90, 210], votes), "small": pd.Series(50, votes)}
    >>> report = kp.min_relative_entropy(KnowledgeBase(polls)).report
    >>> report.converged, report.consistent
    (True, False)
    >>> report.tables["max_error"].round(3).to_dict()
    {'big': 0.05, 'small': 0.15}
    """

    kb: KnowledgeBase
    method: str
    converged: bool
    tol: float
    marginals: np.ndarray
    standard_errors: np.ndarray | None = None
    errors: Sequence[float] = ()

    @property
    def max_error(self) -> float:
        """The largest difference between a table's cell and the model's."""
        return float(self._largest_errors.max())

    @property
    def consistent(self) -> bool:
        """Whether every table is reproduced, within `tol` plus one whole count."""
        one_count = np.where(self.kb.whole, 1, 0) / self.kb.totals
        return bool((self._largest_errors <= self.tol + one_count).all())

    @property
    def relaxed_mass(self) -> float:
        """The most probability that the model puts in the zeros of any one table."""
        return float(self.tables["relaxed_mass"].max())

    @cached_property
    def tables(self) -> pd.DataFrame:
        """A row for each table, in the order given, with its distance from the model.

        The columns are its `weight`, its largest cell error `max_error`, the
        `total_variation`, the `divergence` KL(table || model), the `relaxed_mass` in
        its zeros and, if the marginals were sampled, their largest `standard_error`.
        """
        from scipy.special import rel_entr  # slow to import

        given = self.kb.probabilities
        fitted = self._fitted()
        columns = {
            "weight": self.kb.weights,
            "max_error": self._largest_errors,
            "total_variation": self._by_table(np.abs(self.marginals - given)) / 2,
            "divergence": np.maximum(self._by_table(rel_entr(given, fitted)), 0),
            "relaxed_mass": self._by_table(np.where(given == 0, fitted, 0)),
        }
        if self.standard_errors is not None:
            columns["standard_error"] = self._by_table(self.standard_errors, np.maximum)
        return pd.DataFrame(columns, label_index(self.kb.names).rename("table"))

    @property
    def history(self) -> pd.DataFrame:
        """The largest cell error after each of the solver's steps, as `error`."""
        history = pd.DataFrame({"error": np.array(self.errors, float)})
        return history.rename_axis("iteration")

    @cached_property
    def _largest_errors(self) -> np.ndarray:
        errors = np.abs(self.marginals - self.kb.probabilities)
        return self._by_table(errors, np.maximum)

    def _fitted(self) -> np.ndarray:
        """The marginals, where a filled cell that no draw reached is only rare."""
        if self.standard_errors is None:
            return self.marginals
        given = self.kb.probabilities
        unreached = (self.marginals == 0) & (given > 0)
        under_one_draw = self.standard_errors.max() ** 2
        return np.where(unreached, np.minimum(given, under_one_draw), self.marginals)

    def _by_table(self, flat: np.ndarray, reduce: np.ufunc = np.add) -> np.ndarray:
        """One number for each table, in the order given."""
        return self.kb.layout.per_table(flat, reduce)[self.kb.slots]

    def _outcome(self) -> str:
        tables = counted(len(self.kb), "table")
        if not self.converged:
            return "NOT converged"
        if not self.consistent:
            return f"a compromise among {tables}"
        if self.max_error > self.tol:
            return f"{tables} reproduced to within one count"
        return f"{tables} reproduced"

    def _headline(self) -> str:
        engine = "exact" if self.standard_errors is None else "sampled"
        return (
            f"{self.method.capitalize()}, {engine}: {self._outcome()}, "
            f"largest cell error {self.max_error:.2g}"
        )

    def _details(self) -> pd.DataFrame:
        tables = self.tables.round(_DIGITS_SHOWN)
        tables = tables.sort_values("max_error", ascending=False, kind="stable")
        return tables if self.relaxed_mass else tables.drop(columns="relaxed_mass")
