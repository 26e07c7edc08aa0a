"""Exact tables over derived variables, as sums of the cells of their sources."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from ...core import prices
from ...core.derived import Derived
from ...core.layout import Scope
from ...core.potential import Evidence
from ..exact import AFFORDABLE_SECONDS
from .exact import ExactEngine

Array = np.ndarray

_FEW_CELLS = 1_000_000  # such a table of sources takes milliseconds
_MOST_CELLS = 25_000_000  # a pass holds several copies of it, of 200 MB each
_CALL_SECONDS = 1e-4  # Python's part in one of many passes


def derived_marginals(
    engine: ExactEngine, derived: Derived, scopes: Sequence[Scope], evidence: Evidence
) -> list[Array] | None:
    """`engine.marginals`, for scopes that may have derived variables."""
    sums = [_Sum(derived, scope, evidence) for scope in scopes]
    if len(sums) == 1 and sums[0].cells > _FEW_CELLS:
        table = sums[0].in_parts(engine, evidence)
        return None if table is None else [table]
    sources = [each.sources for each in sums if each.sources]
    tables = engine.marginals(sources, evidence)
    if tables is None:
        return None
    found = {(): np.ones(1), **dict(zip(sources, tables))}
    return [each.of(found[each.sources]) for each in sums]


class _Sum:
    """How a table over any variables adds up from that of their unobserved sources.

    A cell of the sources goes to `start` plus a step for the state of each source.
    """

    def __init__(self, derived: Derived, scope: Scope, evidence: Evidence) -> None:
        self._steps: dict[int, Array] = {}
        self._start = 0
        self._size = 1
        for v in reversed(scope):
            source = derived.source(v)
            steps = derived.codes(v) * self._size
            if source in evidence:
                self._start += int(steps[evidence[source]])
            else:
                self._steps[source] = self._steps.get(source, 0) + steps
            self._size *= derived.cards[v]
        self.sources = tuple(sorted(self._steps))
        self.cells = self._cells(self.sources)

    def of(self, table: Array) -> Array:
        """The sums of the sources' flat table."""
        return np.bincount(self._targets(self.sources), table, self._size)

    def in_parts(self, engine: ExactEngine, evidence: Evidence) -> Array | None:
        """The same, where a table of all the sources could be far larger than it.

        Some sources are then left out of the table. There is a pass for each way to
        hold each of them to one class: the states that have the same step.
        """
        classes = {v: np.unique(self._steps[v]) for v in self.sources}
        held = self._sources_to_hold(engine, classes)
        log_partition = None if held is None else engine.log_partition(evidence)
        if held is None or log_partition is None:
            return None
        free = tuple([v for v in self.sources if v not in held])
        targets, target_of_cell = np.unique(self._targets(free), return_inverse=True)
        table = np.zeros(self._size)
        for steps in product(*[classes[v] for v in held]):
            subsets = {v: self._steps[v] == step for v, step in zip(held, steps)}
            done = engine.within(subsets).run(evidence, scopes=[free])
            if done is None:
                return None
            if done.log_partition > -np.inf:
                share = math.exp(done.log_partition - log_partition)
                part = done.marginals()[done.layout.spans[done.layout.place[free]]]
                table[targets + sum(steps)] = share * np.bincount(target_of_cell, part)
        return table

    def _sources_to_hold(
        self, engine: ExactEngine, classes: dict[int, Array]
    ) -> list[int] | None:
        """The cheapest choice, which leaves one free. None if none is affordable."""
        plan = engine.plan
        if plan is None:
            return [] if self.cells <= _MOST_CELLS else None
        coarsest = sorted(classes, key=lambda v: len(classes[v]) / len(self._steps[v]))
        best = None
        least_seconds = math.inf
        for count in range(len(coarsest)):
            passes = math.prod([len(classes[v]) for v in coarsest[:count]])
            cells = self._cells(coarsest[count:])
            each = _CALL_SECONDS + plan.seconds + cells * prices.TREE_PER_CLIQUE_CELL
            is_affordable = passes == 1 or passes * each <= AFFORDABLE_SECONDS
            fits = cells <= max(_MOST_CELLS, self._size)
            if is_affordable and fits and passes * each < least_seconds:
                best = coarsest[:count]
                least_seconds = passes * each
        return best

    def _cells(self, sources: Sequence[int]) -> int:
        return math.prod([len(self._steps[v]) for v in sources])

    def _targets(self, sources: Scope) -> Array:
        targets = np.array(self._start)
        for v in sources:
            targets = np.add.outer(targets, self._steps[v])
        return targets.ravel()
