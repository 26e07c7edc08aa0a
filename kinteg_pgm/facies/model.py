"""A fitted model of facies, which serves any number of grids and data."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..core.errors import (
    InputError,
    check_cells,
    check_choice,
    check_count,
    option,
    within_memory,
)
from ..core.runtime import Seed, generator
from ..io.files import FilePath
from ..io.gslib.gaps import gaps
from .conditioning.likelihood import Evidence
from .conditioning.trend import checked_trend
from .estimation import Estimator, estimate_by_joints
from .grids import Data, Frame, Shape, numbers
from .mesh.simulation import Simulation
from .mesh.stages import Stage
from .mesh.tilts import find_tilts
from .pairs.joint import TOLERANCE
from .pairs.tables import Pairs
from .saving import write_model
from .soft import is_points, with_soft_maps, with_soft_points

Array = np.ndarray

_FINEST_TOLERANCE = 1e-9  # well above the error of the tables' margins
_MOST_NEIGHBOURS = 64  # their pairs are then 2,000 tables for each stage
_MOST_JOINTS = 2_000_000  # each holds the offsets of all its neighbours at once
_MOST_PLACES = 25_000_000  # each takes some 100 bytes on the way
_MOST_CELLS = 2_000_000_000  # of all realisations: 2 GB
_FILL = -99  # under the mask; `read_grid` and `fit` take it for no data


class Settings(NamedTuple):
    """The options of `fit`."""

    method: str = "auto"
    neighbours: int | None = None
    radius: int | None = None
    tol: float = TOLERANCE

    def checked(self) -> Settings:
        method, neighbours, radius, tol = self
        check_choice(option("method"), method, ("auto", "triples", "pairs"))
        if not (isinstance(tol, float | np.floating) and _FINEST_TOLERANCE <= tol < 1):
            raise InputError(f"tol is {tol!r}; give a number from 1e-9 to below 1.")
        if neighbours is not None:
            neighbours = check_count(option("neighbours"), neighbours, 1)
            what = f"A neighbourhood with this {option('neighbours')}"
            check_cells(neighbours, what, "Lower it.", _MOST_NEIGHBOURS)
        if radius is not None:
            radius = check_count(option("radius"), radius, 1)
        return Settings(method, neighbours, radius, float(tol))


class FaciesModel:
    """What `fit`, `from_logs`, `from_lengths` and `load` return.

    Parameters
    ----------
    frame
        The facies and the axes.
    pairs
        The tables of two cells.
    settings
        The options that it was fitted with.
    find_stages
        Fits the stages of a simulation. Estimates do not need them.
    """

    def __init__(
        self,
        frame: Frame,
        pairs: Pairs,
        settings: Settings,
        find_stages: Callable[[], list[Stage]],
    ) -> None:
        self.frame = frame
        self.pairs = pairs
        self.settings = settings
        self._find_stages = find_stages

    @cached_property
    def stages(self) -> list[Stage]:
        """The lattices of a simulation, from coarse to fine, with their weights."""
        return self._find_stages()

    @property
    def facies(self) -> Array:
        """The codes, sorted."""
        return self.frame.facies

    @property
    def proportions(self) -> pd.Series:
        """The share of each facies."""
        return pd.Series(self.pairs.proportions, self._labels, name="proportion")

    @property
    def method(self) -> str:
        """What realisations are drawn from: "triples" or "pairs"."""
        return "triples" if any(stage.has_triples for stage in self.stages) else "pairs"

    def __repr__(self) -> str:
        shares = self.proportions.round(3).to_dict()
        return f"FaciesModel with the proportions {shares}"

    def transitions(self, lag: Sequence[int]) -> pd.DataFrame:
        """Give the model's transition probabilities at one lag.

        Parameters
        ----------
        lag
            In cells, as (y, x) or (z, y, x).

        Returns
        -------
        pandas.DataFrame
            A row for the facies at a cell, and a column for that at the lag from it.
        """
        table = self.pairs.at(self.frame.vectors([lag], "The lag"))[0]
        shares = table / table.sum(axis=1, keepdims=True)
        return pd.DataFrame(
            shares, self._labels.rename("from"), self._labels.rename("to")
        )

    @within_memory
    def estimate(
        self,
        places: Any,
        data: Data = None,
        *,
        soft: Any = None,
        proportions: Any = None,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> pd.DataFrame:
        """Estimate the probability of each facies at some places.

        Parameters
        ----------
        places
            A list of cell indices, in the image's axis order. They may be anywhere.
        data, soft, proportions, n_jobs, show_progress
            As for `simulate`.

        Returns
        -------
        pandas.DataFrame
            A row for each place, and a column for each facies.
        """
        cells = self.frame.vectors(places, "places")
        self._check_places(len(cells), "Ask for fewer places at a time.")
        evidence = self._evidence(data, soft, proportions, None)
        shares = self._estimate(cells, evidence, n_jobs, show_progress)
        axes = np.shape(places)[-1] or 3  # as many as the user gave
        names = ["z", "y", "x"][-axes:]
        index = pd.MultiIndex.from_arrays(list(cells.T[-axes:]), names=names)
        return pd.DataFrame(shares, index, self._labels)

    @within_memory
    def estimate_grid(
        self,
        shape: Sequence[int],
        data: Data = None,
        *,
        soft: Any = None,
        proportions: Any = None,
        mask: Any = None,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> Array:
        """Estimate the probability of each facies in every cell of a grid.

        Parameters
        ----------
        shape, data, soft, proportions, mask, n_jobs, show_progress
            As for `simulate`.

        Returns
        -------
        numpy.ndarray
            A map for each facies, in the order of their codes, as [facies, *shape].
            It is NaN outside the mask.
        """
        grid = self.frame.grid(shape)
        active = _checked_mask(True if mask is None else mask, grid)
        remedy = "Use a smaller grid or a mask, or average realisations."
        self._check_places(int(np.count_nonzero(active)), remedy)
        evidence = self._evidence(data, soft, proportions, grid)
        cells = np.ascontiguousarray(np.argwhere(active))
        maps = np.full((len(self.facies), *grid), np.nan)
        maps[:, active] = self._estimate(cells, evidence, n_jobs, show_progress).T
        return maps.reshape(-1, *grid[-len(shape) :])

    @within_memory
    def simulate(
        self,
        shape: Sequence[int],
        data: Data = None,
        realizations: int = 1,
        seed: Seed = None,
        *,
        soft: Any = None,
        proportions: Any = None,
        mask: Any = None,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> Array:
        """Draw realisations.

        Parameters
        ----------
        shape
            The (ny, nx) or (nz, ny, nx) of the grid to fill.
        data
            Hard data, as `{index: facies}`. Every realisation keeps them.
        realizations
            How many to draw.
        seed
            An integer or a NumPy generator. One seed gives the same realisations on
            any number of threads, and on a cluster.
        soft
            Probabilities of the facies: `{index: {facies: probability}}` at some
            cells, or a map for each facies, with NaN where it says nothing.
        proportions
            What to expect of each facies before any data, if not the model's shares:
            a dict, or a list in the order of the codes. Each entry is a number, a
            curve along the first axis, a map [y, x], or an array of the grid's shape.
        mask
            True in the cells to fill: a map [y, x], or an array of the grid's shape.
        n_jobs
            Threads, or the workers of `joblib.parallel_config`; -1 is all cores.
        show_progress
            Whether a long run shows a progress bar.

        Returns
        -------
        numpy.ndarray
            The codes, as [realization, *shape], in one byte each if they fit. With a
            mask, it is a masked array.
        """
        count = check_count("realizations", realizations)
        rng = generator(seed)
        grid = self.frame.grid(shape)
        remedy = "Draw fewer at a time, with different seeds."
        cells = count * math.prod(grid)
        check_cells(cells, f"{count:,} realisations", remedy, _MOST_CELLS)
        active = None if mask is None else _checked_mask(mask, grid)
        evidence = self._evidence(data, soft, proportions, grid)

        pairs = self.pairs
        tilts = find_tilts(self.stages, pairs, evidence.trend, grid, n_jobs)
        simulation = Simulation(
            self.stages, tilts, pairs.lengths, pairs.fading, evidence, grid
        )
        # Each has its own seed, so it does not matter how they are shared out.
        seeds = rng.integers(2**63, size=count)
        codes = _narrowed(self.facies, signed=active is not None)
        drawn = simulation.run(seeds, codes, n_jobs, show_progress)
        if active is not None:
            np.copyto(drawn, _FILL, where=~active)
            drawn = np.ma.masked_equal(drawn, _FILL, copy=False)
        return drawn.reshape(count, *grid[-len(shape) :])

    def save(self, path: FilePath) -> None:
        """Write the model to a file that `facies.load` reads.

        Parameters
        ----------
        path
            An existing file is replaced only once the new one is whole.
        """
        write_model(path, self.frame, self.pairs, self.settings._asdict(), self.stages)

    @property
    def _labels(self) -> pd.Index:
        return pd.Index(self.facies, name="facies")

    def _check_places(self, count: int, remedy: str) -> None:
        most = _MOST_JOINTS if self.settings.method == "pairs" else _MOST_PLACES
        check_cells(count, "The estimate", remedy, most)

    def _evidence(
        self, data: Data, soft: Any, proportions: Any, grid: Shape | None
    ) -> Evidence:
        frame = self.frame
        usual = self.pairs.proportions
        trend = usual.reshape(1, 1, 1, -1)
        if proportions is not None:
            trend = checked_trend(frame, proportions, usual, grid, "proportions")
        if soft is not None and not is_points(soft):
            trend = with_soft_maps(frame, trend, soft, usual, grid)
        places, states = frame.data(data, grid)
        radius = float(self.settings.radius or np.inf)
        states = states.reshape(-1, 1)
        evidence = Evidence(places, states, trend, self.pairs.moments, radius)
        if is_points(soft):
            return with_soft_points(frame, self.pairs, evidence, soft, grid)
        return evidence

    def _estimate(
        self, cells: Array, evidence: Evidence, n_jobs: int, show_progress: bool
    ) -> Array:
        method, neighbours, _, tol = self.settings
        if method == "pairs":
            return estimate_by_joints(
                self.pairs, evidence, cells, neighbours, tol, show_progress
            )
        estimator = Estimator(self.pairs, evidence, neighbours)
        return estimator.estimate(cells, n_jobs, show_progress)


def _checked_mask(mask: Any, grid: Shape) -> Array:
    """A user's mask, as booleans of the grid's shape. A gap is outside it."""
    remedy = "Give True or 1 in the cells to fill, as a map [y, x] or like the grid."
    values = numbers(mask, "mask", remedy)
    if values.shape not in ((), grid, grid[1:], (1, *grid[1:])):
        raise InputError(
            f"mask has the shape {values.shape}, and the grid {grid}. {remedy}"
        )
    return np.broadcast_to((np.ma.getdata(values) != 0) & ~gaps(values), grid)


def _narrowed(codes: Array, signed: bool) -> Array:
    """In the smallest type that holds them."""
    if codes.dtype == bool and not signed:
        return codes
    for kind in (np.int8, np.uint8, np.int16, np.int32):
        if (codes.astype(kind) == codes).all() and not (signed and kind is np.uint8):
            return codes.astype(kind)
    return codes.astype(np.int64)
