"""The least and greatest probability of events, over the points of a cone."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from scipy import sparse

from ...core.layout import Layout
from ...fitting.measurements import NOWHERE
from .clusters import Clusters
from .cone import cone_of
from .constraints import Constraints
from .highs import Program
from .questions import Question

Array = np.ndarray
Minimiser = Callable[[Array], float | None]
Batch = tuple[Program, Array]  # with the places of its columns

_PROGRAM_WORK = 500_000  # the least that one objective costs, in the units of `work`
# A free total ties all rows together, and each step of the simplex then reads them
# all. From so many rows on, several programs with a fixed total are quicker.
_MANY_ROWS = 2000
_ABOVE_ANY_RATIO = 2.0
_NO_GAIN = 1e-13  # of the total: round-off
_LEAST_MASS = 1e-3  # by which HiGHS's tolerance can be divided, and stay within 1e-6
_RAREST = 1e-6  # of the total, which is scaled up to give a rare condition that mass


def is_tabulated(constraints: Constraints, question: Question) -> bool:
    """Whether there is just one table, which answers the question by itself."""
    if len(constraints.layout) != 1 or not constraints.is_full[0]:
        return False
    return set(question.scope) <= set(constraints.layout.scopes[0])


def read_off(
    constraints: Constraints, question: Question
) -> tuple[Array, Array] | None:
    """That table's answer as both bounds, or None if the condition is impossible."""
    own = constraints.measurements
    asked = Layout(constraints.layout.cards, [question.scope])
    _, cells = constraints.layout.project([0], asked, [0])
    margin = np.bincount(cells, own.lows[own.cell_rows], asked.size)
    mass = margin[question.given].sum()
    if mass == 0:
        return None
    inside = question.events != NOWHERE
    sums = np.bincount(question.events[inside], margin[inside], question.event_count)
    shares = np.minimum(sums / mass, 1)
    return shares, shares.copy()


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
        shape = (question.event_count, len(question.events))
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
        for event in range(question.event_count):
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
            least, columns = self._minimiser(blocks)
            # All of one sign first, as their vertices are nearer to each other.
            for sign, found in ((1, lower), (-1, upper)):
                for event in events:
                    touched, values = self._cost(event)
                    costs = np.zeros(len(columns))
                    costs[columns.searchsorted(touched)] = sign * values
                    value = least(costs)
                    if value is None:
                        return None
                    found[event] = sign * value
        lower = lower.clip(0, 1) + 0.0  # which turns -0.0 into 0.0
        return lower, upper.clip(lower, 1) + 0.0

    def _cost(self, event: int) -> tuple[Array, Array]:
        span = slice(*self._costs.indptr[event : event + 2])
        return self._costs.indices[span], self._costs.data[span]

    def _minimiser(self, blocks: tuple[int, ...]) -> tuple[Minimiser, Array]:
        """The least ratio of any costs to the condition's mass, and their columns."""
        rows, columns = self._part(blocks)
        unit = self._unit[columns]
        direct = cache(partial(self._program, rows, columns, unit))
        if len(rows) < _MANY_ROWS:
            return direct().least, columns
        batches = self._batches(blocks, columns)

        def least(costs: Array) -> float | None:
            ratio = _least_ratio(batches, unit, costs)
            return direct().least(costs) if ratio is None else ratio

        return least, columns

    def _part(self, blocks: Sequence[int]) -> tuple[Array, Array]:
        """The rows of some blocks, and their columns with the total's."""
        total = len(self._unit) - 1
        rows = np.concatenate([np.zeros(0, int), *(self._rows[b] for b in blocks)])
        columns = np.concatenate([[total], *(self._columns[b] for b in blocks)])
        return rows, np.sort(columns)

    def _batches(self, blocks: tuple[int, ...], all_columns: Array) -> list[Batch]:
        """Programs for a few blocks each. Their total makes a block's mass about 1."""
        numbers = np.cumsum([len(self._rows[b]) for b in blocks]) // _MANY_ROWS
        batches = []
        for batch in np.split(np.array(blocks), np.flatnonzero(np.diff(numbers)) + 1):
            rows, columns = self._part(batch.tolist())
            unit = (columns == columns[-1]) / len(blocks)
            program = self._program(rows, columns, unit)
            batches.append((program, all_columns.searchsorted(columns)))
        return batches

    def _program(self, rows: Array, columns: Array, unit: Array) -> Program:
        """Part of the cone, where `unit @ x` is 1."""
        part = self._cone.matrix[rows]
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
        return Program(matrix, lows, highs, np.zeros(len(columns)))


def _least_ratio(batches: list[Batch], unit: Array, costs: Array) -> float | None:
    """Dinkelbach's method: a point with `costs - ratio * unit` under 0 beats `ratio`.

    None if that meets a condition too rare to be accurate at a fixed total.
    """
    is_conditional = not unit[-1]
    ratio = _ABOVE_ANY_RATIO
    point = np.zeros(len(unit))
    while True:
        excess = costs - ratio * unit
        for program, columns in batches:
            if program.least(excess[columns]) is None:
                return None
            point[columns] = program.point()
        if excess @ point >= -_NO_GAIN * point[-1]:
            return None if ratio == _ABOVE_ANY_RATIO else ratio
        mass = unit @ point
        if mass < _RAREST * point[-1] or not mass:
            return None
        if mass < _LEAST_MASS:
            for program, _ in batches:
                program.scale(1 / mass)
            continue
        ratio = costs @ point / mass
        if not is_conditional:
            return ratio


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
