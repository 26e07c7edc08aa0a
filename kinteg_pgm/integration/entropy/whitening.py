"""A cheap stand-in for the inverse Hessian of log Z."""

from itertools import combinations

import numpy as np

from ...core.regions import Regions
from ...core.runtime import bare_kernel

Array = np.ndarray


class Whitening:
    """The inverse if the variables were independent, at the cost of a few sweeps over the cells.

    A change of marginals splits into a part for each shared set of variables and a rest for each table. Each
    part is then divided by its own cells' probabilities, so no shared margin is corrected twice.
    """

    def __init__(self, regions: Regions) -> None:
        tables, shared = regions.tables, regions.layout
        self._size = tables.size
        cells, link_cells = regions.cells
        upward = np.array([cells, regions.region_cells[link_cells] + tables.size])
        self._sums = np.ascontiguousarray(
            upward[:, regions.links.per_cell(regions.is_first_link)[link_cells]]
        )
        nested = [
            (r, s)
            for r, scope in enumerate(shared.scopes)
            if len(scope) > 1
            for s in _inside(scope, regions)
        ]
        among = (
            shared.project([r for r, _ in nested], shared, [s for _, s in nested])
            + tables.size
        )
        self._splits = np.hstack([among, upward])  # smaller sets first
        self._shares = np.concatenate(
            [part.per_cell(1 / part.sizes) for part in (tables, shared)]
        )
        self._work = np.empty((2, tables.size + shared.size))

    def __call__(
        self, gradient: Array, probabilities: Array, floor: float = 0.0
    ) -> Array:
        """`floor` is spread over each table's cells before dividing, which keeps noise in rare cells small."""
        step = np.empty(self._size)
        _whiten(
            self._sums,
            self._splits,
            gradient,
            probabilities,
            floor,
            self._shares,
            self._work[0],
            self._work[1],
            step,
        )
        return step


def _inside(scope: tuple[int, ...], regions: Regions) -> list[int]:
    place = regions.layout.place
    if 2 ** len(scope) > len(place):
        return [s for other, s in place.items() if set(other) < set(scope)]
    return [
        place[sub]
        for size in range(1, len(scope))
        for sub in combinations(scope, size)
        if sub in place
    ]


@bare_kernel
def _whiten(
    sums: Array,
    splits: Array,
    gradient: Array,
    given: Array,
    floor: float,
    shares: Array,
    part: Array,
    mass: Array,
    step: Array,
) -> None:
    for cell in range(len(part)):
        inside = cell < len(step)
        part[cell], mass[cell] = (gradient[cell], given[cell]) if inside else (0.0, 0.0)
    for i in range(sums.shape[1]):
        part[sums[1, i]] += part[sums[0, i]]
        mass[sums[1, i]] += mass[sums[0, i]]
    for cell in range(len(part)):
        part[cell] = part[cell] / mass[cell] if mass[cell] > 0 else 0.0
    for i in range(splits.shape[1]):
        part[splits[0, i]] -= part[splits[1, i]]
    for cell in range(len(part) if floor else 0):
        part[cell] *= mass[cell] / (mass[cell] + floor * shares[cell])
    for i in range(splits.shape[1] - 1, -1, -1):
        if mass[splits[1, i]] > 0:
            part[splits[1, i]] -= (
                part[splits[0, i]] * mass[splits[0, i]] / mass[splits[1, i]]
            )
    for i in range(sums.shape[1]):
        part[sums[0, i]] += part[sums[1, i]]
    for cell in range(len(step)):
        step[cell] = part[cell] if mass[cell] > 0 else 0.0
