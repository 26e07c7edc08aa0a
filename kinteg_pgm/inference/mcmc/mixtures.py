"""Mixtures of product distributions, fitted by EM to tables or to rows.

They propose jumps. A fitted one has 64 components, one for each lane of a vector. Rows
come as [variable, row].
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.lanes import LANES, largest_lane, load, store, sum_of_lanes
from ...core.layout import Layout
from ...core.potential import Evidence, Potential
from ...core.runtime import bare_kernel
from .numerics import exp

Array = np.ndarray

_SPREAD = 1e-4  # of each component over all states, so that a jump can leave any state
_LEAST_WEIGHT = 1e-7  # so that EM can revive a component
_LEAST_WEIGHT_GIVEN = 1e-4  # the model may favour what the mixture finds unlikely
_LEAST_SHARE = 1e-15  # of an item, which keeps clear of slow, subnormal floats
# These only keep a sum above zero, so that it can be normalised.
_LEAST_CHANCE = 1e-12
_LEAST_COUNT = 1e-20
_LEAST_START = 1e-30

# A first component gets this much of the margins, for the variables that share no table
# with its seed, and noise between these factors, so that equal seeds drift apart.
_BACKGROUND = 1e-3
_JITTER = (0.5, 1.5)

_RARE = 0.002  # of a state; EM gives more common ones a part in some component
_LEAST_LIFT = 100  # of a cell over its states' product, for those to be tied
_MOST_TIES = 1024  # the tightest, of which many turn out to be alike
_MOST_RARE = 2 * LANES  # states; the others are more common, and less cut off
_MOST_COMPONENTS = 6 * LANES  # for those and the ties; each makes a jump dearer
_MOST_OF_STATE = 2 / 3  # a cell that is more of its rarest state is that state again

_SUSPECT_SHARE = 0.25  # of the rows, among which traps are sought
_TRAP_BLUR = 0.01  # on other states, so that a trap's component attracts nearby rows
_TRAP_STEPS = 2  # of EM; more would let rare traps drift to the common ones
_TRAPS_WEIGHT = 0.3  # of all proposals, which leaves most to the modes already known
# Rows are alike if they differ in at most so many variables, and at most in this share.
_ALIKE_DIFFERENCES = 2
_ALIKE_SHARE = 1 / 8


class Mixture(NamedTuple):
    """The components, as distributions of each variable, and their weights."""

    shares: Array  # [state, component], over the states of all variables
    weights: Array

    def holding(self, singles: Layout, evidence: Evidence) -> Mixture:
        """Given the evidence, where the observed variables keep all their states."""
        observed = [singles.offsets[v] + state for v, state in evidence.items()]
        logs = np.log(self.weights) + np.log(self.shares[observed]).sum(axis=0)
        weights = np.exp(logs - logs.max()) + _LEAST_WEIGHT_GIVEN
        shares = self.shares.copy()
        for v in evidence:
            shares[singles.spans[v]] = _LEAST_START
        shares[observed] = 1
        return Mixture(shares, weights / weights.sum())

    def given(self, singles: Layout, evidence: Evidence) -> Mixture:
        """The mixture that goes with `Potential.given`."""
        shares, weights = self.holding(singles, evidence)
        is_observed = singles.per_cell(np.isin(np.arange(len(singles)), list(evidence)))
        return Mixture(shares[~is_observed | (shares[:, 0] == 1)], weights)

    def joined(self, other: Mixture, share: float) -> Mixture:
        """With the other's components too, which get that share of the weight."""
        weights = np.concatenate([(1 - share) * self.weights, share * other.weights])
        return Mixture(np.hstack([self.shares, other.shares]), weights)

    def log_density(self, singles: Layout, rows: Array) -> Array:
        from scipy.special import logsumexp

        logs = np.log(self.shares, dtype=np.float32)
        by_component = sum(logs[states] for states in singles.locate(rows))
        return logsumexp(by_component + np.log(self.weights), axis=1)

    def draw(self, singles: Layout, size: int, rng: np.random.Generator) -> Array:
        components = rng.choice(len(self.weights), size, p=self.weights)
        rows = np.empty((len(singles), size), np.uint16)
        draws = rng.random(rows.shape)
        _draw(self.shares, singles.offsets, components, draws, rows)
        return rows


class _Items(NamedTuple):
    """What EM fits: tables' cells, or rows. Each is a few states with a weight."""

    bounds: Array  # of each item's states
    states: Array
    weights: Array


def mixture_of_tables(
    layout: Layout, probabilities: Array, rng: np.random.Generator, steps: int
) -> Mixture:
    """A mixture whose marginals are near the tables.

    Components start as the conditionals given one state each. Those seeds are drawn by
    the square root of their probability, which finds rare classes too.
    """
    singles = layout.singles()
    cells, states = layout.states_of_cells()
    margins = layout.one_way(probabilities)
    chances = np.where(margins < 1, np.sqrt(margins), 0) + _LEAST_CHANCE
    seeds = rng.choice(
        singles.size, LANES, replace=singles.size < LANES, p=chances / chances.sum()
    )
    shares = _joint_with(layout, probabilities, seeds)
    background = _BACKGROUND * margins[seeds] * margins[:, None] + _LEAST_START
    shares += background * rng.uniform(*_JITTER, shares.shape)

    bounds = np.concatenate([[0], np.cumsum(np.bincount(cells))])
    by_cell = states[np.argsort(cells, kind="stable")].astype(np.int32)
    items = _Items(bounds, by_cell, probabilities)
    return _fitted(_evenly_weighted(shares, singles), singles, items, steps)


def mixture_of_rare_cells(layout: Layout, probabilities: Array) -> Mixture | None:
    """A component for each of the rarest states, and for cells that tie rare ones.

    Zeros can cut those off from all other states, so that only a jump reaches them.
    Each is what the tables say given its states, as if these were independent signs.
    """
    singles = layout.singles()
    margins = layout.one_way(probabilities)
    rarest = np.argsort(margins, kind="stable")
    rarest = rarest[(margins[rarest] > 0) & (margins[rarest] < _RARE)][:_MOST_RARE]

    logs = np.log(margins + _LEAST_START)
    members = _members(layout)
    lifts = probabilities / (np.exp(members @ logs) + _LEAST_START)
    own_state = np.minimum.reduceat(margins[members.indices], members.indptr[:-1])
    is_rare = probabilities < np.minimum(_RARE, _MOST_OF_STATE * own_state)
    is_tie = is_rare & (lifts > _LEAST_LIFT)
    ties = np.flatnonzero(is_tie)[np.argsort(-lifts[is_tie], kind="stable")]
    alone = sparse.eye_array(singles.size, format="csr")[rarest]
    seeds = sparse.vstack([alone, members[ties[:_MOST_TIES]]], format="csc")
    if not seeds.shape[0]:
        return None

    used = np.flatnonzero(seeds.sum(axis=0))
    joint = _joint_with(layout, probabilities, used)
    joint += _SPREAD * margins[used] * margins[:, None] + _LEAST_START
    evidence = np.log(_normalised(joint, singles)) - logs[:, None]
    given = logs[:, None] + (seeds[:, used] @ evidence.T).T
    shares = _normalised(np.exp(given) + _LEAST_START, singles)
    # The cells of one record all give the same component.
    _, firsts = np.unique(shares > 1 / 2, axis=1, return_index=True)
    kept = np.sort(firsts)[:_MOST_COMPONENTS]
    return Mixture(_spread(shares[:, kept], singles), np.full(len(kept), 1 / len(kept)))


def _members(layout: Layout) -> sparse.csr_array:
    """[cell, state]: 1 for the states of each cell."""
    cells, states = layout.states_of_cells()
    shape = (layout.size, sum(layout.cards))
    return sparse.csr_array((np.ones(len(cells)), (cells, states)), shape)


def _joint_with(layout: Layout, probabilities: Array, seeds: Array) -> Array:
    """[state, seed]: the probability of both, summed over the tables that have both."""
    members = _members(layout)
    return (members.T.multiply(probabilities) @ members[:, seeds]).toarray()


def refitted(
    mixture: Mixture, singles: Layout, rows: Array, steps: int, firmness: float = 0.0
) -> Mixture:
    """A mixture moved towards some rows. Each component counts as `firmness` rows."""
    variables, count = rows.shape
    bounds = np.arange(0, rows.size + 1, variables)
    states = np.add(rows.T, singles.offsets[:-1], dtype=np.int32, order="C").ravel()
    items = _Items(bounds, states, np.ones(count))
    return _fitted(mixture, singles, items, steps, firmness)


def with_traps(
    mixture: Mixture, potential: Potential, rows: Array
) -> tuple[Mixture, Array]:
    """Add components for the rows that the mixture proposes far too rarely.

    Those are traps, since no jump leaves them. With the new components, chains leave a
    trap that has little mass, and fill one that has much. Also gives a row of each.
    """
    singles = potential.layout.singles()
    log_ratios = mixture.log_density(singles, rows) - potential.log_weight(rows)
    count = max(1, int(_SUSPECT_SHARE * rows.shape[1]))
    suspects = rows[:, np.argsort(log_ratios, kind="stable")[:count]]
    seeds = _diverse_rows(suspects)
    shares = np.full((singles.size, LANES), _TRAP_BLUR)
    shares[singles.offsets[:-1, None] + seeds, np.arange(LANES)] = 1
    traps = refitted(_evenly_weighted(shares, singles), singles, suspects, _TRAP_STEPS)

    # Half of the traps' weight is spread evenly, so that rare ones are proposed too.
    traps = traps._replace(weights=(traps.weights + 1 / LANES) / 2)
    return mixture.joined(traps, _TRAPS_WEIGHT), seeds


def _diverse_rows(rows: Array) -> Array:
    """64 rows: by turns the first that is unlike those before, and the most unlike."""
    variables, count = rows.shape
    alike = min(_ALIKE_DIFFERENCES, int(_ALIKE_SHARE * variables))
    distances = np.full(count, variables)  # to the nearest chosen row
    chosen = []
    for k in range(LANES):
        index = distances.argmax() if k % 2 else (distances > alike).argmax()
        chosen.append(index)
        differences = (rows != rows[:, index, None]).sum(axis=0)
        distances = np.minimum(distances, differences)
    return rows[:, chosen]


def _fitted(
    mixture: Mixture, singles: Layout, items: _Items, steps: int, firmness: float = 0.0
) -> Mixture:
    """The mixture after some steps of EM."""
    prior = firmness * np.vstack([mixture.shares, np.ones(LANES)])
    for _ in range(steps):
        parameters = np.vstack([mixture.shares, mixture.weights])
        logs = np.log(parameters).astype(np.float32, "C")
        counts = prior.astype(np.float32, "C")
        _expected_counts(*items, logs, counts)
        shares = _normalised(counts[:-1] + _LEAST_COUNT, singles)
        weights = counts[-1] / counts[-1].sum(dtype=np.float64) + _LEAST_WEIGHT
        mixture = Mixture(_spread(shares, singles), weights / weights.sum())
    return mixture


def _spread(shares: Array, singles: Layout) -> Array:
    return shares * (1 - _SPREAD) + _SPREAD / singles.per_cell(singles.sizes)[:, None]


def _evenly_weighted(counts: Array, singles: Layout) -> Mixture:
    return Mixture(_normalised(counts, singles), np.full(LANES, 1 / LANES))


def _normalised(counts: Array, singles: Layout) -> Array:
    totals = singles.per_table(counts.astype(np.float64))
    return counts / np.repeat(totals, singles.sizes, axis=0)


@bare_kernel
def _draw(
    shares: Array, offsets: Array, components: Array, draws: Array, rows: Array
) -> None:
    for v in range(len(rows)):
        for row, component in enumerate(components):
            total = 0.0
            rows[v, row] = 0
            for state in range(offsets[v], offsets[v + 1] - 1):
                total += shares[state, component]
                rows[v, row] += total < draws[v, row]


@bare_kernel
def _expected_counts(
    bounds: Array, states: Array, weights: Array, logs: Array, counts: Array
) -> None:
    """Share each item among the components.

    `logs` and `counts` are [state, component], with a last row for the weights.
    """
    last = (len(logs) - 1) * LANES
    for item in range(len(weights)):
        if weights[item] > 0:
            own_states = states[bounds[item] : bounds[item + 1]]
            scores = load(logs, last)
            for state in own_states:
                scores += load(logs, state * LANES)
            shares = exp(scores - largest_lane(scores)) + _LEAST_SHARE
            shares *= weights[item] / sum_of_lanes(shares)
            store(counts, last, load(counts, last) + shares)
            for state in own_states:
                store(counts, state * LANES, load(counts, state * LANES) + shares)
