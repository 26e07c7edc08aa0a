"""Training images, and the checks of the places, grids and data that go with one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, TooLargeError, check_cells, check_count, quoted
from ..io.gslib.gaps import gaps

Array = np.ndarray
Data = Mapping[tuple[int, ...], int] | None
Shape = tuple[int, ...]

MOST_FACIES = 255  # with one more state for an unknown cell, they fit in a byte

_LARGEST_INDEX = 10**9  # so that squared distances fit in 64 bits
_LARGEST_EXACT_INTEGER = np.float64(2**53)  # typed, as it would overflow a float16


@dataclass(frozen=True, eq=False)
class Frame:
    """The facies and the axes that a model knows, for checking a user's input."""

    facies: Array
    """The codes, sorted."""
    shape: Shape
    """The image's, as (nz, ny, nx). An axis of one cell is one that is not modelled."""

    @property
    def _is_flat(self) -> bool:
        return self.shape[0] == 1

    @property
    def _vector_lengths(self) -> tuple[int, ...]:
        """On an image of one layer, z may be left out."""
        return (2, 3) if self._is_flat else (3,)

    def vectors(self, given: Any, name: str) -> Array:
        """A user's offsets or indices, as rows of [z, y, x]."""
        forms = "(y, x) or (z, y, x)" if self._is_flat else "(z, y, x)"
        remedy = f"Give a list of {forms}, all of one length."
        rows = whole_numbers(given, name, remedy)
        if rows.shape == (0,):
            return np.empty((0, 3), np.int64)
        if rows.ndim != 2 or rows.shape[1] not in self._vector_lengths:
            raise InputError(
                f"{name} cannot be {given!r:.80} for an image of shape "
                f"{self.shape}. {remedy}"
            )
        too_far = np.abs(rows.astype(float)).max(axis=1) > _LARGEST_INDEX
        if too_far.any():
            raise InputError(
                f"{name} has {first_row(rows, too_far)}; "
                f"give numbers of cells, up to {_LARGEST_INDEX:,}."
            )
        missing_axes = 3 - rows.shape[1]
        return np.pad(rows.astype(np.int64), [(0, 0), (missing_axes, 0)])

    def grid(self, shape: Any) -> Shape:
        """A user's shape of a grid to fill, as (nz, ny, nx)."""
        is_list = isinstance(shape, Sequence | Array) and np.iterable(shape)
        if not is_list or len(shape) not in self._vector_lengths:
            forms = "(ny, nx) or (nz, ny, nx)" if self._is_flat else "(nz, ny, nx)"
            raise InputError(f"shape is {shape!r}; give {forms}, like the image.")
        sizes = tuple(check_count("A size in shape", size, 1) for size in shape)
        if len(sizes) == 2:
            sizes = (1, *sizes)
        remedy = "Use a coarser or smaller grid."
        check_cells(math.prod(sizes), f"A grid of shape {shape}", remedy)
        for size, image_size in zip(sizes, self.shape):
            if size > 1 and image_size == 1:
                raise InputError(
                    f"shape is {shape}, but the image has the shape "
                    f"{self.shape} and shows nothing along an axis of one cell. "
                    "Give that axis the size 1, or use an image that extends along it."
                )
        return sizes

    def places(self, data: Any, name: str, grid: Shape | None) -> Array:
        """The keys of a user's data, which must lie in any `grid`."""
        if not isinstance(data, Mapping):
            raise InputError(
                f"{name} is {data!r:.80}; give a dict such as {{(y, x): facies}}, "
                "or use hard_data."
            )
        places = self.vectors(list(data), f"The index of {name}")
        if grid:
            outside = ((places < 0) | (places >= grid)).any(axis=1)
            if outside.any():
                indices = np.array(list(data))
                raise InputError(
                    f"The datum at {first_row(indices, outside)} is outside the grid "
                    f"of shape {grid[-indices.shape[1] :]}. Indices count from 0, "
                    "in the order of shape; correct it, or drop it."
                )
        return places

    def data(self, data: Data, grid: Shape | None = None) -> tuple[Array, Array]:
        """The places and states of a user's hard data, without their gaps.

        They are sorted by place, so that the order given does not matter.
        """
        if data is None:
            data = {}
        places = self.places(data, "data", grid)
        codes, known = data_codes(data)
        unknown = ~np.isin(codes, self.facies)
        if unknown.any():
            indices = np.array(list(data))[known]
            raise InputError(
                f"The datum at {first_row(indices, unknown)} has the facies "
                f"{codes[unknown][0]}, but the model only has "
                f"{quoted(self.facies.tolist())}. "
                "Use those codes, or drop the datum."
            )
        order = np.lexsort(places[known].T[::-1])
        states = np.searchsorted(self.facies, codes).astype(np.uint8)
        return places[known][order], states[order]

    def stack(self, realizations: Any) -> Array:
        """The states of a user's realisations, as [realisation, z, y, x]."""
        remedy = "Give them as [realization, y, x] or [realization, z, y, x]."
        try:
            shape = np.shape(realizations)
        except ValueError:
            raise InputError(f"realizations differ in shape. {remedy}") from None
        if len(shape) not in (3, 4) or 0 in shape[1:]:
            raise InputError(f"realizations has the shape {shape}. {remedy}")
        stack = np.full(shape, len(self.facies), np.uint8)
        for states, grid in zip(stack, realizations):
            known = ~gaps(numbers(grid, "realizations", remedy))
            codes = np.ma.getdata(grid)[known]
            if not np.isin(codes, self.facies).all():
                raise InputError(
                    "realizations has codes other than the image's, "
                    f"{quoted(self.facies.tolist())}. Give its own."
                )
            states[known] = np.searchsorted(self.facies, codes)
        return stack if stack.ndim == 4 else stack[:, None]


@dataclass(frozen=True, eq=False)
class Image(Frame):
    """A training image."""

    states: Array
    """Each cell's place in `facies`, as [z, y, x]. A gap has the next number."""

    @classmethod
    def of(cls, image: Any) -> Image:
        remedy = "Give an array of facies codes, such as read_grid returns."
        values = numbers(image, "The image", remedy)
        if values.ndim not in (2, 3) or not values.size:
            raise InputError(
                f"The image has the shape {values.shape}; "
                "give one indexed [y, x] or [z, y, x]."
            )
        known = ~gaps(values)
        codes = np.ma.getdata(values)[known]
        facies = whole_numbers(np.sort(pd.unique(codes)), "The image", remedy)
        if not len(facies):
            raise InputError(f"The image has only gaps and no-data codes. {remedy}")
        if len(facies) > MOST_FACIES:
            raise TooLargeError(
                f"The image has {len(facies):,} different values, and the limit is "
                f"{MOST_FACIES}. Group them into a few facies."
            )
        states = np.full(values.shape, len(facies), np.uint8)
        states[known] = np.searchsorted(facies, codes)
        states = states.reshape(-1, *values.shape[-2:])
        return cls(facies, states.shape, states)

    @cached_property
    def known(self) -> Array:
        """Where it has no gap."""
        return self.states < len(self.facies)

    @cached_property
    def proportions(self) -> Array:
        counts = np.bincount(self.states[self.known])
        return counts / counts.sum()


def data_codes(data: Mapping[Any, Any]) -> tuple[Array, Array]:
    """The facies of those hard data that are no gaps, and which data they are."""
    remedy = "Give one facies code for each index."
    given = [np.nan if code is np.ma.masked else code for code in data.values()]
    values = numbers(given, "data", remedy)
    if values.ndim != 1:
        raise InputError(f"data has the value {values[0].tolist()}. {remedy}")
    known = ~gaps(values)
    return whole_numbers(values[known], "data", remedy), known


def distinct_rows(rows: Array) -> tuple[Array, Array]:
    """The different rows, as first met, and which of them each row is."""
    # Hashing is ten times faster than the sort of `np.unique`.
    columns = list(range(rows.shape[1]))
    which = pd.DataFrame(rows).groupby(columns, sort=False).ngroup().to_numpy()
    different = np.empty((which.max(initial=-1) + 1, rows.shape[1]), rows.dtype)
    different[which] = rows
    return different, which


def first_row(rows: Array, chosen: Any) -> tuple[int, ...]:
    """The first of the chosen rows, for a message."""
    return tuple(rows[chosen][0].tolist())


def numbers(given: Any, name: str, remedy: str) -> Array:
    """An array of booleans, integers or floats. A masked array stays one."""
    try:
        values = given if np.ma.isMaskedArray(given) else np.asarray(given)
    except TypeError, ValueError:  # such as rows of different lengths
        values = None
    if values is None or values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold numbers, not {given!r:.80}. {remedy}")
    check_cells(values.size, name, "Crop it.")
    return values


def whole_numbers(given: Any, name: str, remedy: str) -> Array:
    """An array of integers or booleans. Whole floats are converted."""
    values = np.asarray(numbers(given, name, remedy))
    if values.dtype.kind != "f":
        return values
    whole = (np.abs(values) < _LARGEST_EXACT_INTEGER) & (values == values.round())
    if not whole.all():
        raise InputError(
            f"{name} must hold whole numbers, not {values[~whole][0]}. {remedy}"
        )
    return values.astype(np.int64)
