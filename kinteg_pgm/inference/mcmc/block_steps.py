"""Writing elimination orders down as the steps that `blocks` runs."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..exact.order import Order
from .blocks import MESSAGE, OPERAND_COLUMNS, SITE, Blocks
from .sites import SMALL_TERMS, TABLE, TERMS_END, SiteLayout

Array = np.ndarray


def compile_blocks(sites: SiteLayout, orders: Sequence[Order]) -> tuple[Blocks, int]:
    """Blocks from their elimination orders, and the vectors of scratch that they need.

    This adds the blocks' own sites to `sites`.
    """
    writer = _Writer(sites)
    room = max([writer.add_block(order) for order in orders])
    return writer.finish(), room


class _Operand(NamedTuple):
    start: int
    size: int
    scope: Sequence[int]


class _Writer:
    """The arrays of `Blocks`, while they are still lists."""

    def __init__(self, sites: SiteLayout) -> None:
        self._sites = sites
        self._cards = sites.layout.cards
        self._bounds = [0]
        self._steps: list[tuple[int, ...]] = []
        self._operands: list[tuple[int, ...]] = []
        self._cells = [np.empty(0, int)]
        self._cell_count = 0
        self._strides: list[tuple[int, int]] = []
        # Each step gets a new site.
        self._variables: list[int] = []
        self._terms: list[int] = []
        self._site_of_term: list[int] = []

    def add_block(self, order: Order) -> int:
        """Gives the vectors of scratch that the block needs."""
        rank = {v: i for i, (v, _) in enumerate(order)}
        messages: dict[int, list[_Operand]] = defaultdict(list)
        work = 0
        for v, others in order:
            parents = sorted(others)
            site = len(self._variables)
            tables = self._add_site(v, rank)
            first_operand = len(self._operands)
            for operand in tables + messages[v]:
                self._add_operand(operand, [*parents, v], rank)
            operand_bounds = (first_operand, len(self._operands))
            parent_bounds = self._add_strides(self._strides_in(parents))
            contexts = math.prod([self._cards[u] for u in parents])
            self._steps.append((site, contexts, work, *operand_bounds, *parent_bounds))
            work += contexts * self._cards[v]
            if parents:
                receiver = min(parents, key=rank.__getitem__)
                messages[receiver].append(_Operand(work, MESSAGE, parents))
            work += contexts
        self._bounds.append(len(self._steps))
        return work

    def finish(self) -> Blocks:
        steps = np.array(self._steps, np.int32)
        steps[:, SITE] += self._sites.add_sites(
            np.array(self._variables),
            np.array(self._site_of_term, int),
            np.array(self._terms, int),
        )
        return Blocks(
            bounds=np.array(self._bounds),
            steps=steps,
            operands=np.array(self._operands, np.int32).reshape(-1, OPERAND_COLUMNS),
            cells=np.concatenate(self._cells).astype(np.int32),
            strides=np.array(self._strides, np.int32).reshape(-1, 2),
        )

    def _add_site(self, v: int, rank: dict[int, int]) -> list[_Operand]:
        """Make a site of v's tables that have no other variable of the block.

        Gives those of its other tables in which v is the first to be summed out.
        """
        sites = self._sites
        layout = sites.layout
        shared = []
        for term in range(sites.sites[v, SMALL_TERMS], sites.sites[v, TERMS_END]):
            j = sites.terms[term, TABLE]
            scope = layout.scopes[j]
            inside = [rank[u] for u in scope if u in rank]
            if len(inside) == 1:
                self._terms.append(term)
                self._site_of_term.append(len(self._variables))
            elif min(inside) == rank[v]:
                shared.append(_Operand(layout.offsets[j], layout.sizes[j], scope))
        self._variables.append(v)
        return shared

    def _add_operand(
        self, operand: _Operand, clique: list[int], rank: dict[int, int]
    ) -> None:
        strides = self._strides_in(operand.scope)
        outside = {v: stride for v, stride in strides.items() if v not in rank}
        bounds = self._add_strides(outside)
        self._operands.append((operand.start, operand.size, self._cell_count, *bounds))
        cells = np.zeros(1, int)
        for v in clique:
            shifts = np.arange(self._cards[v]) * strides.get(v, 0)
            cells = np.add.outer(cells, shifts).ravel()
        self._cells.append(cells)
        self._cell_count += len(cells)

    def _add_strides(self, strides: dict[int, int]) -> tuple[int, int]:
        first = len(self._strides)
        self._strides += strides.items()
        return first, len(self._strides)

    def _strides_in(self, scope: Sequence[int]) -> dict[int, int]:
        cards = [self._cards[v] for v in scope]
        return {v: math.prod(cards[i + 1 :]) for i, v in enumerate(scope)}
