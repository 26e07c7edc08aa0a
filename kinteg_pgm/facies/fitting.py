"""The ways to a model: from an image, from logs, from mean lengths, or from a file."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from ..core.errors import InputError, check_cells, option, quoted, within_memory
from ..core.runtime import on_threads
from ..io.files import FilePath
from .conditioning.trend import checked_trend
from .grids import MOST_FACIES, Data, Frame, Image, data_codes, numbers, whole_numbers
from .mesh.stages import Stage, lay_out, term_count
from .mesh.tilts import calibrated
from .mesh.weights import from_pairs, from_triples
from .model import FaciesModel, Settings
from .pairs import markov
from .pairs.joint import TOLERANCE, LocalJoints
from .pairs.tables import Pairs
from .saving import read_model

Array = np.ndarray

_MOST_NEIGHBOURS = 40  # for triples; more gave no better patterns
_FEWEST_NEIGHBOURS = 8  # for triples: the ring around a cell
_CELLS_PER_TERM = 12  # of the image, for each pair of neighbours' facies
_MOST_WEIGHTS = 4 * 10**6  # of a stage by default: 16 MB
_JOINT_NEIGHBOURS = 12  # for pairs: the ring, and the next cells along the axes
_JOINT_PASS = 2e-3  # seconds by the planner's prices; a model needs some ten joints
# The coarsest spacing, in correlation lengths. Triples keep bodies joined only on a
# lattice that resolves them. Pairs have few neighbours, and need it to see far.
_TRIPLES_SPACING = 1
_PAIRS_SPACING = 2


@within_memory
def fit(
    image: Any,
    *,
    method: str = "auto",
    neighbours: int | None = None,
    radius: int | None = None,
    tol: float = TOLERANCE,
    n_jobs: int = -1,
) -> FaciesModel:
    """Learn a model from a training image.

    Parameters
    ----------
    image
        Whole facies codes, indexed [y, x] or [z, y, x]. Cells that are masked, NaN,
        or -99 or lower are gaps.
    method
        What realisations are drawn from: "triples", or Li and Deutsch's "pairs",
        which then also makes the estimates. "auto" takes triples unless the image is
        too small for its number of facies.
    neighbours
        How many cells a draw or an estimate depends on. By default, as many as the
        image supports and as are quick.
    radius
        How many cells away a datum may be heard. By default, as far as the image shows
        any correlation.
    tol
        The largest error of a cell in a table of pairs, where their joint is fitted.
    n_jobs
        Threads; -1 is all cores.

    Returns
    -------
    FaciesModel
        It can estimate, simulate and be saved.

    Examples
    --------
    >>> layers = np.repeat([1, 2, 1, 1, 2], 4)[:, None] * np.ones(20, int)
    >>> fit(layers).simulate((8, 8), {(2, 3): 2}, 3, seed=0)[:, 2, 3].tolist()
    [2, 2, 2]
    """
    settings = Settings(method, neighbours, radius, tol).checked()
    checked = Image.of(image)
    pairs = Pairs.of(checked)
    stages = partial(_stages_of_image, checked, pairs, settings, n_jobs)
    return FaciesModel(Frame(checked.facies, checked.shape), pairs, settings, stages)


def from_lengths(
    proportions: Mapping[int, float],
    lengths: Mapping[int, Any],
    embedded: Any = None,
    *,
    spacing: Any = 1.0,
) -> FaciesModel:
    """Make a model from proportions and mean lengths, as T-PROGS does.

    Parameters
    ----------
    proportions
        `{facies: share}`.
    lengths
        `{facies: mean length of its bodies}`, each as (y, x) or (z, y, x). Leave out
        one facies, the background, to let it fill the space between the others.
    embedded
        `{from: {to: probability}}`, or a DataFrame: which facies follows when a body
        ends, towards higher indices on the first axis. By default, chance decides.
    spacing
        The size of a cell in the unit of `lengths`: one number, or one for each axis.

    Returns
    -------
    FaciesModel
        It simulates from pairs.

    Examples
    --------
    >>> model = from_lengths({0: 0.7, 1: 0.3}, {1: (4, 20)})
    >>> model.transitions((0, 1)).round(2).to_numpy().tolist()
    [[0.98, 0.02], [0.05, 0.95]]
    """
    if not hasattr(proportions, "keys") or not isinstance(lengths, Mapping):
        raise InputError(
            "Give proportions and lengths as dicts, such as {0: 0.7, 1: 0.3} and "
            "{1: (4, 20)}."
        )
    remedy = "Give whole facies codes."
    facies = np.sort(whole_numbers(list(proportions.keys()), "proportions", remedy))
    cells = _lengths_in_cells(lengths, spacing, facies.tolist())
    frame = _endless_frame(facies, axes=cells.shape[1])
    shares = _checked_shares(frame, proportions)

    orders: list[Array | None] = [None] * cells.shape[1]
    if embedded is not None:
        orders[0] = markov.embedded_matrix(embedded, facies.tolist())
    rates = [
        markov.rates_from_lengths(shares, along_axis, order, facies.tolist())
        for along_axis, order in zip(cells.T, orders)
    ]
    return _chain_model(frame, shares, rates)


def from_logs(data: Data, elongation: Any = None) -> FaciesModel:
    """Make a model from the transitions in well logs.

    Parameters
    ----------
    data
        `{index: facies}`, as from `hard_data`. Wells run along the first axis: z, or
        y in a section.
    elongation
        The length of the bodies over their thickness, both in cells: one number, or
        one for y and one for x. By default it is estimated from the agreement between
        wells, as the same in every direction.

    Returns
    -------
    FaciesModel
        It simulates from pairs.
    """
    if not isinstance(data, Mapping) or not data:
        raise InputError("Give data as {index: facies}, such as hard_data returns.")
    axes = 2 if np.size(next(iter(data))) == 2 else 3
    frame = _endless_frame(np.unique(data_codes(data)[0]), axes)
    places, states = frame.data(data)
    shares = np.bincount(states) / len(states)
    vertical = markov.rates_from_logs(places, states, shares, 3 - axes)
    lateral = markov.lateral_rates(shares, vertical)
    if elongation is None:
        elongation = markov.likeliest_ratio(places, states, shares, lateral, 3 - axes)
    ratios = _positive(elongation, axes - 1, option("elongation"))
    return _chain_model(frame, shares, [vertical, *(lateral / r for r in ratios)])


def load(path: FilePath) -> FaciesModel:
    """Read a model that `FaciesModel.save` wrote. Nothing in the file is run.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    FaciesModel
        A seed gives the same realisations as before saving.
    """
    frame, pairs, settings, stages = read_model(path, lambda s: Settings(**s).checked())
    return FaciesModel(frame, pairs, settings, partial(list, stages))


def _stages_of_image(
    image: Image, pairs: Pairs, settings: Settings, n_jobs: int
) -> list[Stage]:
    supported = _supported_neighbours(image)
    too_few = settings.method == "auto" and supported < _FEWEST_NEIGHBOURS
    if settings.method == "pairs" or too_few:
        return _stages_of_pairs(image, pairs, settings, n_jobs)
    count = settings.neighbours or max(supported, _FEWEST_NEIGHBOURS)
    remedy = f"Lower {option('neighbours')}, or pass {option('method', 'pairs')}."
    check_cells(_weight_count(count, len(image.facies)), "The triple tables", remedy)
    stages = lay_out(pairs.lengths, image.shape, count, _TRIPLES_SPACING)
    fitted = on_threads(partial(from_triples, image), stages, n_jobs)
    return calibrated(fitted, pairs, n_jobs)


def _stages_of_pairs(
    frame: Frame, pairs: Pairs, settings: Settings, n_jobs: int
) -> list[Stage]:
    joints = LocalJoints(pairs, pairs.proportions, settings.tol)
    count = joints.neighbours(settings.neighbours, _JOINT_NEIGHBOURS, _JOINT_PASS)
    stages = lay_out(pairs.lengths, frame.shape, count, _PAIRS_SPACING)
    fitted = [from_pairs(joints, pairs.proportions, stage) for stage in stages]
    return calibrated(fitted, pairs, n_jobs)


def _supported_neighbours(image: Image) -> int:
    """For how many neighbours the image can fill the tables of triples."""
    facies = len(image.facies)
    pairs = np.count_nonzero(image.known) / _CELLS_PER_TERM
    count = min(int(math.sqrt(2 * pairs) / facies), _MOST_NEIGHBOURS)
    while count and _weight_count(count, facies) > _MOST_WEIGHTS:
        count -= 1
    return count


def _weight_count(neighbours: int, facies: int) -> int:
    return (facies + 1) * term_count(neighbours, facies, triples=True) * facies


def _chain_model(frame: Frame, shares: Array, rates: list[Array]) -> FaciesModel:
    all_axes = np.pad(rates, [(3 - len(rates), 0), (0, 0), (0, 0)])
    pairs = markov.chain_pairs(shares, all_axes, frame.shape)
    # These are fitted at their first use, where the caller may allow only one thread.
    stages = partial(_stages_of_pairs, frame, pairs, Settings(), n_jobs=1)
    return FaciesModel(frame, pairs, Settings(), stages)


def _endless_frame(facies: Array, axes: int) -> Frame:
    if not 2 <= len(facies) <= MOST_FACIES:
        raise InputError(
            f"The facies are {quoted(facies.tolist())}; give from 2 to {MOST_FACIES}."
        )
    return Frame(facies, (1,) * (3 - axes) + (markov.ENDLESS,) * axes)


def _checked_shares(frame: Frame, proportions: Any) -> Array:
    nothing = np.zeros(len(frame.facies))
    shares = checked_trend(frame, proportions, nothing, (1, 1, 1), "proportions")
    if not shares.all():
        raise InputError("proportions has a share of 0. Leave that facies out.")
    return shares.ravel()


def _lengths_in_cells(
    lengths: Mapping[int, Any], spacing: Any, facies: list[int]
) -> Array:
    """As [facies, axis], with NaN for the background."""
    if not lengths or set(lengths) - set(facies) or len(lengths) < len(facies) - 1:
        raise InputError(
            f"lengths has the facies {quoted(lengths)}, and proportions has "
            f"{quoted(facies)}. Give a length for each, or for all but one."
        )
    sizes = {np.size(length) for length in lengths.values()}
    if sizes not in ({2}, {3}):
        raise InputError(
            f"lengths is {lengths!r:.80}; give (y, x) or (z, y, x) for every facies."
        )
    (axes,) = sizes
    cells = np.full((len(facies), axes), np.nan)
    for code, length in lengths.items():
        cells[facies.index(code)] = _positive(length, axes, f"The length of {code}")
    return cells / _positive(spacing, axes, "spacing")


def _positive(given: Any, count: int, name: str) -> Array:
    """One number for each of so many axes."""
    remedy = f"Give one number above 0, or {count} of them."
    values = np.asarray(numbers(given, name, remedy), float)
    if (
        values.shape not in ((), (count,))
        or not (np.isfinite(values) & (values > 0)).all()
    ):
        raise InputError(f"{name} is {given!r}. {remedy}")
    return np.broadcast_to(values, count)
