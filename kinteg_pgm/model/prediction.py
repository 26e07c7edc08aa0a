"""Answers for many rows of data at once. Equal rows are asked about only once."""

from functools import partial

import numpy as np
import pandas as pd

from ..core.errors import InfeasibleError, InputError, quoted
from ..core.potential import Evidence
from ..core.runtime import Seed, generator
from ..knowledge.domain import Domain
from .queries import Queryable, ask, labelled_errors

Array = np.ndarray


def log_weights(model: Queryable, df: pd.DataFrame, seed: Seed) -> Array:
    """Each row's unnormalised log-probability, with what it lacks summed out."""
    columns = _encode(model.domain, df)
    complete = (columns < np.array(model.domain.cards)[:, None]).all(axis=0)
    logs = np.empty(len(df))
    logs[complete] = model.potential.log_weight(columns[:, complete])
    patterns, pattern_of_row = _patterns(model.domain, columns[:, ~complete])
    by_pattern = np.array([_log_weight(model, each, seed) for each in patterns])
    logs[~complete] = by_pattern[pattern_of_row]
    return logs


def posteriors(model: Queryable, df: pd.DataFrame, seed: Seed) -> pd.DataFrame:
    """For each row, the distribution of each variable that some row lacks."""
    domain = model.domain
    columns = _encode(domain, df)
    wanted = [
        v
        for v in domain.unobserved({})
        if domain.names[v] not in df or (columns[v] == domain.cards[v]).any()
    ]
    if not wanted:
        raise InputError(
            "The data has every variable, so there is nothing to predict. "
            "Drop the columns to predict."
        )
    patterns, pattern_of_row = _patterns(domain, columns)
    rng = generator(seed)
    shares = np.zeros((len(patterns), sum(domain.cards)))
    for row, observed in zip(shares, patterns):
        _fill_marginals(row, model, wanted, observed, rng)

    offsets = model.potential.layout.offsets
    cells = [offsets[v] + code for v in wanted for code in domain.shown[v]]
    headings = [
        f"{name}_{label}"
        for name in domain.names_of(wanted)
        for label in domain.state_names[name]
    ]
    shares = np.minimum(shares[:, cells], 1)  # round-off can pass 1
    return pd.DataFrame(shares[pattern_of_row], df.index, headings)


def _log_weight(model: Queryable, observed: Evidence, seed: Seed) -> float:
    with labelled_errors(model, observed):
        try:
            value, _ = model.engine.log_partition(observed, seed)
        except InfeasibleError:
            return -np.inf
    return value


def _fill_marginals(
    row: Array,
    model: Queryable,
    wanted: list[int],
    observed: Evidence,
    rng: np.random.Generator,
) -> None:
    """Write the wanted variables' marginals into `row`, a zero for every state."""
    engine = model.engine
    every = engine.exact.single_marginals(observed) if engine.exact else None
    if every is not None:
        row[:] = every
        return
    spans = model.potential.layout.spans
    for v, state in observed.items():
        row[spans[v].start + state] = 1
    scopes = [(v,) for v in wanted if v not in observed]
    tables, _ = ask(model, partial(engine.marginals, scopes, observed, rng), observed)
    for (v,), table in zip(scopes, tables):
        row[spans[v]] = table


def _encode(domain: Domain, df: pd.DataFrame) -> Array:
    """The rows as [variable, row]. A variable without a column is missing."""
    if not isinstance(df, pd.DataFrame):
        raise InputError(f"Expected a DataFrame of labels, not a {type(df).__name__}.")
    absent = [name for name in domain.state_names if name not in df.columns]
    if absent:  # then a column that is no variable may be a misspelling
        unknown = [name for name in df.columns if name not in domain.index]
        if unknown:
            raise InputError(
                f"The data has the columns {quoted(unknown)}, which are no variables, "
                f"and lacks {quoted(absent)}. Rename those columns, or drop them."
            )
    present = [v for v, name in enumerate(domain.names) if name in df.columns]
    return domain.encode(df, present)


def _patterns(domain: Domain, columns: Array) -> tuple[list[dict[int, int]], Array]:
    """The distinct evidence in some rows, and which of it each row has."""
    distinct, pattern_of_row, _ = domain.distinct(columns)
    cards = domain.cards
    patterns = [
        {v: state for v, state in enumerate(row) if state < cards[v]}
        for row in distinct.T.tolist()
    ]
    return patterns, pattern_of_row
