"""The least and greatest probability of events, over the points of a cone."""

from collections import defaultdict

import numpy as np
from scipy import sparse

from ...fitting.measurements import NOWHERE
from .clusters import Clusters
from .cone import cone_of
from .constraints import Constraints
from .highs import Program
from .questions import Question

Array = np.ndarray

_PROGRAM_WORK = 10**5  # the least that one objective costs, in the units of `work`


class Extremes:
    """The programs for a question whose scope is the last table of the constraints.

    A conditional probability is a ratio, which a multiple of the distribution keeps.
    So the condition's mass is set to 1, and the total is free (Charnes and Cooper).

    Columns that only the total connects, such as those of different zones, are
    separate blocks. A block that an event does not touch can hold at any total, and
    so is left out of that event's program.
    """

    def __init__(
        self, constraints: Constraints, clusters: Clusters, question: Question
    ) -> None:
        cone = cone_of(constraints, clusters, prune=True)
        cells = cone.margins[constraints.layout.spans[-1]]
        inside = np.flatnonzero(question.events != NOWHERE)
        members = (np.ones(len(inside)), (question.events[inside], inside))
        shape = (question.count, len(question.events))
        self._costs = sparse.csr_array(members, shape) @ cells
        self._unit = cells.T @ question.given.astype(float)
        if question.given.all():
            self._unit[:] = 0
            self._unit[-1] = 1
        self._cone = cone
        row_blocks, column_blocks = _blocks(cone.matrix[:, :-1])
        count = max(row_blocks.max(initial=0), column_blocks.max(initial=0)) + 1
        self._rows = _members(row_blocks, count)
        self._columns = _members(column_blocks, count)
        # The simplex takes about a step for each row, and a step may read every entry.
        entries = np.bincount(row_blocks, np.diff(cone.matrix.indptr), count)
        block_work = entries * np.bincount(row_blocks, minlength=count)
        always = np.unique(column_blocks[self._unit[:-1] > 0])
        self._events: dict[tuple[int, ...], list[int]] = defaultdict(list)
        for event in range(question.count):
            touched = column_blocks[self._cost(event)[0]]
            self._events[tuple(np.union1d(always, touched).tolist())].append(event)
        self.work = sum(
            len(events) * (block_work[list(blocks)].sum() + _PROGRAM_WORK)
            for blocks, events in self._events.items()
        )

    def solve(self) -> tuple[Array, Array] | None:
        """The lower and upper bounds, or None if no point meets the condition."""
        lower = np.zeros(self._costs.shape[0])
        upper = np.zeros(self._costs.shape[0])
        for blocks, events in self._events.items():
            program, columns = self._program(blocks)
            # All of one sign first, as their vertices are nearer to each other.
            for sign, found in ((1, lower), (-1, upper)):
                for event in events:
                    touched, values = self._cost(event)
                    costs = np.zeros(len(columns))
                    costs[columns.searchsorted(touched)] = sign * values
                    least = program.least(costs)
                    if least is None:
                        return None
                    found[event] = sign * least
        lower = lower.clip(0, 1) + 0.0  # which turns -0.0 into 0.0
        return lower, upper.clip(lower, 1) + 0.0

    def _cost(self, event: int) -> tuple[Array, Array]:
        span = slice(*self._costs.indptr[event : event + 2])
        return self._costs.indices[span], self._costs.data[span]

    def _program(self, blocks: tuple[int, ...]) -> tuple[Program, Array]:
        total = len(self._unit) - 1
        rows = np.concatenate([np.zeros(0, int), *(self._rows[b] for b in blocks)])
        columns = np.concatenate([[total], *(self._columns[b] for b in blocks)])
        columns.sort()
        part = self._cone.matrix[rows]
        unit = self._unit[columns]
        counted = np.flatnonzero(unit)
        matrix = sparse.csr_array(
            (
                np.append(part.data, unit[counted]),
                np.append(columns.searchsorted(part.indices), counted),
                np.append(part.indptr, part.nnz + len(counted)),
            ),
            (len(rows) + 1, len(columns)),
        )
        lows = np.append(np.zeros(len(rows)), 1)
        highs = np.append(np.where(self._cone.is_equation[rows], 0, np.inf), 1)
        return Program(matrix, lows, highs, np.zeros(len(columns))), columns


def _blocks(matrix: sparse.csr_array) -> tuple[Array, Array]:
    """The connected component of each row, and of each column."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    rows, columns = matrix.shape
    starts = np.append(matrix.indptr, np.full(columns, matrix.nnz))
    size = rows + columns
    graph = sparse.csr_array((matrix.data, matrix.indices + rows, starts), (size, size))
    _, blocks = connected_components(graph, directed=False)
    return blocks[:rows], blocks[rows:]


def _members(blocks: Array, count: int) -> list[Array]:
    ends = np.bincount(blocks, minlength=count).cumsum()
    return np.split(np.argsort(blocks, kind="stable"), ends[:-1])
