"""How well chains agree: split R-hat, effective sample size and standard errors, for every cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...core.errors import check_cells
from ...core.layout import Layout, Scope
from ...core.runtime import bare_kernel
from .lanes import LANES

Array = np.ndarray

R_HAT_LIMIT = 1.01
_RARE = 0.002  # a variance below this is too small for its ratios to matter
_BATCHES = (
    32  # few chains are cut into batches, so that there are this many means to compare
)


class Counts:
    """Each chain's visits to the cells of a layout, in consecutive segments of `length` draws."""

    def __init__(self, layout: Layout, chains: int, draws: int) -> None:
        segments = 2 * max(1, min(math.ceil(_BATCHES / chains), draws // 2))
        check_cells(
            layout.size * segments * chains,
            "The chains' counts",
            "Ask for fewer variables.",
            4 * 10**8,
        )
        self.layout, self.length = layout, 0
        self.cells = np.zeros((segments, layout.size, chains), np.float32)
        self.expect(draws)

    def expect(self, draws: int) -> None:
        """The next so many draws are shared evenly among the segments. Those left over are not counted."""
        self._share, self._seen = draws // len(self.cells), 0
        self.length += self._share

    def add(self, draws: Array) -> None:
        """Count the next draws, given as [draw, variable, chain]."""
        for s, segment in enumerate(self.cells):
            part = draws[
                max(0, s * self._share - self._seen) : max(
                    0, (s + 1) * self._share - self._seen
                )
            ]
            _count(
                *self.layout.arrays,
                part,
                segment,
                np.empty(draws.shape[2] + LANES, np.uint32),
            )
        self._seen += len(draws)


class Summary:
    """The statistics of each cell's indicator. R-hat is the split one, and errors come from batch means."""

    def __init__(self, counts: Counts) -> None:
        segments, cells, chains = counts.cells.shape
        half = counts.length * segments // 2
        self.layout, self.draws = counts.layout, 2 * half * chains
        with np.errstate(divide="ignore", invalid="ignore"):
            self.mean, between = _moments(
                counts.cells.reshape(2, -1, cells, chains).sum(axis=1), half
            )
            self.variance = self.mean * (1 - self.mean)
            spread = self.variance - between * (
                1 - 1 / (2 * chains)
            )  # the mean variance within a half
            within = np.where(spread > 1e-12, spread, 0) * np.divide(half, half - 1)
            self.r_hat = np.sqrt((half - 1) / np.float64(half) + between / within)
            self.tempered_r_hat = np.sqrt(
                1 + (between - within / half) / (within + _RARE)
            )
            batches = counts.cells.reshape(-1, 2, cells, chains).sum(axis=1)
            self.standard_error = np.sqrt(
                _moments(batches, 2 * counts.length)[1] / (len(batches) * chains)
            )
            self.ess = self.variance / self.standard_error**2

    @property
    def worst_r_hat(self) -> float:
        """The largest R-hat, where a state that is rare in all chains counts little. NaN for too few draws."""
        return float(self.tempered_r_hat.max())

    @property
    def correlation_time(self) -> float:
        """The draws that it takes to get one independent draw of the slowest cell."""
        return float(
            (self.draws * self.standard_error**2 / (self.variance + _RARE)).max()
        )

    @property
    def constant(self) -> Array:
        """For each table, whether all draws are in one cell."""
        return self.layout.per_table(self.mean, np.maximum) == 1


@dataclass
class Record:
    """What a run did. `draws` is [draw, variable, chain]: all of a sample, or the last of a query."""

    singles: Layout
    draws: Array
    may_be_constant: Array
    moves: list[str]
    burn_in: int
    thin: int
    sweeps: int
    mixed: bool
    counted: Summary | None = None

    @cached_property
    def summary(self) -> Summary:
        """Its first tables are the single variables."""
        if self.counted is not None:
            return self.counted
        counts = Counts(self.singles, self.draws.shape[2], len(self.draws))
        counts.add(self.draws)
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
        return self.mixed or (
            self.summary.worst_r_hat < R_HAT_LIMIT and not self.frozen.any()
        )


def _moments(counts: Array, length: int) -> tuple[Array, Array]:
    """For each cell, the mean and variance of its frequency over [segment, cell, chain]."""
    samples = np.float64(counts.shape[0] * counts.shape[2])
    mean = counts.sum(axis=(0, 2), dtype=np.float64) / samples
    squares = np.einsum("ijk,ijk->j", counts, counts, dtype=np.float64)
    return mean / length, np.maximum(squares - samples * mean**2, 0) / (
        samples - 1
    ) / length**2


@bare_kernel
def _count(
    cards: Array,
    starts: Array,
    members: Array,
    offsets: Array,
    draws: Array,
    counts: Array,
    cells: Array,
) -> None:
    chains = draws.shape[2]
    for j in range(len(offsets) - 1):
        table = counts[offsets[j] : offsets[j + 1]]
        for d in range(len(draws)):
            for chain in range(chains):
                cells[chain] = 0
            for v in members[starts[j] : starts[j + 1]]:
                card, states = np.uint32(cards[v]), draws[d, v]
                for chain in range(chains):
                    cells[chain] = cells[chain] * card + states[chain]
            if len(table) > 8:
                for chain in range(chains):
                    table[cells[chain], chain] += 1
                continue
            for cell in range(len(table)):  # comparing is quicker than scattering
                row = table[cell]
                for chain in range(chains):
                    row[chain] += np.float32(cells[chain] == np.uint32(cell))
