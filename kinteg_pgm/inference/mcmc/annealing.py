"""Simulated annealing (JB 6.4): many restarts at once, whose best parts are joined."""

from collections.abc import Callable, Sequence

import numpy as np

from ...core.errors import InputError, check_choice
from ...core.potential import Potential
from ...core.runtime import progress
from .chains import Chains
from .crossover import crossover
from .grouping import NARROW, choose_blocks
from .moves import Moves, Scheme
from .settings import CHAINS, Settings
from .starts import find_starts
from .tempering import heat

Array = np.ndarray
Schedule = str | Sequence[float] | Callable[[int], float]

_SECONDS = 8.0  # of one core, by the fixed prices, that the automatic schedule may use
_FIRST_SWEEPS = 32  # of that schedule, which doubles them; easy models need no more
_PATIENCE = 3  # doublings without a gain, after which it stops
_LEAST_GAIN = 1e-9  # in log-weight; less is round-off
_GIVEN_SWEEPS = 1000  # of a user's schedule that does not say how long it is

_LEAST_BETA = 1e-20  # a zero must stay a zero
_GREEDY_BETA = 1e9
_GREEDY_SWEEPS = 3  # at the end, which take each chain to the top of its mode

# Beta times a variable's field is about the log-odds against its moving. The schedule
# starts where the strongest fields still allow moves, and ends where the weakest do
# not. Quantiles keep a few outliers from stretching it.
_HOT_LOG_ODDS = 0.9
_COLD_LOG_ODDS = 7
_FIELD_QUANTILES = (0.1, 0.9)
# Softened zeros must be crossed at first, and be hard again for the last stretch.
_HOT_BETA_WITH_ZEROS = 0.3
_COLD_BETA_WITH_ZEROS = 2


def anneal(
    potential: Potential,
    rng: np.random.Generator,
    schedule: Schedule,
    sweeps: int | None,
    settings: Settings,
) -> Array:
    """The most probable state found."""
    automatic = isinstance(schedule, str) and schedule == "auto"
    with progress("Annealing", settings.show_progress, unit=" s of work") as bar:
        annealer = _Annealer(potential, rng, settings, automatic, bar.update)
        if not automatic:
            annealer.cool(_given_betas(potential, schedule, sweeps or _GIVEN_SWEEPS))
        elif sweeps:
            annealer.cool(np.geomspace(*_beta_range(potential), sweeps))
        else:
            annealer.cool_until_settled()
        return annealer.best


class _Annealer:
    """Chains that can be cooled again and again, and the best state so far."""

    def __init__(
        self,
        potential: Potential,
        rng: np.random.Generator,
        settings: Settings,
        automatic: bool,
        spend: Callable[[float], object],
    ) -> None:
        starts = find_starts(potential, settings.chains or CHAINS, rng).states
        blocks = choose_blocks(potential, NARROW)[0] if potential.has_zeros else []
        # On two states, Metropolis moves twice as often as Gibbs.
        metropolis = automatic and max(potential.cards) == 2
        scheme = Scheme(proposals={}) if metropolis else Scheme()
        self._potential = potential
        self._n_jobs = settings.n_jobs
        self._soften = automatic and potential.has_zeros
        self._moves = Moves(potential, scheme, blocks)
        self._chains = Chains(starts, rng, settings.n_jobs, spend)
        self.best = starts[:, 0].copy()

    def cool(self, betas: Array) -> None:
        """Run one sweep at each beta, and keep whatever improves the best state."""
        self._sweep(betas, self._soften)
        self._sweep(np.full(_GREEDY_SWEEPS, _GREEDY_BETA), soften=False)
        states = self._chains.states
        self.best = crossover(self._potential, self.best, states, self._n_jobs)

    def cool_until_settled(self) -> None:
        """Cool ever more slowly, until that gains nothing or the budget is spent."""
        hot, cold = _beta_range(self._potential)
        price = self._moves.seconds * len(self._chains.groups)
        sweeps = _FIRST_SWEEPS
        history: list[float] = []
        while True:
            self.cool(np.geomspace(hot, cold, sweeps))
            log_weight = self._potential.log_weight(self.best[:, None])[0]
            if len(history) >= _PATIENCE:
                earlier = history[-_PATIENCE]
                if log_weight <= earlier + _LEAST_GAIN:
                    return
            history.append(log_weight)
            sweeps *= 2
            # All rounds so far have together cost as much as the next will.
            if 2 * sweeps * price > _SECONDS:
                return

    def _sweep(self, betas: Array, soften: bool) -> None:
        moves = self._moves.replace(heat=heat(betas[:, None], soften))
        self._chains.advance(moves, len(betas))


def _beta_range(potential: Potential) -> tuple[float, float]:
    """The first and last inverse temperatures of the automatic schedule."""
    deviations, _ = _spreads(potential)
    fields = np.sqrt(_sum_by_variable(potential, deviations**2))
    weak = strong = 1.0
    if fields.any():
        weak, strong = np.quantile(fields[fields > 0], _FIELD_QUANTILES)
    hot = _HOT_LOG_ODDS / strong
    cold = _COLD_LOG_ODDS / weak
    if potential.has_zeros:
        return min(hot, _HOT_BETA_WITH_ZEROS), max(cold, _COLD_BETA_WITH_ZEROS)
    return hot, cold


def _given_betas(potential: Potential, schedule: Schedule, sweeps: int) -> Array:
    """The inverse temperature of each sweep, by a user's schedule."""
    if isinstance(schedule, str):
        check_choice("schedule", schedule, ["auto", "logarithmic"])
        _, ranges = _spreads(potential)
        delta = _sum_by_variable(potential, ranges).max() or 1  # at least the paper's
        return np.log(np.arange(2, sweeps + 2)) / (len(potential.cards) * delta)
    try:
        if callable(schedule):
            schedule = [schedule(sweep) for sweep in range(1, sweeps + 1)]
        betas = np.array(schedule, np.float64)
    except TypeError, ValueError:
        betas = np.empty(0)
    if betas.ndim != 1 or not len(betas) or not (betas >= 0).all():
        raise InputError(
            "A schedule must give an inverse temperature of at least 0 for each sweep."
        )
    return np.clip(betas, _LEAST_BETA, _GREEDY_BETA)


def _spreads(potential: Potential) -> tuple[Array, Array]:
    """The standard deviation and the range of each log-table, without its zeros."""
    layout = potential.layout
    finite = potential.values > -np.inf
    values = np.where(finite, potential.values, 0)
    cells = layout.per_table(finite.astype(float))
    means = layout.per_table(values) / cells
    centred = np.where(finite, values - layout.per_cell(means), 0)
    deviations = np.sqrt(layout.per_table(centred**2) / cells)
    highest = layout.per_table(centred, np.maximum)
    lowest = layout.per_table(centred, np.minimum)
    return deviations, highest - lowest


def _sum_by_variable(potential: Potential, by_table: Array) -> Array:
    """For each variable, the sum over its tables."""
    layout = potential.layout
    members = layout.arrays[2]
    return np.bincount(members, by_table[layout.table_of_member])
