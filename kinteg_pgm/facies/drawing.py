"""The compiled loop that fills a grid, and the servo that steers it."""

from typing import NamedTuple

import numpy as np

from ..core.runtime import bare_kernel, subroutine
from .grids import MOST_FACIES
from .local import LocalModels

Array = np.ndarray

UNKNOWN = MOST_FACIES
CELLS_AT_ONCE = 2**17  # between returns to Python

_SPACINGS = 8  # how far the servo looks, in spacings of the current lattice
_GAIN = 12.0
_DAMPING = 3000.0  # pairs; among fewer, a shortfall is mostly chance
_RARE = 0.02  # below this probability, a shortfall no longer counts in proportion
_LARGEST_TILT = 2.0  # in log-odds, so that the neighbours keep the last word


class Servo(NamedTuple):
    """A few near neighbours cannot hold the transitions at longer lags, so the pairs drawn along each axis are
    counted, and each draw is tilted towards those that are short.

    A row of `wanted` is a lag, an axis and a direction, so that row `r ^ 1` is the opposite of row `r`.
    """

    wanted: Array  # [row, facies at the lag, facies here]
    gains: Array
    coarsest: int

    @classmethod
    def of(
        cls, local: LocalModels, grid: tuple[int, ...], coarsest: int, strength: float
    ) -> "Servo":
        longest = min(local.radius, max(grid) - 1) if strength else 0
        directions = np.kron(np.eye(3, dtype=int), [[1], [-1]])
        lags = np.multiply.outer(np.arange(1, longest + 1), directions).reshape(-1, 3)
        wanted = np.ascontiguousarray(local.lag_tables(-lags))
        return cls(wanted, strength * _GAIN / (wanted + _RARE), coarsest)


class Drawing(NamedTuple):
    """All that a worker needs."""

    start: Array  # the grid, with only the hard data known
    path: Array
    models: Array  # for each cell of the path, its row in `steps` and `factors`
    steps: Array  # flat offsets to the neighbours
    factors: Array
    servo: Servo

    def draw(self, seeds: Array) -> Array:
        grids, shape = (
            np.tile(self.start.ravel(), (len(seeds), 1)),
            np.array(self.start.shape),
        )
        scratch = (
            np.empty((6 * _SPACINGS, 2), np.int64),
            np.empty(self.factors.shape[-1]),
        )
        for grid, rng in zip(grids, map(np.random.default_rng, seeds)):
            tally = (
                np.zeros(self.servo.wanted.shape),
                np.zeros(len(self.servo.wanted) // 2),
            )
            for first in range(0, len(self.path), CELLS_AT_ONCE):
                path, models = (
                    part[first : first + CELLS_AT_ONCE]
                    for part in (self.path, self.models)
                )
                uniforms = rng.random(len(path))
                _fill(
                    grid,
                    shape,
                    path,
                    models,
                    uniforms,
                    self.steps,
                    self.factors,
                    *self.servo,
                    *tally,
                    *scratch,
                )
        return grids


@subroutine
def _pairs(
    grid: Array, shape: Array, cell: int, coarsest: int, longest: int, pairs: Array
) -> int:
    """List the servo's row and the facies of each known cell along the axes, and count them."""
    place = (
        cell // (shape[1] * shape[2]),
        cell // shape[2] % shape[1],
        cell % shape[2],
    )
    bits = place[0] | place[1] | place[2] | coarsest
    spacing, count, stride = (
        bits & -bits,
        0,
        1,
    )  # the lowest bit tells which lattice the cell is on
    for axis in range(2, -1, -1):
        for back in range(2):
            room, step = (
                (place[axis], -stride)
                if back
                else (shape[axis] - 1 - place[axis], stride)
            )
            for lag in range(
                spacing, min(_SPACINGS * spacing, longest, room) + 1, spacing
            ):
                pairs[count, 0], pairs[count, 1] = (
                    6 * (lag - 1) + 2 * axis + back,
                    grid[cell + lag * step],
                )
                count += pairs[count, 1] != UNKNOWN
        stride *= shape[axis]
    return count


@subroutine
def _tilt(
    pairs: Array,
    wanted: Array,
    gains: Array,
    seen: Array,
    totals: Array,
    weights: Array,
) -> None:
    for k in range(len(weights)):
        weights[k] = 0.0
    for i in range(len(pairs)):
        row, other = pairs[i, 0], pairs[i, 1]
        total = totals[row // 2]
        share = 1 / (total + _DAMPING)
        for k in range(len(weights)):
            weights[k] += (
                share
                * gains[row, other, k]
                * (total * wanted[row, other, k] - seen[row, other, k])
            )
    for k in range(len(weights)):
        weights[k] = np.exp(min(max(weights[k], -_LARGEST_TILT), _LARGEST_TILT))


@subroutine
def _choose(
    grid: Array, cell: int, steps: Array, factors: Array, weights: Array, uniform: float
) -> int:
    total, state = 0.0, 0
    for k in range(len(weights)):
        weight = weights[k]
        for j in range(len(steps)):
            weight *= factors[j, grid[cell + steps[j]] if steps[j] else 0, k]
        total += weight
        weights[k] = total
    for k in range(len(weights) - 1):
        state += weights[k] <= uniform * total
    return state


@bare_kernel
def _fill(
    grid: Array, shape: Array, path: Array, models: Array, uniforms: Array, steps: Array, factors: Array,
    wanted: Array, gains: Array, coarsest: int, seen: Array, totals: Array, scratch: Array, weights: Array,
) -> None:  # fmt: skip
    for i, cell in enumerate(path):
        pairs = scratch[
            : _pairs(grid, shape, cell, coarsest, len(wanted) // 6, scratch)
        ]
        _tilt(pairs, wanted, gains, seen, totals, weights)
        grid[cell] = state = _choose(
            grid, cell, steps[models[i]], factors[models[i]], weights, uniforms[i]
        )
        for j in range(len(pairs)):
            row, other = pairs[j, 0], pairs[j, 1]
            seen[row, other, state] += 1
            seen[row ^ 1, state, other] += 1
            totals[row // 2] += 1
