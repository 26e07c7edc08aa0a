"""Whether a sheet holds a table in long form or a crosstab."""

from collections.abc import Collection

from . import crosstabs, long_form
from .columns import REMARKS, header_keys, numeric_columns
from .forms import Form
from .header import split_header
from .marks import COUNTS, Marks
from .sheets import Sheet


def find_form(
    sheet: Sheet,
    count: Collection[str],
    across: str | None,
    ignore: Collection[str],
    marks: Marks = COUNTS,
) -> Form:
    """Take a sheet's table apart, by the first rule that fits. The surest come first.

    `count` and `ignore` are the keys of column names. `across` names a variable that
    the sheet does not.
    """
    above, table = split_header(sheet)
    kept = [
        column
        for column, name in enumerate(header_keys(table))
        if name not in ignore and not REMARKS.fullmatch(name)
    ]
    if len(kept) < 2:
        raise table.error(
            0, "only one column is left. A table needs labels and counts."
        )
    above = above.part(columns=kept)
    table = table.part(columns=kept)

    numeric = numeric_columns(table, marks)
    return (
        crosstabs.named_in_corner(table)
        or long_form.by_name(table, numeric, count)
        or crosstabs.named_above(above, table, numeric)
        or (None if across else crosstabs.named_beside(above, table))
        or long_form.by_content(table, numeric)
        or crosstabs.named_by_user(above, table, numeric, across)
    )
