"""Stochastic approximation: chains that run beside the fit estimate its gradient."""

import numpy as np

from ...core import prices
from ...core.layout import Layout
from ...core.potential import Potential
from ..oracles import LogLinear
from .deflation import Deflation
from .followers import CHAINS, Followers
from .goal import Goal
from .newton import ROWS_AT_ONCE, Newton, newton_seconds
from .tolerance import Tolerance

Array = np.ndarray

_RATE = 0.2  # chains follow theta with a lag, and swing at rates nearer 1
_MOST_RATE = 0.6  # several sweeps in a step leave less of a lag
_SETTLED_RATE = 0.035  # of rare cells, which then swing too little to shift common ones
_USUAL_LEVEL = 3.7  # of deflation; a flatter model still needs as long a step
_DRIFT = 2  # an error so many times the noise shows that theta is still on its way
_NEWTON_RATE = 0.1  # its steps also reach rare states, which lag the most
_LONGEST_STEP = 0.3  # of one multiplier, so that the chains keep up
_MOST_GAIN = 0.5  # nats of log-likelihood in one step, for the same reason

# A cell that a step's draws show less often than this moves slower, to damp its noise.
_FLOOR_DRAWS = 1
_LEAST_FLOOR = 2e-5  # deflation cannot see the steep directions among rarer cells
_OVERDUE = 4  # draws; chance alone withholds so many one time in 50
_MOST_TYPICAL_DRAWS = 8  # from each chain, to see those directions

_NEWTON_BATCHES = 32  # a quarter of a million rows, which show states down to 1e-5
_NEWTON_SECONDS = 4.5  # for one Hessian: some 4,000 cells
_ROUND_OVERHEAD = 100  # sweeps' worth of scouting and measuring
_PARTS = 3  # of a round: so few that they are long enough to be nearly independent


class _Sums:
    """Over a round's kept steps: theta in each part, and each half's frequencies."""

    def __init__(self, multipliers: int, cells: int) -> None:
        self.thetas = np.zeros((_PARTS, multipliers))
        self.halves = np.zeros((2, cells))
        self.steps = np.zeros(_PARTS)

    def add(self, part: int, theta: Array, halves: Array) -> None:
        self.thetas[part] += theta
        self.halves += halves
        self.steps[part] += 1


class Learner:
    """Theta, and the rounds of steps that move it.

    Attributes
    ----------
    theta, marginals
        Their means over the last round.
    reference
        The best guess of the marginals to come: at first the one given.
    noise
        For each statistic, one sample of the error that chance left in that round.
    sweeps
        Of each step. More of them leave less noise, and less bias from that noise.
    is_settled
        Whether theta swings more than it drifts. Whitened steps are then short, since
        the mean of a theta that swings has other marginals.
    spent
        The price of all rounds so far.
    """

    def __init__(
        self,
        model: LogLinear,
        goal: Goal,
        guess: Array,
        rng: np.random.Generator,
        n_jobs: int,
        is_reachable: bool,
    ) -> None:
        """`guess` has tables that agree, and that are near the model to be found.

        Newton's steps would run away from a goal that no model reaches.
        """
        self.model = model
        self.goal = goal
        self.theta = goal.start(model)
        self.marginals = guess
        self.reference = guess
        self.noise = np.zeros(len(self.theta))
        self._before = self.theta
        self._sums = _Sums(len(self.theta), model.tables.size)
        self._n_jobs = n_jobs
        self.is_settled = False
        self._is_reachable = is_reachable
        self.rounds = 0
        self.spent = 0.0
        self.chains = Followers(self.potential, model.tables, guess, rng, n_jobs)
        self._deflation = Deflation(model, goal.loss, rng, n_jobs)
        self._newton: Newton | None = None
        self._newton_due = 0.0
        self._overdue = np.zeros(model.tables.size)
        self._climbs = _climbs(model.tables, goal)
        self._move_seconds = model.tables.size * prices.STOCHASTIC_PER_CELL
        # Sweeps come cheap while they cost less than the move that follows them.
        self.sweeps = max(1, int(self._move_seconds / self.chains.sweep_seconds / 2))

    @property
    def potential(self) -> Potential:
        return self.model.potential(self.goal.tables(self.theta))

    @property
    def deviations(self) -> Array:
        """Changes of the potential's values that are each as large as its error.

        They lead to the parts of the last round, which show its noise, and to the
        round before, which also shows how far theta still drifts.
        """
        moving = self.goal.loss.filled
        rivals = [self._before]
        if self.rounds:
            rivals = [*(self._sums.thetas / self._sums.steps[:, None]), self._before]
        deviations = np.zeros((len(rivals), self.model.layout.size))
        for deviation, rival in zip(deviations, rivals):
            change = np.zeros(len(rival))
            change[moving] = rival[moving] - self.theta[moving]
            deviation[self.model.cells] = self.goal.tables(change)
        return deviations

    @property
    def step_seconds(self) -> float:
        return self.sweeps * self.chains.sweep_seconds + self._move_seconds

    @property
    def remaining_gain(self) -> float:
        """The log-likelihood left to gain, by Newton's model; 0 if there is none.

        It shows the flat directions that no cell does, but that rare evidence does.
        """
        if not self._newton:
            return 0.0
        gradient = self.goal.shortfall(self.theta, self.marginals)
        return float(gradient @ self._newton(gradient)) / 2

    def learn(self, steps: int, is_late: bool = False) -> None:
        """One round. A late one starts near the goal, so less of it is discarded."""
        self._prepare(is_late)
        self._before = self.theta
        self._sums = _Sums(len(self.theta), self.model.tables.size)
        self._walk(steps, steps // (4 if is_late else 2), climbs=not is_late)
        self.rounds += 1

    def extend(self, steps: int) -> None:
        """Add some steps to the last round, which must have been a late one."""
        self._walk(steps, unsettled=0, climbs=False)

    def settle(self, error: float, noise: float) -> None:
        """Choose the next round's steps. Short ones that lagged get no second try."""
        self.is_settled = error <= (1 if self.is_settled else _DRIFT) * noise

    def distances(self, tolerance: Tolerance) -> tuple[Array, Array]:
        """Each statistic's error and noise in the last round, over its tolerance."""
        allowed = tolerance.of(self.reference, self.goal.loss.statistics)
        errors = self.goal.errors(self.theta, self.marginals)
        return errors / allowed, self.noise / allowed

    def _prepare(self, is_late: bool) -> None:
        """Renew the chains' moves, and measure the curvature."""
        draws = min(2 * self.sweeps, _MOST_TYPICAL_DRAWS)
        rows = self.chains.renew(self.potential, draws)
        self.spent += _ROUND_OVERHEAD * self.chains.sweep_seconds
        loss = self.goal.loss
        seconds = newton_seconds(loss, _NEWTON_BATCHES * ROWS_AT_ONCE)
        is_safe = is_late and self._is_reachable and not self.goal.has_bounds
        if not is_safe or seconds > _NEWTON_SECONDS:
            self._newton = None
            floor = max(_FLOOR_DRAWS / (CHAINS * self.sweeps), _LEAST_FLOOR)
            sizes = self.goal.sizes(self.theta, self.marginals)
            self._deflation.measure(rows, *sizes, floor)
        elif self._newton is None or self.spent > self._newton_due:
            draws = ROWS_AT_ONCE // CHAINS
            batches = (self.chains.rows(draws, 2) for _ in range(_NEWTON_BATCHES))
            curvature = self.goal.curvature(self.theta)
            self._newton = Newton(
                self.model.tables, loss, batches, curvature, self._n_jobs
            )
            self.spent += seconds
            self._newton_due = self.spent + seconds

    def _walk(self, steps: int, unsettled: int, climbs: bool) -> None:
        """Take steps, and add all but the first few to the round's means."""
        theta = self.theta
        sums = self._sums
        for step in range(steps):
            values = self.model.values(self.goal.tables(theta))
            halves = self.chains.step(values, self.sweeps)
            change = self._step(theta, halves.mean(axis=0))
            if climbs:
                change[: self.model.tables.size] += self._climb(halves.sum(axis=0) > 0)
            theta = self.goal.moved(theta, change)
            if step >= unsettled:
                part = (step - unsettled) * _PARTS // (steps - unsettled)
                sums.add(part, theta, halves)
        kept = sums.steps.sum()
        self.theta = sums.thetas.sum(axis=0) / kept
        self.marginals = sums.halves.mean(axis=0) / kept
        self.noise = self.goal.swings(sums.halves[0] - sums.halves[1]) / (2 * kept)
        if self.goal.loss.statistics or self.goal.gives_way:
            self.reference = self.marginals
        self.spent += steps * self.step_seconds

    def _climb(self, is_seen: Array) -> Array:
        """A further step for the cells that the chains should long since have shown.

        A rare state among many zeros starts e^-30 too rare, and its gradient is tiny.
        """
        self._overdue += self.reference * CHAINS * self.sweeps
        self._overdue[is_seen] = 0
        return self._climbs * (self._overdue > _OVERDUE)

    def _step(self, theta: Array, marginals: Array) -> Array:
        """Shortening a whole step keeps its balance, where clipping cells would not."""
        gradient = self.goal.shortfall(theta, marginals)
        if self._newton:
            rate = _NEWTON_RATE
            step = rate * self._newton(gradient)
        else:
            pace = min(_RATE * self.sweeps**0.5, _MOST_RATE)
            if self.is_settled:
                level = max(self._deflation.level, _USUAL_LEVEL)
                pace = min(pace, _SETTLED_RATE * level)
            rate = pace / self._deflation.level
            shrinkage = self.goal.shrinkage(theta, self.marginals, gradient)
            step = pace * shrinkage * self._deflation(shrinkage * gradient)
        apparent_gain = 2 * rate * len(step) / (CHAINS * self.sweeps)  # from noise
        excess = step @ gradient / (_MOST_GAIN + apparent_gain)
        return step / max(1, excess, np.abs(step).max() / _LONGEST_STEP)


def _climbs(tables: Layout, goal: Goal) -> Array:
    """All cells of one state together climb by the longest step at most."""
    degrees = [len(those) for those in tables.tables_of]
    most = np.array([max(degrees[v] for v in scope) for scope in tables.scopes])
    is_pinned = goal.loss.filled[: tables.size] & (not goal.gives_way)
    return tables.per_cell(_LONGEST_STEP / most) * is_pinned
