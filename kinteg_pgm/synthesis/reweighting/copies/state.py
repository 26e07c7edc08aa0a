"""The zones' copies, and the one zone that a thread is working on."""

from typing import NamedTuple

import numpy as np

from ....core.lanes import aligned
from ....core.runtime import bare_kernel, routine, subroutine
from ....fitting.weighting.oracle import (
    Work,
    add_multiple,
    add_pattern,
    find_ratios,
    work_for,
)
from .seed import Seed

Array = np.ndarray

CANDIDATES = 1024  # in a round of the search: half with copies. A power of 2.


class Zones(NamedTuple):
    """For each zone, or [zone, column]."""

    pools: Array
    scales: Array
    multipliers: Array
    fitted: Array
    prices: Array
    """Of a total's squared error."""
    is_strict: Array
    """Whether a total must be its fitted one, rounded. Others need only be near it."""
    shared_rows: Array
    """The count that a total is only a part of, or -1."""
    shared_prices: Array
    starts: Array
    """Where each zone's copies start in `picks`."""
    picks: Array
    """The record that each copy is of."""
    totals: Array

    def part(self, first: int, end: int) -> Zones:
        """Views of some zones."""
        starts = self.starts[first : end + 1]
        part = Zones(*(array[first:end] for array in self))
        picks = self.picks[starts[0] : starts[-1]]
        return part._replace(starts=starts - starts[0], picks=picks)


class Bench(NamedTuple):
    """One zone at a time. Its dimensions are the columns, and then the features."""

    work: Work

    # For each record of the seed:
    records: Array
    weights: Array
    copies: Array
    debts: Array
    """Its weights less its copies, in the zones so far."""

    # For each dimension:
    totals: Array
    carry: Array
    """Likewise."""
    aims: Array
    lows: Array
    highs: Array
    prices: Array
    boosts: Array
    is_strict: Array

    # For the candidates of a round:
    candidates: Array
    vectors: Array
    gram: Array


def bench_for(seed: Seed, zones: Zones) -> Bench:
    width = zones.totals.shape[1]
    dimensions = width + seed.features.shape[1]
    records = len(seed.features)
    return Bench(
        work=work_for(seed.sample.kinds, width),
        records=np.arange(records),
        weights=np.zeros(records),
        copies=np.zeros(records, np.int64),
        debts=np.zeros(records),
        totals=np.zeros(dimensions),
        carry=np.zeros(dimensions),
        aims=np.zeros(dimensions),
        lows=np.zeros(dimensions),
        highs=np.zeros(dimensions),
        prices=np.ones(dimensions),
        boosts=np.ones(dimensions),
        is_strict=np.zeros(dimensions, bool),
        candidates=np.empty(CANDIDATES, np.int64),
        vectors=aligned((dimensions, CANDIDATES + 16), np.float32),  # off a power of 2
        gram=aligned(CANDIDATES**2, np.float32),
    )


@subroutine
def pool_of(seed: Seed, zones: Zones, zone: int) -> tuple[int, int]:
    """Where its records start and end."""
    return seed.starts[zones.pools[zone]], seed.starts[zones.pools[zone] + 1]


@bare_kernel
def find_weights(seed: Seed, zones: Zones, zone: int, bench: Bench) -> None:
    first, end = pool_of(seed, zones, zone)
    weights = bench.weights[first:end]
    find_ratios(
        seed.sample,
        bench.records[first:end],
        zones.multipliers[zone],
        bench.work,
        weights,
    )
    old = seed.sample.old[first:end]
    for i in range(len(weights)):
        weights[i] *= zones.scales[zone] * old[i]


@routine
def keep(seed: Seed, zones: Zones, zone: int, bench: Bench) -> None:
    """Store the bench's copies and totals as the zone's."""
    first, end = pool_of(seed, zones, zone)
    place = zones.starts[zone]
    for record in range(first, end):
        for _ in range(bench.copies[record]):
            zones.picks[place] = record
            place += 1
    for column in range(zones.totals.shape[1]):
        zones.totals[zone, column] = bench.totals[column]


@routine
def recall(seed: Seed, zones: Zones, zone: int, bench: Bench) -> None:
    """The reverse."""
    first, end = pool_of(seed, zones, zone)
    bench.copies[first:end] = 0
    for record in zones.picks[zones.starts[zone] : zones.starts[zone + 1]]:
        bench.copies[record] += 1
    tally(seed, first, end, bench)


@routine
def tally(seed: Seed, first: int, end: int, bench: Bench) -> None:
    bench.totals[:] = 0
    for record in range(first, end):
        if bench.copies[record]:
            add_record(seed, record, bench.copies[record], bench.totals)


@subroutine
def add_record(seed: Seed, record: int, times: float, totals: Array) -> None:
    kinds = seed.sample.kinds
    add_pattern(kinds.left, seed.sample.lefts[record], times, totals)
    add_pattern(kinds.right, seed.sample.rights[record], times, totals)
    features = seed.features[record]
    add_multiple(features, times, totals[len(totals) - len(features) :])
