"""Facies probabilities at unsampled places, from the nearest data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ..core.errors import check_cells
from .grids import Data, Image, distinct_rows
from .local import TOLERANCE, LocalModels

Array = np.ndarray

_MOST_PLACES = 2_000_000  # each holds the offsets of all its neighbours at once
_RADIUS_SLACK = 1e-6  # the tree's bound is strict, but a datum at the radius counts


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
    """Estimate the probability of each facies at some places.

    It is the conditional, given the nearest data, of the distribution with the least
    relative entropy that has the image's table for every pair among the place and
    those data.

    Parameters
    ----------
    image
        Whole facies codes, indexed [y, x] or [z, y, x].
    places
        A list of cell indices, in the image's axis order. They may lie outside it.
    data
        Hard data, as `{index: facies}`.
    proportions
        The share of each facies, if not the image's: a dict, or a list in the order of
        the sorted codes.
    neighbours
        How many data to use. By default 8, or fewer with more than four facies.
    radius
        How far to look for them, in cells. By default half the image's longest side,
        or less for a large image.
    tol
        The largest error of a fitted table's cell.
    show_progress
        Whether a long run shows a progress bar.

    Returns
    -------
    pandas.DataFrame
        A row for each place, and a column for each facies in the order of their codes.

    Examples
    --------
    >>> layers = np.repeat([1, 2, 1, 1, 2], 4)[:, None] * np.ones(20, int)
    >>> shares = estimate(layers, [(5, 4), (9, 4)], {(5, 2): 2, (9, 6): 1})
    >>> shares.idxmax(axis=1).to_dict()
    {(5, 4): 2, (9, 4): 1}
    """
    image = Image.of(image)
    cells = image.vectors(places, "places")
    data_places, data_states = image.data(data)
    remedy = "Ask for fewer places at a time."
    check_cells(len(cells), "The estimate", remedy, _MOST_PLACES)

    local = LocalModels(image, neighbours, radius, proportions, tol)
    shares = _probabilities(local, cells, data_places, data_states, show_progress)

    axes = np.shape(places)[-1] or 3  # as many as the user gave
    names = ["z", "y", "x"][-axes:]
    index = pd.MultiIndex.from_arrays(list(cells.T[-axes:]), names=names)
    return pd.DataFrame(shares, index, pd.Index(image.facies, name="facies"))


def estimate_grid(
    image: Any, shape: Sequence[int], data: Data, **options: Any
) -> Array:
    """Estimate the probability of each facies in every cell of a grid.

    Parameters
    ----------
    image
        Whole facies codes, indexed [y, x] or [z, y, x].
    shape
        The grid's (ny, nx) or (nz, ny, nx).
    data
        Hard data within the grid, as `{index: facies}`.
    **options
        Those of `estimate`: `proportions`, `neighbours`, `radius`, `tol` and
        `show_progress`.

    Returns
    -------
    numpy.ndarray
        A map for each facies, in the order of their codes, as [facies, *shape].
    """
    checked = Image.of(image)
    grid = checked.grid(shape)
    remedy = "Use a smaller grid, or average realisations."
    check_cells(math.prod(grid), "The estimate", remedy, _MOST_PLACES)
    checked.data(data, grid)  # `estimate` would accept data outside the grid

    every_cell = np.indices(grid).reshape(3, -1).T
    shares = estimate(image, every_cell, data, **options).to_numpy()
    return shares.T.reshape(-1, *shape).copy()


def _probabilities(
    local: LocalModels, cells: Array, places: Array, states: Array, show_progress: bool
) -> Array:
    """As [cell, facies], given hard data with these places and states."""
    count = local.neighbours
    distances, nearest = KDTree(places).query(
        cells, range(1, count + 1), distance_upper_bound=local.radius + _RADIUS_SLACK
    )
    no_datum = len(places)  # the tree's mark for a missing neighbour
    on_datum = distances[:, 0] == 0
    own_states = states[nearest[on_datum, 0]]
    nearest[on_datum] = no_datum  # a datum's own cell needs no fit
    # The data are sorted too, so equal configurations are then listed alike.
    nearest.sort(axis=1)

    # A missing neighbour has the offset 0 and the state 0.
    padded_places = np.pad(places, [(0, 1), (0, 0)])
    padded_states = np.append(states, 0)
    offsets = padded_places[nearest] - cells[:, None]
    offsets[nearest == no_datum] = 0
    configurations, configuration_of = distinct_rows(offsets.reshape(-1, 3 * count))
    factors = local.fit(configurations.reshape(-1, count, 3), show_progress)

    facies = factors.shape[-1]
    weights = np.ones((len(cells), facies))
    for j, neighbour_states in enumerate(padded_states[nearest.T]):
        weights *= factors[configuration_of, j, neighbour_states]
    weights[on_datum] = np.eye(facies)[own_states]
    return weights / weights.sum(axis=1, keepdims=True)
