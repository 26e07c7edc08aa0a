"""Stochastic approximation: chains that run beside the fit estimate its gradient."""

import numpy as np

from ...mcmc.chains import Chains
from ...mcmc.jumps import Mixture, compile_jumps
from ...mcmc.mixtures import mixture_of_tables, refitted, with_traps
from ...mcmc.moves import Moves, Scheme
from ...mcmc.starts import scout
from .problem import Family, Targets
from .projection import first_guess

Array = np.ndarray

CHAINS = 2048
_RATE = 0.2
_FLOOR = 0.1
_RANK = 96
_EM_STEPS = 300
_SCOUTS = 2048
_SUSPECTS = 256
_USELESS_JUMPS = 1e-3


class Learner:
    """Theta, the chains that follow it, and the mixture from which they jump."""

    def __init__(self, family: Family, targets: Targets, rng: np.random.Generator, n_jobs: int) -> None:
        self.family, self.targets, self._rng, self._n_jobs = family, targets, rng, n_jobs
        self.theta, self.marginals = first_guess(family, targets), targets.values
        potential, self._singles = family.potential(self.theta), family.tables.singles()
        places = [potential.layout.place[scope] for scope in family.layout.scopes]
        self._merged = family.layout.project(range(len(places)), potential.layout, places)[1]
        self._classes = self._fitted = mixture_of_tables(family.tables, targets.values, rng, _EM_STEPS)
        self.mixture: Mixture | None = self._classes
        self._moves = Moves(potential, Scheme(), (), self.mixture)
        self._chains = Chains(scout(potential, self._moves, CHAINS, rng, n_jobs), rng, n_jobs)
        self._suspects = self._chains.states[:, :0]
        self._directions = rng.standard_normal((family.tables.size, min(_RANK, family.tables.size)), np.float32)
        self._rounds, self.pace = 0, 1.0

    @property
    def step_seconds(self) -> float:
        tables = self.family.tables
        return self._moves.seconds * len(self._chains.groups) + 1e-9 * (CHAINS * len(tables) + 150 * tables.size)

    def suspect(self, states: Array) -> None:
        """States that other chains reached. If they show a mode that these chains lack, the next round fills it."""
        self._suspects = np.hstack([self._suspects, states])

    def learn(self, steps: int) -> None:
        """One round. Theta and the marginals become their averages over its second half."""
        family, targets, whiten = self.family, self.targets, self.family.whitening
        self._refill(theta := self.theta)
        rows = self._typical_rows()
        self._renew_jumps(rows)
        scale = (targets.values + self.marginals) / 2
        directions, shrinkage, rate = self._steep_directions(rows, scale)
        most_gain = 0.5 + 2 * rate * len(theta) / CHAINS
        theta_sum, marginal_sum, accepted = np.zeros(len(theta)), np.zeros((2, len(theta))), 0.0
        for step in range(steps):
            marginals = self._chains.step(self._moves, family.tables) / CHAINS
            gradient = (targets.values - marginals) * targets.pinned
            change = (
                whiten(gradient, scale, _FLOOR) - (shrinkage * (directions @ gradient.astype(np.float32))) @ directions
            )
            change *= rate * targets.pinned
            # Shortening the whole step keeps its balance, where clipping cells would let steep directions in.
            theta = theta + change / max(1, change @ gradient / most_gain, np.abs(change).max() / CLIP)
            self._refill(theta)
            if 2 * step >= steps:
                theta_sum += theta
                marginal_sum[int(4 * step >= 3 * steps)] += marginals
                accepted += self._chains.accepted[-1]
        self.theta, self.marginals = theta_sum / (steps // 2), marginal_sum.sum(axis=0) / (steps // 2)
        self.noise = np.abs(marginal_sum[0] - marginal_sum[1]) / (steps // 2)
        self._rounds += 1
        self.dbg = (rate, accepted / (steps // 2), len(directions))
        if self._rounds >= 3 and accepted < _USELESS_JUMPS * steps:
            self.mixture, self._moves = None, self._moves.but(jumps=None)

    def _refill(self, theta: Array) -> None:
        layout = self._moves.layout
        values = np.bincount(self._merged, self.family.values(theta), layout.layout.size)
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
        if self._rounds:
            self._fitted = refitted(self._fitted, self._singles, rows, 5)
        moves = self._moves.but(jumps=compile_jumps(self._fitted, self._singles))
        found = np.hstack(
            [scout(potential, moves, _SCOUTS, self._rng, self._n_jobs), self._suspects, self._chains.states]
        )
        self.mixture, self._suspects = with_traps(self._fitted, potential, found)
        self._moves.jumps = compile_jumps(self.mixture, self._singles)
        self._chains.advance(self._moves, 16)

    def _steep_directions(self, rows: Array, scale: Array) -> tuple[Array, Array, float]:
        """The covariance's leading eigenvectors after whitening, how to level them, and the rate that is then safe.

        Clustered data has a few directions that are hundreds of times steeper than the rest.
        """
        cells, pinned, basis = self.family.tables.indicators(rows), self.targets.pinned, self._directions
        for _ in range(1 if self._rounds else 2):  # subspace iteration, which goes on from round to round
            images = cells.T @ _centred(cells @ basis) * pinned[:, None]
            basis = np.array(
                [self.family.whitening(image, scale, _FLOOR) * pinned for image in images.T.astype(float)]
            ).T
            lengths, axes = np.linalg.eigh(images.T @ basis)
            basis = (basis @ (axes / np.sqrt(np.maximum(lengths, 1e-7 * lengths[-1] + 1e-30)))).astype(np.float32)
        scores = _centred(cells @ basis)
        steepness, axes = np.linalg.eigh(scores.T @ scores / len(scores))
        self._directions, level = basis @ axes, max(float(steepness[len(steepness) // 8]), 1.0)
        steep = steepness > 1.2 * level
        return (
            np.ascontiguousarray(self._directions[:, steep].T),
            1 - level / steepness[steep],
            self.pace * _RATE / level,
        )


CLIP = 0.3


def _centred(scores: Array) -> Array:
    return scores - scores.mean(axis=0)
