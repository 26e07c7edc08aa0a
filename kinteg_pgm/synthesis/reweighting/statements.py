"""A user's tables and statements, checked, each with its importance."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...core.errors import InputError, option, quoted
from ...knowledge.assembly import unpack, with_inner_derived
from ...knowledge.columns import column, factorize
from ...knowledge.labels import Label
from ...knowledge.sources import as_stated_table, as_table
from ...knowledge.statements import Mean, Statement, Table
from ...knowledge.statements.checks import variables_of
from ...knowledge.statements.states import Derivations
from ...knowledge.table import LabelledArray
from ...knowledge.table_set import TableSet
from ...knowledge.totals import find_totals
from ...knowledge.weights import checked_weights


class Stated(NamedTuple):
    name: Label
    statement: Statement
    of_members: bool
    is_bare: bool
    """Whether it is a table that came without a `Table` to say what it is."""
    importance: float = 1.0

    def __str__(self) -> str:
        noun = "Table" if isinstance(self.statement, Table) else "Statement"
        return f"{noun} {self.name!r}"

    @property
    def variables(self) -> tuple[Label, ...]:
        return variables_of(self.statement)

    @property
    def axes(self) -> dict[Label, tuple[Label, ...]]:
        """The states that it lists for the variables that it has figures by."""
        statement = self.statement
        if not isinstance(statement, Table | Mean):
            return {}
        table = statement.values if isinstance(statement, Table) else statement.equals
        return dict(zip(table.variables, table.states))

    @property
    def part(self) -> Mapping[Label, Any]:
        """The event that it is confined to."""
        statement = self.statement
        return (
            statement.where if isinstance(statement, Table) else statement.given
        ) or {}


def checked_statements(
    tables: Any,
    member_tables: Any,
    derived: Any,
    importance: Any,
    frames: Sequence[Any] = (),
) -> tuple[list[Stated], Derivations]:
    """In the order given, with those of the members last.

    `frames` are the records and the members, as the user gave them.
    """
    found: dict[Label, Stated] = {}
    inner: list[TableSet] = []
    beside = [*_listed(tables), *_listed(member_tables)]
    vouch = partial(_vouched_table, frames=frames, beside=beside)
    for sources, of_members in ((tables, False), (member_tables, True)):
        _, table_sets, entries = unpack(_mapped(vouch, sources), joint=False)
        inner += table_sets
        inherited = _inherited_importance(table_sets)
        for name, entry in entries.items():
            weight = inherited.get(name, 1.0)
            is_bare = isinstance(entry, LabelledArray) and not table_sets
            if isinstance(entry, LabelledArray):
                entry = Table(entry, given=(), where={}, otherwise={})
            name = f"{name} (members)" if name in found else name
            found[name] = Stated(name, entry, of_members, is_bare, weight)
    if not found:
        raise InputError("Reweighting needs at least one table.")
    stated = list(found.values())
    if importance is not None:
        weights = _checked_importance(stated, importance)
        stated = [each._replace(importance=w) for each, w in zip(stated, weights)]
    return stated, with_inner_derived(derived, inner)


def _listed(sources: Any) -> list[Any]:
    if isinstance(sources, Mapping):
        return list(sources.values())
    if isinstance(sources, list | tuple) and not isinstance(sources, LabelledArray):
        return list(sources)
    return [] if sources is None else [sources]


def _mapped(change: Callable[[Any, Label], Any], sources: Any) -> Any:
    """The sources in the form that they came in, each changed, given its name."""
    if isinstance(sources, Mapping):
        return {name: change(own, name) for name, own in sources.items()}
    if isinstance(sources, list | tuple) and not isinstance(sources, LabelledArray):
        return [change(own, None) for own in sources]
    return () if sources is None else change(sources, None)


def _vouched_table(
    source: Any, name: Label, frames: Sequence[Any], beside: Sequence[Any]
) -> Any:
    """A pandas table without its totals. No state that records have is one."""
    if not isinstance(source, pd.Series | pd.DataFrame):
        return source
    table = as_stated_table(source, name)
    sums, doubts = find_totals(table, is_quick=True)
    frames = [frame for frame in frames if isinstance(frame, pd.DataFrame)]
    for axis in sums.keys() | doubts.keys():
        variable = table.variables[axis]
        held = {
            v
            for f in frames
            if variable in f
            for v in factorize(column(f, variable))[1]
        }
        filled = np.unique(table.values.nonzero()[axis])
        if not held.issuperset(table.states[axis][place] for place in filled):
            return as_table(source, name, beside=beside)
    return table


def _inherited_importance(table_sets: list[TableSet]) -> dict[Label, float]:
    """A knowledge base's weight is the sample size that a table counts as."""
    return {
        name: float(weight / total)
        for table_set in table_sets
        if table_set.weighted
        for name, weight, total in zip(
            table_set.names, table_set.weights, table_set.totals
        )
    }


def _checked_importance(stated: list[Stated], importance: Any) -> list[float]:
    names = [each.name for each in stated]
    if isinstance(importance, pd.Series) and not isinstance(
        importance.index, pd.RangeIndex
    ):
        importance = importance.to_dict()
    if isinstance(importance, Mapping):
        unknown = [name for name in importance if name not in names]
        if unknown:
            raise InputError(
                f"{option('importance')} has {quoted(unknown)}, but the tables are "
                f"named {quoted(names, len(names))}."
            )
        importance = [importance.get(each.name, each.importance) for each in stated]
    try:
        return checked_weights(names, importance).tolist()
    except InputError as error:
        raise InputError(f"In {option('importance')}: {error}") from None
