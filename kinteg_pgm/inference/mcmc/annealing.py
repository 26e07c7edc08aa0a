"""Simulated annealing (JB 6.4): many restarts at once, whose best parts are then combined."""

from collections.abc import Callable, Sequence

import numpy as np

from ...core.errors import InputError, check_choice
from ...core.potential import Potential
from ...core.runtime import kernel, on_threads, progress
from .chains import Chains
from .grouping import NARROW, choose_blocks
from .moves import Moves, Scheme
from .settings import CHAINS, Settings
from .starts import find_starts
from .tempering import heat

Array = np.ndarray
Schedule = str | Sequence[float] | Callable[[int], float]

_SECONDS = 8.0  # of one core, by the fixed prices, that the automatic schedule may use
_GIVEN_SWEEPS = 1000
_DENSE = 40  # tables on each variable
_GREEDY = np.full(3, 1e9)


def anneal(
    potential: Potential,
    rng: np.random.Generator,
    schedule: Schedule,
    sweeps: int | None,
    settings: Settings,
) -> Array:
    """The most probable state found."""
    starts = find_starts(potential, settings.chains or CHAINS, rng).states
    blocks = choose_blocks(potential, NARROW)[0] if potential.has_zeros else []
    automatic = isinstance(schedule, str) and schedule == "auto"
    # On two states, Metropolis moves twice as often as Gibbs.
    moves = Moves(
        potential,
        Scheme({} if automatic and max(potential.cards) == 2 else None),
        blocks,
    )
    with progress("Annealing", settings.show_progress, unit=" s of work") as bar:
        chains = Chains(starts, rng, settings.n_jobs, bar.update)

        def cool(betas: Array, best: Array) -> Array:
            for part, soften in [
                (betas, automatic and potential.has_zeros),
                (_GREEDY, False),
            ]:
                chains.advance(
                    moves.replace(heat=heat(part[:, None], soften)), len(part)
                )
            return _combined(potential, best, chains.states, settings.n_jobs)

        best = starts[:, 0].copy()
        if not automatic:
            return cool(
                _given_betas(potential, schedule, sweeps or _GIVEN_SWEEPS), best
            )
        hot, cold = _temperatures(potential)
        if sweeps:
            return cool(np.geomspace(hot, cold, sweeps), best)
        sweeps, price, weights = 32, moves.seconds * len(chains.groups), []
        while True:
            best = cool(np.geomspace(hot, cold, sweeps), best)
            weights.append(potential.log_weight(best[:, None])[0])
            settled = len(weights) > 3 and weights[-1] <= weights[-4] + 1e-9
            sweeps *= 2
            if settled or 2 * sweeps * price > _SECONDS:
                return best


def _spreads(potential: Potential) -> tuple[Array, Array]:
    """For each table, the standard deviation and the range of its logs, without its zeros."""
    layout, finite = potential.layout, potential.values > -np.inf
    values, cells = (
        np.where(finite, potential.values, 0),
        layout.per_table(finite.astype(float)),
    )
    centred = (values - layout.per_cell(layout.per_table(values) / cells)) * finite
    ranges = layout.per_table(centred, np.maximum) - layout.per_table(
        centred, np.minimum
    )
    return np.sqrt(layout.per_table(centred**2) / cells), ranges


def _by_variable(potential: Potential, by_table: Array) -> Array:
    _, starts, members, _ = potential.layout.arrays
    return np.bincount(members, np.repeat(by_table, np.diff(starts)))


def _temperatures(potential: Potential) -> tuple[float, float]:
    """From where the most firmly held variables still move, to where the most loosely held have stopped."""
    fields = np.sqrt(_by_variable(potential, _spreads(potential)[0] ** 2))
    weak, strong = (
        np.quantile(fields[fields > 0], [0.1, 0.9]) if fields.any() else (1, 1)
    )
    return min(0.9 / strong, 0.3 if potential.has_zeros else np.inf), max(
        7 / weak, 2 * potential.has_zeros
    )


def _given_betas(potential: Potential, schedule: Schedule, sweeps: int) -> Array:
    if isinstance(schedule, str):
        check_choice("schedule", schedule, ["auto", "logarithmic"])
        fluctuation = (
            _by_variable(potential, _spreads(potential)[1]).max() or 1
        )  # at least the paper's Delta
        return np.log(np.arange(2, sweeps + 2)) / (len(potential.cards) * fluctuation)
    try:
        betas = np.array(
            [schedule(n + 1) for n in range(sweeps)]
            if callable(schedule)
            else schedule,
            np.float64,
        )
    except (TypeError, ValueError):
        betas = np.empty(0)
    if betas.ndim != 1 or not len(betas) or not (betas >= 0).all():
        raise InputError(
            "A schedule must give an inverse temperature of at least 0 for each sweep."
        )
    return np.clip(betas, 1e-20, _GREEDY[0])  # a zero must stay a zero


def _combined(potential: Potential, best: Array, states: Array, n_jobs: int) -> Array:
    """A state at least as probable as `best`, which is legal, and as every chain's."""
    arrays, values = potential.layout.arrays, potential.values
    if len(arrays[2]) > _DENSE * len(
        best
    ):  # states differ in one great cluster, so only the best can help
        return _absorb(
            *arrays,
            values,
            best.copy(),
            states[:, potential.log_weight(states).argmax()].copy()[None],
        )
    halves = [
        np.ascontiguousarray(half.T) for half in np.array_split(states, 2, axis=1)
    ]
    merged = on_threads(
        lambda others: _absorb(*arrays, values, best.copy(), others), halves, n_jobs
    )
    return _absorb(*arrays, values, merged[0], merged[1][None])


@kernel
def _absorb(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    values: Array,
    best: Array,
    others: Array,
) -> Array:
    """Two states differ in clusters that share no table, so each cluster can come from the better of them."""
    n, tables = len(cards), len(offsets) - 1
    roots, gains = np.empty(n, np.int64), np.empty(n)
    for other in others:
        for v in range(n):
            roots[v], gains[v] = v, 0.0
        for j in range(tables):
            mine, theirs, cluster, gain = 0, 0, -1, 0.0
            for i in range(starts[j], starts[j + 1]):
                v = members[i]
                mine, theirs = mine * cards[v] + best[v], theirs * cards[v] + other[v]
                if best[v] != other[v]:
                    while roots[v] != v:
                        roots[v] = roots[roots[v]]
                        v = roots[v]
                    if cluster < 0:
                        cluster = v
                    elif v != cluster:
                        roots[v] = cluster
                        gain += gains[v]
            if cluster >= 0:
                gains[cluster] += gain + (
                    values[offsets[j] + theirs] - values[offsets[j] + mine]
                )
        for v in range(n):
            root = v
            while roots[root] != root:
                root = roots[root]
            roots[v] = root
            if gains[root] > 0:
                best[v] = other[v]
    return best
