"""How likely the data are, under each facies of a cell.

By the chain rule it is the product of each datum's probability given the cell, any
drawn cells and the data before it. Each of those is the linear prediction from the pair
tables, kept above zero. So data that repeat each other count once, and one elimination
gives all the factors, for many realisations at a time.
"""

from typing import NamedTuple

import numpy as np

from ...core.runtime import routine, subroutine
from ..pairs.tables import Moments
from .neighbours import Choice, choose, lag_index
from .trend import share_at

Array = np.ndarray

_SOFTNESS = 0.07  # of an indicator's deviation: about the error of a linear prediction
_LEAST_ROUNDING = 0.01  # of that, squared: a datum that the image rules out can happen
_NUGGET = 0.005  # of its variance, since counted tables need not be positive definite
_MOST_UNKNOWNS = 64  # of a system by default, as its cost grows with their cube


class Evidence(NamedTuple):
    """The data, and all that is needed to weigh them."""

    places: Array
    states: Array
    """As [datum, version]. Only soft data differ between versions."""
    trend: Array
    moments: Moments
    radius: float
    """In cells. Data further away are not heard."""


class System(NamedTuple):
    """Room for `weigh`."""

    choice: Choice
    states: Array
    """Of the points, as [point, version]."""
    matrix: Array
    """Covariances, then a column for each version and each facies of the centre."""
    shares: Array
    """One prediction."""
    priors: Array
    """The centre's probabilities given only the drawn cells, as [facies, version]."""
    likelihoods: Array
    """The result, as [facies, version], up to a factor for each version."""

    @classmethod
    def empty(
        cls, evidence: Evidence, drawn: int, candidates: int, most: int
    ) -> System:
        facies = evidence.trend.shape[-1]
        versions = evidence.states.shape[1]
        points = drawn + 1 + most
        unknowns = points * (facies - 1)
        return cls(
            Choice.empty(drawn, candidates, most),
            np.zeros((points, versions), np.uint8),
            np.zeros((unknowns, unknowns + versions + facies), np.float32),
            np.zeros(facies),
            np.ones((facies, versions)),
            np.ones((facies, versions)),
        )


def affordable(points: int, facies: int) -> int:
    """So many points, or fewer if there are many facies."""
    return int(max(2, min(points, _MOST_UNKNOWNS // max(1, facies - 1))))


@subroutine
def offer(
    evidence: Evidence, choice: Choice, centre: int, count: int, datum: int
) -> int:
    """Add a datum to `count` points if it is within reach. Returns the new count."""
    distance = 0.0
    for axis in range(3):
        choice.points[count, axis] = evidence.places[datum, axis]
        distance += float(choice.points[count, axis] - choice.points[centre, axis]) ** 2
    choice.data[count] = datum
    in_reach = lag_index(evidence.moments.reach, choice.points, centre, count) >= 0
    return count + (in_reach and 0 < distance <= evidence.radius**2)


@routine
def weigh(evidence: Evidence, system: System, centre: int, count: int) -> bool:
    """Find the likelihoods from the points on offer, and say if any datum was heard.

    The places and states of the drawn cells before `centre` must be filled in.
    """
    system.likelihoods[:] = 1.0
    if count == centre + 1:
        return False
    chosen = choose(evidence.moments, system.choice, centre, count)
    if not chosen:
        return False
    points = centre + 1 + chosen
    for point in range(centre + 1, points):
        for version in range(system.states.shape[1]):
            datum = system.choice.data[point]
            system.states[point, version] = evidence.states[datum, version]

    _set_up(evidence, system, centre, points)
    for point in range(points):
        if point == centre:
            _find_priors(evidence, system, centre, points)
        if point > centre:
            _multiply(evidence, system, point, points)
        _eliminate(evidence.moments, system, point, points)
    return True


@routine
def _set_up(evidence: Evidence, system: System, centre: int, points: int) -> None:
    """Fill the upper triangle, and the indicators less their means beside it.

    The last facies has no row, since the others determine it.
    """
    moments = evidence.moments
    places = system.choice.points
    facies, versions = system.likelihoods.shape
    size = facies - 1
    right = points * size
    for i in range(points):
        rows = system.matrix[i * size : (i + 1) * size]
        for j in range(i, points):
            table = moments.covariances[lag_index(moments.reach, places, i, j)]
            for a in range(size):
                for b in range(size):
                    rows[a, j * size + b] = table[a, b]
        for a in range(size):
            mean = share_at(evidence.trend, places[i], a)
            rows[a, i * size + a] *= 1 + _NUGGET
            for version in range(versions):
                state = system.states[i, version]
                rows[a, right + version] = ((state == a) - mean) * (i != centre)
            for k in range(facies):
                rows[a, right + versions + k] = ((k == a) - mean) * (i == centre)


@routine
def _eliminate(moments: Moments, system: System, point: int, points: int) -> None:
    """Remove from the later rows what a point predicts of them."""
    facies, versions = system.likelihoods.shape
    size = facies - 1
    end = points * size + versions + facies
    for a in range(size):
        i = point * size + a
        pivot = system.matrix[i, i]
        if pivot <= _NUGGET * moments.variances[a]:
            continue
        for j in range(i + 1, points * size):
            weight = system.matrix[i, j] / pivot
            source = system.matrix[i, j:end]
            target = system.matrix[j, j:end]
            for column in range(len(source)):
                target[column] -= weight * source[column]


@routine
def _find_priors(evidence: Evidence, system: System, centre: int, points: int) -> None:
    """The centre's rows hold minus what the drawn cells add to its means."""
    facies, versions = system.priors.shape
    size = facies - 1
    for version in range(versions):
        for a in range(size):
            mean = share_at(evidence.trend, system.choice.points[centre], a)
            change = system.matrix[centre * size + a, points * size + version]
            system.shares[a] = mean - change
        total = _round_off(evidence.moments, system.shares, centre)
        for a in range(facies):
            system.priors[a, version] = system.shares[a] / total


@routine
def _multiply(evidence: Evidence, system: System, point: int, points: int) -> None:
    """Multiply in a datum's probability. Its rows hold what is not predicted of it."""
    facies, versions = system.likelihoods.shape
    size = facies - 1
    right = points * size
    rows = system.matrix[point * size : (point + 1) * size]
    for version in range(versions):
        state = system.states[point, version]
        for k in range(facies):
            for a in range(size):
                surprise = rows[a, right + version] + rows[a, right + versions + k]
                system.shares[a] = (state == a) - surprise
            total = _round_off(evidence.moments, system.shares, point)
            system.likelihoods[k, version] *= system.shares[state] / total


@subroutine
def _round_off(moments: Moments, shares: Array, given: int) -> float:
    """Fill in the last of the predictions from `given` points, and lift all above zero.

    A hyperbola rounds off the corner of max(share, 0). Returns their new sum.
    """
    # From one point a linear prediction is exact, so it is hardly rounded.
    bend = 4 * _SOFTNESS**2 * max(1 - 1 / max(given, 1), _LEAST_ROUNDING)
    shares[-1] = 1.0
    for a in range(len(shares) - 1):
        shares[-1] -= shares[a]
    total = 0.0
    for a in range(len(shares)):
        shares[a] += np.sqrt(shares[a] ** 2 + bend * moments.variances[a])
        total += shares[a]
    return total
