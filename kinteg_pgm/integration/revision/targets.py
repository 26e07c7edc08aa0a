"""What a revised network must meet: a range for each of some shares."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.layout import Layout
from ...fitting.measurements import Measurements

Array = np.ndarray

# Shares are compared by their logarithms, which are nearly linear in the logits. This
# much is added first, so that a target of 0 has one.
_FLOOR = 1e-6
_TINY = 1e-300


class Targets(NamedTuple):
    """Row i's share is `sums[i] @ marginals / groups[owners[i]] @ marginals`."""

    sums: sparse.csr_array
    groups: sparse.csr_array
    owners: Array
    lows: Array
    highs: Array
    slots: Array
    """The statement that each row is of."""

    @classmethod
    def of(
        cls, own: Measurements, layout: Layout, fitted: Array, tol: float
    ) -> Targets:
        """The rows as stated or, if they conflict, as in some `fitted` marginals.

        Each statement has one more row, for the cells that its meaning rules out.
        """
        shares = own.fitted(fitted)
        nearest = shares.clip(own.lows, own.highs)
        lows = own.lows
        highs = own.highs
        if np.abs(shares - nearest).max() > tol:
            lows = np.where(own.lows < own.highs, np.minimum(lows, shares), shares)
            highs = np.where(own.lows < own.highs, np.maximum(highs, shares), shares)
        slots = np.arange(len(layout))
        slot_of_row = np.zeros(len(shares) + 1, int)
        slot_of_row[own.cell_rows] = layout.per_cell(slots)
        ones = np.ones(layout.size)
        tables = sparse.csr_array((ones, np.arange(layout.size), layout.offsets))
        zeros = np.zeros(len(layout))
        every = cls(
            sparse.vstack([own.row_sums, tables.multiply(own.forbidden)], "csr"),
            sparse.vstack([own.group_sums, tables], "csr"),
            np.concatenate([own.groups, len(own.sizes) + slots]),
            np.concatenate([lows, zeros]),
            np.concatenate([highs, zeros]),
            np.concatenate([slot_of_row[:-1], slots]),
        )
        has_cells = every.sums.sum(axis=1) > 0
        return every.taken(has_cells & (every.masses(fitted) > _TINY))

    def taken(self, rows: Array) -> Targets:
        """The rows that a mask marks."""
        lists = (self.owners, self.lows, self.highs, self.slots)
        return Targets(self.sums[rows], self.groups, *[each[rows] for each in lists])

    def masses(self, marginals: Array) -> Array:
        return np.maximum(self.groups @ marginals, _TINY)[self.owners]

    def shares(self, marginals: Array) -> Array:
        return self.sums @ marginals / self.masses(marginals)

    def errors(self, marginals: Array) -> Array:
        """Each row's distance from its range."""
        shares = self.shares(marginals)
        return np.abs(shares - shares.clip(self.lows, self.highs))

    def scaled(self, shares: Array) -> Array:
        """On a scale on which all rows have about the same sampling variance."""
        return self._scales * np.log(shares + _FLOOR)

    def tables(self, marginals: Array, multipliers: Array) -> Array:
        """The gradient of `multipliers @ scaled(shares)` by the marginals."""
        masses = self.masses(marginals)
        shares = self.sums @ marginals / masses
        slopes = multipliers * self._scales / (shares + _FLOOR) / masses
        centring = np.bincount(self.owners, slopes * shares, self.groups.shape[0])
        return slopes @ self.sums - centring @ self.groups

    @property
    def _scales(self) -> Array:
        return np.sqrt(self.highs + _FLOOR)
