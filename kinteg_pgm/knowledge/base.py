"""The knowledge base: joint tables about one population, with their weights."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import combinations
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, TooLargeError, quoted, within_memory
from ..core.layout import Layout, Scope
from ..core.runtime import Seed, building
from ..inference.exact import MEMORY_LIMIT
from .assembly import assemble
from .bounds import Bounds, bounds_of_event
from .conflicts import find_conflicts
from .display import Displayed, counted
from .domain import Domain, Labelled
from .kinds import described_statements, kinds
from .labels import Label, label_index
from .networks import factor_marginals, network_potential, network_tables
from .statements.checks import variables_of
from .table_set import TableSet
from .tally import table_set_of_records
from .weights import Weights

if TYPE_CHECKING:
    import networkx as nx
    from pgmpy.factors.discrete import DiscreteFactor

MAX_EDGES = 20_000_000  # a networkx graph of that many takes several GB


class KnowledgeBase(Labelled, Displayed):
    """Tables and other statements about one population, matched by name and label.

    Parameters
    ----------
    tables : list, or dict by name
        Each is a table, a `Table`, `Probability` or `Mean`, a `TabularCPD`, or another
        knowledge base. A table is a `DiscreteFactor`, a Series with a named index, or
        a crosstab. It holds counts or probabilities, and is normalised by its total.
    weights : list, or dict by name, optional
        How much each table counts where tables conflict. By default its total.
    state_names : dict, optional
        All states of a variable, where tables list different ones. An absent state
        counts zero.
    derived : dict, optional
        Variables that are functions of another, such as an age band of age. Each is
        a Series of its labels, indexed by the variable that it derives from.

    Raises
    ------
    InputError
        If a table is malformed, or the tables are ambiguous together.

    Examples
    --------
    >>> ages = pd.Series({"young": 30, "old": 70}).rename_axis("age")
    >>> KnowledgeBase({"census": ages}).state_names
    {'age': ['young', 'old']}
    """

    @within_memory
    def __init__(
        self,
        tables: Any,
        weights: Weights = None,
        state_names: Mapping[Label, Sequence[Label]] | None = None,
        derived: Mapping[Label, pd.Series] | None = None,
    ) -> None:
        # The library's own code passes a TableSet, which needs no checks.
        if isinstance(tables, TableSet) and weights is None and state_names is None:
            self.table_set = tables
        else:
            self.table_set = assemble(tables, weights, state_names, derived)
        self.domain = self.table_set.domain

    @classmethod
    @within_memory
    def from_data(
        cls,
        df: Any,
        scopes: int | Iterable[Sequence[Label]] = 2,
        smoothing: float = 0.0,
        weights: Weights = None,
        row_weights: Any = None,
        state_names: Mapping[Label, Sequence[Label]] | None = None,
    ) -> KnowledgeBase:
        """Tally tables from records.

        Parameters
        ----------
        df : pandas, Polars or Dask DataFrame
            The records. Those with missing values are fitted by their likelihood, which
            is right if values are missing at random.
        scopes : int or list of tuples, default 2
            An order, for all sets of that many columns that some record has, or each
            table's columns.
        smoothing : float, default 0
            That many extra records, spread as the product of the one-way margins.
        weights : list, or dict by name, optional
            How much each table counts where tables conflict. By default its total,
            which counts the records that have all its variables.
        row_weights : label or array-like, optional
            How many records each row stands for: a column's name, or a number for each
            row. A Series is matched by its index.
        state_names : dict, optional
            All states of a variable, in order, where the records may not have them all.

        Returns
        -------
        KnowledgeBase
            Its tables are named after their variables.

        Examples
        --------
        >>> people = pd.DataFrame({"a": [0, 1, 1], "b": [0, 0, 1], "c": [1, 0, 1]})
        >>> KnowledgeBase.from_data(people).names
        ['a x b', 'a x c', 'b x c']
        """
        table_set = table_set_of_records(
            df, scopes, smoothing, weights, row_weights, state_names
        )
        return cls(table_set)

    @classmethod
    @building()
    def from_pgmpy(cls, network: Any) -> KnowledgeBase:
        """The joint tables that a discrete pgmpy model implies.

        Parameters
        ----------
        network : pgmpy model
            A Bayesian network, Markov network, factor graph or junction tree, within
            the reach of exact inference.

        Returns
        -------
        KnowledgeBase
            The table of each node with its parents, or of each factor's variables.
        """
        tables = network_tables(network)
        domain, potential = network_potential(network)
        names = [table.name for table in tables]
        axes = [domain.numbers_of(table.variables) for table in tables]
        return cls.from_arrays(domain, names, axes, factor_marginals(potential, axes))

    @classmethod
    def from_arrays(
        cls,
        domain: Domain,
        names: Sequence[Label],
        axes: Sequence[tuple[int, ...]],
        values: Sequence[np.ndarray],
        weights: Weights = None,
    ) -> KnowledgeBase:
        """For the library's own use: joint tables that are already checked.

        Parameters
        ----------
        domain : Domain
            The variables and their states.
        names : list of labels
            Each table's name.
        axes : list of tuples of int
            Each table's variables, in the order to show them.
        values : list of ndarray
            Each table's cells, with axes and states in the engines' order.
        weights : list, or dict by name, optional
            As in `KnowledgeBase`.

        Returns
        -------
        KnowledgeBase
        """
        return cls(TableSet.from_arrays(domain, names, axes, values, weights))

    def __len__(self) -> int:
        return len(self.table_set.names)

    @property
    def names(self) -> list[Label]:
        """Each table's name, in the order given."""
        return self.table_set.names

    @property
    def totals(self) -> np.ndarray:
        """Each table's sum before it was normalised, in the order given."""
        return self.table_set.totals

    @property
    def weights(self) -> np.ndarray:
        """How much each table counts where tables conflict, in the order given."""
        return self.table_set.weights

    @property
    def factors(self) -> "list[DiscreteFactor]":
        """The normalised tables, in the order given. All must be plain tables."""
        if self.table_set.statements:
            raise InputError(
                "Only plain joint tables are factors, and the knowledge base has "
                f"{described_statements(self.table_set)}. See kb.overview(), or query "
                "the model from min_relative_entropy."
            )
        return [
            self.domain.factor(axes, self.table(i)) for i, axes in enumerate(self.axes)
        ]

    def overview(self) -> pd.DataFrame:
        """The tables at a glance.

        Returns
        -------
        DataFrame
            For each table: its `variables`, how many `cells` and `zeros` it has, its
            `total` and its `weight`. If any is more than a plain table, also its
            `kind`; a statement's cells are those of its ordinary variables.
        """
        variables = [self.domain.names_of(axes) for axes in self.axes]
        zeros = self.layout.per_table((~self.table_set.allowed()).astype(int))
        for place, measured in self.table_set.statements.items():
            variables[place] = variables_of(measured.statement)
        kind = {"kind": kinds(self.table_set)} if self.table_set.statements else {}
        columns = {
            **kind,
            "variables": [", ".join(map(str, names)) for names in variables],
            "cells": self.layout.sizes[self.slots],
            "zeros": zeros[self.slots],
            "total": self.totals,
            "weight": self.weights,
        }
        return pd.DataFrame(columns, label_index(self.names).rename("table"))

    @within_memory
    def conflicts(self, tol: float = 1e-9) -> pd.DataFrame:
        """The tables and statements that differ on something that both determine.

        Each table is listed with the one furthest from it on each set of variables
        that it shares. Tables can agree in pairs and still have no joint
        distribution; a fitted model's report shows that.

        Parameters
        ----------
        tol : float, default 1e-9
            The largest difference between two probabilities that is no conflict.

        Returns
        -------
        DataFrame
            A row for each pair, worst first: `table`, `other`, the shared `variables`,
            the `cell` in which they differ most, its `probability` and
            `other_probability`, and their `difference`. `p_value` is the chance that
            separate samples of one population differ as much, and `remark` has their
            totals if those are very different. With statements, `given` is the
            condition of the two probabilities, which may be means instead.
        """
        if not isinstance(tol, Real) or not float(tol) >= 0:
            raise InputError(f"tol is {tol!r}; give a number of at least 0.")
        return find_conflicts(self.table_set, tol)

    @within_memory
    def bounds(
        self,
        event: Mapping[Label, Any],
        given: Mapping[Label, Any] | None = None,
        *,
        zeros: str = "keep",
        method: str = "auto",
        seed: Seed = None,
        memory_limit: float = MEMORY_LIMIT,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> Bounds:
        """The least and greatest value of a probability that the tables allow.

        A model is only one of the distributions that have the fitted tables. These
        are bounds over all of them. They do not include sampling error.

        Parameters
        ----------
        event : dict
            A label, or several, for some variables. These may be derived ones.
        given : dict, optional
            The condition, in the same form.
        zeros : {"keep", "relax"}, default "keep"
            As in `min_relative_entropy`, which first settles any conflict.
        method : {"auto", "sharp", "outer"}, default "auto"
            "auto" is "sharp" wherever that is affordable.
        seed : int or numpy.random.Generator, optional
            For the fit, if it is stochastic.
        memory_limit : float, default 2 GB
            The bytes that the fit and the linear program may use.
        n_jobs : int, default -1
            How many threads the fit uses, or -1 for all cores.
        show_progress : bool, default True
            Whether a long fit shows a bar in a terminal or notebook.

        Returns
        -------
        Bounds
            Its `lower` and `upper`, and whether they are `sharp` or only outer bounds.

        Raises
        ------
        InfeasibleError
            If the tables leave the condition no probability.
        TooLargeError
            If the linear program is too large.

        Examples
        --------
        >>> owns = pd.Series({"no": 30, "yes": 70}).rename_axis("owns")
        >>> votes = pd.Series({"no": 40, "yes": 60}).rename_axis("votes")
        >>> KnowledgeBase([owns, votes]).bounds({"owns": "yes", "votes": "yes"})
        Bounds(lower=0.3, upper=0.6, sharp=True)
        """
        # Fitting is a layer above this one, so it is reached by its public name.
        import kinteg_pgm

        fit = partial(
            kinteg_pgm.min_relative_entropy,
            self,
            zeros=zeros,
            seed=seed,
            memory_limit=memory_limit,
            n_jobs=n_jobs,
            show_progress=show_progress,
        )
        return bounds_of_event(
            self.table_set,
            fit,
            event,
            given,
            relax=zeros == "relax",
            method=method,
            memory_limit=memory_limit,
        )

    def overlap_graph(self) -> "nx.Graph":
        """Which tables share a variable.

        Returns
        -------
        networkx.Graph
            A node for each table's place, with its `name` as an attribute, and an
            edge where two tables share a variable. A derived one counts as its source.
        """
        import networkx as nx

        sharing = [self.order[slots].tolist() for slots in self.layout.tables_of]
        ordered_pairs = sum(len(tables) ** 2 for tables in sharing)
        _check_edges(min(ordered_pairs, len(self) ** 2) // 2)
        graph = nx.Graph()
        graph.add_nodes_from((i, {"name": name}) for i, name in enumerate(self.names))
        for tables in sharing:
            graph.add_edges_from(combinations(tables, 2))
        return graph

    def disjointness_graph(self) -> "nx.Graph":
        """Which tables share no variable (JB 4.3).

        Returns
        -------
        networkx.Graph
            The complement of `overlap_graph`, on the same nodes.
        """
        import networkx as nx

        _check_edges(len(self) * (len(self) - 1) // 2)
        overlaps = self.overlap_graph()
        graph = nx.complement(overlaps)
        graph.add_nodes_from(overlaps.nodes(data=True))
        return graph

    # The rest is for the library's own use. TableSet explains places and slots.

    @property
    def axes(self) -> list[tuple[int, ...]]:
        """By place, each table's variables as integers in the order given."""
        return self.table_set.axes

    @property
    def scopes(self) -> list[Scope]:
        """By place, each table's variables as sorted integers."""
        scopes = self.layout.scopes
        return [scopes[j] for j in self.slots]

    @property
    def whole(self) -> np.ndarray:
        """By place, whether a table holds whole counts, which may be rounded."""
        return self.table_set.whole

    @property
    def slots(self) -> np.ndarray:
        """By place, each table's slot."""
        return self.table_set.slots

    @property
    def order(self) -> np.ndarray:
        """By slot, each table's place."""
        return self.table_set.order

    @property
    def layout(self) -> Layout:
        """By slot, where each table's cells lie in `probabilities`."""
        return self.table_set.layout

    @property
    def probabilities(self) -> np.ndarray:
        """The normalised tables, end to end and read-only."""
        return self.table_set.probabilities

    @property
    def weighted(self) -> bool:
        """Whether the user chose the weights."""
        return self.table_set.weighted

    @property
    def declared(self) -> Mapping[Label, Sequence[Label]]:
        """The states of the variables that the user listed in `state_names`."""
        return self.table_set.declared

    @property
    def smoothing(self) -> float | None:
        """The extra records of `from_data`; None if the tables were not tallied."""
        return self.table_set.smoothing

    def table(self, i: int) -> np.ndarray:
        """For the library's own use: one table's probabilities.

        Parameters
        ----------
        i : int
            The table's place in the order given.

        Returns
        -------
        ndarray
            A read-only view, with axes and states in the engines' order.
        """
        return self.layout.table(self.probabilities, self.slots[i])

    def describe(self, slots: Iterable[int]) -> str:
        """For the library's own use: some tables, as a message names them.

        Parameters
        ----------
        slots : iterable of int
            The tables' positions in `layout`.

        Returns
        -------
        str
            Such as "tables 'census', 'survey'".
        """
        names = [self.names[i] for i in sorted(self.order[list(slots)])]
        noun = "tables" if len(names) > 1 else "table"
        return f"{noun} {quoted(names)}"

    def within(self, domain: Domain) -> KnowledgeBase:
        """For the library's own use: the same tables in a larger domain.

        Parameters
        ----------
        domain : Domain
            It has these variables with the same states, and further variables.

        Returns
        -------
        KnowledgeBase
            With the variables numbered as in `domain`.
        """
        return KnowledgeBase(self.table_set.within(domain))

    def _headline(self) -> str:
        tables = counted(len(self), "table")
        variables = counted(len(self.variables), "variable")
        return f"KnowledgeBase of {tables} over {variables}"

    def _details(self) -> pd.DataFrame:
        return self.overview()


def check_knowledge_base(kb: Any) -> None:
    """Refuse anything else where a public call takes `kb`."""
    if not isinstance(kb, KnowledgeBase):
        raise InputError(
            f"kb is a {type(kb).__name__}; give a KnowledgeBase, such as "
            "KnowledgeBase(tables)."
        )


def _check_edges(edges: int) -> None:
    if edges > MAX_EDGES:
        raise TooLargeError(
            f"The graph could have {edges:,} edges, and the limit is {MAX_EDGES:,}. "
            "minimal_cover does not need it."
        )
