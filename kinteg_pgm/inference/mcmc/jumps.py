"""Jumps between modes: independence Metropolis moves that a mixture proposes."""

from typing import Any, NamedTuple

import numpy as np

from ...core.lanes import (
    LANES,
    aligned_copy,
    fetch,
    floats,
    gather,
    integers,
    largest_lane,
    load,
    narrowed,
    store,
    sum_of_lanes,
    where,
)
from ...core.layout import Layout
from ...core.runtime import routine, subroutine
from .energies import total_energy
from .mixtures import Mixture
from .numerics import exp, log, uniform
from .sites import UNARY, ZERO, Scratch, Sites

Array = np.ndarray

_TINY = 1e-300  # gives the padding's weights a finite logarithm
_NEGLIGIBLE = 20  # nats below the largest term, which single precision would not add


class Jumps(NamedTuple):
    """A mixture for the kernel, as [state, component] padded to whole vectors.

    The components' weights are the last row of each array.
    """

    running_sums: Array  # over each variable's states; for weights, over components
    logs: Array


def compile_jumps(mixture: Mixture, singles: Layout) -> Jumps:
    padding = (0, -len(mixture.weights) % LANES)
    shares = np.pad(mixture.shares, [(0, 0), padding], "edge")
    weights = np.pad(mixture.weights, padding)
    sums = np.cumsum(shares, axis=0)
    before_variable = np.vstack([np.zeros_like(weights), sums])[singles.offsets[:-1]]
    sums -= np.repeat(before_variable, singles.sizes, axis=0)
    running_sums = np.vstack([sums, np.cumsum(weights)])
    logs = np.log(np.vstack([shares, weights + _TINY]))
    return Jumps(aligned_copy(running_sums, np.float32), aligned_copy(logs, np.float32))


@routine
def jump(
    model: Sites,
    jumps: Jumps,
    states: Array,
    generators: Array,
    scratch: Scratch,
    boosts: Array | None,
) -> float:
    """Propose a whole new state to each chain. Gives how many chains took theirs.

    With `boosts`, the chains follow the model under that `umbrella`.
    """
    sums = jumps.running_sums
    components = sums.shape[1]
    draw = uniform(generators)
    component = integers(0)
    for k in range(1, components):
        component = where(draw >= sums[-1, k - 1], k, component)

    proposed = scratch.states
    first_row = 0
    for v in range(len(model.cards)):
        draw = uniform(generators)
        chosen = integers(0)
        span = model.cards[v]
        while span > 1:  # bisection
            half = span >> 1
            row = chosen + (first_row + half - 1)
            below = gather(sums, row * components + component)
            chosen = where(draw >= below, chosen + half, chosen)
            span -= half
        store(proposed, v * LANES, chosen)
        first_row += model.cards[v]

    after = _log_importance(model, jumps, proposed, scratch)
    before = _log_importance(model, jumps, states, scratch)
    gain = narrowed(after - before)
    if boosts is not None:
        gain += _log_lift(model, boosts, proposed) - _log_lift(model, boosts, states)
    accept = uniform(generators) < exp(where(gain < 0.0, gain, 0.0))
    for v in range(len(model.cards)):
        chosen = where(accept, load(proposed, v * LANES), load(states, v * LANES))
        store(states, v * LANES, chosen)
    return sum_of_lanes(where(accept, floats(1.0), 0.0))


@subroutine
def boost_of(model: Sites, boosts: Array, v: int, states: Array) -> Any:
    """That of each chain's state of a variable."""
    return fetch(boosts, model.sites[v, UNARY], model.cards[v], load(states, v * LANES))


@routine
def _log_lift(model: Sites, boosts: Array, states: Array) -> Any:
    lift = floats(1.0)
    for v in range(len(model.cards)):
        lift += boost_of(model, boosts, v, states)
    return log(lift)


@routine
def _log_importance(model: Sites, jumps: Jumps, states: Array, scratch: Scratch) -> Any:
    """For each chain, the log-ratio of the model to the mixture."""
    components = jumps.logs.shape[1]
    weights_start = (len(jumps.logs) - 1) * components
    # Here the vector runs over components, and each chain has its own log-sum-exp.
    for lane in range(LANES):
        top = np.float32(-np.inf)
        total = np.float32(0)
        for first in range(0, components, LANES):
            logs = load(jumps.logs, weights_start + first)
            start = first
            for v in range(len(model.cards)):
                logs += load(jumps.logs, start + states[v, lane] * components)
                start += model.cards[v] * components
            own_top = largest_lane(logs)
            if own_top > top:
                total *= np.exp(top - own_top) if first else np.float32(0)
                top = own_top
            if own_top > top - _NEGLIGIBLE:
                total += sum_of_lanes(exp(logs - top))
        scratch.densities[lane] = top + np.log(total)
    return total_energy(model, states, ZERO) - load(scratch.densities, 0)
