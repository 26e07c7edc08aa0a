"""To and from pgmpy's discrete models."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.errors import InputError, quoted
from ..core.potential import Potential
from ..core.runtime import building
from .domain import Domain
from .sources import as_tables, common_domain
from .table import LabelledArray

if TYPE_CHECKING:
    from pgmpy.models import DiscreteMarkovNetwork


def is_network(source: Any) -> bool:
    return hasattr(source, "nodes") and (
        hasattr(source, "cpds") or hasattr(source, "factors")
    )


def network_tables(network: Any) -> list[LabelledArray]:
    """The checked factors of a Bayesian network, Markov network, factor graph or junction tree."""
    if not is_network(network):
        raise InputError(
            f"Expected a Model or a discrete pgmpy model, not a {type(network).__name__}. "
            "min_relative_entropy and barycenter make a Model from a KnowledgeBase."
        )
    directed = hasattr(network, "cpds")
    factors = network.cpds if directed else network.factors
    tables = as_tables(factors)
    if not tables:
        raise InputError("The network has no CPDs or factors. Add them first.")
    for table in tables if directed else ():
        if (
            np.abs((sums := table.values.sum(axis=0)) - 1).max() > 0.01
        ):  # pgmpy's own tolerance
            raise InputError(
                f"A column of the CPD of {table.variables[0]!r} sums to {sums.flat[np.abs(sums - 1).argmax()]:.4g}, "
                "and each must sum to 1. Check whether the CPD is transposed."
            )
    covered = {
        name for table in tables for name in table.variables[: 1 if directed else None]
    }
    nodes: list[Any]
    if hasattr(
        network, "get_variable_nodes"
    ):  # a factor graph has nodes for its factors too, in several forms
        nodes = []
    else:  # a cluster graph's nodes are sets of variables
        nodes = [
            v
            for node in network.nodes
            for v in (node if hasattr(network, "clique_beliefs") else [node])
        ]
    if bare := [node for node in nodes if node not in covered]:
        raise InputError(
            f"The network has no {'CPD' if directed else 'factor'} for [{quoted(bare)}]. Add one for each."
        )
    return tables


def product_of(
    tables: list[LabelledArray], domain: Domain | None = None
) -> tuple[Domain, Potential]:
    """The product of tables, matched by label."""
    domain = domain or common_domain(tables)
    aligned = [
        domain.align(table.variables, table.states, table.values) for table in tables
    ]
    with np.errstate(divide="ignore"):
        return domain, Potential.from_tables(
            domain.cards, [(scope, np.log(values)) for scope, values in aligned]
        )


@building()
def as_network(domain: Domain, potential: Potential) -> "DiscreteMarkovNetwork":
    """One factor for each variable and each scope, with one order of states."""
    from pgmpy.models import DiscreteMarkovNetwork

    network = DiscreteMarkovNetwork()
    network.add_nodes_from(domain.state_names)
    network.add_edges_from(
        [(domain.names[u], domain.names[v]) for u, v in potential.layout.edges()]
    )
    # add_factors takes quadratic time, for checks that hold by construction.
    network.factors.extend(
        domain.factor(scope, np.exp(table)) for scope, table in potential.tables()
    )
    return network
