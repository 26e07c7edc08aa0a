"""The labelled model: exact wherever that is affordable, and sampled beyond."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from ..core.errors import InfeasibleError, InputError, check_flag, option, within_memory
from ..core.potential import Evidence, Potential, log
from ..core.runtime import Seed
from ..inference.engines import Engine, ExactEngine, SampledEngine
from ..inference.exact import MEMORY_LIMIT, Enumeration, Plan
from ..inference.mcmc import Mixture, Record, Settings
from ..knowledge.base import KnowledgeBase
from ..knowledge.display import Displayed, counted
from ..knowledge.domain import Domain
from ..knowledge.labels import Label
from ..knowledge.networks import network_potential
from . import bayesian, export, prediction
from .goodness import GoodnessOfFit, goodness_of_fit
from .queries import Estimate, LabelledEvidence, Mode, Queryable, ask, labelled_errors
from .report import Report

if TYPE_CHECKING:
    import networkx as nx
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.models import DiscreteBayesianNetwork, DiscreteMarkovNetwork

_ONLY_BEST_FOUND = "The exact mode is out of reach, so this is the best state found."


class Model(Queryable, Displayed):
    """One joint distribution over labelled variables.

    A model comes from `min_relative_entropy`, `barycenter`, `Model.from_pgmpy`,
    `read_uai` or `load`; only the library calls the constructor. It answers exactly
    wherever that is affordable. Beyond, it runs Markov chains until the answer has
    its stated error, or raises `ConvergenceError`. Evidence that the zeros rule out
    raises `InfeasibleError`.

    Parameters
    ----------
    domain : Domain
        The variables and their states.
    potential : Potential
        The log-tables whose sum is the unnormalised log-probability.
    kb : KnowledgeBase, optional
        The tables that the model came from.
    report : Report, optional
        How far the model is from those tables.
    mixture : Mixture, optional
        An approximation of the model, from which chains propose jumps.
    deviations : ndarray, optional
        Changes of the potential's values, each as large as a stochastic fit's error.
    memory_limit : float, default 2 GB
        The bytes that exact inference may use.
    n_jobs : int, default -1
        How many threads to use, or -1 for all cores.
    show_progress : bool, default True
        Whether long runs show a bar in a terminal or notebook.

    Attributes
    ----------
    kb : KnowledgeBase or None
        The tables that the model came from.
    diagnostics : Diagnostics or None
        Of your last query or sample, if it ran chains or the fit did.

    Examples
    --------
    >>> import kinteg_pgm as kp
    >>> people = pd.DataFrame(
    ...     {"age": ["old", "old", "old", "young"], "car": ["yes", "yes", "no", "no"]}
    ... )
    >>> model = kp.min_relative_entropy(kp.KnowledgeBase.from_data(people))
    >>> model.table("age", {"car": "no"}).round(3).to_dict()
    {'old': 0.5, 'young': 0.5}
    >>> model.map_query()
    {'age': 'old', 'car': 'yes'}
    >>> model.sample(5, {"car": "yes"}, seed=0)["age"].tolist()
    ['old', 'old', 'old', 'old', 'old']
    >>> model.predict_probability(pd.DataFrame({"age": ["old", "young"]})).round(2)
       car_no  car_yes
    0    0.33     0.67
    1    1.00     0.00
    """

    def __init__(
        self,
        domain: Domain,
        potential: Potential,
        kb: KnowledgeBase | None = None,
        report: Report | None = None,
        mixture: Mixture | None = None,
        deviations: np.ndarray | None = None,
        *,
        memory_limit: float = MEMORY_LIMIT,
        n_jobs: int = -1,
        show_progress: bool = True,
    ) -> None:
        exact = ExactEngine(potential, checked_memory_limit(memory_limit))
        settings = Settings(n_jobs=n_jobs, show_progress=show_progress)
        derived = domain.functions if domain.derived else None
        sampled = SampledEngine(potential, mixture, settings=settings, derived=derived)
        super().__init__(domain, Engine(exact, sampled, deviations), kb)
        self.mixture = mixture
        self._report = report

    @staticmethod
    def from_pgmpy(network: Any, **options: Any) -> Model:
        """The distribution of a discrete pgmpy model.

        Parameters
        ----------
        network : pgmpy model
            A Bayesian network, Markov network, factor graph or junction tree.
        **options
            `memory_limit`, `n_jobs` and `show_progress`, as in `Model`.

        Returns
        -------
        Model
            The normalised product of the network's CPDs or factors.
        """
        domain, potential = network_potential(network)
        return Model(domain, potential, **options)

    @within_memory
    def to_pgmpy(self, derived: bool = True) -> "DiscreteMarkovNetwork":
        """The same distribution as a pgmpy model.

        Parameters
        ----------
        derived : bool, default True
            Whether to include the derived variables. Each takes a dense factor of
            zeros and ones with its source; too large a one raises `TooLargeError`.

        Returns
        -------
        DiscreteMarkovNetwork
            Its factors are scaled so that pgmpy's own inference does not underflow.
        """
        with labelled_errors(self, {}):
            potential = export.normalised(self.exact)
        if check_flag("derived", derived):
            return export.markov_network(*export.all_ordinary(self.domain, potential))
        return export.markov_network(self.domain, potential)

    @within_memory
    def to_bayesian_network(
        self,
        structure: Any = None,
        derived: bool = True,
        connected: bool = True,
        seed: Seed = None,
    ) -> "DiscreteBayesianNetwork":
        """The model as a Bayesian network: an exact one, or the closest on some edges.

        Parameters
        ----------
        structure : list of (parent, child), DAG or network, optional
            The edges to have. By default those that it takes to be exact, which follow
            the prior's if that is a Bayesian network.
        derived : bool, default True
            Whether to include the derived variables. Unless `structure` has them, each
            is a child of its source.
        connected : bool, default True
            Whether edges of no effect join independent parts, as pgmpy's
            `BeliefPropagation` needs. A `structure` never gains an edge.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only for a `structure` beyond exact reach.

        Returns
        -------
        DiscreteBayesianNetwork
            With the prior's order of variables and states. Its attribute `divergence`
            is KL(model || network) in nats: the least that its edges allow.
        """
        check_flag("derived", derived)
        check_flag("connected", connected)
        domain = self.domain if derived else self.domain.without_derived
        with labelled_errors(self, {}):
            if structure is None:
                return bayesian.exact(domain, self.potential, connected)
            return bayesian.closest(domain, self.engine, structure, seed)

    @property
    def report(self) -> Report | None:
        """How far the model is from each table; None if it came from none."""
        return self._report

    @property
    def exact(self) -> ExactEngine:
        """For the library's own use: the engine that gives exact answers or None."""
        return cast(ExactEngine, self.engine.exact)

    @property
    def plan(self) -> Plan | Enumeration | None:
        """The plan of an exact pass, with its price; None if that is too high."""
        return self.exact.plan

    @property
    def memory_limit(self) -> float:
        """The bytes that exact inference may use. It can be set."""
        return self.exact.memory_limit

    @memory_limit.setter
    def memory_limit(self, limit: float) -> None:
        exact = ExactEngine(self.potential, checked_memory_limit(limit))
        self.engine = replace(self.engine, exact=exact)

    @within_memory
    def query(
        self, variables: Any, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> "DiscreteFactor":
        """The joint distribution of some variables, given the evidence.

        Parameters
        ----------
        variables : label or list of labels
            The variables asked for.
        evidence : dict, optional
            For some variables, the observed label or a set of possible ones.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only beyond exact reach.

        Returns
        -------
        DiscreteFactor
            Normalised, with axes in the order asked. From chains, each cell has a
            standard error under 0.002; see `diagnostics`.
        """
        with self._given(evidence) as (model, evidence):
            asked, table = model._query(model.engine, variables, evidence, seed)
        return self.full_domain.factor(asked, table)

    @within_memory
    def table(
        self, variables: Any, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> pd.Series:
        """`query`, as a pandas Series.

        Parameters
        ----------
        variables : label or list of labels
            The variables asked for.
        evidence : dict, optional
            For some variables, the observed label or a set of possible ones.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only beyond exact reach.

        Returns
        -------
        Series
            Probabilities, with an index level for each variable in the order asked.
        """
        with self._given(evidence) as (model, evidence):
            asked, table = model._query(model.engine, variables, evidence, seed)
        return self.full_domain.series(asked, table)

    @within_memory
    def marginals(
        self, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> "dict[Label, DiscreteFactor]":
        """The distribution of every unobserved variable, from one pass or run.

        Parameters
        ----------
        evidence : dict, optional
            For some variables, the observed label or a set of possible ones.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only beyond exact reach.

        Returns
        -------
        dict
            A normalised `DiscreteFactor` for each variable.
        """
        with self._given(evidence) as (model, evidence):
            return model._marginals(
                model.engine, evidence, seed, self.full_domain.factor
            )

    @within_memory
    def marginal_tables(
        self, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> dict[Label, pd.Series]:
        """`marginals`, as pandas Series.

        Parameters
        ----------
        evidence : dict, optional
            For some variables, the observed label or a set of possible ones.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only beyond exact reach.

        Returns
        -------
        dict
            A Series of probabilities for each unobserved variable.
        """
        with self._given(evidence) as (model, evidence):
            return model._marginals(
                model.engine, evidence, seed, self.full_domain.series
            )

    @within_memory
    def sample(
        self, size: int, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> pd.DataFrame:
        """Random rows. They are independent if exact, and nearly so from chains.

        Parameters
        ----------
        size : int
            The number of rows.
        evidence : dict, optional
            For some variables, the label that every row has, or a set of them.
        seed : int or numpy.random.Generator, optional
            One seed gives the same rows on any number of threads.

        Returns
        -------
        DataFrame
            A categorical column of labels for each variable, derived ones too.
        """
        with self._given(evidence) as (model, evidence):
            return model._sample(model.engine, size, evidence, seed)

    def draw(self, size: int, seed: Seed = None) -> tuple[np.ndarray, Record | None]:
        """For the library's own use: a sample that leaves `diagnostics` alone.

        Parameters
        ----------
        size : int
            The number of rows.
        seed : int or numpy.random.Generator, optional
            For the draws.

        Returns
        -------
        rows : ndarray
            The engines' integers, as [variable, row].
        record : Record or None
            What the chains did; None if the draws are exact.
        """
        with labelled_errors(self, {}):
            return self.engine.draw(self._checked_size(size), {}, seed)

    @within_memory
    def map_query(
        self,
        variables: Any = None,
        evidence: LabelledEvidence = None,
        seed: Seed = None,
    ) -> Mode:
        """The most probable state, given the evidence.

        Parameters
        ----------
        variables : label or list of labels, optional
            The variables of whose marginal to find the mode. By default all that
            are unobserved.
        evidence : dict, optional
            For some variables, the observed label or a set of possible ones.
        seed : int or numpy.random.Generator, optional
            For the search, which runs only beyond exact reach.

        Returns
        -------
        dict
            A label for each variable. Beyond exact reach it is the best state found,
            with a warning, and its attribute `exact` is False.
        """
        with self._given(evidence) as (model, evidence):
            observed = self.full_domain.evidence(evidence)
            asked = self._asked_or_all(variables, observed)
            if not {*asked, *observed}.issuperset(range(len(self.domain.names))):
                mode = model._marginal_mode(asked, observed, seed)
            else:
                mode = model._joint_mode(asked, observed, seed)
        if not mode.exact:
            warnings.warn(_ONLY_BEST_FOUND, stacklevel=3)
        return mode

    @within_memory
    def log_partition(
        self, evidence: LabelledEvidence = None, seed: Seed = None
    ) -> Estimate:
        """The log of the total unnormalised weight of the states.

        Parameters
        ----------
        evidence : dict, optional
            Count only the states that agree with these labels.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only beyond exact reach.

        Returns
        -------
        float
            Its attribute `standard_error` is 0 if it is exact.
        """
        with self._given(evidence) as (model, evidence):
            observed = self.full_domain.evidence(evidence)
            question = partial(model.engine.log_partition, observed, seed)
            value, record = ask(model, question, observed)
        estimate = Estimate(value)
        if record is not None:
            estimate.standard_error = record.standard_error
        return estimate

    @within_memory
    def log_probability(self, df: pd.DataFrame, seed: Seed = None) -> np.ndarray:
        """The log-probability of each row.

        Parameters
        ----------
        df : pandas or Polars DataFrame
            Rows of labels. Missing values and absent columns are summed out.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only beyond exact reach.

        Returns
        -------
        ndarray
            A natural logarithm for each row, which is -inf if the row is impossible.
        """
        return prediction.log_weights(self, df, seed) - self.log_partition(seed=seed)

    @within_memory
    def predict_probability(self, df: pd.DataFrame, seed: Seed = None) -> pd.DataFrame:
        """For each row, the distribution of what it lacks, given what it has.

        Parameters
        ----------
        df : pandas or Polars DataFrame
            Rows of labels. Each variable that has no column, or has missing values,
            is predicted; a derived one only if some row lacks its source too.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only beyond exact reach.

        Returns
        -------
        DataFrame
            Probabilities, indexed as `df`. As in pgmpy, the columns are named
            `variable_state`.
        """
        self.diagnostics = None
        return prediction.posteriors(self, df, seed)

    @within_memory
    def predict(self, df: pd.DataFrame, seed: Seed = None) -> pd.DataFrame:
        """Complete each row with the most probable joint state of what it lacks.

        Parameters
        ----------
        df : pandas or Polars DataFrame
            Rows of labels. Missing values and absent columns are predicted.
        seed : int or numpy.random.Generator, optional
            For the search, which runs only beyond exact reach.

        Returns
        -------
        DataFrame
            A copy of `df` without gaps, and then a column for each variable that it
            lacks. Beyond exact reach a row has the best state found, with a warning.
        """
        self.diagnostics = None
        completed, is_exact = prediction.modes(self, df, seed)
        if not is_exact:
            warnings.warn(_ONLY_BEST_FOUND, stacklevel=3)
        return completed

    @within_memory
    def impute(self, df: pd.DataFrame, seed: Seed = None) -> pd.DataFrame:
        """Complete each row with a random draw of what it lacks, given what it has.

        Unlike `predict`, this keeps the model's proportions and associations.

        Parameters
        ----------
        df : pandas or Polars DataFrame
            Rows of labels. Missing values and absent columns are drawn.
        seed : int or numpy.random.Generator, optional
            One seed gives the same rows on any number of threads.

        Returns
        -------
        DataFrame
            A copy of `df` without gaps, and then a column for each variable that it
            lacks.
        """
        self.diagnostics = None
        return prediction.draws(self, df, seed)

    @within_memory
    def goodness_of_fit(
        self, data: Any, row_weights: Any = None, parameters: int | None = None
    ) -> GoodnessOfFit:
        """Test the model against counts, as a log-linear model is tested.

        Parameters
        ----------
        data : pandas or Polars DataFrame of records, or a table of counts
            Over all the variables, or some. A table is a Series, crosstab or factor.
        row_weights : label or array-like, optional
            How many records each row stands for, as in `KnowledgeBase.from_data`.
        parameters : int, optional
            How many were estimated from these data. By default those of each table, or
            CPD, that equals the data's own; so none if the data are fresh.

        Returns
        -------
        GoodnessOfFit
            Its `g_squared`, `degrees_of_freedom`, `p_value`, `aic`, `bic` and
            `residuals`. Cells that the model rules out give no degree of freedom.
        """
        return goodness_of_fit(self, data, row_weights, parameters)

    def weighted(self, likelihoods: Mapping[int, np.ndarray]) -> Model:
        """For the library's own use: the model times some likelihoods.

        Parameters
        ----------
        likelihoods : dict
            For some variables by their numbers, a weight for each code.

        Returns
        -------
        Model
            It shares this one's plans.
        """
        potential = self.potential
        functions = self.domain.functions
        values = potential.values.copy()
        for v, weights in likelihoods.items():
            span = potential.layout.spans[functions.source(v)]
            values[span] += log(weights)[functions.codes(v)]
        model = copy(self)
        exact = copy(self.exact)
        model.potential = exact.potential = replace(potential, values=values)
        sampled = replace(self.engine.sampled, potential=model.potential)
        model.engine = replace(self.engine, exact=exact, sampled=sampled)
        return model

    def interactions(
        self, vacuum: LabelledEvidence = None
    ) -> dict[tuple[Label, ...], pd.Series]:
        """The Gibbs form of the distribution (JB 2.3).

        Parameters
        ----------
        vacuum : dict, optional
            The reference state of some ordinary variables. By default each one's first.

        Returns
        -------
        dict
            For each tuple of variables, a Series of log-terms that vanish wherever
            one of them is in its vacuum state. A zero stays -inf in its own table.
        """
        states = self.domain.evidence(vacuum)
        return export.interactions(self.domain, self.potential, states)

    def markov_graph(self) -> "nx.Graph":
        """The graph of direct dependence (JB 2.2).

        Returns
        -------
        networkx.Graph
            The variables, with an edge between any two that share a table, and
            between each derived variable and its source.
        """
        return export.markov_graph(self.domain, self.potential)

    @contextmanager
    def _given(
        self, evidence: LabelledEvidence
    ) -> Iterator[tuple[Model, LabelledEvidence]]:
        """A model in which sets of labels have become zeros, and the other evidence."""
        single, subsets = self.full_domain.split_evidence(evidence)
        if not subsets:
            yield self, evidence
            return
        model = self.weighted(subsets)
        try:
            yield model, single
        except InfeasibleError:
            raise InfeasibleError(
                f"The evidence {evidence} is impossible: the model's zeros rule it "
                "out. Give other evidence, or smooth the tables."
            ) from None
        finally:
            self.diagnostics = model.diagnostics

    def _joint_mode(self, asked: list[int], observed: Evidence, seed: Seed) -> Mode:
        best, record = ask(self, partial(self.engine.mode, observed, seed), observed)
        states = {**dict(enumerate(best.tolist())), **observed}
        return self._mode(asked, states, exact=record is None)

    def _marginal_mode(self, asked: list[int], observed: Evidence, seed: Seed) -> Mode:
        # A derived variable beside its source would only make the table larger.
        source = self.domain.functions.source
        free = [v for v in asked if v == source(v) or source(v) not in asked]
        table, record = self._joint(self.engine, free, observed, seed)
        scope = sorted(free)
        shape = [self.full_domain.cards[v] for v in scope]
        best = np.unravel_index(table.argmax(), shape)
        return self._mode(asked, dict(zip(scope, map(int, best))), exact=record is None)

    def _headline(self) -> str:
        variables = counted(len(self.variables), "variable")
        digits = np.log10(self.domain.cards).sum()
        headline = f"{type(self).__name__} of {variables}, about 10^{digits:.1f} states"
        if self._report is None:
            return headline
        return f"{headline}\n{self._report._headline()}"

    def _details(self) -> pd.DataFrame:
        return self.domain.overview()


def checked_memory_limit(limit: Any) -> float:
    """A user's number of bytes. NaN fails the test too."""
    if isinstance(limit, Real) and float(limit) >= 0:
        return float(limit)
    raise InputError(
        f"{option('memory_limit')} is {limit!r}; give a number of bytes, such as 4e9."
    )


def as_model(source: Any) -> Model:
    """A `Model` as it is, or that of a discrete pgmpy model."""
    if isinstance(source, KnowledgeBase):
        raise InputError(
            "A KnowledgeBase is no model. Fit one with min_relative_entropy first."
        )
    return source if isinstance(source, Model) else Model.from_pgmpy(source)
