"""The compiled search: individuals change as the model would change them, unless that harms the tables."""

import math
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from ..core.layout import Layout
from ..core.runtime import bare_kernel, routine, subroutine

Array = np.ndarray

_MUTATE, _COPY = 0, 1  # the other two kinds of move in four are trades
_STATES_AT_ONCE = 32
_ROUND_OFF = 1e-9


class Tables(NamedTuple):
    """A layout's arrays, then each variable's tables, and a value for each cell."""

    cards: Array
    starts: Array
    members: Array
    offsets: Array
    firsts: Array
    tables: Array
    values: Array
    has_zeros: bool = False

    @classmethod
    def of(cls, layout: Layout, values: Array) -> "Tables":
        firsts = np.array([0, *accumulate(map(len, layout.tables_of))])
        tables = np.fromiter(chain.from_iterable(layout.tables_of), np.int64)
        return cls(
            *layout.arrays, firsts, tables, values.copy(), bool(values.min() == -np.inf)
        )


class Cells(NamedTuple):
    """Each cell's count, its bounds, and the price of straying from them."""

    counts: Array
    low: Array
    high: Array
    prices: Array


class Pool(NamedTuple):
    """Individuals as [row, variable]: `movers` who are counted, then donors who are not, then a scratch row.

    A score is the sum of a row's cells in the focus, and the row was chosen with the chance min(1, score).
    """

    rows: Array
    scores: Array
    movers: int


class Move(NamedTuple):
    """The variables that an individual takes from a donor: as a list and as flags."""

    variables: Array
    taken: Array


@bare_kernel
def search(
    model: Tables, focus: Tables, cells: Cells, pool: Pool, move: Move,
    j: int, order: Array, steps: int, rng: np.random.Generator,
) -> int:  # fmt: skip
    """Try to change the move's first variable, for the sake of table `j`. Returns the number of lookups.

    An individual takes another state or a donor's, or trades with a donor. Donors are mostly near in `order`.
    """
    rows, v = pool.rows, move.variables[0]
    scratch, card, reach, lookups = (
        len(rows) - 1,
        model.cards[v],
        math.log(len(order)),
        steps,
    )
    move.taken[v], stride = True, 1
    for position in range(focus.starts[j], focus.starts[j + 1]):
        stride *= (
            model.cards[focus.members[position]] if focus.members[position] > v else 1
        )
    for step in range(steps):
        place, pick, kind = int(rng.random() * len(order)), rng.random(), step % 4
        i = order[place]
        if i >= pool.movers:
            continue
        if kind == _MUTATE:
            line = _locate(focus, j, rows, i, i, move.taken)[0] - stride * rows[i, v]
            state = int(pick * card)
            for k in range(min(card, _STATES_AT_ONCE)):
                before, after = line + stride * rows[i, v], line + stride * state
                # After the first, only states that suit this table are worth a look at the others.
                if before != after and (k == 0 or _shift(cells, before, after)[0] < 0):
                    rows[scratch, v] = state
                    lookups += _attempt(
                        model,
                        focus,
                        cells,
                        pool,
                        move,
                        i,
                        scratch,
                        np.bool_(False),
                        rng,
                    )
                state = state + 1 if state + 1 < card else 0
        else:
            distance = int(
                math.copysign(math.exp(abs(2 * pick - 1) * reach), pick - 0.5)
            )
            donor = order[(place + distance) % len(order)]
            if rows[i, v] != rows[donor, v]:
                trade = kind > _COPY and donor < pool.movers
                lookups += _attempt(
                    model, focus, cells, pool, move, i, donor, trade, rng
                )
    move.taken[v] = False
    return lookups


@subroutine
def _attempt(
    model: Tables, focus: Tables, cells: Cells, pool: Pool, move: Move,
    i: int, donor: int, trade: bool, rng: np.random.Generator,
) -> int:  # fmt: skip
    """Make a move if the tables and the model both accept it. Returns the number of lookups.

    In a single test, large errors in the tables would push individuals into states that the model finds unlikely.
    """
    rows, real = pool.rows, donor < len(pool.rows) - 1
    size, lookups = (
        _grow(model, rows, i, donor, move) if model.has_zeros and real else 1,
        0,
    )
    if _helps(focus, cells, rows, i, donor, move, size, trade):
        _settle(
            model, focus, cells.counts, pool, move, size, i, donor, trade, rng.random()
        )
    for k in range(size):
        u = move.variables[k]
        move.taken[u] = k == 0
        lookups += focus.firsts[u + 1] - focus.firsts[u]
    return lookups


@routine
def _settle(
    model: Tables, focus: Tables, counts: Array, pool: Pool, move: Move,
    size: int, i: int, donor: int, trade: bool, uniform: float,
) -> None:  # fmt: skip
    """Metropolis's test, under which the pool goes on following the model times its chance of being chosen."""
    rows, scores, _ = pool
    log_ratio, mine = _weigh(model, focus, rows, i, donor, move, size, scores[i])
    theirs = scores[donor]
    if donor < len(rows) - 1:  # a copy is weighed as a trade, which makes it reversible
        more, theirs = _weigh(model, focus, rows, donor, i, move, size, theirs)
        log_ratio += more
    if math.log(uniform) < log_ratio:
        _recount(focus, counts, rows, i, donor, move, size)
        scores[i] = mine
        if trade:
            _recount(focus, counts, rows, donor, i, move, size)
            scores[donor] = theirs
        for k in range(size):
            u = move.variables[k]
            rows[i, u], rows[donor, u] = rows[donor, u], rows[i if trade else donor, u]


@subroutine
def _locate(
    tables: Tables, j: int, rows: Array, i: int, donor: int, taken: Array
) -> tuple[int, int, int]:
    """Row `i`'s cell of a table before and after the move, and a moved variable by which to count the table once."""
    before, after, owner = 0, 0, 0
    for position in range(tables.starts[j], tables.starts[j + 1]):
        v = tables.members[position]
        before = before * tables.cards[v] + rows[i, v]
        after = after * tables.cards[v] + rows[donor if taken[v] else i, v]
        owner = v if taken[v] else owner
    return tables.offsets[j] + before, tables.offsets[j] + after, owner


@routine
def _grow(model: Tables, rows: Array, i: int, donor: int, move: Move) -> int:
    """Add the variables that zeros tie to the first one, and return how many there are."""
    size, done = 1, 0
    while done < size:
        v = move.variables[done]
        done += 1
        for at in range(model.firsts[v], model.firsts[v + 1]):
            j = model.tables[at]
            mine, theirs = (
                _locate(model, j, rows, i, donor, move.taken),
                _locate(model, j, rows, donor, i, move.taken),
            )
            if model.values[mine[1]] + model.values[theirs[1]] == -np.inf:
                for position in range(model.starts[j], model.starts[j + 1]):
                    u = model.members[position]
                    if not move.taken[u] and rows[i, u] != rows[donor, u]:
                        move.variables[size], move.taken[u] = u, True
                        size += 1
    return size


@subroutine
def _slope(cells: Cells, cell: int, count: float) -> float:
    """The cost of one more in a cell that has `count`, where a cell costs its priced squared excess."""
    over, under = count - cells.high[cell], cells.low[cell] - count
    return cells.prices[cell] * (max(2 * over + 1, 0.0) - max(2 * under - 1, 0.0))


@subroutine
def _shift(cells: Cells, before: int, after: int) -> tuple[float, bool]:
    """The cost of moving one individual between two cells, and whether that relieves either."""
    leave, enter = (
        -_slope(cells, before, cells.counts[before] - 1),
        _slope(cells, after, cells.counts[after]),
    )
    return leave + enter, min(leave, enter) < 0


@subroutine
def _helps(
    tables: Tables,
    cells: Cells,
    rows: Array,
    i: int,
    donor: int,
    move: Move,
    size: int,
    trade: bool,
) -> bool:
    """Whether the move relieves some cell, and costs nothing on balance."""
    total, helps = 0.0, False
    for k in range(size):
        v = move.variables[k]
        for at in range(tables.firsts[v], tables.firsts[v + 1]):
            before, after, owner = _locate(
                tables, tables.tables[at], rows, i, donor, move.taken
            )
            if owner != v:
                continue
            if trade:
                left, entered, _ = _locate(
                    tables, tables.tables[at], rows, donor, i, move.taken
                )
                if left == after:  # the two only change places in this table
                    continue
                cost, relief = _shift(cells, left, entered)
                total, helps = total + cost, helps or relief
            cost, relief = _shift(cells, before, after)
            total, helps = total + cost, helps or relief
    return helps and total < _ROUND_OFF


@routine
def _change(
    tables: Tables, rows: Array, i: int, donor: int, move: Move, size: int
) -> float:
    """How the move changes the sum of row `i`'s cells."""
    change = 0.0
    for k in range(size):
        v = move.variables[k]
        for at in range(tables.firsts[v], tables.firsts[v + 1]):
            before, after, owner = _locate(
                tables, tables.tables[at], rows, i, donor, move.taken
            )
            if owner == v:
                change += tables.values[after] - tables.values[before]
    return change


@subroutine
def _weigh(
    model: Tables,
    focus: Tables,
    rows: Array,
    i: int,
    donor: int,
    move: Move,
    size: int,
    score: float,
) -> tuple[float, float]:
    """The log-ratio of row `i`'s chances after and before the move, and its new score."""
    new = score + _change(focus, rows, i, donor, move, size)
    return _change(model, rows, i, donor, move, size) + math.log(
        min(new, 1.0) / min(score, 1.0)
    ), new


@routine
def _recount(
    tables: Tables,
    counts: Array,
    rows: Array,
    i: int,
    donor: int,
    move: Move,
    size: int,
) -> None:
    for k in range(size):
        v = move.variables[k]
        for at in range(tables.firsts[v], tables.firsts[v + 1]):
            before, after, owner = _locate(
                tables, tables.tables[at], rows, i, donor, move.taken
            )
            if owner == v:
                counts[before] -= 1
                counts[after] += 1
