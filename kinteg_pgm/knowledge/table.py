"""One labelled table."""

from typing import Any, NamedTuple

import numpy as np

from .domain import Label


class LabelledArray(NamedTuple):
    """Non-negative numbers with one axis for each variable."""

    name: Label
    variables: tuple[Label, ...]
    states: tuple[tuple[Label, ...], ...]
    values: np.ndarray

    def __str__(self) -> str:
        return f"Table {self.name!r}"

    def cell(self, index: Any) -> str:
        return ", ".join(
            f"{v}={states[i]!r}"
            for v, states, i in zip(self.variables, self.states, index)
        )
