"""The linear functions of the marginals that a loss is about.

Every cell of the tables is one. Statements add rows after those, so a solver's vectors
run over the cells and then the rows. Full tables alone need no `Statistics` at all.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.errors import check_cells

Array = np.ndarray

# Written out, a group has an entry for each of its rows and cells. A Hessian leaves out
# the centring of a larger one, which is one direction that L-BFGS soon learns.
_SMALL_GROUP = 4096
_MOST_ENTRIES = 10**7
_LARGEST_EXPONENT = 30.0  # a slack is at most 1, so a step to this is refused anyway


@dataclass(frozen=True, eq=False)
class Statistics:
    """Row `i` is `sums[i] @ cells - ratios[i] * groups[owners[i]] @ cells + slack`.

    A row with a ratio is centred: it is 0 where its share of its group is that ratio.
    A row with a side of 1 or -1 is an upper or a lower bound. It has a positive slack
    of that sign, which stands beside the model as one more exponential.
    """

    sums: sparse.csr_array
    groups: sparse.csr_array
    owners: Array
    ratios: Array
    sides: Array
    log_slacks: Array
    """Where the row's multiplier is 0."""
    twins: Array
    """[lower or upper, range]: the bounds that differ only in their slack."""
    sharpness: float = 1.0
    """The entropy of the slacks counts one over this."""

    @property
    def cells(self) -> int:
        return self.sums.shape[1]

    def tables(self, multipliers: Array) -> Array:
        """The log-tables that some multipliers of the cells and rows amount to."""
        rows = multipliers[self.cells :]
        centring = np.bincount(self.owners, rows * self.ratios, self.groups.shape[0])
        return (
            multipliers[: self.cells] + self._sums_t @ rows - self._groups_t @ centring
        )

    def expected(self, marginals: Array) -> Array:
        """The cells and the rows, without slack."""
        rows = self.sums @ marginals - self.ratios * self.masses(marginals)
        return np.concatenate([marginals, rows])

    def masses(self, marginals: Array) -> Array:
        """The probability of each row's group."""
        return (self.groups @ marginals[: self.cells])[self.owners]

    def slacks(self, multipliers: Array) -> Array:
        """Each row's, which is 0 unless it is a bound."""
        return np.exp(self._log_slacks_at(multipliers)) * (self.sides != 0)

    def sharpened(self, multipliers: Array, factor: float) -> Statistics:
        """The next step of the exponential method of multipliers (Bertsekas)."""
        logs = self._log_slacks_at(multipliers)
        return replace(self, log_slacks=logs, sharpness=self.sharpness * factor)

    def widened(self, cells: int) -> Statistics:
        """The same rows, where so many more cells follow the others."""
        sums, groups = (
            sparse.hstack([part, sparse.csr_array((part.shape[0], cells))], "csr")
            for part in (self.sums, self.groups)
        )
        return replace(self, sums=sums, groups=groups)

    def second_moments(self, marginals: Array) -> Array:
        """Of the rows: about their variances, and cheap."""
        cells = marginals[: self.cells]
        cross = self.ratios * (
            self.ratios * self.masses(cells) - 2 * (self.sums @ cells)
        )
        return np.abs(self._squares @ cells + cross)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """[row, cell], written out."""
        entries = int(self._group_sizes[self.owners[self.ratios != 0]].sum())
        remedy = "Make them soft counts, or split them by their conditions."
        check_cells(entries, "The conflicting conditionals", remedy, _MOST_ENTRIES)
        return self._centred(self.ratios)

    @cached_property
    def rough_matrix(self) -> sparse.csr_array:
        """[cell or row, cell], for a Hessian."""
        rows = np.bincount(self.owners, minlength=self.groups.shape[0])
        is_small = (rows * self._group_sizes <= _SMALL_GROUP) | (rows <= 2)
        centred = self._centred(self.ratios * is_small[self.owners])
        return sparse.vstack([sparse.eye_array(self.cells), centred], format="csr")

    def _centred(self, ratios: Array) -> sparse.csr_array:
        rows = np.flatnonzero(ratios)
        shape = (len(ratios), self.groups.shape[0])
        chosen = sparse.csr_array((ratios[rows], (rows, self.owners[rows])), shape)
        return self.sums - chosen @ self.groups

    def _log_slacks_at(self, multipliers: Array) -> Array:
        exponents = self.sharpness * self.sides * multipliers[self.cells :]
        return np.minimum(self.log_slacks + exponents, _LARGEST_EXPONENT)

    @cached_property
    def _group_sizes(self) -> Array:
        return np.diff(self.groups.indptr).astype(np.int64)

    @cached_property
    def _sums_t(self) -> sparse.csc_array:
        return self.sums.T

    @cached_property
    def _groups_t(self) -> sparse.csc_array:
        return self.groups.T

    @cached_property
    def _squares(self) -> sparse.csr_array:
        return self.sums.power(2)
