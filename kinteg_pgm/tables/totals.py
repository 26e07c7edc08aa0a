"""Rows and columns of totals, which would count everyone twice if they passed for states."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ..errors import InputError
from .domain import Label
from .table import Table

_WORDS = (
    r"(?:grand |sub-?)?totals?|total (?:population|persons|people|households|g[eé]n[eé]ral)|sum|all|overall"
    r"|totaux|ensemble|totale|totaal|totalt|summe|gesamt(?:ergebnis)?|insgesamt|zusammen|итого|всего|合计|合計"
)
_TOTAL = re.compile(rf"\s*\(?(?:{_WORDS})[):]?\s*", re.IGNORECASE)
# "All ages" is a total only if the numbers say so: "all day" and "total loss" are states.
_PERHAPS = re.compile(rf"{_TOTAL.pattern}|\s*(?:total|both|all(?! other))\b.*|.* total\s*", re.IGNORECASE)

State = tuple[int, int]
"""An axis, and a place on it."""


def is_total(label: Label) -> bool:
    return isinstance(label, str) and _TOTAL.fullmatch(label) is not None


def without_totals(
    table: Table, locate: Callable[[Sequence[int]], str] | None = None, keep: Collection[State] = ()
) -> Table:
    """The table without the states that are labelled as totals and are, up to rounding, the sums of the others.

    Such a label without the sum stays a state. With `locate`, which says where a cell is in its file, it is an
    error instead. The states in `keep` are never totals.
    """
    if not any(isinstance(s, str) and _PERHAPS.fullmatch(s) for states in table.states for s in states):
        return table
    with np.errstate(all="ignore"):  # cells that are not finite are reported by the table's own check
        totals = [state for state in _candidates(table) if state not in keep]
        while totals:
            sums, wrong = _compare(table.values, totals)
            if (state := _least_like_a_total(table.values, wrong, totals)) is None:
                return _without(table, totals)
            if locate and is_total(table.states[state[0]][state[1]]):
                raise _not_the_sum(table, state, sums, wrong, locate)
            totals.remove(state)
    return table


def _candidates(table: Table) -> list[State]:
    found = []
    for axis, states in enumerate(table.states if table.values.size else ()):
        largest = np.moveaxis(table.values, axis, 0).reshape(len(states), -1).sum(axis=1).argmax()
        for i, label in enumerate(states):
            if is_total(label) or (i == largest and isinstance(label, str) and _PERHAPS.fullmatch(label)):
                found.append((axis, i))
    # pandas labels the margin of a MultiIndex ("All", "").
    blanks = [(axis, states.index("")) for axis, states in enumerate(table.states) if "" in states]
    return found + blanks if found else []


def _compare(values: np.ndarray, totals: list[State]) -> tuple[np.ndarray, np.ndarray]:
    """What each cell should hold if `totals` are totals, and which do not. A zero is a total that was left out."""
    sums, terms = _summed(values, totals), _summed(np.ones(values.shape), totals)
    digits = next((d for d in range(9) if np.allclose(values, values.round(d), rtol=1e-12, atol=0)), 9)
    off = np.where(values != 0, np.abs(values - sums), 0)
    wrong = ~(off <= terms / 2 * 10.0**-digits + 1e-6 * sums)
    for axis, i in totals:
        # Among small counts nearly anything is within rounding of the sum.
        if off.take(i, axis).sum() > 0.05 * values.take(i, axis).sum() and not wrong.take(i, axis).any():
            np.moveaxis(wrong, axis, 0)[i] = off.take(i, axis) > 0
    return sums, wrong


def _summed(values: np.ndarray, totals: list[State]) -> np.ndarray:
    sums = values.copy()
    for axis in {axis for axis, _ in totals}:
        view, places = np.moveaxis(sums, axis, 0), [i for a, i in totals if a == axis]
        view[places] = 0
        view[places] = view.sum(axis=0)
    return sums


def _least_like_a_total(values: np.ndarray, wrong: np.ndarray, totals: list[State]) -> State | None:
    """One false total spoils the true ones that cross it, so they are ruled out one at a time."""

    def doubt(state: State) -> tuple[float, float]:
        cells, misses = values.take(state[1], state[0]), wrong.take(state[1], state[0])
        return (misses.sum() / np.count_nonzero(cells) if cells.any() else 1.0), -cells.sum()

    worst = max(totals, key=doubt)
    return worst if doubt(worst)[0] else None


def _without(table: Table, totals: list[State]) -> Table:
    kept = [[i for i in range(len(states)) if (axis, i) not in totals] for axis, states in enumerate(table.states)]
    states = tuple(tuple(labels[i] for i in places) for labels, places in zip(table.states, kept))
    return table._replace(states=states, values=table.values[np.ix_(*kept)])


def _not_the_sum(
    table: Table, state: State, sums: np.ndarray, wrong: np.ndarray, locate: Callable[[Sequence[int]], str]
) -> InputError:
    axis, i = state
    index = [int(place) for place in np.unravel_index(wrong.take([i], axis).argmax(), wrong.take([i], axis).shape)]
    index[axis] = i
    return InputError(
        f"{locate(index)}: the cell {table.cell(index)} holds {table.values[*index]:.10g}, but the cells that "
        f"{table.states[axis][i]!r} stands for add up to {sums[*index]:.10g}. Correct the counts or delete the "
        "total. If it is an ordinary state, give it another label or list it in state_names."
    )
