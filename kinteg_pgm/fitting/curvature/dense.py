"""The covariance of a few thousand cells, as a dense matrix."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...core import prices
from ...core.layout import Layout
from ...core.runtime import bare_kernel
from ...inference import exact
from ..linear import Inverse, dense_inverse, nonzero
from ..losses import Loss
from ..oracles import ExactOracle

Array = np.ndarray

MOST_CELLS = 5000  # a factorisation then takes about a second
_BYTES_PER_ENTRY = 32  # the matrix, its factor, and LAPACK's copies

_DRAWS_PER_CELL = 10
# Rare states carry all the curvature in some directions. So draws come from several
# flattened models: each is a power of the model, after its variables' margins have been
# levelled by a share.
_FLATTENINGS = ((1.0, 0.0), (1.0, 0.5), (0.75, 0.4), (0.5, 0.4), (0.3, 0.6))
_RAREST = 1e-12  # a margin is levelled from no further than this
_MISSED = 0.1  # a cell with less than this share of its mass was missed by the draws
# Draws need twice an exact Hessian's steps with a dozen variables, and more with more.
_ROUGHNESS_PER_VARIABLE = 1 / 6
_ROWS_AT_ONCE = 2048  # so that their cells stay in cache


class DenseHessian:
    """The covariance of the moving statistics, by a way with a price in `seconds`."""

    setup_seconds = 0.0

    def __init__(
        self,
        covariance: Callable[[Array, Array, Array], Array],
        seconds: float,
        loss: Loss,
        roughness: float = 1,
    ) -> None:
        self._covariance = covariance
        self._moving = np.flatnonzero(loss.filled)
        self._cells = _cells_behind(loss)
        self._statistics = loss.statistics
        self.seconds = seconds + prices.dense_factorisation(len(self._moving))
        self.roughness = roughness

    def inverse(self, theta: Array, marginals: Array, extra: Array) -> Inverse:
        """The inverse of the covariance, with `extra` added to its diagonal."""
        moving = self._moving
        matrix = self._covariance(self._cells, theta, marginals[: len(theta)])
        scale = marginals[moving]
        if self._statistics:
            rows = self._statistics.rough_matrix[moving][:, self._cells]
            matrix = rows @ (rows @ (np.tril(matrix) + np.tril(matrix, -1).T)).T
            scale = rows.power(2) @ marginals[self._cells]
        matrix[np.diag_indices(len(moving))] += extra[moving]
        solve = dense_inverse(matrix, nonzero(scale + extra[moving]))

        def apply(gradient: Array) -> Array:
            step = np.zeros(len(gradient))
            step[moving] = solve(gradient[moving])
            return step

        return apply


def dense_hessians(oracle: ExactOracle, loss: Loss) -> dict[str, DenseHessian]:
    """The ways that fit in memory: a pass for each cell, listed states, or draws."""
    size = len(_cells_behind(loss))
    largest = max(size, int(loss.filled.sum()))
    if largest > MOST_CELLS or _BYTES_PER_ENTRY * largest**2 > oracle.memory_limit:
        return {}
    plan = oracle.plan
    each_state = len(oracle.model.tables) ** 2 / 2 * prices.COVARIANCE_PER_PAIR
    seconds = size * (plan.seconds + prices.COVARIANCE_PER_PASS)
    ways = {"passes": DenseHessian(partial(_by_passes, oracle), seconds, loss)}
    if isinstance(plan, exact.Enumeration):
        seconds = plan.seconds + plan.states.shape[1] * each_state
        ways["states"] = DenseHessian(partial(_by_states, oracle), seconds, loss)
    seconds = _DRAWS_PER_CELL * size * (each_state + prices.COVARIANCE_PER_DRAW)
    seconds += len(_FLATTENINGS) * plan.seconds
    roughness = max(2, _ROUGHNESS_PER_VARIABLE * len(oracle.model.tables.cards))
    ways["draws"] = DenseHessian(partial(_by_draws, oracle), seconds, loss, roughness)
    return ways


def _cells_behind(loss: Loss) -> Array:
    """The possible cells that the moving statistics are made of."""
    if loss.statistics is None:
        return np.flatnonzero(loss.filled)
    used = abs(loss.statistics.rough_matrix).T @ loss.filled > 0
    return np.flatnonzero(used & loss.allowed[: loss.cells])


def _by_passes(
    oracle: ExactOracle, cells: Array, theta: Array, marginals: Array
) -> Array:
    """A cell's row is the change in all marginals when that cell is the evidence."""
    tables = oracle.model.tables
    owners = tables.per_cell(np.arange(len(tables)))
    matrix = np.empty((len(cells), len(cells)))
    for row, cell in zip(matrix, cells):
        given = theta.copy()
        given[tables.spans[owners[cell]]] = -np.inf
        given[cell] = 0
        conditionals = oracle.evaluate(given)[1]
        row[:] = marginals[cell] * (conditionals - marginals)[cells]
    return matrix


def _by_states(
    oracle: ExactOracle, cells: Array, theta: Array, marginals: Array
) -> Array:
    done = oracle.run(theta)
    assert isinstance(done, exact.EnumerationPass)
    return _covariance(oracle.model.tables, cells, done.states, done.weights)


def _by_draws(
    oracle: ExactOracle, cells: Array, theta: Array, marginals: Array
) -> Array:
    """Each distinct draw stands for its probability over its chance of being drawn.

    That is Horvitz and Thompson's estimate, which is exact for all common states.
    """
    model = oracle.model
    rarity = _rarity(model.tables, marginals)
    proposals = [
        power * oracle.values(theta + share * rarity) for power, share in _FLATTENINGS
    ]
    count = _DRAWS_PER_CELL * len(cells) // len(proposals)
    rng = np.random.default_rng(0)
    draws = []
    log_partitions = []
    for proposal in proposals:
        done = exact.run(oracle.plan, proposal)
        log_partitions.append(done.log_partition)
        draws.append(done.draw(count, rng, n_jobs=1))
    rows = np.hstack(draws)
    keys = rng.random(len(rows)) @ rows  # equal only for equal rows
    rows = rows[:, np.unique(keys, return_index=True)[1]]
    logs = np.array([model.layout.total(proposal, rows) for proposal in proposals])
    chances = np.exp(logs - np.array(log_partitions)[:, None])
    weights = chances[0] / -np.expm1(-count * chances.sum(axis=0))
    weights /= weights.sum()
    matrix = _covariance(model.tables, cells, rows, weights)
    # A cell that the draws missed must not look free to move.
    missed = model.tables.tally(rows, weights) < _MISSED * marginals
    matrix[np.diag_indices(len(cells))] += (_MISSED * marginals * missed)[cells]
    return matrix


def _rarity(tables: Layout, marginals: Array) -> Array:
    """Log-tables that add up to minus the log of each variable's margin."""
    cells, states = tables.states_of_cells()
    holders = np.maximum(np.diff(tables.table_index[0]), 1)
    logs = np.log(np.maximum(tables.one_way(marginals), _RAREST))
    shares = -logs / tables.singles().per_cell(holders)
    return np.bincount(cells, shares[states], tables.size)


def _covariance(tables: Layout, cells: Array, rows: Array, weights: Array) -> Array:
    """The lower triangle of the covariance of some cells, over weighted rows."""
    size = len(cells)
    places = np.full(tables.size, size, np.uint16)  # all other cells share the last
    places[cells] = np.arange(size)
    moments = np.zeros((size + 1, size + 1))
    for first in range(0, len(weights), _ROWS_AT_ONCE):
        part = slice(first, first + _ROWS_AT_ONCE)
        by_row = places[tables.locate(rows[:, part]).T]
        _add_pairs(np.ascontiguousarray(by_row), weights[part], moments)
    covariance = np.empty((size, size))
    _centre(moments, covariance)
    return covariance


@bare_kernel
def _centre(moments: Array, covariance: Array) -> None:
    """An indicator's mean is its second moment. The last row is used as scratch."""
    means = moments[-1]
    for i in range(len(covariance)):
        means[i] = moments[i, i]
        for k in range(i + 1):
            covariance[i, k] = moments[i, k] - means[i] * means[k]


@bare_kernel
def _add_pairs(places: Array, weights: Array, moments: Array) -> None:
    """Add each row's weight for every pair of its cells, given as [row, table]."""
    for j in range(places.shape[1]):  # one table at a time, whose sums stay in cache
        for row in range(len(weights)):
            weight = weights[row]
            if weight > 0:
                own = places[row]
                sums = moments[own[j]]
                for k in range(j + 1):
                    sums[own[k]] += weight
