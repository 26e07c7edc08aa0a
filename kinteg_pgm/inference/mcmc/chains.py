"""Chains in groups of 64.

Each group has its own generators, so no result depends on where it runs.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ...core.lanes import LANES, aligned_copy
from ...core.layout import Layout
from ...core.runtime import on_threads, on_workers
from .counting import count
from .moves import Moves
from .numerics import seed_generators
from .sites import Scratch, scratch_for

Array = np.ndarray

_SECONDS_AT_ONCE = 0.2  # then Python gets control, for progress and Ctrl-C
_SECONDS_FOR_A_THREAD = 1e-4  # less work does not repay handing it over
# Work is divided for this many cores, whatever the machine has, so results are equal.
_CORES = 4
_STATES_AT_ONCE = 2**21  # draws that are only counted are held 4 MB at a time


class Group(NamedTuple):
    """64 chains. Rung 0 follows the model itself, and any others are tempered.

    After the variables, a last row marks the states that came from the hottest rung.
    """

    replicas: Array  # [rung, variable, lane]
    generators: Array

    @property
    def states(self) -> Array:
        return self.replicas[0, :-1]

    def copy(self) -> Group:
        """Tasks work on a copy, so one that dies can run again."""
        replicas = aligned_copy(self.replicas, np.uint16)
        generators = aligned_copy(self.generators, np.int32)
        return Group(replicas, generators)


class Chains:
    """The states of some chains, given at first as [variable, chain].

    `spend` is told the price of the sweeps, in seconds, as they are run.
    """

    def __init__(
        self,
        starts: Array,
        rng: np.random.Generator,
        n_jobs: int = -1,
        spend: Callable[[float], Any] | None = None,
    ) -> None:
        self.count = starts.shape[1]
        self.accepted = np.zeros(1)
        """In the last call, the rate of each rung's swaps with the next, then jumps."""
        self._n_jobs = n_jobs
        self._spend = spend
        self._scratches: list[Scratch] = []
        self.groups = []
        for first in range(0, self.count, LANES):
            # Spare lanes of the last group repeat the first chains' starts.
            chains = np.arange(first, first + LANES)
            replicas = np.zeros((1, len(starts) + 1, LANES), np.uint16)
            replicas[0, :-1] = starts.take(chains, axis=1, mode="wrap")
            self.groups.append(Group(replicas, seed_generators(rng)))

    @property
    def states(self) -> Array:
        """As [variable, chain]."""
        return np.hstack([group.states for group in self.groups])[:, : self.count]

    @property
    def renewed(self) -> float:
        """The share of chains whose state has come down the whole ladder."""
        return float(np.mean([group.replicas[0, -1] for group in self.groups]))

    def take_rungs(self, rungs: Array) -> None:
        """Make a new ladder from copies of these rungs."""
        self.groups = [
            Group(group.replicas[rungs], group.generators) for group in self.groups
        ]

    def advance(self, moves: Moves, sweeps: int, thin: int = 0) -> Array:
        """Run, keeping every `thin`-th state. Gives them as [draw, variable, chain]."""
        price = moves.seconds
        groups_per_core = max(1, len(self.groups) / _CORES)
        at_once = max(1, int(_SECONDS_AT_ONCE / price / groups_per_core))
        size = sweeps // thin if thin else 0
        draws = np.empty((size, len(moves.model.cards), self.count), np.uint16)
        self.accepted = np.zeros(moves.rungs)
        for first in range(0, sweeps, at_once):
            length = min(at_once, sweeps - first)
            kept = draws[first // thin : (first + length) // thin] if thin else draws
            task = partial(_advance, moves, first, length, max(thin, 1), len(kept))
            if length * price < _SECONDS_FOR_A_THREAD:
                results = on_threads(task, self.groups, n_jobs=1)
            else:
                results = on_workers(task, self.groups, self._n_jobs)
            for i, (group, drawn, accepted) in enumerate(results):
                self.groups[i] = group
                own = kept[:, :, i * LANES : (i + 1) * LANES]
                own[:] = drawn[:, :, : own.shape[2]]
                self.accepted += accepted / (sweeps * LANES * len(results))
            if self._spend:
                self._spend(length * price * len(results))
        self.accepted[:-1] *= 2  # a pair of rungs meets every other sweep
        return draws

    def step(self, moves: Moves, layout: Layout, sweeps: int) -> Array:
        """Some sweeps, for a model that changes after them.

        Gives the frequency of each cell in two halves of the chains, as [half, cell].
        It runs in place and on threads, since copies would cost more than a sweep.
        """
        if not self._scratches or self._scratches[0].tables.size < moves.room * LANES:
            self.groups = [group.copy() for group in self.groups]
            self._scratches = [
                scratch_for(moves.model, moves.room) for _ in range(_CORES)
            ]

        def sweep(part: int) -> tuple[Array, Array]:
            groups = self.groups[part::_CORES]
            scratch = self._scratches[part]
            at_once = max(1, _STATES_AT_ONCE // (len(groups) * groups[0].states.size))
            counts = np.zeros(layout.size, np.float32)
            accepted = np.zeros(moves.rungs)
            for first in range(0, sweeps, at_once):
                size = min(at_once, sweeps - first)
                draws = np.empty((len(groups), size, *groups[0].states.shape), "u2")
                for group, own in zip(groups, draws):
                    accepted += moves.run(*group, scratch, first, size, 1, own)
                count(layout, draws.reshape(-1, *draws.shape[2:]), counts)
            return counts, accepted

        counts, accepted = zip(*on_threads(sweep, range(_CORES), self._n_jobs))
        self.accepted = reduce(np.add, accepted) / (self.count * sweeps)
        halves = [reduce(np.add, counts[half::2]) for half in range(2)]
        return np.divide(halves, self.count * sweeps / 2, dtype=np.float64)


def _advance(
    moves: Moves, first: int, sweeps: int, thin: int, kept: int, group: Group
) -> tuple[Group, Array, Array]:
    group = group.copy()
    draws = np.empty((kept, len(moves.model.cards), LANES), np.uint16)
    scratch = scratch_for(moves.model, moves.room)
    accepted = moves.run(
        group.replicas, group.generators, scratch, first, sweeps, thin, draws
    )
    return group, draws, accepted
