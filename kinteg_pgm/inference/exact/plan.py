"""The planner: it prices time and memory before anything is allocated."""

import math
from collections.abc import Sequence

import numpy as np

from ...core import prices
from ...core.layout import Layout
from ...core.runtime import building
from .order import Order, candidate_orders, cells_of
from .program import Operand, Program

MEMORY_LIMIT = 2 * 10**9
AFFORDABLE_SECONDS = 30.0

_ATTEMPTS = 64
_QUICK_ENOUGH = 0.1

Blocks = tuple[
    tuple[int, ...], ...
]  # the one summed out, and the two halves of the rest


class Plan:
    """How to sum out every variable of a layout, with the price of one pass in `seconds` and `bytes`.

    Variables go one at a time along a junction tree, except that a large clique whose tables each touch only
    two of three blocks loses a whole block in one matrix product.
    """

    def __init__(
        self, layout: Layout, scopes: Sequence[tuple[int, ...]], order: Order
    ) -> None:
        self.layout = layout
        self._rank = {v: i for i, (v, _) in enumerate(order)}
        self._buckets: list[list[Operand]] = [[] for _ in range(len(order) + 1)]
        for operand in map(
            Operand, scopes, layout.offsets.tolist(), layout.sizes.tolist()
        ):
            self._file(operand)
        program = Program(layout.cards, layout.size)
        for i, (v, others) in enumerate(order):
            if self._buckets[i]:
                self._sum_out(
                    program, (v, *sorted(others, key=self._rank.__getitem__)), order
                )
        self.root = program.add_up(self._buckets[-1], ()).start
        program.end_stage()
        self.stages, self.cells, self.most_offsets = (
            program.stages,
            program.cells,
            program.most_offsets,
        )
        self.axes = np.array(program.axes, np.int64).reshape(-1, 2)
        self.given = np.array(program.given, np.int64)
        products = [stage.product.blocks for stage in self.stages if stage.product]
        self.seconds = (
            prices.TREE_PASS
            + program.seconds
            + sum(map(self._product_seconds, products))
        )
        sizes = [list(map(self._cells, blocks)) for blocks in products]
        self.bytes = 8 * (
            self.cells
            + self.most_offsets
            + sum(2 * (c * a + c * b + a * b) for c, a, b in sizes)
        )
        del self._buckets, self._rank

    def __str__(self) -> str:
        products = sum(stage.product is not None for stage in self.stages)
        return f"about {self.seconds:.2g} s and {self.bytes / 1e6:,.1f} MB a pass, with {products} matrix products"

    def _file(self, operand: Operand) -> None:
        self._buckets[min([self._rank[v] for v in operand.axes], default=-1)].append(
            operand
        )

    def _sum_out(self, program: Program, clique: tuple[int, ...], order: Order) -> None:
        if blocks := self._best_product(clique, order):
            summed, a, b = blocks
            operands = self._take(summed)
            left = [operand for operand in operands if set(b).isdisjoint(operand.axes)]
            right = [
                operand for operand in operands if not set(b).isdisjoint(operand.axes)
            ]
            self._file(
                program.multiply(
                    summed,
                    program.add_up(left, summed + a),
                    program.add_up(right, summed + b),
                )
            )
        else:
            self._file(
                program.eliminate(program.add_up(self._take(clique[:1]), clique))
            )

    def _take(self, variables: Sequence[int]) -> list[Operand]:
        operands = []
        for v in variables:
            operands += self._buckets[self._rank[v]]
            self._buckets[self._rank[v]] = []
        return operands

    def _best_product(self, clique: tuple[int, ...], order: Order) -> Blocks | None:
        """The split of a clique that saves most, if any does."""
        best, most_saved, dense = None, 0.0, 0.0
        if self._cells(clique) * prices.TREE_PER_CLIQUE_CELL < prices.PRODUCT / 2:
            return None
        operands: list[Operand] = []
        for count, v in enumerate(clique[:-2], 1):
            # A variable can join the block if it is next in the order and brings no new neighbour.
            if (
                self._rank[v] != self._rank[clique[0]] + count - 1
                or len(order[self._rank[v]][1]) != len(clique) - count
            ):
                break
            operands += self._buckets[self._rank[v]]
            dense += self._cells(clique[count - 1 :]) * prices.TREE_PER_CLIQUE_CELL
            if not (halves := self._halves(clique[count:], operands)):
                break
            blocks = (clique[:count], *halves)
            if (saved := dense - self._product_seconds(blocks)) > most_saved:
                best, most_saved = blocks, saved
        return best

    def _halves(
        self, variables: tuple[int, ...], operands: list[Operand]
    ) -> tuple[tuple[int, ...], ...]:
        """Two even parts of the variables, such that no operand touches both."""
        group = {v: frozenset([v]) for v in variables}
        for operand in operands:
            if len(shared := [v for v in operand.axes if v in group]) > 1:
                joined = frozenset().union(*(group[v] for v in shared))
                group.update(dict.fromkeys(joined, joined))
        line = [
            v
            for members in dict.fromkeys(group.values())
            for v in variables
            if v in members
        ]
        cuts = [
            i for i in range(1, len(line)) if group[line[i]] is not group[line[i - 1]]
        ]
        if not cuts:
            return ()
        cut = min(cuts, key=lambda i: self._cells(line[:i]) + self._cells(line[i:]))
        return tuple(
            tuple(sorted(half, key=self._rank.__getitem__))
            for half in (line[:cut], line[cut:])
        )

    def _product_seconds(self, blocks: Sequence[Sequence[int]]) -> float:
        c, a, b = map(self._cells, blocks)
        cells = c * a + c * b + a * b
        return (
            prices.PRODUCT
            + cells * prices.PRODUCT_PER_CELL
            + a * b * c * prices.PRODUCT_PER_MULTIPLICATION
        )

    def _cells(self, variables: Sequence[int]) -> int:
        return math.prod([self.layout.cards[v] for v in variables])


@building()
def plan(
    layout: Layout,
    seconds: float = AFFORDABLE_SECONDS,
    memory_limit: float = MEMORY_LIMIT,
    quick: bool = False,
) -> Plan | None:
    """The fastest plan found within both limits, or None. With `quick`, only one order is tried."""
    cards, scopes = layout.cards, layout.without_constants()
    most_cells = seconds / (
        prices.TREE_PER_CLIQUE_CELL if quick else prices.PRODUCT_PER_MULTIPLICATION
    )
    best = None
    orders = list(
        candidate_orders(cards, scopes, 1 if quick else _ATTEMPTS, most_cells)
    )
    # The last order has the fewest cells, but the first may leave more to matrix products.
    for order in orders[-1:] + orders[:-1][:1]:
        if quick and cells_of(order, cards) > most_cells:
            break
        found = Plan(layout, scopes, order)
        if found.seconds <= seconds and found.bytes <= memory_limit:
            best, seconds = found, found.seconds
            if seconds < _QUICK_ENOUGH:
                break
    return best
