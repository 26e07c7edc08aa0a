"""Blocks for the few variables that hold a run back, such as two that share a state.

If an occupation is unknown just when the employer is, neither can change alone, so only
jumps move them. The slowest variable sets the length of every run.
"""

import numpy as np

from ...core.layout import Layout
from ...core.potential import Potential
from .chains import Chains
from .diagnostics import RARE_VARIANCE
from .grouping import choose_blocks
from .moves import Moves

Array = np.ndarray

SLOW = 5.0  # sweeps of correlation time
_LAG = 4  # sweeps, which shows such times best
_PAIRS = 4096  # of draws at that lag, whose correlation is then right to about 0.03
_LEAST_CORRELATION = 0.05  # any less is chance
_MOST_SLOW = 1 / 2  # of the variables; more are slow for a reason that no block cures
_CLIQUE_CELLS = 256  # two variables of 16 states
_GAIN = 0.75  # of the price of an independent draw; a lesser saving may be chance


def with_slow_blocks(potential: Potential, moves: Moves, chains: Chains) -> Moves:
    """The moves with such blocks if those pay, by a trial of these warm chains."""
    singles = potential.layout.singles()
    times = _correlation_times(singles, moves, chains)
    slow = set(np.flatnonzero(times > SLOW).tolist())
    if not 0 < len(slow) <= _MOST_SLOW * len(times):
        return moves
    blocks, _ = choose_blocks(potential, _CLIQUE_CELLS, slow)
    if not blocks:
        return moves
    blocked = moves.with_blocks(blocks)
    price = blocked.seconds * _correlation_times(singles, blocked, chains).max()
    return blocked if price < _GAIN * moves.seconds * times.max() else moves


def _correlation_times(singles: Layout, moves: Moves, chains: Chains) -> Array:
    """Of each variable's slowest state, if its correlation falls geometrically."""
    draws = chains.advance(moves, (_PAIRS // chains.count + 2) * _LAG, _LAG)
    before = np.hstack(list(draws[:-1]))
    after = np.hstack(list(draws[1:]))
    shares = singles.tally(before) / before.shape[1]
    missing = np.iinfo(draws.dtype).max
    kept = singles.tally(np.where(before == after, before, missing)) / before.shape[1]
    correlations = (kept - shares**2) / (shares * (1 - shares) + RARE_VARIANCE)
    slowest = singles.per_table(correlations, np.maximum)
    return -2 * _LAG / np.log(np.maximum(slowest, _LEAST_CORRELATION))
