"""The tables of least loss among those that agree on their shared variables.

This needs no inference, so it works at any size. If some joint distribution has these
tables, they are the optimum of the whole fit.
"""

from typing import NamedTuple

import numpy as np

from ..core.layout import Layout
from ..core.regions import Regions
from .consistency import Consistency
from .losses import Loss, exactly

Array = np.ndarray

_ROUNDING = 1e-10  # tables whose margins differ by less, in proportion, agree
_MOST_STEPS = 300  # hard problems take about 50
_STEP_TOLERANCE = 1e-7  # in proportion; Newton's method then has about twice the digits
_TO_BOUNDARY = 0.99  # the share of the way to zero that one step may go
_FIRST_BARRIER = 1e-3  # of a cell's share in a uniform table
_LEAST_BARRIER = 1e-60  # far below any count, and far above underflow
_EMPTY = 1e-9  # of the rarest filled cell, so that dropping it moves none of those

# Prices, as shares of the largest weight. Cheaper cells would swamp the equations, so
# their steps are held back; those near that price would converge only slowly.
_DAMPING = 1e-10
_RESOLVED = 1e-8
_FREE = 1e-12  # an unobserved cell with no more of a price may hold any mass
# Cells that are not resolved cannot have moved these by more than a tenth of 1e-6.
_SETTLED = 1e-2


class _Iterate(NamedTuple):
    """At the optimum, `cells * prices` is each cell's weight times its target."""

    cells: Array
    prices: Array


def agree(regions: Regions, tables: Array) -> bool:
    """Whether tables differ on their shared variables by no more than rounding."""
    margins = regions.margins(tables)
    differences = np.abs(margins - margins[regions.first_cells])
    return bool((differences <= _ROUNDING * margins).all())


def reconcile(equations: Consistency, tables: Layout, loss: Loss) -> Loss | None:
    """Hard targets that agree, or None if the steps fail.

    Floats resolve prices over only so many digits. Where they span more, as with a
    tiny cell that must grow, the dearest cells are fixed and the rest solved again.
    """
    pinned = loss.filled
    while True:
        found = _interior_point(equations, tables, loss)
        if found is None:
            return None
        if _is_resolved(found, loss):
            return exactly(found.cells, pinned)
        loss = loss.fixing(found.prices >= _SETTLED, found.cells, tables)


def centred(equations: Consistency, tables: Layout, loss: Loss) -> Loss:
    """The loss plus a gauge, chosen so that its own targets agree.

    That changes no joint distribution's loss, and spares the multipliers the gauge.
    """
    found = _interior_point(equations, tables, loss)
    if found is None or not _is_resolved(found, loss):
        return loss
    soft = loss.filled & ~loss.hard
    return Loss(
        np.where(soft, found.cells, loss.targets),
        np.where(loss.hard, np.inf, np.maximum(found.prices, 0)),
        loss.allowed,
    )


def _is_resolved(found: _Iterate, loss: Loss) -> bool:
    return bool((found.prices[loss.filled & ~loss.hard] >= _RESOLVED).all())


def _interior_point(
    equations: Consistency, tables: Layout, loss: Loss
) -> _Iterate | None:
    """A primal-dual Newton method, in which the counts act as the barrier.

    A cell with a count of 0, or nearly, has a pseudo-count that shrinks away.
    """
    soft = loss.allowed & ~loss.hard
    fixed = np.where(loss.allowed & loss.hard, loss.targets, 0)
    weights = np.where(soft, loss.weights, 0)
    weights /= weights.max() or 1
    counts = weights * loss.targets
    filled = counts > 0
    unobserved = soft & ~filled
    # A constant on a whole table is a gauge, so a free table may start at any price.
    prices = np.where(weights > 0, weights, 1)
    start = soft * _FIRST_BARRIER / tables.per_cell(tables.sizes)
    barrier = start * prices
    cells = np.maximum(loss.targets * soft, start)
    sums = equations.sums - equations.matrix @ fixed
    drift = np.zeros(len(cells))  # of the prices from the weights plus a gauge
    for _ in range(_MOST_STEPS):
        wanted = np.maximum(counts, barrier)
        damped = prices + _DAMPING
        give = cells / damped
        pull = (wanted - cells * (prices - drift)) / damped
        excess = equations.matrix @ (cells + pull) - sums
        gauge = equations.transpose @ equations.inverse(give)(excess)
        cell_step = pull - give * gauge
        shares = np.divide(cell_step, cells, out=np.zeros(len(cells)), where=soft)
        price_step = (gauge - drift + _DAMPING * shares) * soft
        if not np.isfinite(shares).all():
            return None
        length = _TO_BOUNDARY / max(-shares.min(), _TO_BOUNDARY)
        price_length = _TO_BOUNDARY / max(-(price_step / prices).min(), _TO_BOUNDARY)
        cells = cells + length * cell_step
        prices = prices + price_length * price_step
        drift += price_length * (price_step - gauge * soft)
        resolved = prices >= _RESOLVED / 10
        moving = np.abs(shares) > _STEP_TOLERANCE
        if not ((moving | (barrier > counts)) & filled & resolved).any():
            empty = unobserved & (cells < _EMPTY * cells[filled].min(initial=1))
            if not (unobserved & ~empty & (prices > _FREE)).any():
                return _Iterate(fixed + cells * ~empty, prices - drift)
        barrier *= 1 - _TO_BOUNDARY * min(length, price_length) ** 2
        barrier = np.maximum(barrier, _LEAST_BARRIER * soft)
    return None
