"""The files that entries name, as they spell their variables and states."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ....core.errors import InputError, quoted
from ....knowledge.labels import Label
from ....knowledge.table import LabelledArray
from ..cells import Reading, Stated, tabulate
from ..grid import Sheet, read_sheets
from ..layout import find_forms, has_figures
from ..options import Options, check_used, checked_options, matcher
from ..records import Columns
from ..spelling import key, renamed
from .entries import Entry, listed

States = Mapping[Label, Iterable[Label]]


@dataclass
class Item:
    """One table or statement, with what was read for it."""

    entry: Entry
    name: Label
    tables: dict[str, LabelledArray] = field(default_factory=dict)
    """By the option of the statement that each is for."""
    columns: dict[Label, pd.Categorical] = field(default_factory=dict)
    row_weights: np.ndarray | None = None
    bands: list[LabelledArray] = field(default_factory=list)
    """The subtotals that a table's file has, by state."""
    margin_of: Label = None
    """The table with unknown cells of which this one holds published totals."""

    def listings(self) -> Iterator[LabelledArray]:
        """Its tables, and a stand-in that lists the states in its columns."""
        yield from self.tables.values()
        yield from self.bands
        if self.columns:
            states = tuple(tuple(each.categories) for each in self.columns.values())
            yield LabelledArray(self.name, tuple(self.columns), states, np.empty(0))


@dataclass
class Met:
    """What files have, to which the options must refer."""

    files: list[Path] = field(default_factory=list)
    tables: set[Label] = field(default_factory=set)
    heads: set[str] = field(default_factory=set)
    states: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By variable, before any is renamed or dropped."""
    aliases: set[str] = field(default_factory=set)
    unpaired: set[str] = field(default_factory=set)
    """The keys of the variables that some file has under no second name."""

    def add(self, other: Met) -> None:
        self.files += other.files
        self.tables |= other.tables
        self.heads |= other.heads
        self.aliases |= other.aliases
        self.unpaired |= other.unpaired
        for variable, states in other.states.items():
            self.states[variable] |= states

    def check(self, own: Options, full: Options, place: str = "") -> None:
        """Refuse those of the `own` options that fit no file."""

        def check(name: str, names: Iterable[Label], present: Iterable[Label]) -> None:
            check_used(place + full.spelled(name), names, present)

        for name, by_table in own.by_table.items():
            for table in by_table.keys() - self.tables:
                raise InputError(
                    f"{full.spelled(name)} names the table {table!r}, but the tables "
                    f"are {quoted(sorted(self.tables, key=str))}."
                )
        variables = [*self.states, *full.rename.values()]
        check("rename", own.rename, self.states)
        check("count", own.count, self.heads)
        check("columns", (h for hs in own.columns.values() for h in hs), self.heads)
        check("keep", own.keep, variables)
        check("drop", own.drop, variables)
        for name, labels in own.drop.items():
            same = (v for v in self.states if key(name) in full.names_of(v))
            present = set().union(*map(self.states.__getitem__, same))
            check("drop", filter(None, labels), present)


class Reader:
    """Reads entries, and remembers what it met."""

    def __init__(self, options: Options, declared: States) -> None:
        self._options = options
        self._declared = declared
        self.met = Met()

    def options_of(self, entry: Entry | None) -> Options:
        if entry is None:
            return self._options
        options = self.options_of(entry.top).updated(entry.keys)
        return replace(options, is_toml=entry.kind == "top" or bool(entry.top))

    def items(self, entries: Sequence[Entry]) -> list[Item]:
        """A code beside its label is kept if another table goes by that code."""
        items = self._items(entries)
        shared = self.met.unpaired.union(map(key, self._declared))
        shared.update(key(v) for entry in entries for v in entry.variables())
        if shared.isdisjoint(self.met.aliases):
            return items
        self._options = replace(self._options, shared=frozenset(shared))
        self.met = Met()
        return self._items(entries)

    def _items(self, entries: Sequence[Entry]) -> list[Item]:
        """A file is named by its stem, unless another file has the same."""
        files = [entry.keys["file"] for entry in entries if _is_named_by_file(entry)]
        stems = Counter(Path(file).stem for file in files)
        items = []
        for entry in entries:
            name = entry.keys.get("name")
            if _is_named_by_file(entry):
                file = Path(entry.keys["file"])
                name = file.stem if stems[file.stem] == 1 else str(file)
            items += self._read(entry, name, is_alone=len(entries) == 1)
        return items

    def _read(self, entry: Entry, name: Label, is_alone: bool) -> list[Item]:
        """An entry's own options must apply to its own files."""
        if "file" not in entry.keys:
            return [Item(entry, name)]
        own = Reader(self._options.of_table(name, is_alone), self._declared)
        if entry.kind == "tables":
            items = list(own._tables(entry, name))
        else:
            read = {"records": own._records, "means": own._means}
            items = [read.get(entry.kind, own._crosswalk)(entry, name)]
        own.met.tables.add(name)
        own.check_used(entry)
        self.met.add(own.met)
        return items

    def check_used(self, entry: Entry) -> None:
        if "prior" not in entry.keys:  # which may be the only file with such a name
            own = checked_options().updated(entry.keys)
            self.met.check(own, self.options_of(entry), f"{entry.place}: ")

    def _tables(self, entry: Entry, name: Label) -> Iterator[Item]:
        options = self.options_of(entry)
        stated = _stated(entry.keys, options)
        sheets = self._sheets(entry)
        if len(sheets) > 1:  # the others hold notes
            sheets = list(filter(has_figures, sheets)) or sheets
        for sheet in sheets:
            own = name if len(sheets) == 1 else f"{name}:{sheet.tab}"
            self.met.tables.add(own)
            try:
                of_sheet = options.of_table(own, is_alone=len(sheets) == 1)
                readings = self._readings(own, sheet, of_sheet, stated)
            except InputError as error:
                if len(sheets) == 1:
                    raise
                ignore = options.adding("ignore", [str(sheet.tab)])
                raise InputError(f"{error} To skip the sheet, pass {ignore}.") from None
            for reading in readings:
                yield from self._with_totals(entry, reading, options)

    def _with_totals(
        self, entry: Entry, reading: Reading, options: Options
    ) -> Iterator[Item]:
        name = reading.table.name
        totals = {"total": reading.total} if reading.total else {}
        if isinstance(entry.keys.get("total"), str):
            [sheet, *_] = self._sheets_in(entry.path(entry.keys["total"]), options)
            layout = replace(options, header=(), lines=(), columns={})
            totals["total"] = self._figures(name, sheet, layout)
        yield Item(entry, name, {"values": reading.table} | totals, bands=reading.bands)
        for table in reading.margins if "otherwise" not in entry.keys else ():
            own = f"{name}: totals by {', '.join(map(str, table.variables))}"
            tables = {"values": table._replace(name=own)}
            tables |= totals if np.isnan(table.values).any() else {}
            yield Item(entry, own, tables, margin_of=name)

    def _means(self, entry: Entry, name: Label) -> Item:
        keys = entry.keys
        if not isinstance(keys.get("equals", ""), str):
            raise entry.error(
                "with file, equals names a column. Leave one of them out."
            )
        columns = {"equals": keys.get("equals", "mean")}
        if isinstance(keys.get("standard_error"), str):
            columns["standard_error"] = keys["standard_error"]
        options = self.options_of(entry)
        sheet = self._sheet(entry)
        tables = {}
        for figure, column in columns.items():
            others = tuple(other for other in columns.values() if other != column)
            own = replace(options, count=(column,), ignore=options.ignore + others)
            tables[figure] = self._figures(name, sheet, own)
            if figure in keys:
                check_used(f"{entry.place}: {figure}", [column], self.met.heads)
        return Item(entry, name, tables)

    def _records(self, entry: Entry, name: Label) -> Item:
        keys = entry.keys
        columns = self._columns(entry)
        columns.check_no_total()
        if isinstance(keys.get("scopes"), list):
            wanted = [columns.find(v) for scope in keys["scopes"] for v in scope]
        else:
            wanted = columns.variables()
        item = Item(entry, name)
        if "row_weights" in keys:
            column = columns.find(keys["row_weights"])
            item.row_weights = columns.numbers(column)
            for row in np.flatnonzero(~(item.row_weights >= 0)).tolist():
                raise columns.cells(column).error(
                    row,
                    "the weight is no number of at least 0. Mend or delete its row.",
                )
            wanted = [c for c in wanted if c != column]
        missing = set(map(key, listed(keys["missing"]))) if "missing" in keys else None
        for column in dict.fromkeys(wanted):
            item.columns[columns.names[column]] = columns.labels(column, missing)
        return item

    def _crosswalk(self, entry: Entry, name: Label) -> Item:
        columns = self._columns(entry)
        item = Item(entry, name)
        for variable in (entry.keys["source"], name):
            column = columns.find(variable)
            labels = columns.labels(column, missing=())
            if labels.isna().any():
                raise columns.cells(column).error(
                    int(labels.isna().argmax()),
                    f"the label for {variable!r} is empty. Write it in.",
                )
            item.columns[columns.names[column]] = labels
        if len(item.columns) < 2:
            raise entry.error("its source is itself. Give it a name of its own.")
        return item

    def _columns(self, entry: Entry) -> Columns:
        columns = Columns(self._sheet(entry), self.options_of(entry))
        for name in columns.typed_names:
            self.met.states.setdefault(name, set())
        self.met.unpaired.update(map(key, columns.names))
        return columns

    def _figures(self, name: Label, sheet: Sheet, options: Options) -> LabelledArray:
        """Numbers that are no counts, such as means."""
        stated = Stated(is_rough=True, negative=True, are_figures=True)
        return self._readings(name, sheet, options, stated)[0].table

    def _readings(
        self, name: Label, sheet: Sheet, options: Options, stated: Stated
    ) -> list[Reading]:
        declared = _declared_keys(self._declared, options.rename)
        readings = []
        for form in find_forms(sheet, options, declared):
            own = f"{name}:{form.across[0].name}" if form.is_one_of_several else name
            self.met.heads.update(form.header.texts[form.header.cells.ravel()])
            self.met.aliases.update(form.aliases)
            for level in form.down + form.across:
                self.met.states[level.name].update(level.used)
                self.met.unpaired |= options.names_of(level.name) - form.aliases
            table, total, margins, bands = tabulate(
                own, form, options, declared, stated
            )
            readings.append(
                Reading(
                    renamed(table, options.rename),
                    total and renamed(total, options.rename),
                    [renamed(each, options.rename) for each in margins],
                    [renamed(each, options.rename) for each in bands],
                )
            )
        return readings

    def _sheet(self, entry: Entry) -> Sheet:
        sheets = self._sheets(entry)
        if len(sheets) != 1:
            tabs = quoted(sheet.tab for sheet in sheets)
            raise entry.error(f"the file has the sheets [{tabs}]. Name one as sheet.")
        return sheets[0]

    def _sheets(self, entry: Entry) -> list[Sheet]:
        sheets = self._sheets_in(entry.path(entry.keys["file"]), self.options_of(entry))
        tab = entry.keys.get("sheet")
        if tab is None:
            return sheets
        chosen = [each for each in sheets if each.tab and key(each.tab) == key(tab)]
        if not chosen:
            tabs = quoted(sheet.tab for sheet in sheets if sheet.tab)
            raise entry.error(
                f"sheet is {tab!r}, but the file shows the sheets [{tabs}]. Correct it."
            )
        return chosen

    def _sheets_in(self, path: Path, options: Options) -> list[Sheet]:
        self.met.files.append(path)
        is_ignored = matcher(options.ignore)
        sheets = [
            s for s in read_sheets(path, options) if not (s.tab and is_ignored(s.tab))
        ]
        if not sheets:
            raise InputError(f"{path} has only sheets that are ignored. Leave it out.")
        return sheets


def _is_named_by_file(entry: Entry) -> bool:
    return entry.kind in ("tables", "records") and "name" not in entry.keys


def _stated(keys: Mapping[str, Any], options: Options) -> Stated:
    given = set(map(key, listed(keys.get("given", []))))
    given |= {key(old) for old, new in options.rename.items() if key(new) in given}
    has_total = keys.get("total", True) is not True
    return Stated(
        given=given,
        has_total=has_total,
        is_rough=bool(given or keys.keys() & {"total", "rounded", "noise"}),
        negative="noise" in keys,
    )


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
