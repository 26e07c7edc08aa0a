"""What a fit pins down: the share of each row, or its range."""

import numpy as np

from ..table_set import TableSet
from .clusters import local_clusters, tree_clusters
from .constraints import Constraints
from .contradictions import can_hold

Array = np.ndarray

_ROUND_OFF = 1e-9  # relative: a fit this close shows that the stated values can hold
_NEAR = 1e-4  # a fit to 1e-6 that is further from a share has met a real conflict
# Of a program that tries the stated values. A larger one costs more than a finer fit.
_MOST_TREE_ENTRIES = 50_000
# Beyond exact reach there is no finer fit, and the stated values are worth much more.
_MOST_LOCAL_ENTRIES = 500_000


def pinned(
    table_set: TableSet, marginals: Array, margin: float = 0.0, relax: bool = False
) -> Constraints:
    """The stated values if they can hold, and otherwise the fitted ones."""
    stated = stated_if_met(table_set, marginals, margin)
    return stated or fitted(table_set, marginals, margin, relax)


def stated_if_met(
    table_set: TableSet, marginals: Array, margin: float = 0.0
) -> Constraints | None:
    """The stated values, if the fit has them but for its own error.

    With a `margin` the fit was sampled, and only local consistency is checked.
    """
    stated = Constraints.stated(table_set)
    own = stated.measurements
    shares = own.fitted(marginals)
    misses = np.maximum(own.lows - shares, shares - own.highs)
    if not margin and (misses <= _ROUND_OFF * shares).all():
        return stated
    allowance = _row_margins(stated, marginals, margin) if margin else _NEAR
    if (misses > allowance).any() or own.errors.any():
        return None
    layout = stated.layout
    if margin:
        local = local_clusters(layout.cards, layout.scopes)
        clusters = local if local.entries <= _MOST_LOCAL_ENTRIES else None
    else:
        clusters = tree_clusters(layout, _MOST_TREE_ENTRIES)
    return stated if clusters and can_hold(stated, clusters) else None


def fitted(
    table_set: TableSet, marginals: Array, margin: float = 0.0, relax: bool = False
) -> Constraints:
    """The fitted shares. A range stays one, and grows to reach its fitted share.

    Each may be off by as much as a `margin` in every cell allows, except a kept zero.
    """
    stated = Constraints.stated(table_set)
    own = stated.measurements
    shares = own.fitted(marginals)
    margins = _row_margins(stated, marginals, margin) if margin else 0.0
    lows = shares - margins
    highs = shares + margins
    is_range = own.lows < own.highs
    lows = np.where(is_range, np.minimum(lows, own.lows), lows)
    highs = np.where(is_range, np.maximum(highs, own.highs), highs)
    if margin:
        is_certain = own.hard | (own.empty & (not relax))
        lows = np.where(is_certain, own.lows, lows)
        highs = np.where(is_certain, own.highs, highs)
    return stated.between(lows.clip(0, 1), highs.clip(0, 1))


def _row_margins(constraints: Constraints, marginals: Array, margin: float) -> Array:
    """How far each share can move if every cell moves by up to `margin`."""
    own = constraints.measurements
    masses = (own.group_sums @ marginals)[own.groups]
    in_row = own.row_sums.sum(axis=1)
    in_group = (own.group_sums.sum(axis=1) * own.conditional)[own.groups]
    moved = margin * (in_row + own.fitted(marginals) * in_group)
    least_masses = masses - margin * in_group
    return np.divide(
        moved, least_masses, out=np.ones(len(moved)), where=least_masses > 0
    )
