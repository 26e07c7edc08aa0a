"""Where a table lies in a sheet, among titles, notes and empty columns."""

import re

import numpy as np

from .sheets import BLANK, Sheet

_NOTE = re.compile(
    r"(sources?|notes?|quelle|fuente|fonte|bron)\b.*\s|[*#]+ ?\w+ |©|```", re.IGNORECASE
)
_WORD = re.compile(r"[^\W\d]{3}")  # three letters in a row, which a code seldom has
_MOST_WORDS_IN_LABEL = 4  # a lone text with more is a sentence


def split_header(sheet: Sheet) -> tuple[Sheet, Sheet]:
    """The rows that touch the table from above, and the table from its header on."""
    filled = sheet.cells != BLANK
    wide = filled.sum(axis=1) > 1
    if not wide.any():
        raise sheet.error(
            0,
            "there is only one column. "
            "Give labels and counts, separated by commas, semicolons or tabs.",
        )
    start = _header_row(sheet, filled, wide)
    last_wide = int(np.flatnonzero(wide)[-1])
    end = _first_footnote(sheet, last_wide + 1)
    if end - start < 2:
        raise sheet.error(
            start,
            "no rows follow the header. A table needs a header and rows of counts.",
        )
    top = start
    while top > 0 and not _follows_gap(sheet, top):
        top -= 1
    columns = filled[start:end].any(axis=0)
    above = sheet.part(slice(top, start), columns)
    table = sheet.part(slice(start, end), columns)
    return above, table


def _header_row(sheet: Sheet, filled: np.ndarray, wide: np.ndarray) -> int:
    """The first row that reaches the table's last column and is no title."""
    # A column that is filled in under half as often as the fullest holds side notes.
    uses = filled[wide].sum(axis=0)
    last_column = np.flatnonzero(2 * uses > uses.max())[-1]
    candidates = map(int, np.flatnonzero(wide & filled[:, last_column]))
    row = next((row for row in candidates if not _is_title(sheet.row(row))), 0)
    if row + 2 < len(sheet) and _groups_columns(sheet.row(row), sheet.row(row + 1)):
        return row + 1
    return row


def _is_title(row: list[str]) -> bool:
    texts = [text for text in row if text]
    is_detail = len(texts) == 2 and texts[0].endswith(":")  # such as `Date:,2021`
    is_comment = texts[0].startswith("# ")
    is_spanning_name = len(set(texts)) == 1 and not row[0]
    return is_detail or is_comment or is_spanning_name


def _groups_columns(row: list[str], below: list[str]) -> bool:
    """Whether a row has gaps, and names groups of the columns named below it."""
    return not all(row[1:]) and all(map(_WORD.search, below))


def _first_footnote(sheet: Sheet, first: int) -> int:
    """Where the notes begin, from row `first` on, or else the sheet's end.

    A lone label that reads like no note is a row without its count, so it stays.
    """
    for row in range(first, len(sheet)):
        text = "".join(sheet.row(row))
        is_prose = ": " in text or len(text.split()) > _MOST_WORDS_IN_LABEL
        if _NOTE.match(text) or (is_prose and _follows_gap(sheet, row)):
            return row
    return len(sheet)


def _follows_gap(sheet: Sheet, row: int) -> bool:
    """Whether the file has blank lines just above this row."""
    return bool(sheet.lines[row] > sheet.lines[row - 1] + 1)
