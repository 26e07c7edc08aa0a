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

    names = [table_set.names[place] for place in table_set.order]
    remarks = _remarks(table_set, found)
    rows = [
        (names[conflict.table], names[conflict.other], *conflict[2:], remark)
        for conflict, remark in zip(found, remarks)
    ]
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    return frame if table_set.statements else frame.drop(columns="given")


def _remarks(table_set: TableSet, found: list[Conflict]) -> list[str]:
    totals = population_totals(table_set)[table_set.order]
    pairs = totals[np.array([conflict[:2] for conflict in found], int).reshape(-1, 2)]
    return [
        f"totals {number(total)} and {number(other)}" if differ else ""
        for (total, other), differ in zip(pairs.tolist(), very_different(*pairs.T))
    ]
