"""The order in which a grid is filled, and each cell's nearest known cells at its turn."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ..core.runtime import bare_kernel

Array = np.ndarray


def coarsest_spacing(grid: tuple[int, ...], radius: int) -> int:
    """The largest power of two at which a cell can reach two others in a line."""
    return 1 << max(0, min(radius, max(grid)).bit_length() - 2)


def multiple_grids(grid: tuple[int, ...], spacing: int) -> Iterator[Array]:
    """Flat indices, from a coarse lattice to every cell, by halving the spacing.

    A random path would meet a new configuration at nearly every cell. This regular one repeats a few hundred.
    """
    cells = np.arange(np.prod(grid), dtype=np.int32).reshape(grid)
    yield cells[::spacing, ::spacing, ::spacing].ravel()
    while half := spacing // 2:
        for z, y, x in sorted(product((0, half), repeat=3), key=sum, reverse=True)[
            :-1
        ]:  # centres before sides
            yield cells[z::spacing, y::spacing, x::spacing].ravel()
        spacing = half


def roughness(states: Array) -> Array:
    """How often the facies changes along each axis, against the roughest. A floor keeps every axis in play."""
    changes = np.array(
        [np.count_nonzero(np.diff(states, axis=axis)) for axis in range(3)]
    )
    return np.maximum(changes / max(changes.max(), 1), 0.25)


def spiral(grid: tuple[int, ...], radius: int, weights: Array) -> Array:
    """The offsets within a radius, from zero outwards, where each axis has a weight in the squared distance."""
    reach = np.minimum(radius, np.array(grid) - 1)
    offsets = np.indices(2 * reach + 1).reshape(3, -1).T - reach
    offsets = offsets[(offsets**2).sum(axis=1) <= radius**2]
    return offsets[np.argsort((offsets**2 * weights).sum(axis=1), kind="stable")]


@bare_kernel
def search(known: Array, cells: Array, offsets: Array, found: Array) -> None:
    """Fill `found[i]` with the places in `offsets` of the nearest known cells, and then count `cells[i]` as known."""
    nz, ny, nx = known.shape
    for i, cell in enumerate(cells):
        z0, y0, x0, count = cell // (ny * nx), cell // nx % ny, cell % nx, 0
        for j in range(1, len(offsets)):
            z, y, x = z0 + offsets[j, 0], y0 + offsets[j, 1], x0 + offsets[j, 2]
            if 0 <= z < nz and 0 <= y < ny and 0 <= x < nx and known[z, y, x]:
                found[i, count] = j
                count += 1
                if count == found.shape[1]:
                    break
        known[z0, y0, x0] = True
