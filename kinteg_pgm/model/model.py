"""The labelled model: exact wherever that is affordable, and sampled beyond."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..core.errors import InfeasibleError, InputError, quoted
from ..core.potential import Potential
from ..core.runtime import Seed, building, generator
from ..inference.engines import Exact, Sampled
from ..inference.exact import MEMORY_LIMIT, Enumeration, Plan
from ..inference.mcmc import Mixture, Settings, anneal
from ..knowledge.base import KnowledgeBase
from ..knowledge.display import Displayed, counted
from ..knowledge.domain import Domain, Label
from ..knowledge.networks import as_network, network_tables, product_of
from .questions import Answering, Estimate, LabelledEvidence, Mode
from .report import Report

if TYPE_CHECKING:
    import networkx as nx
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteMarkovNetwork


class Model(Answering, Displayed):
    """One joint distribution, from `min_relative_entropy`, `barycenter`, `from_pgmpy`, `read_uai` or `load`.

    Evidence is a dict of labels. A seed matters only where chains or draws are needed.

    Attributes
    ----------
    memory_limit
        The bytes that exact inference may use. It can be set.
    n_jobs, show_progress
        Threads (-1 for all cores), and whether long runs show a bar in a terminal. They can be set.
    diagnostics
        Of the last call, if it ran chains.
    """

    exact: Exact

    def __init__(
        self,
        domain: Domain,
        potential: Potential,
        kb: KnowledgeBase | None = None,
        report: Report | None = None,
        mixture: Mixture | None = None,
        *,
        memory_limit: float = MEMORY_LIMIT,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> None:
        self.domain, self.potential, self.kb, self.mixture, self._report = (
            domain,
            potential,
            kb,
            mixture,
            report,
        )
        self.memory_limit, self.n_jobs, self.show_progress = (
            memory_limit,
            n_jobs,
            show_progress,
        )

    @staticmethod
    def from_pgmpy(network: Any, **options: Any) -> "Model":
        """The distribution of a discrete Bayesian network, Markov network, factor graph or junction tree."""
        return Model(*product_of(network_tables(network)), **options)

    def to_pgmpy(self) -> "DiscreteMarkovNetwork":
        """A Markov network, scaled so that pgmpy's own inference does not underflow."""
        log_partition = self.log_partition() if self.exact.plan else None
        potential = self.exact.tamed()
        layout, values = potential.layout, potential.values
        tops = layout.per_table(values, np.maximum)
        excess = (
            0.0
            if log_partition is None
            else log_partition - potential.constant - tops.sum()
        )
        return as_network(
            self.domain,
            Potential(layout, values - layout.per_cell(tops + excess / len(layout))),
        )

    @property
    def report(self) -> Report | None:
        """How far the model is from each table; None if it did not come from tables."""
        return self._report

    @property
    def plan(self) -> Plan | Enumeration | None:
        """The exact engine's plan without evidence, with its price; None if that is too high."""
        return self.exact.plan

    @property
    def memory_limit(self) -> float:
        return self.exact.memory_limit

    @memory_limit.setter
    def memory_limit(self, limit: float) -> None:
        self.exact = Exact(self.potential, checked_memory_limit(limit))

    @property
    def sampled(self) -> Sampled:
        settings = Settings(n_jobs=self.n_jobs, show_progress=self.show_progress)
        return Sampled(self.potential, self.mixture, settings=settings)

    def query(
        self, variables: Any, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> "DiscreteFactor":
        """The normalised joint distribution of some variables, with axes in the order asked."""
        return self.domain.factor(*self._query(self.sampled, variables, evidence, seed))

    def table(
        self, variables: Any, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> pd.Series:
        """`query`, as a pandas Series."""
        return self.domain.series(*self._query(self.sampled, variables, evidence, seed))

    def marginals(
        self, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> "dict[Label, DiscreteFactor]":
        """The distribution of every unobserved variable."""
        return self._marginals(self.sampled, evidence, seed, self.domain.factor)

    def marginal_tables(
        self, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> dict[Label, pd.Series]:
        """`marginals`, as pandas Series."""
        return self._marginals(self.sampled, evidence, seed, self.domain.series)

    def sample(
        self, size: int, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> pd.DataFrame:
        """Rows of labels, in categorical columns. They are independent if exact, and nearly so from chains."""
        return self._sample(self.sampled, size, evidence, seed)

    def draw(self, size: int, seed: Seed = None) -> np.ndarray:
        """For the library's own use: a sample as the engines' integers, [variable, row]."""
        return self._rows(self.sampled, size, {}, seed)

    def map_query(
        self,
        variables: Any = None,
        evidence: LabelledEvidence = None,
        seed: Seed = None,
    ) -> Mode:
        """The most probable state of all unobserved variables or, with `variables`, of their marginal.

        Beyond exact reach it is the best state found, with a warning and with `.exact` False.
        """
        observed = self.domain.evidence(evidence)
        free = self.domain.unobserved(observed)
        asked = (
            free if variables is None else self.domain.variables(variables, observed)
        )
        if len(asked) < len(free):
            table = self._query(
                self.sampled, [self.domain.names[v] for v in asked], evidence, seed
            )[1]
            best = np.unravel_index(
                table.argmax(), [self.domain.cards[v] for v in sorted(asked)]
            )
            states, exact = (
                dict(zip(sorted(asked), map(int, best))),
                self.diagnostics is None,
            )
        else:
            with self._explaining(observed):
                found = self.exact.mode(observed)
                if not (exact := found is not None):
                    found = anneal(
                        self.potential.given(observed),
                        generator(seed),
                        "auto",
                        None,
                        self.sampled.settings,
                    )
            states = dict(enumerate(np.asarray(found).tolist()))
        return self._mode({v: states[v] for v in asked}, exact, warn=True)

    def log_partition(
        self, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> Estimate:
        """The log of the sum of the unnormalised weights, over the states that agree with the evidence."""
        observed = self.domain.evidence(evidence)
        with self._explaining(observed):
            return self._log_partition(observed, seed, must_be_possible=True)

    def log_probability(self, df: pd.DataFrame, seed: Seed = None) -> np.ndarray:
        """The log-probability of each row. Missing values and absent columns are summed out."""
        columns, cards = self._encode(df), np.array(self.domain.cards)[:, None]
        complete = (columns < cards).all(axis=0)
        logs = np.empty(len(df))
        logs[complete] = self.potential.log_weight(columns[:, complete])
        patterns, pattern_of_row = self._patterns(columns[:, ~complete])
        logs[~complete] = np.array(
            [self._log_partition(observed, seed) for observed in patterns]
        )[pattern_of_row]
        return logs - self.log_partition(seed=seed)

    def predict_probability(self, df: pd.DataFrame, seed: Seed = None) -> pd.DataFrame:
        """For each row, the distribution of each variable that is absent or has missing values.

        As in pgmpy, columns are named `variable_state`.
        """
        domain, columns = self.domain, self._encode(df)
        wanted = [
            v
            for v in domain.unobserved({})
            if domain.names[v] not in df or (columns[v] == domain.cards[v]).any()
        ]
        if not wanted:
            raise InputError(
                "The data has every variable, so there is nothing to predict. Drop the columns to predict."
            )
        patterns, pattern_of_row = self._patterns(columns)
        offsets, sampled, rng = (
            self.potential.layout.offsets,
            self.sampled,
            generator(seed),
        )
        shares = np.zeros((len(patterns), offsets[len(domain.names)]))
        for row, observed in zip(shares, patterns):
            if (flat := self.exact.single_marginals(observed)) is not None:
                row[:] = flat
                continue
            free = [v for v in wanted if v not in observed]
            row[[offsets[v] + state for v, state in observed.items()]] = 1
            for v, table in zip(
                free, self._tables(sampled, [(v,) for v in free], observed, rng)
            ):
                row[offsets[v] : offsets[v + 1]] = table
        cells = [offsets[v] + code for v in wanted for code in domain.shown[v]]
        names = [
            f"{domain.names[v]}_{label}"
            for v in wanted
            for label in domain.state_names[domain.names[v]]
        ]
        return pd.DataFrame(
            np.minimum(shares[:, cells], 1)[pattern_of_row], df.index, names
        )

    @building()
    def interactions(
        self, vacuum: LabelledEvidence = None
    ) -> dict[tuple[Label, ...], pd.Series]:
        """The Gibbs form (JB 2.3): log-terms that vanish wherever one of their variables is in its vacuum state.

        The vacuum is each variable's first state unless given. A zero stays -inf in its own table's term.
        """
        domain = self.domain
        states = {
            v: shown[0] for v, shown in enumerate(domain.shown)
        } | domain.evidence(vacuum)
        terms = self.potential.interactions(states).tables()
        return {
            tuple(domain.names[v] for v in s): domain.series(s, table).rename(
                "interaction"
            )
            for s, table in terms
        }

    def markov_graph(self) -> "nx.Graph":
        """The variables, with an edge between any two that share a table (JB 2.2)."""
        import networkx as nx

        graph = nx.Graph()
        graph.add_nodes_from(self.variables)
        graph.add_edges_from(
            (self.domain.names[u], self.domain.names[v])
            for u, v in self.potential.layout.edges()
        )
        return graph

    def _log_partition(
        self, observed: dict[int, int], seed: Seed, must_be_possible: bool = False
    ) -> Estimate:
        try:
            if (value := self.exact.log_partition(observed)) is not None:
                return Estimate(value)
            value, error = self.sampled.log_partition(observed, generator(seed))
        except InfeasibleError:
            if must_be_possible:
                raise
            return Estimate(-np.inf)
        estimate = Estimate(value)
        estimate.standard_error = error
        return estimate

    def _encode(self, df: pd.DataFrame) -> np.ndarray:
        """A variable without a column is missing. Then a column that is no variable may be its misspelling."""
        domain = self.domain
        if not isinstance(df, pd.DataFrame):
            raise InputError(
                f"Expected a DataFrame of labels, not a {type(df).__name__}."
            )
        absent = [name for name in domain.state_names if name not in df.columns]
        if absent and (
            unknown := [name for name in df.columns if name not in domain.index]
        ):
            raise InputError(
                f"The data has the columns {quoted(unknown)}, which are no variables, and lacks {quoted(absent)}. "
                "Rename those columns, or drop them."
            )
        return domain.encode(
            df, [v for v, name in enumerate(domain.names) if name in df.columns]
        )

    def _patterns(self, columns: np.ndarray) -> tuple[list[dict[int, int]], np.ndarray]:
        """The distinct evidence in some rows, and which of it each row has."""
        (rows, inverse, _), cards = self.domain.distinct(columns), self.domain.cards
        return [
            {v: s for v, s in enumerate(row) if s < cards[v]} for row in rows.T.tolist()
        ], inverse

    def _headline(self) -> str:
        size = f"{counted(len(self.domain.names), 'variable')}, about 10^{np.log10(self.domain.cards).sum():.1f} states"
        return f"{type(self).__name__} of {size}" + (
            f"\n{self._report._headline()}" if self._report else ""
        )

    def _details(self) -> pd.DataFrame:
        return self.domain.overview()


def checked_memory_limit(limit: Any) -> float:
    if not isinstance(limit, Real) or not float(limit) >= 0:
        raise InputError(
            f"memory_limit is {limit!r}; give a number of bytes, such as 4e9."
        )
    return float(limit)


def as_model(source: Any) -> Model:
    return source if isinstance(source, Model) else Model.from_pgmpy(source)
