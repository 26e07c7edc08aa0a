"""The entries of a TOML file, with their keys and types checked."""

import datetime
import difflib
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ....core.errors import InputError, quoted
from ...files import as_path, read_text

_LONGEST_VALUE = 60  # characters, in a message of one line


class _Type(NamedTuple):
    fits: Callable[[Any], bool]
    wanted: str
    """What to write instead of a value that does not fit."""


def _is(*kinds: type) -> Callable[[Any], bool]:
    return lambda value: type(value) in kinds


def _list_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: type(value) is list and all(map(fits, value))


def _dict_of(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: type(value) is dict and all(map(fits, value.values()))


def _some(fits: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: fits(value) or _list_of(fits)(value)


_is_label = _is(str, int, float, bool, datetime.date)
_is_number = _is(int, float)

_TEXT = _Type(_is(str), "text in quotes")
_TEXTS = _Type(_some(_is(str)), "text in quotes, or a list of such")
_LABELS = _Type(_some(_is_label), 'a label, or a list such as ["a", "b"]')
_NUMBER = _Type(_is_number, "a number, without quotes")
_EVENT = _Type(_dict_of(_LABELS.fits), 'states by variable, as in { age = "old" }')
_FIGURE = _Type(_is(int, float, str), "a number, or the name of a column in file")
_BLOCKS = _Type(
    _list_of(_is(dict)), "each entry under a [[heading]] in double brackets"
)

_OF_ANY_FILE = {
    "rename": _Type(_dict_of(_is(str)), 'names by old name, as in { gender = "sex" }'),
    "ignore": _TEXTS,
    "decimal": _Type(lambda mark: mark in (".", ","), '"." or ","'),
    "encoding": _TEXT,
    "header": _Type(_some(_is(int)), "a line's number, or a list of them"),
}
_LAYOUT = {
    "across": _TEXTS,
    "down": _TEXTS,
    "lines": _Type(_list_of(_is(int)), "the first and the last line, as in [5, 20]"),
    "drop": _EVENT,
    "keep": _EVENT,
    "zero": _LABELS,
    "missing": _LABELS,
}
_OF_COUNTS = {
    **_LAYOUT,
    "count": _TEXTS,
    "columns": _Type(
        _dict_of(lambda heads: _LABELS.fits(heads) or _dict_of(_is_label)(heads)),
        'columns by variable, as in { size = "size_*" }',
    ),
}
_FILE = {"file": _TEXT, "sheet": _TEXT, **_OF_ANY_FILE}

TABLE_OPTIONS = {
    "given": _Type(_TEXTS.fits, "a variable or a list of them; states go in where"),
    "where": _EVENT,
    "otherwise": _Type(
        lambda value: _is_label(value) or _dict_of(_is_label)(value),
        'a label, or labels by variable, as in { job = "none" }',
    ),
    "total": _Type(
        lambda value: value is True or _FIGURE.fits(value),
        "a number, a file of the rows' totals, or true for the table's own totals",
    ),
    "rounded": _NUMBER,
    "noise": _NUMBER,
    "exact": _Type(_is(bool), "true or false, without quotes"),
}
SETTINGS = {
    "prior": _TEXTS,
    "prior_weight": _NUMBER,
    "zeros": _TEXT,
    "tol": _NUMBER,
    "solver": _TEXT,
}
_KEYS = {
    "tables": {
        "name": _TEXT,
        **_FILE,
        **_OF_COUNTS,
        "weight": _NUMBER,
        **TABLE_OPTIONS,
    },
    "records": {
        "name": _TEXT,
        **_FILE,
        "scopes": _Type(
            lambda value: type(value) is int or _list_of(_list_of(_is(str)))(value),
            'an order such as 2, or lists of columns, as in [["age", "sex"]]',
        ),
        "missing": _LABELS,
        "row_weights": _Type(_is(str), "the name of a column"),
        "smoothing": _NUMBER,
    },
    "probabilities": {
        "name": _TEXT,
        "event": _EVENT,
        "given": _EVENT,
        "equals": _NUMBER,
        "between": _Type(_list_of(_is_number), "two numbers, as in [0.2, 0.3]"),
        "n": _NUMBER,
    },
    "means": {
        "name": _TEXT,
        "variable": _TEXT,
        "equals": _FIGURE,
        "values": _Type(_dict_of(_is_number), 'numbers by label, as in { "3+" = 3.5 }'),
        "given": _EVENT,
        "standard_error": _FIGURE,
        **_FILE,
        **_LAYOUT,
    },
    "derived": {
        "source": _TEXT,
        "states": _Type(
            _EVENT.fits,
            'the source\'s states by new label, as in { young = ["0-15", "16-24"] }',
        ),
        **_FILE,
    },
}
_REQUIRED = {
    "tables": ["file"],
    "records": ["file"],
    "probabilities": ["event"],
    "means": ["variable"],
    "derived": ["source"],
}
_TOP_KEYS = {
    **dict.fromkeys(_KEYS, _BLOCKS),
    "derived": _Type(_dict_of(_is(dict)), "each variable under [derived.NAME]"),
    "state_names": _Type(
        _dict_of(_list_of(_is_label)), 'lists by variable, as in { sex = ["F", "M"] }'
    ),
    **SETTINGS,
    **_OF_ANY_FILE,
    **_OF_COUNTS,
}


@dataclass(frozen=True, eq=False)
class Entry:
    """One block of a TOML file, its top level, or a table file that stands alone."""

    kind: str
    keys: dict[str, Any]
    place: str = ""
    """Where it is, for messages."""
    folder: Path = field(default_factory=Path)
    top: Entry | None = None

    def path(self, text: str) -> Path:
        return self.folder / as_path(text)

    def variables(self) -> list[str]:
        """Those that its keys name."""
        keys = ("given", "where", "event", "source", "variable")
        values = [self.keys[name] for name in keys if name in self.keys]
        return [v for own in values for v in ([own] if type(own) is str else own)]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")


def is_toml(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def listed(value: Any) -> list[Any]:
    """A value that may be one thing, or a list."""
    return value if isinstance(value, list) else [value]


def read_entries(path: Path) -> list[Entry]:
    """The top level, of the kind "top", and then every block."""
    try:
        document = tomllib.loads(read_text(path, remedy="Save it as UTF-8 text."))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, and "
            "write paths with / or in single quotes."
        ) from None
    top = Entry("top", document, str(path), path.parent)
    _check_keys(top, _TOP_KEYS)
    entries = [top]
    for kind in filter(_KEYS.__contains__, document):
        for heading, keys, implied in _blocks(kind, document[kind]):
            entry = Entry(kind, keys, f"{path}, {heading}", path.parent, top)
            _check_keys(entry, _KEYS[kind])
            _check_together(entry)
            keys.update(implied)
            entries.append(entry)
    return entries


def _blocks(kind: str, blocks: Any) -> list[tuple[str, dict, dict]]:
    """Each block's heading, its keys, and the keys that its heading implies."""
    if kind == "derived":
        return [(f"[derived.{n}]", keys, {"name": n}) for n, keys in blocks.items()]
    found: list[tuple[str, dict, dict]] = []
    for number, keys in enumerate(blocks, 1):
        name = keys.get("name", keys.get("file"))
        heading = f"[[{kind}]] {number}" + (f" ({name})" if name else "")
        found.append((heading, keys, {}))
    return found


def _check_keys(entry: Entry, types: Mapping[str, _Type]) -> None:
    for name, value in entry.keys.items():
        if name not in types:
            raise entry.error(f"there is no key {name!r}. {_key_remedy(name, types)}")
        if not types[name].fits(value):
            shown = repr(value)[:_LONGEST_VALUE]
            raise entry.error(f"{name} is {shown}; give {types[name].wanted}.")


def _key_remedy(name: str, types: Mapping[str, _Type]) -> str:
    if name in _TOP_KEYS:
        return "It belongs at the top of the file, above the first heading."
    close = difflib.get_close_matches(name.lower(), types, 1)
    if close:
        return f"Did you mean {close[0]!r}?"
    return f"Use one of {quoted(types, len(types))}."


def _check_together(entry: Entry) -> None:
    """Refuse a key that is lacking, or that would have no effect."""
    keys = entry.keys
    for name in _REQUIRED[entry.kind]:
        if name not in keys:
            wanted = _KEYS[entry.kind][name].wanted
            raise entry.error(f"{name} is missing; give {wanted}.")
    if entry.kind == "derived" and ("file" in keys) == ("states" in keys):
        raise entry.error("give either states or file, and not both.")
    if entry.kind == "means" and "file" not in keys and "equals" not in keys:
        raise entry.error("give the mean as equals, or a file of means as file.")
    if "weight" in keys and keys.get("exact"):
        raise entry.error("an exact table has no weight. Leave one of them out.")
    if "file" not in keys:
        for name, value in keys.items():
            is_column = name in ("equals", "standard_error") and type(value) is str
            if is_column or name in (*_FILE, *_LAYOUT):
                raise entry.error(
                    f"{name} is {value!r}, which is about a file. Give that as file."
                )
