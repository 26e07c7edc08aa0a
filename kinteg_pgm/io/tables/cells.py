"""From a table's labels and counts to its array."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import TooLargeError, check_cells, quoted
from ...knowledge.domain import Label
from ...knowledge.table import LabelledArray
from ...knowledge.totals import is_total, without_totals
from .counts import read_counts
from .forms import Form
from .sheets import Sheet
from .spelling import commonest, key, tidy

MAX_VARIABLES = 32
# Without digits, since "under 10%" is a state.
_NO_STATE = re.compile(
    r"\D*(%|\b(per ?cent(age)?|pct)\b)\D*|proportion|count|sample size|code|id|n"
)


class Side(NamedTuple):
    """The rows of a table, or its columns: the states of their variables, and each one's flat place among them."""

    states: list[tuple[Label, ...]]
    places: np.ndarray


def tabulate(
    name: Label,
    form: Form,
    decimal: str | None,
    declared: Mapping[str, Collection[str]],
) -> LabelledArray:
    """`declared` has the keys of states that are no totals, by the key of their variable."""
    variables = tuple(map(tidy, form.down + form.across))
    if len(variables) > MAX_VARIABLES:
        raise TooLargeError(
            f"{form.header.where(0)}: the table has {len(variables)} variables, and the limit is {MAX_VARIABLES}. "
            "For one row per individual, use KnowledgeBase.from_data."
        )
    if twice := [variable for variable, n in Counter(variables).items() if n > 1]:
        raise form.header.error(
            0, f"the header has {quoted(twice)} twice. Give each variable its own name."
        )
    hint = ""
    if len(form.across) == 1:
        _check_heads(form, declared.get(key(form.across[0]), ()))
        hint = _as_variable(form.heads.row(0)[0], form.across[0])
    counts = read_counts(form.counts, decimal)
    rows = _side(form.down, form.labels, across=False, hint=hint)
    columns = _side(form.across, form.heads, across=True)
    states = (*rows.states, *columns.states)
    shape, width = tuple(map(len, states)), math.prod(map(len, columns.states))
    _check_size(variables, shape, form.header)
    table = LabelledArray(name, variables, states, np.zeros(shape))
    table.values.reshape(-1, width)[np.ix_(rows.places, columns.places)] = counts
    if not counts.any():
        raise form.counts.error(
            0, "this count and all others are zero. Correct the table, or leave it out."
        )

    def locate(index: Sequence[int]) -> str:
        return form.labels.where(
            int((rows.places == np.ravel_multi_index(index, shape) // width).argmax())
        )

    listed = [
        (axis, declared[key(v)])
        for axis, v in enumerate(variables)
        if key(v) in declared
    ]
    keep = {
        (axis, i)
        for axis, keys in listed
        for i, state in enumerate(states[axis])
        if key(state) in keys
    }
    table = without_totals(table, locate, keep)
    if "%" in form.counts.texts[form.counts.cells.flat[counts.argmax()]]:
        _check_percentages(table.values, form.header)
    return table


def _check_heads(form: Form, declared: Collection[str]) -> None:
    """Refuse columns of a crosstab whose names say that they are no states."""
    heads = {key(head): head for head in form.heads.row(0) if not is_total(head)}
    odd = [k for k in heads if _NO_STATE.fullmatch(k) and k not in declared]
    others = heads.keys() - odd
    letters = all(k.isalpha() and len(k) < 3 for k in others) and others != {"m", "f"}
    if letters or others & {"y", "s"}:  # N is then no, north or the like
        odd = [k for k in odd if k != "n"]
    if odd and others:
        raise form.heads.error(
            0,
            f"{quoted(heads[k] for k in odd)} seems to be no state of {form.across[0]!r}. Pass such columns as "
            f"ignore, or list true states in state_names.{_as_variable(heads[odd[0]], form.across[0])}",
        )


def _as_variable(head: str, across: str) -> str:
    return f" If {head!r} is a variable, name {across!r} only after the last such column, as in {head}\\{across}."


def _check_percentages(shares: np.ndarray, header: Sheet) -> None:
    rounding = min(0.005 * np.count_nonzero(shares), 0.25)
    if abs(shares.sum() - 1) > max(rounding, 0.05):
        raise header.error(
            0,
            f"the percentages add up to {100 * shares.sum():.4g}%, so the table looks conditional (by row or column) "
            "or incomplete. Give counts, or percentages of the whole table.",
        )


def _side(names: list[str], sheet: Sheet, across: bool, hint: str = "") -> Side:
    """Spellings of a label are one state, unless that would make two cells one."""
    typed = _completed(sheet.cells if across else sheet.cells.T, sheet.texts)
    if not typed.all():
        i, v = np.argwhere(typed.T == 0)[0]
        raise sheet.error(
            v if across else i,
            f"a label for {names[v]!r} is empty. Write it in, with a word such as 'unknown' if there is none, or "
            "pass the name of a column that is no variable as ignore.",
        )
    side = _placed(names, sheet, typed, [()] * len(names))
    if (clash := pd.Series(side.places).duplicated(keep=False).to_numpy()).any():
        varies = (
            pd.DataFrame(typed.T[clash])
            .groupby(side.places[clash])
            .transform("nunique")
            .to_numpy()
            .T
            > 1
        )
        apart = [
            set(map(key, sheet.texts[np.unique(t[clash][v])]))
            for t, v in zip(typed, varies)
        ]
        side = _placed(names, sheet, typed, apart)
    if (again := pd.Series(side.places).duplicated().to_numpy()).any():
        i = int(again.argmax())
        cell = ", ".join(
            f"{name}={text!r}" for name, text in zip(names, sheet.texts[typed[:, i]])
        )
        first = (
            ""
            if across
            else f", first in line {sheet.lines[(side.places == side.places[i]).argmax()]}"
        )
        remedy = f"{hint} Otherwise add" if hint else " Add"
        raise sheet.error(
            -1 if across else i,
            f"{cell} is listed twice{first}.{remedy} those counts up, or drop one.",
        )
    _check_periods(names, sheet, side, across)
    return side


def _check_periods(names: list[str], sheet: Sheet, side: Side, across: bool) -> None:
    """A word with and without a final period, never in the same cell, is likely one state typed twice."""
    shape = list(map(len, side.states))
    for v, states in enumerate(side.states):
        places = {str(state): i for i, state in enumerate(states)}
        for word in (
            word for word in places if word.isalpha() and word + "." in places
        ):
            codes = np.unravel_index(side.places, shape)[v]
            rest = side.places - codes * math.prod(shape[v + 1 :])
            if not np.isin(
                rest[dotted := codes == places[word + "."]], rest[codes == places[word]]
            ).any():
                raise sheet.error(
                    v if across else int(dotted.argmax()),
                    f"{names[v]!r} has both {word!r} and {word + '.'!r}. Spell them alike, or more differently.",
                )


def _completed(labels: np.ndarray, texts: np.ndarray) -> np.ndarray:
    """Labels as [variable, row], with the blanks that mean "as above" or "total" written out."""
    if labels.all():
        return labels
    labels = labels.copy()
    for outer in labels[:-1]:
        # Merged cells leave a run of blanks under each label. One stray blank is rather a missing label.
        runs = np.count_nonzero((outer[1:] == 0) & (outer[:-1] != 0))
        if runs > 1 and not ((outer[1:] == outer[:-1]) & (outer[1:] != 0)).any():
            outer[:] = outer[
                np.maximum.accumulate(np.where(outer != 0, np.arange(len(outer)), 0))
            ]
    totals = [place for place in np.unique(labels) if is_total(texts[place])]
    return np.where(
        labels == 0, np.where(np.isin(labels, totals), labels, 0).max(axis=0), labels
    )


def _placed(
    names: list[str], sheet: Sheet, typed: np.ndarray, apart: Sequence[Collection[str]]
) -> Side:
    levels = [_level(sheet.texts, labels, keys) for labels, keys in zip(typed, apart)]
    shape = [len(states) for states, _ in levels]
    _check_size(names, shape, sheet)
    places = (
        np.ravel_multi_index([codes for _, codes in levels], shape)
        if levels
        else np.zeros(1, int)
    )
    return Side([states for states, _ in levels], np.asarray(places))


def _level(
    texts: np.ndarray, typed: np.ndarray, apart: Collection[str]
) -> tuple[tuple[Label, ...], np.ndarray]:
    """One variable's states as first met, and each row's place among them."""
    codes, used = pd.factorize(typed)
    spelled = [(text, key(text)) for text in texts[used]]
    uses: dict[str, Counter] = defaultdict(Counter)
    for (text, k), n in zip(spelled, np.bincount(codes).tolist()):
        uses[k][tidy(text)] += n
    labels = [text if k in apart else commonest(uses[k]) for text, k in spelled]
    places, states = pd.factorize(np.array(labels, dtype=object))
    return tuple(states), places[codes]


def _check_size(variables: Sequence[str], shape: Sequence[int], sheet: Sheet) -> None:
    what = f"The table over {quoted(variables)} in {sheet.source}"
    check_cells(
        math.prod(shape),
        what,
        "Pass columns that are no variables as ignore, merge states, or split it.",
    )
