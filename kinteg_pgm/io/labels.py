"""Labels as JSON, with their types. Text, whole numbers, booleans and None stand for themselves."""

import datetime
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError

# A tag, its type, the JSON value, and the way back.
_KINDS: list[tuple[str, type, Callable[[Any], Any], Callable[[Any], Any]]] = [
    ("float", float, repr, float),
    (
        "tuple",
        tuple,
        lambda x: list(map(to_json, x)),
        lambda x: tuple(map(from_json, x)),
    ),
    (
        "frozenset",
        frozenset,
        lambda x: sorted(map(to_json, x), key=str),
        lambda x: frozenset(map(from_json, x)),
    ),
    ("bytes", bytes, bytes.hex, bytes.fromhex),
    ("decimal", Decimal, str, Decimal),
    (
        "fraction",
        Fraction,
        lambda x: list(x.as_integer_ratio()),
        lambda x: Fraction(*map(int, x)),
    ),
    ("date", datetime.date, str, datetime.date.fromisoformat),
    ("time", datetime.time, str, datetime.time.fromisoformat),
    ("datetime", datetime.datetime, str, datetime.datetime.fromisoformat),
    ("timestamp", pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    ("timedelta", pd.Timedelta, pd.Timedelta.isoformat, pd.Timedelta),
    (
        "period",
        pd.Period,
        lambda x: [x.ordinal, x.freqstr],
        lambda x: pd.Period(ordinal=x[0], freq=x[1]),
    ),
    (
        "interval",
        pd.Interval,
        lambda x: [to_json(x.left), to_json(x.right), x.closed],
        lambda x: pd.Interval(from_json(x[0]), from_json(x[1]), x[2]),
    ),
]
_WRITERS = {kind: (tag, write) for tag, kind, write, _ in _KINDS}
_READERS = {tag: read for tag, _, _, read in _KINDS}


def to_json(label: Any) -> Any:
    if label is None or type(label) in (str, int, bool):
        return label
    if isinstance(label, np.bool_ | np.integer | np.floating | np.str_):
        return {"numpy": [label.dtype.str, to_json(label.item())]}
    if type(label) not in _WRITERS:
        raise InputError(
            f"The label {label!r} is a {type(label).__name__}, which cannot be saved. Use text for it."
        )
    tag, write = _WRITERS[type(label)]
    return {tag: write(label)}


def from_json(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    return (
        np.dtype(content[0]).type(from_json(content[1]))
        if tag == "numpy"
        else _READERS[tag](content)
    )
