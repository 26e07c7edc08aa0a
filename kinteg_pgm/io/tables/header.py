"""Where a table lies in a sheet, among titles, notes and empty columns."""

import re

import numpy as np

from .sheets import Sheet

_NOTE = re.compile(
    r"(sources?|notes?|quelle|fuente|fonte|bron)\b.*\s|[*#]+ ?\w+ |©|```", re.IGNORECASE
)


def split_header(sheet: Sheet) -> tuple[Sheet, Sheet]:
    """The rows that touch the table from above, and the table from its first full row on."""
    filled = sheet.cells != 0
    wide = filled.sum(axis=1) > 1
    if not wide.any():
        raise sheet.error(
            0,
            "there is only one column. Give labels and counts, separated by commas, semicolons or tabs.",
        )
    uses = filled[wide].sum(axis=0)
    last = np.flatnonzero(2 * uses > uses.max())[-1]
    start = next(
        (
            r
            for r in map(int, np.flatnonzero(wide & filled[:, last]))
            if not _is_title(sheet.row(r))
        ),
        0,
    )
    if start + 2 < len(sheet) and _groups_columns(
        sheet.row(start), sheet.row(start + 1)
    ):
        start += 1
    end = _end(sheet, int(np.flatnonzero(wide)[-1]) + 1)
    if end - start < 2:
        raise sheet.error(
            start,
            "no rows follow the header. A table needs a header and rows of counts.",
        )
    top = start
    while top and sheet.lines[top - 1] == sheet.lines[top] - 1:
        top -= 1
    columns = filled[start:end].any(axis=0)
    return sheet.part(slice(top, start), columns), sheet.part(
        slice(start, end), columns
    )


def _is_title(row: list[str]) -> bool:
    """A comment, a detail such as `Date:,2021`, or one name repeated above several columns."""
    texts = [text for text in row if text]
    detail = len(texts) == 2 and texts[0].endswith(":")
    return detail or texts[0].startswith("# ") or (len(set(texts)) == 1 and not row[0])


def _groups_columns(row: list[str], below: list[str]) -> bool:
    """A row with gaps that names groups of the columns named below it."""
    return not all(row[1:]) and all(re.search(r"[^\W\d]{3}", text) for text in below)


def _end(sheet: Sheet, first: int) -> int:
    """Where the footnotes begin. A lone label that reads like no note is a row without its count, so it stays."""
    for row in range(first, len(sheet)):
        text = "".join(sheet.row(row))
        apart = sheet.lines[row] > sheet.lines[row - 1] + 1
        if _NOTE.match(text) or (apart and (": " in text or len(text.split()) > 4)):
            return row
    return len(sheet)
