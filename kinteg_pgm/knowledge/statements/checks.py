"""Statements as users give them, checked and put in one form.

In that form tables are `LabelledArray`s, `given` variables are a tuple, and an event
has a tuple of labels for each variable.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, quoted
from ..domain import Label
from ..sources import as_stated_table, is_conditional_cpd
from ..table import LabelledArray
from .kinds import Mean, Probability, Statement, Table

_COLLECTIONS = (list, set, frozenset, range, np.ndarray, pd.Index, pd.Series)


class Labels(tuple):
    """Several labels, as opposed to one label that is a tuple."""


def checked(statement: Statement, name: Label) -> Statement:
    """A checked copy. `name` is for messages, and may be None."""
    if isinstance(statement, Table):
        return _checked_table(statement, name)
    name = default_name(statement) if name is None else name
    if isinstance(statement, Probability):
        return _checked_probability(statement, f"Statement {name!r}")
    return _checked_mean(statement, name)


def default_name(statement: Statement) -> str:
    """Such as "test | health", "P(sky=rain)" or "mean of age"."""
    if isinstance(statement, Table):
        given = statement.given
        own = [name for name in statement.values.variables if name not in given]
        conditions = [*map(str, given), *_in_words(statement.where)]
        return _with_conditions(" x ".join(map(str, own)), conditions)
    conditions = _in_words(statement.given)
    if isinstance(statement, Probability):
        return (
            f"P({_with_conditions(', '.join(_in_words(statement.event)), conditions)})"
        )
    by = getattr(statement.equals, "variables", ())
    return _with_conditions(
        f"mean of {statement.variable}", [*map(str, by), *conditions]
    )


def variables_of(statement: Statement) -> tuple[Label, ...]:
    """All that a checked statement names, each once."""
    if isinstance(statement, Table):
        names = [*statement.values.variables, *(statement.where or ())]
    elif isinstance(statement, Probability):
        names = [*statement.event, *(statement.given or ())]
    else:
        by = statement.equals.variables
        names = [statement.variable, *by, *(statement.given or ())]
    return tuple(dict.fromkeys(names))


def checked_event(event: Any, what: str) -> dict[Label, tuple[Label, ...]]:
    """`{variable: labels}`. A plain tuple stays one: it may be a label, or several."""
    if event is None:
        return {}
    if not isinstance(event, Mapping):
        raise InputError(
            f"{what} is {event!r}; give a dict such as {{variable: label or labels}}."
        )
    found = {}
    for name, labels in event.items():
        if isinstance(labels, _COLLECTIONS):
            labels = Labels(labels.tolist() if hasattr(labels, "tolist") else labels)
        elif not isinstance(labels, tuple):
            labels = Labels([labels])
        if not labels:
            raise InputError(f"{what} lists no label for {name!r}; give at least one.")
        found[name] = labels
    return found


def _checked_table(table: Table, name: Label) -> Table:
    values = as_stated_table(table.values, name)
    given = _given(table, values)
    where = checked_event(table.where, f"{values}: where")
    for option in ("rounded", "noise"):
        _check_positive(getattr(table, option), option, str(values))
    if table.noise and (table.exact or table.rounded):
        other = "exact" if table.exact else "rounded"
        raise InputError(f"{values} has both noise and {other}. Leave one out.")
    total = table.total
    if isinstance(total, pd.Series | pd.DataFrame | LabelledArray):
        total = as_stated_table(total, f"total of {values.name}")
        if set(total.variables) != set(given):
            raise InputError(
                f"{values} has totals by [{quoted(total.variables)}], and is given "
                f"[{quoted(given)}]. Index the totals by the given variables."
            )
    else:
        _check_positive(total, "total", str(values))
    _check_counts(table, values)
    otherwise = _otherwise(table, values, given, where)
    return replace(
        table, values=values, given=given, where=where, otherwise=otherwise, total=total
    )


def _given(table: Table, values: LabelledArray) -> tuple[Label, ...]:
    given = table.given
    if given is None:
        return values.variables[1:] if is_conditional_cpd(table.values) else ()
    if isinstance(given, Mapping):
        raise InputError(
            f"{values} has given={given!r}. given takes variables; for a part of the "
            "population, use where=."
        )
    several = isinstance(given, (tuple, *_COLLECTIONS))
    if not several or (isinstance(given, tuple) and given in values.variables):
        given = [given]
    unknown = [name for name in given if name not in values.variables]
    if unknown or len(set(given)) == len(values.variables):
        raise InputError(
            f"{values} is given [{quoted(given)}], and has the variables "
            f"{quoted(values.variables)}. Give some of those, and not all."
        )
    return tuple(name for name in values.variables if name in set(given))


def _check_counts(table: Table, values: LabelledArray) -> None:
    numbers = values.values
    unknown = np.isnan(numbers)
    bad = np.isinf(numbers)
    remedy = "Every cell must be finite."
    if not table.noise and (numbers < 0).any():
        bad = numbers < 0
        remedy = "If the counts have noise on them, give its size as noise=."
    elif not table.noise and table.total is None and unknown.any():
        bad = unknown
        remedy = "If that count is suppressed, give the sum of all cells as total=."
    if bad.any():
        index = tuple(np.argwhere(bad)[0])
        raise InputError(
            f"{values} has {numbers[index]} in the cell {values.cell(index)}. {remedy}"
        )
    if unknown.all() or (table.total is None and not np.nansum(np.abs(numbers))):
        raise InputError(
            f"{values} has no count above zero, so it says nothing. Correct it, or "
            "leave it out."
        )


def _otherwise(
    table: Table, values: LabelledArray, given: tuple, where: Mapping
) -> dict[Label, Label]:
    """One label serves each of the table's own variables. The rest is settled later."""
    if table.otherwise is None or (
        isinstance(table.otherwise, Mapping) and not table.otherwise
    ):
        return {}
    if not where:
        raise InputError(
            f"{values} has otherwise= but no where=. Give both or neither."
        )
    own = [name for name in values.variables if name not in given and name not in where]
    if not isinstance(table.otherwise, Mapping):
        return Everywhere.fromkeys(own, table.otherwise)
    unknown = [name for name in table.otherwise if name not in own]
    if unknown:
        raise InputError(
            f"{values} has otherwise= for {quoted(unknown)}. It can have one only for "
            f"{quoted(own)}."
        )
    return dict(table.otherwise)


class Everywhere(dict):
    """An `otherwise` of one label, for whichever variables turn out to need it."""


def _checked_probability(statement: Probability, what: str) -> Probability:
    event = checked_event(statement.event, f"{what}: the event")
    if not event:
        raise InputError(f"{what} has no event; give {{variable: label or labels}}.")
    given = checked_event(statement.given, f"{what}: given")
    if (statement.equals is None) == (statement.between is None):
        raise InputError(f"{what} needs either equals= or between=, and not both.")
    stated = statement.between
    ends = (statement.equals,) * 2 if stated is None else stated
    is_pair = hasattr(ends, "__len__") and len(ends) == 2 and all(map(_is_number, ends))
    if not (is_pair and 0 <= ends[0] <= ends[1] <= 1):  # type: ignore[operator]
        shown = (
            f"equals={statement.equals!r}" if stated is None else f"between={stated!r}"
        )
        raise InputError(
            f"{what} has {shown}; give probabilities from 0 to 1, the lesser first, and "
            "no percentages."
        )
    _check_positive(statement.n, "n", what)
    return replace(statement, event=event, given=given)


def _checked_mean(statement: Mean, name: Label) -> Mean:
    what = f"Statement {name!r}"
    equals = _figures(statement.equals, name, "equals")
    if statement.variable in equals.variables:
        raise InputError(
            f"{what} has means by {statement.variable!r} itself. Index them by other "
            "variables; numbers for its states go in values=."
        )
    error = statement.standard_error
    if error is not None:
        error = _figures(error, name, "standard_error")
        if not (error.values[~np.isnan(error.values)] > 0).all():
            raise InputError(f"{what} has a standard_error that is not above 0.")
        if error.variables and set(error.variables) != set(equals.variables):
            raise InputError(f"{what} needs its standard_error indexed as its means.")
    values = statement.values
    if values is not None:
        is_map = isinstance(values, Mapping | pd.Series)
        if not is_map or not all(_is_number(value) for _, value in values.items()):
            raise InputError(f"{what} has values={values!r}; give {{label: number}}.")
        values = {label: float(value) for label, value in values.items()}
    given = checked_event(statement.given, f"{what}: given")
    return replace(
        statement, equals=equals, values=values, given=given, standard_error=error
    )


def _figures(figures: Any, name: Label, option: str) -> LabelledArray:
    """One number, as an array without axes, or one for each group that is listed."""
    if _is_number(figures):
        return LabelledArray(name, (), (), np.array(float(figures)))
    if isinstance(figures, pd.Series | pd.DataFrame | LabelledArray):
        return as_stated_table(figures, name, unlisted=np.nan)
    raise InputError(
        f"Statement {name!r} has {option}={figures!r}; give a finite number, or a "
        "Series indexed by other variables."
    )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


def _check_positive(value: Any, option: str, what: str) -> None:
    if value is not None and (
        isinstance(value, bool) or not (_is_number(value) and value > 0)
    ):
        raise InputError(f"{what} has {option}={value!r}; give a number above 0.")


def _in_words(event: Any) -> list[str]:
    if not isinstance(event, Mapping):
        return []
    return [
        f"{name}={'/'.join(map(str, labels))}"
        for name, labels in checked_event(event, "The event").items()
    ]


def _with_conditions(text: str, conditions: list[str]) -> str:
    return f"{text} | {', '.join(conditions)}" if conditions else text
