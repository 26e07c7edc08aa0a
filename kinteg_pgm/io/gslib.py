"""Grids and point sets in the GSLIB format, also as SGeMS writes it.

A file has a title, the number of columns, a line naming each, and then rows of numbers. A grid's x varies fastest.
Shapes, origins and spacings are in the array's order, [z, y, x], though files have them as x, y, z.
"""

import io
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_cells, check_count, quoted
from .files import FilePath, read_text, replacing

_SIZE = re.compile(
    r"\(\s*(\d{1,30})\s*x\s*(\d{1,30})\s*x\s*(\d{1,30})\s*\)"
)  # SGeMS: "name (250x250x1)"
_NUMBER = re.compile(
    r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan", re.IGNORECASE | re.ASCII
)
_AXES = [
    r"z|elev(ation)?|zloc(ation)?",
    r"y|north(ing)?|yloc(ation)?",
    r"x|east(ing)?|xloc(ation)?",
]
Vector = float | Sequence[float]


class Geometry(NamedTuple):
    """Where a grid lies, as [z, y, x]. The origin is the centre of the first cell."""

    shape: tuple[int, ...]
    origin: tuple[float, ...]
    spacing: tuple[float, ...]


class _File(NamedTuple):
    path: FilePath
    title: str
    second: list[str]
    """What follows the number of columns."""
    names: list[str]
    body: str


def read_grid(
    path: FilePath,
    shape: Sequence[int] | None = None,
    variable: str | int | None = None,
    *,
    encoding: str | None = None,
) -> np.ndarray:
    """A grid indexed [z, y, x], of integers if its values are whole.

    Parameters
    ----------
    shape
        (nz, ny, nx) or (ny, nx), for a file whose header does not give it.
    variable
        The name or place of a column, for a file that has several.
    """
    file = _open(path, encoding)
    shape = _geometry(file, shape).shape
    column = _column(file, variable)
    rows = _rows(file)
    if len(rows) != math.prod(shape):
        raise InputError(
            f"{path} has {len(rows):,} rows of values, but a grid with (nz, ny, nx) = {shape} needs "
            f"{math.prod(shape):,}. Correct the size, or check that the file is complete."
        )
    return _whole(rows[:, column]).reshape(shape)


def read_geometry(
    path: FilePath, shape: Sequence[int] | None = None, *, encoding: str | None = None
) -> Geometry:
    """A grid file's shape, origin and spacing. Where it states none, the origin is 0 and the spacing 1."""
    return _geometry(_open(path, encoding), shape)


def write_grid(
    path: FilePath,
    grid: Any,
    names: str | Sequence[str] = "facies",
    *,
    origin: Vector = 0.0,
    spacing: Vector = 1.0,
) -> None:
    """Write a 2-D or 3-D grid under one name or, with a list of names, a stack of grids as columns.

    A stack is [name, y, x] or [name, z, y, x]: realisations, or a probability map for each facies.
    """
    stack = _numbers(grid, "The grid")
    stack, names = (
        (stack[None], [names]) if isinstance(names, str) else (stack, list(names))
    )
    if stack.ndim not in (3, 4) or len(stack) != len(names) or not stack.size:
        raise InputError(
            f"The grid has the shape {np.shape(grid)} and the names {quoted(names)}. Give a 2-D or 3-D grid with "
            "one name, or a stack of them with a list of as many names."
        )
    where = _placed(stack.shape[1:], origin, spacing)
    title = " ".join(
        str(n)
        for part in (where.shape, where.spacing, where.origin)
        for n in part[::-1]
    )
    _write(path, title, names, pd.DataFrame(stack.reshape(len(stack), -1).T))


def read_points(path: FilePath, *, encoding: str | None = None) -> pd.DataFrame:
    """A point set, with the file's columns. Those with whole values are integers."""
    file = _open(path, encoding)
    rows = _rows(file)
    if re.fullmatch(r"\d{1,30}", file.title) and len(rows) < int(file.title):
        raise InputError(
            f"{path}, line 1 announces {file.title} points, but {len(rows)} follow. Check that the file is "
            "complete, or put a title there."
        )
    return pd.DataFrame(dict(enumerate(map(_whole, rows.T)))).set_axis(
        file.names, axis=1
    )


def write_points(path: FilePath, frame: pd.DataFrame) -> None:
    """Write a point set whose columns are all numbers."""
    _check_frame(frame)
    columns = {
        i: _numbers(values, f"The column {name!r}")
        for i, (name, values) in enumerate(frame.items())
    }
    _write(path, "points", list(frame.columns), pd.DataFrame(columns))


def hard_data(
    points: pd.DataFrame,
    shape: Sequence[int],
    origin: Vector = 0.0,
    spacing: Vector = 1.0,
    variable: str | None = None,
) -> dict[tuple[int, ...], int]:
    """`{index: facies}` for the cell nearest to each point, with as many indices as `shape` has.

    `points` has the columns x, y and, for several layers, z. `variable` names that of the facies, if there are
    others. `origin` is the centre of the first cell; it and `spacing` are in the order of `shape`.
    """
    _check_frame(points)
    where = _placed(shape, origin, spacing)
    axes = [
        next((c for c in points if re.fullmatch(axis, str(c), re.IGNORECASE)), None)
        for axis in _AXES
    ]
    used = (
        axes[1:]
        if len(shape) == 2 or (axes[0] is None and where.shape[0] == 1)
        else axes
    )
    others = [c for c in points if c not in axes and variable in (None, c)]
    if None in used or len(others) != 1:
        raise InputError(
            f"The points have the columns {quoted(points)}. They need {'x, y, z' if len(used) > 2 else 'x, y'} and "
            "one for the facies; if there are more, pass its name as variable."
        )
    values = _numbers(points[used + others], "The point set").astype(float)
    with np.errstate(over="ignore"):
        cells = np.floor(
            (values[:, :-1] - where.origin[-len(used) :]) / where.spacing[-len(used) :]
            + 0.5
        )
    found: dict[tuple[int, ...], int] = {}
    for i, (cell, facies) in enumerate(zip(cells.tolist(), values[:, -1].tolist())):
        point = f"Point {i + 1} ({', '.join(f'{c}={v:g}' for c, v in zip(used[::-1], values[i, -2::-1]))})"
        if not all(0 <= c < n for c, n in zip(cell[::-1], where.shape[::-1])):
            raise InputError(
                f"{point} is outside the grid, {where}. Correct the origin or spacing, or drop it."
            )
        if not facies.is_integer():
            raise InputError(
                f"{point} has the facies {facies}. Give a whole number, or drop it."
            )
        index = (0,) * (len(shape) - len(used)) + tuple(map(int, cell))
        if found.setdefault(index, int(facies)) != facies:
            raise InputError(
                f"{point} has the facies {facies:g}, but an earlier point in the cell {index} has {found[index]}. "
                "Drop one of them, or use a finer grid."
            )
    return found


def _open(path: FilePath, encoding: str | None) -> _File:
    title, second, rest = [*read_text(path, encoding).split("\n", 2), "", ""][:3]
    columns, *extra = second.split() or [""]
    if not re.fullmatch(r"[1-9]\d{0,8}", columns):
        raise InputError(
            f"{path}, line 2: expected the number of columns, not {second[:60]!r}. A GSLIB file has one line of "
            "title, that number, a line naming each column, and then the values."
        )
    *names, body = rest.split("\n", int(columns))
    if len(names) < int(columns):
        raise InputError(
            f"{path}, line 2 announces {columns} columns, but the file ends before their names do."
        )
    return _File(path, title.strip(), extra, [name.strip() for name in names], body)


def _geometry(file: _File, shape: Sequence[int] | None) -> Geometry:
    stated = _stated(file)
    if (given := stated if shape is None else _placed(shape, 0.0, 1.0)) is None:
        raise InputError(
            f"{file.path}, line 1: {file.title[:60]!r} does not give the grid's size. Put nx ny nz there, or pass "
            "shape as (nz, ny, nx)."
        )
    check_cells(
        math.prod(given.shape),
        f"The grid in {file.path}",
        "Check its size, or crop it.",
    )
    if stated and stated.shape != given.shape:
        raise InputError(
            f"{file.path} says that (nz, ny, nx) is {stated.shape}, but shape is {shape}. Leave it out."
        )
    return stated or given


def _stated(file: _File) -> Geometry | None:
    """The title gives the size, spacing and origin. Newer GSLIB programs give size, origin and spacing in line 2."""
    match = _SIZE.search(file.title)
    for line, words in (
        (1, list(match.groups()) if match else file.title.split()),
        (2, file.second),
    ):
        words = list(takewhile(_NUMBER.fullmatch, words))
        size = words[:3] if len(words) > 2 else [*words, "1"]
        if len(size) == 3 and all(re.fullmatch(r"[1-9]\d{0,29}", n) for n in size):
            first, then = (
                tuple(map(float, words[i : i + 3]))[::-1] if len(words) >= i + 3 else ()
                for i in (3, 6)
            )
            spacing, origin = (first, then) if line == 1 else (then, first)
            return Geometry(
                tuple(map(int, size[::-1])), origin or (0.0,) * 3, spacing or (1.0,) * 3
            )
    return None


def _placed(shape: Any, origin: Vector, spacing: Vector) -> Geometry:
    if not isinstance(shape, Sequence | np.ndarray) or len(shape) not in (2, 3):
        raise InputError(f"shape is {shape!r}; give (ny, nx) or (nz, ny, nx).")
    sizes = (1, *(check_count("A size in shape", n, 1) for n in shape))[-3:]
    where = Geometry(
        sizes,
        _vector("origin", origin, 0.0, len(shape)),
        _vector("spacing", spacing, 1.0, len(shape)),
    )
    if min(where.spacing[-len(shape) :]) <= 0:
        raise InputError(f"spacing is {spacing!r}; give numbers above 0.")
    return where


def _vector(name: str, given: Vector, default: float, axes: int) -> tuple[float, ...]:
    values = _numbers(given, name).astype(float)
    if values.shape not in ((), (axes,), (3,)) or not np.isfinite(values).all():
        raise InputError(
            f"{name} is {given!r}; give one number, or one for each axis in the order z, y, x."
        )
    return (default, *(values.tolist() if values.ndim else [float(values)] * axes))[-3:]


def _column(file: _File, variable: str | int | None) -> int:
    if variable is None and len(file.names) == 1:
        return 0
    found = [
        i
        for i, name in enumerate(file.names)
        if str(variable).casefold() == name.casefold() or variable == i
    ]
    if variable is None or len(found) != 1:
        raise InputError(
            f"{file.path} has the columns {quoted(file.names)}, and variable is {variable!r}. Pass the name of "
            "one, or its place from 0."
        )
    return found[0]


def _rows(file: _File) -> np.ndarray:
    if not file.body.strip():
        return np.empty((0, len(file.names)))
    with suppress(ValueError):
        rows = np.loadtxt(io.StringIO(file.body), comments=None, ndmin=2)
        if not np.isinf(rows).any() and rows.shape[1] == len(file.names):
            return rows
    # Only now is it worth going line by line.
    for line, text in enumerate(io.StringIO(file.body), len(file.names) + 3):
        words = text.split()
        if bad := [
            word
            for word in words
            if not _NUMBER.fullmatch(word) or math.isinf(float(word))
        ]:
            raise InputError(
                f"{file.path}, line {line}: {bad[0][:60]!r} is no finite number. Write numbers with a decimal "
                "point and spaces between them, and check the number of columns in line 2."
            )
        if len(words) not in (0, len(file.names)):
            raise InputError(
                f"{file.path}, line {line} has {len(words)} values, but line 2 announces {len(file.names)}. "
                "Give one row for each cell or point."
            )
    raise InputError(
        f"{file.path} has characters between its values that are no spaces or tabs. Remove them."
    )


def _whole(values: np.ndarray) -> np.ndarray:
    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
    return values.astype(np.int64 if whole else np.float64)


def _numbers(given: Any, what: str) -> np.ndarray:
    try:
        values = np.asarray(given)
        values = values.astype(np.int64 if values.dtype.kind in "biu" else np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold only numbers ({error}).") from None
    if np.isinf(values).any():
        raise InputError(f"{what} holds an infinite value. Give finite numbers.")
    return values


def _check_frame(points: Any) -> None:
    if (
        not isinstance(points, pd.DataFrame)
        or not points.columns.is_unique
        or not points.columns.size
    ):
        raise InputError(
            "The points must be a DataFrame with distinct columns, such as x, y and facies."
        )


def _write(
    path: FilePath, title: str, names: Sequence[Any], rows: pd.DataFrame
) -> None:
    lines = [" ".join(str(name).split()) for name in names]
    with (
        replacing(path) as draft,
        draft.open("w", encoding="utf-8", newline="") as file,
    ):
        file.write("\n".join([title, str(len(lines)), *lines, ""]))
        rows.to_csv(
            file, sep=" ", header=False, index=False, na_rep="nan", lineterminator="\n"
        )
