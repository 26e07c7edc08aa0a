"""Checked tables, from whatever form a user holds them in."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_cells, quoted
from .domain import Domain, Label, factorize
from .table import LabelledArray
from .totals import without_totals


def as_tables(sources: Any, joint: bool = False) -> list[LabelledArray]:
    """Checked tables from one table, a list, or a dict by name. With `joint`, none may be conditional."""
    if isinstance(sources, LabelledArray | pd.Series | pd.DataFrame) or hasattr(
        sources, "cardinality"
    ):
        sources = [sources]
    if isinstance(sources, Mapping):
        return [as_table(source, name, joint) for name, source in sources.items()]
    if isinstance(sources, str | bytes) or not hasattr(sources, "__iter__"):
        raise InputError(
            f"Expected a list or dict of tables, not {sources!r}. For files, use read_tables."
        )
    tables = [as_table(source, None, joint) for source in sources]
    return [
        t._replace(name=name)
        for t, name in zip(tables, default_names([t.variables for t in tables]))
    ]


def default_names(scopes: Sequence[Sequence[Label]]) -> list[Label]:
    """Tables are named after their variables, and their place where that is not enough."""
    names = [_name(None, variables) for variables in scopes]
    uses = Counter(names)
    return [name if uses[name] == 1 else f"{name} #{i}" for i, name in enumerate(names)]


def as_table(source: Any, name: Label = None, joint: bool = False) -> LabelledArray:
    """A checked table from a DiscreteFactor, a Series with a named index, or a crosstab."""
    if isinstance(source, LabelledArray):
        table = source if name is None else source._replace(name=name)
    elif isinstance(source, pd.Series | pd.DataFrame):
        table = without_totals(_from_pandas(source, name))
    elif hasattr(source, "cardinality") and hasattr(source, "state_names"):
        variables = tuple(source.variables)
        states = tuple([tuple(source.state_names[v]) for v in variables])
        table = LabelledArray(
            _name(name, variables),
            variables,
            states,
            np.asarray(source.values, dtype=np.float64),
        )
    else:
        raise InputError(
            f"{'A table' if name is None else f'Table {name!r}'} is a {type(source).__name__}. Give a "
            "DiscreteFactor, a Series with a named index, or a crosstab DataFrame with named axes."
        )
    _check(table)
    if joint and hasattr(source, "get_evidence") and len(table.variables) > 1:
        raise InputError(
            f"{table} is conditional: a TabularCPD with parents. Give the joint table, or use "
            "KnowledgeBase.from_pgmpy on the whole network."
        )
    if joint:
        _check_joint(table)
    return table


def common_domain(
    tables: Sequence[LabelledArray],
    state_names: Mapping[Label, Sequence[Label]] | None = None,
) -> Domain:
    """The variables of all the tables, which must agree on each one's states unless those are declared."""
    declared = checked_states(state_names)
    first: dict[Label, tuple[LabelledArray, tuple[Label, ...]]] = {}
    for table in tables:
        for name, states in zip(table.variables, table.states):
            other, known = first.setdefault(name, (table, states))
            if name in declared:
                if extra := [state for state in states if state not in declared[name]]:
                    raise InputError(
                        f"{table} has {quoted(extra)} for {name!r}, which state_names lacks "
                        f"({quoted(declared[name])}). Add it there, or correct the table."
                    )
            elif known != states and (odd := set(known) ^ set(states)):
                raise InputError(
                    f"Tables {other.name!r} and {table.name!r} list different states for {name!r}: only one has "
                    f"{quoted(s for s in (*known, *states) if s in odd)}. Correct the labels, or declare all "
                    "states in state_names, so that an absent state counts zero."
                )
    if unknown := [name for name in declared if name not in first]:
        raise InputError(
            f"state_names has {quoted(unknown)}, but the tables' variables are {quoted(first, 40)}."
        )
    return Domain(
        {name: tuple(declared.get(name, states)) for name, (_, states) in first.items()}
    )


def _check_joint(table: LabelledArray) -> None:
    """Refuse a table of conditional probabilities or percentages, which would pass for a joint one."""
    values = table.values
    if values.ndim < 2 or values.sum() < 1.9 or values.max() > 100:
        return
    axes = range(values.ndim)
    splits = [(a,) for a in axes] + [
        tuple(b for b in axes if b != a) for a in axes if values.ndim > 2
    ]
    for summed in splits:
        sums = [total for total in values.sum(axis=summed).ravel().tolist() if total]
        for whole in (1, 100):
            near = (
                len(sums) > 1
                and min(sums) >= 0.975 * whole
                and max(sums) <= 1.025 * whole
            )
            if near and _rounds_to(
                whole, sums, values, math.prod(values.shape[a] for a in summed)
            ):
                over = quoted(table.variables[a] for a in summed)
                raise InputError(
                    f"{table} looks conditional: summed over {over} it always gives {whole}. Give the joint table "
                    "(multiply by the size of each group). If these are joint counts, divide them by their total "
                    "and pass weights."
                )


def _rounds_to(whole: int, sums: list[float], values: np.ndarray, cells: int) -> bool:
    """Whether rounding each of `cells` values to the digits shown explains how far the sums are off."""
    off = np.abs(np.array(sums) - whole)
    digits = next(
        (
            d
            for d in range(7)
            if np.allclose(values, values.round(d), rtol=0, atol=1e-9)
        ),
        6,
    )
    if (
        digits == 0 and off.min() > 0 and len(sums) < 3
    ):  # counts that merely lie near 100
        return False
    return bool(off.max() <= (cells - 1) / 2 * 10.0**-digits + 1e-6 * whole)


def _name(name: Label, variables: Sequence[Label]) -> Label:
    return " x ".join(map(str, variables)) if name is None else name


def checked_states(declared: Any) -> dict[Label, dict[Label, None]]:
    if declared is not None and not isinstance(declared, Mapping):
        raise InputError(
            f"state_names is {declared!r}; give a dict such as {{variable: [states]}}."
        )
    for name, states in (declared or {}).items():
        if (
            isinstance(states, str)
            or not hasattr(states, "__len__")
            or len(set(states)) < len(states)
        ):
            raise InputError(
                f"state_names has {states!r} for {name!r}; give a list with each state once."
            )
    return {name: dict.fromkeys(states) for name, states in (declared or {}).items()}


def _from_pandas(source: pd.Series | pd.DataFrame, name: Label) -> LabelledArray:
    variables = tuple(v for axis in source.axes for v in axis.names)
    name = _name(name, variables)
    if None in variables:
        raise InputError(
            f"Table {name!r} has an axis without a name. Name every level of a Series' index, or of a crosstab's "
            "index and columns. For long form use df.set_index(variables)[count]; for records, from_data."
        )
    try:
        numbers = source.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Table {name!r} holds a value that is no number ({error})."
        ) from None
    levels = [[_level(axis, i) for i in range(axis.nlevels)] for axis in source.axes]
    states = tuple(tuple(labels) for axis in levels for _, labels in axis)
    shape = tuple(map(len, states))
    check_cells(
        math.prod(shape),
        f"Table {name!r}",
        "Split it into smaller tables, or merge states.",
    )
    table = LabelledArray(name, variables, states, np.zeros(shape))
    for variable, (codes, _) in zip(
        variables, (level for axis in levels for level in axis)
    ):
        if codes.size and codes.min() < 0:
            raise InputError(
                f"{table} has a missing label for {variable!r}. Name that state, or drop its rows."
            )
    if numbers.size:
        places = [
            np.ravel_multi_index([c for c, _ in axis], [len(s) for _, s in axis])
            for axis in levels
        ]
        cells = (
            places[0]
            if len(places) == 1
            else places[0][:, None] * math.prod(shape[len(levels[0]) :]) + places[1]
        )
        if (uses := np.bincount(cells.ravel())).max() > 1:
            repeated = table.cell(np.unravel_index(uses.argmax(), shape))
            raise InputError(
                f"{table} lists the cell {repeated} more than once. Add those counts up, or drop one."
            )
        table.values.ravel()[cells] = numbers
    return table


def _level(axis: pd.Index, i: int) -> tuple[np.ndarray, list[Label]]:
    if isinstance(axis, pd.MultiIndex):
        codes, labels = axis.codes[i], axis.levels[i].tolist()
        if (
            codes.size
            and codes.min() >= 0
            and np.count_nonzero(np.bincount(codes)) == len(labels)
        ):
            return codes, labels  # saves building the level's values
    return factorize(axis.get_level_values(i))


def _check(table: LabelledArray) -> None:
    values = table.values
    if not table.variables or len(set(table.variables)) < len(table.variables):
        raise InputError(
            f"{table} has the variables [{quoted(table.variables)}]; it needs some, and each once."
        )
    for name, states, card in zip(table.variables, table.states, values.shape):
        if not len(set(states)) == len(states) == card:
            raise InputError(
                f"{table} has the states {quoted(states)} for {name!r}; it needs {card} distinct ones."
            )
    least, most = (values.min(), values.max()) if values.size else (0, 0)
    if not (least >= 0 and most < np.inf):
        index = np.argwhere(~(np.isfinite(values) & (values >= 0)))[0]
        raise InputError(
            f"{table} has {values[tuple(index)]} in the cell {table.cell(index)}. "
            "Every cell must be a finite number of at least 0."
        )
    if not most:
        raise InputError(
            f"{table} is zero in every cell, so it says nothing. Correct it, or leave it out."
        )
