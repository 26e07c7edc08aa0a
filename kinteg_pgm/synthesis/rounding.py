"""From expected counts to the whole numbers that a population aims for."""

import numpy as np

from ..core.layout import Layout

Array = np.ndarray

ROUND_OFF = 1e-11  # relative; shares that differ by less are the same


def expected_counts(shares: Array, size: int) -> Array:
    """The shares times `size`, where round-off does not spoil a whole number."""
    counts = shares * size
    nearest = counts.round()
    is_whole = np.isclose(counts, nearest, rtol=ROUND_OFF, atol=0)
    return np.where(is_whole, nearest, counts)


def round_at_random(
    expected: Array, drawn: Array, size: int, rng: np.random.Generator
) -> Array:
    """Round each cell up with the chance of its fraction, which leaves no bias.

    The cells that go up are those whose `drawn` count came out high, so that the
    roundings of different tables tend to agree.
    """
    rounded = np.floor(expected)
    fractions = expected % 1
    split = fractions > 0
    if split.any():
        shares = np.minimum(expected[split] / size, 1)
        quantiles = _binomial_quantiles(drawn[split], size, shares, rng)
        goes_up = quantiles > 1 - fractions[split]
        rounded[split] += goes_up
    return rounded


def bounds(layout: Layout, expected: Array, size: int) -> tuple[Array, Array]:
    """The least and the most in each cell, followed by those of each state.

    The states' bounds are those that the cells imply, laid out as `layout.singles()`.
    """
    low = np.floor(expected)
    high = np.ceil(expected)
    singles = layout.singles()
    least = np.zeros(singles.size)
    most = np.full(singles.size, float(size))
    for j, scope in enumerate(layout.scopes):
        for axis, v in enumerate(scope):
            others = tuple(other for other in range(len(scope)) if other != axis)
            states = singles.spans[v]
            least[states] = np.maximum(least[states], layout.table(low, j).sum(others))
            most[states] = np.minimum(most[states], layout.table(high, j).sum(others))
    return np.concatenate([low, least]), np.concatenate([high, most])


def _binomial_quantiles(
    counts: Array, size: int, shares: Array, rng: np.random.Generator
) -> Array:
    """Each count's randomised quantile, which is uniform if the count is binomial."""
    from scipy.special import bdtr  # slow to import, and whole counts do without

    below = np.where(counts > 0, bdtr(np.maximum(counts - 1, 0), size, shares), 0)
    up_to = np.maximum(below, bdtr(counts, size, shares))
    return rng.uniform(below, up_to)
