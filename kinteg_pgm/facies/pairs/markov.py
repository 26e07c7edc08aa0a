"""Pair tables without an image: the Markov chains of Carle and Fogg's T-PROGS.

Along each axis a matrix of *rates* R gives the transitions exp(R h) at the lag h.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ...core.errors import InputError, option, quoted
from ..grids import Shape, distinct_rows
from .tables import Pairs, correlation_lengths, reach_for, with_margins

Array = np.ndarray

ENDLESS = 2**16
"""The size of an axis that is modelled without an image."""

_REACH = 0.6  # of an image's, since a chain has no further bodies to show
_SQUARINGS = 9  # in the exponential; three terms of its series are then good to 1e-6
_LENGTH_SLACK = 0.02  # relative; lengths are typed with two or three digits
_LEAST_FLOW = 1e-12  # lets a table with zeros be scaled
_PRIOR_CONTACTS = 0.1  # of each kind, so that a facies seen once can begin and end
_LEAST_EIGENVALUE = 0.02  # of one step; a facies that forgets faster is plain noise
_RATIOS = 2 ** np.arange(-2, 12, 0.125)  # lateral over vertical lengths, to choose from
_LATERAL_NEIGHBOURS = 4  # of each sample, in its own layer
_LEAST_SUPPORT = 3.0  # log-likelihood; as for a one-sided test at 1%


def chain_pairs(proportions: Array, rates: Array, shape: Shape) -> Pairs:
    """The tables of chains with the rates [axis, from, to], per cell."""

    def correlation(axis: int, lag: int) -> float:
        same = proportions @ np.diag(_exponential(rates[axis] * lag))
        chance = proportions @ proportions
        return float((same - chance) / (1 - chance))

    lengths = correlation_lengths(correlation, shape)
    reach = reach_for(_REACH * lengths, shape, len(proportions))
    lags = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    half = _tables(proportions, rates, lags[: len(lags) // 2 + 1]).astype(np.float32)
    tables = np.concatenate([half, half[-2::-1].swapaxes(1, 2)])  # at the opposite lags
    tables = tables.reshape(*2 * reach + 1, *rates.shape[1:])
    return Pairs(proportions, lengths, lengths < shape, tables)


def rates_from_lengths(
    proportions: Array, lengths: Array, embedded: Array | None, facies: list[int]
) -> Array:
    """Along one axis. One length may be NaN: that facies is the background.

    `embedded` has the chance of each next facies, given that a body ends.
    """
    bodies = proportions / lengths  # how many begin, in one cell's length
    if np.isnan(lengths).any():
        flows = _flows_with_background(proportions, bodies, embedded, facies)
    else:
        flows = _flows_of_most_entropy(bodies, embedded, facies)
    return (flows - np.diag(flows.sum(axis=1))) / proportions[:, None]


def rates_from_logs(
    places: Array, states: Array, proportions: Array, axis: int
) -> Array:
    """Those whose first step has the contacts of adjacent samples along an axis."""
    following = places + (np.arange(3) == axis)
    _, which = distinct_rows(np.vstack([places, following]))
    second = which[len(places) :]
    adjacent = second < len(places)
    if not adjacent.any():
        raise InputError(
            f"No two data are adjacent along {'zyx'[axis]}, so they show no "
            "transitions. Give logs with a sample in every cell, or use from_lengths."
        )
    counts = np.full((len(proportions),) * 2, _PRIOR_CONTACTS)
    np.add.at(counts, (states[adjacent], states[second[adjacent]]), 1)
    step = with_margins(counts[None], proportions)[0] / proportions[:, None]
    values, vectors = np.linalg.eig(step)
    values = np.where(values.real > _LEAST_EIGENVALUE, values, _LEAST_EIGENVALUE)
    return (vectors * np.log(values) @ np.linalg.inv(vectors)).real


def lateral_rates(proportions: Array, vertical: Array) -> Array:
    """By Walther's law, facies that follow each other also lie side by side."""
    return (vertical + _reversed(proportions, vertical)) / 2


def likeliest_ratio(
    places: Array, states: Array, proportions: Array, lateral: Array, axis: int
) -> float:
    """The lateral over the vertical lengths, from samples of one layer in two wells."""
    apart = places * np.where(np.arange(3) == axis, ENDLESS, 1)
    ranks = range(2, 2 + _LATERAL_NEIGHBOURS)
    distances, others = KDTree(apart).query(apart, ranks, distance_upper_bound=ENDLESS)
    first, rank = np.nonzero(np.isfinite(distances))
    second = others[first, rank]
    lags, lag_of = np.unique(distances[first, rank], return_inverse=True)

    scores = []
    for ratio in _RATIOS:
        steps = _exponential(lateral * (lags / ratio)[:, None, None])
        chances = steps[lag_of, states[first], states[second]].clip(_LEAST_FLOW)
        scores.append(np.log(chances / proportions[states[second]]).sum())
    # A pair is met from both ends, and again in each layer of the same two beds.
    repeats = 2 * max(1, -2 / (proportions @ np.diag(lateral)))
    if max(scores) / repeats < _LEAST_SUPPORT:
        raise InputError(
            "The wells are too few or too far apart to show how long the bodies are. "
            f"Give {option('elongation')}: their length over their thickness, in cells."
        )
    return float(_RATIOS[np.argmax(scores)])


def embedded_matrix(given: Any, facies: list[int]) -> Array:
    """A user's {from: {to: probability}}, as an array. What is left out is 0."""
    matrix = np.zeros((len(facies), len(facies)))
    try:
        rows = given if isinstance(given, Mapping) else given.to_dict("index")
        for first, row in rows.items():
            for second, share in row.items():
                matrix[facies.index(first), facies.index(second)] = share
    except AttributeError, TypeError, ValueError:
        matrix[:] = -1
    matrix = np.nan_to_num(matrix) * (1 - np.eye(len(facies)))
    if (matrix < 0).any() or (matrix.sum(axis=1) > 1 + _LENGTH_SLACK).any():
        raise InputError(
            f"embedded is {given!r:.80}; give {{from: {{to: probability}}}} among the "
            f"facies {quoted(facies)}, with rows that add up to at most 1."
        )
    return matrix


def _flows_with_background(
    proportions: Array, bodies: Array, embedded: Array | None, facies: list[int]
) -> Array:
    """The contacts in one cell's length. The background takes all that are left."""
    background = np.isnan(bodies)
    bodies = np.nan_to_num(bodies)
    if embedded is None:
        # A body ends against the others in proportion, as far as both have ends.
        flows = np.outer(bodies / (1 - proportions), proportions)
        flows = np.minimum(flows, flows.T)
    else:
        flows = bodies[:, None] * embedded * ~background
    np.fill_diagonal(flows, 0)
    ends = bodies - flows.sum(axis=1)
    starts = bodies - flows.sum(axis=0)
    short = starts < -_LENGTH_SLACK * bodies
    if short.any():
        raise InputError(
            f"embedded leads into the facies {facies[short.argmax()]} more often than "
            "its proportion and length allow. Lower those chances, or shorten it."
        )
    flows[:, background] = ends.clip(0)[:, None]
    flows[background] = starts.clip(0)
    return flows


def _flows_of_most_entropy(
    bodies: Array, embedded: Array | None, facies: list[int]
) -> Array:
    """The contacts closest to `embedded`, or to chance, that give each its bodies."""
    others = 1 - np.eye(len(bodies))
    seed = others if embedded is None else (embedded + _LEAST_FLOW) * others
    flows = with_margins(seed[None], bodies)[0]
    excess = np.abs(flows.sum(axis=1) / bodies - 1)
    if excess.max() > _LENGTH_SLACK:
        raise InputError(
            f"With these proportions and lengths, the facies {facies[bodies.argmax()]} "
            "has more bodies than the others can separate. Leave out the length of one "
            "facies, the background, and it will follow from the rest."
        )
    return flows


def _tables(proportions: Array, rates: Array, lags: Array) -> Array:
    """Off the axes, a lag mixes their rates, so that lengths lie on an ellipsoid."""
    speeds = -np.einsum("a,iaa->i", proportions, rates)
    parts = (lags * speeds) ** 2
    distances = np.sqrt(parts.sum(axis=1, keepdims=True))
    weights = parts / np.maximum(distances * speeds, _LEAST_FLOW)
    signed = np.hstack([weights * (lags > 0), weights * (lags < 0)])
    both_ways = np.concatenate([rates, _reversed(proportions, rates)])
    steps = _exponential(np.tensordot(signed, both_ways, 1))
    return proportions[:, None] * steps.clip(0)


def _reversed(proportions: Array, rates: Array) -> Array:
    """The same chain, run backwards."""
    return rates.swapaxes(-1, -2) * proportions / proportions[:, None]


def _exponential(matrices: Array) -> Array:
    """SciPy's takes many times as long on a stack of small matrices."""
    norm = max(np.abs(matrices).max(initial=0), 1)
    squarings = _SQUARINGS + int(np.log2(norm))
    small = matrices / 2**squarings
    result = np.eye(matrices.shape[-1]) + small + small @ small / 2
    for _ in range(squarings):
        result = result @ result
    return result
