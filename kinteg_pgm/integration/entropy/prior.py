"""A prior, from whatever form a user holds it in."""

from typing import Any

import numpy as np

from ...core.potential import Potential
from ...knowledge.base import KnowledgeBase
from ...knowledge.networks import is_network, network_tables, product_of
from ...knowledge.sources import as_tables, common_domain
from ...knowledge.table import LabelledArray
from ...model.model import Model


def with_prior(kb: KnowledgeBase, prior: Any) -> tuple[KnowledgeBase, Potential | None]:
    """The knowledge base and the prior, both over the variables of either."""
    if prior is None or not (tables := _tables(prior)):
        return kb, None
    names = {v: name for name, axes in zip(kb.names[::-1], kb.axes[::-1]) for v in axes}
    known = [
        LabelledArray(
            names[kb.domain.index[variable]], (variable,), (states,), np.empty(0)
        )
        for variable, states in kb.domain.state_names.items()
    ]
    domain = common_domain(
        known + [t._replace(name=f"{t.name} (prior)") for t in tables], kb.declared
    )
    return kb.within(domain), product_of(tables, domain)[1]


def _tables(prior: Any) -> list[LabelledArray]:
    if isinstance(prior, Model):
        parts = [
            (scope, np.exp(table - max(table.max(), -1e300)))
            for scope, table in prior.exact.well_scaled().tables()
        ]
    elif isinstance(prior, KnowledgeBase):
        parts = [(scope, prior.table(i)) for i, scope in enumerate(prior.scopes)]
    else:
        return network_tables(prior) if is_network(prior) else as_tables(prior)
    domain, tables = prior.domain, []
    for scope, table in parts:
        names = tuple(domain.names[v] for v in scope)
        states = tuple(domain.state_names[name] for name in names)
        tables.append(
            LabelledArray(
                " x ".join(map(str, names)),
                names,
                states,
                domain.arranged(scope, table),
            )
        )
    return tables
