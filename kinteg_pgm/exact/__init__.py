"""Exact inference by variable elimination, on integer variables."""

from .passes import Pass
from .plan import AFFORDABLE_SECONDS, MEMORY_LIMIT, Plan, plan

__all__ = ["AFFORDABLE_SECONDS", "MEMORY_LIMIT", "Pass", "Plan", "plan"]
