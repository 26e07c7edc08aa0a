"""Facies probabilities at unsampled places, from the nearest data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..core.errors import check_cells
from .grids import Data, Image
from .local import TOLERANCE, LocalModels, distinct

Array = np.ndarray

_MOST_PLACES = 2_000_000


def estimate(
    image: Any,
    places: Any,
    data: Data,
    *,
    proportions: Any = None,
    neighbours: int | None = None,
    radius: int | None = None,
    tol: float = TOLERANCE,
    show_progress: bool = True,
) -> pd.DataFrame:
    """The probability of each facies (columns) at each place (rows).

    It is the conditional, given the nearest data, of the distribution with the least relative entropy that has the
    image's table for every pair among the place and those data.

    Parameters
    ----------
    image
        Whole facies codes, indexed [y, x] or [z, y, x].
    places
        A list of cell indices, in the image's axis order. They may lie outside the image.
    data
        Hard data, as `{index: facies}`.
    proportions
        The share of each facies, if not the image's: a dict, or a list in the order of the sorted codes.
    neighbours
        How many data to use. By default 8, or fewer where there are more than four facies.
    radius
        How far to look for them, in cells. By default half the image's longest side, or less for a large image.
    tol
        The largest error of a fitted table's cell.

    Examples
    --------
    >>> layers = np.repeat([1, 2, 1, 1, 2], 4)[:, None] * np.ones(20, int)
    >>> estimate(layers, [(5, 4), (9, 4)], {(5, 2): 2, (9, 6): 1}).idxmax(axis=1).to_dict()
    {(5, 4): 2, (9, 4): 1}
    """
    image = Image.of(image)
    cells, (known, states) = image.vectors(places, "places"), image.data(data)
    check_cells(
        len(cells), "The estimate", "Ask for fewer places at a time.", _MOST_PLACES
    )
    local = LocalModels(image, neighbours, radius, proportions, tol)
    shares = _probabilities(local, cells, known, states, show_progress)
    axes = np.shape(places)[-1] or 3
    index = pd.MultiIndex.from_arrays(
        list(cells.T[-axes:]), names=["z", "y", "x"][-axes:]
    )
    return pd.DataFrame(shares, index, pd.Index(image.facies, name="facies"))


def estimate_grid(
    image: Any, shape: Sequence[int], data: Data, **options: Any
) -> Array:
    """A probability map for each facies, in the order of their codes, as [facies, *shape]. See `estimate`."""
    checked = Image.of(image)
    grid = checked.grid(shape)
    check_cells(
        math.prod(grid),
        "The estimate",
        "Use a smaller grid, or average realisations.",
        _MOST_PLACES,
    )
    checked.data(data, grid)
    return (
        estimate(image, np.indices(grid).reshape(3, -1).T, data, **options)
        .to_numpy()
        .T.reshape(-1, *shape)
        .copy()
    )


def _probabilities(
    local: LocalModels, cells: Array, places: Array, states: Array, show_progress: bool
) -> Array:
    count = local.neighbours
    distances, nearest = KDTree(places).query(
        cells, range(1, count + 1), distance_upper_bound=local.radius + 1e-6
    )
    on_datum, under = distances[:, 0] == 0, nearest[:, 0].copy()
    nearest[on_datum] = len(places)  # the tree's mark for no neighbour
    nearest.sort(
        axis=1
    )  # the data are sorted too, so equal configurations are listed alike
    offsets = np.pad(places, [(0, 1), (0, 0)])[nearest] - cells[:, None]
    offsets[nearest == len(places)] = 0
    configurations, which = distinct(offsets.reshape(-1, 3 * count))
    factors = local.fit(configurations.reshape(-1, count, 3), show_progress)
    weights = np.ones((len(cells), factors.shape[-1]))
    for j, seen in enumerate(np.append(states, 0)[nearest.T]):
        weights *= factors[which, j, seen]
    weights[on_datum] = np.eye(weights.shape[1])[states[under[on_datum]]]
    return weights / weights.sum(axis=1, keepdims=True)
