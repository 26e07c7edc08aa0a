"""Grids and point sets in the GSLIB format, also as SGeMS writes it.

A file has a title, the number of columns, a line naming each, and then rows of
numbers. A grid's x varies fastest. Shapes, origins and spacings are in the array's
order, [z, y, x], though files have them as x, y, z.
"""

from .geometry import Geometry
from .grids import read_geometry, read_grid, write_grid
from .points import hard_data, read_points, write_points

__all__ = [
    "Geometry",
    "hard_data",
    "read_geometry",
    "read_grid",
    "read_points",
    "write_grid",
    "write_points",
]
