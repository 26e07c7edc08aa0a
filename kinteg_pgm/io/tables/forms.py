"""A table, taken apart into its names, labels and counts."""

from typing import NamedTuple

from .columns import holds_row_numbers
from .sheets import BLANK, Sheet
from .spelling import key

_NO_NAME = ("", "row labels", "column labels")  # the last two are Excel's placeholders


class Form(NamedTuple):
    """A table's parts.

    Long form is a crosstab with one column of counts and no variable across.
    """

    header: Sheet
    down: list[str]
    """The names of the variables that run down."""
    row_labels: Sheet
    """As [row, variable down]."""
    across: list[str]
    """The names of the variables that run across."""
    column_labels: Sheet
    """As [variable across, column of counts]."""
    counts: Sheet


def make_form(
    table: Sheet,
    names: list[str],
    label_columns: list[int],
    count_columns: list[int],
    across: list[str],
    column_labels: Sheet,
) -> Form:
    """Cut up a table whose columns have these `names`, and drop its row numbers."""
    kept = [c for c in label_columns if not holds_row_numbers(table, c)]
    if not kept:  # then the numbers are the labels
        kept = label_columns[-1:]
    down = [names[column] for column in kept]
    for name, column in zip(down, kept):
        _check_named(table, name, column)
    for name in across:
        _check_named(table, name, count_columns[0])

    body = table.part(rows=slice(1, None))
    return Form(
        header=table.first_row(),
        down=down,
        row_labels=body.part(columns=kept),
        across=across,
        column_labels=column_labels,
        counts=body.part(columns=count_columns),
    )


def _check_named(table: Sheet, name: str, column: int) -> None:
    if key(name) in _NO_NAME:
        row = 1 + int((table.cells[1:, column] != BLANK).argmax())
        raise table.error(
            0,
            f"the variable of the column with {table.row(row)[column]!r} in line "
            f"{table.lines[row]} has no name. Name it in the header, or delete the "
            "column. A crosstab names both in its corner, as in age\\sex.",
        )
