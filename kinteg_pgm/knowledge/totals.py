"""Rows and columns of totals, which would count everyone twice if taken for states."""

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError, option
from .domain import Label
from .table import LabelledArray

Array = np.ndarray
State = tuple[int, int]
"""An axis, and a place on it."""
Locate = Callable[[Sequence[int]], str]
"""Says where a cell is in its file."""

_WORDS = (
    r"(?:grand |sub-?)?totals?|total (?:population|persons|people|households)"
    r"|sum|all|overall|total g[eé]n[eé]ral|totaux|ensemble|totale|totaal|totalt"
    r"|summe|gesamt(?:ergebnis)?|insgesamt|zusammen|итого|всего|合计|合計"
)
_TOTAL = re.compile(rf"\s*\(?(?:{_WORDS})[):]?\s*", re.IGNORECASE)
# "All ages" is a total only if the numbers say so: "total loss" is a state.
_POSSIBLE_TOTAL = re.compile(
    rf"{_TOTAL.pattern}|\s*(?:total|both|all(?! other))\b.*|.* total\s*", re.IGNORECASE
)
# These are answers to questions too, so one cell that is the sum proves nothing.
_COMMON_ANSWER = re.compile(r"\s*(?:all|both|all (?:of|the|day)\b.*)\s*", re.IGNORECASE)
_SUBTOTAL = re.compile(r"\W*sub-?totals?\W*", re.IGNORECASE)

_NEAR = 0.1  # a state within this share of the sum is more likely a total with a slip
_MOST_ROUNDING = 0.05  # of a total: among small counts, rounding could excuse anything
_ROUND_OFF = 1e-6  # of a sum; single precision has less
_MOST_DIGITS = 9  # a table with more was computed, and not rounded for print
_SAME_DIGITS = 1e-12  # how far a decimal can be from its float, as a share of it


class _Comparison(NamedTuple):
    """A table's cells beside what they would hold if some states were totals."""

    sums: Array
    wrong: Array


def is_total(label: Label) -> bool:
    """Whether a label is a word for a total, such as "Total" or "Summe"."""
    return isinstance(label, str) and _TOTAL.fullmatch(label) is not None


def without_totals(
    table: LabelledArray, locate: Locate | None = None, keep: Collection[State] = ()
) -> LabelledArray:
    """The table without the states that are totals by both label and value.

    A total is the sum of the other states, up to rounding. Such a label near the sum
    is an error. Far from it, it stays a state, unless the table is from a file and so
    has `locate`. The states in `keep` are never totals.
    """
    if not any(_may_be_total(label) for states in table.states for label in states):
        return table
    # Cells that are not finite are reported later, by the table's own check.
    with np.errstate(all="ignore"):
        totals = [
            state
            for state in _candidates(table)
            if state not in keep and not _is_needed_for_one(table, state)
        ]
        # One false total spoils those that cross it, so they go one at a time.
        while totals:
            comparison = _compare(table.values, totals)
            doubtful = _least_like_a_total(table.values, comparison.wrong, totals)
            if doubtful is None:
                _check_no_coincidence(table, totals, comparison, locate)
                return _without(table, totals)
            _check_ordinary_state(table, doubtful, comparison, locate)
            totals.remove(doubtful)
    return table


def _may_be_total(label: Label) -> bool:
    return isinstance(label, str) and _POSSIBLE_TOTAL.fullmatch(label) is not None


def _label(table: LabelledArray, state: State) -> Label:
    axis, place = state
    return table.states[axis][place]


def _cells(values: Array, state: State) -> Array:
    axis, place = state
    return values.take(place, axis)


def _candidates(table: LabelledArray) -> list[State]:
    """The states with a word for a total, or with a hint of one and the most mass."""
    if not table.values.size:
        return []
    found = []
    for axis, states in enumerate(table.states):
        by_state = np.moveaxis(table.values, axis, 0).reshape(len(states), -1)
        largest = by_state.sum(axis=1).argmax()
        for place, label in enumerate(states):
            if is_total(label) or (place == largest and _may_be_total(label)):
                found.append((axis, place))
    if not found:
        return []
    # pandas labels the margin of a MultiIndex ("All", "").
    for axis, states in enumerate(table.states):
        if "" in states:
            found.append((axis, states.index("")))
    return found


def _is_lone_answer(table: LabelledArray, state: State) -> bool:
    """Whether a state has a label such as "both", and only one cell to judge it by."""
    if not _COMMON_ANSWER.fullmatch(str(_label(table, state))):
        return False
    return np.count_nonzero(_cells(table.values, state)) == 1


def _is_needed_for_one(table: LabelledArray, state: State) -> bool:
    """Whether probabilities sum to 1 only with this state, which holds half."""
    if not _is_lone_answer(table, state) or not np.isclose(table.values.sum(), 1):
        return False
    share = _cells(table.values, state).sum()
    return abs(2 * share - 1) < _NEAR * share


def _compare(values: Array, totals: list[State]) -> _Comparison:
    """What each cell should hold if `totals` are totals, and which cells do not."""
    sums = _summed(values, totals)
    # A zero is a total that was left out.
    errors = np.where(values != 0, np.abs(values - sums), 0)
    terms = _summed(np.ones(values.shape), totals)
    rounding = terms / 2 * 10.0 ** -_digits_shown(values)
    wrong = ~(errors <= rounding + _ROUND_OFF * sums)  # NaN is wrong too
    for state in totals:
        own_errors = _cells(errors, state)
        too_far = own_errors.sum() > _MOST_ROUNDING * _cells(values, state).sum()
        if too_far and not _cells(wrong, state).any():
            axis, place = state
            np.moveaxis(wrong, axis, 0)[place] = own_errors > 0
    return _Comparison(sums, wrong)


def _digits_shown(values: Array) -> int:
    for digits in range(_MOST_DIGITS):
        if np.allclose(values, values.round(digits), rtol=_SAME_DIGITS, atol=0):
            return digits
    return _MOST_DIGITS


def _summed(values: Array, totals: list[State]) -> Array:
    """The values, with each total replaced by the sum of its axis' other states."""
    sums = values.copy()
    for axis in {axis for axis, _ in totals}:
        places = [place for other, place in totals if other == axis]
        by_state = np.moveaxis(sums, axis, 0)
        by_state[places] = 0
        by_state[places] = by_state.sum(axis=0)
    return sums


def _least_like_a_total(
    values: Array, wrong: Array, totals: list[State]
) -> State | None:
    """The state with the largest share of wrong cells; None if all are right."""

    def share_wrong(state: State) -> float:
        filled = np.count_nonzero(_cells(values, state))
        return _cells(wrong, state).sum() / filled if filled else 1.0

    def doubt(state: State) -> tuple[float, float]:
        return share_wrong(state), -_cells(values, state).sum()

    worst = max(totals, key=doubt)
    return worst if share_wrong(worst) else None


def _without(table: LabelledArray, totals: list[State]) -> LabelledArray:
    kept = [
        [place for place in range(len(labels)) if (axis, place) not in totals]
        for axis, labels in enumerate(table.states)
    ]
    states = tuple(
        tuple(labels[place] for place in places)
        for labels, places in zip(table.states, kept)
    )
    return table._replace(states=states, values=table.values[np.ix_(*kept)])


def _check_no_coincidence(
    table: LabelledArray,
    totals: list[State],
    comparison: _Comparison,
    locate: Locate | None,
) -> None:
    """Refuse a table whose only total could as well be an ordinary answer."""
    state = totals[0]
    if len(totals) > 1 or not _is_lone_answer(table, state):
        return
    if np.isclose(_cells(table.values, state).sum(), [1, 100]).any():
        return  # a second sign of a total
    remedy = (
        f"So {_label(table, state)!r} may be a total or a state. "
        "If it is a total, delete it or label it 'Total'."
    )
    index = _first_cell(table.values != 0, state)
    raise _error(table, index, comparison.sums, remedy, locate)


def _check_ordinary_state(
    table: LabelledArray, state: State, comparison: _Comparison, locate: Locate | None
) -> None:
    """Refuse a state that is not the sum of the others, but seems meant to be."""
    label = _label(table, state)
    cells = _cells(table.values, state)
    errors = np.abs(cells - _cells(comparison.sums, state))
    near = errors[cells != 0].sum() < _NEAR * cells.sum()
    if _SUBTOTAL.fullmatch(str(label)):
        remedy = "Subtotals must be removed."
    elif near or (locate and is_total(label)):
        remedy = "Correct the counts or delete the total, and any subtotals."
    else:
        return
    index = _first_cell(comparison.wrong, state)
    raise _error(table, index, comparison.sums, remedy, locate)


def _first_cell(marked: Array, state: State) -> list[int]:
    """The index in the whole table of a state's first marked cell."""
    axis, place = state
    own = marked.take([place], axis)
    index = [int(i) for i in np.unravel_index(own.argmax(), own.shape)]
    index[axis] = place
    return index


def _error(
    table: LabelledArray,
    index: list[int],
    sums: Array,
    remedy: str,
    locate: Locate | None,
) -> InputError:
    if locate:
        where = locate(index)
        way_to_keep = f"list it in {option('state_names')}"
    else:
        where = str(table)
        way_to_keep = "pass the table as a DiscreteFactor"
    return InputError(
        f"{where}: the cell {table.cell(index)} holds {table.values[*index]:.10g}, "
        f"and the other states add up to {sums[*index]:.10g}. {remedy} If it is an "
        f"ordinary state, give it another label or {way_to_keep}."
    )
