"""What a run of Markov chains did, and how far to trust it, in labels."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.potential import Evidence
from ..inference.mcmc import Record
from ..knowledge.display import Displayed, counted
from ..knowledge.domain import Domain, Label, label_index


class Diagnostics(Displayed):
    """Convergence of one run. R-hat and effective sample size are those of each state's indicator.

    Attributes
    ----------
    moves, chains, burn_in, thin, sweeps
        What was run. `sweeps` counts all of each chain's, those of burn-in too.
    """

    def __init__(
        self,
        domain: Domain,
        record: Record,
        evidence: Evidence,
        asked: Sequence[int] = (),
    ) -> None:
        self._domain, self._record, self._asked = domain, record, list(asked)
        self._variables = domain.unobserved(evidence)
        self.state_names = domain.state_names
        self.moves, self.chains = record.moves, record.draws.shape[2]
        self.burn_in, self.thin, self.sweeps = (
            record.burn_in,
            record.thin,
            record.sweeps,
        )

    @property
    def converged(self) -> bool:
        return self._record.converged

    @property
    def frozen(self) -> list[Label]:
        """The variables that never moved, with nothing to show that they should not."""
        return [self._domain.names[v] for v in np.flatnonzero(self._record.frozen)]

    @property
    def r_hat(self) -> float:
        """The largest, where states that are rare in all chains count little."""
        return self._record.summary.worst_r_hat

    @property
    def ess(self) -> float:
        """The effective sample size of the slowest state."""
        summary = self._record.summary
        return (
            summary.draws / max(summary.correlation_time, 1e-12)
            if summary.variance.any()
            else summary.draws
        )

    @property
    def standard_error(self) -> pd.Series:
        """For each cell of the query or, after any other call, for each state of each variable."""
        if not self._asked:
            return self.table["standard_error"]
        errors = self._record.estimates(
            [tuple(sorted(self._asked))], self._record.summary.standard_error
        )
        return self._domain.series(self._asked, errors[0]).rename("standard_error")

    @cached_property
    def table(self) -> pd.DataFrame:
        """For each state of each variable: probability, standard error, effective sample size and R-hat."""
        domain, summary = self._domain, self._record.summary
        cells = [
            summary.layout.offsets[v] + code
            for v in self._variables
            for code in domain.shown[v]
        ]
        rows = [
            (domain.names[v], label)
            for v in self._variables
            for label in domain.state_names[domain.names[v]]
        ]
        levels = [label_index(row[level] for row in rows) for level in range(2)]
        columns = [summary.mean, summary.standard_error, summary.ess, summary.r_hat]
        return pd.DataFrame(
            np.column_stack(columns)[cells],
            pd.MultiIndex.from_arrays(levels, names=["variable", "state"]),
            ["probability", "standard_error", "ess", "r_hat"],
        )

    @property
    def draws(self) -> dict[Label, np.ndarray]:
        """For each variable, its state's place in `state_names` as [chain, draw]. Of a long query, the last part."""
        domain = self._domain
        return {
            domain.names[v]: np.argsort(domain.shown[v])[self._record.draws[:, v].T]
            for v in self._variables
        }

    def to_arviz(self) -> Any:
        """The draws as an xarray Dataset, which ArviZ's functions take."""
        import xarray

        return xarray.Dataset(
            {
                str(name): (("chain", "draw"), draws)
                for name, draws in self.draws.items()
            },
            {"chain": range(self.chains), "draw": range(len(self._record.draws))},
        )

    def _headline(self) -> str:
        return (
            f"{'Converged' if self.converged else 'Not converged'}: {counted(self.chains, 'chain')} of "
            f"{', '.join(self.moves)}, burn-in {self.burn_in:,}, thinning {self.thin:,}, R-hat {self.r_hat:.3f}, "
            f"effective sample size {self.ess:,.0f}"
        )

    def _details(self) -> pd.DataFrame:
        return self.table
