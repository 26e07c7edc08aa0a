"""Totals that are not the sum of a file's cells, as those are rounded or suppressed."""

from collections.abc import Collection

import numpy as np

from ...core.errors import option
from ...knowledge.table import LabelledArray
from ...knowledge.totals import State, is_total
from .marks import Marks
from .sheets import Sheet
from .spelling import key

_LEAST_OF_SUM = 0.75  # rounding or noise leaves a total of small counts above this


def without_margins(
    table: LabelledArray, marks: Marks, keep: Collection[State], header: Sheet
) -> LabelledArray:
    """The table without the states that have a word for a total.

    If the marks ask for `own_totals`, it is those, by the given variables.
    """
    places = []
    summed = []
    for axis, (name, states) in enumerate(zip(table.variables, table.states)):
        totals = [
            i for i, s in enumerate(states) if is_total(s) and (axis, i) not in keep
        ]
        others = sorted(set(range(len(states))).difference(totals))
        is_summed = not (marks.are_figures or key(name) in marks.given)
        if is_summed and totals:
            _check_large_enough(table, axis, totals[0], others, header)
        if is_summed and marks.own_totals:
            if len(totals) != 1:
                raise header.error(
                    0,
                    f"total is true, but {name!r} has {len(totals)} states such as "
                    "'Total'. Give it one, or give total as a number.",
                )
            summed.append(axis)
        places.append(totals if axis in summed else others)
    kept = [axis for axis in range(len(places)) if axis not in summed]
    return LabelledArray(
        table.name,
        tuple(table.variables[axis] for axis in kept),
        tuple(tuple(table.states[axis][i] for i in places[axis]) for axis in kept),
        table.values[np.ix_(*places)].squeeze(tuple(summed)),
    )


def _check_large_enough(
    table: LabelledArray, axis: int, total: int, others: list[int], header: Sheet
) -> None:
    totals = table.values.take(total, axis)
    sums = np.nansum(table.values.take(others, axis), axis)
    shown = totals > 0
    if totals[shown].sum() < _LEAST_OF_SUM * sums[shown].sum():
        raise header.error(
            0,
            f"{table.variables[axis]}={table.states[axis][total]!r} is well below the "
            "sum of the other states. Correct or delete it or, if it is an ordinary "
            f"state, list it in {option('state_names')}.",
        )
