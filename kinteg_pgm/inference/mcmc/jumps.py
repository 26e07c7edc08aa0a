"""Jumps between modes: independence Metropolis moves, proposed by a mixture of product distributions."""

from typing import Any, NamedTuple

import numpy as np

from ...core.layout import Layout
from ...core.potential import Evidence
from ...core.runtime import routine
from .lanes import (
    LANES,
    exp,
    fetch,
    floats,
    integers,
    largest_lane,
    load,
    narrowed,
    store,
    sum_of_lanes,
    uniform,
    where,
)  # fmt: skip
from .sites import ZERO, Scratch, Sites, total_energy

Array = np.ndarray


class Mixture(NamedTuple):
    """`shares[state, component]`, over the states of all variables, and each component's weight."""

    shares: Array
    weights: Array

    def given(self, singles: Layout, evidence: Evidence) -> "Mixture":
        """The mixture that goes with `Potential.given`."""
        cells = [singles.offsets[v] + state for v, state in evidence.items()]
        logs = np.log(self.weights) + np.log(self.shares[cells]).sum(axis=0)
        kept, shares = (
            ~singles.per_cell(np.isin(np.arange(len(singles)), list(evidence))),
            self.shares.copy(),
        )
        kept[cells], shares[cells] = True, 1
        weights = np.exp(logs - logs.max()) + 1e-4
        return Mixture(shares[kept], weights / weights.sum())

    def log_density(self, singles: Layout, rows: Array) -> Array:
        from scipy.special import logsumexp

        logs = np.log(self.shares, dtype=np.float32)
        return logsumexp(
            sum(logs[cells] for cells in singles.locate(rows)) + np.log(self.weights),
            axis=1,
        )

    def draw(self, singles: Layout, size: int, rng: np.random.Generator) -> Array:
        """Rows as [variable, row]."""
        components = rng.choice(len(self.weights), size, p=self.weights)
        sums = (
            self.shares[span][:-1].cumsum(axis=0)[:, components]
            for span in singles.spans
        )
        return np.array(
            [(below < rng.random(size)).sum(axis=0) for below in sums], np.uint16
        )


class Jumps(NamedTuple):
    """A mixture for the kernel, padded to whole vectors. The weights are the last row of each array."""

    running_sums: Array
    logs: Array


def compile_jumps(mixture: Mixture, singles: Layout) -> Jumps:
    shares = np.pad(
        mixture.shares, [(0, 0), (0, -len(mixture.weights) % LANES)], "edge"
    )
    weights = np.pad(mixture.weights, (0, -len(mixture.weights) % LANES))
    sums = np.cumsum(shares, axis=0)
    sums -= np.repeat(
        np.vstack([0 * weights, sums])[singles.offsets[:-1]], singles.sizes, axis=0
    )
    logs = np.log(np.vstack([shares, weights + 1e-300]))
    return Jumps(
        np.vstack([sums, np.cumsum(weights)]).astype(np.float32, "C"),
        logs.astype(np.float32, "C"),
    )


@routine
def jump(
    model: Sites, jumps: Jumps, states: Array, generators: Array, scratch: Scratch
) -> float:
    """Propose a whole new state to each chain. Gives how many chains took theirs."""
    sums, components, proposed = jumps.running_sums, jumps.logs.shape[1], scratch.states
    draw, component, cell = uniform(generators), integers(0), 0
    for k in range(1, components):
        component = where(draw >= sums[-1, k - 1], k, component)
    for v in range(len(model.cards)):
        draw, chosen = uniform(generators), integers(0)
        for state in range(1, model.cards[v]):
            chosen = where(
                draw
                >= fetch(sums, (cell + state - 1) * components, components, component),
                state,
                chosen,
            )
        store(proposed, v * LANES, chosen)
        cell += model.cards[v]
    gain = narrowed(
        _log_ratio(model, jumps, proposed, scratch)
        - _log_ratio(model, jumps, states, scratch)
    )
    accept = uniform(generators) < exp(where(gain < 0.0, gain, 0.0))
    for v in range(len(model.cards)):
        store(
            states,
            v * LANES,
            where(accept, load(proposed, v * LANES), load(states, v * LANES)),
        )
    return sum_of_lanes(where(accept, floats(1.0), 0.0))


@routine
def _log_ratio(model: Sites, jumps: Jumps, states: Array, scratch: Scratch) -> Any:
    """Of the model to the mixture, for each chain."""
    components, densities = jumps.logs.shape[1], scratch.densities
    for lane in range(LANES):
        top, total = np.float32(-np.inf), np.float32(0)
        for first in range(0, components, LANES):
            logs, start = (
                load(jumps.logs, (len(jumps.logs) - 1) * components + first),
                first,
            )
            for v in range(len(model.cards)):
                logs += load(jumps.logs, start + states[v, lane] * components)
                start += model.cards[v] * components
            higher = max(top, largest_lane(logs))
            total = (total * np.exp(top - higher) if first else total) + sum_of_lanes(
                exp(logs - higher)
            )
            top = higher
        densities[lane] = top + np.log(total)
    return total_energy(model, states, ZERO, scratch) - load(densities, 0)
