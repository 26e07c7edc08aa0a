"""Running a plan: the partition function, all marginals, the mode and independent draws."""

import numpy as np

from ...core.layout import code_type
from ...core.runtime import on_threads
from . import kernels
from .plan import Plan
from .product import ProductPass

_STATES_AT_ONCE = 2**18


class TreePass:
    """One run of a plan, forward on construction."""

    def __init__(
        self, plan: Plan, values: np.ndarray, maximise: bool, constant: float
    ) -> None:
        self._plan, self.layout = plan, plan.layout
        self._work = work = np.empty(plan.cells)
        work[: len(values)] = values
        work[len(values) : plan.layout.size] = 0
        self._offsets, scratch = (
            np.empty(plan.most_offsets, np.uint64),
            np.empty(kernels.CHUNK),
        )
        self._products: list[ProductPass | None] = []
        for stage in plan.stages:
            kernels.forward(
                stage.steps, plan.axes, work, self._offsets, scratch, maximise
            )
            self._products.append(
                stage.product and ProductPass(stage.product, work, maximise)
            )
        self.log_partition = float(work[plan.root]) + constant

    def marginals(self) -> np.ndarray:
        """The marginal of every table, flat. This uses the pass up."""
        plan, work = self._plan, self._work
        del self._work
        work[plan.root] = 1
        for stage in reversed(plan.stages):
            if product := self._products.pop():
                product.backward()
            kernels.backward(stage.steps, plan.axes, work, self._offsets)
        return work[: plan.layout.size].copy()

    def draw(self, size: int, rng: np.random.Generator, n_jobs: int = -1) -> np.ndarray:
        """Independent draws, as [variable, row]. This uses the pass up."""
        plan, cards = self._plan, self.layout.cards
        for stage in plan.stages:
            kernels.accumulate(
                stage.draws, plan.given, plan.layout.arrays[0], self._work
            )
        rows = np.empty((len(cards), size), code_type(cards))
        step = max(64, _STATES_AT_ONCE // len(cards))
        parts = [rows[:, first : first + step] for first in range(0, size, step)]
        on_threads(
            self._fill, list(zip(parts, rng.integers(2**63, size=len(parts)))), n_jobs
        )
        del self._work
        return rows

    def _fill(self, task: tuple[np.ndarray, int]) -> None:
        (part, seed), plan = task, self._plan
        rng, size = np.random.default_rng(seed), part.shape[1]
        rows, cells = np.zeros(part.shape, np.uint32), np.empty(size, np.int64)
        for stage, product in zip(reversed(plan.stages), reversed(self._products)):
            if product:
                product.draw(rows, rng)
            uniforms = rng.random((len(stage.draws), size))
            kernels.draw(
                stage.draws,
                plan.given,
                plan.layout.arrays[0],
                self._work,
                uniforms,
                cells,
                rows,
            )
        part[:] = rows
