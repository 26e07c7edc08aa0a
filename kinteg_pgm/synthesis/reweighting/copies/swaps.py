"""A local search that trades one copy for another, among some candidate records."""

import numpy as np

from ....core.lanes import LANES, floats, load, store
from ....core.runtime import kernel, routine, subroutine
from .state import CANDIDATES

Array = np.ndarray

_BEYOND = 25.0  # the cost of a copy beyond the weight rounded up: more than any key
_LEAST_GAIN = 1e-4  # single precision cannot tell a smaller one from none
_MOST_SWEEPS = 8  # later ones find next to nothing


@kernel
def swap(
    vectors: Array,
    residual: Array,
    keys: Array,
    heat: float,
    floors: Array,
    copies: Array,
    gram: Array,
) -> None:
    """Lower the squared residual plus `heat` times the copies' keys, in place.

    `vectors` is [dimension, candidate], and `gram` is scratch for their products.
    """
    count = len(keys)
    norms = np.empty(count, np.float32)
    entries = np.empty(count, np.float32)  # the cost of one more copy
    _measure(vectors, residual, norms, entries)
    nexts = np.empty(count, np.float32)  # the key's part of that
    for j in range(count):
        nexts[j] = heat * _cost(keys[j], copies[j] + 1 - floors[j])
        entries[j] += nexts[j]
    products = gram[: count * count].reshape(count, count)
    is_known = np.zeros(count, np.bool_)
    terms = np.empty(len(vectors), np.uint32)

    for _ in range(_MOST_SWEEPS):
        has_moved = False
        for i in range(count):
            if copies[i] == 0:
                continue
            own = products[i]
            if not is_known[i]:
                _multiply(vectors, i, terms, own)
                is_known[i] = True
            last = heat * _cost(keys[i], copies[i] - floors[i])
            saved = entries[i] - nexts[i] - 2 * norms[i] + last
            j = _cheapest(entries, own, saved - _LEAST_GAIN * (1 + norms[i]))
            if j < 0 or j == i:
                continue
            other = products[j]
            if not is_known[j]:
                _multiply(vectors, j, terms, other)
                is_known[j] = True
            for k in range(count):
                entries[k] += other[k] - own[k]
            copies[i] -= 1
            copies[j] += 1
            for k in (i, j):
                entries[k] -= nexts[k]
                nexts[k] = heat * _cost(keys[k], copies[k] + 1 - floors[k])
                entries[k] += nexts[k]
            has_moved = True
        if not has_moved:
            break


@routine
def _measure(vectors: Array, residual: Array, norms: Array, rises: Array) -> None:
    """Each vector's square, and what adding it would add to the residual's."""
    for first in range(0, len(norms), LANES):
        norm = pull = floats(0)
        for dimension in range(len(residual)):
            line = load(vectors[dimension], first)
            norm += line * line
            pull += residual[dimension] * line
        store(norms, first, norm)
        store(rises, first, norm + 2 * pull)


@subroutine
def _cost(key: float, rank: int) -> float:
    """Of the copy that comes `rank` after the weight rounded down."""
    if rank == 1:
        return key
    return (rank - 1) * _BEYOND + (max(key, 0.0) if rank > 1 else min(key, 0.0))


@routine
def _multiply(vectors: Array, i: int, terms: Array, products: Array) -> None:
    """Twice one candidate's vector times each. `terms` is scratch."""
    used = 0
    for dimension in range(len(vectors)):
        terms[used] = dimension
        used += vectors[dimension, i] != 0
    for first in range(0, len(products), LANES):
        total = floats(0)
        for dimension in terms[:used]:
            total += vectors[dimension, i] * load(vectors[dimension], first)
        store(products, first, total + total)


@subroutine
def _cheapest(entries: Array, products: Array, limit: float) -> int:
    """The candidate whose cost is least, if it is below the limit, or else -1."""
    # A positive float orders as its bits do. With the candidate in the last bits, the
    # search is one maximum of integers, which runs in SIMD registers.
    best = np.int32(0)
    for j in range(len(entries)):
        gain = np.float32(np.float32(limit) - entries[j] + products[j]).view(np.int32)
        best = max(best, np.int32(gain & -CANDIDATES | j))
    return int(best) % CANDIDATES if best >= CANDIDATES else -1
