"""The order in which a grid is filled, and each cell's neighbours at its turn."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ..core.runtime import bare_kernel

Array = np.ndarray

_LEAST_ROUGHNESS = 0.25  # distances count at least half, to keep every axis in play


def coarsest_spacing(grid: tuple[int, ...], radius: int) -> int:
    """The largest power of two at which a cell can reach two others in a line."""
    longest = min(radius, max(grid)) // 2
    spacing = 1
    while 2 * spacing <= longest:
        spacing *= 2
    return spacing


def multiple_grids(grid: tuple[int, ...], spacing: int) -> Iterator[Array]:
    """Flat indices, from a coarse lattice to every cell, by halving the spacing.

    A random path would meet a new configuration at nearly every cell. This regular one
    repeats a few hundred.
    """
    cells = np.arange(np.prod(grid), dtype=np.int32).reshape(grid)
    yield cells[::spacing, ::spacing, ::spacing].ravel()
    while spacing > 1:
        half = spacing // 2
        shifts = [shift for shift in product((0, half), repeat=3) if any(shift)]
        shifts.sort(key=sum, reverse=True)  # centres before sides
        for z, y, x in shifts:
            yield cells[z::spacing, y::spacing, x::spacing].ravel()
        spacing = half


def roughness(states: Array) -> Array:
    """How often the facies changes along each axis, relative to the roughest."""
    changes = np.array([np.count_nonzero(np.diff(states, axis=a)) for a in range(3)])
    return np.maximum(changes / max(changes.max(), 1), _LEAST_ROUGHNESS)


def spiral(grid: tuple[int, ...], radius: int, weights: Array) -> Array:
    """The offsets within a radius, from zero outwards.

    For that order, each axis has a weight in the squared distance.
    """
    reach = np.minimum(radius, np.array(grid) - 1)
    box = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    offsets = box[(box**2).sum(axis=1) <= radius**2]
    distances = (offsets**2 * weights).sum(axis=1)
    return offsets[np.argsort(distances, kind="stable")]


@bare_kernel
def search(known: Array, cells: Array, offsets: Array, found: Array) -> None:
    """Find each cell's nearest known cells, and then mark it as known itself.

    `found[i]` receives their places in `offsets`, which is a `spiral`.
    """
    nz, ny, nx = known.shape
    for i, cell in enumerate(cells):
        z0 = cell // (ny * nx)
        y0 = cell // nx % ny
        x0 = cell % nx
        count = 0
        for j in range(1, len(offsets)):
            z = z0 + offsets[j, 0]
            y = y0 + offsets[j, 1]
            x = x0 + offsets[j, 2]
            if 0 <= z < nz and 0 <= y < ny and 0 <= x < nx and known[z, y, x]:
                found[i, count] = j
                count += 1
                if count == found.shape[1]:
                    break
        known[z0, y0, x0] = True
