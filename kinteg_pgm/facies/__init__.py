"""Facies modelling from a training image (Li and Deutsch).

Scan an image, estimate facies probabilities, and simulate. Inside the package every
grid is [z, y, x], and a facies is a *state*: its place among the image's sorted codes.
"""

from ..io.gslib import (
    Geometry,
    hard_data,
    read_geometry,
    read_grid,
    read_points,
    write_grid,
    write_points,
)
from .estimation import estimate, estimate_grid
from .lags import Transitions, transitions
from .pictures import plot
from .scanning import divergence, scan, scan_joint
from .simulation import simulate

__all__ = [
    "Geometry",
    "Transitions",
    "divergence",
    "estimate",
    "estimate_grid",
    "hard_data",
    "plot",
    "read_geometry",
    "read_grid",
    "read_points",
    "scan",
    "scan_joint",
    "simulate",
    "transitions",
    "write_grid",
    "write_points",
]
