"""The chain driver: it warms chains up until they agree, or says that they do not.

While they disagree, it turns to ever stronger moves: narrow blocks, wide blocks, and
then tempering. All seconds are those of the fixed prices.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from ...core.derived import Derived
from ...core.errors import ConvergenceError, TooLargeError, check_cells, option
from ...core.layout import Layout, Scope
from ...core.potential import Potential
from ...core.runtime import progress
from .beliefs import Propagation
from .chains import Chains
from .diagnostics import R_HAT_LIMIT, Counts, Record, Summary
from .grouping import NARROW, WIDE, choose_blocks, order_of
from .guides import Guides
from .jumps import compile_jumps
from .mixtures import Mixture, with_traps
from .moves import Moves, Scheme
from .settings import CHAINS, Settings
from .slow import SLOW, with_slow_blocks
from .starts import find_starts
from .switches import RARE_JUMPS, Switches
from .tempering import heat, respaced

Array = np.ndarray
Needed = Callable[[Summary], float]
"""The draws that are needed, as a multiple of those so far."""

STANDARD_ERROR = 0.002  # so that an estimate is within 0.01 at five standard errors

# Limits
_LEAST_SWEEPS = 8192  # a model so large that these exceed the budget still gets them
_MOST_CHAIN_CELLS = 10**9  # states times chains, which the counts must hold
_STATES_AT_ONCE = 2**23  # draws that are only counted are held 16 MB at a time

# Warm-up, in rounds of doubling length. The excess is R-hat squared, less 1. In chains
# that mix, it halves with each round.
_FIRST_ROUND = 64  # sweeps; R-hat says little about fewer draws
_DRAWS_PER_ROUND = 512  # a longer round is thinned, as more would only cost time
_LEAST_WATCHED_BURN_IN = 16  # a shorter given one cannot show a correlation time
# The share of the remaining budget for one kind of moves. It is small while stronger
# ones are left, and even tempering must leave some for the draws.
_TRIAL_SHARE = 0.1
_TEMPERING_SHARE = 0.7
_LONGEST_TRIAL = 2**14  # sweeps in a round; stronger moves should beat so slow a chain
# Chains are stuck if, after so many sweeps, the excess is large and hardly falls.
_STUCK_SWEEPS = 512
_STUCK_EXCESS = 0.5
_STUCK_RATIO = 0.7
# Traps are cheap to add, so they are suspected sooner, and then given time to empty.
_TRAP_SWEEPS = 128
_TRAP_RATIO = 0.65
_TRAP_PATIENCE = 2048
_TRAP_DRAWS = 32  # the last of each chain, which show where it is now

_NEGLIGIBLE_WEIGHT = 1e-6  # of modes; a tenth of the least tolerance

# The share of the remaining budget that a first round with wide blocks may take. Blocks
# that leave some variables inexact seldom pay for their width.
_EXACT_BLOCKS_SHARE = 1 / 16
_WIDE_BLOCKS_SHARE = 1 / 256

# Tempering
_FIRST_RUNGS = 16  # enough to see where swaps fail
_MOST_RUNGS = 64  # each costs as much as the chains themselves
_TUNING_SWEEPS = (16, 16, 32, 32, 64)  # short while the ladder is still far off
_LEAST_TEMPERED_SWEEPS = 8 * _FIRST_ROUND  # for its tuning and the first rounds
_RENEWED = 0.9  # of states must come from the hot end, or chains agree by their starts

# Draws
_SAMPLE_SPACING = 1.5  # correlation times between rows, which are then near independent
_SAMPLE_R_HAT = 1.05  # looser than the warm-up's, since a short sample's R-hat is noisy
_COUNTS_PER_CORRELATION_TIME = 4  # more would hardly lower a standard error
_OVERSHOOT = 1.15  # of the draws that seem needed, so that one more round is enough


class Run:
    """Chains on one potential.

    `record` describes the last thing that they did, also after an error. `spent` is the
    price of all their sweeps so far.
    """

    def __init__(
        self,
        potential: Potential,
        rng: np.random.Generator,
        settings: Settings,
        scheme: Scheme,
        mixture: Mixture | None = None,
        derived: Derived | None = None,
    ) -> None:
        self._potential = potential
        self._settings = settings
        self._scheme = scheme
        self._singles = potential.layout.singles()
        self._derived = derived or Derived(potential.cards)
        self._counted = derived.singles() if derived else self._singles
        self._mixture = mixture
        self._mixture_with_traps = mixture
        self._switches: Switches | None = None
        self._rng = rng
        cells = self._singles.size * int(settings.chains or 0)
        check_cells(cells, "The chains", "Run fewer chains.", _MOST_CHAIN_CELLS)

        starts = find_starts(potential, settings.chains or CHAINS, rng)
        self._chains = Chains(starts.states, rng, settings.n_jobs, self._spend)
        # Flags for each variable.
        self._determined = starts.determined
        self._drawn_exactly = starts.determined
        self._dispersed = (starts.states != starts.states[:, :1]).any(axis=1)

        self._has_chosen_blocks = False
        self._moves: Moves
        # Zeros stop single updates, but not jumps.
        self._set_moves(NARROW if potential.has_zeros and not mixture else None)
        self._escalation = self._stronger_moves()

        self._bar = progress("Sampling", settings.show_progress, unit=" sweeps")
        self._budget = max(settings.seconds, _LEAST_SWEEPS * self._sweep_seconds)
        self._sweeps = 0
        self._burn_in = 0
        self._correlation_time = 1.0
        self._is_warm = False
        self.spent = 0.0
        self.record: Record

    def sample(self, size: int) -> Record:
        """At least `size` draws."""
        per_chain = math.ceil(size / self._chains.count)
        with self._bar:
            while True:
                self._warm_up()
                spacing = _SAMPLE_SPACING * self._correlation_time
                thin = self._settings.thin or math.ceil(spacing - 0.5)  # the nearest
                self._keep(self._advance(per_chain * thin, thin), thin)
                if not self.record.mixed or per_chain < _FIRST_ROUND:
                    return self.record
                if self.record.summary.worst_r_hat < _SAMPLE_R_HAT:
                    return self.record
                # This long sample has reached a mode that the warm-up did not.
                self.record.mixed = False
                self._is_warm = False
                if self.spent > self._budget:
                    raise self._failure("agree")

    def estimate(self, scopes: Sequence[Scope], needed: Needed | None = None) -> Record:
        """Count the scopes' cells until there are enough draws.

        By default that is when each has a standard error under `STANDARD_ERROR`.
        """
        joints = dict.fromkeys(scope for scope in scopes if len(scope) > 1)
        watched = self._counted.extended(joints)
        is_asked = np.zeros(len(watched), bool)
        is_asked[[watched.place[scope] for scope in scopes]] = True
        needed = needed or partial(_for_standard_error, watched.per_cell(is_asked))
        with self._bar:
            while not self._reaches(watched, needed):
                if not self._is_automatic or not self._escalate():
                    raise self._failure(f"reach a standard error of {STANDARD_ERROR}")
                self._is_warm = False
        self.record.mixed = self._is_automatic
        return self.record

    def _reaches(self, watched: Layout, needed: Needed) -> bool:
        """Count ever more draws, unless the budget cannot pay for all that it takes."""
        self._warm_up()
        spacing = self._correlation_time / _COUNTS_PER_CORRELATION_TIME
        thin = self._settings.thin or max(1, round(spacing))
        draws = 2 * _FIRST_ROUND
        counts = Counts(watched, self._chains.count, draws)
        while True:
            summary = self._count(counts, draws, thin)
            multiple = needed(summary)
            agree = not self._is_automatic or summary.worst_r_hat < R_HAT_LIMIT
            if multiple < 1 and agree:
                return True
            growth = _OVERSHOOT * multiple - 1 if multiple >= 1 else 1
            draws = math.ceil(summary.draws / self._chains.count * growth)
            if draws * thin * self._sweep_seconds > self._seconds_left:
                return False
            draws = max(draws, _FIRST_ROUND)
            counts.expect(draws)

    @property
    def _is_automatic(self) -> bool:
        return self._settings.burn_in is None

    @property
    def _sweep_seconds(self) -> float:
        return self._moves.seconds * len(self._chains.groups)

    @property
    def _seconds_left(self) -> float:
        return self._budget - self.spent

    # Warming up

    def _warm_up(self) -> None:
        if self._is_warm:
            return
        if self._settings.burn_in is not None:
            self._burn_in_as_given(self._settings.burn_in)
        else:
            while not self._settles():
                if not self._escalate():
                    raise self._failure("agree")
            self._hasten()
        self._is_warm = True
        self._burn_in = self._sweeps

    def _burn_in_as_given(self, sweeps: int) -> None:
        """If thinning is left to choose, the second half shows the correlation time."""
        if self._settings.thin or sweeps < _LEAST_WATCHED_BURN_IN:
            self._advance(sweeps)
            return
        draws = min(sweeps // 2, _DRAWS_PER_ROUND)
        thin = sweeps // 2 // draws
        self._advance(sweeps - draws * thin)
        self._watch(draws, thin)

    def _settles(self) -> bool:
        """Run rounds, each the burn-in of the next, while these moves show promise."""
        tempered = self._moves.rungs > 1
        share = _TEMPERING_SHARE if tempered else _TRIAL_SHARE
        deadline = self.spent + share * self._seconds_left
        sweeps = _FIRST_ROUND
        self._advance(sweeps)
        self._review_jumps()
        last_excess = math.inf
        while True:
            thin = max(1, sweeps // _DRAWS_PER_ROUND)
            r_hat = self._watch(sweeps // thin, thin).worst_r_hat
            renewed = not tempered or self._chains.renewed > _RENEWED
            if r_hat < R_HAT_LIMIT and renewed:
                return not self.record.frozen.any()

            excess = r_hat**2 - 1
            stalled = excess > max(_STUCK_EXCESS, _STUCK_RATIO * last_excess)
            stuck = stalled and sweeps >= _STUCK_SWEEPS
            trapped = excess > _TRAP_RATIO * last_excess and sweeps >= _TRAP_SWEEPS
            if trapped and self._mixture is not None:
                self._add_traps(self._mixture)
                stuck = stuck and sweeps > _TRAP_PATIENCE

            last_excess = excess
            sweeps *= 2
            if self.spent + sweeps * self._sweep_seconds > deadline:
                return False
            if not tempered and (stuck or sweeps > _LONGEST_TRIAL):
                return False

    # Choosing moves

    def _hasten(self) -> None:
        """Chains that mix by jumps have had no blocks, and a few may pay."""
        moves = self._moves
        if moves.jumps and not moves.blocks and self._correlation_time > SLOW:
            self._moves = with_slow_blocks(self._potential, moves, self._chains)
        if self._moves is not moves:
            self._watch(_DRAWS_PER_ROUND, 1)

    def _escalate(self) -> bool:
        """Turn to the next stronger moves. False if there are none."""
        return next(self._escalation, False)

    def _stronger_moves(self) -> Iterator[bool]:
        """Set up each kind of moves in turn, and pause while it is tried."""
        if not self._has_chosen_blocks:
            self._set_moves(NARROW)
            yield True
        if self._drawn_exactly.all():
            return

        narrow_moves = self._moves
        exact_when_narrow = self._drawn_exactly
        self._set_moves(WIDE)
        share = _EXACT_BLOCKS_SHARE if self._drawn_exactly.all() else _WIDE_BLOCKS_SHARE
        if _FIRST_ROUND * self._sweep_seconds < share * self._seconds_left:
            yield True

        self._moves = narrow_moves
        self._drawn_exactly = exact_when_narrow
        if self._temper():
            yield True

    def _set_moves(self, clique_cells: int | None) -> None:
        """Use the scheme's moves and, given a size for their cliques, chosen blocks."""
        blocks = []
        for block in self._scheme.blocks:
            order = order_of(self._potential.layout, block)
            if order is None:
                raise TooLargeError(
                    f"A block of {len(block)} variables is too wide to draw at once. "
                    "Split it."
                )
            if order:
                blocks.append(order)
        if clique_cells is not None:
            chosen, self._drawn_exactly = choose_blocks(self._potential, clique_cells)
            blocks += chosen
            self._has_chosen_blocks = True
        self._moves = Moves(
            self._potential, self._scheme, blocks, self._mixture_with_traps
        ).replace(switches=self._switches)

    def _temper(self) -> bool:
        """Set up a ladder and tune it, unless the budget could not pay for its use."""
        betas = np.linspace(1, 0, _FIRST_RUNGS)
        self._chains.take_rungs(np.zeros(len(betas), int))
        for sweeps in _TUNING_SWEEPS:
            if not self._set_ladder(betas):
                return False
            self._advance(sweeps)
            rejections = 1 - self._chains.accepted[:-1]
            new_betas = respaced(betas, rejections, _MOST_RUNGS)
            # A rung takes the states of a colder one, which are legal on it.
            colder = np.searchsorted(-betas, -new_betas, side="right") - 1
            self._chains.take_rungs(colder)
            betas = new_betas
        return self._set_ladder(betas)

    def _set_ladder(self, betas: Array) -> bool:
        """Gives whether the budget can pay for these rungs."""
        ladder = heat(betas[None], soften=self._potential.has_zeros)
        self._moves = self._moves.replace(heat=ladder)
        return _LEAST_TEMPERED_SWEEPS * self._sweep_seconds <= self._seconds_left

    def _add_traps(self, mixture: Mixture) -> None:
        rows = np.hstack(list(self.record.draws[-_TRAP_DRAWS:]))
        self._mixture_with_traps, _ = with_traps(mixture, self._potential, rows)
        jumps = compile_jumps(self._mixture_with_traps, self._singles)
        self._moves = self._moves.replace(jumps=jumps)
        self._advance(2 * _FIRST_ROUND)

    def _review_jumps(self) -> None:
        """Where jumps are seldom accepted, try switches, or else go without."""
        accepted = self._chains.accepted[-1]
        if self._mixture is None or accepted >= RARE_JUMPS:
            return
        is_tempered = self._moves.rungs > 1
        if (not is_tempered and self._finds_switches(self._mixture)) or accepted == 0:
            self._mixture = None
            self._mixture_with_traps = None
            self._moves = self._moves.replace(jumps=None)

    def _finds_switches(self, mixture: Mixture) -> bool:
        """Look for modes from the mixture and the chains, and keep them if it works."""
        potential = self._potential
        starts = with_traps(mixture, potential, self._chains.states)[0].shares
        propagation = Propagation(potential.layout, self._settings.n_jobs)
        found = propagation.search(potential.values, starts)
        modes = found.heaviest()
        if len(modes.log_weights) < 2:
            return False
        guides = Guides(propagation, potential.values, modes)
        switches = guides.switches(potential.values)
        moves = self._moves.replace(jumps=None, switches=switches)
        trial = Chains(
            self._chains.states, self._rng, self._settings.n_jobs, self._spend
        )
        if found.weight_beyond(modes) < _NEGLIGIBLE_WEIGHT:
            # The modes that were left out would hold their chains for ever.
            trial.advance(moves.replace(switches=switches._replace(afresh=True)), 1)
        trial.advance(moves, _FIRST_ROUND)
        if trial.accepted[-1] < RARE_JUMPS:
            return False
        self._chains = trial
        self._moves = moves
        self._switches = switches
        return True

    # Running and recording

    def _watch(self, draws: int, thin: int) -> Summary:
        """Run, count the single variables, and note their correlation time."""
        counts = Counts(self._counted, self._chains.count, draws)
        summary = self._count(counts, draws, thin)
        self._correlation_time = max(1, thin * summary.correlation_time)
        return summary

    def _count(self, counts: Counts, draws: int, thin: int) -> Summary:
        at_once = max(1, _STATES_AT_ONCE // (len(self._counted) * self._chains.count))
        sizes = [min(at_once, draws - first) for first in range(0, draws, at_once)]
        for size in reversed(sizes):  # the short part goes first, as the last is kept
            drawn = self._advance(size * thin, thin)
            counts.add(self._derived.appended(drawn, axis=1), self._settings.n_jobs)
        self._keep(drawn, thin, Summary(counts))
        return self.record.summary

    def _advance(self, sweeps: int, thin: int = 0) -> Array:
        self._sweeps += sweeps
        return self._chains.advance(self._moves, sweeps, thin)

    def _spend(self, seconds: float) -> None:
        self.spent += seconds
        self._bar.update(round(seconds / self._sweep_seconds))

    def _keep(self, draws: Array, thin: int, summary: Summary | None = None) -> None:
        self.record = Record(
            singles=self._singles,
            draws=draws,
            may_be_constant=self._may_be_constant(),
            moves=self._moves.names,
            burn_in=self._burn_in if self._is_warm else self._sweeps,
            thin=thin,
            sweeps=self._sweeps,
            mixed=self._is_warm and self._is_automatic and summary is None,
            counted=summary,
            derived=self._derived,
        )

    def _may_be_constant(self) -> Array:
        """The variables that may rightly stay in one state.

        Either that is proved, or they are drawn exactly, or all chains went there:
        down the ladder, or with blocks from other starts.
        """
        if self._chains.renewed > _RENEWED:
            return np.ones(len(self._singles), bool)
        flags = self._determined | self._drawn_exactly
        return flags | self._dispersed if self._has_chosen_blocks else flags

    def _failure(self, aim: str) -> ConvergenceError:
        record = self.record
        return ConvergenceError(
            f"The chains did not {aim} in {record.sweeps:,} sweeps with "
            f"{', '.join(record.moves)}: R-hat is {record.summary.worst_r_hat:.3f}, "
            f"and {record.frozen.sum()} variables are frozen. Smooth the tables, "
            f"raise {option('memory_limit')} so that exact inference applies, "
            "or give chains, burn_in and thin to run as given.",
            diagnostics=record,
        )


def _for_standard_error(asked: Array, summary: Summary) -> float:
    return (summary.standard_error.max(initial=0, where=asked) / STANDARD_ERROR) ** 2
