"""Counts as people write them: 1,234.5 or 1.234,5 or 1 234,5 or 12%."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import InputError, option
from .marks import COUNTS, Marks
from .numbers import DECIMAL_MARKS, NUMBER, is_number, parse_numbers
from .sheets import Sheet


class _Counts(NamedTuple):
    """A block of cells, as its distinct texts and each cell's place among them."""

    block: Sheet
    texts: list[str]
    codes: np.ndarray

    def error(self, i: int, problem: str) -> InputError:
        """About text `i`, in the first row that has it."""
        row = int((self.codes == i).argmax()) // self.block.cells.shape[1]
        text = self.texts[i]
        subject = f"the count {text[:60]!r}" if text else "the count is empty, which"
        return self.block.error(row, f"{subject} {problem}")


def read_counts(block: Sheet, decimal: str | None, marks: Marks = COUNTS) -> np.ndarray:
    """The numbers in a block of cells, with NaN for those that are marked unknown."""
    codes, used = pd.factorize(block.cells.ravel())
    texts = block.texts[used].tolist()
    factors = np.ones(len(texts))
    if marks.negative or marks.missing is not None:
        for i, text in enumerate(texts):
            if marks.is_unknown(text):
                texts[i] = "0"
                factors[i] = np.nan
            elif marks.is_number(text) and not is_number(text):
                texts[i] = marks.unsigned(text)
                factors[i] = -1
    values = factors * _values(_Counts(block, texts, codes), decimal, marks)
    return values[codes].reshape(block.cells.shape)


def _values(counts: _Counts, decimal: str | None, allowed: Marks) -> np.ndarray:
    """Those of the distinct texts, which must all use one decimal mark."""
    marks = _fitting_marks(counts, (decimal,) if decimal else DECIMAL_MARKS, allowed)
    values = _unambiguous_values(counts, marks)
    if np.isinf(values).any():
        raise counts.error(int(values.argmax()), "is too large. Scale the table down.")
    if _are_percentages(counts, values):
        values /= 100
    return values


def _fitting_marks(
    counts: _Counts, marks: tuple[str, ...], allowed: Marks
) -> list[str]:
    """The decimal marks with which every text is a number. There is at least one."""
    misfits = {mark: _first_misfit(counts.texts, mark) for mark in marks}
    fitting = [mark for mark in marks if misfits[mark] == len(counts.texts)]
    if fitting:
        return fitting
    i = max(misfits.values())  # the mark that gets furthest is likely the one meant
    if is_number(counts.texts[i]):
        raise counts.error(
            i,
            "does not fit the decimal mark of the others. Write all counts in one way.",
        )
    wanted = "no number" if allowed.negative else "no number of at least 0"
    raise counts.error(i, f"is {wanted}. {_remedy(counts.texts[i], allowed)}")


def _remedy(text: str, allowed: Marks) -> str:
    if allowed.missing is not None:
        return "Correct it or, if it marks an unknown one, list it in missing."
    if allowed.are_figures:
        return "Correct it, or delete its row."
    if Marks(negative=True).is_number(text):
        return "If the counts have noise on them, give noise in a TOML file."
    return (
        "Write 0 for none. For a suppressed count, give the table's total in a TOML "
        "file."
    )


def _first_misfit(texts: list[str], mark: str) -> int:
    """The place of the first text that is no number, or else the number of texts."""
    for i, match in enumerate(map(NUMBER[mark].fullmatch, texts)):
        if not match:
            return i
    return len(texts)


def _unambiguous_values(counts: _Counts, marks: list[str]) -> np.ndarray:
    """Where both marks fit, the file's format must decide, or the values must agree."""
    mark = marks[0] if len(marks) == 1 else counts.block.decimal
    if mark:
        return np.array(parse_numbers(counts.texts, mark))
    with_point = np.array(parse_numbers(counts.texts, "."))
    with_comma = np.array(parse_numbers(counts.texts, ","))
    differ = with_point != with_comma
    if differ.any():
        i = int(differ.argmax())
        raise counts.error(
            i,
            f"may be {with_point[i]:g} or {with_comma[i]:g}. Give {option('decimal')} "
            "as '.' or ',', whichever is the decimal mark.",
        )
    return with_point


def _are_percentages(counts: _Counts, values: np.ndarray) -> bool:
    """Either none is, or all are but for plain zeros."""
    percent = np.array(["%" in text for text in counts.texts])
    if not percent.any():
        return False
    plain = ~percent & (values > 0)
    if plain.any():
        raise counts.error(
            int(plain.argmax()),
            "stands among percentages. Keep either counts or percentages.",
        )
    return True
