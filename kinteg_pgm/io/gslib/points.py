"""Reading and writing point sets, and placing them on a grid."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...core.errors import InputError, quoted
from ..files import FilePath
from .columns import as_numbers, integers_if_whole, open_file, read_values, write_file
from .geometry import Geometry, Vector, checked_geometry

_POINT_COUNT = re.compile(r"\d{1,30}")  # some programs put it in place of a title
_COORDINATE_NAMES = (
    re.compile(r"z|elev(ation)?|zloc(ation)?", re.IGNORECASE),
    re.compile(r"y|north(ing)?|yloc(ation)?", re.IGNORECASE),
    re.compile(r"x|east(ing)?|xloc(ation)?", re.IGNORECASE),
)


def read_points(path: FilePath, *, encoding: str | None = None) -> pd.DataFrame:
    """Read a point set from a GSLIB or SGeMS file.

    Parameters
    ----------
    path
        The file.
    encoding
        That of the file; UTF-8 by default.

    Returns
    -------
    pandas.DataFrame
        A row for each point, with the file's columns. Those whose values are all whole
        are integers.
    """
    file = open_file(path, encoding)
    rows = read_values(file)
    if _POINT_COUNT.fullmatch(file.title) and len(rows) < int(file.title):
        raise InputError(
            f"{path}, line 1 announces {file.title} points, but {len(rows)} follow. "
            "Check that the file is complete, or put a title there."
        )
    # By number, since a file may repeat a name.
    columns = {i: integers_if_whole(values) for i, values in enumerate(rows.T)}
    return pd.DataFrame(columns).set_axis(file.names, axis=1)


def write_points(path: FilePath, frame: pd.DataFrame) -> None:
    """Write a point set to a GSLIB file.

    Parameters
    ----------
    path
        The file to write. An existing one is replaced only once the new one is whole.
    frame
        A row for each point. All its columns must hold numbers.
    """
    _check_frame(frame)
    columns = {}
    for i, (name, values) in enumerate(frame.items()):
        columns[i] = as_numbers(values, f"The column {name!r}")
    write_file(path, "points", list(frame.columns), pd.DataFrame(columns))


def hard_data(
    points: pd.DataFrame,
    shape: Sequence[int],
    origin: Vector = 0.0,
    spacing: Vector = 1.0,
    variable: str | None = None,
) -> dict[tuple[int, ...], int]:
    """Assign each point to the nearest cell of a grid.

    Parameters
    ----------
    points
        With the columns x, y and, for several layers, z, and one of whole facies codes.
        Names such as East, North and Elevation serve too.
    shape
        The grid's (ny, nx) or (nz, ny, nx).
    origin
        The centre of the first cell: one number, or one for each axis of `shape`.
    spacing
        The size of a cell, given likewise.
    variable
        The name of the column of facies, if there are other columns.

    Returns
    -------
    dict
        `{index: facies}`, as `estimate` and `simulate` take it. An index has as many
        parts as `shape`.

    Examples
    --------
    >>> wells = pd.DataFrame({"x": [80, 204], "y": [50, 118], "facies": [1, 3]})
    >>> hard_data(wells, (100, 100), spacing=10)
    {(5, 8): 1, (12, 20): 3}
    """
    _check_frame(points)
    geometry = checked_geometry(shape, origin, spacing)
    axes, facies_column = _find_columns(points, shape, variable)
    values = as_numbers(points[[*axes, facies_column]], "The point set").astype(float)
    coordinates = values[:, :-1]
    codes = values[:, -1].tolist()
    cells = _nearest_cells(coordinates, geometry).tolist()
    sizes = geometry.shape[-len(axes) :]

    def error(i: int, problem: str) -> InputError:
        parts = [f"{name}={value:g}" for name, value in zip(axes, coordinates[i])]
        return InputError(f"Point {i + 1} ({', '.join(reversed(parts))}) {problem}")

    data: dict[tuple[int, ...], int] = {}
    for i, (cell, facies) in enumerate(zip(cells, codes)):
        if not all(0 <= place < size for place, size in zip(cell, sizes)):
            raise error(
                i,
                f"is outside the grid, {geometry}. "
                "Correct the origin or spacing, or drop it.",
            )
        if not facies.is_integer():
            raise error(i, f"has the facies {facies}. Give a whole number, or drop it.")
        index = tuple(map(int, cell))
        if len(index) < len(shape):
            index = (0, *index)
        if data.get(index, facies) != facies:
            raise error(
                i,
                f"has the facies {facies:g}, but an earlier point in the cell {index} "
                f"has {data[index]}. Drop one of them, or use a finer grid.",
            )
        data[index] = int(facies)
    return data


def _find_columns(
    points: pd.DataFrame, shape: Sequence[int], variable: str | None
) -> tuple[list[Any], Any]:
    """The columns of the coordinates that the grid needs, and that of the facies."""
    z, y, x = (_first_column(points, pattern) for pattern in _COORDINATE_NAMES)
    flat = len(shape) == 2 or (z is None and shape[0] == 1)
    axes = [y, x] if flat else [z, y, x]
    candidates = [name for name in points if name not in (z, y, x)]
    if variable is not None:
        candidates = [name for name in candidates if name == variable]
    if None in axes or len(candidates) != 1:
        needed = "x, y" if flat else "x, y, z"
        raise InputError(
            f"The points have the columns {quoted(points)}. They need {needed} and "
            "one for the facies; if there are more, pass its name as variable."
        )
    return axes, candidates[0]


def _first_column(points: pd.DataFrame, pattern: re.Pattern[str]) -> Any:
    return next((name for name in points if pattern.fullmatch(str(name))), None)


def _nearest_cells(coordinates: np.ndarray, geometry: Geometry) -> np.ndarray:
    """As floats, since a point may be missing a coordinate or lie very far outside."""
    axes = coordinates.shape[1]
    with np.errstate(over="ignore"):
        places = (coordinates - geometry.origin[-axes:]) / geometry.spacing[-axes:]
        return np.floor(places + 0.5)


def _check_frame(points: Any) -> None:
    is_frame = isinstance(points, pd.DataFrame)
    if not is_frame or not points.columns.is_unique or not points.columns.size:
        raise InputError(
            "The points must be a DataFrame with distinct columns, "
            "such as x, y and facies."
        )
