"""Checks of images, places and data. Inside the package every grid is [z, y, x] and every facies is 0, 1, ..."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError, TooLargeError, check_cells, check_count, quoted
from ..core.layout import code_type

Array = np.ndarray
Data = Mapping[tuple[int, ...], int] | None

MOST_FACIES = 255  # with a code for an unknown cell, they fit in a byte
_LARGEST_INDEX = 10**9  # so that squared distances fit in 64 bits


class Image(NamedTuple):
    """A training image. `states` is [z, y, x], and indexes `facies`."""

    facies: Array
    states: Array

    @classmethod
    def of(cls, image: Any) -> "Image":
        codes = whole_numbers(
            image,
            "The image",
            "Give an array of facies codes, such as read_grid returns.",
        )
        if codes.ndim not in (2, 3) or not codes.size:
            raise InputError(
                f"The image has the shape {codes.shape}; give one indexed [y, x] or [z, y, x]."
            )
        facies = np.unique(codes)
        if len(facies) > MOST_FACIES:
            raise TooLargeError(
                f"The image has {len(facies):,} different values, and the limit is {MOST_FACIES}. "
                "Group them into a few facies."
            )
        states = np.searchsorted(facies, codes).astype(code_type([len(facies)]))
        return cls(facies, states.reshape(-1, *codes.shape[-2:]))

    @property
    def proportions(self) -> Array:
        return np.bincount(self.states.ravel()) / self.states.size

    def vectors(self, given: Any, name: str) -> Array:
        """Offsets or indices, as rows of [z, y, x]. On an image of one layer, z may be left out."""
        flat = len(self.states) == 1
        remedy = f"Give a list of {'(y, x) or ' * flat}(z, y, x), all of one length."
        rows = whole_numbers(given, name, remedy)
        if rows.shape == (0,):
            return np.empty((0, 3), np.int64)
        if rows.ndim != 2 or rows.shape[1] not in (3 - flat, 3):
            raise InputError(
                f"{name} cannot be {given!r:.80} for an image of shape {self.states.shape}. {remedy}"
            )
        if (far := np.abs(rows.astype(float)).max(axis=1) > _LARGEST_INDEX).any():
            raise InputError(
                f"{name} has {_entry(rows, far)}; give numbers of cells, up to {_LARGEST_INDEX:,}."
            )
        return np.pad(rows.astype(np.int64), [(0, 0), (3 - rows.shape[1], 0)])

    def grid(self, shape: Any) -> tuple[int, ...]:
        """The shape of a grid to fill, as (nz, ny, nx)."""
        flat = len(self.states) == 1
        if (
            not isinstance(shape, Sequence | Array)
            or not np.iterable(shape)
            or len(shape) not in (3 - flat, 3)
        ):
            raise InputError(
                f"shape is {shape!r}; give {'(ny, nx) or ' * flat}(nz, ny, nx), like the image."
            )
        sizes = (1, *(check_count("A size in shape", size, 1) for size in shape))[-3:]
        check_cells(
            math.prod(sizes),
            f"A grid of shape {shape}",
            "Use a coarser or smaller grid.",
        )
        if any(size > 1 == own for size, own in zip(sizes, self.states.shape)):
            raise InputError(
                f"shape is {shape}, but the image has the shape {self.states.shape} and shows nothing along an axis "
                "of one cell. Give that axis the size 1, or use an image that extends along it."
            )
        return sizes

    def data(
        self, data: Data, grid: tuple[int, ...] | None = None
    ) -> tuple[Array, Array]:
        """The places of hard data, sorted so that the order given does not matter, and their states."""
        data = {} if data is None else data
        if not isinstance(data, Mapping):
            raise InputError(
                f"data is {data!r:.80}; give a dict such as {{(y, x): facies}}, or use hard_data."
            )
        places, given = (
            self.vectors(list(data), "The index of data"),
            np.array(list(data)),
        )
        codes = whole_numbers(
            list(data.values()), "data", "Give one facies code for each index."
        )
        if codes.ndim != 1:
            raise InputError(
                f"data has the value {codes[0].tolist()}. Give one facies code for each index."
            )
        if (unknown := ~np.isin(codes, self.facies)).any():
            raise InputError(
                f"The datum at {_entry(given, unknown)} has the facies {codes[unknown][0]}, but the image only has "
                f"{quoted(self.facies.tolist())}. Use the image's codes, or drop the datum."
            )
        if grid and (outside := ((places < 0) | (places >= grid)).any(axis=1)).any():
            raise InputError(
                f"The datum at {_entry(given, outside)} is outside the grid of shape {grid[-given.shape[1] :]}. "
                "Indices count from 0, in the order of shape; correct it, or drop it."
            )
        order = np.lexsort(places.T[::-1])
        return places[order], np.searchsorted(self.facies, codes[order])

    def target(self, proportions: Any) -> Array:
        """The proportions that a user asks for, or else the image's."""
        if proportions is None:
            return self.proportions
        facies = self.facies.tolist()
        try:
            by_code = (
                dict(proportions)
                if hasattr(proportions, "keys")
                else dict(zip(facies, proportions, strict=True))
            )
            shares = np.array([by_code.pop(code) for code in facies], float)
            if (
                not by_code
                and shares.ndim == 1
                and shares.min() > 0
                and abs(shares.sum() - 1) < 0.011
            ):
                return shares / shares.sum()
        except (KeyError, TypeError, ValueError):
            pass
        raise InputError(
            f"proportions is {proportions!r:.80}; give a share above 0 for each of the facies {quoted(facies)}, "
            "as a dict or in that order, with the sum 1."
        )


def whole_numbers(given: Any, name: str, remedy: str) -> Array:
    """An array of integers or booleans. Whole floats are converted."""
    if np.ma.is_masked(given):
        raise InputError(f"{name} has masked cells. Crop it, or fill them.")
    try:
        values = np.asarray(given)
    except (TypeError, ValueError):
        values = np.array(None)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold whole numbers, not {given!r:.80}. {remedy}")
    check_cells(values.size, name, "Crop it.")
    if values.dtype.kind != "f":
        return values
    if (
        broken := ~(np.abs(values) < np.float64(2**53)) | (values != values.round())
    ).any():
        raise InputError(
            f"{name} must hold whole numbers, not {values[broken][0]}. {remedy}"
        )
    return values.astype(np.int64)


def _entry(rows: Array, chosen: Any) -> tuple[int, ...]:
    return tuple(rows[chosen][0].tolist())
