"""Rows of labels as CSV, TSV or xlsx, in a form that a spreadsheet will not run."""

import re
from typing import Any

import pandas as pd

from ..core.errors import InputError, TooLargeError
from .files import FilePath, replacing

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_575, 16_384


def write_rows(rows: pd.DataFrame, path: FilePath, raw: bool = False) -> None:
    """The extension picks the format. An existing file is replaced only once the new one is whole."""
    with replacing(path) as draft:
        if (extension := draft.suffix.lower()) == ".xlsx":
            _write_workbook(rows, draft)
        else:
            write_text(rows, draft, raw, "\t" if extension == ".tsv" else ",")


def write_text(
    rows: pd.DataFrame, to: Any, raw: bool = False, separator: str = ","
) -> None:
    """Unless `raw`, an apostrophe goes before each label that a spreadsheet would take for a formula."""
    if not raw:
        columns = {
            i: column.cat.rename_categories(_guarded_all(column.cat.categories))
            for i, (_, column) in enumerate(rows.items())
        }
        rows = pd.DataFrame(columns).set_axis(_guarded_all(rows.columns), axis=1)
    rows.to_csv(to, sep=separator, index=False, lineterminator="\n")


def _guarded_all(labels: pd.Index) -> pd.Index:
    return pd.Index(list(map(_guarded, labels)), dtype=object, tupleize_cols=False)


def _guarded(label: Any) -> Any:
    # A label that already has such an apostrophe gets another, so that no two labels become one.
    risky = (
        isinstance(label, str)
        and _FORMULA.match(label.lstrip("'"))
        and not _NUMBER.fullmatch(label)
    )
    return f"'{label}" if risky else label


def _write_workbook(rows: pd.DataFrame, path: FilePath) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(rows) > _SHEET_ROWS or rows.shape[1] > _SHEET_COLUMNS:
        raise TooLargeError(
            f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns. Write a .csv file."
        )
    for name, column in rows.items():
        for label in filter(
            ILLEGAL_CHARACTERS_RE.search, map(str, [name, *column.cat.categories])
        ):
            raise InputError(
                f"A workbook cannot hold the control character in {label!r}. Write a .csv file."
            )
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("rows")

    def cell(label: Any) -> Any:
        if type(label) is int or not str(label).startswith(("=", "#")):
            return label if type(label) is int else str(label)
        text = WriteOnlyCell(sheet, label)
        text.data_type = "s"
        return text

    sheet.append(list(map(cell, rows.columns)))
    for row in rows.itertuples(index=False, name=None):
        sheet.append(list(map(cell, row)))
    workbook.save(path)
