"""A grid of text, in which each distinct text is stored and examined only once."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ....core.errors import InputError, check_cells

MAX_FIELDS = 50_000_000
"""The most cells of a sheet, blank ones too. One stray cell can make a vast sheet."""

BLANK = 0
"""The code of a cell that is empty or holds only spaces."""

Rows = Iterable[tuple[int, Sequence[str]]]
"""Each row's line number and fields."""

_LINES_BETWEEN_CHECKS = 1024  # of the size; checking every line would slow the reading


@dataclass(frozen=True)
class Sheet:
    """The rows of a file that are not blank."""

    source: str
    tab: str | None
    """The sheet's name in a workbook, or None for a text file."""
    texts: np.ndarray
    cells: np.ndarray
    """Places in `texts`, as [row, column]."""
    lines: np.ndarray
    """Each row's line number in the file."""
    decimal: str | None = None
    """The decimal mark that the format implies, for numbers such as 1.234."""
    unsplit: tuple[int, ...] = ()
    """The lines whose quotation marks are wrong. Each is a row of one cell."""

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def width(self) -> int:
        return self.cells.shape[1]

    def part(self, rows: Any = slice(None), columns: Any = slice(None)) -> Sheet:
        return replace(self, cells=self.cells[rows][:, columns], lines=self.lines[rows])

    def row(self, row: int) -> list[str]:
        """A row's texts, without outer spaces."""
        return [text.strip() for text in self.texts[self.cells[row]]]

    def follows_gap(self, row: int) -> bool:
        """Whether the file has blank lines just above this row."""
        return bool(row > 0 and self.lines[row] > self.lines[row - 1] + 1)

    def where(self, row: int) -> str:
        unit = "line" if self.tab is None else f"sheet {self.tab!r}, row"
        return f"{self.source}, {unit} {self.lines[row]}"

    def error(self, row: int, message: str) -> InputError:
        return InputError(f"{self.where(row)}: {message}")

    def check_split(self, rows: slice) -> None:
        """Wrong quotation marks do no harm among the notes, but only there."""
        for row in np.flatnonzero(np.isin(self.lines[rows], self.unsplit)).tolist():
            raise self.part(rows).error(
                row, "the row cannot be split into cells. Check its quotation marks."
            )


def make_sheet(path: Path, tab: str | None, rows: Rows) -> Sheet:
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
    sheet = Sheet(str(path), tab, texts, cells, np.asarray(lines))
    return sheet.part(cells.any(axis=1), cells.any(axis=0))
