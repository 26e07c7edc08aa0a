"""One sweep of all the moves in use, compiled for a model, and the loop over sweeps."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core import prices
from ...core.lanes import LANES, SHORT, integers, load, store
from ...core.potential import Potential
from ...core.runtime import bare_kernel, subroutine
from ..exact.order import Order
from .block_steps import compile_blocks
from .blocks import Blocks, update_block
from .jumps import Jumps, compile_jumps, jump
from .mixtures import Mixture
from .numerics import uniform
from .single import Proposals, compile_proposals, gibbs_sweep, metropolis_sweep
from .sites import (
    CARD,
    LARGE_TERMS,
    SMALL_TERMS,
    TERMS_END,
    ZERO,
    Scratch,
    SiteLayout,
    Sites,
)
from .switches import Switches, switch
from .tempering import Heat, heat, swap

Array = np.ndarray


@dataclass(frozen=True)
class Scheme:
    """The basic moves, as a user chose them.

    Without `proposals` they are Gibbs updates. With them they are Metropolis updates,
    which are uniform for any variable that has no matrix there.
    """

    proposals: dict[int, Array] | None = None
    random_scan: bool = False
    blocks: Sequence[Sequence[int]] = ()


class Moves:
    """What each chain does in a sweep: single updates, blocks, swaps and a jump."""

    def __init__(
        self,
        potential: Potential,
        scheme: Scheme,
        blocks: Sequence[Order] = (),
        mixture: Mixture | None = None,
    ) -> None:
        self.layout = SiteLayout(potential.layout)
        self.blocks: Blocks | None = None
        self.room = 0  # the vectors of scratch that blocks need
        if blocks:
            self.blocks, self.room = compile_blocks(self.layout, blocks)
        self.model = self.layout.filled(potential.values)

        self.jumps: Jumps | None = None
        if mixture is not None:
            self.jumps = compile_jumps(mixture, potential.layout.singles())
        self.switches: Switches | None = None
        """They take the place of jumps."""
        self.proposals: Proposals | None = None
        if scheme.proposals is not None:
            self.proposals = compile_proposals(scheme.proposals, len(potential.cards))

        self.random_scan = scheme.random_scan
        updated_alone = self.model.cards > 1
        updated_alone[[v for block in scheme.blocks for v in block]] = False
        self.visits = np.flatnonzero(updated_alone).astype(np.uint32)
        # As [sweep, rung]. The last row serves for all further sweeps.
        self.heat = heat(np.ones((1, 1)), soften=False)

    def replace(self, **changes: Any) -> Moves:
        """A copy with some attributes changed. The compiled tables are shared."""
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

    def with_blocks(self, orders: Sequence[Order]) -> Moves:
        """A copy of moves that have no blocks, with these."""
        layout = copy.copy(self.layout)
        blocks, room = compile_blocks(layout, orders)
        model = self.model._replace(sites=layout.sites, terms=layout.terms)
        return self.replace(layout=layout, model=model, blocks=blocks, room=room)

    @property
    def rungs(self) -> int:
        return self.heat.betas.shape[1]

    @property
    def names(self) -> list[str]:
        """The kinds of move in use, for diagnostics."""
        names = ["metropolis" if self.proposals else "gibbs"]
        if self.blocks:
            names.append("blocks")
        if self.jumps:
            names.append("jumps")
        if self.switches:
            names.append("switches")
        if self.rungs > 1:
            names.append("tempering")
        return names

    @property
    def seconds(self) -> float:
        """The price of a sweep of 64 chains."""
        n = len(self.model.cards)
        by_site = _site_seconds(self.model)
        total_energy = by_site[n : 2 * n].sum()
        each_rung = by_site[:n].sum()
        if self.rungs > 1:
            # A swap weighs its states twice if the two rungs have different floors.
            weighings = 2 if self.heat.floors.max() > ZERO else 1
            each_rung += weighings * total_energy
        seconds = each_rung * self.rungs
        if self.blocks:
            seconds += by_site[2 * n :].sum()
            seconds += prices.BLOCK_PER_CELL * len(self.blocks.cells)
            seconds += prices.BLOCK_PER_STATE * self.model.sites[2 * n :, CARD].sum()
        if self.jumps:
            each_component = prices.JUMP_PER_COMPONENT + n * prices.JUMP_PER_VARIABLE
            seconds += 2 * total_energy + each_component * self.jumps.logs.shape[1]
        if self.switches:
            guide, _, signs, _, chances, _ = self.switches
            nearest = len(chances) * len(signs) * prices.JUMP_PER_VARIABLE
            candidate = _site_seconds(guide).sum()
            seconds += chances.sum() * (candidate + nearest)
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
        """Sweep one group of chains in place, counting sweeps from `first`.

        Gives the number of each rung's accepted swaps with the next, and then of jumps.
        """
        accepted = np.zeros(self.rungs)
        swaps = accepted if self.rungs > 1 else None
        _run(
            self.model,
            self.proposals,
            self.blocks,
            self.jumps,
            self.switches,
            self.heat,
            swaps,
            self.visits,
            self.random_scan,
            replicas,
            generators,
            scratch,
            first,
            sweeps,
            thin,
            draws,
            accepted,
        )
        return accepted


def _site_seconds(model: Sites) -> Array:
    """The price of updating each site."""
    sites = model.sites.astype(float)
    cards = sites[:, CARD]
    small = sites[:, LARGE_TERMS] - sites[:, SMALL_TERMS]
    large = sites[:, TERMS_END] - sites[:, LARGE_TERMS]
    each_state = prices.SWEEP_PER_STATE + prices.SWEEP_PER_SMALL_TERM * small
    each_state[large > 0] += prices.SWEEP_PER_TRANSPOSED_STATE
    large_terms = prices.SWEEP_PER_LARGE_TERM * large * np.ceil(cards / SHORT)
    return prices.SWEEP_PER_VARIABLE + cards * each_state + large_terms


@bare_kernel
def _run(
    model: Sites,
    proposals: Proposals | None,
    blocks: Blocks | None,
    jumps: Jumps | None,
    switches: Switches | None,
    heat: Heat,
    swaps: Array | None,
    visits: Array,
    random_scan: bool,
    replicas: Array,
    generators: Array,
    scratch: Scratch,
    first: int,
    sweeps: int,
    thin: int,
    draws: Array,
    accepted: Array,
) -> None:
    """Numba drops the branch of an argument that is None, and never compiles it."""
    n = len(model.cards)
    cold = replicas[0]
    tour = scratch.visits[: len(visits)] if random_scan else visits
    kept = 0
    for sweep in range(first, first + sweeps):
        row = min(sweep, len(heat.betas) - 1)
        betas = heat.betas[row]
        floors = heat.floors[row]
        for rung in range(len(replicas)):
            states = replicas[rung]
            beta = betas[rung]
            floor = floors[rung]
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
                    model, blocks, block, cold, generators, betas[0], floors[0], scratch
                )
        if swaps is not None:
            store(replicas[-1], n * LANES, integers(1))  # mark the hottest states
            for rung in range(sweep % 2, len(replicas) - 1, 2):
                swaps[rung] += swap(model, betas, floors, rung, replicas, generators)
        if jumps is not None:
            accepted[-1] += jump(model, jumps, cold, generators, scratch, None)
        if switches is not None:
            accepted[-1] += switch(switches, cold, generators, scratch)
        if kept < len(draws) and (sweep + 1) % thin == 0:
            for v in range(n):
                store(draws[kept], v * LANES, load(cold, v * LANES))
            kept += 1


@subroutine
def _choose_visits(visits: Array, generators: Array, tour: Array) -> None:
    """As many random sites as a sweep has. The chains of a group share them."""
    for first in range(0, len(visits), LANES):
        store(tour, first, integers(uniform(generators) * len(visits)))
    for i in range(len(visits)):
        tour[i] = visits[tour[i]]
