"""What the weights of some zones should add up to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .kinds import Kinds
from .oracle import weigh_zones, work_for

Array = np.ndarray


class Targets(NamedTuple):
    """For each row. In a group, the figures are shares of the group's total."""

    lows: Array
    highs: Array
    """The range that costs nothing. For most rows both ends are the same."""
    weights: Array
    """What its loss is multiplied by; infinite if it is hard."""
    variances: Array
    """Of its Gaussian noise, or 0 if its loss is the Poisson deviance."""
    groups: Array
    """The group that it is a share of, or -1 for a count."""
    sizes: Array
    """The sample size behind a share, or NaN if it counts as its group's total."""

    @classmethod
    def of_counts(cls, counts: Array, weight: float) -> Targets:
        ones = np.ones(len(counts))
        return cls(
            counts, counts, weight * ones, 0 * ones, np.full(len(counts), -1), ones
        )

    @classmethod
    def joined(cls, parts: Sequence[Targets]) -> Targets:
        return cls(*map(np.concatenate, zip(*parts)))

    def take(self, rows: Array) -> Targets:
        return Targets(*(field[rows] for field in self))

    def nearest(self, fitted: Array) -> Array:
        """The point of each row's range."""
        return fitted.clip(self.lows, self.highs)

    def as_counts(self, wholes: Array) -> Targets:
        """The same loss, where each row's group has a known total."""
        factors = np.where(self.groups < 0, 1, wholes)
        is_sample = (self.groups >= 0) & (factors > 0) & (self.variances == 0)
        is_sample &= ~np.isnan(self.sizes)
        ones = np.ones(len(factors))
        return self._replace(
            lows=self.lows * factors,
            highs=self.highs * factors,
            weights=self.weights
            * np.divide(self.sizes, factors, ones, where=is_sample),
            variances=self.variances * factors**2,
            groups=np.full(len(factors), -1),
        )

    @property
    def hard(self) -> Array:
        return self.weights == np.inf

    @property
    def empty(self) -> Array:
        """The rows that are given as exactly 0."""
        return (self.highs == 0) & (self.variances == 0)


@dataclass(frozen=True, eq=False)
class Problem:
    """A place is one column in one zone, and a row is a sum over places."""

    kinds: Kinds
    width: int
    """How many columns there are."""
    pools: Array
    """For each zone, the pool of records that serves it."""
    scales: Array
    """For each zone, what the old weights are multiplied by before the bounds apply."""
    sums: sparse.csr_array
    """[row, place]."""
    wholes: sparse.csr_array
    """[group, place]."""
    targets: Targets

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.pools), self.width

    @cached_property
    def reach(self) -> sparse.csr_array:
        """[row, zone], above 0 where a row or its group has a place in the zone."""
        places = abs(self.sums) + self.denominators
        parts = (places.data, places.indices // self.width, places.indptr)
        reach = sparse.csr_array(parts, (places.shape[0], len(self.pools)), copy=True)
        reach.sum_duplicates()
        return reach

    @cached_property
    def denominators(self) -> sparse.csr_array:
        """[row, place]: each row's group."""
        return (
            incidence(self.targets.groups, self.wholes.shape[0]).T.tocsr() @ self.wholes
        )

    @cached_property
    def regions(self) -> Array:
        """For each zone, its region. No row has places in two regions."""
        reach = self.reach
        zones = len(self.pools)
        firsts = self.first_zones.repeat(np.diff(reach.indptr))
        if (firsts == reach.indices).all():
            return np.arange(zones)
        graph = sparse.coo_array((reach.data, (firsts, reach.indices)), (zones, zones))
        return connected_components(graph, directed=False)[1]

    @cached_property
    def first_zones(self) -> Array:
        """For each row, a zone that it has a place in. Any will do if it has none."""
        return np.append(self.reach.indices, 0)[self.reach.indptr[:-1]]

    def totals(self, multipliers: Array) -> Array:
        """[zone, column], from the same."""
        totals = np.empty(self.shape)
        work = work_for(self.kinds, self.width)
        weigh_zones(self.kinds, self.pools, self.scales, multipliers, work, totals)
        return totals

    @cached_property
    def prior_totals(self) -> Array:
        """Those of the scaled old weights."""
        pools, of_zones = np.unique(self.pools, return_inverse=True)
        unbounded = self.kinds._replace(low=0.0, high=np.inf)
        once = replace(self, kinds=unbounded, pools=pools, scales=np.ones(len(pools)))
        return once.totals(np.zeros(once.shape))[of_zones] * self.scales[:, None]

    def fitted(self, totals: Array) -> Array:
        """Each row's count or share. The share of an empty group is NaN."""
        wholes = np.append(self.wholes @ totals.ravel(), 1)[self.targets.groups]
        return self.sums @ totals.ravel() / np.where(wholes > 0, wholes, np.nan)

    def with_rows(self, rows: Array) -> Problem:
        return replace(self, sums=self.sums[rows], targets=self.targets.take(rows))

    def part(self, zones: Array, rows: Array) -> Problem:
        """The problem of some zones, in order, and of rows that lie within them."""
        targets = self.targets.take(rows)
        groups = np.unique(targets.groups[targets.groups >= 0])
        renumbered = np.where(
            targets.groups < 0, -1, groups.searchsorted(targets.groups)
        )

        def narrowed(matrix: sparse.csr_array) -> sparse.csr_array:
            zone, column = np.divmod(matrix.indices, self.width)
            places = zones.searchsorted(zone) * self.width + column
            shape = (matrix.shape[0], len(zones) * self.width)
            return sparse.csr_array((matrix.data, places, matrix.indptr), shape)

        return replace(
            self,
            pools=self.pools[zones],
            scales=self.scales[zones],
            sums=narrowed(self.sums[rows]),
            wholes=narrowed(self.wholes[groups]),
            targets=targets._replace(groups=renumbered),
        )


class Solution(NamedTuple):
    """For each zone."""

    multipliers: Array
    totals: Array
    failed: Array

    def put(self, zones: Array, part: Solution) -> None:
        for whole, own in zip(self, part):
            whole[zones] = own


def incidence(owners: Array, count: int) -> sparse.csr_array:
    """[owner, item], where an item's owner may be -1."""
    items = np.flatnonzero(owners >= 0)
    entries = (np.ones(len(items)), (owners[items], items))
    return sparse.csr_array(entries, (count, len(owners)))
