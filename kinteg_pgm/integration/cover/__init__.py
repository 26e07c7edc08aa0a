"""The fewest families of tables with pairwise disjoint scopes (Janzura and Bocek, 4.3)."""

from .minimal import minimal_cover
from .result import Cover, checked_families

__all__ = ["Cover", "checked_families", "minimal_cover"]
