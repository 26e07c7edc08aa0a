"""The zeros of a model as a constraint problem: legal states, proofs that there is none, and who is at fault."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .layout import Layout
from .runtime import kernel, routine

Array = np.ndarray

FOUND, IMPOSSIBLE, UNDECIDED = range(3)
_MOST_FAILURES = 100_000
_MOST_SUSPECTS = 300


class _Problem(NamedTuple):
    cards: Array
    starts: Array
    members: Array
    offsets: Array
    allowed: Array
    first_state: Array
    table_starts: Array
    tables_of: Array


class Zeros:
    """Depth-first search with arc consistency, restarted with the most troublesome variables first."""

    def __init__(self, layout: Layout, allowed: Array) -> None:
        self.layout, self.singles = layout, layout.singles()
        self._binding = ~layout.per_table(allowed, np.logical_and)
        self._problem = _Problem(
            *layout.arrays, allowed, self.singles.offsets, *layout.table_index
        )
        self._trouble = np.ones(len(layout.cards))

    def solve(
        self,
        rng: np.random.Generator,
        candidates: Array | None = None,
        failures: int = _MOST_FAILURES,
    ) -> tuple[int, Array]:
        """A random legal state among `candidates`, a mask over all variables' states, and whether it was found."""
        candidates = (
            np.ones(self.singles.size, bool) if candidates is None else candidates
        )
        return self._solve(rng, candidates, self._binding, failures)[:2]

    def only(self, states: Mapping[int, int]) -> Array:
        """Candidates with some variables fixed."""
        candidates = np.ones(self.singles.size, bool)
        for v, state in states.items():
            self.singles.table(candidates, v)[:] = (
                np.arange(self.layout.cards[v]) == state
            )
        return candidates

    def surviving(self) -> Array:
        """The states that arc consistency leaves."""
        live = np.ones(self.singles.size, bool)
        unused = np.zeros(len(self.layout), bool)
        status = _search(
            self._problem,
            self._binding,
            live,
            np.empty(0, int),
            np.empty(0),
            self._trouble,
            unused,
            1,
        )
        return live & (status == FOUND)

    def supported(self) -> Array:
        """The allowed cells whose states all survive arc consistency."""
        cells, states = self.layout.states_of_cells()
        return self._problem.allowed & (
            np.bincount(cells, ~self.surviving()[states]) == 0
        )

    def blame(self, states: Mapping[int, int]) -> tuple[list[int], list[int]] | None:
        """Few tables and few of the fixed variables that together leave no legal state, if that can be proved."""
        rng = np.random.default_rng(0)
        status, _, active = self._solve(
            rng, self.only(states), self._binding, _MOST_FAILURES
        )
        if status != IMPOSSIBLE:
            return None
        touched = {v for j in np.flatnonzero(active) for v in self.layout.scopes[j]}
        fixed = {v: state for v, state in states.items() if v in touched}

        def still_impossible(tables: Array, kept: Mapping[int, int]) -> bool:
            status, _, used = self._solve(
                rng, self.only(kept), tables, _MOST_FAILURES // 100
            )
            if status == IMPOSSIBLE:
                active[:] = used
            return status == IMPOSSIBLE

        for j in np.flatnonzero(active)[::-1][:_MOST_SUSPECTS]:
            if active[j]:
                still_impossible(active & (np.arange(len(active)) != j), fixed)
        for v in list(fixed)[:_MOST_SUSPECTS]:
            if still_impossible(
                active.copy(),
                rest := {u: state for u, state in fixed.items() if u != v},
            ):
                fixed = rest
        return np.flatnonzero(active).tolist(), list(fixed)

    def _solve(
        self, rng: np.random.Generator, candidates: Array, active: Array, failures: int
    ) -> tuple[int, Array, Array]:
        status, limit = UNDECIDED, 20
        while status == UNDECIDED and failures > 0:
            live, used = candidates.copy(), np.zeros(len(active), bool)
            order = np.argsort(-self._trouble * rng.random(len(self._trouble)))
            status = _search(
                self._problem,
                active,
                live,
                order,
                rng.random(len(live)),
                self._trouble,
                used,
                limit,
            )
            failures, limit = failures - limit, limit * 3 // 2
        states = (
            np.flatnonzero(live) - self.singles.offsets[:-1]
            if status == FOUND
            else np.empty(0, int)
        )
        return status, states, used


@kernel
def _search(
    problem: _Problem,
    active: Array,
    live: Array,
    order: Array,
    liking: Array,
    trouble: Array,
    used: Array,
    limit: int,
) -> int:
    """Narrow `live` to one state of each variable in `order`. `used` marks the tables that ruled anything out."""
    first, n = problem.first_state, len(problem.cards)
    trail, ring = np.empty(len(live) + 1, np.int64), np.empty(len(active) + 2, np.int64)
    queued, supported = np.zeros(len(active), np.bool_), np.empty(len(live), np.bool_)
    digits, choices, marks = (
        np.empty(n + 1, np.int64),
        np.empty(n, np.int64),
        np.empty(n, np.int64),
    )
    trail[-1] = ring[-1] = ring[-2] = depth = (
        0  # the trail's length, and the ring's two ends
    )
    for v in range(n):
        _wake(problem, v, active, ring, queued)
    while True:
        failed = -1
        while ring[-2] < ring[-1]:
            j = ring[ring[-2] % len(active)]
            ring[-2] += 1
            before = trail[-1]
            if failed < 0 and not _revise(
                problem, j, active, live, supported, digits, trail, ring, queued
            ):
                failed = j
            used[j] |= failed == j or trail[-1] > before
            queued[j] = False
        if failed >= 0:
            for v in problem.members[
                problem.starts[failed] : problem.starts[failed + 1]
            ]:
                trouble[v] += 1
            limit -= 1
        while True:
            if failed >= 0:
                if depth == 0 or limit < 0:
                    return IMPOSSIBLE if depth == 0 else UNDECIDED
                depth -= 1
                while trail[-1] > marks[depth]:
                    trail[-1] -= 1
                    live[trail[trail[-1]]] = True
                _strike(choices[depth], live, trail)
            elif depth == len(order):
                return FOUND
            v, best = order[depth], -1
            for cell in range(first[v], first[v + 1]):
                best = (
                    cell
                    if live[cell] and (best < 0 or liking[cell] > liking[best])
                    else best
                )
            if best >= 0:
                break
            failed = max(failed, 0)
        if failed < 0:
            choices[depth], marks[depth] = best, trail[-1]
            depth += 1
            for cell in range(first[v], first[v + 1]):
                if live[cell] and cell != best:
                    _strike(cell, live, trail)
        if failed >= 0 or trail[-1] > marks[depth - 1]:
            _wake(problem, v, active, ring, queued)


@routine
def _strike(cell: int, live: Array, trail: Array) -> None:
    live[cell], trail[trail[-1]] = False, cell
    trail[-1] += 1


@routine
def _wake(problem: _Problem, v: int, active: Array, ring: Array, queued: Array) -> None:
    for j in problem.tables_of[problem.table_starts[v] : problem.table_starts[v + 1]]:
        if active[j] and not queued[j]:
            queued[j], ring[ring[-1] % len(active)] = True, j
            ring[-1] += 1


@routine
def _revise(
    problem: _Problem, j: int, active: Array, live: Array, supported: Array,
    digits: Array, trail: Array, ring: Array, queued: Array,
) -> bool:  # fmt: skip
    """Strike the states that no allowed cell of one table supports. False if there is no such cell."""
    scope, first = (
        problem.members[problem.starts[j] : problem.starts[j + 1]],
        problem.first_state,
    )
    for v in scope:
        for cell in range(first[v], first[v + 1]):
            supported[cell] = False
    axis, digits[0], found = 0, -1, False
    while axis >= 0:
        digits[axis] += 1
        if digits[axis] == problem.cards[scope[axis]]:
            axis -= 1
        elif not live[first[scope[axis]] + digits[axis]]:
            continue
        elif axis < len(scope) - 1:
            axis += 1
            digits[axis] = -1
        else:
            cell = 0
            for k in range(len(scope)):
                cell = cell * problem.cards[scope[k]] + digits[k]
            for k in range(
                len(scope) if problem.allowed[problem.offsets[j] + cell] else 0
            ):
                supported[first[scope[k]] + digits[k]] = found = True
    for v in scope:
        for cell in range(first[v], first[v + 1]):
            if found and live[cell] and not supported[cell]:
                _strike(cell, live, trail)
                _wake(problem, v, active, ring, queued)
    return found
