"""The partition function beyond exact reach, by bridge sampling or annealed importance sampling."""

import math
from functools import partial

import numpy as np

from ...core.errors import ConvergenceError
from ...core.potential import Potential
from ...core.runtime import bare_kernel, on_workers, progress
from .chains import Chains, Group
from .jumps import Mixture
from .lanes import LANES, load, store
from .moves import Moves, Scheme
from .run import Run
from .settings import SECONDS, Settings
from .single import gibbs_sweep
from .sites import Scratch, Sites, scratch_for, total_energy
from .starts import find_starts
from .tempering import Heat, heat

Array = np.ndarray

_CHAINS, _BRIDGE_ROWS = 512, 20_000
_GOOD_ERROR, _WORST_ERROR = 0.02, 0.15


def estimate_log_partition(
    potential: Potential,
    mixture: Mixture | None,
    rng: np.random.Generator,
    settings: Settings,
) -> tuple[float, float]:
    """An estimate and its standard error."""
    if (
        mixture is not None
        and (found := _bridged(potential, mixture, rng, settings))[1] < _WORST_ERROR
    ):
        return found
    return _annealed(potential, rng, settings)


def _bridged(
    potential: Potential, mixture: Mixture, rng: np.random.Generator, settings: Settings
) -> tuple[float, float]:
    """Bennett's method: the mixture is normalised, and overlaps the model in all its modes."""
    from scipy.optimize import brentq
    from scipy.special import expit

    singles, record = (
        potential.layout.singles(),
        Run(potential, rng, settings, Scheme(), mixture).sample(_BRIDGE_ROWS),
    )
    own = np.hstack(list(record.draws))
    ours, theirs = (
        potential.log_weight(rows) - mixture.log_density(singles, rows)
        for rows in (own, mixture.draw(singles, own.shape[1], rng))
    )
    if theirs.max() < ours.min():
        return math.nan, math.inf
    value = brentq(
        lambda z: expit(z - ours).mean() - expit(theirs - z).mean(),
        ours.min() - 50,
        ours.max() + 50,
    )
    by_chain, shares = (
        expit(value - ours).reshape(len(record.draws), -1).mean(axis=0),
        expit(theirs - value),
    )
    return value, math.sqrt(
        sum(
            part.var(ddof=1) / len(part) / part.mean() ** 2
            for part in (by_chain, shares)
        )
    )


def _annealed(
    potential: Potential, rng: np.random.Generator, settings: Settings
) -> tuple[float, float]:
    """Neal's method, on ever longer paths until two agree."""
    find_starts(potential, 1, rng)  # raises if no state is possible
    moves, cards = Moves(potential, Scheme()), np.array(potential.cards)
    base = (
        potential.constant
        + moves.layout.tops(potential.values).sum()
        + np.log(cards).sum()
    )
    price, steps, before = 3 * moves.seconds * _CHAINS / LANES, 64, (math.inf, 0.0)
    with progress(
        "Estimating the partition function", settings.show_progress, unit=" steps"
    ) as bar:
        while True:
            groups = Chains(
                rng.integers(cards[:, None], size=(len(cards), _CHAINS)), rng
            ).groups
            # Most changes happen while the model is hot, so the steps are shortest there.
            path, logs = (
                heat(np.linspace(0, 1, steps + 1) ** 2, potential.has_zeros),
                np.zeros(_CHAINS),
            )
            at_once = max(1, int(0.5 / price))
            for first in range(0, steps, at_once):
                part = Heat(*(values[first : first + at_once + 1] for values in path))
                groups, gains = zip(
                    *on_workers(partial(_walk, moves, part), groups, settings.n_jobs)
                )
                logs += np.concatenate(gains)
                bar.update(len(part.betas) - 1)
            weights = np.exp(logs - logs.max())
            value = base + logs.max() + math.log(weights.mean())
            error = (
                weights.std() / weights.mean() / math.sqrt(_CHAINS)
                if logs.max() > -1e20
                else math.inf
            )
            last = 4 * steps * price > SECONDS
            if abs(value - before[0]) < 4 * math.hypot(error, before[1]) + 1e-6 and (
                error < (_WORST_ERROR if last else _GOOD_ERROR)
            ):
                return value, error
            if last:
                raise ConvergenceError(
                    f"Estimates of the log partition function did not settle in {steps:,} steps: the last two were "
                    f"{before[0]:.6g} and {value:.6g}. Raise memory_limit, so that exact inference applies."
                )
            steps, before = 2 * steps, (value, error)


def _walk(moves: Moves, path: Heat, group: Group) -> tuple[Group, Array]:
    group, gains = group.copy(), np.zeros(LANES)
    _weigh(
        moves.model,
        moves.visits,
        *path,
        group.replicas[0],
        group.generators,
        scratch_for(moves.model),
        gains,
    )
    return group, gains


@bare_kernel
def _weigh(
    model: Sites, visits: Array, betas: Array, floors: Array, states: Array, generators: Array,
    scratch: Scratch, gains: Array,
) -> None:  # fmt: skip
    for step in range(1, len(betas)):
        before = after = total_energy(model, states, floors[step], scratch)
        if floors[step] != floors[step - 1]:
            before = total_energy(model, states, floors[step - 1], scratch)
        store(gains, 0, load(gains, 0) + after * betas[step] - before * betas[step - 1])
        gibbs_sweep(
            model, visits, states, generators, betas[step], floors[step], scratch
        )
