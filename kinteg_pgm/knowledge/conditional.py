"""Tables of conditional probabilities or percentages that would pass for joint ones."""

import math
from itertools import combinations

import numpy as np

from ..core.errors import InputError, quoted, table_keyword
from .table import LabelledArray

_WHOLES = (1, 100)  # what the rows sum to, as probabilities and as percentages
_NEAR = 0.025  # of the whole: a row that is further off was not merely rounded
_LEAST_TOTAL = 1.9  # two rows of probabilities, after rounding
_MOST_DIGITS = 6  # a table with more was computed, and not rounded for print
_SAME_DIGITS = 1e-9  # how far a decimal can be from its float
_ROUND_OFF = 1e-6  # of the whole; single precision has less
_MOST_AXES_TO_SPLIT = 4  # in every way; each way costs a sum over the table
_ROWS_TO_CONVINCE = 3  # fewer rows of counts can lie near 100 by chance


def check_joint(table: LabelledArray) -> None:
    """Refuse a table whose rows, along some axes, all sum to 1 or all to 100."""
    values = table.values
    if values.ndim < 2 or values.sum() < _LEAST_TOTAL or values.max() > max(_WHOLES):
        return
    for axes in _row_axes(values.ndim):
        sums = [total for total in values.sum(axis=axes).ravel().tolist() if total]
        for whole in _WHOLES:
            if _all_near(whole, sums) and _rounds_to(whole, sums, values, axes):
                over = quoted(table.variables[axis] for axis in axes)
                given = [v for a, v in enumerate(table.variables) if a not in axes]
                raise InputError(
                    f"{table} looks conditional: summed over {over} it always gives "
                    f"{whole}. State it with {table_keyword('given', given)}. If these "
                    f"are joint counts, say so with {table_keyword('given', [])}."
                )


def _row_axes(ndim: int) -> list[tuple[int, ...]]:
    """The possible axes of a row. Of very many: one given the rest, or the reverse."""
    axes = range(ndim)
    sizes = [1, ndim - 1] if ndim > _MOST_AXES_TO_SPLIT else list(range(1, ndim))
    return [row for size in sizes for row in combinations(axes, size)]


def _all_near(whole: int, sums: list[float]) -> bool:
    if len(sums) < 2:
        return False
    return (1 - _NEAR) * whole <= min(sums) and max(sums) <= (1 + _NEAR) * whole


def _rounds_to(
    whole: int, sums: list[float], values: np.ndarray, axes: tuple[int, ...]
) -> bool:
    """Whether rounding to the digits shown explains how far the sums are off."""
    errors = np.abs(np.array(sums) - whole)
    digits = _digits_shown(values)
    if digits == 0 and errors.min() > 0 and len(sums) < _ROWS_TO_CONVINCE:
        return False
    cells_in_row = math.prod(values.shape[axis] for axis in axes)
    rounding = (cells_in_row - 1) / 2 * 10.0**-digits
    return bool(errors.max() <= rounding + _ROUND_OFF * whole)


def _digits_shown(values: np.ndarray) -> int:
    for digits in range(_MOST_DIGITS):
        if np.allclose(values, values.round(digits), rtol=0, atol=_SAME_DIGITS):
            return digits
    return _MOST_DIGITS
