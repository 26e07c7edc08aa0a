"""How much work a fit may do, and how it has gone so far."""

from collections.abc import Callable

import numpy as np

_CHECK_EVERY = 8  # steps, since each look at the progress reads the whole history


class Budget:
    """The steps and priced seconds that are left, and the error after each step."""

    def __init__(
        self,
        steps: int,
        seconds: float = np.inf,
        tick: Callable[[], object] = lambda: None,
    ) -> None:
        self.seconds = seconds
        self.errors: list[float] = []
        self._relative_errors: list[float] = []
        self._steps = steps
        self._tick = tick

    @property
    def taken(self) -> int:
        return len(self.errors)

    @property
    def left(self) -> bool:
        return self.taken <= self._steps and self.seconds > 0

    def record(self, largest: float, relative_error: float) -> None:
        self.errors.append(largest)
        self._relative_errors.append(relative_error)
        self._tick()

    def stalled(self, since: int, patience: int) -> bool:
        """Whether the later half of the steps from `since` halved neither error."""
        steps = self.taken - since
        if steps < patience or steps % _CHECK_EVERY:
            return False
        middle = since + steps // 2
        return all(
            min(errors[middle:]) > min(errors[since:middle]) / 2
            for errors in (self.errors, self._relative_errors)
        )
