"""Text files and workbooks as grids of text."""

import csv
import io
import re
import warnings
import zipfile
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import InputError, KintegError, check_cells, option
from ..files import check_bytes, read_bytes, read_text
from .numbers import is_number

MAX_FIELDS = 50_000_000
"""The most cells of a sheet, blank ones too. One stray cell can make a vast sheet."""

BLANK = 0
"""The code of a cell that is empty or holds only spaces."""

Rows = Iterable[tuple[int, Sequence[str]]]
"""Each row's line number and fields."""

_WORKBOOKS = (".xlsx", ".xlsm")
_UNREAD_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")
_LINES_BETWEEN_CHECKS = 1024  # of the size; checking every line would slow the reading

# On a tie the earlier one wins. The comma is last, since it also occurs in numbers.
_DELIMITERS = "\t;|,"
# The start of a file that decides its delimiter: enough to get past any titles.
_SAMPLE_CHARACTERS = 100_000
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class Sheet:
    """The rows of a file that are not blank.

    Each distinct text is stored, and so examined, only once.
    """

    source: str
    tab: str | None
    """The sheet's name in a workbook, or None for a text file."""
    texts: np.ndarray
    cells: np.ndarray
    """Places in `texts`, as [row, column]."""
    lines: np.ndarray
    """Each row's line number in the file."""
    decimal: str | None
    """The decimal mark that the format implies, for numbers such as 1.234."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def part(self, rows: Any = slice(None), columns: Any = slice(None)) -> "Sheet":
        return replace(self, cells=self.cells[rows][:, columns], lines=self.lines[rows])

    def first_row(self) -> "Sheet":
        return self.part(rows=slice(1))

    def stacked(self, below: "Sheet") -> "Sheet":
        cells = np.vstack([self.cells, below.cells])
        return replace(self, cells=cells, lines=np.append(self.lines, below.lines))

    def row(self, row: int) -> list[str]:
        """A row's texts, without outer spaces."""
        return [text.strip() for text in self.texts[self.cells[row]]]

    def where(self, row: int) -> str:
        unit = "line" if self.tab is None else f"sheet {self.tab!r}, row"
        return f"{self.source}, {unit} {self.lines[row]}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.where(row)}: {message}")


def read_sheets(path: Path, encoding: str | None) -> list[Sheet]:
    """The sheets of a file that could hold a table. There is at least one."""
    suffix = path.suffix.lower()
    if suffix in _UNREAD_WORKBOOKS:
        raise InputError(
            f"{path} is in the {suffix} format, which is not read. "
            "Save it as .xlsx or CSV."
        )
    if suffix == ".toml":
        raise InputError(
            f"{path} lists statements, and only a table will do here. For a prior, fit "
            "them first and give the saved model."
        )
    if suffix in _WORKBOOKS:
        sheets = _read_workbook(path)
    else:
        sheets = [_read_delimited(path, encoding)]
    sheets = [sheet for sheet in sheets if len(sheet)]
    if not sheets:
        raise InputError(f"{path} is empty. It needs a header and rows of counts.")
    tables = [sheet for sheet in sheets if not _is_notes(sheet)]
    return tables or sheets


def _is_notes(sheet: Sheet) -> bool:
    """Whether a sheet is a single column of text."""
    return not sheet.cells[:, 1:].any() and not any(map(is_number, sheet.texts))


def _make_sheet(path: Path, tab: str | None, rows: Rows, decimal: str | None) -> Sheet:
    # A new text gets the next code. Typed arrays take a fraction of a list's memory.
    codes: dict[str, int] = defaultdict(count(BLANK + 1).__next__, {"": BLANK})
    fields = array("i")
    widths = array("i")
    lines = array("i")
    widest = 0
    for line, row in rows:
        fields.extend(map(codes.__getitem__, row))
        widths.append(len(row))
        lines.append(line)
        if len(row) > widest or line % _LINES_BETWEEN_CHECKS == 0:
            widest = max(widest, len(row))
            remedy = "Delete stray cells, or split it."
            check_cells(widest * len(lines), f"The sheet in {path}", remedy, MAX_FIELDS)

    cells = np.full((len(lines), widest), BLANK, np.int32)
    present = np.arange(widest) < np.asarray(widths)[:, None]
    cells[present] = fields
    only_spaces = np.array([text.isspace() for text in codes])
    cells[only_spaces[cells]] = BLANK
    texts = np.array(list(codes), dtype=object)
    sheet = Sheet(str(path), tab, texts, cells, np.asarray(lines), decimal)
    return sheet.part(rows=cells.any(axis=1))


def _read_delimited(path: Path, encoding: str | None) -> Sheet:
    text = read_text(path, encoding, option("encoding"))
    sample = text[:_SAMPLE_CHARACTERS].split("\n")
    delimiter = max(_DELIMITERS, key=lambda delimiter: _score(sample, delimiter))
    decimal = "." if delimiter == "," else None
    return _make_sheet(path, None, _split_rows(path, text, delimiter), decimal)


def _score(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines a delimiter splits a number from, and how many it splits."""
    rows = islice(csv.reader(lines, delimiter=delimiter), _SAMPLE_ROWS)
    split = [row for row in rows if len(row) > 1]
    with_number = [row for row in split if any(map(is_number, row))]
    return len(with_number), len(split)


def _split_rows(
    path: Path, text: str, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1  # where the row starts: a quoted cell may span several lines
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: the row cannot be split into cells ({error}). "
            "Check its quotation marks."
        ) from None


def _read_workbook(path: Path) -> list[Sheet]:
    import openpyxl  # slow to import

    content = io.BytesIO(read_bytes(path))
    try:
        members = zipfile.ZipFile(content).infolist()
        check_bytes(sum(member.file_size for member in members), f"Unpacked, {path}")
        # The warnings are about styles and extensions, which hold no counts.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
            return [
                _make_sheet(path, tab.title, _worksheet_rows(tab), decimal=".")
                for tab in book.worksheets
            ]
    except KintegError:
        raise
    except Exception as error:  # openpyxl passes on whatever its parsers raise
        raise InputError(
            f"{path} is no readable workbook ({error}). "
            "Save it again as .xlsx, without a password."
        ) from None


def _worksheet_rows(tab: Any) -> Rows:
    # Some programs record a wrong size, which would cut the table short.
    tab.reset_dimensions()
    for line, row in enumerate(tab.iter_rows(), 1):
        yield line, [_as_typed(cell) for cell in row]


def _as_typed(cell: Any) -> str:
    """A cell as it was typed, so that a label matches the same one in a text file."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if type(value) in (int, float) and value % 1 == 0:
        digits = str(int(value))
        if re.fullmatch("0+", cell.number_format):  # the format 000 shows 7 as 007
            return digits.zfill(len(cell.number_format))
        return digits
    return str(value)
