"""The zeros of a model as a constraint satisfaction problem.

The search finds a legal state, or proves that there is none and says which tables are
at fault. A mask of states has a flag for each state of each variable, laid out as
`Layout.singles`.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .layout import Layout
from .runtime import kernel, routine

Array = np.ndarray

FOUND, IMPOSSIBLE, UNDECIDED = range(3)

# The problem is NP-complete, so a search gives up after this many dead ends.
_MOST_FAILURES = 100_000
# The first restart comes early, as most searches need only a better order. Later ones
# come ever more seldom, as a proof must fit between two.
_FAILURES_BEFORE_RESTART = 20
# Blame takes one more search for each suspect, so those are few and short.
_MOST_SUSPECTS = 300
_FAILURES_PER_SUSPECT = 1000


class _Problem(NamedTuple):
    """`Layout.arrays`, the allowed cells, the masks' offsets, `Layout.table_index`."""

    cards: Array
    starts: Array
    members: Array
    offsets: Array
    allowed: Array
    first_state: Array
    table_starts: Array
    tables: Array


class _Outcome(NamedTuple):
    status: int
    states: Array  # of each variable, if a legal state was found
    used: Array  # flags for the tables that ruled anything out


class Zeros:
    """Depth-first search with arc consistency and restarts.

    Each restart favours the variables that have been in most dead ends.
    """

    def __init__(self, layout: Layout, allowed: Array) -> None:
        self.layout = layout
        self.singles = layout.singles()
        self._has_zero = ~layout.per_table(allowed, np.logical_and)
        self._problem = _Problem(
            *layout.arrays, allowed, self.singles.offsets, *layout.table_index
        )
        self._dead_ends = np.ones(len(layout.cards))

    def solve(
        self,
        rng: np.random.Generator,
        candidates: Array | None = None,
        failures: int = _MOST_FAILURES,
    ) -> tuple[int, Array]:
        """The status and, if it is FOUND, a random legal state.

        `candidates` is a mask of the states that may be used.
        """
        if candidates is None:
            candidates = np.ones(self.singles.size, bool)
        outcome = self._solve(rng, candidates, self._has_zero, failures)
        return outcome.status, outcome.states

    def only(self, states: Mapping[int, int]) -> Array:
        """A mask of candidates with some variables fixed."""
        candidates = np.ones(self.singles.size, bool)
        for v, state in states.items():
            candidates[self.singles.spans[v]] = np.arange(self.layout.cards[v]) == state
        return candidates

    def surviving(self) -> Array:
        """A mask of the states that arc consistency leaves."""
        live = np.ones(self.singles.size, bool)
        # With no variable to decide, the search only propagates.
        status = _search(
            self._problem,
            self._has_zero,
            live,
            order=np.empty(0, int),
            priority=np.empty(0),
            dead_ends=self._dead_ends,
            used=np.zeros(len(self.layout), bool),
            failures=1,
        )
        return live if status == FOUND else np.zeros_like(live)

    def supported(self) -> Array:
        """The allowed cells whose states all survive arc consistency."""
        cells, states = self.layout.states_of_cells()
        dead_states = np.bincount(cells, ~self.surviving()[states])
        return self._problem.allowed & (dead_states == 0)

    def blame(self, states: Mapping[int, int]) -> tuple[list[int], list[int]] | None:
        """Few tables, and few of the fixed variables, that leave no legal state.

        None unless that can be proved. Each suspect is left out in turn, and stays out
        if the proof still holds.
        """
        rng = np.random.default_rng(0)
        proof = self._solve(rng, self.only(states), self._has_zero, _MOST_FAILURES)
        if proof.status != IMPOSSIBLE:
            return None
        suspects = np.flatnonzero(proof.used)
        touched = {v for j in suspects for v in self.layout.scopes[j]}
        fixed = {v: state for v, state in states.items() if v in touched}

        for j in suspects[::-1][:_MOST_SUSPECTS]:
            if not proof.used[j]:
                continue
            tables = proof.used.copy()
            tables[j] = False
            trial = self._solve(rng, self.only(fixed), tables, _FAILURES_PER_SUSPECT)
            if trial.status == IMPOSSIBLE:
                proof = trial

        for v in list(fixed)[:_MOST_SUSPECTS]:
            rest = {u: state for u, state in fixed.items() if u != v}
            trial = self._solve(rng, self.only(rest), proof.used, _FAILURES_PER_SUSPECT)
            if trial.status == IMPOSSIBLE:
                proof = trial
                fixed = rest
        return np.flatnonzero(proof.used).tolist(), list(fixed)

    def _solve(
        self, rng: np.random.Generator, candidates: Array, active: Array, failures: int
    ) -> _Outcome:
        """Search under the `active` tables, with restarts."""
        dead_ends = self._dead_ends
        status = UNDECIDED
        limit = _FAILURES_BEFORE_RESTART
        while status == UNDECIDED and failures > 0:
            live = candidates.copy()
            used = np.zeros(len(active), bool)
            order = np.argsort(-dead_ends * rng.random(len(dead_ends)))
            priority = rng.random(len(live))
            status = _search(
                self._problem, active, live, order, priority, dead_ends, used, limit
            )
            failures -= limit
            limit += limit // 2
        if status != FOUND:
            return _Outcome(status, np.empty(0, int), used)
        return _Outcome(status, np.flatnonzero(live) - self.singles.offsets[:-1], used)


# The trail is a stack of the states that were struck, so that they can be restored. The
# queue is a ring of the tables to revise. Each keeps its counters in its last entries,
# where routines can change them.
_LENGTH = -1
_HEAD = -2
_TAIL = -1


@kernel
def _search(
    problem: _Problem,
    active: Array,
    live: Array,
    order: Array,
    priority: Array,
    dead_ends: Array,
    used: Array,
    failures: int,
) -> int:
    """Narrow the mask `live` to one state of each variable in `order`.

    States are tried by falling `priority`. `used` marks the tables that ruled anything
    out, and `dead_ends` counts for each variable.
    """
    first = problem.first_state
    n = len(problem.cards)
    trail = np.empty(len(live) + 1, np.int64)
    trail[_LENGTH] = 0
    queue = np.empty(len(active) + 2, np.int64)
    queue[_HEAD] = queue[_TAIL] = 0
    queued = np.zeros(len(active), np.bool_)
    supported = np.empty(len(live), np.bool_)
    digits = np.empty(n + 1, np.int64)
    choices = np.empty(n, np.int64)  # the state chosen at each depth
    marks = np.empty(n, np.int64)  # the trail's length before that choice
    depth = 0
    for v in range(n):
        _enqueue(problem, v, active, queue, queued)

    while True:
        # Propagate. After a dead end, the queue is only emptied.
        backtrack = False
        while queue[_HEAD] < queue[_TAIL]:
            j = queue[queue[_HEAD] % len(active)]
            queue[_HEAD] += 1
            if not backtrack:
                before = trail[_LENGTH]
                backtrack = not _revise(
                    problem, j, active, live, supported, digits, trail, queue, queued
                )
                used[j] |= backtrack or trail[_LENGTH] > before
                if backtrack:
                    failures -= 1
                    for v in problem.members[problem.starts[j] : problem.starts[j + 1]]:
                        dead_ends[v] += 1
            queued[j] = False

        # Go to the next variable, or back to the latest that has another state.
        while True:
            if backtrack:
                if depth == 0:
                    return IMPOSSIBLE
                if failures < 0:
                    return UNDECIDED
                depth -= 1
                while trail[_LENGTH] > marks[depth]:
                    trail[_LENGTH] -= 1
                    live[trail[trail[_LENGTH]]] = True
                _strike(choices[depth], live, trail)
            elif depth == len(order):
                return FOUND
            v = order[depth]
            best = -1
            for state in range(first[v], first[v + 1]):
                if live[state] and (best < 0 or priority[state] > priority[best]):
                    best = state
            if best >= 0:
                break
            backtrack = True

        # Choose its best state, unless a refuted choice has yet to be propagated.
        if not backtrack:
            choices[depth] = best
            marks[depth] = trail[_LENGTH]
            depth += 1
            for state in range(first[v], first[v + 1]):
                if live[state] and state != best:
                    _strike(state, live, trail)
        if backtrack or trail[_LENGTH] > marks[depth - 1]:
            _enqueue(problem, v, active, queue, queued)


@routine
def _strike(state: int, live: Array, trail: Array) -> None:
    live[state] = False
    trail[trail[_LENGTH]] = state
    trail[_LENGTH] += 1


@routine
def _enqueue(
    problem: _Problem, v: int, active: Array, queue: Array, queued: Array
) -> None:
    """Have a variable's tables revised."""
    for j in problem.tables[problem.table_starts[v] : problem.table_starts[v + 1]]:
        if active[j] and not queued[j]:
            queued[j] = True
            queue[queue[_TAIL] % len(active)] = j
            queue[_TAIL] += 1


@routine
def _revise(
    problem: _Problem,
    j: int,
    active: Array,
    live: Array,
    supported: Array,
    digits: Array,
    trail: Array,
    queue: Array,
    queued: Array,
) -> bool:
    """Strike the states that no allowed cell of table j supports.

    False if no allowed cell is left.
    """
    scope = problem.members[problem.starts[j] : problem.starts[j + 1]]
    first = problem.first_state
    for v in scope:
        for state in range(first[v], first[v + 1]):
            supported[state] = False

    # Count through the cells like an odometer, skipping the states that are struck.
    found = False
    axis = 0
    digits[0] = -1
    while axis >= 0:
        u = np.uint64(scope[axis])  # spares the checks for a negative index
        digits[axis] += 1
        if digits[axis] == problem.cards[u]:
            axis -= 1
        elif not live[np.uint64(first[u] + digits[axis])]:
            continue
        elif axis < len(scope) - 1:
            axis += 1
            digits[axis] = -1
        else:
            cell = 0
            for k in range(len(scope)):
                cell = cell * problem.cards[scope[k]] + digits[k]
            if problem.allowed[problem.offsets[j] + cell]:
                found = True
                for k in range(len(scope)):
                    supported[first[scope[k]] + digits[k]] = True
    if not found:
        return False

    for v in scope:
        for state in range(first[v], first[v + 1]):
            if live[state] and not supported[state]:
                _strike(state, live, trail)
                _enqueue(problem, v, active, queue, queued)
    return True
