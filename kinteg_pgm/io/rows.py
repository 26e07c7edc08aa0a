"""Rows of labels as CSV, TSV or xlsx, in a form that a spreadsheet will not run."""

import re
from typing import Any

import pandas as pd

from ..core.errors import InputError, TooLargeError
from .files import FilePath, replacing

_FORMULA_START = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")

# The limits of the xlsx format, less one row for the header.
_SHEET_ROWS = 2**20 - 1
_SHEET_COLUMNS = 2**14


def write_rows(rows: pd.DataFrame, path: FilePath, raw: bool = False) -> None:
    """Write categorical columns, in the format that the extension names.

    An existing file is replaced only once the new one is whole. For `raw`, see
    `write_text`.
    """
    with replacing(path) as draft:
        extension = draft.suffix.lower()
        if extension == ".xlsx":
            _write_workbook(rows, draft)
        else:
            write_text(rows, draft, raw, separator="\t" if extension == ".tsv" else ",")


def write_text(
    rows: pd.DataFrame, to: Any, raw: bool = False, separator: str = ","
) -> None:
    """Write categorical columns as delimited text, to a path or an open file.

    Unless `raw`, an apostrophe goes before each label that a spreadsheet would take
    for a formula.
    """
    if not raw:
        rows = _escape_frame(rows)
    rows.to_csv(to, sep=separator, index=False, lineterminator="\n")


def _escape_frame(rows: pd.DataFrame) -> pd.DataFrame:
    columns = {}
    for i, (_, column) in enumerate(rows.items()):
        columns[i] = column.cat.rename_categories(_escape_index(column.cat.categories))
    return pd.DataFrame(columns).set_axis(_escape_index(rows.columns), axis=1)


def _escape_index(labels: pd.Index) -> pd.Index:
    return pd.Index(list(map(_escape, labels)), dtype=object, tupleize_cols=False)


def _escape(label: Any) -> Any:
    if not isinstance(label, str) or _NUMBER.fullmatch(label):
        return label
    # One that already has such an apostrophe gets another, so that no two become one.
    if _FORMULA_START.match(label.lstrip("'")):
        return f"'{label}"
    return label


def _write_workbook(rows: pd.DataFrame, path: FilePath) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import WriteOnlyCell

    _check_fits_sheet(rows)
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("rows")

    def cell(label: Any) -> Any:
        if type(label) is int:
            return label
        text = str(label)
        if not text.startswith(("=", "#")):
            return text
        # openpyxl would store these as a formula or an error code.
        literal = WriteOnlyCell(sheet, label)
        literal.data_type = "s"
        return literal

    sheet.append(list(map(cell, rows.columns)))
    for row in rows.itertuples(index=False, name=None):
        sheet.append(list(map(cell, row)))
    workbook.save(path)


def _check_fits_sheet(rows: pd.DataFrame) -> None:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    if len(rows) > _SHEET_ROWS or rows.shape[1] > _SHEET_COLUMNS:
        raise TooLargeError(
            f"A sheet holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} columns. "
            "Write a .csv file."
        )
    for name, column in rows.items():
        for label in map(str, [name, *column.cat.categories]):
            if ILLEGAL_CHARACTERS_RE.search(label):
                raise InputError(
                    f"A workbook cannot hold the control character in {label!r}. "
                    "Write a .csv file."
                )
