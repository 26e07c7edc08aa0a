"""Sequential simulation. All realisations share one path, so its configurations are fitted once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError, check_cells, check_count
from ..core.runtime import Seed, generator, on_workers, progress
from .drawing import CELLS_AT_ONCE, UNKNOWN, Drawing, Servo
from .grids import Data, Image
from .local import TOLERANCE, LocalModels, distinct
from .path import coarsest_spacing, multiple_grids, roughness, search, spiral

Array = np.ndarray

_TASKS_AT_ONCE = 128  # between steps of the progress bar
_MOST_CELLS = 250_000_000


def simulate(
    image: Any,
    shape: Sequence[int],
    data: Data = None,
    realizations: int = 1,
    seed: Seed = None,
    *,
    proportions: Any = None,
    servo: float = 1.0,
    neighbours: int | None = None,
    radius: int | None = None,
    tol: float = TOLERANCE,
    n_jobs: int = -1,
    show_progress: bool = True,
) -> Array:
    """Realisations with the image's pair statistics, as [realization, *shape], in the image's codes.

    Parameters
    ----------
    image
        Whole facies codes, indexed [y, x] or [z, y, x].
    data
        Hard data, as `{index: facies}`. Every realisation keeps them.
    seed
        One seed gives the same realisations on any number of threads, and on a cluster.
    servo
        How strongly each realisation is steered to the transition probabilities along the axes, and with them to
        the proportions. With 0, these vary as freely as between samples of a larger field, and fit less well.
    proportions, neighbours, radius, tol
        As for `estimate`.
    n_jobs
        Threads, or the workers of `joblib.parallel_config`.

    Examples
    --------
    >>> layers = np.repeat([1, 2, 1, 1, 2], 4)[:, None] * np.ones(20, int)
    >>> simulate(layers, (8, 8), {(2, 3): 2}, realizations=3, seed=0)[:, 2, 3].tolist()
    [2, 2, 2]
    """
    image, count, rng = (
        Image.of(image),
        check_count("realizations", realizations),
        generator(seed),
    )
    if not (isinstance(servo, int | float | np.number) and 0 <= servo <= 100):
        raise InputError(
            f"servo is {servo!r}; give a number from 0 (off) to 100. The default is 1."
        )
    grid, remedy = image.grid(shape), "Draw fewer at a time, with different seeds."
    check_cells(count * math.prod(grid), f"{count:,} realisations", remedy, _MOST_CELLS)
    places, states = image.data(data, grid)
    start = np.full(grid, UNKNOWN, np.uint8)
    start[tuple(places.T)] = states
    drawing = _prepare(
        LocalModels(image, neighbours, radius, proportions, tol),
        start,
        float(servo),
        show_progress,
    )
    return image.facies[
        _draw_all(drawing, rng.integers(2**63, size=count), n_jobs, show_progress)
    ].reshape(-1, *shape)


def _draw_all(
    drawing: Drawing, seeds: Array, n_jobs: int, show_progress: bool
) -> Array:
    """Each realisation has its own seed, so it does not matter how they are shared out."""
    drawn, step = (
        np.empty((len(seeds), drawing.start.size), np.uint8),
        max(1, CELLS_AT_ONCE // drawing.start.size),
    )
    parts = [slice(first, first + step) for first in range(0, len(seeds), step)]
    with progress("Simulating", show_progress, len(seeds), " realisations") as bar:
        for first in range(0, len(parts), _TASKS_AT_ONCE):
            some = parts[first : first + _TASKS_AT_ONCE]
            for part, done in zip(
                some, on_workers(drawing.draw, [seeds[part] for part in some], n_jobs)
            ):
                drawn[part] = done
                bar.update(len(done))
    return drawn


def _prepare(
    local: LocalModels, start: Array, servo: float, show_progress: bool
) -> Drawing:
    known, spacing = start != UNKNOWN, coarsest_spacing(start.shape, local.radius)
    path = np.concatenate(list(multiple_grids(start.shape, spacing)))
    path = path[~known.ravel()[path]]
    configurations, models = _configurations(known, path, local)
    factors = local.fit(configurations, show_progress)
    steps = configurations @ np.array(start.strides)
    return Drawing(
        start,
        path,
        models,
        steps,
        factors,
        Servo.of(local, start.shape, spacing, servo),
    )


def _configurations(
    known: Array, path: Array, local: LocalModels
) -> tuple[Array, Array]:
    """The different configurations along the path, and which of them each cell has."""
    offsets = spiral(known.shape, local.radius, roughness(local.image.states))
    different, models = (
        np.empty((0, local.neighbours), np.int32),
        np.empty(len(path), np.int32),
    )
    for first in range(0, len(path), CELLS_AT_ONCE):
        cells = path[first : first + CELLS_AT_ONCE]
        found = np.zeros((len(cells), local.neighbours), np.int32)
        search(known, cells, offsets, found)
        different, which = distinct(
            np.vstack([different, found])
        )  # earlier ones keep their numbers
        models[first : first + len(cells)] = which[-len(cells) :]
    return offsets[different], models
