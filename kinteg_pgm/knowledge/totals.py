"""Rows and columns of totals, which would count everyone twice if they passed for states."""

import re
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ..core.errors import InputError
from .domain import Label
from .table import LabelledArray

_WORDS = (
    r"(?:grand |sub-?)?totals?|total (?:population|persons|people|households|g[eé]n[eé]ral)|sum|all|overall"
    r"|totaux|ensemble|totale|totaal|totalt|summe|gesamt(?:ergebnis)?|insgesamt|zusammen|итого|всего|合计|合計"
)
_TOTAL = re.compile(rf"\s*\(?(?:{_WORDS})[):]?\s*", re.IGNORECASE)
# "All ages" is a total only if the numbers say so: "all day" and "total loss" are states.
_PERHAPS = re.compile(
    rf"{_TOTAL.pattern}|\s*(?:total|both|all(?! other))\b.*|.* total\s*", re.IGNORECASE
)
# Also common answers, so one cell that happens to be the sum proves nothing.
_WEAK = re.compile(r"\s*(?:all|both|all (?:of|the|day)\b.*)\s*", re.IGNORECASE)
_SUBTOTAL = re.compile(r"\W*sub-?totals?\W*", re.IGNORECASE)
_NEAR = 0.1

State = tuple[int, int]
"""An axis, and a place on it."""


def is_total(label: Label) -> bool:
    return isinstance(label, str) and _TOTAL.fullmatch(label) is not None


def without_totals(
    table: LabelledArray,
    locate: Callable[[Sequence[int]], str] | None = None,
    keep: Collection[State] = (),
) -> LabelledArray:
    """The table without the states that are labelled as totals and are, up to rounding, the sums of the others.

    Such a label near the sum is an error. Far from it, it stays a state, unless there is `locate`, which says where a
    cell is in its file. The states in `keep` are never totals.
    """
    if not any(
        isinstance(s, str) and _PERHAPS.fullmatch(s)
        for states in table.states
        for s in states
    ):
        return table
    with np.errstate(
        all="ignore"
    ):  # cells that are not finite are reported by the table's own check
        totals = [
            state
            for state in _candidates(table)
            if state not in keep and not _is_half(table, state)
        ]
        while totals:
            sums, wrong = _compare(table.values, totals)
            if (state := _least_like_a_total(table.values, wrong, totals)) is None:
                if len(totals) == 1 and _is_coincidence(table, totals[0]):
                    raise _error(
                        table, totals[0], sums, table.values != 0, locate, unclear=True
                    )
                return _without(table, totals)
            axis, i = state
            label, cells = table.states[axis][i], table.values.take(i, axis)
            near = (
                np.abs(cells - sums.take(i, axis))[cells != 0].sum()
                < _NEAR * cells.sum()
            )
            if near or (locate and is_total(label)) or _SUBTOTAL.fullmatch(str(label)):
                raise _error(table, state, sums, wrong, locate)
            totals.remove(state)
    return table


def _is_weak(table: LabelledArray, state: State) -> bool:
    axis, i = state
    return (
        bool(_WEAK.fullmatch(str(table.states[axis][i])))
        and np.count_nonzero(table.values.take(i, axis)) == 1
    )


def _is_half(table: LabelledArray, state: State) -> bool:
    """Probabilities that reach 1 only with this state need it, though it looks like the sum of the others."""
    cell = table.values.take(state[1], state[0]).sum()
    return (
        _is_weak(table, state)
        and np.isclose(table.values.sum(), 1)
        and abs(2 * cell - 1) < _NEAR * cell
    )


def _is_coincidence(table: LabelledArray, state: State) -> bool:
    """A sum of 1 or 100 is a second sign of a total."""
    return (
        _is_weak(table, state)
        and not np.isclose(table.values.take(state[1], state[0]).sum(), [1, 100]).any()
    )


def _candidates(table: LabelledArray) -> list[State]:
    found = []
    for axis, states in enumerate(table.states if table.values.size else ()):
        largest = (
            np.moveaxis(table.values, axis, 0)
            .reshape(len(states), -1)
            .sum(axis=1)
            .argmax()
        )
        for i, label in enumerate(states):
            if is_total(label) or (
                i == largest and isinstance(label, str) and _PERHAPS.fullmatch(label)
            ):
                found.append((axis, i))
    # pandas labels the margin of a MultiIndex ("All", "").
    blanks = [
        (axis, states.index(""))
        for axis, states in enumerate(table.states)
        if "" in states
    ]
    return found + blanks if found else []


def _compare(values: np.ndarray, totals: list[State]) -> tuple[np.ndarray, np.ndarray]:
    """What each cell should hold if `totals` are totals, and which do not. A zero is a total that was left out."""
    sums, terms = _summed(values, totals), _summed(np.ones(values.shape), totals)
    digits = next(
        (
            d
            for d in range(9)
            if np.allclose(values, values.round(d), rtol=1e-12, atol=0)
        ),
        9,
    )
    off = np.where(values != 0, np.abs(values - sums), 0)
    wrong = ~(off <= terms / 2 * 10.0**-digits + 1e-6 * sums)
    for axis, i in totals:
        # Among small counts nearly anything is within rounding of the sum.
        if (
            off.take(i, axis).sum() > 0.05 * values.take(i, axis).sum()
            and not wrong.take(i, axis).any()
        ):
            np.moveaxis(wrong, axis, 0)[i] = off.take(i, axis) > 0
    return sums, wrong


def _summed(values: np.ndarray, totals: list[State]) -> np.ndarray:
    sums = values.copy()
    for axis in {axis for axis, _ in totals}:
        view, places = np.moveaxis(sums, axis, 0), [i for a, i in totals if a == axis]
        view[places] = 0
        view[places] = view.sum(axis=0)
    return sums


def _least_like_a_total(
    values: np.ndarray, wrong: np.ndarray, totals: list[State]
) -> State | None:
    """One false total spoils the true ones that cross it, so they are ruled out one at a time."""

    def doubt(state: State) -> tuple[float, float]:
        cells, misses = values.take(state[1], state[0]), wrong.take(state[1], state[0])
        return (
            misses.sum() / np.count_nonzero(cells) if cells.any() else 1.0
        ), -cells.sum()

    worst = max(totals, key=doubt)
    return worst if doubt(worst)[0] else None


def _without(table: LabelledArray, totals: list[State]) -> LabelledArray:
    kept = [
        [i for i in range(len(states)) if (axis, i) not in totals]
        for axis, states in enumerate(table.states)
    ]
    states = tuple(
        tuple(labels[i] for i in places) for labels, places in zip(table.states, kept)
    )
    return table._replace(states=states, values=table.values[np.ix_(*kept)])


def _error(
    table: LabelledArray,
    state: State,
    sums: np.ndarray,
    marked: np.ndarray,
    locate: Callable[[Sequence[int]], str] | None,
    unclear: bool = False,
) -> InputError:
    axis, i = state
    index = [
        int(place)
        for place in np.unravel_index(
            marked.take([i], axis).argmax(), marked.take([i], axis).shape
        )
    ]
    index[axis] = i
    label = table.states[axis][i]
    if unclear:
        remedy = f"So {label!r} may be a total or a state. If it is a total, delete it or label it 'Total'."
    elif _SUBTOTAL.fullmatch(str(label)):
        remedy = "Subtotals must be removed."
    else:
        remedy = "Correct the counts or delete the total, and any subtotals."
    return InputError(
        f"{locate(index) if locate else table}: the cell {table.cell(index)} holds {table.values[*index]:.10g}, and "
        f"the other states add up to {sums[*index]:.10g}. {remedy} If it is an ordinary state, give it another "
        f"label or {'list it in state_names' if locate else 'pass the table as a DiscreteFactor'}."
    )
