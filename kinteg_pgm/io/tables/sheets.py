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

from ...core.errors import InputError, KintegError, check_cells
from ..files import check_bytes, read_bytes, read_text
from .numbers import is_number

MAX_FIELDS = 50_000_000
Rows = Iterable[tuple[int, Sequence[str]]]
"""Each row's line number and fields."""


@dataclass(frozen=True)
class Sheet:
    """The rows of a file that are not blank. Each distinct text is stored, and so examined, only once."""

    source: str
    tab: str | None
    texts: np.ndarray
    cells: np.ndarray
    """Places in `texts`, [row, column]. 0 is a blank cell."""
    lines: np.ndarray
    decimal: str | None
    """The decimal mark that the format implies, for numbers such as 1.234 that do not show it."""

    def __len__(self) -> int:
        return len(self.cells)

    def part(self, rows: Any = slice(None), columns: Any = slice(None)) -> "Sheet":
        return replace(self, cells=self.cells[rows][:, columns], lines=self.lines[rows])

    def stacked(self, below: "Sheet") -> "Sheet":
        return replace(
            self,
            cells=np.vstack([self.cells, below.cells]),
            lines=np.append(self.lines, below.lines),
        )

    def row(self, row: int) -> list[str]:
        return [text.strip() for text in self.texts[self.cells[row]]]

    def where(self, row: int) -> str:
        unit = "line" if self.tab is None else f"sheet {self.tab!r}, row"
        return f"{self.source}, {unit} {self.lines[row]}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.where(row)}: {message}")


def read_sheets(path: Path, encoding: str | None) -> list[Sheet]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
        raise InputError(
            f"{path} is in the {suffix} format, which is not read. Save it as .xlsx or CSV."
        )
    sheets = (
        _workbook(path)
        if suffix in (".xlsx", ".xlsm")
        else [_delimited(path, encoding)]
    )
    if not (sheets := [sheet for sheet in sheets if len(sheet)]):
        raise InputError(f"{path} is empty. It needs a header and rows of counts.")
    # A single column of text beside other sheets is a page of notes.
    return [
        sheet
        for sheet in sheets
        if sheet.cells[:, 1:].any() or any(map(is_number, sheet.texts))
    ] or sheets


def _sheet(path: Path, tab: str | None, rows: Rows, decimal: str | None) -> Sheet:
    places: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    fields, widths, lines, widest = array("i"), array("i"), array("i"), 0
    for line, row in rows:
        fields.extend(map(places.__getitem__, row))
        widths.append(len(row))
        lines.append(line)
        if len(row) > widest or not line % 1024:
            widest = max(widest, len(row))
            check_cells(
                widest * len(lines),
                f"The sheet in {path}",
                "Delete stray cells, or split it.",
                MAX_FIELDS,
            )
    cells = np.zeros((len(lines), widest), np.int32)
    cells[np.arange(widest) < np.asarray(widths)[:, None]] = fields
    cells[np.array([text.isspace() for text in places])[cells]] = 0
    sheet = Sheet(
        str(path),
        tab,
        np.array(list(places), dtype=object),
        cells,
        np.asarray(lines),
        decimal,
    )
    return sheet.part(cells.any(axis=1))


def _delimited(path: Path, encoding: str | None) -> Sheet:
    text = read_text(path, encoding)
    top = text[:100_000].split("\n")
    # On a tie the rarer character wins, since commas also occur in numbers.
    delimiter = max("\t;|,", key=lambda delimiter: _evidence(top, delimiter))
    return _sheet(
        path, None, _records(path, text, delimiter), "." if delimiter == "," else None
    )


def _evidence(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines a delimiter splits with a number among the parts, and how many it splits at all."""
    rows = [
        row
        for row in islice(csv.reader(lines, delimiter=delimiter), 200)
        if len(row) > 1
    ]
    return sum(any(map(is_number, row)) for row in rows), len(rows)


def _records(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: the row cannot be split into cells ({error}). Check its quotation marks."
        ) from None


def _workbook(path: Path) -> list[Sheet]:
    import openpyxl  # slow to import

    content = io.BytesIO(read_bytes(path))
    try:
        check_bytes(
            sum(member.file_size for member in zipfile.ZipFile(content).infolist()),
            f"Unpacked, {path}",
        )
        with warnings.catch_warnings(
            action="ignore"
        ):  # about styles and extensions, which hold no counts
            book = openpyxl.load_workbook(content, read_only=True, data_only=True)
            return [
                _sheet(path, tab.title, _worksheet(tab), ".") for tab in book.worksheets
            ]
    except KintegError:
        raise
    except (
        Exception
    ) as error:  # openpyxl passes on whatever its zip and XML parsers raise
        raise InputError(
            f"{path} is no readable workbook ({error}). Save it again as .xlsx, without a password."
        ) from None


def _worksheet(tab: Any) -> Rows:
    tab.reset_dimensions()  # some programs record a wrong size, which would cut the table short
    return enumerate(([_shown(cell) for cell in row] for row in tab.iter_rows()), 1)


def _shown(cell: Any) -> str:
    """A cell as it was typed, so that a label matches the same one in a text file."""
    value = cell.value
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    if type(value) in (int, float) and value % 1 == 0:
        return str(int(value)).zfill(
            len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0
        )
    return "" if value is None else str(value)
