"""Tables tallied from records, in a pandas or Dask DataFrame."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from itertools import combinations, pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, TooLargeError, quoted
from ..core.layout import Layout
from ..core.runtime import on_threads
from .domain import Domain, Label, column, factorize, sort_key, threads_for

Array = np.ndarray

MAX_TABLES = 2_000_000  # each costs some Python objects, and so about a kilobyte
_ROWS_PER_TASK = 250_000  # fewer take less time than handing them to a thread
_CELLS_OF_ALL_TASKS = 20_000_000  # 160 MB, as each task has counts of its own
_MOST_TASKS = 32  # fixed, so that no sum depends on the number of cores


def tally(
    records: Any, scopes: int | Iterable[Sequence[Label]], smoothing: float
) -> tuple[Domain, list[tuple[Label, ...]], list[Array]]:
    """The domain, each table's variables, and its counts in the engines' order."""
    if not isinstance(records, pd.DataFrame) and not hasattr(records, "to_delayed"):
        raise InputError(
            f"Expected a DataFrame of records, not a {type(records).__name__}."
        )
    if not isinstance(smoothing, Real) or not 0 <= float(smoothing) < math.inf:
        raise InputError(
            f"smoothing is {smoothing!r}; give a number of extra records, at least 0."
        )
    if isinstance(scopes, Integral):
        variables = _all_scopes(list(records.columns), int(scopes))
    else:
        variables = _listed_scopes(scopes)
    domain = _domain(records, variables)
    numbered = [tuple(sorted(domain.numbers_of(scope))) for scope in variables]
    layout = Layout(domain.cards, numbered)
    by_partition = _each_partition(partial(_count_records, domain, layout), records)
    counts = reduce(np.add, by_partition)
    totals = layout.per_table(counts[: layout.size])
    if totals.min() == 0:
        raise InputError(
            f"No record has all of {quoted(variables[totals.argmin()])}. "
            "List the scopes that can be tallied."
        )
    return domain, variables, layout.split(smoothed(layout, counts, float(smoothing)))


def count(layout: Layout, columns: Any, weights: Array | None = None) -> Array:
    """The counts of all tables, and after them those of each variable alone."""
    counted = layout.extended(layout.singles().scopes)
    rows = columns.shape[1]
    tasks = min(
        1 + rows // _ROWS_PER_TASK, 1 + _CELLS_OF_ALL_TASKS // counted.size, _MOST_TASKS
    )
    bounds = np.linspace(0, rows, tasks + 1).astype(int)
    parts = [slice(start, stop) for start, stop in pairwise(bounds)]

    def count_part(part: slice) -> Array:
        part_weights = None if weights is None else weights[part]
        return counted.tally(columns[:, part], part_weights)

    return reduce(np.add, on_threads(count_part, parts))


def smoothed(layout: Layout, counts: Array, smoothing: float) -> Array:
    """The tables of `count`, plus records spread as the one-way margins' product."""
    tables = counts[: layout.size]
    if not smoothing:
        return tables
    margins = layout.singles().normalised(counts[layout.size :])
    cells, states = layout.states_of_cells()
    independent = np.ones(layout.size)
    np.multiply.at(independent, cells, margins[states])
    return tables + smoothing * independent


def _count_records(domain: Domain, layout: Layout, records: pd.DataFrame) -> Array:
    return count(layout, domain.encode(records, range(len(domain.names))))


def _all_scopes(columns: list[Label], order: int) -> list[tuple[Label, ...]]:
    if not 1 <= order <= len(columns):
        raise InputError(
            f"scopes is {order}; give an order from 1 to the number of columns, "
            f"{len(columns)}."
        )
    tables = math.comb(len(columns), order)
    if tables > MAX_TABLES:
        raise TooLargeError(
            f"All sets of {order} among {len(columns)} columns are {tables:,} tables, "
            f"and the limit is {MAX_TABLES:,}. Lower the order, or list the scopes."
        )
    return list(combinations(columns, order))


def _listed_scopes(scopes: Any) -> list[tuple[Label, ...]]:
    """A user's list, in which one name stands for a table of that column alone."""
    if _is_collection(scopes):
        scopes = list(scopes)
    if not isinstance(scopes, list) or not scopes:
        raise InputError(
            f"scopes is {scopes!r}; give an order such as 2, or a list of tuples of "
            "columns."
        )
    listed = [tuple(scope) if _is_collection(scope) else (scope,) for scope in scopes]
    for scope in listed:
        if not scope or len(set(scope)) < len(scope):
            raise InputError(
                f"The scope {scope!r} must name at least one column, and each once."
            )
    return listed


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _domain(records: Any, scopes: list[tuple[Label, ...]]) -> Domain:
    """The columns that the scopes use, in the records' order, with their states."""
    used = dict.fromkeys(name for scope in scopes for name in scope)
    names = [name for name in records.columns if name in used]
    names += [name for name in used if name not in records.columns]  # `column` refuses
    by_partition = _each_partition(partial(_states, names), records)
    by_column = zip(*by_partition)
    domain = Domain({name: _merged(lists) for name, lists in zip(names, by_column)})
    empty = [name for name, states in domain.state_names.items() if not states]
    if empty:
        raise InputError(
            f"The data has no values for {quoted(empty)}. Leave such a column out."
        )
    return domain


def _each_partition(task: Callable[[pd.DataFrame], Any], records: Any) -> list[Any]:
    if isinstance(records, pd.DataFrame):
        return [task(records)]
    import dask

    return list(dask.compute(*map(dask.delayed(task), records.to_delayed())))


def _states(names: list[Label], records: pd.DataFrame) -> list[list[Label]]:
    columns = [column(records, name) for name in names]
    return on_threads(_states_of_column, columns, threads_for(records))


def _states_of_column(values: pd.Series) -> list[Label]:
    """Its categories, or else its sorted values."""
    _, labels = factorize(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        return labels
    return sorted(labels, key=sort_key)


def _merged(partitions: Sequence[list[Label]]) -> list[Label]:
    """One column's states in all partitions. An order that they share is kept."""
    if all(states == partitions[0] for states in partitions):
        return partitions[0]
    return sorted(set().union(*partitions), key=sort_key)
