"""The proportions that a user asks for: the same everywhere, or a curve or a map."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...core.errors import InputError, check_cells, quoted
from ...core.runtime import subroutine
from ...io.gslib.gaps import gaps
from ..grids import Frame, Shape, numbers

Array = np.ndarray

_SLACK_FOR_EACH = 0.0051  # shares may be rounded to two digits


def checked_trend(
    frame: Frame, given: Any, usual: Array, grid: Shape | None, name: str
) -> Array:
    """As [z, y, x, facies], with the size 1 along an axis on which nothing varies.

    A cell that is a gap in any facies' array has the `usual` shares.
    """
    parts = _by_facies(frame, given, name)
    try:
        shape = np.broadcast_shapes(*(part.shape for part in parts))
    except ValueError:
        raise InputError(
            f"{name} has arrays of the shapes {quoted(p.shape for p in parts)}. "
            "Give all facies the same."
        ) from None
    sizes = _sizes(frame, shape, grid, name)
    check_cells(int(np.prod(sizes)) * len(parts), name, "Use a smaller grid.")
    shares = np.empty((*shape, len(parts)))
    missing = np.zeros(shape, bool)
    for k, part in enumerate(parts):
        shares[..., k] = np.ma.getdata(part)
        missing |= gaps(part)
    if missing.all():
        raise InputError(f"{name} has only gaps. Give shares, or leave it out.")
    shares[missing] = usual

    totals = shares.sum(axis=-1, keepdims=True)
    wrong = np.abs(totals[..., 0] - 1) > _SLACK_FOR_EACH * len(parts)
    wrong |= (shares < 0).any(axis=-1)
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0].tolist())
        where = f" at {place}" if place else ""
        raise InputError(
            f"{name} is {shares[place].tolist()}{where}; give shares from 0 to 1 "
            "with the sum 1."
        )
    return (shares / totals).reshape(*sizes, -1)


def values_at(field: Array, cells: Array) -> Array:
    """Of an array that is laid out as a trend. Outside it, its edges go on."""
    return field[tuple(cells.clip(0, np.array(field.shape[:3]) - 1).T)]


@subroutine
def share_at(trend: Array, cell: Array, state: int) -> float:
    """`values_at`, for one cell and facies in a kernel."""
    z = min(max(cell[0], 0), trend.shape[0] - 1)
    y = min(max(cell[1], 0), trend.shape[1] - 1)
    x = min(max(cell[2], 0), trend.shape[2] - 1)
    return trend[z, y, x, state]


def _by_facies(frame: Frame, given: Any, name: str) -> list[Array]:
    """A number or an array for each facies, in the order of the codes."""
    facies = frame.facies.tolist()
    remedy = (
        f"Give a share, a curve or a map for each of the facies {quoted(facies)}, "
        "as a dict or in that order."
    )
    by_code: Mapping[Any, Any]
    try:
        if hasattr(given, "keys"):
            by_code = dict(given)
        else:
            by_code = dict(zip(facies, given, strict=True))
    except TypeError, ValueError:
        by_code = {}
    if set(by_code) != set(facies):
        raise InputError(f"{name} is {given!r:.80}. {remedy}")
    return [numbers(by_code[code], name, remedy) for code in facies]


def _sizes(frame: Frame, shape: Shape, grid: Shape | None, name: str) -> Shape:
    """A curve runs along the first axis: z, or y in a section. A map is [y, x]."""
    sizes = (1,) * (3 - len(shape)) + shape
    if len(shape) == 1:
        sizes = (1, *shape, 1) if frame.shape[0] == 1 else (*shape, 1, 1)
    fits = all(size in (1, wanted) for size, wanted in zip(sizes, grid or sizes))
    if len(sizes) > 3 or not fits:
        raise InputError(
            f"{name} has the shape {shape} for each facies, and the grid {grid}. Give "
            "a curve along the grid's first axis, a map [y, x], or the grid's shape."
        )
    return sizes
