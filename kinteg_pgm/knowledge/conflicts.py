"""Which tables disagree on the variables that they share."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..core.layout import Layout
from ..core.regions import Regions
from .domain import Domain, Label

_COLUMNS = [
    "table",
    "other",
    "variables",
    "cell",
    "probability",
    "other_probability",
    "difference",
]


def find_conflicts(
    domain: Domain,
    layout: Layout,
    probabilities: np.ndarray,
    names: Sequence[Label],
    tol: float,
) -> pd.DataFrame:
    """For each table and each set of variables that it shares, the table and cell that are furthest from it."""
    regions = Regions(layout)
    if not len(regions.links):
        return pd.DataFrame(columns=_COLUMNS)
    links, margins, shared = (
        regions.links,
        regions.margins(probabilities),
        regions.region_cells,
    )
    # The furthest margin on a cell is the least or the greatest, so no pairs are compared.
    ranked = np.lexsort((margins, shared))
    ends = np.cumsum(np.bincount(shared))
    least, greatest = ranked[np.r_[0, ends[:-1]]][shared], ranked[ends - 1][shared]
    furthest = np.where(
        margins - margins[least] > margins[greatest] - margins, least, greatest
    )
    gaps = np.abs(margins - margins[furthest]).round(14)
    owners = links.per_cell(regions.table_of_link)
    worst = np.lexsort((-gaps, links.per_cell(np.arange(len(links)))))[
        links.offsets[:-1]
    ]
    rows = {}
    for cell in worst[np.argsort(-gaps[worst], kind="stable")][
        : np.count_nonzero(gaps[worst] > tol)
    ]:
        a, b = sorted([cell, furthest[cell]], key=owners.__getitem__)
        if (owners[a], owners[b]) not in rows:
            states = domain.decode(links.cell(cell)[1])
            where = (tuple(states), tuple(states.values()))
            rows[owners[a], owners[b]] = (
                names[owners[a]],
                names[owners[b]],
                *where,
                margins[a],
                margins[b],
                gaps[cell],
            )
    return pd.DataFrame(list(rows.values()), columns=_COLUMNS)
