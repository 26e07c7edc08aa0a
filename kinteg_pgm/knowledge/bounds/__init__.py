"""Linear programs over all the distributions that obey some statements."""

from .contradictions import contradiction

__all__ = ["contradiction"]
