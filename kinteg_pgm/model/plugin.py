"""Subclasses of pgmpy's own, through which its workflows run on this library.

Nothing else imports this module, since it loads pgmpy.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import VariableElimination

from ..core.errors import InputError, check_flag, quoted
from ..core.runtime import Seed
from ..inference.exact.conditionals import with_ancestors
from ..knowledge.domain import Domain
from ..knowledge.labels import Label
from ..knowledge.networks import network_tables, product_of
from ..knowledge.sources import as_tables, common_domain
from .model import Model
from .queries import Mode

_KEPT_MODELS = 128  # each with its plans; a program repeats few kinds of question


class Inference(VariableElimination):
    """pgmpy's `VariableElimination`, on this library's engines.

    Give it to `network.predict(df, algo=Inference)`, or use it in place of that class.
    Answers are exact wherever that is affordable, and sampled beyond. They are always
    normalised, and impossible evidence raises `InfeasibleError`.

    Parameters
    ----------
    model : pgmpy model or Model
        A Bayesian network, Markov network, factor graph or junction tree. A later
        change to its tables is noticed.
    **options
        `memory_limit`, `n_jobs` and `show_progress`, as in `Model`.

    Examples
    --------
    >>> import pandas as pd
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> skies = ["sun", "fog", "rain", "rain"]
    >>> days = pd.DataFrame({"sky": skies, "wet": [0, 0, 1, 1]})
    >>> inference = Inference(DiscreteBayesianNetwork([("sky", "wet")]).fit(days))
    >>> inference.query(["wet"], {"sky": {"fog", "rain"}}).values.round(2).tolist()
    [0.33, 0.67]
    >>> inference.map_query(["sky"], {"wet": 1})
    {'sky': 'rain'}
    """

    def __init__(self, model: Any, **options: Any) -> None:
        # pgmpy's constructor only adds checks, which take longer than these.
        self.model = model.to_pgmpy() if isinstance(model, Model) else model
        self._options = options
        self._parts = _Parts(self.model, options)
        self.variables = list(self._parts.domain.state_names)

    def __call__(self, model: Any) -> Inference:
        """`CausalInference.query` takes an instance, and then calls it as a class."""
        return type(self)(model, **self._options)

    def query(
        self,
        variables: Iterable[Label],
        evidence: Mapping[Label, Any] | None = None,
        virtual_evidence: Any = None,
        elimination_order: Any = None,
        joint: bool = True,
        show_progress: bool = True,
        seed: Seed = None,
    ) -> DiscreteFactor | dict[Label, DiscreteFactor]:
        """The distribution of some variables, given the evidence.

        Parameters
        ----------
        variables : list of labels
            The variables asked for.
        evidence : dict, optional
            For some variables, the observed label or a set of possible ones.
        virtual_evidence : list of TabularCPD or DiscreteFactor, optional
            Each is the likelihood of one variable's states, matched by label.
        elimination_order : optional
            It has no effect, since the engines find their own.
        joint : bool, default True
            Whether to give one joint table, or else a table for each variable.
        show_progress : bool, default True
            Whether a long run of chains shows a bar in a terminal or notebook.
        seed : int or numpy.random.Generator, optional
            For the chains, which run only beyond exact reach.

        Returns
        -------
        DiscreteFactor, or a dict of them by variable
        """
        names, model = self._model_for(
            variables, evidence, virtual_evidence, show_progress
        )
        if check_flag("joint", joint):
            return model.query(names, evidence, seed)
        marginals = model.marginals(evidence, seed)
        return {name: marginals[name] for name in names}

    def map_query(
        self,
        variables: Iterable[Label] | None = None,
        evidence: Mapping[Label, Any] | None = None,
        virtual_evidence: Any = None,
        elimination_order: Any = None,
        show_progress: bool = True,
        seed: Seed = None,
    ) -> Mode:
        """The most probable joint state of some variables, given the evidence.

        Parameters
        ----------
        variables : list of labels, optional
            By default all that are unobserved.
        evidence : dict, optional
            For some variables, the observed label or a set of possible ones.
        virtual_evidence : list of TabularCPD or DiscreteFactor, optional
            Each is the likelihood of one variable's states, matched by label.
        elimination_order : optional
            It has no effect, since the engines find their own.
        show_progress : bool, default True
            Whether a long search shows a bar in a terminal or notebook.
        seed : int or numpy.random.Generator, optional
            For the search, which runs only beyond exact reach.

        Returns
        -------
        dict
            A label for each variable. Of equals it takes the first, as pgmpy does.
        """
        is_all = variables is None or (isinstance(variables, list) and not variables)
        names, model = self._model_for(
            None if is_all else variables, evidence, virtual_evidence, show_progress
        )
        return model.map_query(names, evidence, seed)

    def _model_for(
        self, variables: Any, evidence: Any, virtual_evidence: Any, show_progress: bool
    ) -> tuple[list[Label], Model]:
        """The names asked for, and a model that has the virtual evidence."""
        if _contents(self.model) != self._parts.contents:
            self._parts = _Parts(self.model, self._options)
        domain = self._parts.domain
        single, subsets = domain.split_evidence(evidence)
        observed = domain.evidence(single)
        likelihoods = _likelihoods(domain, virtual_evidence)
        if variables is None:
            asked = domain.unobserved(observed)
        else:
            asked = domain.variables(variables, observed)
        model = self._parts.model_of(
            frozenset([*asked, *observed, *subsets, *likelihoods])
        )
        show_progress = check_flag("show_progress", show_progress)
        show_progress &= self._options.get("show_progress", True)
        if model.show_progress != show_progress:
            model.show_progress = show_progress
        if likelihoods:
            numbers = model.domain.numbers_of(domain.names_of(likelihoods))
            model = model.weighted(dict(zip(numbers, likelihoods.values())))
        return list(domain.names_of(asked)), model


class _Parts:
    """A network's tables, and models of the parts that questions have needed."""

    def __init__(self, network: Any, options: dict[str, Any]) -> None:
        self._tables = network_tables(network)
        self._options = options
        self.contents = _contents(network)
        self.domain = _numbered_as_listed(common_domain(self._tables).state_names)
        self._parents = None
        if hasattr(network, "cpds"):
            families = [self.domain.numbers_of(each.variables) for each in self._tables]
            self._parents = {v: parents for v, *parents in families}
        self._models: dict[frozenset[int], Model] = {}

    def model_of(self, variables: frozenset[int]) -> Model:
        """In a Bayesian network, only the ancestors of some variables matter."""
        if self._parents is None:
            variables = frozenset(range(len(self.domain.names)))
        else:
            variables = frozenset(with_ancestors(variables, self._parents))
        models = self._models
        if variables not in models:
            if len(models) >= _KEPT_MODELS:
                # Replaced and not cleared, as another thread may be reading it.
                self._models = models = {}
            names = set(self.domain.names_of(variables))
            tables = [each for each in self._tables if each.variables[0] in names]
            states = self.domain.state_names
            domain = _numbered_as_listed({n: states[n] for n in states if n in names})
            models[variables] = Model(*product_of(tables, domain), **self._options)
        return models[variables]


def _numbered_as_listed(states: Mapping[Label, tuple[Label, ...]]) -> Domain:
    """So that the first of two equally probable states wins, as it does in pgmpy."""
    return Domain(states, states)


def _contents(network: Any) -> list[tuple]:
    """All that a later change to a network could alter."""
    tables = network.cpds if hasattr(network, "cpds") else network.factors
    return [
        (np.asarray(each.values).tobytes(), *each.variables, *each.state_names.values())
        for each in tables
    ]


def _likelihoods(domain: Domain, virtual_evidence: Any) -> dict[int, np.ndarray]:
    """For each variable, the product of its likelihoods, by code."""
    found: dict[int, np.ndarray] = {}
    for table in [] if virtual_evidence is None else as_tables(virtual_evidence):
        v = domain.variable(table.variables[0])
        if len(table.variables) > 1 or len(table.values) != domain.cards[v]:
            raise InputError(
                f"Virtual evidence on {quoted(table.variables)} must be of one "
                "variable, with a likelihood for each of its states."
            )
        _, values = domain.align(table.variables, table.states, table.values)
        found[v] = found.get(v, 1) * values
    return found
