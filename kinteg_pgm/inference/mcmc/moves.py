"""One sweep of all the moves in use, compiled for a model, and the loop that repeats it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core import prices
from ...core.potential import Potential
from ...core.runtime import bare_kernel, subroutine
from ..exact.order import Order
from .blocks import Blocks, compile_blocks, update_block
from .jumps import Jumps, Mixture, compile_jumps, jump
from .lanes import LANES, SHORT, integers, load, store, uniform
from .single import Proposals, gibbs_sweep, metropolis_sweep
from .sites import CARD, END, FEW, MANY, ZERO, Scratch, SiteLayout, Sites
from .tempering import Heat, heat, swap

Array = np.ndarray


@dataclass(frozen=True)
class Scheme:
    """The basic moves, as a user chose them. Without proposals they are Gibbs updates."""

    proposals: dict[int, Array] | None = None
    random_scan: bool = False
    blocks: Sequence[Sequence[int]] = ()


class Moves:
    """What each chain does in a sweep: single updates, blocks, a jump, and swaps between rungs."""

    def __init__(
        self,
        potential: Potential,
        scheme: Scheme,
        blocks: Sequence[Order] = (),
        mixture: Mixture | None = None,
    ) -> None:
        layout = potential.layout
        self.layout = SiteLayout(layout)
        self.blocks: Blocks | None
        self.blocks, self.room = (
            compile_blocks(self.layout, blocks) if blocks else (None, 0)
        )
        self.model = self.layout.filled(potential.values)
        self.jumps = (
            None if mixture is None else compile_jumps(mixture, layout.singles())
        )
        self.proposals = (
            None
            if scheme.proposals is None
            else _compile_proposals(scheme.proposals, layout.cards)
        )
        self.random_scan = scheme.random_scan
        alone = self.model.cards > 1
        alone[[v for block in scheme.blocks for v in block]] = False
        self.visits = np.flatnonzero(alone).astype(np.uint32)
        self.heat = heat(np.ones((1, 1)), soften=False)  # [sweep or 1, rung]

    def replace(self, **changes: Any) -> "Moves":
        """A copy with some attributes changed. The compiled tables are shared."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    @property
    def rungs(self) -> int:
        return self.heat.betas.shape[1]

    @property
    def seconds(self) -> float:
        """The price of a sweep of 64 chains."""
        n = len(self.model.cards)
        by_site = _site_seconds(self.model)
        energy = by_site[n : 2 * n].sum()
        each_rung = by_site[:n].sum()
        if self.rungs > 1:
            # A swap weighs its states twice if the two rungs have different floors.
            each_rung += 2 * energy if self.heat.floors.max() > ZERO else energy
        seconds = each_rung * self.rungs
        if self.blocks:
            seconds += by_site[2 * n :].sum()
            seconds += prices.BLOCK_PER_CELL * len(self.blocks.cells)
            seconds += prices.BLOCK_PER_STATE * self.model.sites[2 * n :, CARD].sum()
        if self.jumps:
            each_component = prices.JUMP_PER_COMPONENT + n * prices.JUMP_PER_VARIABLE
            seconds += 2 * energy + each_component * self.jumps.logs.shape[1]
        return seconds

    def run(
        self,
        replicas: Array,
        generators: Array,
        scratch: Scratch,
        first: int,
        sweeps: int,
        thin: int,
        draws: Array,
    ) -> Array:
        """Sweep one group of chains. Gives the accepted swaps below each rung, and last the accepted jumps."""
        accepted = np.zeros(self.rungs)
        _run(
            self.model, self.proposals, self.blocks, self.jumps, self.heat, accepted if self.rungs > 1 else None,
            self.visits, self.random_scan, replicas, generators, scratch, first, sweeps, thin, draws, accepted,
        )  # fmt: skip
        return accepted


def _site_seconds(model: Sites) -> Array:
    """The price of updating each site."""
    sites = model.sites.astype(float)
    cards = sites[:, CARD]
    narrow = sites[:, MANY] - sites[:, FEW]
    wide = sites[:, END] - sites[:, MANY]
    each_state = prices.SWEEP_PER_STATE + prices.SWEEP_PER_NARROW_TERM * narrow
    each_state[wide > 0] += prices.SWEEP_PER_WIDE_STATE
    rows = wide * np.ceil(cards / SHORT)
    return (
        prices.SWEEP_PER_VARIABLE
        + cards * each_state
        + rows * prices.SWEEP_PER_WIDE_TERM
    )


def _compile_proposals(matrices: dict[int, Array], cards: Sequence[int]) -> Proposals:
    starts = np.full(len(cards), -1)
    starts[list(matrices)] = np.cumsum(
        [0, *(matrix.size for matrix in matrices.values())]
    )[:-1]
    return Proposals(
        starts,
        np.concatenate([[], *(matrix.ravel() for matrix in matrices.values())]).astype(
            np.float32
        ),
    )


@bare_kernel
def _run(
    model: Sites, proposals: Proposals | None, blocks: Blocks | None, jumps: Jumps | None,
    heat: Heat, swaps: Array | None, visits: Array, random_scan: bool, replicas: Array, generators: Array,
    scratch: Scratch, first: int, sweeps: int, thin: int, draws: Array, accepted: Array,
) -> None:  # fmt: skip
    """A move that is None is not even compiled."""
    n, kept, tour = (
        len(model.cards),
        0,
        scratch.visits[: len(visits)] if random_scan else visits,
    )
    for sweep in range(first, first + sweeps):
        betas, floors = (
            heat.betas[min(sweep, len(heat.betas) - 1)],
            heat.floors[min(sweep, len(heat.betas) - 1)],
        )
        for rung in range(len(replicas)):
            states, beta, floor = replicas[rung], betas[rung], floors[rung]
            if random_scan:
                _choose_visits(visits, generators, scratch.visits)
            if proposals is None:
                gibbs_sweep(model, tour, states, generators, beta, floor, scratch)
            if proposals is not None:
                metropolis_sweep(
                    model, proposals, tour, states, generators, beta, floor, scratch
                )
        if blocks is not None:  # on warm rungs, single updates get far enough
            for block in range(len(blocks.bounds) - 1):
                update_block(
                    model,
                    blocks,
                    block,
                    replicas[0],
                    generators,
                    betas[0],
                    floors[0],
                    scratch,
                )
        if swaps is not None:
            store(
                replicas[-1], n * LANES, integers(1)
            )  # a last row marks states that came from the hot end
            for rung in range(sweep % 2, len(replicas) - 1, 2):
                swaps[rung] += swap(
                    model, betas, floors, rung, replicas, generators, scratch
                )
        if jumps is not None:
            accepted[-1] += jump(model, jumps, replicas[0], generators, scratch)
        if kept < len(draws) and (sweep + 1) % thin == 0:
            for v in range(n):
                store(draws[kept], v * LANES, load(replicas, v * LANES))
            kept += 1


@subroutine
def _choose_visits(visits: Array, generators: Array, tour: Array) -> None:
    """As many sites as a sweep has, each chosen at random. The chains of a group share them."""
    for first in range(0, len(visits), LANES):
        store(tour, first, integers(uniform(generators) * len(visits)))
    for i in range(len(visits)):
        tour[i] = visits[tour[i]]
