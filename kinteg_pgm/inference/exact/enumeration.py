"""Inference on a list of the legal states. The zeros of real tables often leave thousands out of billions."""

from dataclasses import dataclass

import numpy as np

from ...core import prices
from ...core.layout import Layout, code_type
from .plan import Plan

Array = np.ndarray

_MOST_SECONDS = 1.0
_WORTH_TRYING_SECONDS = 3e-4
_BYTES_PER_STATE = 64


@dataclass(frozen=True, eq=False)
class Enumeration:
    """A plan for any values that have the zeros from which `states`, as [variable, state], were listed."""

    layout: Layout
    states: Array

    @property
    def seconds(self) -> float:
        return (
            prices.ENUMERATION_PASS
            + self.states.shape[1] * len(self.layout) * prices.ENUMERATION_PER_LOOKUP
        )

    def __str__(self) -> str:
        return f"about {self.seconds:.2g} s a pass, over a list of {self.states.shape[1]:,} legal states"


class EnumerationPass:
    """`Pass`, on a listing."""

    def __init__(
        self, listing: Enumeration, values: Array, maximise: bool, constant: float
    ) -> None:
        self.layout, self.states = listing.layout, listing.states
        logs = self.layout.total(
            np.pad(values, (0, self.layout.size - len(values))), self.states
        )
        self.log_partition = top = float(logs.max(initial=-np.inf))
        self.weights = np.zeros(len(logs))
        if top > -np.inf:
            weights = (
                np.arange(len(logs)) == logs.argmax()
                if maximise
                else np.exp(logs - top)
            )
            self.log_partition += float(np.log(weights.sum())) + constant
            self.weights = weights / weights.sum()

    def marginals(self) -> Array:
        return self.layout.tally(self.states, self.weights)

    def draw(self, size: int, rng: np.random.Generator, n_jobs: int = -1) -> Array:
        return self.states.take(
            rng.choice(len(self.weights), size, p=self.weights), axis=1
        )


def enumerate_states(
    layout: Layout, allowed: Array, rival: Plan | None, memory_limit: float
) -> Enumeration | None:
    """The states with an allowed cell in every table, if they are so few that listing them beats `rival`."""
    shares = layout.per_table(allowed.astype(float)) / layout.sizes
    seconds = min(_MOST_SECONDS, rival.seconds / 2) if rival else _MOST_SECONDS
    if shares.min() == 1 or seconds < _WORTH_TRYING_SECONDS:
        return None
    most = min(
        seconds / len(layout) / prices.ENUMERATION_PER_LOOKUP,
        memory_limit / (_BYTES_PER_STATE + 6 * len(layout.cards)),
    )
    cards, tightness = layout.cards, -np.log(np.maximum(shares, 1e-9))
    if (
        np.log(cards).sum() - tightness.sum() > np.log(most + 1) + 5
    ):  # even if the zeros struck independently
        return None
    unplaced = [set(scope) for scope in layout.scopes]
    growth, states = np.log(cards), np.zeros((len(cards), 1), code_type(cards))
    for j, scope in enumerate(layout.scopes):
        growth[list(scope)] -= tightness[j] * (1 if len(scope) == 1 else 0.01)
    for _ in cards:  # add the variable that should lengthen the list least
        v, completed = int(growth.argmin()), []
        growth[v] = np.inf
        for j in layout.tables_of[v]:
            unplaced[j].remove(v)
            if len(unplaced[j]) == 1:
                growth[list(unplaced[j])] -= tightness[j]
            completed += [j] * int(not unplaced[j] and shares[j] < 1)
        if states.shape[1] * cards[v] > 8 * most:
            return None
        tests = Layout(cards, [layout.scopes[j] for j in completed])
        failures = np.concatenate([[], *(~allowed[layout.spans[j]] for j in completed)])
        survivors = []
        for state in range(cards[v]):
            states[v] = state
            survivors.append(np.flatnonzero(tests.total(failures, states) == 0))
        if sum(map(len, survivors)) > 2 * most:
            return None
        states = states.take(np.concatenate(survivors), axis=1)
        states[v] = np.repeat(np.arange(cards[v]), list(map(len, survivors)))
    return Enumeration(layout, states) if states.shape[1] <= most else None
