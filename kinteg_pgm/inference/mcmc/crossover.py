"""Partition crossover: the best parts of many states, put together.

Two states differ in clusters of variables that share no table, so each cluster can
come from the better of them. Each function gives a state that is at least as probable
as `best`, which must be legal, and as every one of `states[variable, chain]`.
"""

import numpy as np

from ...core.potential import Potential
from ...core.runtime import kernel, on_threads

Array = np.ndarray

# With more tables on each variable than this, states differ in one great cluster.
_DENSE = 40


def crossover(potential: Potential, best: Array, states: Array, n_jobs: int) -> Array:
    """Cross with all the states, or in a dense model with the one that can help."""
    members = potential.layout.arrays[2]
    if len(members) > _DENSE * len(best):
        return cross_with_likeliest(potential, best, states)
    return cross_with_all(potential, best, states, n_jobs)


def cross_with_likeliest(potential: Potential, best: Array, states: Array) -> Array:
    likeliest = potential.log_weight(states).argmax()
    return _crossed(potential, best, states[:, [likeliest]])


def cross_with_all(
    potential: Potential, best: Array, states: Array, n_jobs: int
) -> Array:
    # Always two halves, so that the result does not depend on the number of threads.
    halves = np.array_split(states, 2, axis=1)
    first, second = on_threads(
        lambda half: _crossed(potential, best, half), halves, n_jobs
    )
    return _crossed(potential, first, second[:, None])


def _crossed(potential: Potential, best: Array, states: Array) -> Array:
    child = best.copy()
    others = np.ascontiguousarray(states.T)
    _improve(*potential.layout.arrays, potential.values, child, others)
    return child


@kernel
def _improve(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    values: Array,
    best: Array,
    others: Array,
) -> None:
    """From each of the others in turn, copy to `best` the clusters that are better."""
    n = len(cards)
    parents = np.empty(n, np.int64)  # the clusters, as a union-find forest
    gains = np.empty(n)  # at a root, the log-weight that copying its cluster adds
    for other in others:
        for v in range(n):
            parents[v] = v
            gains[v] = 0.0

        # Each table joins the clusters of its variables that differ.
        for j in range(len(offsets) - 1):
            best_cell = 0
            other_cell = 0
            cluster = -1
            joined_gain = 0.0
            for i in range(starts[j], starts[j + 1]):
                v = members[i]
                best_cell = best_cell * cards[v] + best[v]
                other_cell = other_cell * cards[v] + other[v]
                if best[v] == other[v]:
                    continue
                root = v
                while parents[root] != root:
                    parents[root] = parents[parents[root]]
                    root = parents[root]
                if cluster < 0:
                    cluster = root
                elif root != cluster:
                    parents[root] = cluster
                    joined_gain += gains[root]
            if cluster >= 0:
                gain = values[offsets[j] + other_cell] - values[offsets[j] + best_cell]
                gains[cluster] += joined_gain + gain

        for v in range(n):
            root = v
            while parents[root] != root:
                root = parents[root]
            parents[v] = root
            if gains[root] > 0:
                best[v] = other[v]
