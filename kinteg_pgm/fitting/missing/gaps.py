"""The E-step: what a model expects in the gaps of incomplete rows.

A gap is a set of a row's missing variables that tables connect. Given the row's
values, its gaps are independent, and each depends only on the values that border it.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from ...core.layout import Layout, Scope
from ...core.potential import Potential
from ...inference import exact
from . import kernels
from .records import Records

Array = np.ndarray

_MOST_LISTED = 1024  # states of a gap; a junction tree is quicker for more
_MOST_UNSAMPLED = 32  # and a Gibbs sweep is for more than these
_KEY_WORDS = 2  # of 64 bits, so that no two different gaps ever share a key
_PER_LOOKUP = 4e-9  # seconds, for one state of a gap in one table
_PER_PASS = 2e-5  # seconds of Python around each pass over a gap
_CELLS_AT_ONCE = 10**6  # of all rows in a batch, which bounds the memory
_LEAST_CHAINS = 1024  # in all, so that a sweep is about as precise as the learner's
_NEVER = -1e4  # stands for a zero, so that a chain can find its way out of one


class Gaps(NamedTuple):
    """Gaps, as the kernels take them."""

    rows: Array
    homes: Array
    bounds: Array
    lacked: Array
    weights: Array

    def taken(self, chosen: Array) -> Gaps:
        """Those at some indices."""
        lengths = np.diff(self.bounds)[chosen]
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        shifts = np.repeat(self.bounds[chosen] - bounds[:-1], lengths)
        lacked = self.lacked[np.arange(bounds[-1]) + shifts]
        return Gaps(self.rows, self.homes[chosen], bounds, lacked, self.weights[chosen])

    def sums(self, by_variable: Array) -> Array:
        """For each gap, the sum of something over its variables."""
        return np.add.reduceat(by_variable[self.lacked], self.bounds[:-1])


def distinct_gaps(layout: Layout, records: Records) -> Gaps:
    """The records' gaps in a model with this layout. Equal ones pool their weights."""
    rows = np.ascontiguousarray(records.rows.T)
    shape = (len(layout.cards), _KEY_WORDS)
    salts = np.random.default_rng(0).integers(2**64, size=shape, dtype=np.uint64)
    lacked = np.empty(np.count_nonzero(records.lacking), np.int64)
    homes, bounds, keys = kernels.find_gaps(_arrays(layout), rows, salts, lacked)
    as_bytes = keys.view(f"V{keys.itemsize * _KEY_WORDS}").ravel()
    _, firsts, inverse = np.unique(as_bytes, return_index=True, return_inverse=True)
    gaps = Gaps(rows, homes, bounds, lacked, records.weights[homes])
    return gaps.taken(firsts)._replace(weights=np.bincount(inverse, gaps.weights))


class Listed:
    """Gaps with few states, which are summed over one by one."""

    def __init__(self, layout: Layout, gaps: Gaps) -> None:
        self._layout = layout
        self._gaps = gaps
        states = np.exp(gaps.sums(np.log(layout.cards)))
        self._most_states = round(states.max(initial=1))
        lines = gaps.sums(np.diff(layout.table_index[0]) * layout.arrays[0])
        blocks = np.diff(gaps.bounds) ** 2
        self.seconds = _PER_LOOKUP * float(lines.sum() + states @ blocks)

    def add_to(self, counts: Array, values: Array) -> float:
        """Add the expected counts. Gives the weighted sum of the gaps' log Z."""
        return kernels.enumerate_gaps(
            _arrays(self._layout), tuple(self._gaps), values, self._most_states, counts
        )


class Pattern:
    """Gaps that lack the same variables, and so share one junction tree."""

    def __init__(self, layout: Layout, lacked: Scope, gaps: Gaps) -> None:
        touched = sorted({j for v in lacked for j in layout.tables_of[v]})
        numbers = {v: i for i, v in enumerate(lacked)}
        scopes = [
            tuple([numbers[v] for v in layout.scopes[j] if v in numbers])
            for j in touched
        ]
        cards = [layout.cards[v] for v in lacked]
        self.layout = Potential.layout_for(cards, scopes)
        self.plan: exact.Plan | None = None
        self.weights = gaps.weights
        self._touched = Layout(layout.cards, [layout.scopes[j] for j in touched])
        self._slices = Layout(cards, scopes)
        self._own_cells = self.layout.cells_of(self._slices)
        self._corners = gaps.rows[gaps.homes].T
        self._corners[list(lacked)] = 0
        starts = layout.offsets[touched] - self._touched.offsets[:-1]
        self._shifts = self._slices.per_cell(starts) + np.concatenate(
            [_slice_offsets(layout, j, numbers) for j in touched]
        )

    def add_to(self, counts: Array, values: Array) -> float:
        """Add the expected counts. Gives the weighted sum of the gaps' log Z."""
        assert self.plan is not None
        total = 0.0
        at_once = max(1, _CELLS_AT_ONCE // len(self._shifts))
        for first in range(0, len(self.weights), at_once):
            batch = slice(first, first + at_once)
            corners = self._touched.locate(self._corners[:, batch]).T
            rows = corners.repeat(self._slices.sizes, axis=1) + self._shifts
            for cells, weight in zip(rows, self.weights[batch]):
                own = np.bincount(self._own_cells, values[cells], self.layout.size)
                done = exact.run(self.plan, own)
                if done.log_partition == -np.inf:
                    return -np.inf
                total += weight * done.log_partition
                counts[cells] += weight * done.marginals()[self._own_cells]
        return total


class ExactCompletion:
    """The exact E-step. Its `seconds` are infinite if it would take over `seconds`."""

    def __init__(
        self, layout: Layout, records: Records, seconds: float, memory_limit: float
    ) -> None:
        self._size = layout.size
        small, large = _by_size(layout, distinct_gaps(layout, records), _MOST_LISTED)
        listed = Listed(layout, small)
        self._parts: list[Listed | Pattern] = [listed]
        self.seconds = listed.seconds + _PER_PASS * len(large.homes)
        for lacked, gaps in _by_pattern(large).items():
            if self.seconds > seconds:
                break
            pattern = Pattern(layout, lacked, large.taken(np.array(gaps)))
            each = (seconds - self.seconds) / len(gaps)
            pattern.plan = exact.plan(pattern.layout, each, memory_limit)
            self.seconds += pattern.plan.seconds * len(gaps) if pattern.plan else np.inf
            self._parts.append(pattern)
        if self.seconds > seconds:
            self.seconds = np.inf

    def __call__(self, values: Array) -> tuple[float, Array]:
        """The gaps' weighted log Z, and their expected counts in the layout's cells."""
        counts = np.zeros(self._size)
        return math.fsum(part.add_to(counts, values) for part in self._parts), counts


class SampledCompletion:
    """An E-step in which chains that persist from call to call fill the large gaps.

    They start from `filled`, the records' rows with a guess for each missing value.
    """

    def __init__(
        self, layout: Layout, records: Records, filled: Array, rng: np.random.Generator
    ) -> None:
        self._layout = layout
        self._rng = rng
        small, large = _by_size(layout, distinct_gaps(layout, records), _MOST_UNSAMPLED)
        self._listed = Listed(layout, small)
        shares = large.weights / records.weights.sum()
        copies = np.ceil(_LEAST_CHAINS * np.minimum(shares, 1)).astype(int)
        chains = large.taken(np.repeat(np.arange(len(copies)), copies))
        self._chains = chains._replace(
            rows=np.ascontiguousarray(filled.T[chains.homes]),
            homes=np.arange(len(chains.homes)),
            weights=chains.weights / copies.repeat(copies),
        )
        lookups = chains.sums(np.diff(layout.table_index[0]) * layout.arrays[0])
        self.seconds = self._listed.seconds + _PER_LOOKUP * float(lookups.sum())

    def __call__(self, values: Array) -> Array:
        """The gaps' counts in the layout's cells, after one more sweep."""
        counts = np.zeros(self._layout.size)
        values = np.maximum(values, _NEVER)
        self._listed.add_to(counts, values)
        uniforms = self._rng.random(len(self._chains.lacked))
        model = _arrays(self._layout)
        kernels.sweep_gaps(model, tuple(self._chains), values, uniforms, counts)
        return counts


def _arrays(layout: Layout) -> tuple[Array, ...]:
    return (*layout.arrays, *layout.table_index)


def _by_size(layout: Layout, gaps: Gaps, most: int) -> tuple[Gaps, Gaps]:
    """The gaps with one variable or at most so many states, and the others."""
    is_small = gaps.sums(np.log2(layout.cards)) <= math.log2(most)
    is_small |= np.diff(gaps.bounds) == 1
    return gaps.taken(np.flatnonzero(is_small)), gaps.taken(np.flatnonzero(~is_small))


def _by_pattern(gaps: Gaps) -> dict[Scope, list[int]]:
    patterns = defaultdict(list)
    for gap in range(len(gaps.homes)):
        lacked = gaps.lacked[gaps.bounds[gap] : gaps.bounds[gap + 1]]
        patterns[tuple(sorted(lacked.tolist()))].append(gap)
    return patterns


def _slice_offsets(layout: Layout, j: int, lacked: dict[int, int]) -> Array:
    """The cells of table j at the first state of each variable that is not lacked."""
    cells = np.arange(layout.sizes[j]).reshape(layout.shape(j))
    index = tuple([slice(None) if v in lacked else 0 for v in layout.scopes[j]])
    return cells[index].ravel()
