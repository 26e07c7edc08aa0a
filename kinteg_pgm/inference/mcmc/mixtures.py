"""Mixtures of 64 product distributions, fitted by EM to tables or to rows. They propose jumps."""

import numpy as np

from ...core.layout import Layout
from ...core.potential import Potential
from ...core.runtime import bare_kernel
from .jumps import Mixture
from .lanes import LANES, exp, largest_lane, load, store, sum_of_lanes

Array = np.ndarray

_SPREAD = 1e-4  # of each component over all states, so that a jump can leave any state


def mixture_of_tables(
    layout: Layout, probabilities: Array, rng: np.random.Generator, steps: int
) -> Mixture:
    """Components start as the conditionals given one state each, which finds rare classes too."""
    singles, (cells, states), margins = (
        layout.singles(),
        layout.states_of_cells(),
        layout.one_way(probabilities),
    )
    chances, shares = (
        np.sqrt(margins) * (margins < 1) + 1e-12,
        np.empty((singles.size, LANES)),
    )
    seeds = rng.choice(
        singles.size, LANES, replace=singles.size < LANES, p=chances / chances.sum()
    )
    for k, seed in enumerate(seeds):
        agreeing = np.zeros(layout.size)
        agreeing[cells[states == seed]] = 1
        shares[:, k] = np.bincount(
            states, (agreeing * probabilities)[cells], singles.size
        )
    shares += (1e-3 * margins[seeds] * margins[:, None] + 1e-30) * rng.uniform(
        0.5, 1.5, shares.shape
    )
    start = Mixture(_normalised(shares, singles), np.full(LANES, 1 / LANES))
    bounds = np.concatenate([[0], np.cumsum(np.bincount(cells))])
    return _fitted(
        start,
        singles,
        bounds,
        states[np.argsort(cells, kind="stable")],
        probabilities,
        steps,
    )


def refitted(mixture: Mixture, singles: Layout, rows: Array, steps: int) -> Mixture:
    """A mixture moved towards rows given as [variable, row]."""
    states = (rows.T + singles.offsets[:-1]).ravel()
    return _fitted(
        mixture,
        singles,
        np.arange(0, rows.size + 1, len(rows)),
        states,
        np.ones(rows.shape[1]),
        steps,
    )


def with_traps(
    mixture: Mixture, potential: Potential, rows: Array
) -> tuple[Mixture, Array]:
    """Add components for the rows that the mixture proposes far too rarely, since no jump leaves those.

    Then chains leave a trap that has little mass, and fill one that has much. Also gives a row of each trap.
    """
    singles = potential.layout.singles()
    proposed = mixture.log_density(singles, rows)
    rows = rows[
        :,
        np.argsort(proposed - potential.log_weight(rows), kind="stable")[
            : max(1, rows.shape[1] // 4)
        ],
    ]
    shares, distances, seeds = (
        np.full((singles.size, LANES), 0.01),
        np.full(rows.shape[1], len(rows)),
        [],
    )
    for k in range(
        LANES
    ):  # in turn, the worst row that is unlike those before, and the most unlike
        seeds.append(
            rows[
                :, (distances if k % 2 else distances > min(2, len(rows) // 8)).argmax()
            ]
        )
        shares[singles.offsets[:-1] + seeds[-1], k] = 1
        distances = np.minimum(distances, (rows != seeds[-1][:, None]).sum(axis=0))
    traps = refitted(
        Mixture(_normalised(shares, singles), np.full(LANES, 1 / LANES)),
        singles,
        rows,
        2,
    )
    weights = np.concatenate(
        [0.7 * mixture.weights, 0.15 * traps.weights + 0.15 / LANES]
    )
    return Mixture(np.hstack([mixture.shares, traps.shares]), weights), np.array(
        seeds
    ).T


def _fitted(
    mixture: Mixture,
    singles: Layout,
    bounds: Array,
    states: Array,
    weights: Array,
    steps: int,
) -> Mixture:
    """Each item, a table's cell or a row, is a few states with a weight."""
    spread = _SPREAD / singles.per_cell(singles.sizes)[:, None]
    for _ in range(steps):
        logs = np.log(np.vstack(mixture)).astype(np.float32, "C")
        counts = np.zeros_like(logs)
        _expect(bounds, states, weights, logs, counts)
        sizes = counts[-1] / counts[-1].sum(dtype=np.float64) + 1e-7
        mixture = Mixture(
            _normalised(counts[:-1] + 1e-20, singles) * (1 - _SPREAD) + spread,
            sizes / sizes.sum(),
        )
    return mixture


def _normalised(counts: Array, singles: Layout) -> Array:
    return counts / np.repeat(
        singles.per_table(counts.astype(np.float64)), singles.sizes, axis=0
    )


@bare_kernel
def _expect(
    bounds: Array, states: Array, weights: Array, logs: Array, counts: Array
) -> None:
    """Share each item among the components. The last row of `logs` and `counts` is the components' own."""
    last = (len(logs) - 1) * LANES
    for item in range(len(weights)):
        if weights[item] > 0:
            scores = load(logs, last)
            for state in states[bounds[item] : bounds[item + 1]]:
                scores += load(logs, state * LANES)
            shares = (
                exp(scores - largest_lane(scores)) + 1e-15
            )  # keeps clear of slow, subnormal floats
            shares *= weights[item] / sum_of_lanes(shares)
            store(counts, last, load(counts, last) + shares)
            for state in states[bounds[item] : bounds[item + 1]]:
                store(counts, state * LANES, load(counts, state * LANES) + shares)
