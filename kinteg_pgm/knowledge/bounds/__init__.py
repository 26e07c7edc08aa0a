"""Linear programs over all the distributions that obey some statements."""

from .contradictions import contradiction
from .queries import Bounds, bounds_of_cells, bounds_of_event

__all__ = ["Bounds", "bounds_of_cells", "bounds_of_event", "contradiction"]
