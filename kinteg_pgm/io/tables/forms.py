"""Whether a table is in long form or a crosstab, and which cells hold its names, labels and counts."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import quoted
from .header import split_header
from .numbers import is_number
from .sheets import Sheet
from .spelling import key

_COUNT = re.compile(
    r"counts?|freq|frequency|obs_value|observation|effectifs?|anzahl|prob|probability"
)
# These may also be a variable, or a state at the head of a crosstab's column.
_PERHAPS_COUNT = re.compile(
    r"n|p|number|nombre|values?|weights?|pop|population|persons|people|households|total"
    r"|percent(age)?|pct|%|share|proportion"
)
_ROW_NUMBERS = re.compile(
    r"#|id|index|nr\.?|no\.|row[ ._]?(names?|numbers?|id)?|unnamed: \d+|\.\.\.\d+"
)
_REMARKS = re.compile(r"notes|footnotes?|remarks?|comments?")
_SUPPRESSED = re.compile(r"\W*|x|n/?a|nan|[<-] ?[\d.,]+")
_NAME_ALL = "Give every column a name (in R, write with row.names=FALSE)"
_PIVOT_CORNER = re.compile(r"|(sum|count) of .*")


class Form(NamedTuple):
    """A table's parts. Long form is a crosstab with one column of counts and no variable across."""

    header: Sheet
    down: list[str]
    labels: Sheet
    """[row, variable down]"""
    counts: Sheet
    across: list[str]
    heads: Sheet
    """[variable across, column of counts]"""


def find_form(
    sheet: Sheet, count: Collection[str], across: str | None, ignore: Collection[str]
) -> Form:
    """`count` and `ignore` are the keys of column names; `across` names a variable that the sheet does not."""
    above, table = split_header(sheet)
    kept = [
        k not in ignore and not _REMARKS.fullmatch(k) for k in map(key, table.row(0))
    ]
    above, table = above.part(columns=kept), table.part(columns=kept)
    if sum(kept) < 2:
        raise table.error(
            0, "only one column is left. A table needs labels and counts."
        )
    numeric = _numeric_columns(table)
    return (
        _named_in_corner(table)
        or _long_by_name(table, numeric, count)
        or _named_above(above, table, numeric)
        or (None if across else _named_beside(above, table))
        or _long_by_content(table, numeric)
        or _named_by_user(above, table, numeric, across)
    )


def _long_by_name(
    table: Sheet, numeric: list[int], count: Collection[str]
) -> Form | None:
    keys = [key(name) for name in table.row(0)]
    measures = [
        c
        for c in numeric
        if _COUNT.fullmatch(keys[c]) or _PERHAPS_COUNT.fullmatch(keys[c])
    ]
    asked = [c for c, k in enumerate(keys) if k in count]
    named = asked or [c for c, k in enumerate(keys) if _COUNT.fullmatch(k)]
    named = [c for c in named if c in numeric] or (
        named if asked or not measures else []
    )
    if not named:
        return None
    # A percentage or a margin of error beside the count is no variable. A column needed to tell rows apart is one.
    beside = [
        c
        for c in numeric
        if c not in named and keys[c] and (c in measures or c > named[0] > 0)
    ]
    rivals = [c for c in beside if _tell_rows_apart(table, _others(table, [c, *named]))]
    if len(named) > 1 or (rivals and not asked):
        raise _unclear(table, sorted(named + rivals))
    if not asked:
        _check_later_columns(table, numeric, named[0])
    return _long(table, named[0], rivals)


def _long_by_content(table: Sheet, numeric: list[int]) -> Form | None:
    names = table.row(0)
    named = [c for c, name in enumerate(names) if _PERHAPS_COUNT.fullmatch(key(name))]
    found = [c for c in numeric if c in named] or numeric or named
    last_two = [len(names) - 2, len(names) - 1]
    could_be_crosstab = set(last_two) <= set(numeric) and _tell_rows_apart(
        table, _others(table, last_two)
    )
    if len(found) != 1 or could_be_crosstab:
        return None
    # pandas heads an unnamed Series with 0, but then the other names do not come again as labels.
    name, again = (
        names[found[0]],
        np.delete(table.cells[1:] == table.cells[0], found, axis=1).any(),
    )
    if is_number(name) and (name != "0" or again):
        raise table.error(
            0,
            f"the counts are headed {name!r}, so the header seems to be missing or too short. "
            f"{_NAME_ALL}, or pass count={name!r}.",
        )
    _check_later_columns(table, numeric, found[0])
    return _long(table, found[0], [])


def _check_later_columns(table: Sheet, numeric: list[int], count: int) -> None:
    """Counts usually come last, so an earlier `n` or `frequency` may be a variable with numbers for labels."""
    keys = [key(name) for name in table.row(0)]
    sure = _COUNT.fullmatch(keys[count]) and keys[count] != "frequency"
    later = [c for c in numeric if c > count and keys[c]]
    later = [
        c
        for c in later
        if not sure or keys[c] == "0" or _PERHAPS_COUNT.fullmatch(keys[c])
    ]
    if rivals := [c for c in later if _tell_rows_apart(table, _others(table, [c]))]:
        raise _unclear(table, [count, *rivals])


def _long(table: Sheet, count: int, skipped: list[int]) -> Form:
    return _form(
        table,
        table.row(0),
        _others(table, [count, *skipped]),
        [count],
        [],
        table.part(slice(0), [count]),
    )


def _named_in_corner(table: Sheet) -> Form | None:
    """`hair\\eye, brown, blue`"""
    names = table.row(0)
    corner = next(
        (c for c, name in enumerate(names[:-1]) if name.count("\\") == 1), None
    )
    if corner is None:
        return None
    names[corner], across = map(str.strip, names[corner].split("\\"))
    return _crosstab(table, names, corner + 1, [across], table.part(slice(1)))


def _named_above(above: Sheet, table: Sheet, numeric: list[int]) -> Form | None:
    """`, eye` over `hair, brown, blue`, as in a pivot table."""
    row = above.row(-1) if len(above) else [""]
    named = [c for c, text in enumerate(row) if c and text and key(text) != "total"]
    if len({row[c] for c in named}) != 1 or not _PIVOT_CORNER.fullmatch(key(row[0])):
        return None
    stub = _stub(table, numeric)
    if not _tell_rows_apart(
        table, list(range(stub))
    ):  # labels that are numbers reach up to the name
        stub = max(stub, named[0])
    return (
        _crosstab(table, table.row(0), stub, [row[named[0]]], table.part(slice(1)))
        if stub < len(row) - 1
        else None
    )


def _named_beside(above: Sheet, table: Sheet) -> Form | None:
    """`eye, brown, blue` over `hair,,`, as pandas writes it, with a row for each variable across."""
    depth = int((table.cells[:, -1] == 0).argmax())
    stub = int(np.flatnonzero(table.cells[depth]).max(initial=0)) + 1
    if not 0 < depth < len(table) - 1 or stub > table.cells.shape[1] - 2:
        return None
    if any(len(set(heads)) == len(heads) for heads in table.cells[: depth - 1, stub:]):
        return None  # an outer variable repeats its labels, so these are counts above an empty row
    merged = above.part(
        above.cells[:, :stub].any(axis=1)
        & (np.count_nonzero(above.cells[:, stub:], axis=1) > 1)
    )
    levels = merged.stacked(table.part(slice(depth)))
    if (np.count_nonzero(levels.cells[:, :stub], axis=1) > 1).any():
        return None
    across = ["".join(levels.row(r)[:stub]) for r in range(len(levels))]
    return _crosstab(
        table.part(slice(depth, None)), table.row(depth), stub, across, levels
    )


def _named_by_user(
    above: Sheet, table: Sheet, numeric: list[int], across: str | None
) -> Form:
    names, stub = table.row(0), _stub(table, numeric)
    if not numeric:
        raise table.error(
            0,
            f"none of the columns {quoted(names)} holds counts. Check that this is the header; for one row per "
            "individual, use KnowledgeBase.from_data.",
        )
    if len(above) and np.count_nonzero(above.cells[-1]) > 1 and is_number(names[-1]):
        raise above.error(
            -1,
            f"if this is the header, its last cell is empty. {_NAME_ALL}, or put a blank row below.",
        )
    if across is None or stub >= len(names):
        raise _unclear(table, numeric)
    return _crosstab(table, names, stub, [across], table.part(slice(1)))


def _crosstab(
    table: Sheet, names: list[str], stub: int, across: list[str], levels: Sheet
) -> Form:
    heads = levels.part(columns=slice(stub, None))
    return _form(
        table, names, list(range(stub)), list(range(stub, len(names))), across, heads
    )


def _form(
    table: Sheet,
    names: list[str],
    labels: list[int],
    counts: list[int],
    across: list[str],
    heads: Sheet,
) -> Form:
    body = table.part(slice(1, None))
    labels = [c for c in labels if not _numbers_rows(table, c)] or labels[-1:]
    down = [names[c] for c in labels]
    for c, name in zip([*labels, *counts[:1] * len(across)], down + across):
        if key(name) in ("", "row labels", "column labels"):
            row = int((body.cells[:, c] != 0).argmax())
            raise table.error(
                0,
                f"the variable of the column with {body.row(row)[c]!r} in line {body.lines[row]} has no name. Name "
                "it in the header, or delete the column. A crosstab names both in its corner, as in age\\sex.",
            )
    return Form(
        table.part(slice(1)),
        down,
        body.part(columns=labels),
        body.part(columns=counts),
        across,
        heads,
    )


def _unclear(table: Sheet, columns: list[int]) -> Exception:
    names = table.row(0)
    rename = (
        ""
        if any(_COUNT.fullmatch(key(names[c])) for c in columns)
        else "name it 'count' or "
    )
    return table.error(
        0,
        f"it is unclear which of {quoted(names[c] for c in columns)} holds the counts. If one does, {rename}"
        "pass its name as count. If this is a crosstab, name the variable across in its top left cell too, "
        "as in age\\sex, or pass it as across.",
    )


def _numeric_columns(table: Sheet) -> list[int]:
    """The columns that could hold counts, judged by a sample of rows."""
    sample = table.texts[table.cells[1 :: 1 + len(table) // 200]]
    return [
        c
        for c, texts in enumerate(sample.T)
        if _mostly_numbers(texts) and not _numbers_rows(table, c)
    ]


def _mostly_numbers(texts: np.ndarray) -> bool:
    numbers = sum(map(is_number, texts))
    return numbers > 0 and 2 * numbers >= sum(
        not _SUPPRESSED.fullmatch(key(text)) for text in texts
    )


def _numbers_rows(table: Sheet, column: int) -> bool:
    name, cells = key(table.texts[table.cells[0, column]]), table.cells[1:, column]
    # Further right, "no" is an answer, and numbers without a name may be decimals that a comma split off.
    if not (column == 0 if name in ("", "no") else _ROW_NUMBERS.fullmatch(name)):
        return False
    numbers = [text.strip() for text in table.texts[cells[cells != 0]]]
    if column:
        return set(numbers) in (
            {str(first + i) for i in range(len(numbers))} for first in (0, 1)
        )
    return len(set(numbers)) == len(numbers) and all(map(str.isdecimal, numbers))


def _stub(table: Sheet, numeric: list[int]) -> int:
    """How many columns precede the last run of numbers."""
    return max(_others(table, numeric), default=0) + 1


def _tell_rows_apart(table: Sheet, columns: list[int]) -> bool:
    return (
        bool(columns) and not pd.DataFrame(table.cells[1:, columns]).duplicated().any()
    )


def _others(table: Sheet, columns: list[int]) -> list[int]:
    return sorted(set(range(table.cells.shape[1])).difference(columns))
