"""Reading and writing grids."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, check_cells, quoted
from ..files import FilePath
from .columns import (
    File,
    as_numbers,
    integers_if_whole,
    open_file,
    read_values,
    write_file,
)
from .geometry import Geometry, Vector, checked_geometry, stated_geometry, title_for


def read_grid(
    path: FilePath,
    shape: Sequence[int] | None = None,
    variable: str | int | None = None,
    *,
    encoding: str | None = None,
) -> np.ndarray:
    """Read a grid from a GSLIB or SGeMS file.

    Parameters
    ----------
    path
        The file.
    shape
        (nz, ny, nx) or (ny, nx), for a file whose header does not give it.
    variable
        The name of a column, or its place from 0, for a file that has several.
    encoding
        That of the file; UTF-8 by default.

    Returns
    -------
    numpy.ndarray
        Indexed [z, y, x], and of integers if all its values are whole.
    """
    file = open_file(path, encoding)
    shape = _geometry(file, shape).shape
    column = _column(file, variable)
    rows = read_values(file)
    if len(rows) != math.prod(shape):
        raise InputError(
            f"{path} has {len(rows):,} rows of values, but a grid with (nz, ny, nx) = "
            f"{shape} needs {math.prod(shape):,}. "
            "Correct the size, or check that the file is complete."
        )
    return integers_if_whole(rows[:, column]).reshape(shape)


def read_geometry(
    path: FilePath, shape: Sequence[int] | None = None, *, encoding: str | None = None
) -> Geometry:
    """Read a grid's shape, origin and spacing from a GSLIB or SGeMS file.

    Parameters
    ----------
    path
        The file.
    shape
        (nz, ny, nx) or (ny, nx), for a file whose header does not give it.
    encoding
        That of the file; UTF-8 by default.

    Returns
    -------
    Geometry
        Where the file states none, the origin is 0 and the spacing 1.
    """
    return _geometry(open_file(path, encoding), shape)


def write_grid(
    path: FilePath,
    grid: Any,
    names: str | Sequence[str] = "facies",
    *,
    origin: Vector = 0.0,
    spacing: Vector = 1.0,
) -> None:
    """Write a grid, or a stack of grids as columns, to a GSLIB file.

    Parameters
    ----------
    path
        The file to write. An existing one is replaced only once the new one is whole.
    grid
        Numbers, indexed [y, x] or [z, y, x]. A stack, such as realisations or a
        probability map for each facies, has one more axis in front.
    names
        The name of the column or, for a stack, a list with a name for each grid.
    origin
        The centre of the first cell: one number, or one for each axis of the grid.
    spacing
        The size of a cell, given likewise.
    """
    stack = as_numbers(grid, "The grid")
    if isinstance(names, str):
        stack = stack[None]
        names = [names]
    names = list(names)
    if stack.ndim not in (3, 4) or len(stack) != len(names) or not stack.size:
        raise InputError(
            f"The grid has the shape {np.shape(grid)} and the names {quoted(names)}. "
            "Give a 2-D or 3-D grid with one name, "
            "or a stack of them with a list of as many names."
        )
    geometry = checked_geometry(stack.shape[1:], origin, spacing)
    rows = pd.DataFrame(stack.reshape(len(stack), -1).T)
    write_file(path, title_for(geometry), names, rows)


def _geometry(file: File, shape: Sequence[int] | None) -> Geometry:
    """The header's geometry, which `shape` may supply but not contradict."""
    stated = stated_geometry(file)
    expected = stated if shape is None else checked_geometry(shape)
    if expected is None:
        raise InputError(
            f"{file.path}, line 1: {file.title[:60]!r} does not give the grid's size. "
            "Put nx ny nz there, or pass shape as (nz, ny, nx)."
        )
    cells = math.prod(expected.shape)
    check_cells(cells, f"The grid in {file.path}", "Check its size, or crop it.")
    if stated and stated.shape != expected.shape:
        raise InputError(
            f"{file.path} says that (nz, ny, nx) is {stated.shape}, "
            f"but shape is {shape}. Leave it out."
        )
    return stated or expected


def _column(file: File, variable: str | int | None) -> int:
    if variable is None and len(file.names) == 1:
        return 0
    matches = [
        i
        for i, name in enumerate(file.names)
        if str(variable).casefold() == name.casefold() or variable == i
    ]
    if variable is None or len(matches) != 1:
        raise InputError(
            f"{file.path} has the columns {quoted(file.names)}, and variable is "
            f"{variable!r}. Pass the name of one, or its place from 0."
        )
    return matches[0]
