"""Training images, and the checks of the places, grids and data that go with one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import InputError, TooLargeError, check_cells, check_count, quoted
from ..core.layout import code_type

Array = np.ndarray
Data = Mapping[tuple[int, ...], int] | None

MOST_FACIES = 255  # with `UNKNOWN`, their states fit in a byte
UNKNOWN = MOST_FACIES
"""The state of a cell that is not drawn yet."""

_LARGEST_INDEX = 10**9  # so that squared distances fit in 64 bits
_LARGEST_EXACT_INTEGER = np.float64(2**53)  # typed, as it would overflow a float16
_PROPORTION_SLACK = 0.011  # so that three shares of 0.33 add up to 1


class Image(NamedTuple):
    """A training image."""

    facies: Array
    """Its codes, sorted."""
    states: Array
    """Each cell's place in `facies`, as [z, y, x]."""

    @classmethod
    def of(cls, image: Any) -> "Image":
        remedy = "Give an array of facies codes, such as read_grid returns."
        codes = _whole_numbers(image, "The image", remedy)
        if codes.ndim not in (2, 3) or not codes.size:
            raise InputError(
                f"The image has the shape {codes.shape}; "
                "give one indexed [y, x] or [z, y, x]."
            )
        facies = np.unique(codes)
        if len(facies) > MOST_FACIES:
            raise TooLargeError(
                f"The image has {len(facies):,} different values, and the limit is "
                f"{MOST_FACIES}. Group them into a few facies."
            )
        states = np.searchsorted(facies, codes).astype(code_type([len(facies)]))
        return cls(facies, states.reshape(-1, *codes.shape[-2:]))

    @property
    def proportions(self) -> Array:
        return np.bincount(self.states.ravel()) / self.states.size

    @property
    def _is_flat(self) -> bool:
        return len(self.states) == 1

    @property
    def _vector_lengths(self) -> tuple[int, ...]:
        """On an image of one layer, z may be left out."""
        return (2, 3) if self._is_flat else (3,)

    def vectors(self, given: Any, name: str) -> Array:
        """A user's offsets or indices, as rows of [z, y, x]."""
        forms = "(y, x) or (z, y, x)" if self._is_flat else "(z, y, x)"
        remedy = f"Give a list of {forms}, all of one length."
        rows = _whole_numbers(given, name, remedy)
        if rows.shape == (0,):
            return np.empty((0, 3), np.int64)
        if rows.ndim != 2 or rows.shape[1] not in self._vector_lengths:
            raise InputError(
                f"{name} cannot be {given!r:.80} for an image of shape "
                f"{self.states.shape}. {remedy}"
            )
        too_far = np.abs(rows.astype(float)).max(axis=1) > _LARGEST_INDEX
        if too_far.any():
            raise InputError(
                f"{name} has {first_row(rows, too_far)}; "
                f"give numbers of cells, up to {_LARGEST_INDEX:,}."
            )
        missing_axes = 3 - rows.shape[1]
        return np.pad(rows.astype(np.int64), [(0, 0), (missing_axes, 0)])

    def grid(self, shape: Any) -> tuple[int, ...]:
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
        for size, image_size in zip(sizes, self.states.shape):
            if size > 1 and image_size == 1:
                raise InputError(
                    f"shape is {shape}, but the image has the shape "
                    f"{self.states.shape} and shows nothing along an axis of one cell. "
                    "Give that axis the size 1, or use an image that extends along it."
                )
        return sizes

    def data(
        self, data: Data, grid: tuple[int, ...] | None = None
    ) -> tuple[Array, Array]:
        """The places and states of a user's hard data, which must lie in any `grid`.

        They are sorted by place, so that the order given does not matter.
        """
        if data is None:
            data = {}
        if not isinstance(data, Mapping):
            raise InputError(
                f"data is {data!r:.80}; give a dict such as {{(y, x): facies}}, "
                "or use hard_data."
            )
        places = self.vectors(list(data), "The index of data")
        indices = np.array(list(data))  # as given, for messages
        states = self._states_of(list(data.values()), indices)
        if grid:
            outside = ((places < 0) | (places >= grid)).any(axis=1)
            if outside.any():
                raise InputError(
                    f"The datum at {first_row(indices, outside)} is outside the grid "
                    f"of shape {grid[-indices.shape[1] :]}. Indices count from 0, "
                    "in the order of shape; correct it, or drop it."
                )
        order = np.lexsort(places.T[::-1])
        return places[order], states[order]

    def target_proportions(self, proportions: Any) -> Array:
        """The proportions that a user asks for, or else the image's."""
        if proportions is None:
            return self.proportions
        facies = self.facies.tolist()
        shares = _shares_in_order(proportions, facies)
        if shares is None or not _is_distribution(shares):
            raise InputError(
                f"proportions is {proportions!r:.80}; give a share above 0 for each of "
                f"the facies {quoted(facies)}, as a dict or in that order, "
                "with the sum 1."
            )
        return shares / shares.sum()

    def _states_of(self, values: list[Any], indices: Array) -> Array:
        remedy = "Give one facies code for each index."
        codes = _whole_numbers(values, "data", remedy)
        if codes.ndim != 1:
            raise InputError(f"data has the value {codes[0].tolist()}. {remedy}")
        unknown = ~np.isin(codes, self.facies)
        if unknown.any():
            raise InputError(
                f"The datum at {first_row(indices, unknown)} has the facies "
                f"{codes[unknown][0]}, but the image only has "
                f"{quoted(self.facies.tolist())}. "
                "Use the image's codes, or drop the datum."
            )
        return np.searchsorted(self.facies, codes)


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


def _whole_numbers(given: Any, name: str, remedy: str) -> Array:
    """An array of integers or booleans. Whole floats are converted."""
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked cells. Crop it, or fill them.")
    try:
        values = np.asarray(given)
    except (TypeError, ValueError):  # such as rows of different lengths
        values = None
    if values is None or values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold whole numbers, not {given!r:.80}. {remedy}")
    check_cells(values.size, name, "Crop it.")
    if values.dtype.kind != "f":
        return values
    whole = (np.abs(values) < _LARGEST_EXACT_INTEGER) & (values == values.round())
    if not whole.all():
        raise InputError(
            f"{name} must hold whole numbers, not {values[~whole][0]}. {remedy}"
        )
    return values.astype(np.int64)


def _shares_in_order(proportions: Any, facies: list[int]) -> Array | None:
    """From a dict or a list, or None unless it has numbers for just these facies."""
    try:
        if hasattr(proportions, "keys"):
            by_code = dict(proportions)
        else:
            by_code = dict(zip(facies, proportions, strict=True))
        shares = np.array([by_code[code] for code in facies], float)
    except (KeyError, TypeError, ValueError):
        return None
    return shares if shares.shape == (len(by_code),) else None


def _is_distribution(shares: Array) -> bool:
    return bool(shares.min() > 0 and abs(shares.sum() - 1) < _PROPORTION_SLACK)
