"""Statements count sums of cells, which rounding each cell would not keep whole."""

from typing import NamedTuple

import numpy as np

from ..core.layout import Layout, Scope
from ..fitting.measurements import Measurements
from ..knowledge.table_set import TableSet
from .rounding import expected_counts

Array = np.ndarray


class Sum(NamedTuple):
    """A table whose cells are counted together, such as all zones of a tract."""

    scope: Scope
    firsts: Array
    """For each cell, the first cell of its sum, which holds the count."""
    expected: Array
    """For each such first cell the expected count, and 0 for the others."""
    is_hard: bool


def statement_targets(
    table_set: TableSet, layout: Layout, shares: Array, size: int, tol: float | None
) -> tuple[Array, list[Sum]]:
    """The shares of `layout`'s cells, and the sums that the statements count.

    A fit is only near its statements, so its `shares` are scaled to meet the hard
    ones. With `tol`, the fit is that near to all, and the soft ones are met too.
    """
    shares = shares.copy()
    slots = range(len(table_set.layout))
    found = [(table_set.layout.scopes[j], table_set.measurements_of(j)) for j in slots]
    # The hard ones go last, and so have the last word. A mean counts nobody.
    found.sort(key=lambda pair: bool(pair[1].hard.any()))
    sums = []
    for scope, own in found:
        if (own.scores != 1).any():
            continue
        is_hard = bool(own.hard.any())
        table = shares[layout.spans[layout.place[scope]]]
        if is_hard or tol is not None:
            table *= _corrections(own, table, size, tol or 0)
        _, firsts, rows = np.unique(
            own.cell_rows, return_index=True, return_inverse=True
        )
        if is_hard or len(firsts) < len(table):
            sums_of_shares = np.bincount(firsts[rows], table, len(table))
            expected = expected_counts(sums_of_shares, size)
            sums.append(Sum(scope, firsts[rows], expected, is_hard))
    return shares, sums


def _corrections(own: Measurements, table: Array, size: int, tol: float) -> Array:
    """For each cell, the factor that brings its row to the stated share or range."""
    masses = own.group_sums @ table
    is_as_counted = np.abs(masses - own.sizes / size) <= tol
    masses = np.where(is_as_counted, own.sizes / size, masses)[own.groups]
    fitted = own.row_sums @ table
    stated = fitted.clip(own.lows * masses, own.highs * masses)
    is_scaled = (fitted > 0) & (own.errors == 0)
    factors = np.divide(stated, fitted, out=np.ones(len(fitted)), where=is_scaled)
    return np.append(factors, 1)[own.cell_rows]
