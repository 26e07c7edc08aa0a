"""The loops over gaps: finding them, summing over their states, and sampling them.

`model` is a layout's `arrays` followed by its `table_index`. Rows come as
[row, variable]. Gap g lies in row `homes[g]`, and lacks the variables
`lacked[bounds[g] : bounds[g + 1]]`.
"""

import numpy as np

from ...core.runtime import kernel, subroutine

Array = np.ndarray
Arrays = tuple[Array, ...]


@kernel
def find_gaps(
    model: Arrays, rows: Array, salts: Array, lacked: Array
) -> tuple[Array, Array, Array]:
    """Fill `lacked`. Gives each gap's home, the bounds, and each gap's key.

    A key sums the `salts[variable]` of the gap and its border, each mixed with its
    state, so that gaps with equal keys have the same distribution.
    """
    cards, starts, members, _, table_starts, tables = model
    homes = np.empty(len(lacked), np.int64)
    bounds = np.zeros(len(lacked) + 1, np.int64)
    keys = np.zeros((len(lacked), salts.shape[1]), np.uint64)
    met_in = np.full(len(cards), -1)
    gap = 0
    end = 0
    for home in range(len(rows)):
        row = rows[home]
        first_gap = gap
        for seed in range(len(cards)):
            if row[seed] < cards[seed] or met_in[seed] >= first_gap:
                continue
            lacked[end] = seed
            met_in[seed] = gap
            _add_to_key(keys[gap], salts[seed], row[seed])
            position = end
            end += 1
            while position < end:
                v = lacked[position]
                position += 1
                for j in tables[table_starts[v] : table_starts[v + 1]]:
                    for u in members[starts[j] : starts[j + 1]]:
                        if met_in[u] != gap:
                            met_in[u] = gap
                            _add_to_key(keys[gap], salts[u], row[u])
                            if row[u] >= cards[u]:
                                lacked[end] = u
                                end += 1
            homes[gap] = home
            gap += 1
            bounds[gap] = end
    return homes[:gap], bounds[: gap + 1], keys[:gap]


@subroutine
def _add_to_key(key: Array, salt: Array, state: int) -> None:
    """The mixing is SplitMix64's."""
    for i in range(len(key)):
        bits = salt[i] + np.uint64(state)
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        key[i] += bits ^ (bits >> np.uint64(31))


@kernel
def enumerate_gaps(
    model: Arrays, gaps: Arrays, values: Array, most_states: int, counts: Array
) -> float:
    """Add each gap's expected counts. Gives the weighted sum of their log Z."""
    cards, starts, members, offsets, table_starts, tables = model
    rows, homes, bounds, lacked, weights = gaps
    # A table that lacks one variable is a line of cells; one that lacks more, a block.
    lines = np.empty((len(offsets), 3), np.int64)  # first cell, stride and variable
    blocks = np.empty((len(offsets), 2), np.int64)  # first cell, and the table
    fields = np.empty(cards.sum())
    field_starts = np.cumsum(cards) - cards
    strides = np.zeros(len(cards), np.int64)
    scores = np.empty(most_states)
    cells = np.empty(most_states, np.int64)
    total = 0.0
    for gap in range(len(homes)):
        row = rows[homes[gap]]
        own = lacked[bounds[gap] : bounds[gap + 1]]
        line_count = 0
        block_count = 0
        size = 1
        for v in own:
            size *= cards[v]
            field = fields[field_starts[v] : field_starts[v] + cards[v]]
            field[:] = 0
            for j in tables[table_starts[v] : table_starts[v + 1]]:
                scope = members[starts[j] : starts[j + 1]]
                first, absent, last = _corner(cards, scope, row, strides)
                first += offsets[j]
                if absent == 1:
                    for state in range(cards[v]):
                        field[state] += values[first + state * strides[v]]
                    lines[line_count, 0] = first
                    lines[line_count, 1] = strides[v]
                    lines[line_count, 2] = v
                    line_count += 1
                elif last == v:
                    blocks[block_count, 0] = first
                    blocks[block_count, 1] = j
                    block_count += 1
                for u in scope:
                    strides[u] = 0

        scores[:size] = 0
        for backward in (False, True):
            for part in range(len(own) + block_count):
                if part < len(own):
                    scope = own[part : part + 1]
                    first = field_starts[own[part]]
                    strides[own[part]] = 1
                else:
                    first = blocks[part - len(own), 0]
                    j = blocks[part - len(own), 1]
                    scope = members[starts[j] : starts[j + 1]]
                    _corner(cards, scope, row, strides)
                _cells_of_states(cards, own, strides, first, cells)
                for u in scope:
                    strides[u] = 0
                if backward:
                    sums = fields if part < len(own) else counts
                    for state in range(size):
                        sums[np.uint64(cells[state])] += scores[state]
                else:
                    terms = fields if part < len(own) else values
                    for state in range(size):
                        scores[state] += terms[np.uint64(cells[state])]
            if not backward:
                log_partition = _share_out(scores[:size], weights[gap])
                if log_partition == -np.inf:
                    return log_partition
                total += weights[gap] * log_partition
                for v in own:
                    fields[field_starts[v] : field_starts[v] + cards[v]] = 0

        for line in range(line_count):
            v = lines[line, 2]
            for state in range(cards[v]):
                cell = lines[line, 0] + state * lines[line, 1]
                counts[cell] += fields[field_starts[v] + state]
    return total


@subroutine
def _corner(
    cards: Array, scope: Array, row: Array, strides: Array
) -> tuple[int, int, int]:
    """A row's first cell in a table, how many variables it lacks, and one of them.

    Those variables get their `strides`.
    """
    first = 0
    absent = 0
    last = -1
    stride = 1
    for axis in range(len(scope) - 1, -1, -1):
        v = scope[axis]
        if row[v] < cards[v]:
            first += stride * row[v]
        else:
            strides[v] = stride
            absent += 1
            last = v
        stride *= cards[v]
    return first, absent, last


@subroutine
def _cells_of_states(
    cards: Array, own: Array, strides: Array, first: int, cells: Array
) -> None:
    """Each variable repeats the cells so far, shifted by its stride."""
    cells[0] = first
    size = 1
    for v in own:
        for state in range(1, cards[v]):
            shift = state * strides[v]
            repeated = cells[state * size :]
            for i in range(size):
                repeated[i] = cells[i] + shift
        size *= cards[v]


@subroutine
def _share_out(scores: Array, weight: float) -> float:
    """Turn log-weights into shares of `weight`. Gives their log Z."""
    top = -np.inf
    for score in scores:
        top = max(top, score)
    if top == -np.inf:
        return top
    total = 0.0
    for i in range(len(scores)):
        scores[i] = np.exp(scores[i] - top)
        total += scores[i]
    for i in range(len(scores)):
        scores[i] *= weight / total
    return top + np.log(total)


@subroutine
def _drawn(shares: Array, uniform: float) -> int:
    for state in range(len(shares) - 1):
        uniform -= shares[state]
        if uniform < 0:
            return state
    return len(shares) - 1


@kernel
def sweep_gaps(
    model: Arrays, gaps: Arrays, values: Array, uniforms: Array, counts: Array
) -> None:
    """One Gibbs sweep over gaps that are filled in, each in a row of its own.

    Their new states are added to the counts.
    """
    cards, starts, members, offsets, table_starts, tables = model
    rows, homes, bounds, lacked, weights = gaps
    scores = np.empty(cards.max())
    counted_in = np.full(len(offsets), -1)
    for gap in range(len(homes)):
        row = rows[homes[gap]]
        for position in range(bounds[gap], bounds[gap + 1]):
            v = lacked[position]
            shares = scores[: cards[v]]
            shares[:] = 0
            row[v] = 0
            for j in tables[table_starts[v] : table_starts[v + 1]]:
                cell, stride = _cell(cards, members[starts[j] : starts[j + 1]], row, v)
                for state in range(cards[v]):
                    shares[state] += values[offsets[j] + cell + state * stride]
            _share_out(shares, 1.0)
            row[v] = _drawn(shares, uniforms[position])
        for v in lacked[bounds[gap] : bounds[gap + 1]]:
            for j in tables[table_starts[v] : table_starts[v + 1]]:
                if counted_in[j] != gap:
                    counted_in[j] = gap
                    cell, _ = _cell(cards, members[starts[j] : starts[j + 1]], row, v)
                    counts[offsets[j] + cell] += weights[gap]


@subroutine
def _cell(cards: Array, scope: Array, row: Array, v: int) -> tuple[int, int]:
    """A row's cell in a table, and the stride of variable `v` there."""
    cell = 0
    stride = 0
    for u in scope:
        cell = cell * cards[u] + row[u]
        stride = 1 if u == v else stride * cards[u]
    return cell, stride


@kernel
def fill_from_classes(
    cards: Array,
    shares: Array,
    logs: Array,
    rows: Array,
    rng: np.random.Generator,
) -> None:
    """Draw each row's class, and from it the row's missing values.

    `shares` is [class, state]. `logs` is [state, class], and then the classes' weights.
    """
    firsts = np.cumsum(cards) - cards
    scores = np.empty(len(shares))
    for row in rows:
        scores[:] = logs[-1]
        for v in range(len(cards)):
            if row[v] < cards[v]:
                terms = logs[firsts[v] + row[v]]
                for k in range(len(scores)):
                    scores[k] += terms[k]
        _share_out(scores, 1.0)
        own = shares[_drawn(scores, rng.random())]
        for v in range(len(cards)):
            if row[v] >= cards[v]:
                row[v] = _drawn(own[firsts[v] : firsts[v] + cards[v]], rng.random())
