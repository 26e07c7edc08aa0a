"""Exact inference, on integer variables."""

import numpy as np

from .enumeration import Enumeration, EnumerationPass, enumerate_states
from .passes import TreePass
from .plan import AFFORDABLE_SECONDS, MEMORY_LIMIT, Plan, plan

__all__ = [
    "AFFORDABLE_SECONDS",
    "MEMORY_LIMIT",
    "Enumeration",
    "EnumerationPass",
    "Pass",
    "Plan",
    "enumerate_states",
    "plan",
    "run",
]

Pass = TreePass | EnumerationPass


def run(
    plan: Plan | Enumeration,
    values: np.ndarray,
    maximise: bool = False,
    constant: float = 0.0,
) -> Pass:
    """One pass over the log-tables `values`.

    It has `log_partition`, `marginals()` and `draw()`. Tables of the plan that `values`
    does not reach are only there for their marginals. With `maximise`, `log_partition`
    is the largest log-weight, and every draw is a mode.
    """
    if isinstance(plan, Enumeration):
        return EnumerationPass(plan, values, maximise, constant)
    return TreePass(plan, values, maximise, constant)
