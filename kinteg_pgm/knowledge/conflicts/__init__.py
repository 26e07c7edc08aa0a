"""Which tables and statements disagree on something that both determine."""

import numpy as np
import pandas as pd

from ...core.runtime import building
from ..display import number
from ..samples import population_totals, separate_sample_sizes, very_different
from ..table_set import TableSet
from .conflict import Conflict
from .margins import among_full_tables
from .statements import with_statements

_COLUMNS = [*Conflict._fields, "remark"]


@building()
def find_conflicts(table_set: TableSet, tol: float) -> pd.DataFrame:
    """For each table and set of shared variables, the table and figure furthest off."""
    sizes = separate_sample_sizes(table_set)[table_set.order]
    found = among_full_tables(table_set, sizes, tol)
    if table_set.statements:
        found += with_statements(table_set, sizes, tol)
        found.sort(key=lambda conflict: -conflict.difference)

    kept = [name for name in _COLUMNS if table_set.statements or name != "given"]
    if not found:
        return pd.DataFrame(np.empty((0, len(kept)), object), columns=kept)
    columns = dict(zip(_COLUMNS, [*map(list, zip(*found)), _remarks(table_set, found)]))
    names = [table_set.names[place] for place in table_set.order]
    for side in ("table", "other"):
        columns[side] = [names[slot] for slot in columns[side]]
    return pd.DataFrame({name: columns[name] for name in kept})


def _remarks(table_set: TableSet, found: list[Conflict]) -> list[str]:
    totals = population_totals(table_set)[table_set.order]
    pairs = totals[np.array([conflict[:2] for conflict in found])]
    return [
        f"totals {number(total)} and {number(other)}" if differ else ""
        for (total, other), differ in zip(pairs.tolist(), very_different(*pairs.T))
    ]
