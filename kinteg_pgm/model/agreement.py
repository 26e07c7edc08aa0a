"""Whether noise alone explains how far tables are from the model that fits them best.

The degrees of freedom are the figures that the tables give, less the directions in
which a distribution can move those figures: what is said more than once.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..core.layout import Layout
from ..core.regions import Regions
from ..fitting.measurements import Measurements
from ..knowledge.conflicts.conflict import p_values, scale_free_squares
from ..knowledge.conflicts.margins import full_slots
from ..knowledge.samples import hard, sampled, separate_sample_sizes
from .comparison import Comparison

Array = np.ndarray

_MOST_FIT_ERROR = 0.01  # of a sampling variance, that the fit's own tolerance may add
_ROUND_OFF = 1e-9  # of a sum of shares
_NO_EIGENVALUE = 1e-11  # of unit rows: over round-off, and under a long chain's least
_MOST_PRODUCTS = 20_000_000  # between rows, whose rank then takes seconds


class Agreement(NamedTuple):
    """Pearson's test that all tables are of one population."""

    chi_squared: float = np.nan
    degrees_of_freedom: float = np.nan
    p_value: float = np.nan


def agreement(rows: Comparison, tol: float) -> Agreement:
    """The test, for a model of greatest likelihood. NaN where there is none."""
    table_set = rows.table_set
    sizes = separate_sample_sizes(table_set)
    is_sample = sampled(table_set)
    is_hard = hard(table_set)
    scales = table_set.weights / np.where(is_sample, sizes, table_set.totals)
    scales = scales[~is_hard]
    if not len(scales) or not np.allclose(scales, scales[0], atol=0):
        return Agreement()  # the fit did not weigh the tables by their sizes
    if sizes[is_sample].max(initial=0) * tol**2 > _MOST_FIT_ERROR:
        return Agreement()

    degrees = repeated_figures(rows, np.arange(len(sizes)), tol)
    degrees -= repeated_figures(rows, np.flatnonzero(is_hard[table_set.order]), tol)
    statistic = _pearson(rows, sizes)
    if not degrees > 0:
        return Agreement(statistic, degrees)
    return Agreement(statistic, degrees, float(p_values(statistic, degrees)))


@np.errstate(divide="ignore", invalid="ignore")
def _pearson(rows: Comparison, sizes: Array) -> float:
    table_set = rows.table_set
    row_sizes = rows.sizes * rows.per_row(sizes / table_set.totals)
    counted = (rows.errors > 0) & np.isfinite(row_sizes)
    statistic = (row_sizes * rows.errors**2 / rows.fitted)[counted].sum()
    for place, measured in table_set.statements.items():
        own = measured.measurements
        if own.errors.any():
            span = rows.rows_of(place)
            gaps = rows.fitted[span] - own.shares
            is_whole = are_whole(own.groups, rows.fitted[span], len(own.sizes))
            shares = rows.fitted[span] * is_whole[own.groups]
            squares = scale_free_squares(gaps, shares, own.errors**2, own.groups)
            statistic += squares.sum()
    return float(statistic)


def are_whole(groups: Array, shares: Array, count: int) -> Array:
    """Whether some rows make up their groups, so that one follows from the others."""
    return np.bincount(groups, shares, count) > 1 - _ROUND_OFF


def repeated_figures(rows: Comparison, slots: Array, tol: float) -> float:
    """How many of some tables' figures follow from the others."""
    if not len(slots):
        return 0
    table_set = rows.table_set
    layout = Layout(table_set.layout.cards, [table_set.layout.scopes[j] for j in slots])
    marginals = np.concatenate(
        [rows.marginals[table_set.layout.spans[j]] for j in slots]
    )
    regions = Regions(layout)
    overlap = _overlap(regions, marginals)
    if not table_set.statements:
        return overlap

    own = Measurements.joined([table_set.measurements_of(j) for j in slots])
    fitted = own.fitted(marginals)
    has_mass = (own.group_sums @ marginals > 0)[own.groups]
    is_slack = (own.lows + tol < fitted) & (fitted < own.highs - tol)
    binding = has_mass & (fitted > 0) & ~is_slack
    is_whole = are_whole(own.groups[binding], fitted[binding], len(own.sizes))
    noisy_zeros = has_mass & (fitted == 0) & (own.errors > 0)
    figures = binding.sum() - is_whole.sum() + noisy_zeros.sum()

    directions = np.count_nonzero(marginals) - len(layout) - overlap
    free = (marginals > 0) & ~layout.per_cell(full_slots(table_set)[slots])
    if free.any():
        conditions = [_consistency(regions), _held(own, fitted, binding)]
        matrix = sparse.vstack(conditions, format="csr")[:, np.flatnonzero(free)]
        directions -= free.sum() - rank(matrix)
    return float(max(figures - directions, 0))


def _overlap(regions: Regions, marginals: Array) -> float:
    """The figures that full tables on these scopes would repeat.

    Each shared set of variables has those of its figures that no smaller one has, and
    every holder but the first repeats them.
    """
    if not len(regions.layout):
        return 0
    links = regions.links
    filled = links.per_table((regions.margins(marginals) > 0).astype(int))
    scopes = regions.layout.scopes
    own: dict[int, int] = {}
    regions_of: dict[int, list[int]] = defaultdict(list)  # so far: none is larger
    repeated = 0
    for link, region in enumerate(regions.region_of_link.tolist()):
        held = regions_of[regions.table_of_link[link]]
        if region in own:
            repeated += own[region]
        else:
            variables = set(scopes[region])
            below = sum(own[r] for r in held if variables.issuperset(scopes[r]))
            own[region] = filled[link] - 1 - below
        held.append(region)
    return float(repeated)


def _consistency(regions: Regions) -> sparse.csr_array:
    """[condition, cell]: each table keeps its sum, and agrees with the one before."""
    tables = regions.tables
    ones = np.ones(tables.size)
    sums = sparse.csr_array((ones, np.arange(tables.size), tables.offsets))
    if not len(regions.layout):
        return sums
    links = regions.links
    cells, targets = regions.cells
    shape = (links.size, tables.size)
    margins = sparse.csr_array((np.ones(len(cells)), (targets, cells)), shape)
    later = np.flatnonzero(~links.per_cell(regions.is_first_link))
    before = later - links.per_cell(links.sizes)[later]
    return sparse.vstack([sums, margins[later] - margins[before]])


def _held(own: Measurements, fitted: Array, binding: Array) -> sparse.csr_array:
    """[row, cell]: each binding row keeps its share.

    Only a group's largest row is tied to the group. Each other is tied to the next
    larger, which says the same and keeps the matrix sparse.
    """
    rows = np.flatnonzero(binding)
    rows = rows[np.lexsort((-fitted[rows], own.groups[rows]))]
    groups = own.groups[rows]
    is_first = np.diff(groups, prepend=-1) > 0
    larger = np.roll(rows, 1)
    anchors = np.where(is_first, len(fitted) + groups, larger)
    ratios = fitted[rows] / np.where(is_first, 1, fitted[larger])
    sums = sparse.vstack([own.row_sums, own.group_sums], format="csr")
    return sums[rows] - sums[anchors].multiply(ratios[:, None])


def rank(matrix: sparse.csr_array) -> float:
    """By Sylvester's law of inertia, from the signs of pivots. NaN if too costly."""
    from scipy.sparse.linalg import norm, splu  # slow to import

    lengths = norm(matrix, axis=1)
    rows = np.flatnonzero(lengths > _ROUND_OFF)
    if not len(rows):
        return 0
    matrix = sparse.csr_array(matrix[rows].multiply(1 / lengths[rows, None]))
    if (np.bincount(matrix.indices).astype(float) ** 2).sum() > _MOST_PRODUCTS:
        return np.nan
    shifted = matrix @ matrix.T - _NO_EIGENVALUE * sparse.eye_array(len(rows))
    factors = splu(
        sparse.csc_array(shifted),
        permc_spec="MMD_AT_PLUS_A",
        diag_pivot_thresh=0,
        options={"SymmetricMode": True},
    )
    return float(np.count_nonzero(factors.U.diagonal() > 0))
