"""Stochastic approximation: chains that run beside the fit estimate its gradient."""

import numpy as np

from ...core import prices
from ...core.potential import Potential
from ...inference.mcmc.chains import Chains
from ...inference.mcmc.jumps import compile_jumps
from ...inference.mcmc.mixtures import Mixture, mixture_of_tables, refitted, with_traps
from ...inference.mcmc.moves import Moves, Scheme
from ...inference.mcmc.starts import scout
from ..oracles import LogLinear
from .deflation import Deflation
from .goal import Goal

Array = np.ndarray

_CHAINS = 2048  # a cell's estimate at one step is then right to about 0.01
_SCOUTS = 2048
_RATE = 0.2  # chains follow theta with a lag, and swing at rates nearer 1
_LONGEST_STEP = 0.3  # of one multiplier, so that the chains keep up
_MOST_GAIN = 0.5  # nats of log-likelihood in one step, for the same reason
_FIRST_EM_STEPS = 300
_LATER_EM_STEPS = 5  # each round goes on from the last
_USELESS_JUMPS = 1e-3  # a rate of acceptance that does not pay for the jumps
_SETTLING_SWEEPS = 16  # after the jumps have changed


class Learner:
    """Theta, the chains that follow it, and the mixture from which they jump."""

    def __init__(
        self,
        model: LogLinear,
        goal: Goal,
        guess: Array,
        rng: np.random.Generator,
        n_jobs: int,
    ) -> None:
        """`guess` has tables that agree, and that are near the model to be found."""
        self.model = model
        self.goal = goal
        self.theta = goal.start(model)
        self.marginals = guess
        self.rounds = 0
        self.pace = 1.0
        self._rng = rng
        self._n_jobs = n_jobs
        self._singles = model.tables.singles()
        self._classes = mixture_of_tables(model.tables, guess, rng, _FIRST_EM_STEPS)
        self._fitted = self._classes
        self.mixture: Mixture | None = self._classes
        potential = self.potential
        self._moves = Moves(potential, Scheme(), (), self.mixture)
        starts = scout(potential, self._moves, _CHAINS, rng, n_jobs)
        self._chains = Chains(starts, rng, n_jobs)
        self._suspects = self._chains.states[:, :0]
        self._deflation = Deflation(model, goal.loss, rng, n_jobs)

    @property
    def potential(self) -> Potential:
        return self.model.potential(self.goal.tables(self.theta))

    @property
    def step_seconds(self) -> float:
        tables = self.model.tables
        sweep = self._moves.seconds * len(self._chains.groups)
        tally = _CHAINS * len(tables) * prices.STOCHASTIC_PER_TALLY
        return sweep + tally + tables.size * prices.STOCHASTIC_PER_CELL

    def suspect(self, states: Array) -> None:
        """Hear of other chains' states. The next round fills any mode they show."""
        self._suspects = np.hstack([self._suspects, states])

    def learn(self, steps: int) -> None:
        """One round. Theta and the marginals become their means over its later half."""
        theta = self.theta
        self._hand_to_chains(theta)
        rows = self._typical_rows()
        self._renew_jumps(rows)
        self._deflation.measure(rows, *self.goal.sizes(theta, self.marginals))
        theta_sum = np.zeros(len(theta))
        quarter_sums = np.zeros((2, self.model.tables.size))
        accepted = 0.0
        for step in range(steps):
            marginals = self._chains.step(self._moves, self.model.tables) / _CHAINS
            theta = self.goal.moved(theta, self._step(theta, marginals))
            self._hand_to_chains(theta)
            if 2 * step >= steps:
                theta_sum += theta
                quarter_sums[int(4 * step >= 3 * steps)] += marginals
                accepted += self._chains.accepted[-1]
        kept = steps // 2
        self.theta = theta_sum / kept
        self.marginals = quarter_sums.sum(axis=0) / kept
        self.noise = np.abs(quarter_sums[0] - quarter_sums[1]) / kept
        self.rounds += 1
        if self.rounds >= 2 and accepted < _USELESS_JUMPS * kept:
            self.mixture = None
            self._moves = self._moves.replace(jumps=None)

    def _step(self, theta: Array, marginals: Array) -> Array:
        """Shortening a whole step keeps its balance, where clipping cells would not."""
        rate = self.pace * _RATE
        gradient = self.goal.shortfall(theta, marginals)
        shrinkage = self.goal.shrinkage(theta, self.marginals, gradient)
        step = rate * shrinkage * self._deflation(shrinkage * gradient)
        apparent_gain = 2 * rate / self._deflation.level * len(step) / _CHAINS  # noise
        gain = step @ gradient / (_MOST_GAIN + apparent_gain)
        return step / max(1, gain, np.abs(step).max() / _LONGEST_STEP)

    def _hand_to_chains(self, theta: Array) -> None:
        values = self.model.values(self.goal.tables(theta))
        self._moves.model = self._moves.layout.filled(values)

    def _typical_rows(self) -> Array:
        """Rows from the chains, and from classes that they may not have found yet."""
        drawn = np.hstack(list(self._chains.advance(self._moves, sweeps=8, thin=4)))
        return np.hstack([drawn, self._classes.draw(self._singles, _CHAINS, self._rng)])

    def _renew_jumps(self, rows: Array) -> None:
        """Follow the model's modes, and scout for any that it has grown unseen."""
        if self.mixture is None:
            return
        potential = self.potential
        if self.rounds:
            self._fitted = refitted(self._fitted, self._singles, rows, _LATER_EM_STEPS)
        moves = self._moves.replace(jumps=compile_jumps(self._fitted, self._singles))
        scouts = scout(potential, moves, _SCOUTS, self._rng, self._n_jobs)
        found = np.hstack([scouts, self._suspects, self._chains.states])
        self.mixture, self._suspects = with_traps(self._fitted, potential, found)
        self._moves.jumps = compile_jumps(self.mixture, self._singles)
        self._chains.advance(self._moves, _SETTLING_SWEEPS)
