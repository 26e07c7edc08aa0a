"""The table of two cells at every lag that tells anything."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from ..grids import Image, Shape
from ..lags import count_pairs, pairs_along, table_cells

Array = np.ndarray

_FADED = np.exp(-2)  # a correlation that explains 2% of the variance
_LENGTHS_IN_REACH = 4  # leaves room for the next body, and for rare long ones
_TAPER_SPAN = 0.5  # of the reach, where a Gaussian weight is then down to 0.02
_LEAST_REACH = 16  # cells; shows several periods of a fine, regular pattern
_MOST_CELLS = 2 * 10**7  # of all tables: 80 MB
_SHRINKAGE = 7 / 8  # of the reach, in small steps, until the tables fit
_CUT_OFF_WEIGHT = 0.02  # a pair that an edge or a gap cuts off counts as independent
_MARGIN_TOLERANCE = 1e-11  # relative; tables whose margins differ have no joint
_MOST_SCALINGS = 20_000  # a table that is nearly diagonal converges slowly


class Moments(NamedTuple):
    """What kernels read of the pairs. The last lag is for all that are out of reach."""

    reach: Array
    variances: Array
    """Of each facies' indicator."""
    covariances: Array
    """Of the facies' indicators, as [flat lag, from, to]."""
    correlations: Array
    """Of all facies together, as [flat lag]."""
    crossings: Array
    """What else a lag tells, of one facies by another, as a squared correlation."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """The statistics of two cells."""

    proportions: Array
    lengths: Array
    """The correlation length along z, y and x, in cells."""
    fading: Array
    """Along which axes the correlation fades at all."""
    tables: Array
    """Joint probabilities, as [z, y, x, from, to], with the lag 0 in the middle."""

    @classmethod
    def of(cls, image: Image) -> Pairs:
        lengths = correlation_lengths(partial(_correlation, image), image.shape)
        reach = reach_for(lengths, image.shape, len(image.facies))
        counts = count_pairs(image, reach.tolist(), np.float32).counts
        counts = np.fft.fftshift(counts, (0, 1, 2))

        # Long lags rest on few bodies, so they fade into independence.
        seen = np.einsum("...ab->...", counts)
        cut_off = seen.max() - seen
        weights = _taper(reach, lengths) / (seen + _CUT_OFF_WEIGHT * cut_off)
        independence = np.outer(image.proportions, image.proportions)
        tables = np.multiply(counts, weights[..., None, None], dtype=np.float32)
        rest = (1 - seen * weights)[..., None, None]
        tables += np.multiply(rest, independence, dtype=np.float32)
        return cls(image.proportions, lengths, lengths < image.shape, tables)

    @property
    def reach(self) -> Array:
        """The longest lag along z, y and x."""
        return np.array(self.tables.shape[:3]) // 2

    def left_by(self, lags: Array) -> float:
        """The variance of all indicators that cells at these lags leave unexplained."""
        points = np.pad(lags, [(1, 0), (0, 0)])
        tables = self.at((points[:, None] - points).reshape(-1, 3))
        agreement = np.einsum("haa->h", tables).reshape(len(points), -1)
        covariances = agreement - self.proportions @ self.proportions
        weights = np.linalg.lstsq(covariances[1:, 1:], covariances[1:, 0])[0]
        return float(covariances[0, 0] - weights @ covariances[1:, 0])

    def at(self, lags: Array) -> Array:
        """The tables at some lags, as [lag, from, to]."""
        within = (np.abs(lags) <= self.reach).all(axis=1)
        independence = np.outer(self.proportions, self.proportions)
        tables = np.tile(independence, (len(lags), 1, 1))
        tables[within] = self.tables[tuple((lags[within] + self.reach).T)]
        return tables

    @cached_property
    def moments(self) -> Moments:
        facies = len(self.proportions)
        centred = (np.eye(facies) - self.proportions).astype(np.float32)
        tables = self.tables.reshape(-1, facies, facies)
        covariances = np.zeros((len(tables) + 1, facies, facies), np.float32)
        np.einsum(
            "ia,hij,jb->hab",
            centred,
            tables,
            centred,
            out=covariances[:-1],
            optimize=True,
        )
        traces = np.einsum("haa->h", covariances)
        squares = np.einsum("hab,hab->h", covariances, covariances)
        zero = len(tables) // 2
        tiny = np.finfo(np.float32).tiny  # a single facies does not vary
        correlations = traces / max(traces[zero], tiny)
        crossings = (squares / max(squares[zero], tiny) - correlations**2).clip(0)
        variances = self.proportions * (1 - self.proportions)
        return Moments(self.reach, variances, covariances, correlations, crossings)


def correlation_lengths(
    correlation: Callable[[int, int], float], shape: Shape
) -> Array:
    """Along each axis, the lag at which `correlation(axis, lag)` has all but gone.

    The fall is from its value at one cell, so that noise does not hide the bodies.
    Where it never goes, the length is the size of the axis.
    """
    lengths = np.array(shape, float)
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        lag = 1
        here = correlation(axis, lag)
        level = abs(here) * _FADED
        while here > level and 2 * lag < size:
            further = correlation(axis, 2 * lag)
            if further <= level:
                lengths[axis] = lag * (1 + (here - level) / (here - further))
            lag *= 2
            here = further
        if lag == 1 and here <= level:
            lengths[axis] = 1
    return lengths


def reach_for(lengths: Array, shape: Shape, facies: int) -> Array:
    """The longest lags that are worth a table, and affordable."""
    wanted = np.maximum(_LENGTHS_IN_REACH * lengths, _LEAST_REACH)
    reach = np.minimum(wanted, np.array(shape) - 1).astype(np.int64)
    while table_cells(reach.tolist(), facies) > _MOST_CELLS:
        axis = np.argmax((reach - 1) / lengths)
        reach[axis] *= _SHRINKAGE
    return reach


def with_margins(tables: Array, margin: Array) -> Array:
    """Scale the rows and columns of each table, which keeps every odds ratio."""
    # As [row, column, table], since NumPy is fast along the last axis only.
    tables = tables.transpose(1, 2, 0).copy()
    for _ in range(_MOST_SCALINGS):
        row_ratios = margin[:, None] / tables.sum(axis=1)
        tables *= row_ratios[:, None]
        tables *= margin[:, None] / tables.sum(axis=0)
        if np.abs(row_ratios - 1).max(initial=0) < _MARGIN_TOLERANCE:
            break
    return tables.transpose(2, 0, 1)


def _correlation(image: Image, axis: int, lag: int) -> float:
    """1 if cells at this lag always agree, and 0 if they do so only by chance."""
    first, second = pairs_along(image.states, axis, lag)
    both = np.logical_and(*pairs_along(image.known, axis, lag))
    by_chance = np.count_nonzero(both) * (1 - image.proportions @ image.proportions)
    if not by_chance:
        return 0.0
    return 1 - np.count_nonzero((first != second) & both) / by_chance


def _taper(reach: Array, lengths: Array) -> Array:
    """Weights as [z, y, x] that fall from 1 at the lag 0 to little at the reach."""
    spans = np.maximum(reach, _LENGTHS_IN_REACH * lengths) * _TAPER_SPAN
    along = [
        np.exp(-((np.arange(-longest, longest + 1) / span) ** 2))
        for longest, span in zip(reach, spans)
    ]
    return reduce(np.multiply.outer, along)
