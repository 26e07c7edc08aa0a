"""The chain driver: it warms chains up until they agree, with ever stronger moves, or says that they do not."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ...core.errors import ConvergenceError, TooLargeError, check_cells
from ...core.layout import Layout, Scope
from ...core.potential import Potential
from ...core.runtime import progress
from .chains import Chains
from .diagnostics import R_HAT_LIMIT, Counts, Record, Summary
from .grouping import NARROW, WIDE, choose_blocks, order_of
from .jumps import Mixture, compile_jumps
from .mixtures import with_traps
from .moves import Moves, Scheme
from .settings import CHAINS, Settings
from .starts import find_starts
from .tempering import heat, respaced

Array = np.ndarray

STANDARD_ERROR = 0.002
_LEAST_SWEEPS = 8192  # a model so large that these take longer still gets them
_FIRST_ROUND = 64
_SAMPLE_R_HAT = 1.05
_DRAWS_PER_ROUND = 512
_MOST_RUNGS = 64
_STATES_AT_ONCE = 2**23


class Run:
    """Chains on one potential. `record` describes the last thing that they did, also after an error."""

    def __init__(
        self,
        potential: Potential,
        rng: np.random.Generator,
        settings: Settings,
        scheme: Scheme,
        mixture: Mixture | None = None,
    ) -> None:
        self._potential, self._settings, self._scheme, self._mixture = (
            potential,
            settings,
            scheme,
            mixture,
        )
        self._singles, self._widened = potential.layout.singles(), mixture
        check_cells(
            self._singles.size * int(settings.chains or 0),
            "The chains",
            "Run fewer chains.",
            10**9,
        )
        starts = find_starts(potential, settings.chains or CHAINS, rng)
        self._determined, self._released = (
            starts.determined,
            (starts.states != starts.states[:, :1]).any(axis=1),
        )
        self._chains = Chains(starts.states, rng, settings.n_jobs, self._spend)
        self._bar = progress("Sampling", settings.show_progress, unit=" sweeps")
        self.spent, self._sweeps, self._burn_in, self._correlation_time = 0.0, 0, 0, 1.0
        self._blocked, self._whole = False, self._determined
        self._moves = self._with_blocks(NARROW if potential.has_zeros else 0)
        self._budget = max(settings.seconds, _LEAST_SWEEPS * self._sweep_seconds)
        self._stronger = self._stronger_moves()
        self._warm = False
        self.record: Record

    def sample(self, size: int) -> Record:
        """At least `size` draws."""
        with self._bar:
            while True:
                self._warm_up()
                thin = self._settings.thin or math.ceil(
                    1.5 * self._correlation_time - 0.5
                )
                self._keep(
                    draws := self._advance(
                        math.ceil(size / self._chains.count) * thin, thin
                    ),
                    thin,
                )
                # A long sample can reach a mode that the warm-up did not.
                if (
                    not self.record.mixed
                    or len(draws) < _FIRST_ROUND
                    or self.record.summary.worst_r_hat < _SAMPLE_R_HAT
                ):
                    return self.record
                self.record.mixed = self._warm = False
                if self.spent > self._budget:
                    raise self._failure("agree")

    def estimate(
        self,
        scopes: Sequence[Scope],
        standard_error: float = STANDARD_ERROR,
        least_draws: float = 0,
    ) -> Record:
        """Run until the marginals of some scopes have that standard error, and rest on that many draws."""
        watched = self._singles.extended(
            dict.fromkeys(scope for scope in scopes if len(scope) > 1)
        )
        wanted = watched.per_cell(
            np.isin(np.arange(len(watched)), [watched.place[scope] for scope in scopes])
        )
        with self._bar:
            while not self._reaches(watched, wanted, standard_error, least_draws):
                if self._settings.burn_in is not None or not next(
                    self._stronger, False
                ):
                    raise self._failure(f"reach a standard error of {standard_error:g}")
                self._warm = False
        self.record.mixed = self._settings.burn_in is None
        return self.record

    def _reaches(
        self, watched: Layout, wanted: Array, standard_error: float, least_draws: float
    ) -> bool:
        """Count ever more draws, unless the budget could not pay for as many as it takes."""
        self._warm_up()
        thin, draws = (
            self._settings.thin or max(1, round(self._correlation_time / 4)),
            2 * _FIRST_ROUND,
        )
        counts = Counts(watched, self._chains.count, draws)
        while True:
            summary = self._count(counts, draws, thin)
            error = summary.standard_error.max(initial=0, where=wanted)
            shortfall = max((error / standard_error) ** 2, least_draws / summary.draws)
            if shortfall < 1 and (
                self._settings.burn_in is not None or summary.worst_r_hat < R_HAT_LIMIT
            ):
                return True
            draws = math.ceil(
                summary.draws
                / self._chains.count
                * (1.15 * shortfall - 1 if shortfall >= 1 else 1)
            )
            if self.spent + draws * thin * self._sweep_seconds > self._budget:
                return False
            counts.expect(draws := max(draws, _FIRST_ROUND))

    @property
    def _sweep_seconds(self) -> float:
        return self._moves.seconds * len(self._chains.groups)

    def _warm_up(self) -> None:
        if self._warm:
            return
        if (given := self._settings.burn_in) is None:
            while not self._settles():
                if not next(self._stronger, False):
                    raise self._failure("agree")
        else:
            watched = (
                0
                if self._settings.thin or given < 16
                else min(given // 2, _DRAWS_PER_ROUND)
            )
            spacing = given // 2 // max(watched, 1)
            self._advance(given - watched * spacing)
            if watched:
                self._correlation_time = max(
                    1, spacing * self._watch(watched, spacing).correlation_time
                )
        self._warm, self._burn_in = True, self._sweeps

    def _settles(self) -> bool:
        """Run rounds of doubling length, each the burn-in of the next, while these moves show promise."""
        last_resort = self._moves.rungs > 1
        allowed = self.spent + (self._budget - self.spent) * (
            0.7 if last_resort else 0.1
        )
        self._advance(sweeps := _FIRST_ROUND)
        self._drop_useless_jumps()
        before = math.inf
        while True:
            spacing = max(1, sweeps // _DRAWS_PER_ROUND)
            summary = self._watch(sweeps // spacing, spacing)
            self._correlation_time = max(1, spacing * summary.correlation_time)
            excess = summary.worst_r_hat**2 - 1
            if summary.worst_r_hat < R_HAT_LIMIT and (
                not last_resort or self._chains.renewed > 0.9
            ):
                return not self.record.frozen.any()
            stuck = sweeps >= 512 and excess > max(0.5, 0.7 * before)
            if self._mixture is not None and sweeps >= 128 and excess > 0.65 * before:
                self._add_traps(self._mixture)
                stuck = stuck and sweeps > 2048
            sweeps, before = 2 * sweeps, excess
            if self.spent + sweeps * self._sweep_seconds > allowed or (
                not last_resort and (stuck or sweeps > 2**14)
            ):
                return False

    def _stronger_moves(self) -> Iterator[bool]:
        if not self._blocked:
            self._moves = self._with_blocks(NARROW)
            yield True
        narrow, whole = self._moves, self._whole
        if not whole.all():
            self._moves = self._with_blocks(WIDE)
            share = (
                1 / 16 if self._whole.all() else 1 / 256
            )  # blocks that leave a rest seldom pay for their width
            if self._sweep_seconds * _FIRST_ROUND < share * (self._budget - self.spent):
                yield True
            self._moves, self._whole = narrow, whole
        if not whole.all() and self._temper():
            yield True

    def _with_blocks(self, clique_cells: int) -> Moves:
        potential, blocks = self._potential, []
        for block in self._scheme.blocks:
            if (order := order_of(potential.layout, block)) is None:
                raise TooLargeError(
                    f"A block of {len(block)} variables is too wide to draw at once. Split it."
                )
            blocks += [order] * bool(order)
        if clique_cells:
            chosen, self._whole = choose_blocks(potential, clique_cells)
            blocks, self._blocked = blocks + chosen, True
        return Moves(potential, self._scheme, blocks, self._mixture and self._widened)

    def _temper(self) -> bool:
        """Set up a ladder, unless the budget could not pay for its use."""
        betas, soften, plain = (
            np.linspace(1, 0, 16),
            self._potential.has_zeros,
            self._moves,
        )
        self._chains.take_rungs(np.zeros(len(betas), int))
        for sweeps in (16, 16, 32, 32, 64, 0):
            self._moves = plain.replace(heat=heat(betas[None], soften))
            if self._sweep_seconds * 8 * _FIRST_ROUND > self._budget - self.spent:
                return False
            if sweeps:
                self._advance(sweeps)
                before, betas = (
                    betas,
                    respaced(betas, 1 - self._chains.accepted[:-1], _MOST_RUNGS),
                )
                # A rung takes the states of a colder one, which are legal on it.
                self._chains.take_rungs(
                    np.searchsorted(-before, -betas, side="right") - 1
                )
        return True

    def _add_traps(self, mixture: Mixture) -> None:
        rows = np.hstack(list(self.record.draws[-32:]))
        self._widened = with_traps(mixture, self._potential, rows)[0]
        self._moves = self._moves.replace(
            jumps=compile_jumps(self._widened, self._singles)
        )
        self._advance(2 * _FIRST_ROUND)

    def _drop_useless_jumps(self) -> None:
        if self._mixture is not None and self._chains.accepted[-1] == 0:
            self._mixture, self._moves = None, self._moves.replace(jumps=None)

    def _watch(self, draws: int, thin: int) -> Summary:
        return self._count(
            Counts(self._singles, self._chains.count, draws), draws, thin
        )

    def _count(self, counts: Counts, draws: int, thin: int) -> Summary:
        at_once = max(1, _STATES_AT_ONCE // (len(self._singles) * self._chains.count))
        for left in range(draws, 0, -at_once)[
            ::-1
        ]:  # the short part goes first, as the last is kept
            counts.add(drawn := self._advance(min(left, at_once) * thin, thin))
        self._keep(drawn, thin, Summary(counts))
        return self.record.summary

    def _advance(self, sweeps: int, thin: int = 0) -> Array:
        self._sweeps += sweeps
        return self._chains.advance(self._moves, sweeps, thin)

    def _spend(self, seconds: float) -> None:
        self.spent += seconds
        self._bar.update(round(seconds / self._sweep_seconds))

    def _keep(self, draws: Array, thin: int, summary: Summary | None = None) -> None:
        moves = self._moves
        # A variable may rightly stay in one state if that is proved, if it is drawn exactly, or if chains
        # that began elsewhere or came down the ladder all went there.
        excused = (
            self._determined
            | self._whole
            | (self._released & self._blocked)
            | (self._chains.renewed > 0.9)
        )
        names = ["metropolis" if moves.proposals else "gibbs"]
        names += [
            n
            for n, on in [
                ("blocks", moves.blocks),
                ("jumps", moves.jumps),
                ("tempering", moves.rungs > 1),
            ]
            if on
        ]
        mixed = self._warm and self._settings.burn_in is None and summary is None
        burn_in = self._burn_in if self._warm else self._sweeps
        self.record = Record(
            self._singles,
            draws,
            excused,
            names,
            burn_in,
            thin,
            self._sweeps,
            mixed,
            summary,
        )

    def _failure(self, aim: str) -> ConvergenceError:
        record = self.record
        return ConvergenceError(
            f"The chains did not {aim} in {record.sweeps:,} sweeps with {', '.join(record.moves)}: R-hat is "
            f"{record.summary.worst_r_hat:.3f}, and {record.frozen.sum()} variables are frozen. Smooth the tables, "
            "raise memory_limit so that exact inference applies, or give chains, burn_in and thin to run as given.",
            diagnostics=record,
        )
