"""The fewest families of tables with disjoint scopes (Janzura and Bocek, 4.3).

This is graph colouring, where two tables are adjacent if they share a variable. Inside
the package, a cover is a `colouring`: a list with the number of each table's family.
"""

from .minimal import minimal_cover
from .result import Cover, checked_families

__all__ = ["Cover", "checked_families", "minimal_cover"]
