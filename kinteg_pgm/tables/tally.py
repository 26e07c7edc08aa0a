"""Tables tallied from records."""

import math
from collections.abc import Iterable, Sequence
from functools import partial, reduce
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, TooLargeError, listing
from ..layout import Layout
from ..runtime import on_threads
from .domain import Domain, Label, column, factorize, sort_key

MAX_TABLES = 2_000_000
_ROWS_PER_TASK = 250_000


class Tally:
    """The tables wanted from a pandas or Dask DataFrame: their variables, and how to count them."""

    def __init__(self, records: Any, scopes: int | Iterable[Sequence[Label]], smoothing: float) -> None:
        if not isinstance(records, pd.DataFrame) and not hasattr(records, "to_delayed"):
            raise InputError(f"Expected a DataFrame of records, not a {type(records).__name__}.")
        if not isinstance(smoothing, Real) or not 0 <= float(smoothing) < math.inf:
            raise InputError(f"smoothing is {smoothing!r}; give a number of extra records, at least 0.")
        self.smoothing = float(smoothing)
        self.variables = _scopes(list(records.columns), scopes)
        used = dict.fromkeys(name for scope in self.variables for name in scope)
        names = [*(name for name in records.columns if name in used), *(n for n in used if n not in records.columns)]
        found = _each_partition(partial(_states, names), records)
        self.domain = Domain({name: _merge([part[i] for part in found]) for i, name in enumerate(names)})
        if empty := [name for name, states in self.domain.state_names.items() if not states]:
            raise InputError(f"The data has no values for {listing(empty)}. Leave such a column out.")
        scoped = [tuple(sorted(self.domain.index[name] for name in scope)) for scope in self.variables]
        self.layout = Layout(self.domain.cards, scoped)
        self._counted = self.layout.extended(self.layout.singles().scopes)

    def of_records(self, records: Any) -> np.ndarray:
        """The smoothed counts of all tables, flat."""
        return self._smoothed(sum(_each_partition(lambda part: self._count(self.encode(part)), records)))

    def of_columns(self, columns: np.ndarray) -> np.ndarray:
        """The same for records that are already encoded."""
        return self._smoothed(self._count(columns))

    def encode(self, records: pd.DataFrame) -> np.ndarray:
        return self.domain.encode(records, range(len(self.domain.names)))

    def _count(self, columns: np.ndarray) -> np.ndarray:
        # Each task has counts of its own, so large tables get few tasks.
        tasks = min(1 + columns.shape[1] // _ROWS_PER_TASK, 1 + 20_000_000 // self._counted.size, 32)
        return reduce(np.add, on_threads(self._counted.tally, np.array_split(columns, tasks, axis=1)))

    def _smoothed(self, counted: Any) -> np.ndarray:
        layout, singles = self.layout, self.layout.singles()
        counts = counted[: layout.size]
        if (totals := layout.per_table(counts)).min() == 0:
            raise InputError(
                f"No record has all of {listing(self.variables[totals.argmin()])}. List the scopes that can be tallied."
            )
        if not self.smoothing:
            return counts
        margins = singles.normalised(counted[layout.size :])
        each = [singles.table(margins, v) for v in range(len(singles))]
        spread = [reduce(np.multiply.outer, [each[v] for v in scope]).ravel() for scope in layout.scopes]
        return counts + self.smoothing * np.concatenate(spread)


def _scopes(columns: list[Label], scopes: Any) -> list[tuple[Label, ...]]:
    if isinstance(scopes, Integral):
        order = int(scopes)
        if not 1 <= order <= len(columns):
            raise InputError(f"scopes is {order}; give an order from 1 to the number of columns, {len(columns)}.")
        if (count := math.comb(len(columns), order)) > MAX_TABLES:
            raise TooLargeError(
                f"All sets of {order} among {len(columns)} columns are {count:,} tables, and the limit is "
                f"{MAX_TABLES:,}. Lower the order, or list the scopes."
            )
        return list(combinations(columns, order))
    if isinstance(scopes, str) or not isinstance(scopes, Iterable) or not (scopes := list(scopes)):
        raise InputError(f"scopes is {scopes!r}; give an order such as 2, or a list of tuples of columns.")
    listed = [(s,) if isinstance(s, str) or not isinstance(s, Iterable) else tuple(s) for s in scopes]
    for scope in listed:
        if not scope or len(set(scope)) < len(scope):
            raise InputError(f"The scope {scope!r} must name at least one column, and each once.")
    return listed


def _each_partition(task: Any, records: Any) -> list[Any]:
    if isinstance(records, pd.DataFrame):
        return [task(records)]
    import dask

    return list(dask.compute(*map(dask.delayed(task), records.to_delayed())))


def _states(names: list[Label], records: pd.DataFrame) -> list[list[Label]]:
    """Each column's categories, or else its sorted values."""
    columns = [column(records, name) for name in names]
    labels = on_threads(lambda values: factorize(values)[1], columns, -1 if len(records) > 100_000 else 1)
    return [
        states if isinstance(values.dtype, pd.CategoricalDtype) else sorted(states, key=sort_key)
        for values, states in zip(columns, labels)
    ]


def _merge(partitions: list[list[Label]]) -> list[Label]:
    if all(states == partitions[0] for states in partitions):
        return partitions[0]
    return sorted(set().union(*partitions), key=sort_key)
