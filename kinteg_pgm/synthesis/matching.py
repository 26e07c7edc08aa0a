"""Bringing a sample's tables to their expected counts, on integer variables."""

from collections.abc import Callable, Iterator

import numpy as np

from ..core.layout import Layout
from ..core.potential import Potential
from .moves import Cells, Move, Pool, Tables, search

Array = np.ndarray

_PER_ERROR = 4  # individuals in the pool for each one that a cell is off by
_LEAST_POOL = 2000
_POOL_SIZES = 5  # a search that is stuck doubles the pool, through this many sizes, to meet rarer partners
_PASSES = 8  # over the variables, in a round with rising prices
_RISE, _MEMORY = 0.1, 0.8  # of prices: in each pass, and from one round to the next
_GAIN = 0.9  # progress is a cost below this share of the last
_IDLE_ROUNDS, _IDLE_LOOKUPS = 100, 1e8  # the search ends after either, without progress
_IDLE_LOOKUPS_PER_STATE = (
    50  # instead, where that is more: a large population needs longer for each step
)
_LOOKUPS_AT_ONCE = 2**22  # so that Ctrl-C is heard
_KEY_VARIABLES = 32  # later ones would be lost in the sort key's rounding


def repair(
    potential: Potential,
    layout: Layout,
    expected: Array,
    columns: Array,
    more_draws: Iterator[Array],
    rng: np.random.Generator,
    tick: Callable[[int], object],
) -> Array:
    """Change draws, given as [variable, row], until each cell holds its expected count rounded down or up.

    If the search runs out of progress first, the result is the closest that it came. `tick` hears of the moves tried.
    """
    state = _Search(potential, layout, expected, columns, more_draws, rng, tick)
    # Going straight for the bounds would end midway between them on average, whatever the fraction.
    goal = _rounded(expected, state.cells.counts[: layout.size], columns.shape[1], rng)
    state.descend(goal, goal)
    state.descend(np.floor(expected), np.ceil(expected))
    return state.persist()


def _rounded(
    expected: Array, counts: Array, size: int, rng: np.random.Generator
) -> Array:
    """Round without bias, and up where the draws came out high, so that the cells of all tables tend to agree."""
    goal, split = np.floor(expected), expected % 1 > 0
    if split.any():
        from scipy.special import bdtr

        shares, counts = np.minimum(expected[split] / size, 1), counts[split]
        below = np.where(counts > 0, bdtr(np.maximum(counts - 1, 0), size, shares), 0)
        goal[split] += (
            rng.uniform(below, np.maximum(below, bdtr(counts, size, shares)))
            > 1 - expected[split] % 1
        )
    return goal


def _bounds(layout: Layout, expected: Array, size: int) -> tuple[Array, Array]:
    """The least and the most in each cell, followed by what they imply for each variable's states."""
    low, high, singles = np.floor(expected), np.ceil(expected), layout.singles()
    least, most = np.zeros(singles.size), np.full(singles.size, float(size))
    for j, scope in enumerate(layout.scopes):
        for axis, v in enumerate(scope):
            others, span = tuple(set(range(len(scope))) - {axis}), singles.spans[v]
            least[span] = np.maximum(least[span], layout.table(low, j).sum(others))
            most[span] = np.minimum(most[span], layout.table(high, j).sum(others))
    return np.concatenate([low, least]), np.concatenate([high, most])


class _Search:
    """Rounds of moves, each on a pool of the individuals in and around the cells that are off."""

    def __init__(
        self,
        potential: Potential,
        layout: Layout,
        expected: Array,
        columns: Array,
        more_draws: Iterator[Array],
        rng: np.random.Generator,
        tick: Callable[[int], object],
    ) -> None:
        self.columns, self.more_draws, self.rng, self.tick = (
            columns,
            more_draws,
            rng,
            tick,
        )
        self.size, self.spares, self.lookups = columns.shape[1], columns[:, :0], 0
        self.patience = max(_IDLE_LOOKUPS, _IDLE_LOOKUPS_PER_STATE * columns.size)
        # One-way tables bring a cell's neighbours into the pool, and show the way where a margin is off.
        self.layout = whole = layout.extended(layout.singles().scopes)
        self.targets, self.states_of_cells = (
            slice(layout.size),
            layout.states_of_cells(),
        )
        self.tables_of_state = np.repeat(
            [max(len(tables), 1) for tables in layout.tables_of], layout.cards
        )
        self.expected = np.concatenate([expected, self.size * layout.one_way(expected)])
        self.model, self.focus = (
            Tables.of(potential.layout, potential.values),
            Tables.of(whole, np.zeros(whole.size)),
        )
        counts = sum(map(whole.tally, self._blocks(columns)), np.zeros(whole.size))
        # Large tables cost more, so errors drift to small ones, where they meet and cancel. A margin counts for all.
        tables = [1] * len(layout) + [len(tables) for tables in layout.tables_of]
        self.fair_prices = whole.per_cell(whole.sizes**0.25 * tables)
        self.cells = Cells(
            counts, *_bounds(layout, expected, self.size), self.fair_prices.copy()
        )

    def descend(self, low: Array, high: Array) -> None:
        """Head for new bounds while that is easy."""
        self.cells.low[self.targets], self.cells.high[self.targets] = low, high
        before = np.inf
        while 0 < (cost := self._cost()) < _GAIN * before:
            before = cost
            self._round(self.spares, _LEAST_POOL, 1, 0.0)

    def persist(self) -> Array:
        """Leave local minima by raising the prices of cells that stay off. Returns the best columns seen."""
        best = mark = self._cost()
        kept, idle, self.lookups = self.columns.copy(), 0, 0
        while best and idle < _IDLE_ROUNDS and self.lookups < self.patience:
            self.cells.prices[:] = self.fair_prices + _MEMORY * (
                self.cells.prices - self.fair_prices
            )
            self._round(
                self._donors(draw=idle >= _POOL_SIZES),
                _LEAST_POOL << idle % _POOL_SIZES,
                _PASSES,
                _RISE,
            )
            idle += 1
            if (cost := self._cost()) < best:
                best, kept[:] = cost, self.columns
            if cost < _GAIN * mark:
                mark, idle, self.lookups = cost, 0, 0
        return kept

    def _excess(self) -> Array:
        counts, low, high, _ = self.cells
        return np.abs(counts - counts.clip(low, high))

    def _cost(self) -> float:
        return float(np.square(self._excess()).sum())

    def _round(self, donors: Array, least: int, passes: int, rise: float) -> None:
        self._refocus(least)
        chances = map(self._scores, self._blocks(self.columns))
        chosen = np.flatnonzero(
            np.concatenate(
                [self.rng.random(len(chance)) < chance for chance in chances]
            )
        )
        columns = np.hstack(
            [self.columns.take(chosen, axis=1), donors, self.columns[:, :1]]
        )
        scores = np.concatenate(
            [self._scores(block) for block in self._blocks(columns)]
        )
        pool, start = Pool(columns.T.copy(), scores, len(chosen)), self.lookups
        for _ in range(passes if len(chosen) else 0):
            self.cells.prices[:] += rise * self.fair_prices * (self._excess() > 0)
            if not self._pass(pool) or self.lookups - start > self.patience / 4:
                break
        self.columns[:, chosen] = pool.rows[: len(chosen)].T

    def _refocus(self, least: int) -> None:
        """Give each cell the chance that brings a number of its individuals, in step with its error, to the pool."""
        wanted, (cells, states) = self._excess(), self.states_of_cells
        wanted[self.targets.stop :] += (
            np.bincount(states, wanted[cells], len(self.tables_of_state))
            / self.tables_of_state
        )
        wanted *= max(_PER_ERROR, least / wanted.sum())
        anyone = least / 4 / self.size / len(self.layout)
        self.focus.values[:] = wanted / np.maximum(self.expected, 1) + anyone

    def _pass(self, pool: Pool) -> bool:
        """Sweep each variable for the sake of one of its tables that are off. Returns whether any still is."""
        errors = self.layout.per_table(self._excess())
        for v in self.rng.permutation(len(self.columns)):
            tables = self.layout.tables_of[v]
            if total := errors[tables].sum():
                self._sweep(
                    pool,
                    v,
                    tables[
                        errors[tables]
                        .cumsum()
                        .searchsorted(total * self.rng.random(), "right")
                    ],
                )
                errors = self.layout.per_table(self._excess())
        return bool(errors.any())

    def _sweep(self, pool: Pool, v: int, j: int) -> None:
        """Move one variable of a table. Two who are alike in its other neighbours trade it at no cost elsewhere."""
        layout, scope, rows = self.layout, self.layout.scopes[j], pool.rows[:-1]
        tables = layout.tables_of[v]
        neighbours = sorted(
            {u for k in tables for u in layout.scopes[k]}.difference(scope)
        )
        key = np.zeros(len(rows))
        for u in self.rng.permutation(neighbours)[:_KEY_VARIABLES]:
            key = key * layout.cards[u] + rows[:, u]
        order, steps = np.argsort(key, kind="stable"), max(len(rows), _LEAST_POOL // 2)
        move = Move(np.full(len(layout.cards), v), np.zeros(len(layout.cards), bool))
        at_once = 1 + _LOOKUPS_AT_ONCE // 4 // len(tables)
        for done in range(0, steps, at_once):
            now = min(at_once, steps - done)
            self.lookups += search(
                self.model, self.focus, self.cells, pool, move, j, order, now, self.rng
            )
            self.tick(now)

    def _donors(self, draw: bool) -> Array:
        """Draws in cells that lack everyone. Where zeros tie variables, no single change may lead there.

        New draws can cost as much as the whole search, so they wait until it is stuck.
        """
        empty = ((self.cells.counts == 0) & (self.cells.low > 0)).astype(float)
        if not (self.model.has_zeros and empty.any()):
            return self.spares[:, :0]
        lacking = draw and (empty > self.layout.tally(self.spares)).any()
        if lacking and (more := next(self.more_draws, None)) is not None:
            self.spares = np.hstack([self.spares, self._within(empty, more)])
        return self._within(empty, self.spares)

    def _within(self, marked: Array, columns: Array) -> Array:
        return np.hstack(
            [
                block[:, self.layout.total(marked, block) > 0]
                for block in self._blocks(columns)
            ]
        )

    def _scores(self, columns: Array) -> Array:
        return self.layout.total(self.focus.values, columns)

    def _blocks(self, columns: Array) -> list[Array]:
        return np.array_split(
            columns, 1 + columns.shape[1] * len(self.layout) // _LOOKUPS_AT_ONCE, axis=1
        )
