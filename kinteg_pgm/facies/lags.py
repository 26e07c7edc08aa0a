"""Pair statistics of an image at all lags at once, by FFT."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import fft

from ..core.errors import InputError, check_cells, check_count
from .grids import Image

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Transitions:
    """How often each facies lies at each lag from each other one.

    Index it by a lag in the image's axis order: `transitions[0, 3][a, b]` is the probability of `facies[b]` three
    cells along x from `facies[a]`. It is NaN where the image has no cell at that lag from `facies[a]`.
    """

    image: Image
    counts: Array
    """Pairs, as [z, y, x, from, to]. A negative lag is a negative index."""

    @property
    def facies(self) -> Array:
        return self.image.facies

    @property
    def reach(self) -> Array:
        """The longest lag along z, y and x."""
        return np.array(self.counts.shape[:3]) // 2

    @property
    def probabilities(self) -> Array:
        """Laid out as `counts`."""
        return _by_row(self.counts)

    def __getitem__(self, lag: tuple[int, ...]) -> Array:
        lags = self.image.vectors([lag], "The lag")
        if (np.abs(lags) > self.reach).any():
            raise InputError(
                f"The lag {lag} is past the longest, {tuple(self.reach[-len(lag) :].tolist())}. "
                "Raise max_lag, or use a larger image."
            )
        return _by_row(self.at(lags)[0])

    def __repr__(self) -> str:
        return f"Transitions among the facies {self.facies.tolist()}, up to the lag {tuple(self.reach.tolist())}"

    def at(self, lags: Array) -> Array:
        """The counts at lags given as [..., 3]. There are none out of reach."""
        within = (np.abs(lags) <= self.reach).all(axis=-1, keepdims=True)
        return self.counts[tuple(np.moveaxis(lags * within, -1, 0))] * within[..., None]


def transitions(image: Any, max_lag: int | None = None) -> Transitions:
    """Transition probabilities at every lag of up to `max_lag` cells along each axis; by default at all.

    Examples
    --------
    >>> transitions([[0, 0, 1, 1], [0, 0, 1, 1]])[0, 1].tolist()
    [[0.5, 0.5], [0.0, 1.0]]
    """
    image = Image.of(image)
    return count_pairs(
        image,
        max(image.states.shape) if max_lag is None else check_count("max_lag", max_lag),
    )


def table_cells(image: Image, max_lag: int) -> int:
    return (
        math.prod([2 * min(max_lag, size - 1) + 1 for size in image.states.shape])
        * len(image.facies) ** 2
    )


def count_pairs(image: Image, max_lag: int) -> Transitions:
    """Cross-correlate the facies' indicators, padded so that no pair wraps around an edge."""
    check_cells(
        table_cells(image, max_lag),
        f"The tables of all lags up to {max_lag:,}",
        "Lower max_lag or radius.",
    )
    reach, facies = (
        [min(max_lag, size - 1) for size in image.states.shape],
        range(len(image.facies)),
    )
    padded = [
        fft.next_fast_len(size + lag, real=True)
        for size, lag in zip(image.states.shape, reach)
    ]
    check_cells(
        math.prod(padded) * len(facies) // 2,
        "The image's Fourier transforms",
        "Crop the image.",
    )
    spectra = [fft.rfftn((image.states == k).astype(float), padded) for k in facies]
    lags = [np.r_[: lag + 1, -lag:0] for lag in reach]
    counts = np.empty((*map(len, lags), len(facies), len(facies)), np.int32)
    for a, b in combinations_with_replacement(facies, 2):
        pairs = fft.irfftn(spectra[a].conj() * spectra[b], padded)
        counts[..., a, b] = pairs[np.ix_(*lags)].round()
        counts[..., b, a] = pairs[np.ix_(*(-lag for lag in lags))].round()
    return Transitions(image, counts)


def _by_row(counts: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return counts / counts.sum(axis=-1, keepdims=True)
