"""Tables from CSV, TSV and xlsx files, in long form or as crosstabs.

A file passes through four steps:

1. `sheets` reads it as a grid of text.
2. `detection` finds the table in it, and tells its names, labels and counts apart.
3. `cells` makes an array of those.
4. `spelling` gives all tables one spelling for each variable and state.
"""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from ...core.errors import InputError, check_choice, option, quoted
from ...knowledge.base import KnowledgeBase, Weights
from ...knowledge.domain import Domain, Label
from ...knowledge.sources import as_table, checked_states
from ...knowledge.table import LabelledArray
from ..files import FilePath, as_path
from .cells import tabulate
from .detection import find_form
from .sheets import Sheet, read_sheets
from .spelling import key, renamed, respelled

__all__ = ["read_table_files", "read_tables"]

Paths = FilePath | Iterable[FilePath] | Mapping[Label, FilePath]
Names = str | Iterable[str] | None
Across = str | Mapping[Label, str] | None
States = Mapping[Label, Iterable[Label]]


def read_tables(
    paths: Paths,
    rename: Mapping[str, Label] | None = None,
    *,
    weights: Weights = None,
    state_names: Mapping[Label, Sequence[Label]] | None = None,
    count: Names = None,
    across: Across = None,
    ignore: Names = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> KnowledgeBase:
    r"""Read a knowledge base from CSV, TSV and xlsx files.

    Each file, or each sheet of a workbook, is one table in long form or a crosstab.
    Labels are text as typed, an omitted combination counts zero, and totals and row
    numbers are dropped.

    Parameters
    ----------
    paths
        One path, a list, or a dict by name. Tables are otherwise named after their
        files, and the sheets of a workbook that has several as ``file:sheet``.
    rename
        ``{name in a file: name to use}``, for a variable that files name differently.
    weights
        How much each table counts, as a list or a dict by name. By default, its total.
    state_names
        ``{variable: all its states}``, where files list different ones. A state that is
        listed here keeps this spelling, and is never taken for a total.
    count
        The name of the column of counts, or several names, where it is unclear.
    across
        The variable across a crosstab whose corner does not name it as ``age\sex``
        does; or a dict of those by table.
    ignore
        The names of columns and of sheets to skip.
    decimal
        ``"."`` or ``","``, where a count such as 1.234 could be read either way.
    encoding
        That of the text files; UTF-8 by default.

    Returns
    -------
    KnowledgeBase
        The tables, in the order of the files.
    """
    declared = checked_states(state_names)
    options = _checked_options(rename, count, across, ignore, decimal, encoding)
    tables, headers = _read(paths, options, declared)

    # A mistyped option would otherwise pass unnoticed.
    variables = {name for table in tables for name in table.variables}
    _check_used("rename", options.rename, variables)
    _check_used("count", options.count_keys, headers)

    tables = _harmonise(tables, options.rename, declared)
    return KnowledgeBase({table.name: table for table in tables}, weights, state_names)


def read_table_files(
    paths: Paths,
    rename: Mapping[str, Label] | None = None,
    *,
    like: KnowledgeBase | Domain | None = None,
    count: Names = None,
    across: Across = None,
    ignore: Names = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> list[LabelledArray]:
    """Read the tables themselves, as for a prior.

    Parameters
    ----------
    paths, rename, count, across, ignore, decimal, encoding
        As for `read_tables`, but they may name columns that these files lack, so that
        one set of options serves both the tables and the prior.
    like
        Names and labels are spelled as they are here.

    Returns
    -------
    list of LabelledArray
        The tables, in the order of the files.
    """
    declared = {} if like is None else like.state_names
    options = _checked_options(rename, count, across, ignore, decimal, encoding)
    tables, _ = _read(paths, options, declared)
    return [as_table(table) for table in _harmonise(tables, options.rename, declared)]


class _Options(NamedTuple):
    """Those of `read_tables`. Names of columns are held as their keys."""

    rename: Mapping[Label, Label]
    count_keys: set[str]
    across: Across
    ignore_keys: set[str]
    decimal: str | None
    encoding: str | None

    def across_in(self, table: Label) -> str | None:
        if isinstance(self.across, Mapping):
            return self.across.get(table)
        return self.across


def _checked_options(
    rename: Mapping | None,
    count: Names,
    across: Across,
    ignore: Names,
    decimal: str | None,
    encoding: str | None,
) -> _Options:
    if rename is None:
        rename = {}
    if not isinstance(rename, Mapping):
        raise InputError(
            f"rename is {rename!r}; give a dict such as {{'gender': 'sex'}}."
        )
    if decimal is not None:
        check_choice(option("decimal"), decimal, (".", ","))
    count_keys = _keys("count", count)
    ignore_keys = _keys("ignore", ignore)
    return _Options(rename, count_keys, across, ignore_keys, decimal, encoding)


def _keys(keyword: str, names: Names) -> set[str]:
    if names is None:
        return set()
    if isinstance(names, str):
        return {key(names)}
    if not isinstance(names, Iterable):
        raise InputError(
            f"{keyword} is {names!r}; give a column's name as text, or a list of names."
        )
    return set(map(key, names))


def _read(
    paths: Paths, options: _Options, declared: States
) -> tuple[list[LabelledArray], set[str]]:
    """The tables as their files spell them, and the names in all their headers."""
    declared_keys = _declared_keys(declared, options.rename)
    tables = []
    headers: set[str] = set()
    for name, sheet in _named_sheets(paths, options).items():
        across = options.across_in(name)
        form = find_form(sheet, options.count_keys, across, options.ignore_keys)
        tables.append(tabulate(name, form, options.decimal, declared_keys))
        headers.update(form.header.row(0))
    return tables, headers


def _declared_keys(
    declared: States, rename: Mapping[Label, Label]
) -> dict[str, set[str]]:
    """The keys of the declared states, by the key of each name of their variable."""
    by_name = {key(name): set(map(key, states)) for name, states in declared.items()}
    by_old_name = {
        key(old): by_name[key(new)]
        for old, new in rename.items()
        if key(new) in by_name
    }
    return by_name | by_old_name


def _harmonise(
    tables: list[LabelledArray], rename: Mapping[Label, Label], declared: States
) -> list[LabelledArray]:
    """Rename variables, and spell names and labels as the user's options do."""
    # One spelling for each key, where a declared name wins. Declared names that share
    # a key are different variables, so all of those stay.
    by_key = {key(name): name for name in (*rename.values(), *declared)}
    names = dict.fromkeys([*by_key.values(), *declared])
    return respelled([renamed(table, rename) for table in tables], names, declared)


def _named_sheets(paths: Paths, options: _Options) -> dict[Label, Sheet]:
    """Each sheet to read, by the name of its table."""
    found: dict[Label, Sheet] = {}
    for file_name, path in _named_files(paths):
        sheets = [
            sheet
            for sheet in read_sheets(path, options.encoding)
            if sheet.tab is None or key(sheet.tab) not in options.ignore_keys
        ]
        for sheet in sheets:
            name = file_name if len(sheets) == 1 else f"{file_name}:{sheet.tab}"
            if name in found:
                raise InputError(
                    f"{path} gives a second table named {name!r}. List each file once."
                )
            found[name] = sheet
    return found


def _named_files(paths: Paths) -> list[tuple[Label, Path]]:
    """A file is named by its stem, unless another file has the same."""
    if isinstance(paths, Mapping):
        return [(name, as_path(path)) for name, path in paths.items()]
    if isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable):
        files = [as_path(cast(FilePath, paths))]
    else:
        files = [as_path(path) for path in paths]
    stems = Counter(path.stem for path in files)
    return [(path.stem if stems[path.stem] == 1 else str(path), path) for path in files]


def _check_used(keyword: str, names: Iterable[Label], present: set) -> None:
    keys = set(map(key, present))
    unused = sorted(str(name) for name in names if key(name) not in keys)
    if unused:
        raise InputError(
            f"{option(keyword)} has {quoted(unused)}, "
            f"but the files have only {quoted(sorted(present), 40)}."
        )
