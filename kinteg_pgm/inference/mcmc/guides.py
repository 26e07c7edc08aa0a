"""Guides for switches: each mode as a way to draw the variables one at a time.

A variable is drawn given those before it, with the later ones summed out under the
mode's messages. A prefix of a table is one of its variables and those drawn earlier.
"""

from collections.abc import Iterable
from itertools import combinations, pairwise

import numpy as np
from scipy import sparse

from ...core.lanes import SHORT
from ...core.layout import Layout, Scope
from .beliefs import Modes, Propagation, summation
from .sites import VARIABLE, SiteLayout
from .switches import Switches

Array = np.ndarray

_LIGHT = 0.3  # of the heaviest mode's weight; a lighter one takes part less often
_LEAST_CHANCE = 1 / 16  # so that no mode holds a chain for long
_LEAST_SHARE = 1e-4  # so that no one variable decides which mode a state is in
_LEAST_WEIGHT = 1e-300  # of a cell, so that it has a logarithm
_SEPARATION = 10.0  # nats: signs take one mode for another e^-10 of the time at most
_MOST_PAIRED = 4  # variables of a table; each pair of them takes a copy of it
_PEELED = 0.05  # of the variables that are left, before their ties are summed again


class Guides:
    """An order of drawing that suits some modes, and switches in that order."""

    def __init__(self, propagation: Propagation, values: Array, modes: Modes) -> None:
        self._propagation = propagation
        order = _order(_ties(propagation, values, modes))
        self._prefixes = _Prefixes(propagation, order.argsort())
        self._sites = SiteLayout(self._prefixes.guide, order)
        self._twists: Array
        self._switches: Switches
        self.aim(values, modes)

    def aim(self, values: Array, modes: Modes) -> None:
        """Take the modes as they are under these values."""
        self._twists = self._sites.copies(self._prefixes.twists(values, modes).T)
        weights = np.exp(modes.log_weights - modes.log_weights.max())
        shares = modes.shares + _LEAST_SHARE
        logs = np.pad(np.log(shares.T), [(0, 0), (0, SHORT)])
        guide = self._sites.filled(np.zeros(self._sites.layout.size))
        is_sign = _signs(self._propagation.singles, shares)
        self._switches = Switches(
            guide=guide,
            conditionals=self._twists,
            signs=guide.sites[is_sign[guide.sites[:, VARIABLE]]],
            logs=logs.astype(np.float32, "C"),
            chances=np.clip(weights / _LIGHT, _LEAST_CHANCE, 1),
        )

    def switches(self, values: Array) -> Switches:
        """They are exact for any values, and accepted often near the last `aim`."""
        padded = np.pad(values, (0, self._sites.layout.size - len(values)))
        conditionals = self._twists + self._sites.filled(padded).values
        return self._switches._replace(conditionals=conditionals)


class _Prefixes:
    """For each link, the prefix that ends in its variable.

    `guide` has the model's tables, and then the prefixes that are none of those.
    """

    def __init__(self, propagation: Propagation, rank: Array) -> None:
        self._propagation = propagation
        layout = propagation.layout
        n = len(layout.cards)
        tables = layout.table_of_member[n:]
        ends = rank[layout.arrays[2][n:]]
        ranks = rank.tolist()
        scopes = [
            tuple([v for v in layout.scopes[j] if ranks[v] <= end])
            for j, end in zip(tables.tolist(), ends.tolist())
        ]
        prefixes = Layout(layout.cards, scopes)
        each = np.arange(len(prefixes))
        self._own_states = prefixes.project(each, propagation.links, each)[1]

        by_table = np.lexsort((ends, tables))
        is_next = np.diff(tables[by_table]) == 0
        shorter = by_table[:-1][is_next]
        longer = by_table[1:][is_next]
        self._longer, self._shorter = prefixes.project(longer, prefixes, shorter)

        cells, parts = layout.project(tables, prefixes, each)
        self._to_prefixes = summation(parts, cells, (prefixes.size, layout.size))
        is_whole = ~np.isin(each, shorter).repeat(layout.sizes[tables])
        self._whole = parts[is_whole]
        self._whole_cells = cells[is_whole]

        distinct = dict.fromkeys(scopes)
        self.guide = layout.extended(s for s in distinct if s not in layout.place)
        places = self.guide.cells_of(prefixes)
        shape = (self.guide.size, prefixes.size)
        self._to_guide = summation(places, np.arange(prefixes.size), shape)

    def twists(self, values: Array, modes: Modes) -> Array:
        """What turns the tables into conditionals. In any state they add up to 0.

        A prefix gets its table's belief in it, over that in the prefix before and its
        variable's cavity.
        """
        propagation = self._propagation
        cavities, tables = propagation.table_beliefs(values, modes.messages)
        beliefs = np.log(self._to_prefixes @ tables + _LEAST_WEIGHT)
        # A whole table's own values come with the model.
        beliefs[self._whole] = propagation.per_cell(cavities)[self._whole_cells]
        twists = beliefs - cavities[self._own_states]
        twists[self._longer] -= beliefs[self._shorter]
        return self._to_guide @ twists


def _ties(propagation: Propagation, values: Array, modes: Modes) -> sparse.csr_array:
    """[variable, variable]: how much each tells of the other, within the modes."""
    layout = propagation.layout
    n = len(layout.cards)
    tables = [j for j, scope in enumerate(layout.scopes) for _ in _pairs(scope)]
    scopes = [pair for scope in layout.scopes for pair in _pairs(scope)]
    pairs = Layout(layout.cards, scopes)
    cells, parts = layout.project(tables, pairs, range(len(pairs)))
    _, beliefs = propagation.table_beliefs(values, modes.messages)
    joints = summation(parts, cells, (pairs.size, layout.size)) @ beliefs
    ends = np.array(scopes).T
    alone = _entropies(propagation.singles, modes.shares)
    information = alone[ends].sum(axis=0) - _entropies(pairs, joints)
    ties = sparse.csr_array((np.maximum(information, 0), tuple(ends)), (n, n))
    return ties + ties.T


def _pairs(scope: Scope) -> Iterable[Scope]:
    return combinations(scope, 2) if len(scope) <= _MOST_PAIRED else pairwise(scope)


def _entropies(layout: Layout, weights: Array) -> Array:
    """Of each table, averaged over the columns."""
    weights = weights + _LEAST_WEIGHT
    totals = layout.per_table(weights)
    entropies = np.log(totals) - layout.per_table(weights * np.log(weights)) / totals
    return entropies.mean(axis=1)


def _order(ties: sparse.csr_array) -> Array:
    """The loosest variable goes last, and so on.

    A guide misses what two earlier variables tell of each other through a later one,
    and that grows with the square of the later one's ties.
    """
    is_left = np.ones(ties.shape[0], bool)
    backwards = []
    while is_left.any():
        left = np.flatnonzero(is_left)
        loosest = left[np.argsort((ties @ is_left)[left], kind="stable")]
        backwards.append(loosest[: 1 + int(_PEELED * len(left))])
        is_left[backwards[-1]] = False
    return np.concatenate(backwards)[::-1]


def _signs(singles: Layout, shares: Array) -> Array:
    """Flags for a few variables that tell the modes apart, by Bhattacharyya's bound."""
    is_sign = np.zeros(len(singles), bool)
    for one, other in combinations(np.sqrt(shares.T), 2):
        distances = np.maximum(-np.log(singles.per_table(one * other)), 0)
        best = np.argsort(-distances, kind="stable")
        needed = 1 + distances[best].cumsum().searchsorted(_SEPARATION)
        is_sign[best[:needed]] = True
    return is_sign
