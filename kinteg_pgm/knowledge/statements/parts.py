"""Tables of a part of the population, and their variables' states outside it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...core.errors import InputError, keyword
from ..domain import Label
from ..table import LabelledArray
from .checks import Everywhere, Labels
from .kinds import Probability, Table
from .states import Derivations, Entry, full_lists

Part = dict[Label, set[Label]]
"""The states that some ordinary variables have in it. Empty for everyone."""


def with_otherwise_settled(
    entries: Mapping[Label, Entry], derived: Derivations
) -> dict[Label, Entry]:
    """Each variable that is described only within a part must have a state outside."""
    settled = dict(entries)
    tables = {
        name: entry
        for name, entry in entries.items()
        if isinstance(entry, Table) and entry.where
    }
    if not tables:
        return settled
    described = _described_parts(entries, derived)
    needs = {name: _confined(tables[name], described, derived) for name in tables}
    for name, table in tables.items():
        if isinstance(table.otherwise, Everywhere):
            chosen = needs[name] or _listing_it(table.otherwise, entries)
            otherwise = {variable: table.otherwise[variable] for variable in chosen}
            settled[name] = tables[name] = replace(table, otherwise=otherwise)
    covered = {
        _source(variable, derived)
        for table in tables.values()
        for variable in table.otherwise
    }
    for name, table in tables.items():
        for variable in needs[name]:
            if _source(variable, derived) not in covered:
                raise _undescribed(table, variable)
    return settled


def _described_parts(
    entries: Mapping[Label, Entry], derived: Derivations
) -> dict[Label, list[Part]]:
    """For each ordinary variable, the parts in which something describes it."""
    described = defaultdict(list)
    for entry in entries.values():
        variables, event = _subject(entry)
        part = _part(event, derived)
        for variable in variables:
            described[_source(variable, derived)].append(part)
    return described


def _subject(entry: Entry) -> tuple[Sequence[Label], Mapping | None]:
    """What an entry describes, and among whom. It says nothing of its conditions."""
    if isinstance(entry, LabelledArray):
        return entry.variables, None
    if isinstance(entry, Table):
        return [v for v in entry.values.variables if v not in entry.given], entry.where
    if isinstance(entry, Probability):
        return list(entry.event), entry.given
    return [entry.variable], entry.given


def _confined(
    table: Table, described: Mapping[Label, list[Part]], derived: Derivations
) -> list[Label]:
    """The table's variables that nothing describes outside its part."""
    part = _part(table.where, derived)
    confined = []
    for variable in _subject(table)[0]:
        source = _source(variable, derived)
        if source not in part and all(_within(p, part) for p in described[source]):
            confined.append(variable)
    return confined


def _part(event: Mapping | None, derived: Derivations) -> Part:
    part: Part = {}
    for name, labels in (event or {}).items():
        states = set(labels) if isinstance(labels, Labels) else {labels, *labels}
        while name in derived:
            name, mapping = derived[name]
            states = {state for state, label in mapping.items() if label in states}
        part[name] = part.get(name, states) & states
    return part


def _within(inner: Part, outer: Part) -> bool:
    return all(name in inner and inner[name] <= outer[name] for name in outer)


def _source(name: Label, derived: Derivations) -> Label:
    while name in derived:
        name = derived[name][0]
    return name


def _listing_it(otherwise: Everywhere, entries: Mapping[Label, Entry]) -> list[Label]:
    """Where no variable needs a lone label, it is for those that have it as a state."""

    def listing() -> Iterator[Label]:
        for _, variable, states in full_lists(entries):
            if variable in otherwise and otherwise[variable] in states:
                yield variable

    found = set(listing())
    return [variable for variable in otherwise if variable in found or not found]


def _undescribed(table: Table, variable: Label) -> InputError:
    return InputError(
        f"{table.values} counts only a part of the population, and nothing describes "
        f"{variable!r} outside that part. Give its state there, such as "
        f"{keyword('otherwise', 'none')}."
    )
