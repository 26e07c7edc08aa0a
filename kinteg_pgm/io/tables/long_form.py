"""Tables in long form: one column holds the counts, and the others are variables.

`numeric` lists the columns that could hold counts. A function gives None if its rule
does not apply, and raises if the table could be read in two ways.
"""

from collections.abc import Collection

import numpy as np

from ...core.errors import option
from .columns import (
    COUNT_NAME,
    NAME_EVERY_COLUMN,
    POSSIBLE_COUNT_NAME,
    are_spare,
    header_keys,
    other_columns,
    unclear_counts,
)
from .forms import Form, make_form
from .numbers import is_number
from .sheets import Sheet

_PANDAS_UNNAMED = "0"  # the head that pandas gives to a Series without a name


def by_name(table: Sheet, numeric: list[int], count: Collection[str]) -> Form | None:
    """The counts are in a column that `count` has the key of, or one named as such."""
    keys = header_keys(table)
    measures = [
        c
        for c in numeric
        if COUNT_NAME.fullmatch(keys[c]) or POSSIBLE_COUNT_NAME.fullmatch(keys[c])
    ]
    asked = [c for c, name in enumerate(keys) if name in count]
    named = asked or [c for c, name in enumerate(keys) if COUNT_NAME.fullmatch(name)]
    if any(c in numeric for c in named):
        named = [c for c in named if c in numeric]
    elif measures and not asked:  # such as a `frequency` that is daily or weekly
        return None
    if not named:
        return None

    figures = _other_figures(table, numeric, named, measures)
    if len(named) > 1 or (figures and not asked):
        raise unclear_counts(table, sorted(named + figures))
    if not asked:
        _check_later_columns(table, numeric, named[0])
    return _long_form(table, named[0], skipped=figures)


def by_content(table: Sheet, numeric: list[int]) -> Form | None:
    """The counts are in the one column whose cells, or else name, allow it."""
    keys = header_keys(table)
    named = [c for c, name in enumerate(keys) if POSSIBLE_COUNT_NAME.fullmatch(name)]
    candidates = [c for c in numeric if c in named] or numeric or named
    if len(candidates) != 1 or _could_be_crosstab(table, numeric):
        return None
    [column] = candidates
    _check_header_present(table, column)
    _check_later_columns(table, numeric, column)
    return _long_form(table, column, skipped=[])


def _other_figures(
    table: Sheet, numeric: list[int], named: list[int], measures: list[int]
) -> list[int]:
    """Columns beside the counts that are no variables, such as a margin of error.

    They are named as a measure, or follow counts that follow labels. A column that is
    needed to tell the rows apart is a variable all the same.
    """
    keys = header_keys(table)
    figures = []
    for column in numeric:
        if column in named or not keys[column]:
            continue
        suspect = column in measures or 0 < named[0] < column
        if suspect and are_spare(table, [column, *named]):
            figures.append(column)
    return figures


def _could_be_crosstab(table: Sheet, numeric: list[int]) -> bool:
    last_two = [table.width - 2, table.width - 1]
    return all(c in numeric for c in last_two) and are_spare(table, last_two)


def _check_header_present(table: Sheet, count_column: int) -> None:
    """A number at the head of the counts is likely the first count."""
    name = table.row(0)[count_column]
    if not is_number(name):
        return
    if name == _PANDAS_UNNAMED:
        # In a true header, the other names do not come again as labels.
        repeats_header = table.cells[1:] == table.cells[0]
        if not np.delete(repeats_header, count_column, axis=1).any():
            return
    raise table.error(
        0,
        f"the counts are headed {name!r}, so the header seems to be missing or too "
        f"short. {NAME_EVERY_COLUMN}, or pass {option('count', name)}.",
    )


def _check_later_columns(table: Sheet, numeric: list[int], count_column: int) -> None:
    """Counts usually come last, so an earlier `n` or `frequency` may be a variable."""
    keys = header_keys(table)
    later = [c for c in numeric if c > count_column and keys[c]]
    if COUNT_NAME.fullmatch(keys[count_column]) and keys[count_column] != "frequency":
        # Only another name for counts casts doubt on one so clear.
        later = [
            c
            for c in later
            if keys[c] == _PANDAS_UNNAMED or POSSIBLE_COUNT_NAME.fullmatch(keys[c])
        ]
    rivals = [c for c in later if are_spare(table, [c])]
    if rivals:
        raise unclear_counts(table, [count_column, *rivals])


def _long_form(table: Sheet, count_column: int, skipped: list[int]) -> Form:
    return make_form(
        table,
        names=table.row(0),
        label_columns=other_columns(table, [count_column, *skipped]),
        count_columns=[count_column],
        across=[],
        column_labels=table.part(rows=slice(0), columns=[count_column]),
    )
