"""The modes of a sparse model, as the fixed points of loopy belief propagation.

A link joins a table to one of its variables, and is a term of `sites`. Messages and
beliefs are logarithms, with a column for each mode.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.layout import Layout
from ...core.runtime import on_threads
from .mixtures import Mixture
from .sites import ZERO, SiteLayout

Array = np.ndarray

_LEAST_LOG = -40.0  # stands in for a zero, so that a proposal can reach every state
_LEAST_SHARE = 1e-9  # a mixture has no zero
_DAMPING = 0.3  # of the old messages; with none, neighbours can flip in turn for ever
_STEPS_AT_ONCE = 4  # between two searches for modes that have met
_STARTS_AT_ONCE = 8  # each takes a few copies of the tables
_MOST_STEPS = 48  # a start that has not settled by then still makes a fair proposal
_SETTLED = 0.003  # mean change of a variable's belief in those steps
_NEGLIGIBLE = 25.0  # nats below the heaviest mode: far beyond the estimates' error
_MOST_MODES = 16  # each heavy one adds more than a sweep to the price of a switch
_ALIKE = 0.03  # mean total variation between the beliefs of one mode


class Modes(NamedTuple):
    """Fixed points, each with the margins and the weight that it stands for."""

    messages: Array  # [state of a link, mode]
    shares: Array  # [state, mode]
    log_weights: Array  # Bethe's estimates

    def only(self, kept: Array) -> "Modes":
        return Modes(*[part[..., kept] for part in self])

    def heaviest(self) -> "Modes":
        """Those that are worth a candidate in every switch."""
        heavy = self.log_weights > self.log_weights.max() - _NEGLIGIBLE
        return self.only(np.flatnonzero(heavy)[:_MOST_MODES])

    def weight_beyond(self, heaviest: "Modes") -> float:
        """The share of these modes' weight that the heaviest leave out."""
        weights = np.exp(self.log_weights - self.log_weights.max())
        return float(weights[len(heaviest.log_weights) :].sum() / weights.sum())

    def beside(self, mixture: Mixture) -> Mixture:
        """A mixture in which these modes take the place of the first components."""
        shares = mixture.shares.copy()
        shares[:, : len(self.log_weights)] = self.shares + _LEAST_SHARE
        return Mixture(shares, mixture.weights)


class Propagation:
    """Belief propagation on one layout, for any values."""

    def __init__(self, sites: SiteLayout, n_jobs: int = 1) -> None:
        self._n_jobs = n_jobs
        self._sites = sites
        self._layout = layout = sites.layout
        self._singles = singles = layout.singles()
        tables, variables = sites.links
        self._links = links = Layout(layout.cards, [(v,) for v in variables.tolist()])
        self._state_of_link = singles.cells_of(links)
        self._degrees = np.bincount(variables, minlength=len(singles))
        cells, self._link_cells = layout.project(tables, links, range(len(links)))
        self._to_links = _sums(self._link_cells, cells, (links.size, layout.size))
        shape = (singles.size, links.size)
        self._to_states = _sums(self._state_of_link, np.arange(links.size), shape)

        # A link's prefix has its variable, and those of its table that come before.
        scopes = [layout.scopes[j] for j in tables.tolist()]
        ends = [scope.index(v) + 1 for scope, v in zip(scopes, variables.tolist())]
        prefixes = Layout(layout.cards, [s[:end] for s, end in zip(scopes, ends)])
        self._prefix_cells = layout.project(tables, prefixes, range(len(links)))[1]
        shape = (prefixes.size, layout.size)
        self._to_prefixes = _sums(self._prefix_cells, cells, shape)

        # For each cell of each term, end to end:
        sizes = layout.sizes[tables]
        self._cells = cells
        self._is_whole = (np.array(ends) == list(map(len, scopes))).repeat(sizes)
        self._is_leading = sites.is_leading.repeat(sizes)
        earlier = _earlier_cells(tables, variables, sizes)
        self._earlier = np.where(self._is_leading, 0, earlier)

    def search(self, values: Array, shares: Array) -> Modes:
        """The distinct modes that some beliefs lead to, heaviest first."""
        firsts = range(0, shares.shape[1], _STARTS_AT_ONCE)
        starts = [shares[:, k : k + _STARTS_AT_ONCE] for k in firsts]
        found = on_threads(partial(self._reach, values), starts, self._n_jobs)
        return self.distinct(Modes(*map(np.hstack, zip(*found))))

    def _reach(self, values: Array, shares: Array) -> Modes:
        cavities = np.log(shares)[self._state_of_link]
        messages = self._messages(self._floored(values), cavities)
        modes = self.follow(values, messages, 1)
        for _ in range(0, _MOST_STEPS, _STEPS_AT_ONCE):
            last = self.distinct(modes)
            modes = self.follow(values, last.messages, _STEPS_AT_ONCE)
            if self._distances(modes.shares, last.shares).max() < _SETTLED:
                break
        return self.distinct(modes)

    def follow(self, values: Array, messages: Array, steps: int) -> Modes:
        """Go on from some messages."""
        values = self._floored(values)
        for _ in range(steps):
            new = self._messages(values, self._cavities(values, messages))
            messages = new + _DAMPING * (messages - new)

        singles = self._singles
        beliefs = self._beliefs(values, messages)
        totals = singles.per_table(np.exp(beliefs))
        tables = self._tables(values, self._cavities(values, messages))
        of_tables = np.log(self._layout.per_table(tables)[len(singles) :]).sum(axis=0)
        # Whatever was taken off a variable's beliefs is missing from its tables too.
        tops = singles.per_table(self._sums(values, messages), np.maximum)
        of_variables = (1 - self._degrees) @ np.log(totals) + tops.sum(axis=0)
        shares = np.exp(beliefs) / totals.repeat(singles.sizes, axis=0)
        return Modes(messages, shares, of_tables + of_variables)

    def distinct(self, modes: Modes) -> Modes:
        """One of each set of modes that are alike, heaviest first."""
        kept: list[int] = []
        for k in np.argsort(-modes.log_weights, kind="stable"):
            distances = self._distances(modes.shares[:, kept], modes.shares[:, [k]])
            if distances.min(initial=1) > _ALIKE:
                kept.append(k)
        return modes.only(np.array(kept))

    def conditionals(self, values: Array, modes: Modes) -> Array:
        """For each mode, `Sites.values` in which no variable depends on later ones.

        A Gibbs sweep over the sites from 2n draws the mode's variables in turn, each
        given those before it, and with the later ones summed out under their messages.
        Each term is a ratio of two prefixes, so a state's terms add up to its energy.
        """
        floored = self._floored(values)
        exact = self._floored(values, ZERO)
        cavities = self._cavities(floored, modes.messages)
        rough = np.log(self._to_prefixes @ self._tables(floored, cavities))
        whole = exact + self._to_links.T @ cavities
        prefixes = np.where(
            self._is_whole[:, None], whole[self._cells], rough[self._prefix_cells]
        )
        terms = prefixes - cavities[self._link_cells]
        terms -= prefixes[self._earlier] * ~self._is_leading[:, None]

        # A leading term depends on its variable alone, and joins that one's own table.
        alone = np.zeros(cavities.shape)
        alone[self._link_cells[self._is_leading]] = terms[self._is_leading]
        tables = exact.repeat(terms.shape[1], axis=1)
        tables[: self._singles.size] += self._to_states @ alone
        return np.array(list(map(self._sites.with_terms, tables.T, terms.T)))

    def shifted(self, conditionals: Array, change: Array) -> Array:
        """Conditionals that add up to the energy after `Sites.values` changed."""
        return conditionals + change * self._is_exact

    @cached_property
    def _is_exact(self) -> Array:
        """Which of a conditional's values have a table's own in them."""
        return self._sites.with_terms(np.ones(self._layout.size), self._is_whole)

    def _floored(self, values: Array, floor: float = _LEAST_LOG) -> Array:
        tops = self._layout.per_cell(self._sites.tops(values))
        return np.maximum(values - tops, floor)[:, None]

    def _sums(self, values: Array, messages: Array) -> Array:
        return values[: self._singles.size] + self._to_states @ messages

    def _beliefs(self, values: Array, messages: Array) -> Array:
        sums = self._sums(values, messages)
        tops = self._singles.per_table(sums, np.maximum)
        return sums - tops.repeat(self._singles.sizes, axis=0)

    def _cavities(self, values: Array, messages: Array) -> Array:
        """Each link's belief in its variable, without its own message."""
        beliefs = self._beliefs(values, messages)[self._state_of_link]
        return np.maximum(beliefs - messages, _LEAST_LOG)

    def _tables(self, values: Array, cavities: Array) -> Array:
        return np.exp(values + self._to_links.T @ cavities)

    def _messages(self, values: Array, cavities: Array) -> Array:
        weights = (self._to_links @ self._tables(values, cavities)) / np.exp(cavities)
        totals = self._links.per_table(weights).repeat(self._links.sizes, axis=0)
        return np.maximum(np.log(weights / totals), _LEAST_LOG)

    def _distances(self, shares: Array, others: Array) -> Array:
        return np.abs(shares - others).sum(axis=0) / (2 * len(self._singles))


def _earlier_cells(tables: Array, variables: Array, sizes: Array) -> Array:
    """Where each term's cells are in the term of its table's variable before."""
    by_table = np.lexsort((variables, tables))
    earlier = np.roll(by_table, 1)[by_table.argsort()]
    starts = sizes.cumsum() - sizes
    shifts = starts[earlier] - starts
    return np.arange(sizes.sum()) + shifts.repeat(sizes)


def _sums(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)
