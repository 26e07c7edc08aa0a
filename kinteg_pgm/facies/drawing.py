"""The compiled loop that fills a grid."""

from typing import NamedTuple

import numpy as np

from ..core.runtime import bare_kernel, subroutine
from .servo import MOST_PAIRS, Servo, Tally, find_pairs, record_pairs, tilt

Array = np.ndarray

CELLS_AT_ONCE = 2**17  # between returns to Python, so that Ctrl-C is heard


class Drawing(NamedTuple):
    """All that a worker needs to draw realisations."""

    start: Array
    """The grid, with only the hard data known."""
    path: Array
    """The flat indices of the other cells, in the order of drawing."""
    configurations: Array
    """For each cell of the path, its row in `steps` and `factors`."""
    steps: Array
    """Flat offsets, as [configuration, neighbour]. A 0 fills an unused place."""
    factors: Array
    """From `LocalModels.fit`."""
    servo: Servo

    def draw(self, seeds: Array) -> Array:
        """A realisation for each seed, as [realisation, flat cell]."""
        grids = np.tile(self.start.ravel(), (len(seeds), 1))
        shape = np.array(self.start.shape)
        pair_buffer = np.empty((MOST_PAIRS, 2), np.int64)
        weight_buffer = np.empty(self.factors.shape[-1])
        for grid, seed in zip(grids, seeds):
            rng = np.random.default_rng(seed)
            tally = Tally.empty(self.servo)
            for first in range(0, len(self.path), CELLS_AT_ONCE):
                part = slice(first, first + CELLS_AT_ONCE)
                path = self.path[part]
                _fill(
                    grid,
                    shape,
                    path,
                    self.configurations[part],
                    rng.random(len(path)),
                    self.steps,
                    self.factors,
                    self.servo,
                    tally,
                    pair_buffer,
                    weight_buffer,
                )
        return grids


@bare_kernel
def _fill(
    grid: Array,
    shape: Array,
    path: Array,
    configurations: Array,
    uniforms: Array,
    steps: Array,
    factors: Array,
    servo: Servo,
    tally: Tally,
    pair_buffer: Array,
    weights: Array,
) -> None:
    """Draw each cell of `path` in turn, with one of the `uniforms` for each."""
    for i, cell in enumerate(path):
        count = find_pairs(servo, grid, shape, cell, pair_buffer)
        pairs = pair_buffer[:count]
        tilt(servo, tally, pairs, weights)
        own = configurations[i]
        state = _draw_cell(grid, cell, steps[own], factors[own], weights, uniforms[i])
        grid[cell] = state
        record_pairs(tally, pairs, state)


@subroutine
def _draw_cell(
    grid: Array, cell: int, steps: Array, factors: Array, weights: Array, uniform: float
) -> int:
    """Draw from `weights` times the neighbours' factors. This overwrites `weights`."""
    total = 0.0
    for k in range(len(weights)):
        weight = weights[k]
        for j in range(len(steps)):
            neighbour = grid[cell + steps[j]] if steps[j] else 0
            weight *= factors[j, neighbour, k]
        total += weight
        weights[k] = total
    # Count the cumulative weights below the mark. Leaving early would be a branch that
    # the processor cannot predict.
    state = 0
    for k in range(len(weights) - 1):
        state += 1 if weights[k] <= uniform * total else 0
    return state
