"""Inference on a list of the legal states.

The zeros of real tables often leave thousands out of billions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core import prices
from ...core.layout import Layout, code_type
from ...core.runtime import bare_kernel
from .plan import Plan

Array = np.ndarray

_MOST_KEPT_CELLS = 10**6  # 4 MB for each of the plans that a model keeps
_MOST_SECONDS = 1.0  # of a pass; making the list costs several, and may be in vain
_LEAST_SECONDS = 3e-4  # so quick a pass could not repay the making of its list
_LEAST_SPEEDUP = 2  # over a junction tree, for the same reason

_BYTES_PER_STATE = 64  # its weight, and the temporaries of a pass
_BYTES_PER_VARIABLE = 6  # of each state: two bytes, in the copies that growing takes

# Zeros of real tables overlap or reinforce each other, so the length that independent
# zeros would give may be too long by a factor of e to this power.
_LOG_LENGTH_SLACK = 5
_LEAST_SHARE = 1e-9  # keeps the logarithm finite for a table of only zeros
_TIE_BREAK = 0.01  # the weight of a table that a variable does not yet complete
# Later tables shorten the list again, so for a while it may exceed its limit by these
# factors: before a new variable's states are tested, and after.
_MOST_UNTESTED = 8
_MOST_TESTED = 2


@dataclass(frozen=True, eq=False)
class Enumeration:
    """A plan for any values that have the zeros from which the states were listed."""

    layout: Layout
    states: Array  # [variable, state]

    @property
    def seconds(self) -> float:
        lookups = self.states.shape[1] * len(self.layout)
        return prices.ENUMERATION_PASS + lookups * prices.ENUMERATION_PER_LOOKUP

    @cached_property
    def cells(self) -> Array | None:
        """Each state's cell in each table, as [state, table], if those are few."""
        if self.states.shape[1] * len(self.layout) > _MOST_KEPT_CELLS:
            return None
        return np.ascontiguousarray(self.layout.locate(self.states).T, np.uint32)

    def __str__(self) -> str:
        return (
            f"about {self.seconds:.2g} s a pass, "
            f"over a list of {self.states.shape[1]:,} legal states"
        )


class EnumerationPass:
    """One run over the list, which leaves each state's probability in `weights`."""

    def __init__(
        self, plan: Enumeration, values: Array, maximise: bool, constant: float
    ) -> None:
        self.layout = plan.layout
        self.states = plan.states
        self._cells = plan.cells
        padded = np.zeros(self.layout.size)
        padded[: len(values)] = values
        if self._cells is None:
            logs = self.layout.total(padded, self.states)
        else:
            logs = np.empty(len(self._cells))
            _gather(self._cells, padded, logs)
        top = float(logs.max(initial=-np.inf))
        self.log_partition = top
        self.weights = np.zeros(len(logs))
        if top == -np.inf:
            return
        if maximise:
            self.weights[logs.argmax()] = 1
        else:
            self.weights = np.exp(logs - top)
        total = self.weights.sum()
        self.log_partition += float(np.log(total)) + constant
        self.weights /= total

    def marginals(self) -> Array:
        """The marginal of every table, flat."""
        if self._cells is None:
            return self.layout.tally(self.states, self.weights)
        marginals = np.zeros(self.layout.size)
        _scatter(self._cells, self.weights, marginals)
        return marginals

    def draw(self, size: int, rng: np.random.Generator, n_jobs: int = -1) -> Array:
        """Independent draws, as [variable, row]."""
        chosen = rng.choice(len(self.weights), size, p=self.weights)
        return self.states.take(chosen, axis=1)


def enumerate_states(
    layout: Layout, allowed: Array, rival: Plan | None, memory_limit: float
) -> Enumeration | None:
    """The states with an allowed cell in every table, if their list beats `rival`."""
    seconds = _MOST_SECONDS
    if rival:
        seconds = min(seconds, rival.seconds / _LEAST_SPEEDUP)
    if seconds < _LEAST_SECONDS or allowed.all():
        return None
    cards = layout.cards
    most_states = min(
        seconds / len(layout) / prices.ENUMERATION_PER_LOOKUP,
        memory_limit / (_BYTES_PER_STATE + _BYTES_PER_VARIABLE * len(cards)),
    )
    shares = layout.per_table(allowed.astype(float)) / layout.sizes
    least_share = 1 - (1 - shares).sum()  # even if no two zeros overlap
    log_states = np.log(cards).sum()
    if least_share > 0 and np.log(least_share) + log_states > np.log(most_states + 1):
        return None
    tightness = -np.log(np.maximum(shares, _LEAST_SHARE))
    log_length = log_states - tightness.sum()
    if log_length > np.log(most_states + 1) + _LOG_LENGTH_SLACK:
        return None

    states = np.zeros((len(cards), 1), code_type(cards))
    for v, completed in _variable_order(layout, tightness):
        if states.shape[1] * cards[v] > _MOST_UNTESTED * most_states:
            return None
        survivors = _survivors(layout, allowed, completed, states, v)
        counts = [len(rows) for rows in survivors]
        if sum(counts) > _MOST_TESTED * most_states:
            return None
        states = states.take(np.concatenate(survivors), axis=1)
        states[v] = np.repeat(np.arange(cards[v]), counts)
    return Enumeration(layout, states) if states.shape[1] <= most_states else None


def _variable_order(
    layout: Layout, tightness: Array
) -> Iterator[tuple[int, list[int]]]:
    """Always the variable that should lengthen the list least.

    With it come the tables that it completes and that have a zero. A table's tightness
    is minus the logarithm of its share of allowed cells.
    """
    log_growth = np.log(layout.cards)
    for j, scope in enumerate(layout.scopes):
        log_growth[list(scope)] -= tightness[j] * (1 if len(scope) == 1 else _TIE_BREAK)
    missing = [set(scope) for scope in layout.scopes]
    for _ in layout.cards:
        v = int(log_growth.argmin())
        log_growth[v] = np.inf
        completed = []
        for j in layout.tables_of[v]:
            missing[j].remove(v)
            if len(missing[j]) == 1:
                (last,) = missing[j]
                log_growth[last] -= tightness[j]
            elif not missing[j] and tightness[j] > 0:
                completed.append(j)
        yield v, completed


def _survivors(
    layout: Layout, allowed: Array, tables: list[int], states: Array, v: int
) -> list[Array]:
    """For each state of v, the entries of the list that some tables allow with it."""
    tested = Layout(layout.cards, [layout.scopes[j] for j in tables])
    forbidden = np.concatenate([[], *(~allowed[layout.spans[j]] for j in tables)])
    survivors = []
    for state in range(layout.cards[v]):
        states[v] = state
        survivors.append(np.flatnonzero(tested.total(forbidden, states) == 0))
    return survivors


@bare_kernel
def _gather(cells: Array, values: Array, totals: Array) -> None:
    for state in range(len(cells)):
        total = 0.0
        for cell in cells[state]:
            total += values[cell]
        totals[state] = total


@bare_kernel
def _scatter(cells: Array, weights: Array, sums: Array) -> None:
    """One state at a time, since additions to one cell would wait for each other."""
    for state in range(len(cells)):
        weight = weights[state]
        if weight > 0:
            for cell in cells[state]:
                sums[cell] += weight
