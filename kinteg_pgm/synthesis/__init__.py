"""Synthetic populations: whole individuals whose tables match a model's."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import check_cells, check_count
from ..core.layout import Layout
from ..core.runtime import Seed, generator, progress
from ..model.model import Model, as_model
from .matching import repair

_MOST_STATES = 500_000_000  # the search holds several copies
_MORE_EXACT_DRAWS, _MORE_SAMPLED_DRAWS = (
    16,
    1,
)  # times `size`, to find members for rare cells
_ESTIMATE_ROWS, _ESTIMATE_STATES = 100_000, 4_000_000
_ROUND_OFF = 1e-11


def population(model: Any, size: int, seed: Seed = None) -> pd.DataFrame:
    """Whole individuals whose tables match the model's as closely as integers allow, and not only on average.

    The tables are those of the model's knowledge base or, without one, those over the variables of its factors.
    The aim for each cell is its expected count, rounded down or up; where the search finds no such population,
    it returns the closest one that it met. No individual has probability zero.

    Parameters
    ----------
    model
        A `Model`, or a discrete pgmpy model.
    size
        The number of individuals.

    Returns
    -------
    One row for each individual, in random order, with a categorical column for each variable.

    Examples
    --------
    >>> import kinteg_pgm as kp
    >>> ages = pd.Series({"young": 0.3, "old": 0.7}).rename_axis("age")
    >>> model = kp.min_relative_entropy(kp.KnowledgeBase([ages]))
    >>> population(model, 1000).age.value_counts().to_dict()
    {'old': 700, 'young': 300}
    """
    model, size, rng = as_model(model), check_count("size", size), generator(seed)
    remedy = "Make it in parts, such as one for each region."
    check_cells(size * len(model.domain.names), "The population", remedy, _MOST_STATES)
    columns, record = model.draw(size, rng)
    columns = np.ascontiguousarray(columns)
    if size > 1:  # one draw is within every bound
        draws = _MORE_EXACT_DRAWS if record is None else _MORE_SAMPLED_DRAWS
        layout, shares = _targets(model, columns, rng)
        more = (model.draw(size, rng)[0] for _ in range(draws))
        with progress("Matching tables", model.show_progress, unit=" moves") as bar:
            columns = repair(
                model.potential,
                layout,
                _counts(shares, size),
                columns,
                more,
                rng,
                bar.update,
            )
    # Draws from chains are in order of time.
    return model.domain.frame(columns.take(rng.permutation(size), axis=1))


def _targets(
    model: Model, columns: np.ndarray, rng: np.random.Generator
) -> tuple[Layout, np.ndarray]:
    """The tables to match, one for each scope, and their probabilities."""
    kb, size = model.kb, columns.shape[1]
    layout = Layout(
        model.domain.cards, sorted(set((kb or model.potential).layout.scopes))
    )
    # A fit is only near its tables, by whole people in a large population. Tables that disagree cannot all be met.
    if (
        kb
        and kb.conflicts(_ROUND_OFF).empty
        and (report := model.report)
        and report.max_error <= report.tol
    ):
        tables = kb.layout.split(kb.probabilities)
        return layout, np.concatenate(
            [tables[kb.layout.place[scope]] for scope in layout.scopes]
        )
    if (marginals := model.exact.marginals(layout.scopes, {})) is not None:
        return layout, np.concatenate(marginals)
    # Tallies of the same rows agree with each other, as tables that are to be met must.
    rows = max(size, min(_ESTIMATE_ROWS, _ESTIMATE_STATES // len(columns)))
    tallies = layout.tally(columns) + (
        layout.tally(model.draw(rows - size, rng)[0]) if rows > size else 0
    )
    return layout, tallies / rows


def _counts(shares: np.ndarray, size: int) -> np.ndarray:
    """Expected counts, in which a whole number stays whole."""
    counts = shares * size
    return np.where(
        np.isclose(counts, counts.round(), rtol=_ROUND_OFF, atol=0),
        counts.round(),
        counts,
    )
