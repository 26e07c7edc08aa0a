"""The optimum of conflicting conditionals, whose likelihood is not convex.

Each round solves a convex loss that has the true one's gradient at the last marginals.
Anderson's acceleration finds the fixed point, which is a local optimum.
"""

from collections.abc import Callable

import numpy as np

from .losses import Loss
from .rows import Rows

Array = np.ndarray

_MOST_ROUNDS = 200  # ten are usual
_MEMORY = 8
_LONGEST_STEP = 1.0  # in a condition's log-probability
# In the first round conditionals count this little, so that the other statements set
# the probabilities of the conditions.
_FIRST_TRUST = 1e-3


def alternate(
    rows: Rows,
    cells: Loss,
    uniform: Array,
    solve: Callable[[Loss], Array | None],
    tol: float,
) -> Array | None:
    """The marginals at the optimum, if `solve` finds those of each convex loss."""
    point = rows.linearisation_of(uniform)
    marginals = solve(rows.around(cells, point, _FIRST_TRUST))
    if marginals is None or rows.is_convex:
        return marginals
    point = rows.linearisation_of(marginals)
    images: list[Array] = []
    residuals: list[Array] = []
    for _ in range(_MOST_ROUNDS):
        marginals = solve(rows.around(cells, point))
        if marginals is None:
            return None
        image = rows.linearisation_of(marginals)
        importance = rows.importance(image)
        images = [*images[-_MEMORY:], image]
        residuals = [*residuals[-_MEMORY:], image - point]
        step = _extrapolated(images, residuals, importance) - point
        # One residual cannot tell a fixed point from a slow drift.
        if np.abs(step * importance).max() <= (tol if len(images) > 1 else tol**2):
            return marginals
        # A step against the plain one would head for a saddle.
        if (step * importance) @ (residuals[-1] * importance) <= 0:
            step = residuals[-1]
            images, residuals = images[-1:], residuals[-1:]
        longest = max(_LONGEST_STEP, np.abs(residuals[-1]).max())
        point = point + step / max(1, np.abs(step).max() / longest)
    return None


def _extrapolated(
    images: list[Array], residuals: list[Array], importance: Array
) -> Array:
    """The mix of the last images whose residuals cancel best."""
    if len(images) == 1:
        return images[0]
    changes = np.diff(residuals, axis=0) * importance
    mix = np.linalg.lstsq(changes.T, residuals[-1] * importance, rcond=1e-10)[0]
    return images[-1] - mix @ np.diff(images, axis=0)
