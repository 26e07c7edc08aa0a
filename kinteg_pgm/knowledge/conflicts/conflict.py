"""One conflict, and the chance that noise alone gives one as large."""

from typing import NamedTuple

import numpy as np

from ..labels import Label

Array = np.ndarray

DIGITS = 14  # round-off beyond these must not decide between equal differences


class Conflict(NamedTuple):
    """Two tables, by slot, and the figure on which they differ most."""

    table: int
    other: int
    variables: tuple[Label, ...]
    cell: tuple
    given: dict
    probability: float
    other_probability: float
    difference: float
    p_value: float


class Figures(NamedTuple):
    """Some shares or means, as one table has them. NaN where it leaves one open."""

    values: Array
    lows: Array
    highs: Array
    sizes: Array
    """The size of the sample that a share is of; infinite if there is none."""
    variances: Array
    """Of any other noise."""

    def at(self, index: Array | int) -> Figures:
        return Figures(*(array[index] for array in self))


def gaps_between(first: Figures, second: Figures) -> Array:
    """How far the first range lies above the second, or below it if negative."""
    above = np.maximum(first.lows - second.highs, 0)
    below = np.maximum(second.lows - first.highs, 0)
    return (above - below).round(DIGITS)


@np.errstate(divide="ignore", invalid="ignore")
def homogeneity(first: Figures, second: Figures, blocks: Array) -> tuple[Array, Array]:
    """Pearson's chi-squared and its degrees of freedom, for each block of shares.

    A block is one distribution, which two tables both give.
    """
    middle = np.maximum(first.values + second.values, 0) / 2
    own = middle / first.sizes + first.variances
    others = middle / second.sizes + second.variances
    pull = np.nan_to_num(own / (own + others), nan=0.5)
    pooled = np.maximum(first.values + pull * (second.values - first.values), 0)
    variances = pooled * (1 / first.sizes + 1 / second.sizes)
    variances += first.variances + second.variances
    gaps = gaps_between(first, second)
    counts = np.bincount(blocks, variances != 0)
    return scale_free_squares(gaps, pooled, variances, blocks), (counts - 1).clip(0)


@np.errstate(divide="ignore", invalid="ignore")
def scale_free_squares(
    gaps: Array, shares: Array, variances: Array, blocks: Array
) -> Array:
    """Each block's sum of squared gaps, less the part that an error in its total gives.

    That part is 0 for samples. It is not for noisy counts, which were divided by a
    total that is noisy too.
    """
    squares = np.bincount(blocks, np.where(gaps == 0, 0, gaps**2 / variances))
    precisions = np.where(variances > 0, 1 / variances, 0)
    along = np.bincount(blocks, gaps * shares * precisions)
    lengths = np.bincount(blocks, shares**2 * precisions)
    return (squares - np.where(lengths > 0, along**2 / lengths, 0)).clip(0)


def p_values(statistics: Array | float, degrees: Array | float) -> Array:
    """The chi-squared tail. A gap that no noise can give has an infinite statistic."""
    from scipy.special import chdtrc  # slow to import

    return chdtrc(np.maximum(degrees, 1), statistics)
