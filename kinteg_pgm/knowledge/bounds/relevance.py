"""The tables that bear on some variables, given that all tables can hold together."""

from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from ...core.layout import Layout, Scope
from ...fitting.measurements import NOWHERE
from .constraints import Constraints


def relevant_tables(constraints: Constraints, asked: Scope) -> list[int]:
    """Tables such that all their marginals on `asked` extend to the other tables.

    A variable goes with its tables if a full table fixes all their other variables,
    or if its one table is a conditional that leaves those free.
    """
    scopes = [frozenset(scope) for scope in constraints.layout.scopes]
    holders = [set(tables) for tables in constraints.layout.tables_of]
    is_full = constraints.is_full.tolist()

    def full_table_over(variables: set[int], excluded: set[int]) -> int | None:
        for j in min((holders[v] for v in variables), key=len, default=()):
            if is_full[j] and j not in excluded and variables <= scopes[j]:
                return j
        return None

    answer = full_table_over(set(asked), set())
    if answer is not None:
        return [answer]
    waiting = deque(v for v, tables in enumerate(holders) if tables)
    is_waiting = set(waiting)
    while waiting:
        v = waiting.popleft()
        is_waiting.remove(v)
        tables = set(holders[v])
        if v in asked or not tables:
            continue
        touched = {u for j in tables for u in scopes[j]}
        shared = {u for u in touched if u in asked or not holders[u] <= tables}
        is_fixed = not shared or full_table_over(shared, tables) is not None
        is_alone = len(tables) == 1
        if is_fixed or (is_alone and _is_barren(constraints, min(tables), shared)):
            for j in tables:
                for u in scopes[j]:
                    holders[u].remove(j)
            waiting.extend(sorted(shared - is_waiting))
            is_waiting |= shared
    return sorted(nearest_first(scopes, holders, asked))


def nearest_first(
    scopes: Sequence[Iterable[int]], holders: Sequence[Iterable[int]], asked: Scope
) -> list[int]:
    """The tables that are connected to some variables, breadth first."""
    variables = list(asked)
    seen = set(asked)
    found: dict[int, None] = {}
    for v in variables:
        for j in sorted(holders[v]):
            found[j] = None
            further = sorted(set(scopes[j]) - seen)
            seen.update(further)
            variables += further
    return list(found)


def sweep_ranks(tables: Layout) -> np.ndarray:
    """Each variable's place in an order that keeps those of a table close together."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee  # slow to import

    _, starts, members, _ = tables.arrays
    shape = (len(tables), len(tables.cards))
    holds = sparse.csr_array((np.ones(len(members)), members, starts), shape)
    graph = sparse.csr_array(holds.T @ holds)
    return np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))


def _is_barren(constraints: Constraints, j: int, parents: set[int]) -> bool:
    """Whether a table can hold in every state of `parents`, each taken by itself."""
    layout = constraints.layout
    own = constraints.measurements
    axes = [i for i, v in enumerate(layout.scopes[j]) if v in parents]

    def by_parents(flat: np.ndarray) -> np.ndarray:
        table = np.moveaxis(layout.table(flat, j), axes, range(len(axes)))
        return table.reshape(np.prod(table.shape[: len(axes)], dtype=int), -1)

    groups = by_parents(own.cell_groups)
    is_plain = (by_parents(own.scores) == 1) & ~by_parents(own.forbidden)
    if not is_plain.all() or (groups != groups[:, :1]).any():
        return False
    rows = np.sort(by_parents(own.cell_rows)[groups[:, 0] != NOWHERE], axis=1)
    if not len(rows) or (rows == NOWHERE).any():
        return False
    # Each state of the parents must reach all the rows of its group.
    reached = 1 + np.count_nonzero(np.diff(rows, axis=1), axis=1)
    all_groups = np.sort(own.groups[np.unique(rows)])
    mine = own.groups[rows[:, 0]]
    counts = all_groups.searchsorted(mine, "right") - all_groups.searchsorted(mine)
    return bool((reached == counts).all())
