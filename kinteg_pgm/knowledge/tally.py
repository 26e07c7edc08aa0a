"""Tables tallied from records, in a pandas or Dask DataFrame."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, TooLargeError, quoted
from ..core.layout import Layout
from ..core.runtime import on_threads
from .domain import Domain, Label, column, factorize, sort_key

Array = np.ndarray

MAX_TABLES = 2_000_000
_ROWS_PER_TASK = 250_000


def tally(
    records: Any, scopes: int | Iterable[Sequence[Label]], smoothing: float
) -> tuple[Domain, list[tuple[Label, ...]], list[Array]]:
    """The variables, each table's own, and each table's counts in the engines' order."""
    if not isinstance(records, pd.DataFrame) and not hasattr(records, "to_delayed"):
        raise InputError(
            f"Expected a DataFrame of records, not a {type(records).__name__}."
        )
    if not isinstance(smoothing, Real) or not 0 <= float(smoothing) < math.inf:
        raise InputError(
            f"smoothing is {smoothing!r}; give a number of extra records, at least 0."
        )
    variables = _scopes(list(records.columns), scopes)
    used = dict.fromkeys(name for scope in variables for name in scope)
    names = [
        *(name for name in records.columns if name in used),
        *(n for n in used if n not in records.columns),
    ]
    found = _each_partition(partial(_states, names), records)
    domain = Domain(
        {name: _merge([part[i] for part in found]) for i, name in enumerate(names)}
    )
    if empty := [name for name, states in domain.state_names.items() if not states]:
        raise InputError(
            f"The data has no values for {quoted(empty)}. Leave such a column out."
        )
    layout = Layout(
        domain.cards,
        [tuple(sorted([domain.index[name] for name in scope])) for scope in variables],
    )
    counts = reduce(
        np.add, _each_partition(partial(_count_records, domain, layout), records)
    )
    if (totals := layout.per_table(counts[: layout.size])).min() == 0:
        raise InputError(
            f"No record has all of {quoted(variables[totals.argmin()])}. List the scopes that can be tallied."
        )
    return domain, variables, layout.split(smoothed(layout, counts, float(smoothing)))


def count(layout: Layout, columns: Any, weights: Array | None = None) -> Array:
    """The counts of all tables, and after them those of each variable alone."""
    counted = layout.extended(layout.singles().scopes)
    # Each task has counts of its own, so large tables get few tasks.
    tasks = min(
        1 + columns.shape[1] // _ROWS_PER_TASK, 1 + 20_000_000 // counted.size, 32
    )
    bounds = np.linspace(0, columns.shape[1], tasks + 1).astype(int)

    def task(part: slice) -> Array:
        return counted.tally(
            columns[:, part], None if weights is None else weights[part]
        )

    return reduce(np.add, on_threads(task, list(map(slice, bounds, bounds[1:]))))


def smoothed(layout: Layout, counts: Array, smoothing: float) -> Array:
    """The tables of `count`, with extra records spread as the product of the one-way margins."""
    if not smoothing:
        return counts[: layout.size]
    cells, states = layout.states_of_cells()
    spread = np.ones(layout.size)
    np.multiply.at(
        spread, cells, layout.singles().normalised(counts[layout.size :])[states]
    )
    return counts[: layout.size] + smoothing * spread


def _count_records(domain: Domain, layout: Layout, records: pd.DataFrame) -> Array:
    return count(layout, domain.encode(records, range(len(domain.names))))


def _scopes(columns: list[Label], scopes: Any) -> list[tuple[Label, ...]]:
    if isinstance(scopes, Integral):
        order = int(scopes)
        if not 1 <= order <= len(columns):
            raise InputError(
                f"scopes is {order}; give an order from 1 to the number of columns, {len(columns)}."
            )
        if (count := math.comb(len(columns), order)) > MAX_TABLES:
            raise TooLargeError(
                f"All sets of {order} among {len(columns)} columns are {count:,} tables, and the limit is "
                f"{MAX_TABLES:,}. Lower the order, or list the scopes."
            )
        return list(combinations(columns, order))
    if (
        isinstance(scopes, str)
        or not isinstance(scopes, Iterable)
        or not (scopes := list(scopes))
    ):
        raise InputError(
            f"scopes is {scopes!r}; give an order such as 2, or a list of tuples of columns."
        )
    listed = [
        (s,) if isinstance(s, str) or not isinstance(s, Iterable) else tuple(s)
        for s in scopes
    ]
    for scope in listed:
        if not scope or len(set(scope)) < len(scope):
            raise InputError(
                f"The scope {scope!r} must name at least one column, and each once."
            )
    return listed


def _each_partition(task: Callable[[pd.DataFrame], Any], records: Any) -> list[Any]:
    if isinstance(records, pd.DataFrame):
        return [task(records)]
    import dask

    return list(dask.compute(*map(dask.delayed(task), records.to_delayed())))


def _states(names: list[Label], records: pd.DataFrame) -> list[list[Label]]:
    """Each column's categories, or else its sorted values."""
    columns = [column(records, name) for name in names]
    labels = on_threads(
        lambda values: factorize(values)[1],
        columns,
        -1 if len(records) > 100_000 else 1,
    )
    return [
        states
        if isinstance(values.dtype, pd.CategoricalDtype)
        else sorted(states, key=sort_key)
        for values, states in zip(columns, labels)
    ]


def _merge(partitions: list[list[Label]]) -> list[Label]:
    if all(states == partitions[0] for states in partitions):
        return partitions[0]
    return sorted(set().union(*partitions), key=sort_key)
