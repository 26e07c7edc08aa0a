"""Exact inference, on integer variables."""

import numpy as np

from .listing import Listing, ListingPass, listing
from .passes import TreePass
from .plan import AFFORDABLE_SECONDS, MEMORY_LIMIT, Plan, plan

__all__ = ["AFFORDABLE_SECONDS", "MEMORY_LIMIT", "Listing", "ListingPass", "Pass", "Plan", "listing", "plan", "run"]

Pass = TreePass | ListingPass


def run(plan: Plan | Listing, values: np.ndarray, maximise: bool = False, constant: float = 0.0) -> Pass:
    """One pass over the log-tables `values`. It has `log_partition`, `marginals()` and `draw()`.

    Tables of the plan that `values` does not reach are only there for their marginals. With `maximise`,
    `log_partition` is the largest log-weight, and every draw is a mode.
    """
    if isinstance(plan, Listing):
        return ListingPass(plan, values, maximise, constant)
    return TreePass(plan, values, maximise, constant)
