"""Stochastic approximation: chains that run beside the fit estimate its gradient."""

import numpy as np

from ...inference.mcmc.chains import Chains
from ...inference.mcmc.jumps import Mixture, compile_jumps
from ...inference.mcmc.mixtures import mixture_of_tables, refitted, with_traps
from ...inference.mcmc.moves import Moves, Scheme
from ...inference.mcmc.starts import scout
from .problem import Family, Targets
from .projection import first_guess
from .steepness import Levelling

Array = np.ndarray

CHAINS = 2048
_RATE = 0.2
_LONGEST_STEP = 0.3
_EM_STEPS = 300
_SCOUTS = 2048
_USELESS_JUMPS = 1e-3


class Learner:
    """Theta, the chains that follow it, and the mixture from which they jump."""

    def __init__(
        self, family: Family, targets: Targets, rng: np.random.Generator, n_jobs: int
    ) -> None:
        self.family, self.targets, self._rng, self._n_jobs = (
            family,
            targets,
            rng,
            n_jobs,
        )
        self.theta, self.marginals = first_guess(family, targets), targets.values
        potential, self._singles = family.potential(self.theta), family.tables.singles()
        places = [potential.layout.place[scope] for scope in family.layout.scopes]
        self._merged = family.layout.project(
            range(len(places)), potential.layout, places
        )[1]
        self._classes = self._fitted = mixture_of_tables(
            family.tables, targets.values, rng, _EM_STEPS
        )
        self.mixture: Mixture | None = self._classes
        self._moves = Moves(potential, Scheme(), (), self.mixture)
        self._chains = Chains(
            scout(potential, self._moves, CHAINS, rng, n_jobs), rng, n_jobs
        )
        self._suspects = self._chains.states[:, :0]
        self._levelling = Levelling(family, targets.pinned, rng, n_jobs)
        self.rounds, self.pace = 0, 1.0

    @property
    def step_seconds(self) -> float:
        tables = self.family.tables
        return self._moves.seconds * len(self._chains.groups) + 1e-9 * (
            CHAINS * len(tables) + 150 * tables.size
        )

    def suspect(self, states: Array) -> None:
        """States that other chains reached. If they show a mode that these chains lack, the next round fills it."""
        self._suspects = np.hstack([self._suspects, states])

    def learn(self, steps: int) -> None:
        """One round. Theta and the marginals become their averages over its second half."""
        family, targets, rate = self.family, self.targets, self.pace * _RATE
        self._refill(theta := self.theta)
        rows = self._typical_rows()
        self._renew_jumps(rows)
        self._levelling.measure(rows, (targets.values + self.marginals) / 2)
        most_gain = (
            0.5 + 2 * rate / self._levelling.level * len(theta) / CHAINS
        )  # the second term is noise
        theta_sum, marginal_sum, accepted = (
            np.zeros(len(theta)),
            np.zeros((2, len(theta))),
            0.0,
        )
        for step in range(steps):
            marginals = self._chains.step(self._moves, family.tables) / CHAINS
            gradient = (targets.values - marginals) * targets.pinned
            change = rate * self._levelling(gradient)
            # Shortening the whole step keeps its balance, where clipping cells would let steep directions in.
            theta = theta + change / max(
                1, change @ gradient / most_gain, np.abs(change).max() / _LONGEST_STEP
            )
            self._refill(theta)
            if 2 * step >= steps:
                theta_sum += theta
                marginal_sum[int(4 * step >= 3 * steps)] += marginals
                accepted += self._chains.accepted[-1]
        self.theta, self.marginals = (
            theta_sum / (steps // 2),
            marginal_sum.sum(axis=0) / (steps // 2),
        )
        self.noise = np.abs(marginal_sum[0] - marginal_sum[1]) / (steps // 2)
        self.rounds += 1
        if self.rounds >= 2 and accepted < _USELESS_JUMPS * steps / 2:
            self.mixture, self._moves = None, self._moves.replace(jumps=None)

    def _refill(self, theta: Array) -> None:
        layout = self._moves.layout
        values = np.bincount(
            self._merged, self.family.values(theta), layout.layout.size
        )
        self._moves.model = layout.filled(values)

    def _typical_rows(self) -> Array:
        """Rows from the chains, and from classes that the tables show and the chains may not have found yet."""
        drawn = np.hstack(list(self._chains.advance(self._moves, 8, 4)))
        return np.hstack([drawn, self._classes.draw(self._singles, CHAINS, self._rng)])

    def _renew_jumps(self, rows: Array) -> None:
        """Follow the model's modes, and send out scouts for any that it has grown unseen."""
        if self.mixture is None:
            return
        potential = self.family.potential(self.theta)
        if self.rounds:
            self._fitted = refitted(self._fitted, self._singles, rows, 5)
        moves = self._moves.replace(jumps=compile_jumps(self._fitted, self._singles))
        found = np.hstack(
            [
                scout(potential, moves, _SCOUTS, self._rng, self._n_jobs),
                self._suspects,
                self._chains.states,
            ]
        )
        self.mixture, self._suspects = with_traps(self._fitted, potential, found)
        self._moves.jumps = compile_jumps(self.mixture, self._singles)
        self._chains.advance(self._moves, 16)
