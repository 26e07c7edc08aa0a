"""The compiled search: individuals change as the model would, unless tables suffer.

In every move, row `i` takes the states of some variables from a donor row. There are
three kinds:

- a *mutation*, whose donor is a scratch row that holds any other state;
- a *copy*, whose donor is another individual and stays as it is;
- a *trade*, whose donor takes the old states of row `i` in return.

A "lookup" is one visit to one table. Lookups measure the work without a clock.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.layout import Layout
from ..core.runtime import bare_kernel, routine, subroutine

Array = np.ndarray

# The kinds of move take turns. Trades alone keep the margins, so they get two turns.
_TURNS = 4
_MUTATION_TURN = 0
_COPY_TURN = 1

_MOST_STATES_TRIED = 32  # in a mutation, so that thousands of zones cost no more
# A mutation into a rare cell is hastened until one in so many is accepted. That leaves
# room to prefer, by as much, the individuals whom the cell suits.
_TRIES = 4.0
_ROUND_OFF = 1e-9  # a sum of costs below this is zero


class Tables(NamedTuple):
    """A layout as kernels see it, with a value for each cell."""

    cards: Array
    starts: Array
    members: Array
    offsets: Array
    table_starts: Array
    """Variable v is in `tables[table_starts[v] : table_starts[v + 1]]`."""
    tables: Array
    values: Array
    has_zeros: bool

    @classmethod
    def of(cls, layout: Layout, values: Array) -> Tables:
        has_zeros = bool(values.min() == -np.inf)
        return cls(*layout.arrays, *layout.table_index, values.copy(), has_zeros)


class Cells(NamedTuple):
    """Each cell's count, its bounds, and the penalty for its squared excess."""

    counts: Array
    low: Array
    high: Array
    penalties: Array
    expected: Array
    first_summed: int
    """From this cell on, several can be counted together."""
    counters: Array
    """For each of those, the cell that holds its count."""


class Pool(NamedTuple):
    """The individuals that the search works on."""

    rows: Array
    """As [row, variable]: the movers, then mere donors, then one scratch row."""
    scores: Array
    """Each row's sum over the `selection` tables. Up to 1, its chance to be here."""
    movers: int
    """How many rows are members of the population, and so are counted and can move."""


class Move(NamedTuple):
    """The variables that an individual takes from a donor."""

    variables: Array
    """As a list, of which the first `size` entries are in use."""
    taken: Array
    """As a flag for each variable."""


@bare_kernel
def search(
    model: Tables,
    selection: Tables,
    cells: Cells,
    pool: Pool,
    move: Move,
    j: int,
    order: Array,
    steps: int,
    rng: np.random.Generator,
) -> int:
    """Try `steps` changes of the move's first variable, for the sake of table `j`.

    `model` holds the log-potentials. `selection` has the layout of `cells`, and holds
    the terms of the pool's scores. `order` lists the pool with similar rows side by
    side. Returns the number of lookups.
    """
    rows = pool.rows
    v = move.variables[0]
    stride = _stride(selection, j, v)
    log_rows = math.log(len(order))
    lookups = steps
    move.taken[v] = True
    for step in range(steps):
        place = int(rng.random() * len(order))
        uniform = rng.random()
        i = order[place]
        if i >= pool.movers:
            continue
        turn = step % _TURNS
        if turn == _MUTATION_TURN:
            state = int(uniform * model.cards[v])
            lookups += _mutate(
                model, selection, cells, pool, move, j, stride, i, state, rng
            )
            continue
        donor = order[(place + _random_distance(uniform, log_rows)) % len(order)]
        if rows[i, v] != rows[donor, v]:
            trade = turn != _COPY_TURN and donor < pool.movers
            lookups += _attempt(
                model, selection, cells, pool, move, i, donor, trade, 1.0, rng
            )
    move.taken[v] = False
    return lookups


@subroutine
def _stride(tables: Tables, j: int, v: int) -> int:
    """How many cells apart two successive states of `v` are in table `j`."""
    stride = 1
    for position in range(tables.starts[j], tables.starts[j + 1]):
        u = tables.members[position]
        if u > v:
            stride *= tables.cards[u]
    return stride


@subroutine
def _random_distance(uniform: float, log_rows: float) -> int:
    """Log-uniform, with either sign: most donors are alike, and any is possible."""
    length = math.exp(abs(2 * uniform - 1) * log_rows)
    return int(math.copysign(length, uniform - 0.5))


@subroutine
def _mutate(
    model: Tables,
    selection: Tables,
    cells: Cells,
    pool: Pool,
    move: Move,
    j: int,
    stride: int,
    i: int,
    state: int,
    rng: np.random.Generator,
) -> int:
    """Offer row `i` one state after another, from `state` on. Returns the lookups."""
    rows = pool.rows
    scratch = len(rows) - 1
    v = move.variables[0]
    card = model.cards[v]
    cell, _, _ = _locate(selection, j, rows, i, i, move.taken)
    first_cell = cell - stride * rows[i, v]
    trade = np.bool_(False)  # a literal would compile `_attempt` a second time
    lookups = 0
    for k in range(min(card, _MOST_STATES_TRIED)):
        before = first_cell + stride * rows[i, v]
        after = first_cell + stride * state
        # After the first, only a state that suits table j is worth a look at the rest.
        if before != after and (k == 0 or _transfer_cost(cells, before, after)[0] < 0):
            rows[scratch, v] = state
            haste = _haste(selection, cells, before, after)
            lookups += _attempt(
                model, selection, cells, pool, move, i, scratch, trade, haste, rng
            )
        state = state + 1 if state + 1 < card else 0
    return lookups


@subroutine
def _haste(selection: Tables, cells: Cells, before: int, after: int) -> float:
    """A factor on the chance of acceptance, the same for all who make this transfer.

    Without it, rare cells would lose members far faster than they gain them.
    """
    before = _counter(cells, before)
    after = _counter(cells, after)
    if cells.expected[after] * _TRIES >= cells.expected[before]:
        return 1.0
    rarity = cells.expected[before] / max(cells.expected[after], _ROUND_OFF)
    chosen = min(selection.values[after], 1.0) / min(selection.values[before], 1.0)
    return max(rarity / _TRIES / max(chosen, 1.0), 1.0)


@subroutine
def _attempt(
    model: Tables,
    selection: Tables,
    cells: Cells,
    pool: Pool,
    move: Move,
    i: int,
    donor: int,
    trade: bool,
    haste: float,
    rng: np.random.Generator,
) -> int:
    """Make a move if the tables and the model both accept it. Returns the lookups.

    The tests are separate. In a joint one, large errors in the tables would push
    individuals into states that the model finds unlikely.
    """
    rows = pool.rows
    size = 1
    if model.has_zeros and not _is_scratch(rows, donor):
        size = _add_tied_variables(model, rows, i, donor, move)
    if _helps(selection, cells, rows, i, donor, move, size, trade):
        uniform = rng.random() / haste
        _metropolis(model, selection, cells, pool, move, size, i, donor, trade, uniform)
    lookups = 0
    for k in range(size):
        u = move.variables[k]
        move.taken[u] = k == 0  # the next move starts from the first variable again
        lookups += selection.table_starts[u + 1] - selection.table_starts[u]
    return lookups


@subroutine
def _is_scratch(rows: Array, row: int) -> bool:
    return row >= len(rows) - 1


@subroutine
def _locate(
    tables: Tables, j: int, rows: Array, i: int, donor: int, taken: Array
) -> tuple[int, int, int]:
    """Row `i`'s cell of table `j` before and after the move, and the table's owner.

    The owner is its last moved variable. A loop over the tables of all moved variables
    meets each table once if it skips those that another variable owns.
    """
    before = after = owner = 0
    for position in range(tables.starts[j], tables.starts[j + 1]):
        v = tables.members[position]
        before = before * tables.cards[v] + rows[i, v]
        after = after * tables.cards[v] + rows[donor if taken[v] else i, v]
        owner = v if taken[v] else owner
    return tables.offsets[j] + before, tables.offsets[j] + after, owner


@routine
def _add_tied_variables(
    model: Tables, rows: Array, i: int, donor: int, move: Move
) -> int:
    """Grow the move until it puts neither row on a zero. Returns its new size."""
    size = 1
    done = 0
    while done < size:
        v = move.variables[done]
        done += 1
        for at in range(model.table_starts[v], model.table_starts[v + 1]):
            j = model.tables[at]
            _, cell, _ = _locate(model, j, rows, i, donor, move.taken)
            _, donor_cell, _ = _locate(model, j, rows, donor, i, move.taken)
            if model.values[cell] + model.values[donor_cell] != -np.inf:
                continue
            for position in range(model.starts[j], model.starts[j + 1]):
                u = model.members[position]
                if not move.taken[u] and rows[i, u] != rows[donor, u]:
                    move.variables[size] = u
                    move.taken[u] = True
                    size += 1
    return size


# The first test: the tables.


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
    total = 0.0
    relieves_any = False
    for k in range(size):
        v = move.variables[k]
        for at in range(tables.table_starts[v], tables.table_starts[v + 1]):
            j = tables.tables[at]
            before, after, owner = _locate(tables, j, rows, i, donor, move.taken)
            if owner != v:
                continue
            if trade:
                left, entered, _ = _locate(tables, j, rows, donor, i, move.taken)
                if _only_change_places(cells, before, after, left, entered):
                    continue
                cost, relieves = _transfer_cost(cells, left, entered)
                total += cost
                relieves_any = relieves_any or relieves
            cost, relieves = _transfer_cost(cells, before, after)
            total += cost
            relieves_any = relieves_any or relieves
    return relieves_any and total < _ROUND_OFF


@subroutine
def _counter(cells: Cells, cell: int) -> int:
    if cell < cells.first_summed:
        return cell
    return cells.counters[cell - cells.first_summed]


@subroutine
def _only_change_places(
    cells: Cells, before: int, after: int, left: int, entered: int
) -> bool:
    """Whether a trade leaves a table's counts as they are."""
    if _counter(cells, left) != _counter(cells, after):
        return False
    return _counter(cells, before) == _counter(cells, entered)


@subroutine
def _transfer_cost(cells: Cells, before: int, after: int) -> tuple[float, bool]:
    """The cost of moving one individual between two cells, and whether either gains."""
    before = _counter(cells, before)
    after = _counter(cells, after)
    if before == after:
        return 0.0, False
    leaving = -_marginal_cost(cells, before, cells.counts[before] - 1)
    entering = _marginal_cost(cells, after, cells.counts[after])
    return leaving + entering, min(leaving, entering) < 0


@subroutine
def _marginal_cost(cells: Cells, cell: int, count: float) -> float:
    """How a cell's penalised squared excess changes from `count` to `count + 1`."""
    over = count - cells.high[cell]
    under = cells.low[cell] - count
    return cells.penalties[cell] * (max(2 * over + 1, 0.0) - max(2 * under - 1, 0.0))


# The second test: the model.


@routine
def _metropolis(
    model: Tables,
    selection: Tables,
    cells: Cells,
    pool: Pool,
    move: Move,
    size: int,
    i: int,
    donor: int,
    trade: bool,
    uniform: float,
) -> None:
    """Make the move if Metropolis's test accepts it.

    The pool follows the model times the chance of being chosen, and this keeps it so.
    """
    rows, scores, _ = pool
    log_ratio, score = _weigh(model, selection, rows, i, donor, move, size, scores[i])
    donor_score = scores[donor]
    if not _is_scratch(rows, donor):
        # A copy is weighed as a trade, which makes it reversible.
        donor_log_ratio, donor_score = _weigh(
            model, selection, rows, donor, i, move, size, donor_score
        )
        log_ratio += donor_log_ratio
    if math.log(uniform) < log_ratio:
        _recount(selection, cells, rows, i, donor, move, size)
        scores[i] = score
        if trade:
            _recount(selection, cells, rows, donor, i, move, size)
            scores[donor] = donor_score
        for k in range(size):
            u = move.variables[k]
            old_state = rows[i, u]
            rows[i, u] = rows[donor, u]
            if trade:
                rows[donor, u] = old_state


@subroutine
def _weigh(
    model: Tables,
    selection: Tables,
    rows: Array,
    i: int,
    donor: int,
    move: Move,
    size: int,
    score: float,
) -> tuple[float, float]:
    """The log-ratio of row `i`'s chance after the move to before, and its new score."""
    new_score = score + _change(selection, rows, i, donor, move, size)
    selection_ratio = min(new_score, 1.0) / min(score, 1.0)
    log_ratio = _change(model, rows, i, donor, move, size) + math.log(selection_ratio)
    return log_ratio, new_score


@routine
def _change(
    tables: Tables, rows: Array, i: int, donor: int, move: Move, size: int
) -> float:
    """How the move changes the sum of the values in row `i`'s cells."""
    change = 0.0
    for k in range(size):
        v = move.variables[k]
        for at in range(tables.table_starts[v], tables.table_starts[v + 1]):
            j = tables.tables[at]
            before, after, owner = _locate(tables, j, rows, i, donor, move.taken)
            if owner == v:
                change += tables.values[after] - tables.values[before]
    return change


@routine
def _recount(
    tables: Tables,
    cells: Cells,
    rows: Array,
    i: int,
    donor: int,
    move: Move,
    size: int,
) -> None:
    """Take row `i` out of its old cells, and count it in its new ones."""
    for k in range(size):
        v = move.variables[k]
        for at in range(tables.table_starts[v], tables.table_starts[v + 1]):
            j = tables.tables[at]
            before, after, owner = _locate(tables, j, rows, i, donor, move.taken)
            if owner == v:
                cells.counts[_counter(cells, before)] -= 1
                cells.counts[_counter(cells, after)] += 1
