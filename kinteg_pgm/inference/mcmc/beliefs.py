"""The modes of a sparse model, as the fixed points of loopy belief propagation.

Messages and beliefs are logarithms, with a column for each mode.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.lanes import LANES, aligned, aligned_copy
from ...core.layout import Layout
from ...core.runtime import on_threads
from .messages import LEAST_LOG, Links, pass_messages
from .mixtures import Mixture
from .sites import ZERO

Array = np.ndarray

_LEAST_SHARE = 1e-9  # a mixture has no zero
_RATE = 0.8  # of a message's change; at 1, a frustrated loop can swing for ever
_STEPS_AT_ONCE = 4  # between two looks at whether the starts have settled
_WEIGHED_AT_ONCE = 8  # modes, each of which takes a few copies of the tables
_MOST_STEPS = 160  # a start that has not settled by then still makes a fair proposal
# The mean change of a variable's belief in those steps. A start between two modes moves
# slowly, and would pass for a third.
_SETTLED = 3e-4
_NEGLIGIBLE = 25.0  # nats below the heaviest mode: far beyond the estimates' error
_MOST_MODES = 16  # each heavy one adds a sweep to the price of a switch
_ALIKE = 0.03  # mean total variation between the beliefs of one mode


class Modes(NamedTuple):
    """Fixed points, each with the margins and the weight that it stands for."""

    messages: Array  # [state of a link, mode]
    shares: Array  # [state, mode]
    log_weights: Array  # Bethe's estimates

    def only(self, kept: Array) -> Modes:
        return Modes(*[part[..., kept] for part in self])

    def heaviest(self) -> Modes:
        """Those that are worth a candidate in every switch."""
        heavy = self.log_weights > self.log_weights.max() - _NEGLIGIBLE
        return self.only(np.flatnonzero(heavy)[:_MOST_MODES])

    def weight_beyond(self, heaviest: Modes) -> float:
        """The share of these modes' weight that the heaviest leave out."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return float(weights[len(heaviest.log_weights) :].sum() / weights.sum())

    def beside(self, mixture: Mixture) -> Mixture:
        """A mixture in which these modes take the place of the first components."""
        shares = mixture.shares.copy()
        shares[:, : len(self.log_weights)] = self.shares + _LEAST_SHARE
        return Mixture(shares, mixture.weights)


class Propagation:
    """Belief propagation on a potential's layout, for any values."""

    def __init__(self, layout: Layout, n_jobs: int = 1) -> None:
        self._n_jobs = n_jobs
        self.layout = layout
        self.singles = singles = layout.singles()
        # The first tables are the variables' own, and have no links.
        n = len(singles)
        _, starts, members, offsets = layout.arrays
        self.links = links = Layout(layout.cards, [(v,) for v in members[n:].tolist()])
        states = singles.cells_of(links)
        tables = layout.table_of_member[n:]
        cells, places = layout.project(tables, links, range(len(links)))
        self._links = Links(starts[n:] - n, offsets[n:], links.offsets, states, places)
        self._widest = int(np.diff(links.offsets[starts[n:] - n]).max(initial=0))
        self._degrees = np.bincount(members[n:], minlength=n)
        self._to_cells = summation(cells, places, (layout.size, links.size))
        shape = (singles.size, links.size)
        self._to_states = summation(states, np.arange(links.size), shape)

    def search(self, values: Array, shares: Array) -> Modes:
        """The distinct modes that some beliefs lead to, heaviest first."""
        starts = [shares[:, k : k + LANES] for k in range(0, shares.shape[1], LANES)]
        reach = partial(self._reach, self._floored(values))
        return self._distinct(
            values, np.hstack(on_threads(reach, starts, self._n_jobs))
        )

    def follow(self, values: Array, messages: Array, steps: int) -> Modes:
        """Go on from some messages. Modes that have met become one."""
        floored = self._floored(values)
        lanes = _in_lanes(messages)
        sums = _in_lanes(self._sums(floored, messages))
        self._pass(floored, lanes, sums, sums, steps, _RATE)
        return self._distinct(values, lanes[:, : messages.shape[1]])

    def table_beliefs(self, values: Array, messages: Array) -> tuple[Array, Array]:
        """Each link's belief without its own message, and the tables' weights."""
        floored = self._floored(values)
        beliefs = self._beliefs(self._sums(floored, messages))
        cavities = np.maximum(beliefs[self._links.states] - messages, LEAST_LOG)
        return cavities, np.exp(floored[:, None] + self.per_cell(cavities))

    def per_cell(self, by_link: Array) -> Array:
        """For each cell, the sum over its table's links."""
        return self._to_cells @ by_link

    def _distinct(self, values: Array, messages: Array) -> Modes:
        """The distinct modes among some messages, heaviest first."""
        firsts = range(0, messages.shape[1], _WEIGHED_AT_ONCE)
        parts = (messages[:, k : k + _WEIGHED_AT_ONCE] for k in firsts)
        weighed = [self._weighed(values, part) for part in parts]
        modes = Modes(*map(np.hstack, zip(*weighed)))
        modes = modes.only(np.argsort(-modes.log_weights, kind="stable"))
        return modes.only(self._unlike(modes.shares))

    def _weighed(self, values: Array, messages: Array) -> Modes:
        singles = self.singles
        sums = self._sums(self._floored(values), messages)
        tops = singles.per_table(sums, np.maximum)
        totals = singles.per_table(np.exp(self._beliefs(sums)))
        _, tables = self.table_beliefs(values, messages)
        of_tables = np.log(self.layout.per_table(tables)[len(singles) :]).sum(axis=0)
        # Whatever was taken off a variable's beliefs is missing from its tables too.
        of_variables = (1 - self._degrees) @ np.log(totals) + tops.sum(axis=0)
        return Modes(messages, self._shares(sums), of_tables + of_variables)

    def _reach(self, floored: Array, shares: Array) -> Array:
        """The messages that up to 64 starts settle on, without repeats."""
        messages = aligned((self.links.size, LANES), np.float32)
        sums = _in_lanes(floored[: self.singles.size, None])
        self._pass(floored, messages, _in_lanes(np.log(shares)), sums, 1, 1.0)
        for _ in range(0, _MOST_STEPS, _STEPS_AT_ONCE):
            last = self._shares(sums)
            self._pass(floored, messages, sums, sums, _STEPS_AT_ONCE, _RATE)
            if self._distances(self._shares(sums), last).max() < _SETTLED:
                break
        return messages[:, self._unlike(self._shares(sums))]

    def _pass(
        self,
        floored: Array,
        messages: Array,
        beliefs: Array,
        sums: Array,
        steps: int,
        rate: float,
    ) -> None:
        weights = np.exp(floored, dtype=np.float32)
        scratch = aligned((2, self._widest * LANES), np.float32)
        for _ in range(steps):
            pass_messages(self._links, weights, messages, beliefs, sums, rate, scratch)

    def _unlike(self, shares: Array) -> Array:
        """The first of each set of columns that are alike."""
        kept: list[int] = []
        for k in range(shares.shape[1]):
            if self._distances(shares[:, kept], shares[:, [k]]).min(initial=1) > _ALIKE:
                kept.append(k)
        return np.array(kept)

    def _floored(self, values: Array) -> Array:
        tops = np.maximum(self.layout.per_table(values, np.maximum), ZERO)
        return np.maximum(values - self.layout.per_cell(tops), LEAST_LOG)

    def _sums(self, floored: Array, messages: Array) -> Array:
        return floored[: self.singles.size, None] + self._to_states @ messages

    def _beliefs(self, sums: Array) -> Array:
        tops = self.singles.per_table(sums, np.maximum)
        return sums - tops.repeat(self.singles.sizes, axis=0)

    def _shares(self, sums: Array) -> Array:
        weights = np.exp(self._beliefs(sums))
        totals = self.singles.per_table(weights)
        return weights / totals.repeat(self.singles.sizes, axis=0)

    def _distances(self, shares: Array, others: Array) -> Array:
        return np.abs(shares - others).sum(axis=0) / (2 * len(self.singles))


def summation(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    """The matrix that adds each of these columns to its row."""
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _in_lanes(columns: Array) -> Array:
    """Spare lanes repeat the first columns."""
    lanes = columns.take(np.arange(LANES), axis=1, mode="wrap")
    return aligned_copy(lanes, np.float32)
