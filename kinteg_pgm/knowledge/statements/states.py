"""The variables of a set of statements, and the states of each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, option, quoted
from ..domain import MOST_CHOICES, Domain, Label
from ..sources import checked_states, common_states
from ..table import LabelledArray
from .checks import Everywhere, variables_of
from .kinds import Mean, Statement, Table

Entry = LabelledArray | Statement
Derivations = dict[Label, tuple[Label, dict[Label, Label]]]
"""Each derived variable's source, and its label for each of the source's."""


def checked_derived(derived: Any) -> Derivations:
    """A user's `derived`, with each variable after the one that it derives from."""
    if not isinstance(derived, Mapping | None):
        raise InputError(f"derived is {derived!r}; give {{new variable: Series}}.")
    found = {
        name: _derivation(name, series) for name, series in (derived or {}).items()
    }
    ordered: Derivations = {}
    while len(ordered) < len(found):
        waiting = [name for name in found if name not in ordered]
        ready = [name for name in waiting if found[name][0] not in waiting]
        if not ready:
            raise InputError(
                f"The derived variables {quoted(waiting)} derive from each other. One "
                "must derive from an ordinary variable."
            )
        ordered |= {name: found[name] for name in ready}
    return ordered


def with_otherwise_settled(
    entries: Mapping[Label, Entry], derived: Derivations
) -> dict:
    """Each variable that is described only within a part must have a state outside."""
    parts: dict[Label, set] = defaultdict(set)  # where each variable is described
    for entry in entries.values():
        where = getattr(entry, "where", None) or {}
        part = frozenset((name, frozenset(labels)) for name, labels in where.items())
        for name in _variables(entry):
            parts[name].add(frozenset() if name in where else part)
    for name, (source, _) in derived.items():
        parts[name].add(frozenset())
        parts[source].add(frozenset())
    settled = dict(entries)
    for name, entry in entries.items():
        if isinstance(entry, Table) and isinstance(entry.otherwise, Everywhere):
            needed = {v: s for v, s in entry.otherwise.items() if len(parts[v]) == 1}
            settled[name] = replace(entry, otherwise=needed or _listed(entry, entries))
    covered = {v for entry in settled.values() for v in getattr(entry, "otherwise", ())}
    for entry in settled.values():
        if isinstance(entry, Table) and entry.where:
            _check_described(entry, parts, covered)
    return settled


def domain_of(
    entries: Mapping[Label, Entry], state_names: Any, derived: Derivations
) -> Domain:
    """Tables of the whole population list all states. Other statements may list some."""
    declared = checked_states(state_names)
    full = [
        table for name, entry in entries.items() for table in _full_lists(name, entry)
    ]
    states = common_states(full, declared)
    partial: dict[Label, dict[Label, None]] = defaultdict(dict)
    for entry in entries.values():
        for name, labels in _partial_lists(entry):
            partial[name] |= dict.fromkeys(labels)
    named = dict.fromkeys(v for entry in entries.values() for v in _variables(entry))
    for name, (source, _) in derived.items():
        named |= dict.fromkeys([name, source])
    unknown = [name for name in declared if name not in named]
    if unknown:
        raise InputError(
            f"{option('state_names')} has {quoted(unknown)}, but the tables' "
            f"variables are {quoted(named, MOST_CHOICES)}."
        )
    states |= {name: tuple(labels) for name, labels in declared.items()}
    for source, mapping in derived.values():
        if source not in derived:
            states.setdefault(source, tuple(mapping))
    ordinary = {}
    for name in named:
        if name not in derived:
            ordinary[name] = states.get(name) or tuple(partial[name])
            _check_known(name, ordinary[name], entries)
    domain = Domain(ordinary, derived=_on_ordinary(derived, ordinary, states))
    for name in states.keys() & derived.keys() - declared.keys():
        _check_derived_listed(name, states[name], domain, full)
    return domain


def _variables(entry: Entry) -> tuple[Label, ...]:
    return entry.variables if isinstance(entry, LabelledArray) else variables_of(entry)


def _derivation(name: Label, series: Any) -> tuple[Label, dict[Label, Label]]:
    index = getattr(series, "index", None)
    if not isinstance(series, pd.Series) or index.nlevels > 1 or index.name is None:  # type: ignore[union-attr]
        raise InputError(
            f"derived needs a Series for {name!r}, whose index is named after the one "
            "variable that it derives from, as from pd.Series(...).rename_axis('age')."
        )
    source = series.index.name
    mapping: dict[Label, Label] = {}
    for state, label, missing in zip(
        series.index.tolist(), series.tolist(), series.isna()
    ):
        if missing or mapping.setdefault(state, label) != label:
            raise InputError(
                f"derived gives {name!r} {'no' if missing else 'more than one'} label "
                f"for {source}={state!r}. Give each state exactly one."
            )
    return source, mapping


def _on_ordinary(
    derived: Derivations, ordinary: Mapping[Label, Sequence], listed: Mapping
) -> Derivations:
    """Each derived variable as a function of an ordinary one, in the order to show."""
    found: Derivations = {}
    for name, (source, mapping) in derived.items():
        if source in found:
            base, steps = found[source]
        else:
            base, steps = source, {state: state for state in ordinary[source]}
        lacking = [
            state for state in dict.fromkeys(steps.values()) if state not in mapping
        ]
        if lacking:
            raise InputError(
                f"derived has no {name!r} for {source}={quoted(lacking)}. Add a label "
                "for each state."
            )
        found[name] = (base, {state: mapping[step] for state, step in steps.items()})
    return found


def _check_derived_listed(
    name: Label, listed: Sequence[Label], domain: Domain, tables: list[LabelledArray]
) -> None:
    labels = domain.derived[name].labels
    odd = set(listed) ^ set(labels)
    if odd:
        table = next(table for table in tables if name in table.variables)
        raise InputError(
            f"{table} and derived list different states for {name!r}: only one has "
            f"{quoted(s for s in (*listed, *labels) if s in odd)}. Correct the labels, or "
            f"declare all states in {option('state_names')}, so that an absent state "
            "counts zero."
        )


def _full_lists(name: Label, entry: Entry) -> Iterator[LabelledArray]:
    """Stand-ins for the axes that must list all states of their variables."""
    if isinstance(entry, LabelledArray):
        yield entry
    elif isinstance(entry, Table) and not entry.where:
        table = entry.values
        axes = [
            pair
            for pair in zip(table.variables, table.states)
            if pair[0] not in entry.given
        ]
        variables, states = zip(*axes)
        yield LabelledArray(name, variables, states, np.empty(0))


def _partial_lists(entry: Entry) -> Iterator[tuple[Label, Sequence[Label]]]:
    if isinstance(entry, Table):
        yield from zip(entry.values.variables, entry.values.states)
        yield from ((name, [label]) for name, label in entry.otherwise.items())
    elif isinstance(entry, Mean):
        yield from zip(entry.equals.variables, entry.equals.states)
        yield entry.variable, list(entry.values or ())


def _check_known(name: Label, states: Sequence, entries: Mapping[Label, Entry]) -> None:
    if not states:
        first = next(key for key, entry in entries.items() if name in _variables(entry))
        raise InputError(
            f"Statement {first!r} has the variable {name!r}, whose states no table "
            f"lists. Correct its name, or list them in {option('state_names')}."
        )


def _listed(table: Table, entries: Mapping[Label, Entry]) -> dict[Label, Label]:
    """Where no variable needs a lone label, it is for those that have it as a state."""
    states: dict[Label, set] = defaultdict(set)
    for name, entry in entries.items():
        for full in _full_lists(name, entry):
            for variable, labels in zip(full.variables, full.states):
                states[variable].update(labels)
    chosen = {v: label for v, label in table.otherwise.items() if label in states[v]}
    return chosen or dict(table.otherwise)


def _check_described(table: Table, parts: Mapping[Label, set], covered: set) -> None:
    for name in table.values.variables:
        is_own = name not in table.given and name not in (table.where or ())
        if is_own and len(parts[name]) == 1 and name not in covered:
            raise InputError(
                f"{table.values} counts only a part of the population, and nothing "
                f"describes {name!r} outside that part. Give its state there, such as "
                'otherwise="none".'
            )
