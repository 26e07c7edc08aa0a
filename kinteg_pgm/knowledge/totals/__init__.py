"""Totals and subtotals, which would count people twice if they were taken for states.

The arithmetic finds them, whatever their labels. `search`, `solving` and `nesting`
propose states that may be sums, and `chance` judges each. `axis` settles a variable by
that and by `words`, and `doubts` explains what is left to the user.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.errors import InputError, quoted
from ..table import LabelledArray
from .axis import find_sums, is_suspect
from .chance import match, unit_of
from .doubts import explained, worst_cell
from .findings import Cause, Doubt, Sum, leaves
from .words import Hint, has_hints, hint_of, is_total

__all__ = [
    "Cause",
    "Doubt",
    "Hint",
    "Sum",
    "Totals",
    "explained",
    "find_totals",
    "hint_of",
    "is_total",
    "leaves",
    "without_totals",
    "worst_cell",
]

_SMALL = 10_000  # cells, whose sum costs next to nothing
_ROUND_OFF = 1e-6  # of a sum; single precision has less


class Totals(NamedTuple):
    """By axis."""

    sums: dict[int, list[Sum]]
    doubts: dict[int, Doubt]


def find_totals(
    table: LabelledArray,
    keep: Mapping[int, Collection[int]] | None = None,
    is_quick: bool = False,
) -> Totals:
    """The states that are sums of others, and those that the user must settle.

    NaN is an unknown cell. `keep` has, by axis, the places of states that are no sums.
    With `is_quick`, a compiled look at each axis spares most tables the search.
    """
    found = Totals({}, {})
    values = table.values
    labelled = [a for a, states in enumerate(table.states) if has_hints(states)]
    plain = [a for a, n in enumerate(values.shape) if n > 2 and a not in labelled]
    if not (labelled or plain) or not values.size:
        return found
    # Cells that are not finite are reported later, by the table's own check.
    with np.errstate(all="ignore"):
        whole = values.sum() if values.size < _SMALL else 0
        if abs(whole - 1) < _ROUND_OFF:  # shares that need every state
            labelled = [
                a for a in labelled if Hint.TOTAL in map(hint_of, table.states[a])
            ]
        if abs(whole - 1) < _ROUND_OFF or abs(whole - 100) < _ROUND_OFF:
            plain = []
        # The fewer states, the more slices to judge by.
        plain.sort(key=values.shape.__getitem__)
        for axis in labelled + plain:
            if axis in labelled or not is_quick or is_suspect(values, axis):
                values = _settle(table, values, axis, keep or {}, found, False)
        settled = found.sums.keys() | found.doubts.keys()
        if settled.intersection(plain):
            for axis in (a for a in plain if a not in settled):
                values = _settle(table, values, axis, keep or {}, found, True)
    return found


def _lines(values: np.ndarray, axis: int) -> np.ndarray:
    return values.swapaxes(0, axis).reshape(values.shape[axis], -1)


def _settle(
    table: LabelledArray,
    values: np.ndarray,
    axis: int,
    keep: Mapping[int, Collection[int]],
    found: Totals,
    is_alert: bool,
) -> np.ndarray:
    """Note what one axis has, and give the values by which to judge the next."""
    hints = list(map(hint_of, table.states[axis]))
    sums, doubt = find_sums(_lines(values, axis), hints, keep.get(axis, ()), is_alert)
    if doubt:
        found.doubts[axis] = doubt
    if sums:
        found.sums[axis] = sums
    # A slice of totals repeats the others' evidence, unless they have unknown cells.
    if sums and not np.isnan(values).any():
        values = values.copy()
        values.swapaxes(0, axis)[[each.whole for each in sums]] = 0
    return values


def _is_refuted(
    table: LabelledArray, others: list[LabelledArray], axis: int, doubt: Doubt
) -> bool:
    return any(_refutes(other, table, axis, doubt) for other in others)


def _refutes(
    other: LabelledArray, table: LabelledArray, axis: int, doubt: Doubt
) -> bool:
    """Whether another table has the same states, and shows the sum to be chance."""
    variable = table.variables[axis]
    states = table.states[axis]
    if doubt.cause is not Cause.UNSURE or variable not in other.variables:
        return False
    own = other.variables.index(variable)
    places = {state: place for place, state in enumerate(other.states[own])}
    if places.keys() != set(states) or has_hints(states):
        return False
    if other.values.ndim < 2 or np.array_equal(other.values, table.values):
        return False  # one slice shows too little, and a table cannot vouch for itself
    rows = [places[states[place]] for place in [doubt.states[0], *doubt.others]]
    lines = _lines(other.values, own)[rows]
    return not match(lines[0], lines[1:], unit_of(lines.ravel())).chance < np.inf


def _unrefuted(table: LabelledArray, others: Iterable[LabelledArray]) -> Totals:
    """The table's totals, once each doubted state that others vouch for is kept."""
    found = find_totals(table, is_quick=True)
    axes = [*found.sums, *found.doubts]
    if all(has_hints(table.states[axis]) for axis in axes):
        return found
    is_refuted = partial(_is_refuted, table, list(others))
    if found.sums:
        return _with_disputes(found, is_refuted)
    keep: dict[int, set[int]] = {}
    while refuted := [
        (axis, doubt.states[0])
        for axis, doubt in found.doubts.items()
        if doubt.states[0] not in keep.get(axis, ()) and is_refuted(axis, doubt)
    ]:
        for axis, state in refuted:
            keep.setdefault(axis, set()).add(state)
        found = find_totals(table, keep, is_quick=True)
    return found


def _with_disputes(found: Totals, is_refuted: Callable[[int, Doubt], bool]) -> Totals:
    """A sure sum that another table refutes is a doubt: either may be the accident."""
    for axis, sums in found.sums.items():
        for each in sums:
            doubt = Doubt(Cause.UNSURE, [each.whole], each.parts.tolist())
            if is_refuted(axis, doubt):
                return Totals({}, {axis: doubt})
    return found


def without_totals(
    table: LabelledArray, others: Iterable[LabelledArray] = ()
) -> LabelledArray:
    """A pandas table without its totals and subtotals. `others` can settle a doubt."""
    sums, doubts = _unrefuted(table, others)
    if not (sums or doubts):
        return table
    for axis, doubt in doubts.items():
        if not (np.isfinite(table.values) & (table.values >= 0)).all():
            return table  # for its own check, which names the cell
        problem, surplus = explained(table, axis, doubt)
        remedy = (
            f"Drop {quoted(surplus)}" if surplus else "Drop the states that overlap"
        )
        raise InputError(
            f"{table}: {problem} {remedy}. If all are ordinary states, wrap the table "
            "in kp.Table or pass it as a DiscreteFactor."
        )
    kept = [np.ones(n, bool) for n in table.values.shape]
    for axis, own in sums.items():
        kept[axis][[each.whole for each in own]] = False
    rest = table.values[np.ix_(*kept)]
    for axis, is_kept in enumerate(kept):
        # A label that only totals had goes with them, as in pandas' ("All", "").
        was_used = _lines(table.values, axis)[is_kept].any(axis=1)
        is_kept[is_kept] = _lines(rest, axis).any(axis=1) | ~was_used
    states = tuple(
        tuple(labels[place] for place in np.flatnonzero(is_kept))
        for labels, is_kept in zip(table.states, kept)
    )
    return table._replace(states=states, values=table.values[np.ix_(*kept)])
