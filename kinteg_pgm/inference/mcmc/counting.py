"""Counting draws in the cells of tables, 32 draws at a time where tables are small.

A mask has one bit for each draw of a chain, which is set if the draw is in some state.
A cell's count is then the number of bits that its states' masks share.
"""

from typing import Any

import numpy as np

from ...core import prices
from ...core.lanes import (
    LANES,
    aligned,
    floats,
    integers,
    load,
    ones_in,
    store,
    sum_of_lanes,
    where,
)
from ...core.layout import Layout
from ...core.runtime import bare_kernel, routine, subroutine

Array = np.ndarray

_BITS = 32
_CELLS_PER_DRAW = 8  # masking so many cells costs as much as scattering one draw
_MOST_MASKED = _BITS * _CELLS_PER_DRAW


def count(layout: Layout, draws: Array, counts: Array) -> None:
    """Add one group's draws, as [draw, variable, lane], to float32 `counts`.

    Those are [cell, lane] for the first lanes, or flat for the sum of all lanes.
    """
    cards = layout.arrays[0]
    masked = np.where(cards <= _MOST_MASKED, cards, 0)
    firsts = np.append(0, masked.cumsum())
    masks = aligned((firsts[-1], LANES), np.int32)
    shared = aligned((_MOST_MASKED, LANES), np.int32)
    if counts.ndim == 1:
        _count(*layout.arrays, firsts, draws, masks, shared, counts, None)
    else:
        _count(*layout.arrays, firsts, draws, masks, shared, None, counts)


def counting_seconds(layout: Layout) -> float:
    """The price of counting one row."""
    scattered = np.minimum(layout.sizes / _MOST_MASKED, 1).sum()
    return scattered * prices.STOCHASTIC_PER_TALLY


@bare_kernel
def _count(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    firsts: Array,
    draws: Array,
    masks: Array,
    shared: Array,
    pooled: Array | None,
    by_lane: Array | None,
) -> None:
    """Variable v's masks start at `firsts[v]`. `shared` is scratch."""
    most_masked = min(len(draws), _BITS) * _CELLS_PER_DRAW
    for first in range(0, len(draws), _BITS):
        _fill_masks(firsts, draws[first : first + _BITS], masks)
        for j in range(len(offsets) - 1):
            size = offsets[j + 1] - offsets[j]
            if size > most_masked:
                continue
            _intersect(cards, members[starts[j] : starts[j + 1]], firsts, masks, shared)
            for cell in range(size):
                ones = ones_in(load(shared, cell * LANES))
                if pooled is not None:
                    pooled[offsets[j] + cell] += sum_of_lanes(floats(ones))
                if by_lane is not None:
                    store(shared, cell * LANES, ones)
                    row = by_lane[offsets[j] + cell]
                    for lane in range(len(row)):
                        row[lane] += np.float32(shared[cell, lane])

    for j in range(len(offsets) - 1):
        if offsets[j + 1] - offsets[j] <= most_masked:
            continue
        scope = members[starts[j] : starts[j + 1]]
        for draw in range(len(draws)):
            store(shared, 0, _cells(cards, scope, draws[draw]) + offsets[j])
            if pooled is not None:
                for lane in range(LANES):
                    pooled[np.uint32(shared[0, lane])] += np.float32(1)
            if by_lane is not None:
                for lane in range(by_lane.shape[1]):
                    by_lane[np.uint32(shared[0, lane]), lane] += np.float32(1)


@routine
def _fill_masks(firsts: Array, draws: Array, masks: Array) -> None:
    for v in range(len(firsts) - 1):
        for state in range(firsts[v + 1] - firsts[v]):
            mask = integers(0)
            for draw in range(len(draws)):
                is_there = load(draws[draw], v * LANES) == state
                mask = where(is_there, (mask << 1) | 1, mask << 1)
            store(masks, (firsts[v] + state) * LANES, mask)


@subroutine
def _intersect(
    cards: Array, scope: Array, firsts: Array, masks: Array, shared: Array
) -> None:
    """Leave the mask of each of a table's cells in `shared`."""
    store(shared, 0, integers(-1))
    size = 1
    for v in scope:
        for cell in range(size - 1, -1, -1):
            so_far = load(shared, cell * LANES)
            for state in range(cards[v]):
                mask = load(masks, (firsts[v] + state) * LANES)
                store(shared, (cell * cards[v] + state) * LANES, so_far & mask)
        size *= cards[v]


@subroutine
def _cells(cards: Array, scope: Array, states: Array) -> Any:
    cells = integers(0)
    for v in scope:
        cells = cells * cards[v] + load(states, v * LANES)
    return cells
