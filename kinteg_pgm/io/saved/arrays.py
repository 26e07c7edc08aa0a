"""The arrays of a saved model, and the checks on all that is read."""

import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.layout import Layout, Scope

Json = dict[str, Any]

FLOATS = "<f8"  # little-endian on every machine


@dataclass(frozen=True)
class Arrays:
    """Those in a zip file, by name."""

    archive: zipfile.ZipFile
    names: Collection[str]

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def read(self, name: str, size: int | None = None) -> np.ndarray:
        stored = np.frombuffer(self.archive.read(f"{name}.f8"), FLOATS)
        require(size is None or size == len(stored), name)
        return stored.astype(np.float64)


def read_layout(cards: Sequence[int], scopes: Sequence[Any]) -> Layout:
    def scope(variables: Any) -> Scope:
        require(all(type(v) is int and 0 <= v < len(cards) for v in variables), "scope")
        require(some_and_distinct(variables), "scope")
        return tuple(sorted(variables))

    return Layout(cards, map(scope, scopes))


def some_and_distinct(items: Any) -> bool:
    return 0 < len(set(items)) == len(items)


def reordered(items: Any, order: list[int]) -> list[Any]:
    require(sorted(order) == list(range(len(items))), "order")
    return [items[i] for i in order]


def require(holds: Any, part: str) -> None:
    if not holds:
        raise InputError(f"the {part} is not valid")
