"""Running a plan: the partition function, marginals, the mode and independent draws."""

import numpy as np

from ...core.layout import code_type
from ...core.runtime import on_threads
from . import kernels
from .plan import Plan
from .product import ProductPass

Array = np.ndarray

_STATES_AT_ONCE = 2**18  # of all variables in a batch of draws, to stay in cache
_LEAST_ROWS_AT_ONCE = 64  # so that the loops over rows still fill their vectors


class TreePass:
    """One run of a plan, forward on construction."""

    def __init__(
        self, plan: Plan, values: Array, maximise: bool, constant: float
    ) -> None:
        self._plan = plan
        self.layout = plan.layout
        self._work = work = np.empty(plan.cells)
        work[: len(values)] = values
        work[len(values) : plan.layout.size] = 0
        self._offsets = np.empty(plan.most_offsets, np.uint64)
        self._products: list[ProductPass | None] = []
        scratch = np.empty(kernels.CHUNK)
        for stage in plan.stages:
            kernels.forward(
                stage.steps, plan.axes, work, self._offsets, scratch, maximise
            )
            if stage.product:
                self._products.append(ProductPass(stage.product, work, maximise))
            else:
                self._products.append(None)
        self.log_partition = float(work[plan.root]) + constant

    def marginals(self) -> Array:
        """The marginal of every table, flat. This uses the pass up."""
        plan = self._plan
        work = self._work
        del self._work
        work[plan.root] = 1
        for stage in reversed(plan.stages):
            product = self._products.pop()
            if product:
                product.backward()
            kernels.backward(stage.steps, plan.axes, work, self._offsets)
        return work[: plan.layout.size].copy()  # a view would keep the cliques alive

    def draw(self, size: int, rng: np.random.Generator, n_jobs: int = -1) -> Array:
        """Independent draws, as [variable, row]. This uses the pass up."""
        plan = self._plan
        cards = self.layout.arrays[0]
        for stage in plan.stages:
            kernels.accumulate(stage.draws, plan.parents, cards, self._work)
        rows = np.empty((len(cards), size), code_type(self.layout.cards))
        at_once = max(_LEAST_ROWS_AT_ONCE, _STATES_AT_ONCE // len(cards))
        batches = [rows[:, i : i + at_once] for i in range(0, size, at_once)]
        seeds = rng.integers(2**63, size=len(batches))
        on_threads(
            lambda i: self._draw_batch(batches[i], seeds[i]), range(len(seeds)), n_jobs
        )
        del self._work
        return rows

    def _draw_batch(self, batch: Array, seed: int) -> None:
        plan = self._plan
        cards = self.layout.arrays[0]
        rng = np.random.default_rng(seed)
        size = batch.shape[1]
        rows = np.zeros(batch.shape, np.uint32)
        cells = np.empty(size, np.int64)
        for stage, product in zip(reversed(plan.stages), reversed(self._products)):
            if product:
                product.draw(rows, rng)
            uniforms = rng.random((len(stage.draws), size))
            kernels.draw(
                stage.draws, plan.parents, cards, self._work, uniforms, cells, rows
            )
        batch[:] = rows
