"""A facies model as a file."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ..io.files import FilePath
from ..io.saved.arrays import Arrays, Json, require
from ..io.saved.container import Container
from .grids import MOST_FACIES, Frame
from .mesh.stages import FIRST, WIDEST_TEMPLATE, Stage, term_count
from .pairs.tables import Pairs

CONTAINER = Container(
    "kinteg_pgm facies model",
    version=1,
    description="facies.json",
    origin="A facies model comes from its save, or from `kinteg facies fit`.",
    compressed=True,  # most triples never occur
)


def write_model(
    path: FilePath, frame: Frame, pairs: Pairs, settings: Json, stages: Sequence[Stage]
) -> None:
    description = {
        "facies": frame.facies.tolist(),
        "shape": frame.shape,
        "reach": pairs.reach.tolist(),
        "settings": settings,
        "stages": [
            {
                "spacing": stage.spacing.tolist(),
                "axis": stage.axis,
                "offsets": stage.offsets.tolist(),
                "triples": stage.has_triples,
                "gain": stage.gain,
            }
            for stage in stages
        ],
    }
    arrays = {
        "proportions": pairs.proportions,
        "lengths": pairs.lengths,
        "tables": pairs.tables,
    }
    arrays |= {f"weights_{i}": stage.weights for i, stage in enumerate(stages)}
    CONTAINER.write(path, description, arrays)


def read_model[Settings](
    path: FilePath, check_settings: Callable[[Json], Settings]
) -> tuple[Frame, Pairs, Settings, list[Stage]]:
    """Kernels do not check indices, so all that they will read is checked here."""

    def build(description: Json, arrays: Arrays) -> Any:
        facies = np.array(description["facies"])
        require(facies.dtype.kind in "bi" and 0 < facies.size <= MOST_FACIES, "facies")
        require(np.array_equal(facies, np.unique(facies)), "facies")
        shape = _vector(description["shape"], least=1)
        reach = _vector(description["reach"], least=0)
        pairs = _pairs(shape, reach, len(facies), arrays)
        stages = [
            _stage(facts, len(facies), arrays, f"weights_{i}")
            for i, facts in enumerate(description["stages"])
        ]
        _check_halvings(stages)
        settings = check_settings(description["settings"])
        return Frame(facies, tuple(shape.tolist())), pairs, settings, stages

    return CONTAINER.read(path, build)


def _pairs(shape: np.ndarray, reach: np.ndarray, facies: int, arrays: Arrays) -> Pairs:
    proportions = arrays.read("proportions", facies)
    lengths = arrays.read("lengths", 3)
    tables = arrays.read("tables").reshape(*2 * reach + 1, facies, facies)
    require(proportions.min() > 0 and lengths.min() >= 1, "statistics")
    require(np.isfinite(tables).all() and np.isfinite(lengths).all(), "statistics")
    return Pairs(proportions, lengths, lengths < shape, tables.astype(np.float32))


def _stage(facts: Json, facies: int, arrays: Arrays, name: str) -> Stage:
    offsets = np.array(facts["offsets"], np.int64).reshape(-1, 3)
    terms = term_count(len(offsets), facies, facts["triples"])
    weights = arrays.read(name).astype(np.float32).reshape(facies + 1, terms, facies)
    require(np.abs(offsets).max(initial=0) <= WIDEST_TEMPLATE, "template")
    require(np.isfinite(weights).all(), "weights")
    spacing = _vector(facts["spacing"], least=1)
    return Stage(spacing, int(facts["axis"]), offsets, weights, float(facts["gain"]))


def _check_halvings(stages: list[Stage]) -> None:
    require(stages[0].axis == FIRST and stages[-1].spacing.max() == 1, "list of stages")
    for coarser, stage in pairwise(stages):
        ratio = 1 + (np.arange(3) == stage.axis)
        require(ratio.max() == 2, "list of stages")
        require((coarser.spacing == stage.spacing * ratio).all(), "list of stages")


def _vector(given: Any, least: int) -> np.ndarray:
    vector = np.array(given, np.int64)
    require(vector.shape == (3,) and vector.min() >= least, "shape")
    return vector
