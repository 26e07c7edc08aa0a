"""Answers for many rows of data at once.

Compiled code answers each row exactly. Only a row that lacks too much for that goes
to the model's engine, once for all that equal it.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InfeasibleError, InputError, check_cells, quoted
from ..core.layout import Layout
from ..core.potential import Evidence
from ..core.runtime import Seed, generator
from ..inference.exact import rows as exact
from ..knowledge.columns import as_pandas, column
from ..knowledge.domain import Domain
from ..knowledge.labels import label_index
from .queries import MAX_SAMPLE_CELLS, Queryable, ask, impossible, labelled_errors

Array = np.ndarray

_MOST_SHARES = MAX_SAMPLE_CELLS // 8  # as much memory as the largest sample


def log_weights(model: Queryable, df: Any, seed: Seed) -> Array:
    """Each row's unnormalised log-probability, with what it lacks summed out."""
    rows = _Rows(model, df, seed)
    if not rows.lacking and not model.domain.derived:
        return model.potential.log_weight(rows.columns)
    logs = rows.answers(exact.WEIGHT).logs
    for observed, places in rows.unanswered(logs):
        with labelled_errors(model, observed):
            try:
                logs[places], _ = model.engine.log_partition(observed, rows.rng)
            except InfeasibleError:
                logs[places] = -np.inf
    return logs


def posteriors(model: Queryable, df: Any, seed: Seed) -> pd.DataFrame:
    """For each row, the distribution of each variable that some row lacks."""
    rows = _Rows(model, df, seed)
    domain = model.full_domain
    functions = model.domain.functions
    wanted = rows.wanted()
    if not wanted:
        raise InputError(
            "The data has every variable, so there is nothing to predict. "
            "Drop the columns to predict."
        )
    cells = len(rows.df) * sum(domain.cards[v] for v in wanted)
    check_cells(cells, "The probabilities", "Predict in parts.", _MOST_SHARES)
    logs, _, shares = rows.answers(exact.MARGINALS)
    rows.check_possible(logs == -np.inf)
    singles = Layout(domain.cards, [(v,) for v in rows.lacking])
    left = list(rows.unanswered(logs))
    batch = model.engine.batched_marginals([row for row, _ in left], rows.rng)
    lacked = model.potential.layout.cells_of(singles)
    for (observed, places), found in zip(left, batch[:, lacked]):
        if np.isnan(found[0]):
            found = _marginals(model, singles, observed, rows.rng)
        shares[places] = found

    parts = []
    for v in wanted:
        source = functions.source(v)
        if (source,) in singles.place:
            part = shares[:, singles.spans[singles.place[source,]]]
        else:  # there are no rows
            part = np.empty((0, domain.cards[source]))
        if v != source:
            part = part @ (functions.codes(v)[:, None] == np.arange(domain.cards[v]))
        parts.append(part[:, domain.shown[v]])
    headings = [
        f"{name}_{label}"
        for name in domain.names_of(wanted)
        for label in domain.state_names[name]
    ]
    capped = np.minimum(np.hstack(parts), 1)  # round-off can pass 1
    return pd.DataFrame(capped, rows.df.index, headings, copy=False)


def modes(model: Queryable, df: Any, seed: Seed) -> tuple[pd.DataFrame, bool]:
    """The rows with their most probable completions, and whether all are exact."""
    rows = _Rows(model, df, seed)
    logs, filled, _ = rows.answers(exact.MODE)
    rows.check_possible((logs == -np.inf) & rows.has_gap())
    is_exact = True
    for observed, places in rows.unanswered(logs):
        states, record = _ask(model, model.engine.mode, observed, rows.rng)
        is_exact &= record is None
        lacked = [v for v in rows.lacking if v not in observed]
        filled[places[:, None], lacked] = states[lacked]
    return rows.completed(filled), is_exact


def draws(model: Queryable, df: Any, seed: Seed) -> pd.DataFrame:
    """The rows, each with a draw of what it lacks given what it has."""
    rows = _Rows(model, df, seed)
    logs, filled, _ = rows.answers(exact.DRAW)
    rows.check_possible((logs == -np.inf) & rows.has_gap())
    for observed, places in rows.unanswered(logs):
        drawn, _ = _ask(model, model.engine.draw, observed, rows.rng, len(places))
        filled[places, : len(drawn)] = drawn.T
    return rows.completed(filled)


class _Rows:
    """A user's rows, and their codes. A variable without a column is missing."""

    def __init__(self, model: Queryable, df: Any, seed: Seed) -> None:
        self.df = as_pandas(df)
        self.columns = _encode(model.domain, self.df)
        self.rng = generator(seed)
        self._model = model
        self._domain = model.full_domain
        cards = np.array(self._domain.cards, self.columns.dtype)
        self._missing = self.columns == cards[:, None]
        ordinary = self._missing[: len(model.domain.names)]
        self.lacking: list[int] = np.flatnonzero(ordinary.any(axis=1)).tolist()

    def answers(self, task: int) -> exact.Answers:
        """Those of the compiled code."""
        model = self._model
        # Sorted by a hash, equal rows meet. Others that meet by chance do no harm.
        salts = np.random.default_rng(0).integers(2**32, size=len(self.columns))
        keys = np.einsum("v,vr", salts.astype(np.uint32), self.columns)
        order = keys.argsort(kind="stable")
        engine = model.engine.exact
        found = exact.answers(
            model.potential,
            model.domain.functions,
            np.ascontiguousarray(self.columns.T).take(order, axis=0),
            self.lacking,
            task,
            self.rng,
            engine.memory_limit if engine else 0,
            model.n_jobs,
        )
        back = np.empty_like(order)
        back[order] = np.arange(len(order))
        return exact.Answers(*[each.take(back, axis=0) for each in found])

    def unanswered(self, logs: Array) -> Iterator[tuple[Evidence, Array]]:
        """The distinct evidence of the rows left over, and the places of each."""
        left = np.flatnonzero(np.isnan(logs))
        if len(left):
            _, kinds, counts = Domain.distinct(self.columns[:, left])
            by_kind = left[kinds.argsort(kind="stable")]
            for places in np.split(by_kind, counts.cumsum()[:-1].astype(int)):
                yield self._evidence(places[0]), places

    def has_gap(self) -> Array:
        """For each row, whether it lacks an ordinary variable."""
        return self._missing[self.lacking].any(axis=0)

    def check_possible(self, is_impossible: Array) -> None:
        if is_impossible.any():
            model = self._model
            observed = self._evidence(int(is_impossible.argmax()))
            error = impossible(model.domain, observed, model.kb, model.potential)
            labels = quoted(self.df.index[is_impossible].tolist())
            raise InfeasibleError(f"{error} The impossible rows are {labels}.")

    def wanted(self) -> list[int]:
        """The variables that some row does not give, itself or by their source."""
        names = self._domain.names
        wanted = []
        for v in self._domain.unobserved({}):
            either = [v, self._model.domain.functions.source(v)]
            has_column = any(names[u] in self.df for u in either)
            if not has_column or self._missing[either].all(axis=0).any():
                wanted.append(v)
        return wanted

    def completed(self, filled: Array) -> pd.DataFrame:
        """The user's frame with its gaps filled, and then the variables it lacks."""
        domain = self._domain
        ordinary = filled.T[: len(self._model.domain.names)]
        codes = self._model.domain.functions.appended(ordinary)
        df = self.df
        columns = dict(enumerate(values.array for _, values in df.items()))
        names = list(df.columns)
        for v in domain.unobserved({}):
            name = domain.names[v]
            if name not in df.columns:
                columns[len(names)] = domain.values(v, codes[v])
                names.append(name)
            elif self._missing[v].any():
                own = np.where(self._missing[v], codes[v], self.columns[v])
                like = column(df, name).dtype
                columns[df.columns.get_loc(name)] = domain.values(v, own, like)
        return pd.DataFrame(columns, df.index).set_axis(label_index(names), axis=1)

    def _evidence(self, place: int) -> Evidence:
        known = np.flatnonzero(~self._missing[:, place])
        return dict(zip(known.tolist(), self.columns[known, place].tolist()))


def _ask[Answer](
    model: Queryable,
    method: Callable[..., tuple[Answer, Any]],
    observed: Evidence,
    rng: np.random.Generator,
    *first: Any,
) -> tuple[Answer, Any]:
    return ask(model, lambda: method(*first, observed, rng), observed)


def _marginals(
    model: Queryable, singles: Layout, observed: Evidence, rng: np.random.Generator
) -> Array:
    """Some variables' marginals, laid out as `singles`."""
    scopes = [(v,) for (v,) in singles.scopes if v not in observed]
    tables, _ = _ask(model, model.engine.marginals, observed, rng, scopes)
    found = dict(zip(scopes, tables))
    return np.concatenate(
        [
            np.arange(singles.cards[v]) == observed[v] if v in observed else found[v,]
            for (v,) in singles.scopes
        ]
    )


def _encode(domain: Domain, df: pd.DataFrame) -> Array:
    """The rows as [variable, row]."""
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
