"""Counts as people write them: 1,234.5 or 1.234,5 or 1 234,5 or 12%."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from .numbers import GAPS, NUMBER, OTHER, is_number
from .sheets import Sheet


def read_counts(block: Sheet, decimal: str | None) -> np.ndarray:
    """The numbers in a block of cells, which must all use one decimal mark."""
    codes, used = pd.factorize(block.cells.ravel())
    texts = block.texts[used].tolist()

    def error(i: int, message: str) -> Exception:
        row = int((codes == i).argmax()) // block.cells.shape[1]
        return block.error(
            row,
            f"the count {repr(texts[i][:60]) if texts[i] else 'is empty, which'} {message}",
        )

    marks = [decimal] if decimal else list(OTHER)
    misfits = {mark: _first_misfit(texts, mark) for mark in marks}
    readings = {
        mark: _values(texts, mark) for mark in marks if misfits[mark] == len(texts)
    }
    if not readings:
        i = max(misfits.values())
        if is_number(texts[i]):
            raise error(
                i,
                "does not fit the decimal mark of the others. Write all counts in one way.",
            )
        raise error(
            i,
            "is no number of at least 0. Write 0 for none, or an estimate for a suppressed count.",
        )
    values = readings.get(block.decimal or "", next(iter(readings.values())))
    if (
        not block.decimal
        and len(readings) > 1
        and (differ := readings["."] != readings[","]).any()
    ):
        i = int(differ.argmax())
        raise error(
            i,
            f"may be {readings['.'][i]:g} or {readings[','][i]:g}. Give the decimal mark, as decimal='.' or ','.",
        )
    if np.isinf(values).any():
        raise error(int(values.argmax()), "is too large. Scale the table down.")
    percent = np.array(["%" in text for text in texts])
    if percent.any() and (plain := ~percent & (values > 0)).any():
        raise error(
            int(plain.argmax()),
            "stands among percentages. Keep either counts or percentages.",
        )
    return (values / 100 if percent.any() else values)[codes].reshape(block.cells.shape)


def _first_misfit(texts: Sequence[str], mark: str) -> int:
    return next(
        (i for i, match in enumerate(map(NUMBER[mark].fullmatch, texts)) if not match),
        len(texts),
    )


def _values(texts: Sequence[str], mark: str) -> np.ndarray:
    plain = ";".join(texts).translate(
        str.maketrans(mark + ";", ".;", OTHER[mark] + GAPS + "%")
    )
    return np.array([float(text.strip()) for text in plain.split(";")])
