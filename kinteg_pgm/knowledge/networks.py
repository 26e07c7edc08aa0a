"""The tables of pgmpy's discrete models.

Models are recognised by their attributes, because pgmpy is slow to import.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.errors import InfeasibleError, InputError, TooLargeError, quoted
from ..core.potential import Potential
from ..inference import exact
from .domain import Domain, Label
from .sources import as_tables, common_domain
from .table import LabelledArray

_CPD_TOLERANCE = 0.01  # pgmpy's own, for the sum of a column


def is_network(source: Any) -> bool:
    """Whether something is a pgmpy model with CPDs or factors."""
    has_tables = hasattr(source, "cpds") or hasattr(source, "factors")
    return hasattr(source, "nodes") and has_tables


def network_tables(network: Any) -> list[LabelledArray]:
    """The checked CPDs or factors of a network, factor graph or junction tree."""
    if not is_network(network):
        raise InputError(
            "Expected a Model or a discrete pgmpy model, not a "
            f"{type(network).__name__}. min_relative_entropy and barycenter make a "
            "Model from a KnowledgeBase."
        )
    directed = hasattr(network, "cpds")
    tables = as_tables(network.cpds if directed else network.factors)
    if not tables:
        raise InputError("The network has no CPDs or factors. Add them first.")
    if directed:
        for table in tables:
            _check_cpd(table)
        _check_covered(network, {table.variables[0] for table in tables}, "CPD")
    else:
        covered = {name for table in tables for name in table.variables}
        _check_covered(network, covered, "factor")
    return tables


def product_of(
    tables: list[LabelledArray], domain: Domain | None = None
) -> tuple[Domain, Potential]:
    """The product of tables, matched by label, in `domain` or else in their own."""
    domain = domain or common_domain(tables)
    aligned = [
        domain.align(table.variables, table.states, table.values) for table in tables
    ]
    with np.errstate(divide="ignore"):
        logs = [(scope, np.log(values)) for scope, values in aligned]
    return domain, Potential.from_tables(domain.cards, logs)


def factor_marginals(
    potential: Potential, axes: Sequence[tuple[int, ...]]
) -> list[np.ndarray]:
    """The exact marginal on the variables of each of a network's own factors."""
    layout = potential.layout
    plan = exact.plan(layout)
    if not plan:
        raise TooLargeError(
            "The network is too wide for exact inference. Sample it, and use from_data."
        )
    done = exact.run(plan, potential.values)
    if done.log_partition == -np.inf:
        raise InfeasibleError(
            "The network's zeros leave no possible state. Correct its factors."
        )
    marginals = done.marginals()
    scopes = [tuple(sorted(variables)) for variables in axes]
    return [layout.table(marginals, layout.place[scope]) for scope in scopes]


def _check_cpd(table: LabelledArray) -> None:
    sums = table.values.sum(axis=0)
    errors = np.abs(sums - 1)
    if errors.max() > _CPD_TOLERANCE:
        raise InputError(
            f"A column of the CPD of {table.variables[0]!r} sums to "
            f"{sums.flat[errors.argmax()]:.4g}, and each must sum to 1. "
            "Check whether the CPD is transposed."
        )


def _check_covered(network: Any, covered: set[Label], kind: str) -> None:
    """Refuse a network that has no table for one of its variables."""
    if hasattr(network, "get_variable_nodes"):
        return  # a factor graph has nodes for its factors too, in several forms
    variables = list(network.nodes)
    if hasattr(network, "clique_beliefs"):  # a cluster graph's nodes are sets
        variables = [name for cluster in network.nodes for name in cluster]
    bare = [name for name in variables if name not in covered]
    if bare:
        raise InputError(
            f"The network has no {kind} for [{quoted(bare)}]. Add one for each."
        )
