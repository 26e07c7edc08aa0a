"""Minimum relative entropy (Li and Deutsch), extended to tables that conflict.

`reconcile` and `compromise` find the marginals that the model should have, and `dual`, `scaling` or
`stochastic` find the model that has them.
"""

from .fit import min_relative_entropy

__all__ = ["min_relative_entropy"]
