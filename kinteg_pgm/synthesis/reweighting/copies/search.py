"""The search for one zone's copies, in rounds that cool.

Each candidate gets a random key, such that taking those with keys below 0 would be an
unbiased sample. A round lowers the controls' squared errors plus the heat times the
copies' keys. So of the many ways to meet the controls it takes a likely one.
"""

import math

import numpy as np

from ....core.lanes import LANES
from ....core.runtime import kernel, routine
from .rows import SHARED_HARD
from .seed import Seed
from .state import Bench, Zones, add_record, keep, pool_of, recall
from .swaps import swap

Array = np.ndarray

COOLING = 0.25  # of the heat in each round. The reach grows as much.

_FIRST_REACH = 3.0  # candidates without a copy, for each unit of their weight
_LEAST_HEAT = 0.002  # still breaks ties, but outweighs no control
_COPIES_IN_ROUND = 2000  # larger zones take more rounds before they cool
_MOST_WARM_ROUNDS = 50
_BOOST = 2.0  # of a control's price for each round that misses it
_RELIEF = 0.85  # and for each that meets it
_MOST_BOOST = 64.0  # which single precision can still add to the keys
_HARD_MISS = 1e9  # the error of a zone's hard control that is off by 1: above all
_HARD_PATIENCE = 1000  # rounds, which are still quicker than an integer program
_DEBT = 0.8  # what a record's key falls by, for each copy that it is owed
_LEAST_CHANCE = 1e-9  # keeps keys finite


@kernel
def search(
    seed: Seed,
    zones: Zones,
    zone: int,
    heat: float,
    patience: int,
    bench: Bench,
    rng: np.random.Generator,
) -> None:
    """Improve the copies on the bench, and leave the best there and in `zones`."""
    first, end = pool_of(seed, zones, zone)
    size = zones.starts[zone + 1] - zones.starts[zone]
    is_new = heat == 1
    warm_rounds = is_new * min(
        min(size, end - first) // _COPIES_IN_ROUND, _MOST_WARM_ROUNDS
    )
    least = np.inf if is_new else _error(bench)
    reach = _FIRST_REACH / heat
    bench.boosts[:] = 1
    stalled = 0
    while least > 0 and stalled < (
        _HARD_PATIENCE if is_new and least >= _HARD_MISS else patience
    ):
        _round(seed, first, end, heat, reach, bench, rng)
        if warm_rounds:
            warm_rounds -= 1
            continue
        stalled += 1
        if _error(bench) < least:
            least = _error(bench)
            stalled = 0
            keep(seed, zones, zone, bench)
        for d, total in enumerate(bench.totals):  # this leads out of local minima
            if bench.lows[d] <= total <= bench.highs[d]:
                bench.boosts[d] = max(bench.boosts[d] * _RELIEF, 1)
            else:
                bench.boosts[d] = min(bench.boosts[d] * _BOOST, _MOST_BOOST)
        heat = max(heat * COOLING, _LEAST_HEAT)
        reach = min(reach / COOLING, 1 / _LEAST_CHANCE)
    if stalled:
        recall(seed, zones, zone, bench)


@routine
def _error(bench: Bench) -> float:
    error = 0.0
    for d, total in enumerate(bench.totals):
        if bench.is_strict[d]:
            miss = max(bench.lows[d] - total, total - bench.highs[d], 0.0)
            price = bench.prices[d]
            error += (_HARD_MISS if price > SHARED_HARD else price) * miss * miss
    return error


@kernel
def _round(
    seed: Seed,
    first: int,
    end: int,
    heat: float,
    reach: float,
    bench: Bench,
    rng: np.random.Generator,
) -> None:
    """One search among fresh candidates, with fresh keys."""
    count = _choose(first, end, reach, rng.random(), rng.random(), bench)
    candidates = bench.candidates[:count]
    count += -count % LANES  # with candidates that are never taken
    copies = np.zeros(count, np.int64)
    floors = np.zeros(count, np.int64)
    keys = np.full(count, np.inf)
    vectors = bench.vectors
    vectors[:, :count] = 0
    for j, record in enumerate(candidates):
        weight = bench.weights[record]
        copies[j] = bench.copies[record]
        floors[j] = int(weight)
        fraction = weight - floors[j]
        low = 0.0
        high = min(reach * weight, 1.0)
        if heat == 1:  # keys that agree with the sample, and so leave its balance
            low, high = (0.0, fraction) if copies[j] > floors[j] else (fraction, high)
        draw = low + rng.random() * (high - low)
        keys[j] = math.log(_odds(draw) / _odds(fraction)) - _DEBT * bench.debts[record]
        add_record(seed, record, 1.0, vectors[:, j])

    residual = np.empty(len(vectors))
    for d in range(len(vectors)):
        scale = math.sqrt(
            bench.prices[d] * (bench.boosts[d] if bench.is_strict[d] else heat)
        )
        residual[d] = scale * (bench.totals[d] - bench.aims[d])
        line = vectors[d]
        for j in range(count):
            line[j] *= np.float32(scale)
    swap(vectors, residual, keys, heat, floors, copies, bench.gram)
    for j, record in enumerate(candidates):
        if copies[j] != bench.copies[record]:
            add_record(seed, record, copies[j] - bench.copies[record], bench.totals)
            bench.copies[record] = copies[j]


@routine
def _odds(chance: float) -> float:
    chance = min(max(chance, _LEAST_CHANCE), 1 - _LEAST_CHANCE)
    return chance / (1 - chance)


@routine
def _choose(
    first: int, end: int, reach: float, held: float, other: float, bench: Bench
) -> int:
    """Sample the records with copies, and others by weight. Returns how many.

    Both samples are systematic, and start at `held` and at `other`.
    """
    weights = bench.weights[first:end]
    copies = bench.copies[first:end]
    all_held = 0.0
    all_others = 0.0
    for i in range(len(weights)):
        all_held += copies[i] > 0
        all_others += (copies[i] == 0) * min(reach * weights[i], 1.0)
    half = len(bench.candidates) // 2 - 1
    held_rate = half / max(all_held, half)
    other_rate = half / max(all_others, half)
    count = 0
    for i in range(len(weights)):
        held += (copies[i] > 0) * held_rate
        other += (copies[i] == 0) * other_rate * min(reach * weights[i], 1.0)
        if held >= 1 or other >= 1:
            held -= held >= 1
            other -= other >= 1
            bench.candidates[count] = first + i
            count += 1
    return count
