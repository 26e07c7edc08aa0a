"""Crosstabs, by where they name the variable that runs across.

The `stub` is the number of columns of labels, to the left of the counts. `above` holds
the rows over the header, and `numeric` the columns that could hold counts. A function
gives None if its rule does not apply.
"""

import re

import numpy as np

from ...core.errors import quoted
from .columns import NAME_EVERY_COLUMN, identify_rows, other_columns, unclear_counts
from .forms import Form, make_form
from .numbers import is_number
from .sheets import BLANK, Sheet
from .spelling import key

_PIVOT_CORNER = re.compile(r"|(sum|count) of .*")  # empty, or as Excel fills it


def named_in_corner(table: Sheet) -> Form | None:
    r"""With the header `hair\eye, brown, blue`."""
    names = table.row(0)
    corners = [c for c, name in enumerate(names[:-1]) if name.count("\\") == 1]
    if not corners:
        return None
    corner = corners[0]
    down, across = names[corner].split("\\")
    names[corner] = down.strip()
    return _crosstab(table, names, corner + 1, [across.strip()], table.first_row())


def named_above(above: Sheet, table: Sheet, numeric: list[int]) -> Form | None:
    """With `, eye` over the header `hair, brown, blue`, as in a pivot table."""
    if not len(above):
        return None
    row = above.row(-1)
    named = [c for c in range(1, len(row)) if row[c] and key(row[c]) != "total"]
    across = list({row[c] for c in named})
    if len(across) != 1 or not _PIVOT_CORNER.fullmatch(key(row[0])):
        return None
    stub = _stub(table, numeric)
    if not identify_rows(table, list(range(stub))):
        stub = max(stub, named[0])  # labels that are numbers reach up to the name
    if table.width - stub < 2:
        return None
    return _crosstab(table, table.row(0), stub, across, table.first_row())


def named_beside(above: Sheet, table: Sheet) -> Form | None:
    """With `eye, brown, blue` over `hair,,`, as pandas writes it.

    There is a row for each variable across, and then one that names those down.
    """
    names_row = int((table.cells[:, -1] == BLANK).argmax())
    stub = int(np.flatnonzero(table.cells[names_row]).max(initial=0)) + 1
    if not 0 < names_row < len(table) - 1 or table.width - stub < 2:
        return None
    # An outer variable repeats its labels. Without that, these are rows of counts.
    outer_levels = table.cells[: names_row - 1, stub:]
    if any(len(set(labels)) == len(labels) for labels in outer_levels):
        return None

    # Merged cells leave gaps in an outer level, which then passed for a title.
    has_name = above.cells[:, :stub].any(axis=1)
    has_labels = np.count_nonzero(above.cells[:, stub:], axis=1) > 1
    merged_levels = above.part(rows=has_name & has_labels)
    levels = merged_levels.stacked(table.part(rows=slice(names_row)))
    names_per_level = np.count_nonzero(levels.cells[:, :stub], axis=1)
    if (names_per_level > 1).any():
        return None
    across = ["".join(levels.row(row)[:stub]) for row in range(len(levels))]
    rest = table.part(rows=slice(names_row, None))
    return _crosstab(rest, rest.row(0), stub, across, levels)


def named_by_user(
    above: Sheet, table: Sheet, numeric: list[int], across: str | None
) -> Form:
    """With the header `hair, brown, blue`. This is the last rule, so it may raise."""
    names = table.row(0)
    if not numeric:
        raise table.error(
            0,
            f"none of the columns {quoted(names)} holds counts. Check that this is the "
            "header; for one row per individual, use KnowledgeBase.from_data, or "
            "[[records]] in a TOML file.",
        )
    if len(above) and np.count_nonzero(above.cells[-1]) > 1 and is_number(names[-1]):
        raise above.error(
            -1,
            f"if this is the header, its last cell is empty. {NAME_EVERY_COLUMN}, "
            "or put a blank row below.",
        )
    stub = _stub(table, numeric)
    if across is None or stub >= table.width:
        raise unclear_counts(table, numeric)
    return _crosstab(table, names, stub, [across], table.first_row())


def _stub(table: Sheet, numeric: list[int]) -> int:
    """How many columns precede the last run of numbers."""
    return max(other_columns(table, numeric), default=0) + 1


def _crosstab(
    table: Sheet, names: list[str], stub: int, across: list[str], levels: Sheet
) -> Form:
    """`levels` has the row of labels of each variable across."""
    return make_form(
        table,
        names,
        label_columns=list(range(stub)),
        count_columns=list(range(stub, table.width)),
        across=across,
        column_labels=levels.part(columns=slice(stub, None)),
    )
