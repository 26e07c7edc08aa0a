"""Bounds, by the exponential method of multipliers.

A bound's slack has an entropy of its own, which pulls the model towards the middle of
the range. Each round weakens that pull and centres it on the last slack, until only the
bounds that bind have a multiplier.
"""

import numpy as np

from .descent import Dual, Point, minimise

_GROWTH = 10.0
_MOST_ROUNDS = 14  # the pull is then below rounding
_PATIENCE = 200
_LIVE = 3.0  # a slack that has lost more nats in a round is that of a binding bound


def with_sharp_bounds(dual: Dual, point: Point, tol: float) -> tuple[Dual, Point]:
    """From a solved dual. The point's error is above `tol` if the rounds fail."""
    for _ in range(_MOST_ROUNDS):
        statistics = dual.statistics
        if statistics is None or point.error > tol:
            return dual, point
        rows = slice(statistics.cells, None)
        pushes = statistics.sides * point.theta[rows]
        slacks = statistics.slacks(point.theta)
        # A bound may push only inwards, and only if it has no slack.
        idle = np.minimum(-pushes, slacks / point.sizes[rows])
        if np.maximum(pushes, idle).max(initial=0) <= tol:
            return dual, point
        step = np.zeros(len(point.theta))
        is_live = (statistics.sides != 0) & (pushes * statistics.sharpness > -_LIVE)
        step[rows] = -point.theta[rows] * is_live
        step /= max(1, 2 / point.conjugate.room(step))
        loss = dual.loss._replace(statistics=statistics.sharpened(point.theta, _GROWTH))
        dual = Dual(dual.oracle, loss, dual.preconditioner, dual.budget)
        start = dual.at(point.theta + step, point.conjugate.moved(step)[0])
        dual.measure(start)
        point, _ = minimise(dual, start, tol / 2, _PATIENCE)
    return dual, point._replace(error=np.inf)
