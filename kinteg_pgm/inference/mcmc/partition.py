"""The log partition function beyond exact reach, with its standard error."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...core.errors import ConvergenceError, option
from ...core.lanes import LANES, load, store
from ...core.potential import Potential
from ...core.runtime import bare_kernel, on_workers, progress
from .chains import Chains, Group
from .energies import total_energy
from .mixtures import Mixture
from .moves import Moves, Scheme
from .run import Run
from .settings import SECONDS, Settings
from .single import gibbs_sweep
from .sites import Scratch, Sites, scratch_for
from .starts import find_starts
from .tempering import Heat, heat

Array = np.ndarray

_GOOD_ERROR = 0.02  # which is 2% of the partition function
_WORST_ERROR = 0.15  # beyond it a few weights dominate, and the error is itself unsure

_BRIDGE_ROWS = 20_000  # enough for a good error, even where the overlap is modest
_BRACKET = 50  # this far past all log-ratios, the logistic function is 0 or 1

_CHAINS = 512  # importance weights are skewed, so their spread takes many to judge
_FIRST_STEPS = 64  # of a path, which then doubles; easy models need no more
_SWEEPS_PER_STEP = 3  # in price: the sweep itself, and up to two total energies
_SECONDS_AT_ONCE = 0.5  # then Python gets control, for progress and Ctrl-C
_AGREEMENT = 4  # standard errors between two estimates, which chance seldom exceeds
_ROUND_OFF = 1e-6  # of float32, for estimates that have no error
_ILLEGAL = -1e20  # a lower log-weight has a zero in it


def estimate_log_partition(
    potential: Potential,
    mixture: Mixture | None,
    rng: np.random.Generator,
    settings: Settings,
) -> tuple[float, float]:
    """By bridge sampling if a mixture is close enough, or else by annealing."""
    if mixture is not None:
        value, error = bridge_sampling(potential, mixture, rng, settings)
        if error < _WORST_ERROR:
            return value, error
    return annealed_importance_sampling(potential, rng, settings)


def bridge_sampling(
    potential: Potential, mixture: Mixture, rng: np.random.Generator, settings: Settings
) -> tuple[float, float]:
    """Bennett's method: the mixture is normalised, and overlaps all the modes."""
    from scipy.optimize import brentq
    from scipy.special import expit

    singles = potential.layout.singles()

    def log_ratios(rows: Array) -> Array:
        return potential.log_weight(rows) - mixture.log_density(singles, rows)

    draws = Run(potential, rng, settings, Scheme(), mixture).sample(_BRIDGE_ROWS).draws
    at_model = log_ratios(np.hstack(list(draws)))
    at_mixture = log_ratios(mixture.draw(singles, len(at_model), rng))
    if at_mixture.max() < at_model.min():
        return math.nan, math.inf

    def imbalance(value: float) -> float:
        return expit(value - at_model).mean() - expit(at_mixture - value).mean()

    value = brentq(imbalance, at_model.min() - _BRACKET, at_model.max() + _BRACKET)
    # A chain's draws are correlated, so only the chains' means are independent.
    by_chain = expit(value - at_model).reshape(len(draws), -1).mean(axis=0)
    by_draw = expit(at_mixture - value)
    return value, math.sqrt(_relative_variance(by_chain) + _relative_variance(by_draw))


def _relative_variance(sample: Array) -> float:
    """The variance of a sample's mean, over its square."""
    return sample.var(ddof=1) / len(sample) / sample.mean() ** 2


def annealed_importance_sampling(
    potential: Potential, rng: np.random.Generator, settings: Settings
) -> tuple[float, float]:
    """Neal's method, on ever longer paths until two agree."""
    find_starts(potential, 1, rng)  # raises if no state is possible
    moves = Moves(potential, Scheme())
    steps = _FIRST_STEPS
    last_value = math.inf
    last_error = 0.0
    title = "Estimating the partition function"
    with progress(title, settings.show_progress, unit=" steps") as bar:
        while True:
            value, error = _along_path(
                potential, moves, steps, rng, settings.n_jobs, bar.update
            )
            margin = _AGREEMENT * math.hypot(error, last_error) + _ROUND_OFF
            agrees = abs(value - last_value) < margin
            # The next path is twice as long, and all before it add as much again.
            out_of_time = 4 * steps * _step_seconds(moves) > SECONDS
            if agrees and error < (_WORST_ERROR if out_of_time else _GOOD_ERROR):
                return value, error
            if out_of_time:
                raise ConvergenceError(
                    "Estimates of the log partition function did not settle in "
                    f"{steps:,} steps: the last two were {last_value:.6g} and "
                    f"{value:.6g}. Raise {option('memory_limit')}, so that exact "
                    "inference applies."
                )
            steps *= 2
            last_value = value
            last_error = error


def _step_seconds(moves: Moves) -> float:
    return _SWEEPS_PER_STEP * moves.seconds * _CHAINS / LANES


def _along_path(
    potential: Potential,
    moves: Moves,
    steps: int,
    rng: np.random.Generator,
    n_jobs: int,
    report: Callable[[int], object],
) -> tuple[float, float]:
    """One estimate, from chains that go from the uniform distribution to the model."""
    cards = np.array(potential.cards)
    starts = rng.integers(cards[:, None], size=(len(cards), _CHAINS))
    groups = Chains(starts, rng).groups
    # Most changes happen while the model is hot, so the steps are shortest there.
    path = heat(np.linspace(0, 1, steps + 1) ** 2, potential.has_zeros)
    logs = np.zeros(_CHAINS)
    at_once = max(1, int(_SECONDS_AT_ONCE / _step_seconds(moves)))
    for first in range(0, steps, at_once):
        span = slice(first, first + at_once + 1)
        part = Heat(path.betas[span], path.floors[span])
        results = on_workers(partial(_walk, moves, part), groups, n_jobs)
        groups = [group for group, _ in results]
        logs += np.concatenate([gains for _, gains in results])
        report(len(part.betas) - 1)

    # The kernels see neither the constant nor the tables' tops.
    unseen = potential.constant + moves.layout.tops(potential.values).sum()
    log_states = np.log(cards).sum()
    weights = np.exp(logs - logs.max())
    value = unseen + log_states + logs.max() + math.log(weights.mean())
    if logs.max() <= _ILLEGAL:
        return value, math.inf
    return value, weights.std() / weights.mean() / math.sqrt(_CHAINS)


def _walk(moves: Moves, path: Heat, group: Group) -> tuple[Group, Array]:
    """Take a group along a path. Also gives what each chain's log-weight gains."""
    group = group.copy()
    gains = np.zeros(LANES)
    _weigh_and_sweep(
        moves.model,
        moves.visits,
        path.betas,
        path.floors,
        group.replicas[0],
        group.generators,
        scratch_for(moves.model),
        gains,
    )
    return group, gains


@bare_kernel
def _weigh_and_sweep(
    model: Sites,
    visits: Array,
    betas: Array,
    floors: Array,
    states: Array,
    generators: Array,
    scratch: Scratch,
    gains: Array,
) -> None:
    for step in range(1, len(betas)):
        beta = betas[step]
        floor = floors[step]
        after = total_energy(model, states, floor)
        before = after
        if floors[step - 1] != floor:
            before = total_energy(model, states, floors[step - 1])
        store(gains, 0, load(gains, 0) + after * beta - before * betas[step - 1])
        gibbs_sweep(model, visits, states, generators, beta, floor, scratch)
