"""Answers for many rows of data at once. Equal rows are asked about only once."""

from functools import partial

import numpy as np
import pandas as pd

from ..core.errors import InfeasibleError, InputError, quoted
from ..core.layout import Layout
from ..core.potential import Evidence
from ..core.runtime import Seed, generator
from ..knowledge.domain import Domain
from .queries import Queryable, ask, labelled_errors

Array = np.ndarray


def log_weights(model: Queryable, df: pd.DataFrame, seed: Seed) -> Array:
    """Each row's unnormalised log-probability, with what it lacks summed out."""
    domain = model.full_domain
    functions = model.domain.functions
    columns = _encode(model.domain, df)
    known = columns < np.array(domain.cards)[:, None]
    complete = known[: functions.ordinary].all(axis=0)
    logs = np.empty(len(df))
    logs[complete] = model.potential.log_weight(columns[:, complete])
    for v, (source, codes, _) in functions.functions.items():
        rows = np.flatnonzero(complete & known[v])
        logs[rows[codes[columns[source, rows]] != columns[v, rows]]] = -np.inf
    patterns, pattern_of_row = _patterns(domain, columns[:, ~complete])
    by_pattern = np.array([_log_weight(model, each, seed) for each in patterns])
    logs[~complete] = by_pattern[pattern_of_row]
    return logs


def posteriors(model: Queryable, df: pd.DataFrame, seed: Seed) -> pd.DataFrame:
    """For each row, the distribution of each variable that some row lacks."""
    domain = model.full_domain
    columns = _encode(model.domain, df)
    wanted = _lacking(model.domain, df, columns)
    if not wanted:
        raise InputError(
            "The data has every variable, so there is nothing to predict. "
            "Drop the columns to predict."
        )
    singles = model.domain.functions.singles()
    cells = np.concatenate([singles.offsets[v] + domain.shown[v] for v in wanted])
    patterns, pattern_of_row = _patterns(domain, columns)
    rng = generator(seed)
    shares = np.empty((len(patterns), len(cells)))
    for row, observed in zip(shares, patterns):
        row[:] = _marginals(model, singles, wanted, observed, rng)[cells]

    headings = [
        f"{name}_{label}"
        for name in domain.names_of(wanted)
        for label in domain.state_names[name]
    ]
    shares = np.minimum(shares, 1)  # round-off can pass 1
    return pd.DataFrame(shares[pattern_of_row], df.index, headings)


def _lacking(domain: Domain, df: pd.DataFrame, columns: Array) -> list[int]:
    """The variables that some row does not give, by themselves or by their source."""
    full = domain.with_derived
    lacking = []
    for v in full.unobserved({}):
        either = {v, domain.functions.source(v)}
        missing = np.all([columns[u] == full.cards[u] for u in either], axis=0)
        if missing.any() or not any(full.names[u] in df for u in either):
            lacking.append(v)
    return lacking


def _log_weight(model: Queryable, observed: Evidence, seed: Seed) -> float:
    with labelled_errors(model, observed):
        try:
            value, _ = model.engine.log_partition(observed, seed)
        except InfeasibleError:
            return -np.inf
    return value


def _marginals(
    model: Queryable,
    singles: Layout,
    wanted: list[int],
    observed: Evidence,
    rng: np.random.Generator,
) -> Array:
    """The wanted variables' marginals, laid out as `singles`."""
    engine = model.engine
    if engine.exact and not model.domain.derived:
        every = engine.exact.single_marginals(observed)
        if every is not None:
            return every
    flat = np.zeros(singles.size)
    for v, state in observed.items():
        flat[singles.offsets[v] + state] = 1
    scopes = [(v,) for v in wanted if v not in observed]
    tables, _ = ask(model, partial(engine.marginals, scopes, observed, rng), observed)
    for (v,), table in zip(scopes, tables):
        flat[singles.spans[v]] = table
    return flat


def _encode(domain: Domain, df: pd.DataFrame) -> Array:
    """The rows as [variable, row]. A variable without a column is missing."""
    if not isinstance(df, pd.DataFrame):
        raise InputError(f"Expected a DataFrame of labels, not a {type(df).__name__}.")
    full = domain.with_derived
    absent = [name for name in domain.state_names if name not in df.columns]
    if absent:  # then a column that is no variable may be a misspelling
        unknown = [name for name in df.columns if name not in full.index]
        if unknown:
            raise InputError(
                f"The data has the columns {quoted(unknown)}, which are no variables, "
                f"and lacks {quoted(absent)}. Rename those columns, or drop them."
            )
    present = [v for v, name in enumerate(full.names) if name in df.columns]
    return full.encode(df, present)


def _patterns(domain: Domain, columns: Array) -> tuple[list[dict[int, int]], Array]:
    """The distinct evidence in some rows, and which of it each row has."""
    distinct, pattern_of_row, _ = domain.distinct(columns)
    cards = domain.cards
    patterns = [
        {v: state for v, state in enumerate(row) if state < cards[v]}
        for row in distinct.T.tolist()
    ]
    return patterns, pattern_of_row
