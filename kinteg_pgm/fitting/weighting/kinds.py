"""Records as a sparse matrix of old weights, between two lists of patterns.

The controls are split into a left and a right half. Many records agree on each half,
even where no two agree on both, so most work is done once for each pattern.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...core.runtime import bare_kernel, on_threads, routine

Array = np.ndarray

_RECORDS_WORTH_THREADS = 100_000  # fewer take less time than handing them over


class Tally(NamedTuple):
    """What each record, or each of their members, adds to the columns of a control."""

    codes: Array
    columns: Array
    """The column of each code, or -1."""
    scores: Array | None = None
    """How much each adds, if that is not 1. None is negative."""
    owners: Array | None = None
    """The record of each member."""


class Patterns(NamedTuple):
    """The distinct rows of [record, column], pool by pool, as a CSR matrix."""

    pools: Array
    """Where each pool's patterns start."""
    starts: Array
    columns: Array
    values: Array


class Kinds(NamedTuple):
    """The old weight of each pair of patterns, as a CSR matrix, and the bounds."""

    left: Patterns
    right: Patterns
    starts: Array
    partners: Array
    masses: Array
    low: float
    high: float


class Sample(NamedTuple):
    """The records behind some kinds. A pool holds those that serve the same zones."""

    kinds: Kinds
    pools: Array
    old: Array
    lefts: Array
    rights: Array


def merged(
    tallies: Sequence[Tally],
    pools: Array,
    pool_count: int,
    old: Array,
    bounds: tuple[float, float],
) -> Sample:
    """Merge records, given with their pools and their old weights."""
    (left, lefts), (right, rights) = on_threads(
        lambda half: _patterns(half, pools, pool_count),
        _halves(tallies, len(old)),
        -1 if len(old) > _RECORDS_WORTH_THREADS else 1,
    )
    starts = np.zeros(len(left.starts), np.uint32)
    partners = np.empty(len(old), np.uint32)
    masses = np.empty(len(old))
    _sort_by_left(lefts, rights, old, starts, partners, masses)
    places = np.full(len(right.starts), -1)
    count = _add_duplicates(starts, partners, masses, places)
    kinds = Kinds(left, right, starts, partners[:count], masses[:count], *bounds)
    return Sample(kinds, pools, old, lefts, rights)


def matrix_of(patterns: Patterns, width: int) -> sparse.csr_array:
    """[pattern, column]."""
    parts = (patterns.values, patterns.columns, patterns.starts)
    return sparse.csr_array(parts, (len(patterns.starts) - 1, width))


def _halves(tallies: Sequence[Tally], records: int) -> list[list[Tally]]:
    """Two sets of tallies with about equally many patterns."""

    def variety(tally: Tally) -> float:
        values = len(tally.columns) if tally.scores is None else records
        return math.log(values) * max(len(tally.codes) / records, 1)

    halves: list[list[Tally]] = [[], []]
    for tally in sorted(tallies, key=variety, reverse=True):
        min(halves, key=lambda half: sum(map(variety, half))).append(tally)
    return halves


def _patterns(
    tallies: Sequence[Tally], pools: Array, pool_count: int
) -> tuple[Patterns, Array]:
    """The patterns in an order that is not that of the records, and each record's."""
    # Among a million patterns, two share a hash of 64 bits once in 40 million runs.
    hashes = pools.astype(np.uint64)
    for tally in tallies:
        bits = None if tally.scores is None else tally.scores.view(np.uint64)
        _add_hashes(tally.codes, _salts(tally.columns), bits, tally.owners, hashes)
    places, distinct = pd.factorize(hashes, size_hint=1)
    examples = np.empty(len(distinct), np.intp)
    _find_examples(places, examples)
    matrix = _rows_of(tallies, examples, len(pools))
    # The processor predicts the loops over patterns whose neighbours are as long.
    order = np.lexsort((distinct, np.diff(matrix.indptr), pools[examples]))
    examples = examples[order]
    matrix = matrix[order]
    patterns = Patterns(
        pools=np.searchsorted(pools[examples], np.arange(pool_count + 1)),
        starts=matrix.indptr.astype(np.uint32),
        columns=matrix.indices.astype(np.uint32),
        values=matrix.data,
    )
    return patterns, np.argsort(order).astype(np.uint32).take(places)


def _salts(columns: Array) -> Array:
    return np.where(columns < 0, 0, pd.util.hash_array(columns + 1))


def _rows_of(
    tallies: Sequence[Tally], examples: Array, records: int
) -> sparse.csr_array:
    """[example, column]."""
    entries = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
    for tally in tallies:
        rows = np.arange(len(examples))
        units = examples
        if tally.owners is not None:
            row_of = np.full(records, -1)
            row_of[examples] = rows
            units = np.flatnonzero(row_of[tally.owners] >= 0)
            rows = row_of[tally.owners[units]]
        columns = tally.columns[tally.codes[units]]
        values = np.ones(len(units)) if tally.scores is None else tally.scores[units]
        counts = (columns >= 0) & (values > 0)
        entries.append((rows[counts], columns[counts], values[counts]))
    rows, columns, values = map(np.concatenate, zip(*entries))
    shape = (len(examples), columns.max(initial=0) + 1)
    return sparse.csr_array((values, (rows, columns)), shape)


@bare_kernel
def _add_hashes(
    codes: Array, salts: Array, bits: Array | None, owners: Array | None, hashes: Array
) -> None:
    for unit in range(len(codes)):
        salt = salts[codes[unit]]
        if bits is not None:
            salt *= _mixed(bits[unit])
        if owners is None:
            hashes[unit] += salt
        else:
            hashes[owners[unit]] += salt


@routine
def _mixed(bits: np.uint64) -> np.uint64:
    """SplitMix64's last step, as the low bits of round numbers are all 0."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@bare_kernel
def _find_examples(places: Array, examples: Array) -> None:
    for record in range(len(places)):
        examples[places[record]] = record


@bare_kernel
def _sort_by_left(
    lefts: Array,
    rights: Array,
    old: Array,
    starts: Array,
    partners: Array,
    masses: Array,
) -> None:
    for left in lefts:
        starts[left] += 1
    for left in range(1, len(starts)):
        starts[left] += starts[left - 1]
    for record in range(len(lefts)):
        starts[lefts[record]] -= 1
        place = starts[lefts[record]]
        partners[place] = rights[record]
        masses[place] = old[record]


@bare_kernel
def _add_duplicates(
    starts: Array, partners: Array, masses: Array, places: Array
) -> int:
    """In place, and without the sorting that SciPy's would need. Returns the count."""
    count = 0
    for left in range(len(starts) - 1):
        first = count
        for entry in range(starts[left], starts[left + 1]):
            partner = partners[entry]
            if places[partner] >= first:
                masses[places[partner]] += masses[entry]
            else:
                places[partner] = count
                partners[count] = partner
                masses[count] = masses[entry]
                count += 1
        starts[left] = first
    starts[-1] = count
    return count
