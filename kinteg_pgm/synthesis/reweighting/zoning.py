"""Which of the tables' variables are zones."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...core.errors import InputError, check_labels, option, quoted
from ...knowledge.labels import MOST_CHOICES, Label, sort_key
from .records import Members, Records, Units, codes_of
from .statements import Stated

_TELLING_LETTERS = 3  # as "age" in "age_group"; fewer are in many a name by chance
_COLUMNS_WORTH_BLOCKS = 200  # with fewer, one dense Newton step is as quick
_MOST_BLOCK_CELLS = 50_000_000  # of curvature, among the columns that blocks share


def lacking(
    stated: Sequence[Stated], records: Records, members: Members | None
) -> set[Label]:
    """The variables that are zones because no column has them."""
    columns = [*records.frame.columns, *(members.frame.columns if members else ())]
    spellings = {str(name).strip().casefold(): name for name in columns}
    found = set()
    for each in stated:
        for name in each.variables:
            is_of_members = members is not None and members.has(name)
            if records.has(name) or (is_of_members and each.of_members):
                continue
            if is_of_members:
                raise InputError(
                    f"{each} has {name!r}, which only the members have. List it in "
                    f"{option('member_tables')}."
                )
            like = spellings.get(str(name).strip().casefold())
            if like is not None:
                raise InputError(
                    f"{each} has the variable {name!r}, and there is a column "
                    f"{like!r}. Spell them alike or, if it is a zone, rename it."
                )
            found.add(name)
    return found


def check_meant(
    roots: set[Label],
    named: list[Label],
    stated: Sequence[Stated],
    records: Records,
    members: Members | None,
) -> None:
    """A misnamed variable would become a zone, and its table would control nothing."""
    if not roots:
        return
    scopes = [{records.lineage(v)[-1] for v in each.variables} for each in stated]
    everywhere = set.intersection(*scopes) if len(scopes) > 1 else set()
    unnamed = roots - everywhere - {records.lineage(name)[-1] for name in named}
    unused = {
        name: units
        for units in filter(None, (records, members))
        for name in units.frame.columns
        if not any(name in scope for scope in scopes)
    }
    for root in sorted(unnamed, key=sort_key):
        own = [i for i, scope in enumerate(scopes) if root in scope]
        table = stated[own[0]]
        beside = set().union(*(scopes[i] for i in own))
        remedy = f"If it is a zone of its own, pass {option('zones', str(root))}."
        if beside <= roots | everywhere:  # it adds nothing to the other tables
            states = set(table.axes.get(root, ()))
            like = [
                n for n, units in unused.items() if _is_like(root, states, n, units)
            ]
            is_alone = beside == {root} and bool(unused)
            if like or is_alone or len(roots) > 1:
                raise InputError(
                    f"{table} has the variable {root!r}, which is no column. Name it "
                    f"as one of {quoted(like or unused, MOST_CHOICES)}. {remedy}"
                )
        if apart := roots - beside:
            raise InputError(
                f"{table} is by {root!r} and others are by "
                f"{quoted(sorted(apart, key=sort_key))}, and no table or column links "
                f"them. Spell them alike, or state in derived how they nest. {remedy}"
            )


def _is_like(variable: Label, states: set[Label], name: Label, units: Units) -> bool:
    """Whether a column has much the same name as a variable, or the same states."""
    short, long = sorted((str(each).casefold() for each in (variable, name)), key=len)
    if len(short) >= _TELLING_LETTERS and short in long:
        return True
    return bool(states) and set(units.coded(name).spelled_as(states).used()) == states


def shared_by_all(
    stated: Sequence[Stated], records: Records, members: Members | None
) -> list[Label]:
    """The columns by which all of several tables break down their other variables."""

    def is_in(each: Stated, name: Label) -> bool:
        return any(name in records.lineage(own) for own in each.axes)

    shared = {
        name
        for name in {name for each in stated for name in each.axes}
        if records.has(name)
        and all(is_in(each, name) for each in stated)
        and _is_of_records(name, records, members)
    }
    subjects = {
        frozenset(v for v in each.variables if shared.isdisjoint(records.lineage(v)))
        for each in stated
    }
    return sorted(shared, key=sort_key) if len(subjects - {frozenset()}) > 1 else []


def checked_zones(zones: Any, records: Records, roots: set[Label]) -> list[Label]:
    """The variables that the user named as zones. The records lack the `roots`."""
    names = check_labels(option("zones"), zones)
    unknown = [
        name
        for name in names
        if not records.has(name) and records.lineage(name)[-1] not in roots
    ]
    if unknown:
        raise InputError(
            f"{option('zones')} has {quoted(unknown)}, but the records have only "
            f"{quoted(records.frame.columns, MOST_CHOICES)}. Name a column, or a "
            "variable of the tables."
        )
    return sorted(names, key=sort_key)


def worth_splitting(
    stated: Sequence[Stated], records: Records, zones: list[Label]
) -> list[Label]:
    """The column, if any, with so many states that they are best solved apart."""
    cards: dict[Label, int] = {}
    columns: Counter = Counter()
    width = 0
    for each in stated:
        axes = {v: len(states) for v, states in each.axes.items() if v not in zones}
        cards |= axes
        width += math.prod(axes.values())
        columns.update(dict.fromkeys(axes, math.prod(axes.values())))
    of_members = {v for each in stated if each.of_members for v in each.variables}
    names = [name for name in columns if name not in of_members]
    if not names:
        return []
    best = max(names, key=lambda name: (columns[name], cards[name], sort_key(name)))
    left = width - columns[best] + columns[best] // cards[best]
    is_worth = width - left >= _COLUMNS_WORTH_BLOCKS
    is_affordable = cards[best] * left**2 <= _MOST_BLOCK_CELLS
    is_known = is_worth and records.coded(best).codes.min() >= 0
    return [best] if is_known and is_affordable else []


def _is_of_records(name: Label, records: Records, members: Members | None) -> bool:
    """Whether the members, if they have such a variable too, have their record's."""
    if not members or not members.has(name):
        return True
    own = records.coded(name)
    codes = members.coded(name).recoded(codes_of(own.labels))
    return bool((codes == own.codes[members.owners]).all())
