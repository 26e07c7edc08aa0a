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
from .margins import without_margins
from .marks import COUNTS, Marks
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
    marks: Marks = COUNTS,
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

    counts = read_counts(form.counts, decimal, marks)
    rows = read_side(form.down, form.row_labels, across=False, hint=hint)
    columns = read_side(form.across, form.column_labels, across=True)
    shape = rows.shape + columns.shape
    check_size(variables, shape, form.header)
    if not (counts.any() or marks.are_figures):
        raise form.counts.error(
            0, "this count and all others are zero. Correct the table, or leave it out."
        )

    width = math.prod(columns.shape)
    values = np.full(shape, np.nan if marks.are_figures else 0.0)
    values.reshape(-1, width)[np.ix_(rows.places, columns.places)] = counts
    table = LabelledArray(name, variables, (*rows.states, *columns.states), values)

    def line_of(cell: Sequence[int]) -> str:
        place = np.ravel_multi_index(cell, shape) // width
        return form.row_labels.where(int((rows.places == place).argmax()))

    if marks.is_rough:
        table = _without_rough_totals(table, marks, declared, form.header)
    else:
        table = without_totals(table, line_of, _declared_states(table, declared))
    largest_count = form.counts.texts[form.counts.cells.flat[counts.argmax()]]
    # Only a zero may lack the sign.
    if "%" in largest_count and marks.missing is None:
        _check_percentages(table, marks.given, form.header)
    return table


def _without_rough_totals(
    table: LabelledArray,
    marks: Marks,
    declared: Mapping[str, Collection[str]],
    header: Sheet,
) -> LabelledArray:
    table = without_margins(table, marks, _declared_states(table, declared), header)
    if marks.are_figures or marks.own_totals or np.isnan(table.values).any():
        return table
    # Such as "All ages", which only the numbers can show to be a total.
    keep = _declared_states(table, declared)
    return without_totals(table, lambda cell: header.where(0), keep)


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
            "For one row per individual, use KnowledgeBase.from_data, or [[records]] "
            "in a TOML file."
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


def _check_percentages(
    table: LabelledArray, given: Collection[str], header: Sheet
) -> None:
    """They must add up to 100%, in each row of a conditional that has any."""
    own = tuple(a for a, name in enumerate(table.variables) if key(name) not in given)
    sums = np.atleast_1d(table.values.sum(axis=own))
    rounding = _ROUNDING_PER_CELL * np.count_nonzero(table.values, axis=own)
    tolerance = np.clip(rounding, _LEAST_TOLERANCE, _MOST_TOLERANCE)
    wrong = sums[(sums > 0) & (abs(sums - 1) > tolerance)]
    if not wrong.size:
        return
    problem = f"add up to {100 * wrong[0]:.4g}%"
    if given:
        raise header.error(
            0,
            f"the percentages of one condition {problem}. In given, list just the "
            "variables within whose states they add up to 100%.",
        )
    raise header.error(
        0,
        f"the percentages {problem}, so the table looks conditional (by row or "
        "column) or incomplete. List its conditions as given in a TOML file, or give "
        "counts, or percentages of the whole table.",
    )
