"""What a training image shows at the cells of one data configuration (LD 5)."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, check_cells, check_count
from ..knowledge.base import KnowledgeBase
from .grids import Image


def scan(
    image: Any, offsets: Any, order: int = 2, smoothing: float = 0.0
) -> KnowledgeBase:
    """The tables of counts of all pairs of a configuration's cells. Variable `i` is the facies at `offsets[i]`.

    All tables count the same placements, those where the whole configuration fits, so they are consistent.

    Parameters
    ----------
    image
        Whole facies codes, indexed [y, x] or [z, y, x].
    offsets
        In the image's axis order.
    order
        How many cells each table has.
    smoothing
        That many extra placements, spread as the product of the one-way margins.

    Examples
    --------
    >>> scan([[1, 1, 2], [1, 2, 2]], [(0, 0), (0, 1)]).factors[0].values.tolist()
    [[0.25, 0.5], [0.0, 0.25]]
    """
    order, records = check_count("order", order, 1), _patterns(image, offsets)
    return KnowledgeBase.from_data(records, min(order, records.shape[1]), smoothing)


def scan_joint(image: Any, offsets: Any) -> pd.Series:
    """The share of each pattern that occurs, over the same placements as `scan`, commonest first.

    Examples
    --------
    >>> scan_joint([[1, 1, 2], [1, 2, 2]], [(0, 0), (0, 1)]).to_dict()
    {(1, 2): 0.5, (1, 1): 0.25, (2, 2): 0.25}
    """
    records = _patterns(image, offsets)
    counts = records.groupby([records[v] for v in records], observed=True).size()
    return (
        (counts / len(records))
        .sort_values(ascending=False, kind="stable")
        .rename("probability")
    )


def divergence(joint: pd.Series, model: Any) -> float:
    """KL(scanned joint || model) in nats: what the tables that the model was fitted to leave out."""
    if not isinstance(joint, pd.Series) or not hasattr(model, "log_probability"):
        raise InputError(
            f"Expected the Series from scan_joint and a Model, not a {type(joint).__name__} and a "
            f"{type(model).__name__}."
        )
    return float(
        joint
        @ (np.log(joint) - model.log_probability(joint.index.to_frame(index=False)))
    )


def _patterns(image: Any, offsets: Any) -> pd.DataFrame:
    """A row for each placement of the configuration."""
    image = Image.of(image)
    corners = _checked(image, offsets)
    window = (image.states.shape - corners.max(axis=0)).tolist()
    check_cells(
        math.prod(window) * len(corners),
        "The scanned patterns",
        "Crop the image, or use fewer offsets.",
    )
    views = (
        image.states[tuple(map(slice, corner, corner + window))] for corner in corners
    )
    facies = pd.Index(image.facies.tolist())
    return pd.DataFrame(
        {
            v: pd.Categorical.from_codes(view.ravel(), facies)
            for v, view in enumerate(views)
        }
    )


def _checked(image: Image, offsets: Any) -> np.ndarray:
    """The offsets from the corner of their bounding box."""
    vectors = image.vectors(offsets, "offsets")
    if not len(vectors):
        raise InputError(
            "offsets is empty; give at least one, such as [(0, 0), (0, 1)]."
        )
    if (repeated := pd.DataFrame(vectors).duplicated().to_numpy()).any():
        raise InputError(
            f"offsets has {tuple(np.asarray(offsets)[repeated][0].tolist())} twice; give each once."
        )
    corners = vectors - vectors.min(axis=0)
    if ((span := corners.max(axis=0) + 1) > image.states.shape).any():
        raise InputError(
            f"The offsets span {tuple(span.tolist())} cells along z, y and x, but the image has only "
            f"{image.states.shape}. Bring them closer together, or use a larger image."
        )
    return corners
