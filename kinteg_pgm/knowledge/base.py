"""The knowledge base: joint tables about one population, with their weights."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.errors import InfeasibleError, InputError, TooLargeError, quoted
from ..core.layout import Layout, Scope
from ..core.runtime import building
from ..inference import exact
from .conflicts import find_conflicts
from .display import Displayed, counted
from .domain import Domain, Label, Labelled, label_index
from .networks import network_tables, product_of
from .sources import as_tables, common_domain, default_names
from .tally import tally

if TYPE_CHECKING:
    import networkx as nx
    from pgmpy.factors.discrete import DiscreteFactor

MAX_EDGES = 20_000_000
Weights = Sequence[float] | Mapping[Label, float] | np.ndarray | None


class KnowledgeBase(Labelled, Displayed):
    """Joint tables over small sets of labelled variables, matched by name and label.

    Parameters
    ----------
    tables
        A list, or a dict by name, of `DiscreteFactor`, Series with a named index, or crosstab DataFrame.
        Each holds counts or probabilities, and is normalised by its own total.
    weights
        How much each table counts where tables conflict: a list, or a dict by name. By default its total.
    state_names
        All states of a variable, where tables list different ones. An absent state counts zero.

    Examples
    --------
    >>> import pandas as pd
    >>> ages = pd.Series({"young": 30, "old": 70}).rename_axis("age")
    >>> KnowledgeBase({"census": ages}).state_names
    {'age': ['young', 'old']}
    """

    declared: Mapping[Label, Sequence[Label]] | None = None
    smoothing: float | None = None
    """None unless `from_data` tallied the tables."""
    # In the order given:
    names: list[Label]
    axes: list[tuple[int, ...]]
    totals: np.ndarray
    whole: np.ndarray
    """Whether a table holds whole counts, which may have been rounded."""
    weights: np.ndarray
    weighted: bool
    """Whether the user chose the weights."""
    # For the engines, in an order that does not depend on the order given:
    layout: Layout
    probabilities: np.ndarray
    order: np.ndarray
    """`order[j]` is the place, as given, of table `j` of the layout."""

    @building()
    def __init__(
        self,
        tables: Any,
        weights: Weights = None,
        state_names: Mapping[Label, Sequence[Label]] | None = None,
    ) -> None:
        tables = as_tables(tables, joint=True)
        if not tables:
            raise InputError("A knowledge base needs at least one table.")
        domain = common_domain(tables, state_names)
        values = [domain.align(t.variables, t.states, t.values)[1] for t in tables]
        axes = [
            tuple([domain.index[name] for name in table.variables]) for table in tables
        ]
        self._assemble(domain, [table.name for table in tables], axes, values, weights)
        self.declared = {name: domain.state_names[name] for name in state_names or ()}

    @classmethod
    def from_arrays(
        cls,
        domain: Domain,
        names: Sequence[Label],
        axes: Sequence[tuple[int, ...]],
        values: Sequence[np.ndarray],
        weights: Weights = None,
    ) -> "KnowledgeBase":
        """For the library's own use: joint tables that are already checked and in the engines' order."""
        kb = cls.__new__(cls)
        kb._assemble(domain, names, axes, values, weights)
        return kb

    @classmethod
    def from_data(
        cls,
        df: Any,
        scopes: int | Iterable[Sequence[Label]] = 2,
        smoothing: float = 0.0,
        weights: Weights = None,
    ) -> "KnowledgeBase":
        """Tally tables from records.

        Parameters
        ----------
        df
            A pandas or Dask DataFrame. A row with missing values counts in the tables that it can.
        scopes
            An order, for all sets of that many columns, or a list of tuples of columns.
        smoothing
            That many extra records, spread as the product of the one-way margins.
        """
        domain, variables, counts = tally(df, scopes, smoothing)
        axes = [tuple([domain.index[name] for name in scope]) for scope in variables]
        kb = cls.from_arrays(domain, default_names(variables), axes, counts, weights)
        kb.smoothing = float(smoothing)
        return kb

    @classmethod
    @building()
    def from_pgmpy(cls, network: Any) -> "KnowledgeBase":
        """The joint table of each node of a Bayesian network with its parents, or of each factor's variables."""
        tables = network_tables(network)
        domain, potential = product_of(tables)
        if not (plan := exact.plan(potential.layout)):
            raise TooLargeError(
                "The network is too wide for exact inference. Sample it, and use from_data."
            )
        if (done := exact.run(plan, potential.values)).log_partition == -np.inf:
            raise InfeasibleError(
                "The network's zeros leave no possible state. Correct its factors."
            )
        marginals, layout = done.marginals(), potential.layout
        axes = [
            tuple([domain.index[name] for name in table.variables]) for table in tables
        ]
        values = [
            layout.table(marginals, layout.place[tuple(sorted(variables))])
            for variables in axes
        ]
        return cls.from_arrays(domain, [table.name for table in tables], axes, values)

    def within(self, domain: Domain) -> "KnowledgeBase":
        """For the library's own use: the same tables, numbered in a domain with further variables."""
        kb, moved = copy.copy(self), [domain.index[name] for name in self.domain.names]
        kb.domain, kb.axes = (
            domain,
            [tuple([moved[v] for v in axes]) for axes in self.axes],
        )
        kb.layout = Layout(
            domain.cards,
            [tuple([moved[v] for v in scope]) for scope in self.layout.scopes],
        )
        return kb

    def __len__(self) -> int:
        return len(self.names)

    @property
    def factors(self) -> "list[DiscreteFactor]":
        """The normalised tables, in the order given."""
        return [
            self.domain.factor(axes, self.table(i)) for i, axes in enumerate(self.axes)
        ]

    @cached_property
    def slots(self) -> np.ndarray:
        """`slots[i]` is the place in the layout of table `i` as given."""
        return np.argsort(self.order)

    @property
    def scopes(self) -> list[Scope]:
        """Each table's variables as sorted integers, in the order given."""
        return [self.layout.scopes[j] for j in self.slots]

    def table(self, i: int) -> np.ndarray:
        """The probabilities of table `i` as given, with axes and states in the engines' order."""
        return self.layout.table(self.probabilities, self.slots[i])

    def describe(self, slots: Iterable[int]) -> str:
        """Some tables of the layout, for a message."""
        names = [self.names[i] for i in sorted(self.order[list(slots)])]
        return f"table{'s' * (len(names) > 1)} {quoted(names)}"

    def conflicts(self, tol: float = 1e-9) -> pd.DataFrame:
        """The tables whose margins on shared variables differ by more than `tol`, worst first.

        Each table is listed with the one furthest from it on each set of variables that it shares. Tables can
        agree in pairs and still have no joint distribution; a fitted model's report shows that.
        """
        return find_conflicts(
            self.domain,
            self.layout,
            self.probabilities,
            [self.names[i] for i in self.order],
            tol,
        )

    def overlap_graph(self) -> "nx.Graph":
        """A graph on the tables' places, with an edge where two tables share a variable."""
        import networkx as nx

        sharing = [self.order[tables].tolist() for tables in self.layout.tables_of]
        _check_edges(
            min(sum(len(tables) ** 2 for tables in sharing), len(self) ** 2) // 2
        )
        graph = nx.Graph()
        graph.add_nodes_from((i, {"name": name}) for i, name in enumerate(self.names))
        for tables in sharing:
            graph.add_edges_from(combinations(tables, 2))
        return graph

    def disjointness_graph(self) -> "nx.Graph":
        """A graph on the tables' places, with an edge where two tables share no variable (JB 4.3)."""
        import networkx as nx

        _check_edges(len(self) * (len(self) - 1) // 2)
        overlaps = self.overlap_graph()
        graph = nx.complement(overlaps)
        graph.add_nodes_from(overlaps.nodes(data=True))
        return graph

    def _headline(self) -> str:
        return f"KnowledgeBase of {counted(len(self), 'table')} over {counted(len(self.variables), 'variable')}"

    def _details(self) -> pd.DataFrame:
        return self.overview()

    def overview(self) -> pd.DataFrame:
        """Each table's variables, size, total and weight."""
        variables = [
            ", ".join(str(self.domain.names[v]) for v in axes) for axes in self.axes
        ]
        cells = self.layout.sizes[self.slots]
        zeros = self.layout.per_table((self.probabilities == 0).astype(int))[self.slots]
        columns = {
            "variables": variables,
            "cells": cells,
            "zeros": zeros,
            "total": self.totals,
            "weight": self.weights,
        }
        return pd.DataFrame(columns, label_index(self.names).rename("table"))

    def _assemble(
        self,
        domain: Domain,
        names: Sequence[Label],
        axes: Sequence[tuple[int, ...]],
        values: Sequence[np.ndarray],
        weights: Weights,
    ) -> None:
        given = Layout(domain.cards, [tuple(sorted(variables)) for variables in axes])
        flat = np.concatenate([table.ravel() for table in values], dtype=np.float64)
        self.domain, self.names, self.axes = domain, list(names), list(axes)
        with np.errstate(over="ignore"):
            self.totals = given.per_table(flat)
        if self.totals.max() == np.inf:
            raise InputError(
                f"The total of table {self.names[self.totals.argmax()]!r} overflows; scale the table down."
            )
        self.whole = given.per_table(flat == flat.round(), np.logical_and) & (
            self.totals > 1
        )
        self.weighted = weights is not None
        self.weights = (
            self._default_weights() if weights is None else self._checked(weights)
        )
        tables = given.split(flat / given.per_cell(self.totals))
        keys = [
            (-w, s, t.tobytes())
            for w, s, t in zip(self.weights.tolist(), given.scopes, tables)
        ]
        self.order = np.array(sorted(range(len(keys)), key=keys.__getitem__))
        self.layout = Layout(domain.cards, [given.scopes[i] for i in self.order])
        self.probabilities = np.concatenate([tables[i] for i in self.order])
        self.probabilities.flags.writeable = False

    def _default_weights(self) -> np.ndarray:
        shares = self.totals < 1.05  # probabilities, as rounded for print
        if shares.all():
            return np.ones(len(self))
        if shares.any():
            raise InputError(
                f"Table {self.names[shares.argmax()]!r} holds probabilities and table {self.names[shares.argmin()]!r} "
                "holds counts, so it is unclear how much each should count. Pass weights, such as each table's "
                "sample size."
            )
        return self.totals.copy()

    def _checked(self, weights: Any) -> np.ndarray:
        if isinstance(weights, pd.Series) and not isinstance(
            weights.index, pd.RangeIndex
        ):
            weights = weights.to_dict()
        if isinstance(weights, Mapping):
            if odd := set(weights) ^ set(self.names):
                raise InputError(
                    f"weights must name each table once ({quoted(self.names)}), "
                    f"but differs in {quoted(sorted(odd, key=str))}."
                )
            weights = [weights[name] for name in self.names]
        try:
            checked = np.array(weights, dtype=np.float64)
        except (TypeError, ValueError):
            raise InputError(
                f"weights is {weights!r}; give one number for each table."
            ) from None
        if checked.shape != (len(self),):
            raise InputError(
                f"There are {checked.size} weights for {len(self)} tables; give one for each."
            )
        if not (good := np.isfinite(checked) & (checked > 0)).all():
            i = good.argmin()
            raise InputError(
                f"Table {self.names[i]!r} has the weight {checked[i]}; give a finite one above 0."
            )
        return checked


def check_knowledge_base(kb: Any) -> None:
    if not isinstance(kb, KnowledgeBase):
        raise InputError(
            f"kb is a {type(kb).__name__}; give a KnowledgeBase, such as KnowledgeBase(tables)."
        )


def _check_edges(edges: int) -> None:
    if edges > MAX_EDGES:
        raise TooLargeError(
            f"The graph could have {edges:,} edges, and the limit is {MAX_EDGES:,}. minimal_cover does not need it."
        )
