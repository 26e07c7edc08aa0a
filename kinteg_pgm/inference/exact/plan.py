"""The planner: it prices time and memory before anything is allocated."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core import prices
from ...core.layout import Layout, Scope
from ...core.runtime import building
from .order import Order, candidate_orders, cells_of
from .program import Operand, Program, product_seconds

MEMORY_LIMIT = 2 * 10**9  # bytes, which a laptop can spare
AFFORDABLE_SECONDS = 30.0  # of one pass; an exact answer is worth this wait

_ATTEMPTS = 64  # at an order; the search usually stops itself long before
_QUICK_ENOUGH_SECONDS = 0.1  # nobody would notice what a second plan might save
# Summing out a whole clique costs up to twice its first variable, so a smaller clique
# than this cannot repay the setting up of a matrix product.
_LEAST_PRODUCT_CELLS = prices.PRODUCT / 2 / prices.TREE_PER_CLIQUE_CELL

Variables = tuple[int, ...]


class Plan:
    """How to sum out every variable of a layout, and the price of one pass.

    Variables go one at a time along a junction tree. But a large clique whose tables
    each touch only two of three blocks loses a whole block in one matrix product.
    """

    def __init__(self, layout: Layout, scopes: Sequence[Scope], order: Order) -> None:
        program = Program(layout.cards, layout.size)
        total = _BucketElimination(program, order).run(layout, scopes)
        program.end_stage()
        self.layout = layout
        self.stages = program.stages
        self.axes = np.array(program.axes, np.int64).reshape(-1, 2)
        self.parents = np.array(program.parents, np.int64)
        self.cells = program.cells  # of the workspace
        self.root = total.start  # the cell that gets the log partition function
        self.most_offsets = program.most_offsets
        self.seconds = prices.TREE_PASS + program.seconds
        self.bytes = 8 * (self.cells + self.most_offsets + program.product_cells)

    def __str__(self) -> str:
        products = sum(stage.product is not None for stage in self.stages)
        return (
            f"about {self.seconds:.2g} s and {self.bytes / 1e6:,.1f} MB a pass, "
            f"with {products} matrix products"
        )


@building()
def plan(
    layout: Layout,
    seconds: float = AFFORDABLE_SECONDS,
    memory_limit: float = MEMORY_LIMIT,
    quick: bool = False,
) -> Plan | None:
    """The fastest plan found within both limits, or None.

    With `quick`, only one order is tried, and only if it needs no help from matrix
    products to meet the limit.
    """
    cards = layout.cards
    scopes = layout.without_constants()
    if quick:
        most_cells = seconds / prices.TREE_PER_CLIQUE_CELL
        orders = list(candidate_orders(cards, scopes, 1, most_cells))
        if orders and cells_of(orders[0], cards) > most_cells:
            return None
    else:
        most_cells = seconds / prices.PRODUCT_PER_MULTIPLICATION
        orders = list(candidate_orders(cards, scopes, _ATTEMPTS, most_cells))
    if len(orders) > 1:
        # The last has the fewest cells, but the first may suit matrix products better.
        orders = [orders[-1], orders[0]]

    best = None
    for order in orders:
        found = Plan(layout, scopes, order)
        if found.seconds <= seconds and found.bytes <= memory_limit:
            best = found
            seconds = found.seconds
            if seconds < _QUICK_ENOUGH_SECONDS:
                break
    return best


class _Split(NamedTuple):
    """A clique's variables in three blocks, such that no table has both halves."""

    summed: Variables
    left: Variables
    right: Variables


class _BucketElimination:
    """Writes the program for one order (Dechter's bucket elimination).

    Each table waits in the bucket of its first variable in the order. The last bucket
    holds the tables that have no variable left.
    """

    def __init__(self, program: Program, order: Order) -> None:
        self._program = program
        self._order = order
        self._rank = {v: i for i, (v, _) in enumerate(order)}
        self._buckets: list[list[Operand]] = [[] for _ in range(len(order) + 1)]

    def run(self, layout: Layout, scopes: Sequence[Scope]) -> Operand:
        """Sum out every variable. Gives the one cell that is left."""
        starts = layout.offsets.tolist()
        for operand in map(Operand, scopes, starts, layout.sizes.tolist()):
            self._put(operand)
        for i, (v, others) in enumerate(self._order):
            if self._buckets[i]:  # or else a product has taken this variable along
                clique = (v, *sorted(others, key=self._rank.__getitem__))
                self._put(self._sum_out(clique))
        return self._program.add_up(self._buckets[-1], ())

    def _put(self, operand: Operand) -> None:
        first = len(self._order)
        for v in operand.axes:
            if self._rank[v] < first:
                first = self._rank[v]
        self._buckets[first].append(operand)

    def _take(self, variables: Variables) -> list[Operand]:
        operands = []
        for v in variables:
            operands += self._buckets[self._rank[v]]
            self._buckets[self._rank[v]] = []
        return operands

    def _sum_out(self, clique: Variables) -> Operand:
        """The message that a clique's first variable, or first block, leaves."""
        program = self._program
        split = self._best_split(clique)
        if split is None:
            return program.eliminate(program.add_up(self._take(clique[:1]), clique))
        on_left = []
        on_right = []
        for operand in self._take(split.summed):
            if set(split.right).isdisjoint(operand.axes):
                on_left.append(operand)
            else:
                on_right.append(operand)
        left = program.add_up(on_left, split.summed + split.left)
        right = program.add_up(on_right, split.summed + split.right)
        return program.multiply(split.summed, left, right)

    def _best_split(self, clique: Variables) -> _Split | None:
        """The matrix product that saves most on a clique, if any does."""
        if len(clique) < 3 or self._cells(clique) < _LEAST_PRODUCT_CELLS:
            return None
        best = None
        most_saved = 0.0
        one_by_one = 0.0  # the seconds that the block would take without a product
        operands: list[Operand] = []
        for count, v in enumerate(clique[:-2], 1):
            rank = self._rank[v]
            rest = clique[count:]
            is_next = rank == self._rank[clique[0]] + count - 1
            brings_neighbours = len(self._order[rank][1]) != len(rest)
            if not is_next or brings_neighbours:
                break
            operands += self._buckets[rank]
            one_by_one += self._cells((v, *rest)) * prices.TREE_PER_CLIQUE_CELL
            halves = self._halves(rest, operands)
            if halves is None:
                break
            split = _Split(clique[:count], *halves)
            saved = one_by_one - product_seconds(*map(self._cells, split))
            if saved > most_saved:
                best = split
                most_saved = saved
        return best

    def _halves(
        self, variables: Variables, operands: list[Operand]
    ) -> tuple[Variables, Variables] | None:
        """Two even parts of the variables, such that no operand touches both."""
        component = {v: frozenset([v]) for v in variables}
        for operand in operands:
            shared = [v for v in operand.axes if v in component]
            if len(shared) > 1:
                joined = frozenset().union(*(component[v] for v in shared))
                component.update(dict.fromkeys(joined, joined))
        components = dict.fromkeys(component.values())
        if len(components) < 2:
            return None
        line: list[int] = []
        cuts = []
        for members in components:
            cuts.append(len(line))
            line += members
        cut = min(cuts[1:], key=lambda i: self._cells(line[:i]) + self._cells(line[i:]))
        left = sorted(line[:cut], key=self._rank.__getitem__)
        right = sorted(line[cut:], key=self._rank.__getitem__)
        return tuple(left), tuple(right)

    def _cells(self, variables: Sequence[int]) -> int:
        cards = self._program.cards
        return math.prod([cards[v] for v in variables])
