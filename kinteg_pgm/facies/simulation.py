"""Sequential simulation.

All realisations share one path, so its configurations are fitted once.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import InputError, check_cells, check_count, option
from ..core.runtime import Seed, generator, on_workers, progress
from .drawing import CELLS_AT_ONCE, Drawing
from .grids import UNKNOWN, Data, Image, distinct_rows
from .local import TOLERANCE, LocalModels
from .path import coarsest_spacing, multiple_grids, roughness, search, spiral
from .servo import Servo

Array = np.ndarray

_TASKS_AT_ONCE = 128  # between steps of the progress bar; enough to fill many workers
_MOST_CELLS = 250_000_000  # of all realisations: 2 GB as 64-bit codes
_STRONGEST_SERVO = 100  # by then nearly every tilt is at its cap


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
    """Draw realisations with an image's pair statistics.

    Parameters
    ----------
    image
        Whole facies codes, indexed [y, x] or [z, y, x].
    shape
        The (ny, nx) or (nz, ny, nx) of the grid to fill.
    data
        Hard data, as `{index: facies}`. Every realisation keeps them.
    realizations
        How many to draw.
    seed
        An integer or a NumPy generator. One seed gives the same realisations on any
        number of threads, and on a cluster.
    proportions
        The share of each facies, if not the image's: a dict, or a list in the order of
        the sorted codes.
    servo
        How strongly each realisation is steered to the transition probabilities along
        the axes, and with them to the proportions. With 0, these vary as freely as
        between samples of a larger field, and fit less well.
    neighbours
        How many known cells each draw depends on. By default 8, or fewer with more
        than four facies.
    radius
        How far to look for them, in cells. By default half the image's longest side,
        or less for a large image.
    tol
        The largest error of a fitted table's cell.
    n_jobs
        Threads, or the workers of `joblib.parallel_config`; -1 is all cores.
    show_progress
        Whether a long run shows a progress bar.

    Returns
    -------
    numpy.ndarray
        The image's codes, as [realization, *shape].

    Examples
    --------
    >>> layers = np.repeat([1, 2, 1, 1, 2], 4)[:, None] * np.ones(20, int)
    >>> simulate(layers, (8, 8), {(2, 3): 2}, realizations=3, seed=0)[:, 2, 3].tolist()
    [2, 2, 2]
    """
    image = Image.of(image)
    count = check_count("realizations", realizations)
    rng = generator(seed)
    strength = _checked_servo(servo)
    grid = image.grid(shape)
    remedy = "Draw fewer at a time, with different seeds."
    check_cells(count * math.prod(grid), f"{count:,} realisations", remedy, _MOST_CELLS)

    places, states = image.data(data, grid)
    start = np.full(grid, UNKNOWN, np.uint8)
    start[tuple(places.T)] = states
    local = LocalModels(image, neighbours, radius, proportions, tol)
    drawing = _prepare(local, start, strength, show_progress)

    # Each realisation has its own seed, so it does not matter how they are shared out.
    seeds = rng.integers(2**63, size=count)
    drawn = _draw_all(drawing, seeds, n_jobs, show_progress)
    return image.facies[drawn].reshape(-1, *shape)


def _checked_servo(servo: Any) -> float:
    is_number = isinstance(servo, int | float | np.number)
    if not (is_number and 0 <= servo <= _STRONGEST_SERVO):
        raise InputError(
            f"{option('servo')} is {servo!r}; "
            f"give a number from 0 (off) to {_STRONGEST_SERVO}. The default is 1."
        )
    return float(servo)


def _prepare(
    local: LocalModels, start: Array, strength: float, show_progress: bool
) -> Drawing:
    """Lay the path through the unknown cells of `start`, and fit its configurations."""
    known = start != UNKNOWN
    spacing = coarsest_spacing(start.shape, local.radius)
    path = np.concatenate(list(multiple_grids(start.shape, spacing)))
    path = path[~known.ravel()[path]]
    offsets, configuration_of_cell = _find_configurations(known, path, local)
    factors = local.fit(offsets, show_progress)
    steps = offsets @ np.array(start.strides)  # a cell is one byte
    servo = Servo.of(local, start.shape, spacing, strength)
    return Drawing(start, path, configuration_of_cell, steps, factors, servo)


def _find_configurations(
    known: Array, path: Array, local: LocalModels
) -> tuple[Array, Array]:
    """The different configurations along the path, and which of them each cell has."""
    offsets = spiral(known.shape, local.radius, roughness(local.image.states))
    different = np.empty((0, local.neighbours), np.int32)  # as places in `offsets`
    configuration_of_cell = np.empty(len(path), np.int32)
    for first in range(0, len(path), CELLS_AT_ONCE):
        part = slice(first, first + CELLS_AT_ONCE)
        cells = path[part]
        found = np.zeros((len(cells), local.neighbours), np.int32)
        search(known, cells, offsets, found)
        # The earlier ones come first, and so keep their numbers.
        different, which = distinct_rows(np.vstack([different, found]))
        configuration_of_cell[part] = which[-len(cells) :]
    return offsets[different], configuration_of_cell


def _draw_all(
    drawing: Drawing, seeds: Array, n_jobs: int, show_progress: bool
) -> Array:
    """As [realisation, flat cell]. Small realisations share a task."""
    cells = drawing.start.size
    drawn = np.empty((len(seeds), cells), np.uint8)
    per_task = max(1, CELLS_AT_ONCE // cells)
    tasks = [slice(i, i + per_task) for i in range(0, len(seeds), per_task)]
    with progress("Simulating", show_progress, len(seeds), " realisations") as bar:
        for first in range(0, len(tasks), _TASKS_AT_ONCE):
            batch = tasks[first : first + _TASKS_AT_ONCE]
            results = on_workers(drawing.draw, [seeds[task] for task in batch], n_jobs)
            for task, grids in zip(batch, results):
                drawn[task] = grids
                bar.update(len(grids))
    return drawn
