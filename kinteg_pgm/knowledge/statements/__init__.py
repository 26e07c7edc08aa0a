"""What people know besides full tables: as they state it, and as measurements."""

from .kinds import Mean, Probability, Statement, Table

__all__ = ["Mean", "Probability", "Statement", "Table"]
