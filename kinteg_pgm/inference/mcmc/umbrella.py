"""Marginals that are right in proportion, however rare: umbrella sampling.

Chains follow the model times a lift, which is 1 plus a boost for each rare state that
they are in, so they visit every rare state often. In place of a count, each update
adds its variable's whole conditional, with the lift taken out again.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.lanes import LANES, SHORT, aligned, doubles, floats, load, maximum, store
from ...core.layout import Layout
from ...core.potential import Evidence, Potential
from ...core.runtime import bare_kernel, blas_threads, on_workers, progress, routine
from .energies import local_energies, total_energy
from .jumps import Jumps, boost_of, compile_jumps, jump
from .mixtures import Mixture, refitted
from .moves import Moves, Scheme
from .numerics import exp, seed_generators, uniform
from .settings import Settings
from .single import drawn_from
from .sites import UNARY, ZERO, Scratch, Sites, scratch_for

Array = np.ndarray

_RARE = 0.02  # a rarer state is boosted until the chains are in it about this often
_LEAST_SHARE = 1e-20  # whose boost single precision can still add to others
_MOST_RISE = 1e4  # of a boost in one round, as an unvisited state is underestimated
_EVEN_SHARE = 0.2  # of jumps, since the mixture can be wrong about the evidence
_MOST_VARIANCE = 0.25  # of a share
_MOST_GAP = 6.0  # standard errors between boosted and plain chains, beyond all chance
_COMMON = 0.1  # relative error, below which plain chains can vouch for boosted ones
_ROUNDING = 1e-5  # of a share that is summed in single precision
_OTHERS = 1 - np.eye(LANES)  # sums all other chains; a difference would lose digits

# Sweeps
_SHORT_ROUND = 16
_TUNING_ROUNDS = 4  # after which a boost can be 1e16
_FIRST_ROUND = 128  # of those whose draws count; each later one is twice as long
_LAST_ROUND = 4096  # stronger moves should beat so slow a chain
_SECONDS_AT_ONCE = 0.5  # then Python gets control, for progress and Ctrl-C
_LEAST_ROWS_AT_ONCE = 8  # so that no thread is idle

# Fitting the jumps to a row's chains
_DRAWS = 32  # of each chain
_EM_STEPS = 3
_FIRMNESS = 4.0  # rows that an old component counts as, so that no mode is forgotten


class Aim(NamedTuple):
    """The standard errors to reach. The relative one is given up if it is too dear."""

    absolute: float = math.inf
    relative: float = math.inf
    variables: Sequence[int] | None = None
    """Whose states are boosted and held to the relative error; by default all."""
    seconds: float = 2.0
    """For each row's rounds, unless the first takes longer."""


class Shares(NamedTuple):
    """The probability of each cell. They are NaN if the chains did not agree."""

    means: Array
    standard_errors: Array

    @property
    def relative_errors(self) -> Array:
        return self.standard_errors / (self.means + _LEAST_SHARE)

    def doubts(self, error: float) -> Array:
        """The relative errors of plain chains, whose largest absolute one is `error`.

        They cannot know a cell better than from how often they should have been in it.
        """
        visits = self.means * _MOST_VARIANCE / error**2
        return np.maximum(self.relative_errors, (visits + _LEAST_SHARE) ** -0.5)

    def mended(self, boosted: Shares, tables: Layout, error: float) -> Shares:
        """Those of plain chains, with each rare cell that boosted ones know better."""
        doubts = self.doubts(error)
        errors = np.hypot(self.standard_errors, boosted.standard_errors)
        is_apart = np.abs(self.means - boosted.means) > _MOST_GAP * errors + _ROUNDING
        is_common = doubts < _COMMON
        if (is_apart & is_common).any():
            # Boosts have trapped the chains, which then give only a cell's magnitude.
            errors = np.maximum(boosted.standard_errors, boosted.means)
            boosted = Shares(boosted.means, errors)
        is_better = ~is_common & (boosted.relative_errors < doubts)
        is_better &= (boosted.standard_errors <= error) & (boosted.means > 0)
        means, errors = np.where(is_better, boosted, self)
        return Shares(tables.normalised(means), errors)


class Umbrella:
    """One compiled model, on which each row of evidence gets a group of lanes."""

    def __init__(
        self, potential: Potential, mixture: Mixture | None, settings: Settings
    ) -> None:
        self._settings = settings
        self.singles = potential.layout.singles()
        self.mixture = mixture
        moves = Moves(potential, Scheme())
        self.model_given = partial(moves.layout.given, potential.values)
        self.sweep_seconds = moves.seconds * (3 if mixture else 1)  # with a jump

    def marginals(
        self,
        rows: Sequence[Evidence],
        aim: Aim,
        rng: np.random.Generator,
        starts: Array | None = None,
    ) -> Shares:
        """As [row, state]. Chains start from the mixture, or else at random."""
        settings = self._settings
        task = partial(_answer, self, aim, starts)
        jobs = list(zip(rows, rng.spawn(len(rows))))
        seconds = 4 * _FIRST_ROUND * self.sweep_seconds  # of a typical row
        at_once = max(_LEAST_ROWS_AT_ONCE, int(_SECONDS_AT_ONCE / seconds))
        found: list[Shares] = []
        bar = progress("Sampling", settings.show_progress, len(rows), " rows")
        # The rows fill the cores, where BLAS's idle threads would spin.
        with bar, blas_threads(1):
            for first in range(0, len(jobs), at_once):
                found += on_workers(
                    task, jobs[first : first + at_once], settings.n_jobs
                )
                bar.update(len(found) - first)
        return Shares(*map(np.array, zip(*found)))


def _answer(
    umbrella: Umbrella,
    aim: Aim,
    starts: Array | None,
    job: tuple[Evidence, np.random.Generator],
) -> Shares:
    singles = umbrella.singles
    failure = Shares(*np.full((2, singles.size), np.nan))
    group = _Group(umbrella, *job, starts)
    if not group.becomes_legal():
        return failure
    plain_states = group.states.copy()
    last = min(_LAST_ROUND, aim.seconds / 2 / umbrella.sweep_seconds)
    rounds = [_FIRST_ROUND]
    while 2 * rounds[-1] <= last:
        rounds.append(2 * rounds[-1])

    variables = np.arange(len(singles))
    asked = singles.per_cell(np.isin(variables, aim.variables or variables))
    for _ in range(_TUNING_ROUNDS):
        group.boost(group.run(_SHORT_ROUND), asked)
    for sweeps in rounds:
        group.adapt()
        boosted = group.run(sweeps)
        if boosted.relative_errors[asked].max() <= aim.relative:
            break
        group.boost(boosted, asked)
    if boosted.standard_errors.max() <= aim.absolute:
        return boosted

    # A rare mode that holds its chains can cost the common states their precision.
    group.boosts[:] = 0
    group.states[:] = plain_states
    for sweeps in rounds:
        group.adapt()
        plain = group.run(sweeps)
        if plain.standard_errors.max() <= aim.absolute:
            return plain.mended(boosted, singles, aim.absolute)
    return failure


class _Group:
    """64 chains that share their evidence."""

    def __init__(
        self,
        umbrella: Umbrella,
        evidence: Evidence,
        rng: np.random.Generator,
        starts: Array | None,
    ) -> None:
        self._model = model = umbrella.model_given(evidence)
        self._singles = singles = umbrella.singles
        self._rng = rng
        self._generators = seed_generators(rng)
        self._scratch = scratch_for(model)
        self.boosts = np.zeros(singles.size + SHORT, np.float32)
        self._later = aligned((len(singles), LANES), np.float32)
        self._sums = aligned((singles.size, LANES), np.float64)
        self.states = aligned((len(singles) + 1, LANES), np.uint16)

        observed = np.fromiter(evidence, int, len(evidence))
        states = np.fromiter(evidence.values(), int, len(evidence))
        self._visits = np.delete(np.arange(len(singles), dtype=np.uint32), observed)
        self._observed = singles.offsets[observed] + states
        self._evidence = evidence
        self._mixture: Mixture | None = None
        self._jumps: Jumps | None = None
        if umbrella.mixture:
            mixture = _proposal(umbrella.mixture.holding(singles, evidence), singles)
            self._propose(mixture)
            if starts is None:
                starts = mixture.draw(singles, LANES, rng)
        if starts is None:
            starts = rng.integers(model.cards[:, None], size=(len(singles), LANES))
        self.states[:-1] = starts
        self.states[observed] = states[:, None]

    def becomes_legal(self) -> bool:
        """Chains that do not leave the zeros take the states of those that do."""
        self._advance(_SHORT_ROUND)
        energies = np.empty(LANES)
        _weigh(self._model, self.states, energies)
        legal = np.flatnonzero(energies > ZERO / 2)
        if len(legal):
            self.states[:] = self.states[:, np.resize(legal, LANES)]
        return len(legal) > LANES // 2

    def boost(self, shares: Shares, asked: Array) -> None:
        boosts = self.boosts[: self._singles.size]
        wanted = _boosts(np.where(asked, shares.means, 1))
        boosts[:] = np.minimum(wanted, (boosts + 1) * _MOST_RISE)

    def adapt(self) -> None:
        """Fit the jumps to the chains, since evidence and boosts change the modes."""
        if self._mixture:
            rows = np.hstack(list(self._advance(_DRAWS, kept=_DRAWS)))
            self._propose(
                refitted(self._mixture, self._singles, rows, _EM_STEPS, _FIRMNESS)
            )
        self._advance(_SHORT_ROUND)

    def run(self, sweeps: int) -> Shares:
        """Each share is a ratio, with the jackknife's error over the chains.

        A simpler error would be tiny where one chain has nearly all the weight.
        """
        self._sums[:] = 0
        self._sums[self._observed] = 1
        self._advance(sweeps)
        sums = self._sums
        totals = self._singles.per_table(sums).repeat(self._singles.sizes, axis=0)
        means = sums.sum(axis=1) / totals.sum(axis=1)
        without_each = (sums @ _OTHERS) / (totals @ _OTHERS)
        return Shares(means, without_each.std(axis=1) * math.sqrt(LANES - 1))

    def _propose(self, mixture: Mixture) -> None:
        self._mixture = mixture
        held = mixture.holding(self._singles, self._evidence)
        self._jumps = compile_jumps(held, self._singles)

    def _advance(self, sweeps: int, kept: int = 0) -> Array:
        """Gives the states after the first few sweeps, as [draw, variable, lane]."""
        draws = np.empty((kept, len(self._singles), LANES), np.uint16)
        _run(
            self._model,
            self._jumps,
            self.boosts,
            self._visits,
            self.states,
            self._generators,
            self._scratch,
            self._later,
            sweeps,
            self._sums,
            draws,
        )
        return draws


def _boosts(shares: Array) -> Array:
    """They take half of the chains' time at most."""
    boosts = np.maximum(_RARE / np.maximum(shares, _LEAST_SHARE) - 1, 0)
    return boosts / max(1, boosts @ shares)


def _proposal(mixture: Mixture, singles: Layout) -> Mixture:
    """The 64 components that weigh most once the mixture has boosts of its own."""
    boosts = _boosts(mixture.shares @ mixture.weights)
    weights = mixture.weights * (1 + boosts @ mixture.shares)
    kept = np.argsort(-weights, kind="stable")[:LANES]
    weights = weights[kept] / weights[kept].sum()
    weights = (1 - _EVEN_SHARE) * weights + _EVEN_SHARE / len(kept)
    return Mixture(mixture.shares[:, kept], weights)


@bare_kernel
def _weigh(model: Sites, states: Array, energies: Array) -> None:
    store(energies, 0, total_energy(model, states, ZERO))


@bare_kernel
def _run(
    model: Sites,
    jumps: Jumps | None,
    boosts: Array,
    visits: Array,
    states: Array,
    generators: Array,
    scratch: Scratch,
    later: Array,
    sweeps: int,
    sums: Array,
    draws: Array,
) -> None:
    for sweep in range(sweeps):
        if jumps is not None:
            jump(model, jumps, states, generators, scratch, boosts)
        _sweep(model, boosts, visits, states, generators, scratch, later, sums)
        if sweep < len(draws):
            for place in range(0, draws[sweep].size, LANES):
                store(draws[sweep], place, load(states, place))


@routine
def _sweep(
    model: Sites,
    boosts: Array,
    visits: Array,
    states: Array,
    generators: Array,
    scratch: Scratch,
    later: Array,
    sums: Array,
) -> None:
    """The others' boosts are summed from both ends, since a difference loses digits."""
    others = floats(0.0)
    for i in range(len(visits) - 1, -1, -1):
        store(later, i * LANES, others)
        others += boost_of(model, boosts, visits[i], states)

    earlier = floats(1.0)
    weights = scratch.spare
    running_sums = scratch.energies
    for i, v in enumerate(visits):
        card = model.cards[v]
        first = model.sites[v, UNARY]
        local_energies(model, v, states, ZERO, scratch)
        top = floats(-np.inf)
        for state in range(card):
            top = maximum(top, load(scratch.energies, state * LANES))
        others = earlier + load(later, i * LANES)
        total = floats(0.0)
        for state in range(card):
            weight = exp(load(scratch.energies, state * LANES) - top)
            total += weight * (others + boosts[first + state])
            store(weights, state * LANES, weight)
            store(running_sums, state * LANES, total)

        scale = doubles(1.0 / total)
        for state in range(card):
            place = (first + state) * LANES
            share = doubles(load(weights, state * LANES)) * scale
            store(sums, place, load(sums, place) + share)
        chosen = drawn_from(running_sums, card, uniform(generators) * total)
        store(states, v * LANES, chosen)
        earlier += boost_of(model, boosts, v, states)
