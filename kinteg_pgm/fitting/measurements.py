"""What statements say, as shares of groups of cells: the one form for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import sparse

Array = np.ndarray

NOWHERE = -1  # the row or group of a cell that is in none


@dataclass(frozen=True, eq=False)
class Measurements:
    """Rows of some tables' cells, each with the share of its group that it should have.

    A row's share is the sum of its cells' probabilities times their scores, over the
    probability of its group. A full table is one group with a row for each cell. A
    conditional has a group for each condition, and a mean has one row in each group.
    """

    # For each cell:
    cell_rows: Array
    cell_groups: Array
    scores: Array
    """1, except that a mean has its values here, scaled to run from 0 to 1."""
    forbidden: Array
    """Zeros that the statement's meaning implies, and that are never relaxed."""

    # For each row:
    groups: Array
    shares: Array
    lows: Array
    highs: Array
    """The range that costs nothing. For most rows both ends are the share itself."""
    errors: Array
    """The share's standard error if its noise is Gaussian, and 0 for counts."""

    # For each group:
    sizes: Array
    """The sample size, in the statement's own units."""
    weights: Array
    """The sample size that the group counts as; infinite if it is hard."""
    conditional: Array
    """False if the group is the whole population."""

    @classmethod
    def of_table(cls, probabilities: Array, size: float, weight: float) -> Measurements:
        """A full table of counts."""
        zeros = np.zeros(len(probabilities), int)
        return cls(
            cell_rows=np.arange(len(zeros)),
            cell_groups=zeros,
            scores=np.ones(len(zeros)),
            forbidden=np.zeros(len(zeros), bool),
            groups=zeros,
            shares=probabilities,
            lows=probabilities,
            highs=probabilities,
            errors=np.zeros(len(zeros)),
            sizes=np.array([size], float),
            weights=np.array([weight], float),
            conditional=np.zeros(1, bool),
        )

    @classmethod
    def joined(cls, parts: Sequence[Measurements]) -> Measurements:
        """The measurements of several tables, end to end."""
        arrays = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(cls)
        }
        cells = [len(part.cell_rows) for part in parts]
        rows = [len(part.groups) for part in parts]
        groups = [len(part.sizes) for part in parts]
        for name, owners, numbered in (
            ("cell_rows", cells, rows),
            ("cell_groups", cells, groups),
            ("groups", rows, groups),
        ):
            firsts = np.repeat(np.cumsum(numbered) - numbered, owners)
            arrays[name] = np.where(arrays[name] < 0, NOWHERE, arrays[name] + firsts)
        return cls(**arrays)

    @property
    def hard(self) -> Array:
        """For each row."""
        return self.weights[self.groups] == np.inf

    @property
    def empty(self) -> Array:
        """The rows that are given as exactly 0."""
        return (self.highs == 0) & (self.errors == 0)

    @cached_property
    def row_sums(self) -> sparse.csr_array:
        """[row, cell], with the scores."""
        return _incidence(self.cell_rows, len(self.groups), self.scores)

    @cached_property
    def group_sums(self) -> sparse.csr_array:
        """[group, cell]."""
        return _incidence(self.cell_groups, len(self.sizes), np.ones(len(self.scores)))

    def fitted(self, marginals: Array) -> Array:
        """Each row's share in a model. In an impossible group, it is as stated."""
        masses = (self.group_sums @ marginals)[self.groups]
        stated = self.shares.copy()
        return np.divide(
            self.row_sums @ marginals, masses, out=stated, where=masses > 0
        )

    def zeros(self, relax: bool) -> Array:
        """The cells that have no probability. With `relax`, only the hard ones."""
        empty = self.empty & self.hard if relax else self.empty
        in_empty_row = np.append(empty, False)[self.cell_rows]
        return self.forbidden | (in_empty_row & (self.scores > 0))


def _incidence(owners: Array, count: int, values: Array) -> sparse.csr_array:
    cells = np.flatnonzero(owners >= 0)
    return sparse.csr_array(
        (values[cells], (owners[cells], cells)), (count, len(owners))
    )
