"""Labels as JSON, with their types.

Text, whole numbers, booleans and None stand for themselves. Any other label is
`{tag: content}`.
"""

import datetime
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError


class _Codec(NamedTuple):
    tag: str
    kind: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


_CODECS = [
    _Codec("float", float, repr, float),
    _Codec("bytes", bytes, bytes.hex, bytes.fromhex),
    _Codec("decimal", Decimal, str, Decimal),
    _Codec("date", datetime.date, str, datetime.date.fromisoformat),
    _Codec("time", datetime.time, str, datetime.time.fromisoformat),
    _Codec("datetime", datetime.datetime, str, datetime.datetime.fromisoformat),
    _Codec("timestamp", pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    _Codec("timedelta", pd.Timedelta, pd.Timedelta.isoformat, pd.Timedelta),
    _Codec(
        "tuple",
        tuple,
        encode=lambda label: list(map(to_json, label)),
        decode=lambda items: tuple(map(from_json, items)),
    ),
    _Codec(
        "frozenset",
        frozenset,
        encode=lambda label: sorted(map(to_json, label), key=str),
        decode=lambda items: frozenset(map(from_json, items)),
    ),
    _Codec(
        "fraction",
        Fraction,
        encode=lambda label: list(label.as_integer_ratio()),
        decode=lambda ratio: Fraction(*map(int, ratio)),
    ),
    _Codec(
        "period",
        pd.Period,
        encode=lambda label: [label.ordinal, label.freqstr],
        decode=lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    ),
    _Codec(
        "interval",
        pd.Interval,
        encode=lambda label: [to_json(label.left), to_json(label.right), label.closed],
        decode=lambda parts: pd.Interval(
            from_json(parts[0]), from_json(parts[1]), closed=parts[2]
        ),
    ),
]
_BY_TYPE = {codec.kind: codec for codec in _CODECS}
_BY_TAG = {codec.tag: codec for codec in _CODECS}


def to_json(label: Any) -> Any:
    """A value that `json` can write, from which `from_json` restores the label."""
    if label is None or type(label) in (str, int, bool):
        return label
    if isinstance(label, np.bool_ | np.integer | np.floating | np.str_):
        return {"numpy": [label.dtype.str, to_json(label.item())]}
    codec = _BY_TYPE.get(type(label))
    if codec is None:
        raise InputError(
            f"The label {label!r} is a {type(label).__name__}, which cannot be saved. "
            "Use text for it."
        )
    return {codec.tag: codec.encode(label)}


def from_json(value: Any) -> Any:
    """The label that `to_json` encoded."""
    if not isinstance(value, dict):
        return value
    [(tag, content)] = value.items()
    if tag == "numpy":
        scalar_type = np.dtype(content[0]).type
        return scalar_type(from_json(content[1]))
    return _BY_TAG[tag].decode(content)
