"""Parallel tempering: a ladder of ever flatter models, down which chains arrive with fresh states."""

from typing import NamedTuple

import numpy as np

from ...core.runtime import routine
from .lanes import LANES, exp, load, narrowed, store, sum_of_lanes, uniform, where
from .sites import ZERO, Scratch, Sites, total_energy

Array = np.ndarray


class Heat(NamedTuple):
    """Flattened models: each table is raised to the power beta, after its logs are lifted to a floor."""

    betas: Array
    floors: Array


def heat(betas: Array, soften: bool) -> Heat:
    """With `soften`, zeros are mere penalties below beta 1, so that chains can cross them."""
    floors = np.where(soften & (betas < 1), -4 / np.maximum(1 - betas, 1e-6), ZERO)
    return Heat(np.ascontiguousarray(betas, np.float64), floors)


def respaced(betas: Array, rejections: Array, most_rungs: int) -> Array:
    """A ladder on which every swap is accepted about half of the time (Syed and others, 2022)."""
    barrier = np.concatenate([[0], np.cumsum(rejections + 1e-3)])
    rungs = int(np.clip(np.ceil(2 * barrier[-1]) + 1, 3, most_rungs))
    return np.interp(np.linspace(0, barrier[-1], rungs), barrier, betas)


@routine
def swap(
    model: Sites,
    betas: Array,
    floors: Array,
    rung: int,
    replicas: Array,
    generators: Array,
    scratch: Scratch,
) -> float:
    """Offer each chain the exchange of its states on a rung and the next. Gives how many are expected to accept."""
    cold, hot = replicas[rung], replicas[rung + 1]
    here = total_energy(model, hot, floors[rung], scratch) - total_energy(
        model, cold, floors[rung], scratch
    )
    there = here
    if floors[rung] != floors[rung + 1]:
        there = total_energy(model, hot, floors[rung + 1], scratch)
        there -= total_energy(model, cold, floors[rung + 1], scratch)
    gain = narrowed(here * betas[rung] - there * betas[rung + 1])
    chance = exp(where(gain < 0.0, gain, 0.0))
    accept = uniform(generators) < chance
    for place in range(0, cold.size, LANES):
        a, b = load(cold, place), load(hot, place)
        store(cold, place, where(accept, b, a))
        store(hot, place, where(accept, a, b))
    return sum_of_lanes(chance)
