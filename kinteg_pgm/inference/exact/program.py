"""Writing down the steps of a plan, and placing their tables in one workspace."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core import prices
from .kernels import ADD, COPY, ELIMINATE, RUN
from .product import Product

_SHARE_FROM = (
    48  # cells from which it pays to add up small tables before spreading them
)
_INNER_CELLS = 128
_STAGE_SECONDS = 0.05  # Python gets control, and Ctrl-C its turn, after this much work


class Operand(NamedTuple):
    """A log-table in the workspace."""

    axes: tuple[int, ...]
    start: int
    size: int


class Stage(NamedTuple):
    """Compiled steps, the draws that undo them, and the matrix product that follows, if any."""

    steps: np.ndarray
    draws: np.ndarray
    product: Product | None


class Program:
    """A tree of sums and eliminations. Every table is used once, which is what makes it reversible."""

    def __init__(self, cards: Sequence[int], inputs: int) -> None:
        self.cards = cards
        self.stages: list[Stage] = []
        self.axes: list[int] = []  # pairs: length, and stride in the small table
        self.given: list[int] = []
        self.cells = self._inputs = inputs
        self.most_offsets = 2
        self.seconds = 0.0
        self._steps: list[int] = []
        self._draws: list[tuple[int, ...]] = []
        self._free: dict[int, list[int]] = defaultdict(list)
        self._seconds_before = 0.0

    def add_up(self, operands: list[Operand], axes: tuple[int, ...]) -> Operand:
        """The sum of tables over the given axes. Those that lack an axis are first added up without it."""
        size = math.prod([self.cards[v] for v in axes])
        parts = (
            self._grouped(operands, axes)
            if size >= _SHARE_FROM and len(operands) > 2
            else operands
        )
        total = next(
            (
                part
                for part in parts
                if part.axes == axes and part.start >= self._inputs
            ),
            None,
        )
        kind = COPY if total is None else ADD
        total = total or self._allocate(axes, size)
        for part in parts:
            if part is not total:
                self._spread(kind, total, part)
                kind = ADD
        return total

    def eliminate(self, table: Operand) -> Operand:
        """Sum out the first axis."""
        v = table.axes[0]
        message = self._allocate(table.axes[1:], table.size // self.cards[v])
        self._draws.append(
            (v, table.start, len(self.given), len(self.given) + len(message.axes))
        )
        self.given += message.axes
        self._emit(
            (ELIMINATE, table.start, message.start, message.size, self.cards[v], 0, 0),
            table.size * prices.TREE_PER_ELIMINATION,
        )
        return message

    def multiply(
        self, summed: tuple[int, ...], left: Operand, right: Operand
    ) -> Operand:
        """Sum out the leading axes that two tables share."""
        blocks = (summed, left.axes[len(summed) :], right.axes[len(summed) :])
        shapes = tuple(tuple([self.cards[v] for v in block]) for block in blocks)
        message = self._allocate(
            blocks[1] + blocks[2], math.prod(shapes[1] + shapes[2])
        )
        self.end_stage(
            Product(blocks, shapes, (left.start, right.start, message.start))
        )
        return message

    def end_stage(self, product: Product | None = None) -> None:
        steps, draws = (
            np.array(self._steps, np.int64),
            np.array(self._draws[::-1], np.int64),
        )
        self.stages.append(Stage(steps.reshape(-1, 7), draws.reshape(-1, 4), product))
        self._steps, self._draws, self._seconds_before = [], [], self.seconds

    def _grouped(self, operands: list[Operand], axes: tuple[int, ...]) -> list[Operand]:
        parts = []
        for pivot in axes:
            without = [operand for operand in operands if pivot not in operand.axes]
            if len(without) > 1:
                used = {v for operand in without for v in operand.axes}
                parts.append(
                    self.add_up(without, tuple([v for v in axes if v in used]))
                )
            else:
                parts += without
            operands = [operand for operand in operands if pivot in operand.axes]
            if len(operands) < 2:
                break
        return parts + operands

    def _spread(self, kind: int, large: Operand, small: Operand) -> None:
        strides, size = {}, 1
        for v in reversed(small.axes):
            strides[v], size = size, size * self.cards[v]
        runs: list[
            list[int]
        ] = []  # innermost first; neighbours that step together are one
        for v in reversed(large.axes):
            stride = strides.get(v, 0)
            if runs and stride == runs[-1][0] * runs[-1][1]:
                runs[-1][0] *= self.cards[v]
            else:
                runs.append([self.cards[v], stride])
        runs = runs or [[1, 0]]
        inner, cells = 1, runs[0][0]
        if cells < RUN or runs[0][1] > 1:
            while inner < len(runs) and cells < _INNER_CELLS:
                inner, cells = inner + 1, cells * runs[inner][0]
            self.most_offsets = max(self.most_offsets, large.size // cells + cells)
        self.most_offsets = max(self.most_offsets, large.size // cells)
        first = len(self.axes) // 2
        for run in reversed(runs):
            self.axes += run
        last = first + len(runs)
        self._emit(
            (kind, large.start, small.start, small.size, first, last - inner, last),
            large.size * prices.TREE_PER_ADDITION,
        )
        if small.start >= self._inputs:
            # Backward, a table is live over the same steps as forward, so its place can be reused.
            self._free[small.size].append(small.start)

    def _allocate(self, axes: tuple[int, ...], size: int) -> Operand:
        if self._free[size]:
            return Operand(axes, self._free[size].pop(), size)
        self.cells += size
        return Operand(axes, self.cells - size, size)

    def _emit(self, step: tuple[int, ...], seconds: float) -> None:
        self._steps += step
        self.seconds += seconds + prices.TREE_PER_STEP
        if self.seconds - self._seconds_before > _STAGE_SECONDS:
            self.end_stage()
