"""The chains that follow a model while it is learnt, and their ways between modes."""

from functools import cached_property

import numpy as np

from ...core.layout import Layout
from ...core.potential import Potential
from ...inference.mcmc.beliefs import Modes, Propagation
from ...inference.mcmc.chains import Chains
from ...inference.mcmc.counting import counting_seconds
from ...inference.mcmc.guides import Guides
from ...inference.mcmc.jumps import compile_jumps
from ...inference.mcmc.mixtures import (
    Mixture,
    mixture_of_rare_cells,
    mixture_of_tables,
    refitted,
    with_traps,
)
from ...inference.mcmc.moves import Moves, Scheme
from ...inference.mcmc.slow import with_slow_blocks
from ...inference.mcmc.starts import scout
from ...inference.mcmc.switches import RARE_JUMPS

Array = np.ndarray

CHAINS = 2048  # a cell's estimate from one sweep is then right to about 0.01

_SCOUTS = 2048
_FIRST_EM_STEPS = 300
_LATER_EM_STEPS = 5  # each round goes on from the last
_RARE_WEIGHT = 0.2  # of all proposals: far more than the rare states' own weight
_USELESS_JUMPS = 1e-3  # a rate of acceptance that does not pay for the jumps
_SETTLING_SWEEPS = 16  # after the jumps have changed
_BLOCKS_RENEWAL = 5  # the model has its shape by then, and the long rounds begin
_GUIDE_STEPS = 3  # of belief propagation, which keep up with a few steps of the fit
_STEPS_PER_GUIDE = 8  # of the fit; renewing the switches' guides costs several sweeps


class Followers:
    """They jump by a mixture while that works, and otherwise switch between modes."""

    def __init__(
        self,
        potential: Potential,
        tables: Layout,
        guess: Array,
        rng: np.random.Generator,
        n_jobs: int,
    ) -> None:
        """`guess` has tables that agree, and that are near the model to be found."""
        self._tables = tables
        self._rng = rng
        self._n_jobs = n_jobs
        self._singles = tables.singles()
        self._classes = mixture_of_tables(tables, guess, rng, _FIRST_EM_STEPS)
        self._rare = mixture_of_rare_cells(tables, guess)
        self._fitted = self._classes
        self._proposed = self._classes
        self._moves = Moves(potential, Scheme(), (), self._classes)
        starts = scout(potential, self._moves, CHAINS, rng, n_jobs)
        self._chains = Chains(starts, rng, n_jobs)
        self._suspects = starts[:, :0]
        self._modes: Modes | None = None
        self._guides: Guides | None = None
        self._unguided = 0
        self._accepted: list[float] = []
        self._renewals = 0

    @property
    def mixture(self) -> Mixture | None:
        """What other chains need to move between the modes, if anything."""
        if self._modes:
            return self._modes.beside(self._proposed)
        return self._proposed if self._moves.jumps else None

    @property
    def sweep_seconds(self) -> float:
        tally = CHAINS * counting_seconds(self._tables)
        return self._moves.seconds * len(self._chains.groups) + tally

    @property
    def acceptance(self) -> float:
        """The rate of jumps and switches in the later steps since the last renewal."""
        later = self._accepted[len(self._accepted) // 2 :]
        return float(np.mean(later)) if later else 1.0

    def suspect(self, states: Array) -> None:
        """Hear of other chains' states. The next renewal fills any mode they show."""
        self._suspects = np.hstack([self._suspects, states])

    def step(self, values: Array, sweeps: int) -> Array:
        """Sweep under new values. Gives `Chains.step`'s frequencies."""
        if self._unguided >= _STEPS_PER_GUIDE:
            self._aim(values)
        self._follow(values)
        self._unguided += 1
        halves = self._chains.step(self._moves, self._tables, sweeps)
        self._accepted.append(self._chains.accepted[-1])
        return halves

    def rows(self, draws: int, thin: int) -> Array:
        """So many from each chain, as [variable, row]."""
        return np.hstack(list(self._chains.advance(self._moves, draws * thin, thin)))

    def renew(self, potential: Potential, draws: int) -> Array:
        """Follow the model's modes, and scout for any that it has grown unseen.

        Gives rows from the chains, and from classes that they may not have found yet.
        """
        self._follow(potential.values)
        unfound = self._classes.draw(self._singles, CHAINS, self._rng)
        rows = np.hstack([self.rows(draws, thin=4), unfound])
        accepted = self.acceptance
        self._accepted = []
        had_jumps = self._moves.jumps is not None

        if self._renewals:
            # Without jumps, components only start the search for modes.
            some = rows if had_jumps else rows[:, -2 * CHAINS :]
            self._fitted = refitted(self._fitted, self._singles, some, _LATER_EM_STEPS)
        self._renewals += 1
        known = self._fitted
        if self._rare:
            known = known.joined(self._rare, _RARE_WEIGHT)
        jumps = compile_jumps(known, self._singles) if had_jumps else None
        moves = self._moves.replace(jumps=jumps, switches=None, blocks=None)
        scouts = scout(potential, moves, _SCOUTS, self._rng, self._n_jobs)
        found = np.hstack([scouts, self._suspects, self._chains.states])
        self._proposed, self._suspects = with_traps(known, potential, found)

        if not had_jumps or accepted < RARE_JUMPS:
            self._search(potential.values)
        is_useless = not had_jumps or (self._renewals > 2 and accepted < _USELESS_JUMPS)
        self._moves.jumps = None
        if not is_useless:
            self._moves.jumps = compile_jumps(self._proposed, self._singles)
        self._chains.advance(self._moves, _SETTLING_SWEEPS)
        if self._renewals == _BLOCKS_RENEWAL and self._moves.jumps:
            self._moves = with_slow_blocks(potential, self._moves, self._chains)
        return rows

    def _follow(self, values: Array) -> None:
        """Switches weigh by their own conditionals, so those must not lag behind."""
        self._moves.model = self._moves.layout.filled(values)
        self._moves.switches = self._guides.switches(values) if self._guides else None

    def _aim(self, values: Array) -> None:
        self._unguided = 0
        if self._guides and self._modes:
            messages = self._modes.messages
            self._modes = self._propagation.follow(values, messages, _GUIDE_STEPS)
            self._guides.aim(values, self._modes)

    def _search(self, values: Array) -> None:
        known = self._modes.beside(self._proposed) if self._modes else self._proposed
        starts = np.hstack([known.shares, self._classes.shares])
        modes = self._propagation.search(values, starts).heaviest()
        self._modes = self._guides = None
        if len(modes.log_weights) > 1:
            self._modes = modes
            self._guides = Guides(self._propagation, values, modes)
        self._follow(values)

    @cached_property
    def _propagation(self) -> Propagation:
        return Propagation(self._moves.layout.layout, self._n_jobs)
