"""Facies modelling from a training image: scanning, estimation and simulation (Li and Deutsch)."""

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
