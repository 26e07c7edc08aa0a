"""Giving a mesh its proportions, on average over all realisations.

Each stage gets constant factors for each zone of like proportions. They are found on
pilot runs without data, so they neither work against the data nor narrow the spread
between realisations.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.cluster.vq import vq

from ...core.runtime import on_threads
from ..conditioning.likelihood import Evidence
from ..conditioning.trend import values_at
from ..grids import Shape, distinct_rows
from ..pairs.tables import Pairs
from .drawing import Tilt, draw_stage, screen_of
from .lattice import SHIFTS, Lattice
from .stages import Stage

Array = np.ndarray

_PILOT_CELLS = 2**16  # of the grid on which a model is calibrated
_FEWEST_STEPS = 8  # of the coarsest lattice across that grid
_PILOT_DRAWS = 2**19  # in a round: a share is then known to about 0.003
_CERTAINTY = 2.5  # standard errors, which chance seldom exceeds
# Neighbours amplify a tilt by an unknown factor, so each rate adapts, as in Rprop.
_SLOWER = 0.4
_FASTER = 1.3
_LEAST_DOUBT = 1e-9  # keeps a gain finite
_HIGHEST_GAIN = 4  # a stage that is surer still would only amplify the tables' noise
_FEWEST_PILOTS = 2  # for each shift, to tell an error from the spread between them
_MOST_PILOTS = 128
_MOST_ROUNDS = 16
_FEWEST_ROUNDS = 3  # on a large grid, where even the fewest pilots draw many cells
_CLOSE_ENOUGH = 0.002  # in a share
_LONGEST_STEP = 1.0  # in a log-factor
_MOST_ZONES = 128  # a curve through as many layers is followed layer by layer
_ZONE_RADIUS = 0.025  # the difference in a share that is not worth another zone


def calibrated(stages: Sequence[Stage], pairs: Pairs, n_jobs: int) -> list[Stage]:
    """The stages with the pairs' proportions built in, and with their gains."""
    spacing = stages[0].spacing
    axes = int(np.count_nonzero(pairs.reach))
    steps = (_PILOT_CELLS / spacing.prod()) ** (1 / max(axes, 1))
    grid = np.where(pairs.reach > 0, spacing * max(round(steps), _FEWEST_STEPS), 1)
    trend = pairs.proportions.reshape(1, 1, 1, -1)

    done = []
    pilots = _pilots(stages, pairs, trend, tuple(grid), n_jobs)
    for stage, (tilt, doubt) in zip(stages, pilots):
        weights = stage.weights.copy()
        weights[:, 0] += np.log(tilt.factors[0])
        left = pairs.left_by(screen_of(stage) * stage.spacing)
        gain = np.clip(left / max(doubt, _LEAST_DOUBT), 1, _HIGHEST_GAIN)
        done.append(stage._replace(weights=weights, gain=float(gain)))
    return done


def find_tilts(
    stages: Sequence[Stage], pairs: Pairs, trend: Array, grid: Shape, n_jobs: int
) -> list[Tilt]:
    """One for each of the `calibrated` stages."""
    if trend.size == trend.shape[-1] and (trend == pairs.proportions).all():
        level = Tilt(np.zeros((1, 1, 1), np.int64), np.ones((1, trend.size)))
        return [level] * len(stages)
    return [tilt for tilt, _ in _pilots(stages, pairs, trend, grid, n_jobs)]


def _pilots(
    stages: Sequence[Stage], pairs: Pairs, trend: Array, grid: Shape, n_jobs: int
) -> Iterator[tuple[Tilt, float]]:
    """The tilt of each stage from the coarsest on, and the variance of its draws."""
    zones, possible = _zones(trend)
    count = _MOST_PILOTS
    coarser: list[Lattice] = []
    for stage in stages:
        cells = len(SHIFTS) * math.prod(Lattice(stage, grid, 0, pairs.fading, 0).shape)
        count = min(max(_PILOT_DRAWS // cells, _FEWEST_PILOTS), count)
        rounds = _MOST_ROUNDS * _PILOT_DRAWS // (cells * count)
        # A later stage must not undo the chance errors of the pilots that it inherits.
        certainty = _CERTAINTY if coarser else 1

        logs = np.zeros(possible.shape)
        rates = np.ones(possible.shape)
        before = np.zeros(possible.shape)
        for _ in range(min(max(rounds, _FEWEST_ROUNDS), _MOST_ROUNDS)):
            tilt = Tilt(zones, np.exp(logs) * possible)
            lattices = [Lattice(stage, grid, s, pairs.fading, count) for s in SHIFTS]
            for lattice, source in zip(lattices, coarser):
                lattice.inherit(source)
            doubt = _draw_freely(lattices, pairs, trend, tilt, n_jobs)
            tallies = [_tally(lattice, trend, tilt, grid) for lattice in lattices]
            wanted, drawn = map(np.array, zip(*tallies))
            errors = _errors(wanted, drawn, certainty)
            if not errors.any():
                break
            rates *= np.where(errors * before < 0, _SLOWER, _FASTER)
            before = errors
            logs += (rates * errors).clip(-_LONGEST_STEP, _LONGEST_STEP)
        yield tilt, doubt
        coarser = lattices


def _draw_freely(
    lattices: list[Lattice], pairs: Pairs, trend: Array, tilt: Tilt, n_jobs: int
) -> float:
    """Without data, and with the same random numbers in each round of a stage."""
    count = len(lattices[0].states)
    states = np.empty((0, count), np.uint8)
    evidence = Evidence(np.empty((0, 3), np.int64), states, trend, pairs.moments, 0.0)
    rng = np.random.default_rng(lattices[0].stage.spacing)
    tasks = [(lattice, rng.spawn(count)) for lattice in lattices]
    doubts = on_threads(
        lambda task: draw_stage(task[0], evidence, pairs.lengths, tilt, task[1]),
        tasks,
        n_jobs,
    )
    return float(np.mean(doubts))


def _tally(
    lattice: Lattice, trend: Array, tilt: Tilt, grid: Shape
) -> tuple[Array, Array]:
    """The new cells wanted as [zone, facies], and those drawn in each pilot."""
    zones, facies = tilt.factors.shape
    pilots = lattice.states.reshape(len(lattice.states), -1)
    wanted = np.zeros((zones, facies))
    drawn = np.zeros((len(pilots), wanted.size))
    for cells, places in lattice.path(_PILOT_CELLS):
        inside = ((places >= 0) & (places < grid)).all(axis=1)
        zone = values_at(tilt.zones, places[inside])
        for k, shares in enumerate(values_at(trend, places[inside]).T):
            wanted[:, k] += np.bincount(zone, shares, zones)
        for counts, states in zip(drawn, pilots[:, cells[inside]]):
            counts += np.bincount(zone * facies + states, minlength=wanted.size)
    return wanted, drawn.reshape(-1, zones, facies)


def _errors(wanted: Array, drawn: Array, certainty: float) -> Array:
    """The log of wanted over drawn, or 0 within `certainty` standard errors.

    Both come from `_tally`, with a first axis for the shifts.
    """
    pilots = drawn.shape[1]
    target = wanted.sum(axis=0)
    mean = drawn.mean(axis=1).sum(axis=0)
    noise = np.sqrt(drawn.var(axis=1, ddof=1).sum(axis=0) / pilots)
    close = _CLOSE_ENOUGH * target.sum(axis=1, keepdims=True)
    is_off = np.abs(target - mean) > np.maximum(certainty * noise, close)
    half = 0.5 / pilots  # of one cell in all pilots, so that no count is zero
    return np.log((target + half) / (mean + half)) * is_off


def _zones(trend: Array) -> tuple[Array, Array]:
    """Each cell's zone, and which facies are possible in each zone."""
    shares = trend.reshape(-1, trend.shape[-1])
    # Each next centre is the cell furthest from all before it.
    coarse, _ = distinct_rows(np.rint(shares / _ZONE_RADIUS * 2).astype(np.int8))
    coarse = coarse * _ZONE_RADIUS / 2
    centres: list[Array] = []
    distances = np.full(len(coarse), np.inf)
    while len(centres) < _MOST_ZONES and distances.max() > _ZONE_RADIUS:
        centres.append(coarse[distances.argmax()])
        distances = np.minimum(distances, np.abs(coarse - centres[-1]).max(axis=1))
    nearest, _ = vq(shares, np.array(centres))
    kinds, zones = distinct_rows(np.column_stack([nearest, shares > 0]))
    return zones.reshape(trend.shape[:3]), kinds[:, 1:] > 0
