"""Which tables disagree on the variables that they share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.layout import Layout
from ..core.regions import Regions
from .domain import Domain, Label

Array = np.ndarray

_COLUMNS = [
    "table",
    "other",
    "variables",
    "cell",
    "probability",
    "other_probability",
    "difference",
]
_DIGITS = 14  # round-off beyond these must not decide between equal differences


def find_conflicts(
    domain: Domain,
    layout: Layout,
    probabilities: Array,
    names: Sequence[Label],
    tol: float,
) -> pd.DataFrame:
    """For each table and set of shared variables, the table and cell furthest off."""
    regions = Regions(layout)
    links = regions.links  # a link is one table's margin on one shared set
    if not len(links):
        return pd.DataFrame(columns=_COLUMNS)
    margins = regions.margins(probabilities)
    furthest = _furthest(margins, regions.region_cells)
    gaps = np.abs(margins - margins[furthest]).round(_DIGITS)
    table_of_cell = links.per_cell(regions.table_of_link)

    rows = {}
    for cell in _worst_cells(links, gaps, tol):
        first, second = sorted([cell, furthest[cell]], key=table_of_cell.__getitem__)
        table = table_of_cell[first]
        other = table_of_cell[second]
        if (table, other) in rows:  # already listed, with a larger difference
            continue
        _, states = links.cell(cell)
        labels = domain.decode(states)
        rows[table, other] = (
            names[table],
            names[other],
            tuple(labels),
            tuple(labels.values()),
            margins[first],
            margins[second],
            gaps[cell],
        )
    return pd.DataFrame(list(rows.values()), columns=_COLUMNS)


def _furthest(margins: Array, groups: Array) -> Array:
    """For each margin, the index of the one in its group that differs most from it.

    That is the group's least or its greatest, so no pairs are compared.
    """
    ranked = np.lexsort((margins, groups))
    sizes = np.bincount(groups)
    ends = np.cumsum(sizes)
    least = ranked[ends - sizes][groups]
    greatest = ranked[ends - 1][groups]
    least_is_further = margins - margins[least] > margins[greatest] - margins
    return np.where(least_is_further, least, greatest)


def _worst_cells(links: Layout, gaps: Array, tol: float) -> Array:
    """Each link's cell with the largest gap, if that is over `tol`, largest first."""
    link_of_cell = links.per_cell(np.arange(len(links)))
    worst = np.lexsort((-gaps, link_of_cell))[links.offsets[:-1]]
    worst = worst[gaps[worst] > tol]
    return worst[np.argsort(-gaps[worst], kind="stable")]
