"""How well chains agree: split R-hat, effective sample size and standard errors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from ...core.derived import Derived
from ...core.errors import check_cells
from ...core.lanes import LANES
from ...core.layout import Layout, Scope
from ...core.runtime import on_threads
from .counting import count

Array = np.ndarray

R_HAT_LIMIT = 1.01  # the usual bound for split R-hat

RARE_VARIANCE = 0.002  # a smaller variance is too small for its ratios to matter
_ROUND_OFF = 1e-12  # a smaller one is zero
_LEAST_BATCHES = 32  # few chains are cut up, so that there are enough means to compare
_MOST_COUNTS = 4 * 10**8  # which take 1.6 GB


class Counts:
    """Each chain's visits to the cells of a layout, as [segment, cell, chain].

    Each group of 64 chains has its own array, so that threads can count side by side.

    A segment has `length` draws. Two segments are a batch, for standard errors, and
    half of the segments are one side of split R-hat.
    """

    def __init__(self, layout: Layout, chains: int, draws: int) -> None:
        batches = max(1, min(math.ceil(_LEAST_BATCHES / chains), draws // 2))
        shape = (2 * batches, layout.size)
        remedy = "Ask for fewer variables."
        cells = math.prod(shape) * chains
        check_cells(cells, "The chains' counts", remedy, _MOST_COUNTS)
        self.layout = layout
        self.length = 0
        self.chains = chains
        self.segments = 2 * batches
        widths = [min(LANES, chains - first) for first in range(0, chains, LANES)]
        self.groups = [np.zeros((*shape, width), np.float32) for width in widths]
        self.expect(draws)

    def expect(self, draws: int) -> None:
        """Share the next so many draws evenly among the segments, and drop the rest."""
        self._share = draws // self.segments
        self._seen = 0
        self.length += self._share

    def add(self, draws: Array, n_jobs: int = 1) -> None:
        """Count the next draws, given as [draw, variable, chain]."""

        def add_group(g: int) -> None:
            own = draws[:, :, g * LANES : (g + 1) * LANES]
            padded = np.zeros((*own.shape[:2], LANES), np.uint16)
            padded[:, :, : own.shape[2]] = own
            for i, segment in enumerate(self.groups[g]):
                start = i * self._share - self._seen
                end = start + self._share
                count(self.layout, padded[max(0, start) : max(0, end)], segment)

        on_threads(add_group, range(len(self.groups)), n_jobs)
        self._seen += len(draws)

    def by_chain(self) -> Iterator[Array]:
        """Each chain's frequency of every cell."""
        for group in self.groups:
            for lane in range(group.shape[2]):
                yield group[:, :, lane].mean(axis=0, dtype=np.float64) / self.length


class Summary:
    """The statistics of each cell's indicator. They are NaN for too few draws."""

    def __init__(self, counts: Counts) -> None:
        chains = counts.chains
        batches = counts.segments // 2
        half_length = counts.length * batches
        self.counts = counts
        self.layout = counts.layout
        self.draws = 2 * half_length * chains
        with np.errstate(divide="ignore", invalid="ignore"):
            self.mean, between = _moments(counts, 2)
            self.variance = self.mean * (1 - self.mean)

            # The variance within halves is what their means leave of the whole.
            within = self.variance - between * (1 - 1 / (2 * chains))
            within = np.where(within > _ROUND_OFF, within, 0)
            within *= np.divide(half_length, half_length - 1)
            shrinkage = np.divide(half_length - 1, half_length)
            self.r_hat = np.sqrt(shrinkage + between / within)
            excess = between - within / half_length
            self._damped_r_hat = np.sqrt(1 + excess / (within + RARE_VARIANCE))

            _, between_batches = _moments(counts, batches)
            self.standard_error = np.sqrt(between_batches / (batches * chains))
            self.ess = self.variance / self.standard_error**2

    @property
    def worst_r_hat(self) -> float:
        """The largest R-hat, where a state that is rare in all chains counts little."""
        return float(self._damped_r_hat.max())

    @property
    def correlation_time(self) -> float:
        """The draws that it takes to get one independent draw of the slowest cell."""
        times = self.draws * self.standard_error**2 / (self.variance + RARE_VARIANCE)
        return float(times.max())

    @property
    def constant(self) -> Array:
        """For each table, whether all draws are in one cell."""
        return self.layout.per_table(self.mean, np.maximum) == 1


@dataclass
class Record:
    """What a run did."""

    singles: Layout
    draws: Array  # [draw, variable, chain]: all of a sample, or the last of a query
    may_be_constant: Array  # the variables that have a good reason not to move
    moves: list[str]
    burn_in: int
    thin: int
    sweeps: int
    mixed: bool  # whether the run itself has shown that the chains agree
    counted: Summary | None = None  # if more was counted than `draws` keeps
    derived: Derived | None = None

    @cached_property
    def all_draws(self) -> Array:
        """`draws`, with the derived variables too."""
        return self.derived.appended(self.draws, axis=1) if self.derived else self.draws

    @cached_property
    def summary(self) -> Summary:
        """Its first tables are the single variables, and then the derived ones."""
        if self.counted is not None:
            return self.counted
        singles = self.derived.singles() if self.derived else self.singles
        counts = Counts(singles, self.draws.shape[2], len(self.draws))
        counts.add(self.all_draws)
        return Summary(counts)

    def estimates(self, scopes: Sequence[Scope], statistic: Array) -> list[Array]:
        """One of the summary's statistics, for the cells of each scope."""
        layout = self.summary.layout
        return [statistic[layout.spans[layout.place[scope]]] for scope in scopes]

    @property
    def frozen(self) -> Array:
        """The variables that never moved, with nothing to show that they should not."""
        return self.summary.constant[: len(self.singles)] & ~self.may_be_constant

    @property
    def converged(self) -> bool:
        if self.mixed:
            return True
        return self.summary.worst_r_hat < R_HAT_LIMIT and not self.frozen.any()


def _moments(counts: Counts, parts: int) -> tuple[Array, Array]:
    """The mean and variance of each cell's frequency, over equal parts of chains."""
    length = counts.length * counts.segments // parts
    samples = np.float64(parts * counts.chains)
    sums = np.zeros(counts.layout.size)
    squares = np.zeros(counts.layout.size)
    for group in counts.groups:
        for segments in np.split(group, parts):
            part = reduce(np.add, segments)
            sums += part.sum(axis=1, dtype=np.float64)
            squares += np.einsum("ij,ij->i", part, part, dtype=np.float64)
    mean = sums / samples
    variance = np.maximum(squares - samples * mean**2, 0) / (samples - 1)
    return mean / length, variance / length**2
