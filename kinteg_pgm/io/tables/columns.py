"""What a column seems to hold, judged by its name and its cells.

Each `table` here has its header in row 0.
"""

import re

import numpy as np
import pandas as pd

from ...core.errors import InputError, option, quoted
from .marks import Marks
from .sheets import BLANK, Sheet
from .spelling import key

# These patterns match the keys of names.
COUNT_NAME = re.compile(
    r"counts?|freq|frequency|obs_value|observation|effectifs?|anzahl|prob|probability"
)
POSSIBLE_COUNT_NAME = re.compile(
    r"n|p|number|nombre|values?|weights?|pop|population|persons|people|households|total"
    r"|percent(age)?|pct|%|share|proportion"
)
"""These may also be a variable, or a state at the head of a crosstab's column."""
REMARKS = re.compile(r"notes|footnotes?|remarks?|comments?")
_ROW_NUMBER_NAME = re.compile(
    r"#|id|index|nr\.?|no\.|row[ ._]?(names?|numbers?|id)?|unnamed: \d+|\.\.\.\d+"
)

_SUPPRESSED_COUNT = re.compile(r"\W*|x|n/?a|nan|[<-] ?[\d.,]+")
_SAMPLE_ROWS = 200  # enough to tell labels from counts, however long the file

NAME_EVERY_COLUMN = "Give every column a name (in R, write with row.names=FALSE)"


def header_keys(table: Sheet) -> list[str]:
    return [key(name) for name in table.row(0)]


def other_columns(table: Sheet, columns: list[int]) -> list[int]:
    return sorted(set(range(table.width)).difference(columns))


def numeric_columns(table: Sheet, marks: Marks) -> list[int]:
    """The columns that could hold counts, judged by a sample of rows."""
    step = 1 + len(table) // _SAMPLE_ROWS
    sample = table.texts[table.cells[1::step]]
    return [
        column
        for column, texts in enumerate(sample.T)
        if _mostly_numbers(texts, marks) and not holds_row_numbers(table, column)
    ]


def holds_row_numbers(table: Sheet, column: int) -> bool:
    name = key(table.texts[table.cells[0, column]])
    if name in ("", "no"):
        # Further right, "no" is an answer, and numbers without a name may be decimals
        # that a comma split off.
        if column > 0:
            return False
    elif not _ROW_NUMBER_NAME.fullmatch(name):
        return False

    cells = table.cells[1:, column]
    texts = [text.strip() for text in table.texts[cells[cells != BLANK]]]
    distinct = set(texts)
    if column == 0:  # they may have gaps, as after filtering a data frame
        return len(distinct) == len(texts) and all(map(str.isdecimal, texts))
    from_zero = set(map(str, range(len(texts))))
    from_one = set(map(str, range(1, len(texts) + 1)))
    return distinct in (from_zero, from_one)


def identify_rows(table: Sheet, columns: list[int]) -> bool:
    """Whether no two rows are alike in these columns."""
    if not columns:
        return False
    return not pd.DataFrame(table.cells[1:, columns]).duplicated().any()


def are_spare(table: Sheet, columns: list[int]) -> bool:
    """Whether the rows differ without these columns, which then need be no labels."""
    return identify_rows(table, other_columns(table, columns))


def unclear_counts(table: Sheet, columns: list[int]) -> InputError:
    """The error for several columns that could each hold the counts."""
    header = table.row(0)
    names = [header[column] for column in columns]
    remedy = f"pass its name as {option('count')}"
    if not any(COUNT_NAME.fullmatch(key(name)) for name in names):
        remedy = f"name it 'count' or {remedy}"
    return table.error(
        0,
        f"it is unclear which of {quoted(names)} holds the counts. If one does, "
        f"{remedy}. If this is a crosstab, name the variable across in its top left "
        f"cell too, as in age\\sex, or pass it as {option('across')}.",
    )


def _mostly_numbers(texts: np.ndarray, marks: Marks) -> bool:
    """Whether at least half are numbers, not counting marks of suppressed counts."""
    known = [text for text in texts if not marks.is_unknown(text)]
    numbers = sum(map(marks.is_number, known))
    if numbers == 0:
        return not known and len(set(texts)) == 1
    shown = [text for text in known if not _SUPPRESSED_COUNT.fullmatch(key(text))]
    return 2 * numbers >= len(shown)
