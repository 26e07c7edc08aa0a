"""Tables from CSV, TSV and xlsx files, in long form or as crosstabs."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import cast

from ...core.errors import InputError, check_choice, quoted
from ...knowledge.base import KnowledgeBase, Weights
from ...knowledge.domain import Domain, Label
from ...knowledge.sources import as_table, checked_states
from ...knowledge.table import LabelledArray
from ..files import FilePath, as_path
from .cells import tabulate
from .forms import find_form
from .sheets import Sheet, read_sheets
from .spelling import key, renamed, respelled

__all__ = ["read_table_files", "read_tables"]

Paths = FilePath | Iterable[FilePath] | Mapping[Label, FilePath]
Names = str | Iterable[str] | None
Across = str | Mapping[Label, str] | None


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
    r"""A knowledge base from CSV, TSV and xlsx files, each in long form or a crosstab.

    Labels are text as typed, an omitted combination counts zero, and totals and row numbers are dropped.

    Parameters
    ----------
    paths
        One path, a list, or a dict by name. Tables are otherwise named after their files, and the sheets of a
        workbook that has several as ``file:sheet``.
    rename
        ``{name in a file: name to use}``, for a variable that files name differently.
    weights, state_names
        As for `KnowledgeBase`.
    count
        The name of the column of counts, or several names, for files in which it is unclear.
    across
        The variable across a crosstab whose corner does not name it as ``age\sex`` does; or a dict by table.
    ignore
        The names of columns and of sheets to skip.
    decimal
        ``"."`` or ``","``, for files in which a count such as 1.234 could be read either way.
    encoding
        That of the text files; UTF-8 by default.
    """
    declared = checked_states(state_names)
    tables = _read(
        paths, rename, declared, count, across, ignore, decimal, encoding, strict=True
    )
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
    """The tables themselves, as for a prior, with names and labels spelled as in `like`.

    The options are those of `read_tables`, and may name columns that only the files of `like` had.
    """
    known = {} if like is None else like.state_names
    tables = _read(
        paths, rename, known, count, across, ignore, decimal, encoding, strict=False
    )
    return [as_table(table) for table in tables]


def _read(
    paths: Paths,
    rename: Mapping | None,
    known: Mapping[Label, Iterable[Label]],
    count: Names,
    across: Across,
    ignore: Names,
    decimal: str | None,
    encoding: str | None,
    strict: bool,
) -> list[LabelledArray]:
    if not isinstance(rename := {} if rename is None else rename, Mapping):
        raise InputError(
            f"rename is {rename!r}; give a dict such as {{'gender': 'sex'}}."
        )
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    counts, ignored = _keys("count", count), _keys("ignore", ignore)
    declared = {key(name): set(map(key, states)) for name, states in known.items()}
    declared |= {
        key(old): declared[key(new)]
        for old, new in rename.items()
        if key(new) in declared
    }
    tables, columns = [], set()
    for name, sheet in _sheets(paths, ignored, encoding).items():
        form = find_form(
            sheet,
            counts,
            across.get(name) if isinstance(across, Mapping) else across,
            ignored,
        )
        tables.append(tabulate(name, form, decimal, declared))
        columns.update(form.header.row(0))
    if strict:  # a mistyped option would otherwise pass unnoticed
        _check_used(
            "rename",
            rename,
            {variable for table in tables for variable in table.variables},
        )
        _check_used("count", counts, columns)
    names = {key(name): name for name in (*rename.values(), *known)} | {
        name: name for name in known
    }
    return respelled(
        [renamed(table, rename) for table in tables],
        dict.fromkeys(names.values()),
        known,
    )


def _sheets(
    paths: Paths, ignored: set[str], encoding: str | None
) -> dict[Label, Sheet]:
    found: dict[Label, Sheet] = {}
    for stem, path in _named(paths):
        sheets = [
            s
            for s in read_sheets(path, encoding)
            if s.tab is None or key(s.tab) not in ignored
        ]
        for sheet in sheets:
            if (
                found.setdefault(
                    name := stem if len(sheets) == 1 else f"{stem}:{sheet.tab}", sheet
                )
                is not sheet
            ):
                raise InputError(
                    f"{path} gives a second table named {name!r}. List each file once."
                )
    return found


def _named(paths: Paths) -> list[tuple[Label, Path]]:
    if isinstance(paths, Mapping):
        return [(name, as_path(path)) for name, path in paths.items()]
    alone = isinstance(paths, str | os.PathLike) or not isinstance(paths, Iterable)
    files = [
        as_path(path) for path in cast(Iterable[FilePath], [paths] if alone else paths)
    ]
    stems = Counter(path.stem for path in files)
    return [(path.stem if stems[path.stem] == 1 else str(path), path) for path in files]


def _keys(option: str, names: Names) -> set[str]:
    if names is not None and not isinstance(names, Iterable):
        raise InputError(
            f"{option} is {names!r}; give a column's name as text, or a list of names."
        )
    return set(
        map(key, [names] if isinstance(names, str) else () if names is None else names)
    )


def _check_used(option: str, names: Iterable[Label], present: set) -> None:
    keys = set(map(key, present))
    if unused := sorted(str(name) for name in names if key(name) not in keys):
        raise InputError(
            f"{option} has {quoted(unused)}, but the files have only {quoted(sorted(present), 40)}."
        )
