"""The records and their members, and each variable's value for them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import InputError, is_among, option, quoted
from ...core.runtime import on_threads
from ...knowledge.columns import as_pandas, column, factorize, threads_for
from ...knowledge.labels import Label, sort_key
from ...knowledge.row_weights import checked_row_weights
from ...knowledge.statements.states import Derivations

Array = np.ndarray

_SMALL_INTEGER = 127  # those from 0 up to this are their own codes, and fit any type


class Coded(NamedTuple):
    """A variable's code for each of some things, which is -1 where it is missing."""

    codes: Array
    labels: Sequence[Label]
    """Some may be unused."""

    def take(self, places: Array | slice) -> Coded:
        return Coded(self.codes[places], self.labels)

    def lookup(self, codes: Mapping[Label, int]) -> Array:
        """Another code for each of its own, or -1. The last is for a missing value."""
        return np.array([*(codes.get(label, -1) for label in self.labels), -1])

    def recoded(self, codes: Mapping[Label, int]) -> Array:
        """Each thing's code among other ones, or -1."""
        return self.lookup(codes)[self.codes]

    def spelled_as(self, labels: Collection[Label]) -> Coded:
        """With the label "2" for the number 2, as a table from a file has it."""
        texts = [label for label in labels if isinstance(label, str)]
        if not texts:
            return self
        numbers = pd.to_numeric(pd.Series(texts, dtype=object), errors="coerce")
        is_clear = numbers.notna() & ~numbers.duplicated(keep=False)
        spellings = dict(compress(zip(numbers, texts), is_clear))
        own = [v if v in labels else spellings.get(v, v) for v in self.labels]
        return Coded(self.codes, own)

    def used(self) -> list[Label]:
        counts = np.bincount(self.codes + 1, minlength=len(self.labels) + 1)
        return [self.labels[code] for code in np.flatnonzero(counts[1:]).tolist()]

    def in_order(self) -> Coded:
        """With only the labels in use, sorted."""
        labels = sorted(self.used(), key=sort_key)
        return Coded(self.recoded(codes_of(labels)), labels)

    def derived(self, name: Label, source: Label, mapping: Mapping) -> Coded:
        """The variable `name`, where this is its source."""
        spelled = self.spelled_as(mapping)
        lacking = [label for label in spelled.used() if label not in mapping]
        if lacking:
            raise InputError(
                f"derived has no {name!r} for {source}={quoted(lacking)}. Add a label "
                "for each state."
            )
        codes = codes_of(mapping.values())
        of_states = {state: codes[label] for state, label in mapping.items()}
        return Coded(spelled.recoded(of_states), list(codes))


def codes_of(labels: Iterable[Label]) -> dict[Label, int]:
    return {label: code for code, label in enumerate(dict.fromkeys(labels))}


class Units:
    """The rows that count in a frame of records or of members."""

    def __init__(
        self, noun: str, frame: pd.DataFrame, is_kept: Array, derivations: Derivations
    ) -> None:
        self.noun = noun
        self.frame = frame.copy(deep=False)  # later edits of the user's do not show
        self.kept = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
        self.count = int(np.count_nonzero(is_kept))
        self.derivations = derivations
        self._coded: dict[Label, Coded] = {}

    def lineage(self, name: Label) -> list[Label]:
        """A variable, its source, the source of that, and so on."""
        names = [name]
        while names[-1] in self.derivations:
            names.append(self.derivations[names[-1]][0])
        return names

    def has(self, name: Label) -> bool:
        """Whether a variable is a column, or derives from one."""
        return any(own in self.frame.columns for own in self.lineage(name))

    def encode(self, names: Iterable[Label]) -> None:
        """Do the work of `coded` for several variables side by side."""
        columns = {name for name in names if name in self.frame.columns}
        on_threads(self.coded, list(columns), threads_for(self.frame))

    def coded(self, name: Label) -> Coded:
        if name not in self._coded:
            if name in self.frame.columns or not self.has(name):
                found = _encoded(column(self.frame, name)).take(self.kept)
            else:
                source, mapping = self.derivations[name]
                found = self.coded(source).derived(name, source, mapping)
            self._coded[name] = found
        return self._coded[name]

    def numbers(self, name: Label) -> Array | None:
        """A column's values, if it is one of numbers."""
        if name not in self.frame.columns:
            return None
        values = column(self.frame, name)
        if values.dtype.kind not in "iufb":
            return None
        return values.to_numpy(float, na_value=np.nan)[self.kept]

    def describe(self, mask: Array) -> str:
        """The first of some units, for a message."""
        (label,) = self.frame.index[self.kept][[mask.argmax()]].tolist()
        return f"the {self.noun} in the row {label!r}"


class Members(Units):
    """Members have their own columns, and those of their records."""

    def __init__(
        self,
        frame: pd.DataFrame,
        records: Records,
        on: Label,
        derivations: Derivations,
    ) -> None:
        frame = _checked_frame("members", frame)
        self.records = records
        owners = _owners(records.frame, frame, on)
        places = np.full(len(records.frame), -1)
        places[records.kept] = np.arange(records.count)
        owners = places[owners]
        super().__init__("member", frame, owners >= 0, derivations)
        self.owners = owners[self.kept]
        if not self.count:
            raise InputError("There is no member of a record with a weight. Give some.")

    def coded(self, name: Label) -> Coded:
        if self.has(name):
            return super().coded(name)
        return self.records.coded(name).take(self.owners)

    def numbers(self, name: Label) -> Array | None:
        if self.has(name):
            return super().numbers(name)
        numbers = self.records.numbers(name)
        return None if numbers is None else numbers[self.owners]


class Records(Units):
    """Those with an old weight above 0."""

    def __init__(self, frame: Any, weight: Any, derivations: Derivations) -> None:
        frame = _checked_frame("records", frame)
        old = checked_row_weights(frame, weight, "weight")
        old = np.ones(len(frame)) if old is None else old
        if not old.any():
            raise InputError(
                "There is no record with a weight above 0. Give some records, or "
                f"another {option('weight')}."
            )
        super().__init__("record", frame, old > 0, derivations)
        self.old = old[self.kept] if weight is None else old[self.kept].copy()


def _encoded(values: pd.Series) -> Coded:
    if isinstance(values.dtype, np.dtype) and values.dtype.kind == "i":
        numbers = values.to_numpy()
        largest = int(numbers.view(f"u{numbers.itemsize}").max(initial=0))
        if largest < _SMALL_INTEGER:
            return Coded(numbers, list(range(largest + 1)))
    return Coded(*factorize(values))


def _checked_frame(name: str, frame: Any) -> pd.DataFrame:
    frame = as_pandas(frame)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"{name} is a {type(frame).__name__}; give a pandas DataFrame with a row "
            "for each."
        )
    return frame


def _owners(records: pd.DataFrame, members: pd.DataFrame, on: Label) -> Array:
    """Each member's place among the records."""
    if on is None:
        raise InputError(
            f"Members need {option('on')}, the column that links them to the records."
        )
    ids = _ids(records, on, "records")
    if ids.hasnans or not ids.is_unique:
        (odd,) = ids[ids.isna() | ids.duplicated()][:1].tolist()
        raise InputError(
            f"The records have {on}={odd!r}, which does not tell one from the others. "
            "Give each record an id of its own."
        )
    own = _ids(members, on, "members")
    owners = ids.get_indexer(own)
    if (owners < 0).any():
        raise InputError(
            f"The members have {on}={quoted(own[owners < 0].unique().tolist())}, which "
            f"no record has; theirs are {quoted(ids[:3].tolist())} and so on. Correct "
            "the ids, or drop those members."
        )
    return owners


def _ids(frame: pd.DataFrame, on: Label, what: str) -> pd.Index:
    if is_among(on, frame.columns):
        return pd.Index(column(frame, on))
    if is_among(on, frame.index.names):
        return frame.index.get_level_values(on)
    raise InputError(
        f"{option('on')} is {on!r}, but the {what} have only the columns "
        f"{quoted(frame.columns)}. Name one that both records and members have."
    )
