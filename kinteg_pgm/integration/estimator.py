"""pgmpy's hook for estimating CPDs. Nothing imports this, since it loads pgmpy."""

from typing import Any

from pgmpy.parameter_estimator.base import DiscreteParameterEstimator

from ..core.errors import InputError
from ..core.runtime import Seed
from ..inference.exact.conditionals import Conditional
from ..knowledge.base import KnowledgeBase
from ..model import bayesian
from .entropy import min_relative_entropy


class Estimator(DiscreteParameterEstimator):
    """CPDs from tables or records: `network.fit(kb, estimator=Estimator())`.

    They are those of the model that `min_relative_entropy` fits, and so make the
    network closest to it. For complete records, that is the maximum likelihood.

    Parameters
    ----------
    prior : Model, pgmpy model, KnowledgeBase or tables, optional
        What to assume where the data say nothing; uniform by default.
    prior_weight : float, optional
        How many people the prior counts as, as in `min_relative_entropy`.
    zeros : {"keep", "relax"}, default "keep"
        Whether a zero in any table stays a zero, or is only a cell not observed.
    state_names : dict, optional
        All states of a variable, in order, where records may not have them all.
    seed : int or numpy.random.Generator, optional
        For the chains, which run only beyond exact reach.

    Attributes
    ----------
    parameters_ : list of TabularCPD
        One for each node.
    model_ : Model or None
        The fitted model, with its `report`. Complete records and no prior need none.

    Examples
    --------
    >>> import pandas as pd
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> days = pd.DataFrame({"rain": [0, 0, 1, 1, 1], "wet": [0, 1, 1, 1, None]})
    >>> network = DiscreteBayesianNetwork([("rain", "wet")]).fit(days, Estimator())
    >>> network.get_cpds("rain").values.round(3).tolist()
    [0.4, 0.6]
    """

    _tags = {"supports_weighted_data": True}  # noqa: RUF012

    def __init__(
        self,
        prior: Any = None,
        prior_weight: float | None = None,
        zeros: str = "keep",
        state_names: dict | None = None,
        seed: Seed = None,
    ) -> None:
        self.prior = prior
        self.prior_weight = prior_weight
        self.zeros = zeros
        self.seed = seed
        super().__init__(state_names)

    def fit(self, model: Any, data: Any, sample_weight: Any = None) -> Estimator:
        """Estimate a CPD for each node.

        Parameters
        ----------
        model : DiscreteBayesianNetwork or DAG
            Its edges.
        data : KnowledgeBase, or a pandas, Polars or Dask DataFrame
            Tables and statements, or else records, which may lack values.
        sample_weight : array-like, optional
            How many records each row stands for.

        Returns
        -------
        Estimator
            This one, with its attributes set.
        """
        kb = data
        if not isinstance(data, KnowledgeBase):
            families = [(name, *model.predecessors(name)) for name in model.nodes]
            kb = KnowledgeBase.from_data(
                data, families, row_weights=sample_weight, state_names=self.state_names
            )
        elif sample_weight is not None or self.state_names is not None:
            raise InputError(
                "sample_weight and state_names are for records. Give a KnowledgeBase "
                "its own weights and state_names."
            )
        is_complete = kb is not data and kb.table_set.records is None
        if is_complete and self.prior is None and not self.prior_weight:
            cpds = [
                Conditional.of(axes[0], scope, kb.table(i))
                for i, (axes, scope) in enumerate(zip(kb.axes, kb.scopes))
            ]
            self.parameters_ = bayesian.bayesian_network(kb.domain, cpds).cpds
            self.model_ = None
            return self
        self.model_ = min_relative_entropy(
            kb, self.prior, self.zeros, seed=self.seed, prior_weight=self.prior_weight
        )
        network = self.model_.to_bayesian_network(model, seed=self.seed)
        self.parameters_ = [cpd for cpd in network.cpds if cpd.variable in model]
        return self
