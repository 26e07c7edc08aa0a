"""From a table's labels and counts to its array."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from ...core.errors import TooLargeError, option, quoted
from ...knowledge.domain import Label
from ...knowledge.table import LabelledArray
from ...knowledge.totals import is_total, without_totals
from .counts import read_counts
from .forms import Form
from .sheets import Sheet
from .sides import check_size, read_side
from .spelling import key, tidy

MAX_VARIABLES = 32
"""A file with more columns is a list of records: no table of that many would fit."""

# Heads of columns that hold no state's counts. They have no digits, as "under 10%" has.
_NO_STATE = re.compile(
    r"\D*(%|\b(per ?cent(age)?|pct)\b)\D*|proportion|count|sample size|code|id|n"
)
_LONGEST_CODE = 2  # letters, as in NE

# How far percentages may add up from 100%, as a share.
_ROUNDING_PER_CELL = 0.005  # that of whole percentages
_LEAST_TOLERANCE = 0.05  # a small table may omit its "no answer"
_MOST_TOLERANCE = 0.25  # well short of the 200% of two rows of percentages


def tabulate(
    name: Label,
    form: Form,
    decimal: str | None,
    declared: Mapping[str, Collection[str]],
) -> LabelledArray:
    """The table that a form holds, without its totals.

    `declared` has the keys of the states that the user listed, by the key of their
    variable. Those are never taken for totals or for columns of another kind.
    """
    variables = tuple(map(tidy, form.down + form.across))
    _check_variables(variables, form.header)
    hint = ""
    if len(form.across) == 1:
        [across] = form.across
        _check_column_labels(form, declared.get(key(across), ()))
        hint = _hint_if_variable(form.column_labels.row(0)[0], across)

    counts = read_counts(form.counts, decimal)
    rows = read_side(form.down, form.row_labels, across=False, hint=hint)
    columns = read_side(form.across, form.column_labels, across=True)
    shape = rows.shape + columns.shape
    check_size(variables, shape, form.header)
    if not counts.any():
        raise form.counts.error(
            0, "this count and all others are zero. Correct the table, or leave it out."
        )

    width = math.prod(columns.shape)
    values = np.zeros(shape)
    values.reshape(-1, width)[np.ix_(rows.places, columns.places)] = counts
    table = LabelledArray(name, variables, (*rows.states, *columns.states), values)

    def line_of(cell: Sequence[int]) -> str:
        place = np.ravel_multi_index(cell, shape) // width
        return form.row_labels.where(int((rows.places == place).argmax()))

    table = without_totals(table, line_of, _declared_states(table, declared))
    largest_count = form.counts.texts[form.counts.cells.flat[counts.argmax()]]
    if "%" in largest_count:  # only a zero may lack the sign
        _check_percentages(table.values, form.header)
    return table


def _declared_states(
    table: LabelledArray, declared: Mapping[str, Collection[str]]
) -> set[tuple[int, int]]:
    """As (axis, place on that axis)."""
    found = set()
    for axis, (variable, states) in enumerate(zip(table.variables, table.states)):
        keys = declared.get(key(variable))
        if keys:
            found |= {(axis, i) for i, state in enumerate(states) if key(state) in keys}
    return found


def _check_variables(variables: Sequence[str], header: Sheet) -> None:
    if len(variables) > MAX_VARIABLES:
        raise TooLargeError(
            f"{header.where(0)}: the table has {len(variables)} variables, and the "
            f"limit is {MAX_VARIABLES}. "
            "For one row per individual, use KnowledgeBase.from_data."
        )
    repeated = [name for name, times in Counter(variables).items() if times > 1]
    if repeated:
        raise header.error(
            0,
            f"the header has {quoted(repeated)} twice. "
            "Give each variable its own name.",
        )


def _check_column_labels(form: Form, declared: Collection[str]) -> None:
    """Refuse columns of a crosstab whose heads say that they are no states."""
    heads = {key(h): h for h in form.column_labels.row(0) if not is_total(h)}
    suspects = [k for k in heads if _NO_STATE.fullmatch(k) and k not in declared]
    states = heads.keys() - suspects
    if "n" in suspects and _n_is_a_state(states):
        suspects.remove("n")
    if suspects and states:
        [across] = form.across
        names = [heads[k] for k in suspects]
        raise form.column_labels.error(
            0,
            f"{quoted(names)} seems to be no state of {across!r}. Pass such columns as "
            f"{option('ignore')}, or list true states in {option('state_names')}. "
            f"{_hint_if_variable(names[0], across)}",
        )


def _n_is_a_state(others: set[str]) -> bool:
    """Beside Y, S or other letter codes, N is no or north. Beside M and F, a size."""
    if "y" in others or "s" in others:
        return True
    are_codes = all(k.isalpha() and len(k) <= _LONGEST_CODE for k in others)
    return are_codes and others != {"m", "f"}


def _hint_if_variable(head: str, across: str) -> str:
    return (
        f"If {head!r} is a variable, name {across!r} only after the last such column, "
        f"as in {head}\\{across}."
    )


def _check_percentages(shares: np.ndarray, header: Sheet) -> None:
    rounding = _ROUNDING_PER_CELL * np.count_nonzero(shares)
    tolerance = np.clip(rounding, _LEAST_TOLERANCE, _MOST_TOLERANCE)
    if abs(shares.sum() - 1) > tolerance:
        raise header.error(
            0,
            f"the percentages add up to {100 * shares.sum():.4g}%, so the table looks "
            "conditional (by row or column) or incomplete. "
            "Give counts, or percentages of the whole table.",
        )
