"""Writing down the steps of a plan, and placing their tables in one workspace."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...core import prices
from .kernels import ADD, COPY, DRAW_COLUMNS, ELIMINATE, STEP_COLUMNS
from .product import Product

_GROUP_FROM_CELLS = 48  # in a smaller sum, further steps cost more than they save
_LONG_RUN = 16  # a contiguous inner axis this long is worth a loop of its own
_INNER_CELLS = 128  # otherwise inner axes share a loop, until it is this long
_STAGE_SECONDS = 0.05  # then Python gets control, and Ctrl-C its turn
_KEPT_LOOPS = 4096  # a megabyte or two; even a large model repeats a few shapes


@dataclass(slots=True)  # quicker to make and to read than a named tuple
class Operand:
    """A log-table in the workspace."""

    axes: tuple[int, ...]
    start: int
    size: int


class Stage(NamedTuple):
    """Compiled steps, the draws that undo them, and any matrix product that follows."""

    steps: np.ndarray
    draws: np.ndarray
    product: Product | None


def product_seconds(summed: int, left: int, right: int) -> float:
    """The price of a matrix product, from the cells of its three blocks."""
    cells = summed * left + summed * right + left * right
    return (
        prices.PRODUCT
        + cells * prices.PRODUCT_PER_CELL
        + summed * left * right * prices.PRODUCT_PER_MULTIPLICATION
    )


class Program:
    """A tree of sums and eliminations, in the form that `kernels` describes.

    Every table is used once, which is what makes it reversible. The workspace starts
    with the `inputs` cells of the model's own tables.
    """

    def __init__(self, cards: Sequence[int], inputs: int) -> None:
        self.cards = cards
        self.stages: list[Stage] = []
        self.axes: list[int] = []
        self.parents: list[int] = []
        self.cells = inputs
        self.product_cells = 0  # that products allocate beside the workspace
        self.most_offsets = 2  # that any step lists: one outer and one inner at least
        self.seconds = 0.0
        self._inputs = inputs
        self._steps: list[int] = []
        self._draws: list[tuple[int, ...]] = []
        self._free_starts: dict[int, list[int]] = defaultdict(list)  # by size
        self._seconds_before_stage = 0.0

    def add_up(self, operands: list[Operand], axes: tuple[int, ...]) -> Operand:
        """The sum of some tables, over the given axes."""
        shape = tuple([self.cards[v] for v in axes])
        size = math.prod(shape)
        if size >= _GROUP_FROM_CELLS and len(operands) > 2:
            operands = self._partial_sums(operands, axes)
        # A message of the right shape can take the sum in place. An input cannot, as
        # it must be left with its own marginal.
        for total in operands:
            if total.axes == axes and total.start >= self._inputs:
                kind = ADD
                break
        else:
            total = self._allocate(axes, size)
            kind = COPY
        for operand in operands:
            if operand is not total:
                self._broadcast(kind, total, shape, operand)
                kind = ADD
        return total

    def eliminate(self, table: Operand) -> Operand:
        """Sum out the first axis."""
        v = table.axes[0]
        card = self.cards[v]
        message = self._allocate(table.axes[1:], table.size // card)
        first_parent = len(self.parents)
        self.parents += message.axes
        self._draws.append((v, table.start, first_parent, len(self.parents)))
        step = (ELIMINATE, table.start, message.start, message.size, card, 0, 0)
        self._emit(step, table.size * prices.TREE_PER_ELIMINATION)
        return message

    def multiply(
        self, summed: tuple[int, ...], left: Operand, right: Operand
    ) -> Operand:
        """Sum out the leading axes that two tables share."""
        left_axes = left.axes[len(summed) :]
        right_axes = right.axes[len(summed) :]
        blocks = (summed, left_axes, right_axes)
        shapes = tuple(tuple([self.cards[v] for v in block]) for block in blocks)
        depth, rows, columns = map(math.prod, shapes)
        message = self._allocate(left_axes + right_axes, rows * columns)
        self.seconds += product_seconds(depth, rows, columns)
        # One copy of each table forward, and one backward.
        self.product_cells += 2 * (left.size + right.size + message.size)
        starts = (left.start, right.start, message.start)
        self.end_stage(Product(blocks, shapes, starts))
        return message

    def end_stage(self, product: Product | None = None) -> None:
        steps = np.array(self._steps, np.int64).reshape(-1, STEP_COLUMNS)
        draws = np.array(self._draws[::-1], np.int64).reshape(-1, DRAW_COLUMNS)
        self.stages.append(Stage(steps, draws, product))
        self._steps = []
        self._draws = []
        self._seconds_before_stage = self.seconds

    def _partial_sums(
        self, operands: list[Operand], axes: tuple[int, ...]
    ) -> list[Operand]:
        """Fewer tables with the same sum: those that lack an axis add up without it."""
        parts = []
        for pivot in axes:
            without = [operand for operand in operands if pivot not in operand.axes]
            if len(without) > 1:
                used = {v for operand in without for v in operand.axes}
                used_axes = tuple([v for v in axes if v in used])
                parts.append(self.add_up(without, used_axes))
            else:
                parts += without
            operands = [operand for operand in operands if pivot in operand.axes]
            if len(operands) < 2:
                break
        return parts + operands

    def _broadcast(
        self, kind: int, large: Operand, shape: tuple[int, ...], small: Operand
    ) -> None:
        """Copy or add a small table to every matching cell of a large one."""
        places = tuple(map(large.axes.index, small.axes))
        axes, outer_runs, inner_runs, offsets = _loops(shape, places)
        if offsets > self.most_offsets:
            self.most_offsets = offsets
        outer = len(self.axes) // 2
        inner = outer + outer_runs
        end = inner + inner_runs
        self.axes += axes
        step = (kind, large.start, small.start, small.size, outer, inner, end)
        self._emit(step, large.size * prices.TREE_PER_ADDITION)
        if small.start >= self._inputs:
            # A table is live over the same steps backward as forward, so its place can
            # be used again.
            self._free_starts[small.size].append(small.start)

    def _allocate(self, axes: tuple[int, ...], size: int) -> Operand:
        if self._free_starts[size]:
            return Operand(axes, self._free_starts[size].pop(), size)
        start = self.cells
        self.cells += size
        return Operand(axes, start, size)

    def _emit(self, step: tuple[int, ...], seconds: float) -> None:
        self._steps += step
        self.seconds += seconds + prices.TREE_PER_STEP
        if self.seconds - self._seconds_before_stage > _STAGE_SECONDS:
            self.end_stage()


class _Loops(NamedTuple):
    """How a kernel walks a large table beside a small one."""

    axes: tuple[int, ...]
    """Each run's length and its stride in the small table, outermost first."""
    outer_runs: int
    inner_runs: int
    offsets: int
    """How many the kernel has to list."""


@lru_cache(_KEPT_LOOPS)
def _loops(shape: tuple[int, ...], places: tuple[int, ...]) -> _Loops:
    """`places` are the small table's axes, by their positions in the large `shape`."""
    runs = _runs(shape, places)
    inner_runs = 1
    inner_cells, stride = runs[0]
    inner_offsets = 0
    if inner_cells < _LONG_RUN or stride > 1:
        while inner_runs < len(runs) and inner_cells < _INNER_CELLS:
            inner_cells *= runs[inner_runs][0]
            inner_runs += 1
        inner_offsets = inner_cells
    offsets = math.prod(shape) // inner_cells + inner_offsets
    axes = tuple([number for run in reversed(runs) for number in run])
    return _Loops(axes, len(runs) - inner_runs, inner_runs, offsets)


def _runs(shape: tuple[int, ...], places: tuple[int, ...]) -> list[list[int]]:
    """The large table's axes, innermost first, as length and stride in the small.

    Neighbours that step together are merged into one.
    """
    strides = [0] * len(shape)
    size = 1
    for place in reversed(places):
        strides[place] = size
        size *= shape[place]
    runs: list[list[int]] = []
    continuing_stride = None
    for length, stride in zip(reversed(shape), reversed(strides)):
        if stride == continuing_stride:
            runs[-1][0] *= length
        else:
            runs.append([length, stride])
        continuing_stride = stride * length
    return runs or [[1, 0]]
