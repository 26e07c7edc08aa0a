"""The options that say how to read a file, and how a message spells them."""

import csv
import io
import json
import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from numbers import Integral, Real
from typing import Any

import numpy as np
from pandas.api.types import is_hashable

from ...core.errors import InputError, check_choice, option, quoted
from ...knowledge.labels import MOST_CHOICES, Label
from .spelling import key

Names = str | Iterable[str] | None
Texts = tuple[str, ...]

BY_TABLE = ("across", "down", "header", "lines", "decimal", "encoding")
"""The options that may be a dict by table."""

_MOST_SPELLED = 500  # labels in a remedy, which must still fit a command line


@dataclass(frozen=True)
class Options:
    """Those of `read_tables`, checked."""

    rename: Mapping[Label, Label] = field(default_factory=dict)
    count: Texts = ()
    across: Texts = ()
    down: Texts = ()
    columns: Mapping[str, Mapping[str, str | None]] = field(default_factory=dict)
    """By variable, its columns' names or patterns, each with its label if given."""
    header: tuple[int, ...] = ()
    lines: tuple[int, ...] = ()
    ignore: Texts = ()
    drop: Mapping[str, Texts] = field(default_factory=dict)
    keep: Mapping[str, Texts] = field(default_factory=dict)
    zero: Texts = ()
    missing: Texts = ()
    decimal: str | None = None
    encoding: str | None = None
    is_toml: bool = False
    """Whether the table is listed in a TOML file, whose keys a message then names."""
    shared: frozenset[str] = frozenset()
    """The keys of the variables that other tables have."""
    by_table: Mapping[str, Mapping[Label, Any]] = field(default_factory=dict)
    """By option, those that were given as such a dict."""
    table: Label = None
    """The table that is being read, if there are several."""

    def of_table(self, name: Label, is_alone: bool) -> Options:
        own = {o: values[name] for o, values in self.by_table.items() if name in values}
        return replace(self, **own, table=self.table if is_alone else name)

    def updated(self, keys: Mapping[str, Any]) -> Options:
        """With those that a TOML entry has. Dicts and names to ignore add up."""
        own = checked_options(**{name: keys[name] for name in _CHECKS if name in keys})
        changes = {name: getattr(own, name) for name in _CHECKS if name in keys}
        for name in ("rename", "drop", "keep"):
            changes[name] = {**getattr(self, name), **getattr(own, name)}
        changes["ignore"] = self.ignore + own.ignore
        return replace(self, **changes)

    def names_of(self, variable: str) -> set[str]:
        """The keys of a variable's name in a file, and of its new one."""
        new = (n for old, n in self.rename.items() if key(old) == key(variable))
        return {key(variable), *map(key, new)}

    def is_wanted(self, variable: str) -> bool:
        """Whether the user, or another table, refers to a variable by this name."""
        named = (*self.down, *self.rename, *self.drop, *self.keep)
        return key(variable) in self.shared.union(map(key, named))

    def spelled(self, name: str, value: Any = None) -> str:
        """An option as this user would type it: in Python, as flags or as TOML."""
        if value is None:
            return name if self.is_toml else option(name)
        if name in BY_TABLE and self.table is not None and not self.is_toml:
            value = {**self.by_table.get(name, {}), self.table: value}
        value = _shortened(value)
        if self.is_toml:
            return f"{name} = {_literal(value, ' = ')}"
        if option(name) == name:
            return f"{name}={_literal(value, ': ')}"
        return " ".join(f"{option(name)} {_quote(w)}" for w in _words(name, value))

    def adding(self, name: str, texts: Iterable[str]) -> str:
        """A list as it was given, and with these texts."""
        return self.spelled(name, [*getattr(self, name), *texts])

    def adding_states(self, name: str, variable: str, labels: Iterable[Label]) -> str:
        """`drop` or `keep` as it was given, and with these labels."""
        given = {v: list(own) for v, own in getattr(self, name).items()}
        same = (v for v in given if key(v) in self.names_of(variable))
        own = given.setdefault(next(same, variable), [])
        own[:] = dict.fromkeys([*own, *map(str, labels)])
        return self.spelled(name, given)


def checked_options(**given: Any) -> Options:
    """None is an option that was not given."""
    checked: dict[str, Any] = {"by_table": {}}
    for name, value in given.items():
        if name not in _CHECKS:
            raise TypeError(
                f"There is no option {name!r}; choose from {quoted(_CHECKS, 20)}."
            )
        if value is None:
            continue
        check = _CHECKS[name]
        if name in BY_TABLE and isinstance(value, Mapping):
            checked["by_table"][name] = {
                t: check(name, own) for t, own in value.items() if own is not None
            }
        else:
            checked[name] = check(name, value)
    return Options(**checked)


def matching(pattern: str, text: str) -> str | None:
    """If a text fits a pattern: what its star stands for, or else the whole text."""
    if key(pattern) == key(text):
        return text
    if "*" not in pattern:
        return None
    parts = map(re.escape, pattern.strip().split("*", 2))
    match = re.fullmatch("(.*)".join(parts), text.strip(), re.IGNORECASE)
    return (match[1] or text) if match else None


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    keys = set(map(key, patterns))
    starred = [pattern for pattern in keys if "*" in pattern]
    return lambda text: key(text) in keys or any(matching(p, text) for p in starred)


def check_used(what: str, names: Iterable[Label], present: Iterable[Label]) -> None:
    """A mistyped option would otherwise pass unnoticed."""
    present = sorted(set(map(str, present)) - {""})
    unused = sorted(str(n) for n in names if not any(map(matcher([str(n)]), present)))
    if unused:
        raise InputError(
            f"{what} has {quoted(unused)}, "
            f"but the files have only {quoted(present, MOST_CHOICES)}."
        )


def as_list(value: Any) -> list:
    """The items of a collection, or else the value alone."""
    is_one = isinstance(value, str | bytes | Mapping) or not np.iterable(value)
    return [value] if is_one else list(value)


def _is_label(value: Any) -> bool:
    """A label that is a number or a date, such as a year, is text in a file."""
    return isinstance(value, str | Real | date)


def _texts(name: str, value: Any) -> Texts:
    values = as_list(value)
    if not all(map(_is_label, values)):
        raise InputError(
            f"{option(name)} has {value!r}; give a text, or a list of them."
        )
    return tuple(map(str, values))


def _lines(name: str, value: Any) -> tuple[int, ...]:
    lines = as_list(value)
    is_valid = all(isinstance(line, Integral) and int(line) > 0 for line in lines)
    if name == "lines" and not (is_valid and len(lines) == 2 and lines[0] <= lines[1]):
        wanted = "the first and the last line of counts"
    elif not is_valid:
        wanted = "a line's number, or a list of them"
    else:
        return tuple(sorted(map(int, lines)))
    raise InputError(f"{option(name)} is {value!r}; give {wanted}, counting from 1.")


def _dict(name: str, value: Any) -> Mapping:
    if not isinstance(value, Mapping):
        example = {"gender": "sex"} if name == "rename" else {"age": ["young", "old"]}
        raise InputError(f"{option(name)} is {value!r}; give a dict such as {example}.")
    return value


def _new_names(name: str, value: Any) -> Mapping[Label, Label]:
    for old, new in _dict(name, value).items():
        if new is None or not is_hashable(new):
            raise InputError(
                f"{option(name)} has {new!r} for {old!r}; give one new name for each."
            )
    return value


def _states(name: str, value: Any) -> dict[str, Texts]:
    states = {str(v): _texts(name, own) for v, own in _dict(name, value).items()}
    for variable, labels in states.items():
        if name == "keep" and not labels:
            raise InputError(
                f"{option(name)} has no state for {variable!r}; give at least one."
            )
    return states


def _columns(name: str, value: Any) -> dict[str, dict[str, str | None]]:
    return {
        str(variable): (
            {str(head): str(label) for head, label in heads.items()}
            if isinstance(heads, Mapping)
            else dict.fromkeys(_texts(name, heads))
        )
        for variable, heads in _dict(name, value).items()
    }


def _decimal(name: str, value: Any) -> str:
    check_choice(option(name), value, (".", ","))
    return value


def _encoding(name: str, value: Any) -> str:
    """Reading the file shows whether Python knows it."""
    if not isinstance(value, str):
        raise InputError(f"{option(name)} is {value!r}; give a name such as 'cp1252'.")
    return value


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(("count", "across", "down", "ignore", "zero", "missing"), _texts),
    **dict.fromkeys(("header", "lines"), _lines),
    **dict.fromkeys(("drop", "keep"), _states),
    "rename": _new_names,
    "columns": _columns,
    "decimal": _decimal,
    "encoding": _encoding,
}


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _shortened(own) for name, own in value.items()}
    if isinstance(value, list) and len(value) > _MOST_SPELLED:
        return [*value[:_MOST_SPELLED], "..."]
    return value


def _literal(value: Any, separator: str) -> str:
    """Python and TOML write text, numbers and lists as JSON does."""
    return json.dumps(value, ensure_ascii=False, separators=(", ", separator))


def _words(name: str, value: Any) -> list[str]:
    """What follows each of an option's flags."""
    if isinstance(value, dict):
        return [f"{k}={word}" for k, own in value.items() for word in _words(name, own)]
    values = list(value) if isinstance(value, list | tuple) else [value]
    if name not in ("header", "lines", "columns"):
        return values
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(values)
    return [row.getvalue()]


def _quote(word: str) -> str:
    """Double quotes serve on Windows too, unless a shell would expand the word."""
    is_plain = shlex.quote(word) == word and not word.endswith("=")
    if is_plain or re.search(r'["$`\\!]', word):
        return shlex.quote(word)
    return f'"{word}"'
