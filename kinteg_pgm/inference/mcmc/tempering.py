"""Parallel tempering: a ladder of ever flatter models, down which fresh states come."""

from typing import NamedTuple

import numpy as np

from ...core.lanes import LANES, load, narrowed, store, sum_of_lanes, where
from ...core.runtime import routine
from .energies import total_energy
from .numerics import exp, uniform
from .sites import ZERO, Sites

Array = np.ndarray

# A softened zero is this far below its table's top at beta 0, where chains cross it
# freely, and sinks without bound as beta nears 1.
_SOFT_ZERO = -4
_LEAST_WARMTH = 1e-6  # of 1 - beta, which is divided by
_LEAST_REJECTION = 1e-3  # keeps the barrier rising, so that it can be inverted
_REJECTION = 0.5  # of swaps, at which states cross the ladder most cheaply
_LEAST_RUNGS = 3  # the two ends, and one that can move


class Heat(NamedTuple):
    """Flattened models: each log-table is lifted to a floor and multiplied by beta."""

    betas: Array
    floors: Array


def heat(betas: Array, soften: bool) -> Heat:
    """With `soften`, zeros are mere penalties below beta 1, which chains can cross."""
    penalties = _SOFT_ZERO / np.maximum(1 - betas, _LEAST_WARMTH)
    floors = np.where(soften & (betas < 1), penalties, ZERO)
    return Heat(np.ascontiguousarray(betas, np.float64), floors)


def respaced(betas: Array, rejections: Array, most_rungs: int) -> Array:
    """A ladder on which all swaps are rejected equally often (Syed et al., 2022)."""
    barrier = np.concatenate([[0], np.cumsum(rejections + _LEAST_REJECTION)])
    gaps = np.ceil(barrier[-1] / _REJECTION)
    rungs = int(np.clip(gaps + 1, _LEAST_RUNGS, most_rungs))
    return np.interp(np.linspace(0, barrier[-1], rungs), barrier, betas)


@routine
def swap(
    model: Sites,
    betas: Array,
    floors: Array,
    rung: int,
    replicas: Array,
    generators: Array,
) -> float:
    """Offer each chain the exchange of its states on a rung and the next.

    Gives how many are expected to accept.
    """
    cold = replicas[rung]
    hot = replicas[rung + 1]
    # How much better the hot state is than the cold one, by each rung's floor.
    cold_rise = total_energy(model, hot, floors[rung])
    cold_rise -= total_energy(model, cold, floors[rung])
    hot_rise = cold_rise
    if floors[rung] != floors[rung + 1]:
        hot_rise = total_energy(model, hot, floors[rung + 1])
        hot_rise -= total_energy(model, cold, floors[rung + 1])
    gain = narrowed(cold_rise * betas[rung] - hot_rise * betas[rung + 1])
    chance = exp(where(gain < 0.0, gain, 0.0))
    accept = uniform(generators) < chance
    for place in range(0, cold.size, LANES):
        was_cold = load(cold, place)
        was_hot = load(hot, place)
        store(cold, place, where(accept, was_hot, was_cold))
        store(hot, place, where(accept, was_cold, was_hot))
    return sum_of_lanes(chance)
