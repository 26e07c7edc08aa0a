"""Chains in groups of 64. Each group has its own generators, so no result depends on where it runs."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ...core.layout import Layout
from ...core.runtime import on_threads, on_workers
from .lanes import LANES, aligned
from .moves import Moves
from .sites import Scratch, scratch_for

Array = np.ndarray

_SECONDS_AT_ONCE = 0.2  # then Python gets control, for progress and Ctrl-C
_SECONDS_FOR_A_THREAD = 1e-4
_PARTS = 4


class Group(NamedTuple):
    replicas: Array  # [rung, variable, lane]; rung 0 follows the model itself
    generators: Array

    def copy(self) -> "Group":
        """Tasks work on a copy, so one that dies can run again."""
        replicas, generators = (
            aligned(self.replicas.shape, np.uint16),
            aligned(self.generators.shape, np.int32),
        )
        replicas[:], generators[:] = self
        return Group(replicas, generators)


class Chains:
    """The states of some chains, given at first as [variable, chain]."""

    def __init__(
        self,
        starts: Array,
        rng: np.random.Generator,
        n_jobs: int = -1,
        spend: Callable[[float], Any] | None = None,
    ) -> None:
        self.count, self._n_jobs, self._spend = starts.shape[1], n_jobs, spend
        self.accepted = np.zeros(1)
        """Over the last call: the rate of swaps below each rung, and last that of jumps."""
        self._scratches: list[Scratch] = []
        self.groups = []
        for first in range(0, self.count, LANES):
            replicas = np.zeros((1, len(starts) + 1, LANES), np.uint16)
            replicas[0, :-1] = starts.take(
                np.arange(first, first + LANES), axis=1, mode="wrap"
            )
            self.groups.append(
                Group(replicas, rng.integers(-(2**31), 2**31, (4, LANES), np.int32))
            )

    @property
    def states(self) -> Array:
        return np.hstack([group.replicas[0, :-1] for group in self.groups])[
            :, : self.count
        ]

    @property
    def renewed(self) -> float:
        """The share of chains whose state has come down the whole ladder."""
        return float(np.mean([group.replicas[0, -1] for group in self.groups]))

    def take_rungs(self, rungs: Array) -> None:
        self.groups = [
            group._replace(replicas=group.replicas[rungs]) for group in self.groups
        ]

    def advance(self, moves: Moves, sweeps: int, thin: int = 0) -> Array:
        """Run, keeping every `thin`-th state. Gives the draws as [draw, variable, chain]."""
        price, n = moves.seconds, len(moves.model.cards)
        draws = np.empty((sweeps // thin if thin else 0, n, self.count), np.uint16)
        at_once = max(1, int(_SECONDS_AT_ONCE / price / max(1, len(self.groups) / 4)))
        self.accepted = np.zeros(moves.rungs)
        for first in range(0, sweeps, at_once):
            count = min(at_once, sweeps - first)
            kept = draws[first // thin : (first + count) // thin] if thin else draws
            task = partial(_advance, moves, first, count, max(thin, 1), len(kept))
            quick = count * price < _SECONDS_FOR_A_THREAD
            results = (
                on_threads(task, self.groups, 1)
                if quick
                else on_workers(task, self.groups, self._n_jobs)
            )
            for g, (self.groups[g], drawn, accepted) in enumerate(results):
                kept[:, :, g * LANES : (g + 1) * LANES] = drawn[
                    :, :, : self.count - g * LANES
                ]
                self.accepted += accepted / (sweeps * LANES * len(results))
            if self._spend:
                self._spend(count * price * len(results))
        self.accepted[:-1] *= 2  # a pair of rungs meets every other sweep
        return draws

    def step(self, moves: Moves, layout: Layout) -> Array:
        """One sweep in place, on threads, for a model that changes after each. Gives the states' tally."""
        if not self._scratches:
            self.groups = [group.copy() for group in self.groups]
            self._scratches = [
                scratch_for(moves.model, moves.room) for _ in range(_PARTS)
            ]
        nothing = np.empty((0, len(layout.cards), LANES), np.uint16)

        def task(part: int) -> tuple[Array, Array]:
            groups = self.groups[part::_PARTS]
            accepted = sum(
                moves.run(*group, self._scratches[part], 0, 1, 1, nothing)
                for group in groups
            )
            return layout.tally(
                np.hstack([group.replicas[0, :-1] for group in groups])
            ), np.asarray(accepted)

        counts, accepted = zip(*on_threads(task, range(_PARTS), self._n_jobs))
        self.accepted = reduce(np.add, accepted) / self.count
        return reduce(np.add, counts)


def _advance(
    moves: Moves, first: int, sweeps: int, thin: int, kept: int, group: Group
) -> tuple[Group, Array, Array]:
    group, draws = (
        group.copy(),
        np.empty((kept, len(moves.model.cards), LANES), np.uint16),
    )
    return (
        group,
        draws,
        moves.run(
            *group, scratch_for(moves.model, moves.room), first, sweeps, thin, draws
        ),
    )
