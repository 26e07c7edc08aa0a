"""Where the cells of a stage lie, and their states in some realisations."""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import maximum_filter

from ..grids import Shape
from .stages import FIRST, Stage

Array = np.ndarray

# Realisations take turns among lattices that are shifted by so many cells, so that no
# row or column of the ensemble is special. They differ modulo 4, 8 and 16.
SHIFTS = (0, 5, 10, 15)

# Steps that are drawn beyond the grid, so that its edges are like its middle. The
# first stage starts from nothing, and takes longest to settle. Along an axis on which
# nothing fades, a margin would decide whole lines where no datum is heard.
_FIRST_MARGIN = 8
_MARGIN = 2
_EARSHOT = 3  # steps; the lattice before screens off data that are further away


class Lattice:
    """The cell with the index i lies at i * spacing - shift in the grid.

    `states` is [realisation, z, y, x], with a border that stays unknown.
    """

    def __init__(
        self, stage: Stage, grid: Shape, shift: int, fading: Array, count: int
    ) -> None:
        self.stage = stage
        self._shift = shift * fading
        margin = fading * (_FIRST_MARGIN if stage.axis == FIRST else _MARGIN)
        self._low = self._shift // stage.spacing - margin
        last = np.array(grid) - 1 + self._shift
        self._high = -(-last // stage.spacing) + margin + 1
        border = np.abs(stage.offsets).max(axis=0, initial=0)
        self._corner = self._low - border
        self.shape = tuple((self._high + border - self._corner).tolist())
        unknown = len(stage.weights) - 1
        self.states = np.full((count, *self.shape), unknown, np.uint8)

    def inherit(self, coarser: Lattice) -> None:
        """Copy the cells that the stage before has drawn."""
        ratio = coarser.stage.spacing // self.stage.spacing
        low = -(-self._low // ratio)
        high = -(-self._high // ratio)
        drawn = coarser._view(low, high, np.ones(3, int))
        self._view(low * ratio, self._high, ratio)[:] = drawn[: len(self.states)]

    def within(self, grid: Shape) -> Array:
        """The states in the grid itself, if this is the last stage."""
        return self._view(self._shift, self._shift + grid, np.ones(3, int))

    def path(self, most: int) -> Iterator[tuple[Array, Array]]:
        """The flat indices and the places of the new cells, so many at a time."""
        along = [np.arange(low, high) for low, high in zip(self._low, self._high)]
        if self.stage.axis != FIRST:
            indices = along[self.stage.axis]
            along[self.stage.axis] = indices[indices % 2 == 1]
        z, y, x = along
        rows = np.column_stack([z.repeat(len(y)), np.tile(y, len(z))])
        step = max(1, most // len(x))
        for first in range(0, len(rows), step):
            part = rows[first : first + step]
            indices = np.column_stack([part.repeat(len(x), 0), np.tile(x, len(part))])
            yield self.steps(indices - self._corner), self._places(indices)

    def steps(self, offsets: Array) -> Array:
        """Offsets on the lattice, as differences of flat indices."""
        _, ny, nx = self.shape
        return (offsets[:, 0] * ny + offsets[:, 1]) * nx + offsets[:, 2]

    def cells_of(self, places: Array) -> Array:
        """The flat index of each place in the grid, or -1 if it is off the lattice."""
        indices, rest = np.divmod(places + self._shift, self.stage.spacing)
        return np.where(rest.any(axis=1), -1, self.steps(indices - self._corner))

    def in_earshot(self, places: Array) -> Array:
        """For each flat index, whether data at these places may matter there."""
        near = np.full(self.shape, self.stage.axis == FIRST and len(places) > 0)
        if self.stage.axis != FIRST and len(places):
            indices = np.rint((places + self._shift) / self.stage.spacing).astype(int)
            near[tuple((indices - self._corner).T)] = True
            near = maximum_filter(near, 2 * _EARSHOT + 1)
        return near.ravel()

    def _places(self, indices: Array) -> Array:
        return indices * self.stage.spacing - self._shift

    def _view(self, low: Array, high: Array, step: Array) -> Array:
        slices = map(slice, low - self._corner, high - self._corner, step)
        return self.states[:, *slices]
