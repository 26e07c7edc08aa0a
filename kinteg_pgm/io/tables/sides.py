"""From the labels along one side of a table, its rows or its columns, to states.

An *entry* is one row of the side, or one column. `typed` holds each entry's labels as
places in the sheet's texts, as [variable, entry].
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import InputError, check_cells, option, quoted
from ...knowledge.domain import Label
from ...knowledge.totals import is_total
from .sheets import BLANK, Sheet
from .spelling import commonest, key, tidy


class Side(NamedTuple):
    """The rows of a table, or its columns."""

    states: list[tuple[Label, ...]]
    """Those of each variable, in the order first met."""
    places: np.ndarray
    """Each entry's flat index among the combinations of those states."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.states))


class _Labels(NamedTuple):
    """A side as it was typed."""

    names: list[str]
    sheet: Sheet
    typed: np.ndarray
    across: bool

    def error(self, v: int, entry: int, message: str) -> InputError:
        """In the line that has this entry's label for variable `v`."""
        return self.sheet.error(v if self.across else entry, message)


def read_side(names: list[str], sheet: Sheet, across: bool, hint: str = "") -> Side:
    """The states of the variables `names`, which run across the sheet or down it.

    Spellings of a label are one state, unless that would make two entries one. `hint`
    is a further remedy for an entry that is listed twice.
    """
    typed = _fill_blanks(sheet.cells if across else sheet.cells.T, sheet.texts)
    labels = _Labels(names, sheet, typed, across)
    _check_no_blanks(labels)
    side = _index(labels, keep_apart=[()] * len(names))
    clashing = pd.Series(side.places).duplicated(keep=False).to_numpy()
    if clashing.any():
        side = _index(labels, _keys_to_keep_apart(labels, side, clashing))
        _check_no_repeats(labels, side, hint)
    _check_final_periods(labels, side)
    return side


def check_size(variables: Sequence[str], shape: Sequence[int], sheet: Sheet) -> None:
    """Refuse a table before it is allocated."""
    check_cells(
        math.prod(shape),
        f"The table over {quoted(variables)} in {sheet.source}",
        f"Pass columns that are no variables as {option('ignore')}, merge states, "
        "or split it.",
    )


def _fill_blanks(typed: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Write out the blanks that mean "as above" or "total"."""
    if typed.all():
        return typed
    typed = typed.copy()
    for outer in typed[:-1]:
        if _has_merged_cells(outer):
            filled = np.where(outer != BLANK, np.arange(len(outer)), 0)
            last_filled = np.maximum.accumulate(filled)
            outer[:] = outer[last_filled]
    # An entry that is a total in one variable often leaves the others blank.
    totals = [code for code in np.unique(typed) if is_total(texts[code])]
    total_of_entry = np.where(np.isin(typed, totals), typed, BLANK).max(axis=0)
    return np.where(typed == BLANK, total_of_entry, typed)


def _has_merged_cells(labels: np.ndarray) -> bool:
    """Merged cells leave blanks after each label, and repeat none.

    One stray run of blanks is rather a missing label.
    """
    previous = labels[:-1]
    current = labels[1:]
    runs_of_blanks = np.count_nonzero((previous != BLANK) & (current == BLANK))
    repeats = (current == previous) & (current != BLANK)
    return bool(runs_of_blanks > 1 and not repeats.any())


def _index(labels: _Labels, keep_apart: Sequence[Collection[str]]) -> Side:
    """`keep_apart` has, for each variable, the keys whose spellings stay distinct."""
    states = []
    codes = []
    for typed, keys in zip(labels.typed, keep_apart):
        variable_states, variable_codes = _factorise(labels.sheet.texts, typed, keys)
        states.append(variable_states)
        codes.append(variable_codes)
    shape = list(map(len, states))
    check_size(labels.names, shape, labels.sheet)
    if not states:  # the one column of a table in long form
        return Side([], np.zeros(1, int))
    return Side(states, np.asarray(np.ravel_multi_index(codes, shape)))


def _factorise(
    texts: np.ndarray, typed: np.ndarray, keep_apart: Collection[str]
) -> tuple[tuple[Label, ...], np.ndarray]:
    """One variable's states as first met, and each entry's place among them."""
    spelling_of_entry, used = pd.factorize(typed)
    spellings = texts[used]
    keys = list(map(key, spellings))
    times_used = np.bincount(spelling_of_entry).tolist()
    uses: dict[str, Counter] = defaultdict(Counter)
    for text, text_key, times in zip(spellings, keys, times_used):
        uses[text_key][tidy(text)] += times
    labels = [
        text if text_key in keep_apart else commonest(uses[text_key])
        for text, text_key in zip(spellings, keys)
    ]
    state_of_spelling, states = pd.factorize(np.array(labels, dtype=object))
    return tuple(states), state_of_spelling[spelling_of_entry]


def _keys_to_keep_apart(
    labels: _Labels, side: Side, clashing: np.ndarray
) -> list[set[str]]:
    """For each variable, the keys whose spellings differ between clashing entries."""
    keys = []
    for typed in labels.typed[:, clashing]:
        by_place = pd.Series(typed).groupby(side.places[clashing])
        differs = by_place.transform("nunique").to_numpy() > 1
        spellings = labels.sheet.texts[np.unique(typed[differs])]
        keys.append(set(map(key, spellings)))
    return keys


def _check_no_blanks(labels: _Labels) -> None:
    if labels.typed.all():
        return
    entry, v = np.argwhere(labels.typed.T == BLANK)[0]
    raise labels.error(
        v,
        entry,
        f"a label for {labels.names[v]!r} is empty. Write it in, with a word such as "
        "'unknown' if there is none, or pass the name of a column that is no variable "
        f"as {option('ignore')}.",
    )


def _check_no_repeats(labels: _Labels, side: Side, hint: str) -> None:
    repeated = pd.Series(side.places).duplicated().to_numpy()
    if not repeated.any():
        return
    entry = int(repeated.argmax())
    texts = labels.sheet.texts[labels.typed[:, entry]]
    cell = ", ".join(f"{name}={text!r}" for name, text in zip(labels.names, texts))
    problem = f"{cell} is listed twice"
    if not labels.across:
        first = (side.places == side.places[entry]).argmax()
        problem += f", first in line {labels.sheet.lines[first]}"
    remedy = f"{hint} Otherwise add" if hint else "Add"
    innermost = len(labels.names) - 1
    raise labels.error(
        innermost, entry, f"{problem}. {remedy} those counts up, or drop one."
    )


def _check_final_periods(labels: _Labels, side: Side) -> None:
    """A word with and without a final period is likely one state, typed in two ways.

    They are two states only if both occur with the same states of the other variables.
    """
    for v, states in enumerate(side.states):
        code_of = {str(state): code for code, state in enumerate(states)}
        words = [word for word in code_of if word.isalpha() and word + "." in code_of]
        for word in words:
            codes = np.unravel_index(side.places, side.shape)[v]
            contexts = side.places - codes * math.prod(side.shape[v + 1 :])
            plain = codes == code_of[word]
            dotted = codes == code_of[word + "."]
            if not np.isin(contexts[dotted], contexts[plain]).any():
                raise labels.error(
                    v,
                    int(dotted.argmax()),
                    f"{labels.names[v]!r} has both {word!r} and {word + '.'!r}. "
                    "Spell them alike, or more differently.",
                )
