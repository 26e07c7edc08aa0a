"""A Bayesian network, changed as little as it takes to meet new statements."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ...core.errors import (
    InfeasibleError,
    InputError,
    check_flag,
    quoted,
    within_memory,
)
from ...core.potential import Potential, log
from ...core.runtime import blas_threads
from ...inference.exact import MEMORY_LIMIT, Plan
from ...inference.exact.conditionals import Conditional, with_ancestors
from ...knowledge.assembly import unpack
from ...knowledge.base import KnowledgeBase
from ...knowledge.domain import Domain
from ...knowledge.labels import MOST_CHOICES
from ...knowledge.networks import network_tables
from ...knowledge.sources import checked_states
from ...knowledge.statements import Statement
from ...knowledge.statements.checks import variables_of
from ...knowledge.statements.states import full_lists
from ...model import bayesian
from ...model.comparison import row_offsets
from ...model.model import Model, checked_memory_limit
from ...model.report import Report
from ..entropy import conditions_for, min_relative_entropy
from ..prior import with_prior
from .lagrangian import Divergence
from .networks import Networks, plan_for
from .search import Search
from .targets import Targets

if TYPE_CHECKING:
    from pgmpy.models import DiscreteBayesianNetwork

Array = np.ndarray

_NO_DIVERGENCE = 1e-11  # nats: round-off, or an error of about 1e-6 in a probability
_RULED_OUT = -600.0  # a tilt below this stands for a zero, which the targets impose


@within_memory
def revise(
    network: Any,
    kb: Any,
    keep_structure: bool = True,
    *,
    weights: Any = None,
    state_names: Any = None,
    **options: Any,
) -> "DiscreteBayesianNetwork":
    """The Bayesian network closest to this one that meets some statements.

    Closest means least KL(revised || network). As in `min_relative_entropy`,
    statements that conflict get their compromise, here with a warning, and a
    conditional says nothing about its condition. Only the ancestors of the statements'
    variables change.

    Parameters
    ----------
    network : DiscreteBayesianNetwork
        With its CPDs. It is left as it is, and its zeros hold.
    kb : KnowledgeBase, or a list or dict of tables and statements
        What the revised network must meet.
    keep_structure : bool, default True
        Whether to keep the edges. The result is then the best of several local optima.
        Otherwise it is the exact optimum, with the further edges that this takes.
    weights, state_names : optional
        As in `KnowledgeBase`, unless `kb` is one already.
    **options
        Those of `min_relative_entropy`, such as `zeros`, `tol` and `prior_weight`.

    Returns
    -------
    DiscreteBayesianNetwork
        Its attribute `report` compares it with the statements, and `divergence` is
        KL(revised || network) in nats.

    Raises
    ------
    InfeasibleError
        If the edges cannot hold some statements. It names a smallest set of them.

    Examples
    --------
    >>> import pandas as pd
    >>> from pgmpy.models import DiscreteBayesianNetwork
    >>> from kinteg_pgm import Probability
    >>> days = pd.DataFrame({"rain": [0, 0, 0, 1, 1, 1], "wet": [0, 0, 1, 0, 1, 1]})
    >>> network = DiscreteBayesianNetwork([("rain", "wet")]).fit(days)
    >>> revised = revise(network, [Probability({"wet": 1}, equals=0.8)])
    >>> revised.get_cpds("rain").values.round(3).tolist()
    [0.4, 0.6]
    """
    check_bayesian(network, "network")
    kb, _ = with_prior(_knowledge_base(kb, network, weights, state_names), network)
    domain = kb.domain
    _check_new_variables(kb, check_flag("keep_structure", keep_structure))
    cpds = {each.variable: each for each in _conditionals(domain, network)}
    stated = {v for scope in kb.layout.scopes for v in scope}
    ancestors = with_ancestors(stated, bayesian.known_parents(domain))
    before = [cpds[v] for v in sorted(ancestors) if v in cpds]
    kept = [cpds[v] for v in sorted(cpds) if v not in ancestors]

    # What lies below the ancestors has no say, so it is left out of the fit.
    prior = Model(domain, _product(domain, before))
    limit = checked_memory_limit(options.get("memory_limit", MEMORY_LIMIT))
    plan = plan_for(before, kb.layout, limit)  # too wide a network is refused at once
    model = min_relative_entropy(kb, prior, **options)
    report = cast(Report, model.report)
    if report.likeliest and not report.consistent:
        warnings.warn(
            "The statements conflict, with each other or through the network's zeros. "
            f"Their compromise is up to {report.max_error:.2g} off; see the report.",
            stacklevel=3,
        )
    if keep_structure:
        with blas_threads(1):
            after, report = _on_same_edges(model, prior, before, plan, options)
        revised = bayesian.bayesian_network(domain, [*after, *kept])
        model = Model(domain, _product(domain, after), memory_limit=limit)
    else:
        logs = [*model.potential.tables(), *_product(domain, kept).tables()]
        whole = Potential.from_tables(domain.cards, logs)
        revised = bayesian.exact(domain, whole, connected=False)
    revised.latents = set(network.latents)
    revised.report = report
    revised.divergence = bayesian.divergence(model.engine, prior.engine)
    return revised


def check_bayesian(network: Any, what: str) -> None:
    """Refuse anything but a pgmpy model with CPDs."""
    if not hasattr(network, "cpds"):
        raise InputError(
            f"{what} is a {type(network).__name__}; give a DiscreteBayesianNetwork. "
            "A Model becomes one with to_bayesian_network()."
        )


def _knowledge_base(
    sources: Any, network: Any, weights: Any, state_names: Any
) -> KnowledgeBase:
    """Where statements mention only some states, the network has the rest."""
    if isinstance(sources, KnowledgeBase):
        if weights is not None or state_names is not None:
            raise InputError("Give weights and state_names to the KnowledgeBase.")
        return sources
    _, _, entries = unpack(sources)
    statements = [each for each in entries.values() if isinstance(each, Statement)]
    names = {name for each in statements for name in variables_of(each)}
    names -= {name for _, name, _ in full_lists(entries)}
    states = {name: own for name, own in network.states.items() if name in names}
    given = {name: list(own) for name, own in checked_states(state_names).items()}
    return KnowledgeBase(sources, weights, states | given)


def _check_new_variables(kb: KnowledgeBase, keep_structure: bool) -> None:
    """One that no statement ties to the network is most likely misspelt."""
    import networkx as nx  # slow to import

    domain = kb.domain
    known = {domain.index[name] for name in domain.nodes}
    if not keep_structure:
        parts = nx.connected_components(nx.Graph(kb.layout.edges()))
        known = known.union(*[part for part in parts if part & known])
    for v, name in enumerate(domain.names):
        if v not in known:
            raise InputError(
                f"The network lacks {name!r}, of {kb.describe(kb.layout.tables_of[v])}."
                f" Its variables are {quoted(domain.nodes, MOST_CHOICES)}. Correct the "
                "name or, to add a variable, state it together with one of those and "
                "pass keep_structure=False."
            )


def _conditionals(domain: Domain, network: Any) -> list[Conditional]:
    return [
        Conditional.of(
            domain.variable(table.variables[0]),
            *domain.align(table.variables, table.states, table.values),
        )
        for table in network_tables(network)
    ]


def _product(domain: Domain, cpds: Sequence[Conditional]) -> Potential:
    tables = [(each.scope, log(each.table)) for each in cpds]
    return Potential.from_tables(domain.cards, tables)


def _on_same_edges(
    model: Model,
    prior: Model,
    before: list[Conditional],
    plan: Plan,
    options: dict[str, Any],
) -> tuple[list[Conditional], Report]:
    """The new CPDs, given the revision that is free to have any edges."""
    report = cast(Report, model.report)
    kb = report.kb
    # The free revision has every state that any other may have, and is a good start.
    joints, _ = model.engine.marginals([each.scope for each in before], {}, 0)
    start = [each.fitted_to(joint) for each, joint in zip(before, joints)]
    networks = Networks(start, kb.layout, plan)
    own = kb.table_set.measurements
    targets = Targets.of(own, kb.layout, report.marginals, report.tol)
    network = networks.at(log(Networks.flat(start)))
    projected = Model(model.domain, _product(model.domain, start))
    is_met = targets.errors(network.marginals).max(initial=0) <= report.tol
    if (
        not is_met
        or bayesian.divergence(model.engine, projected.engine) > _NO_DIVERGENCE
    ):
        tilt = _tilt(model, prior, options)
        divergence = Divergence(networks, Networks.flat(before), tilt)
        search = Search(divergence, network.logs, report.tol)
        network, _, error = search.best(targets)
        if error > report.tol:
            raise _cannot_hold(kb, search, targets, network.marginals)
    report = replace(report, marginals=network.marginals, errors=(), likeliest=False)
    return networks.conditionals(network), report


def _tilt(model: Model, prior: Model, options: dict[str, Any]) -> Array:
    """The log-tables that put the fitted conditionals into the prior."""
    report = cast(Report, model.report)
    kb = report.kb
    fit = partial(min_relative_entropy, prior=prior, **options)
    conditions = conditions_for(kb, prior.potential, fit, 0, {})
    shares = np.split(report.comparison.fitted, row_offsets(kb.table_set)[1:-1])
    tilt = np.zeros(kb.layout.size)
    for slot, logs in conditions(dict(enumerate(shares))).items():
        tilt[kb.layout.spans[slot]] = np.where(logs > _RULED_OUT, logs, 0)
    return tilt


def _cannot_hold(
    kb: KnowledgeBase, search: Search, targets: Targets, marginals: Array
) -> InfeasibleError:
    """Blame the worst met statement if it fails alone, and else drop the others."""
    errors = np.zeros(len(kb))
    np.maximum.at(errors, targets.slots, targets.errors(marginals))
    needed = errors.argsort(kind="stable").tolist()
    error = float(errors.max())
    for dropped in [needed[:-1], *[[slot] for slot in needed]]:
        rest = [slot for slot in needed if slot not in dropped]
        if 0 < len(rest) < len(needed):
            rows = np.isin(targets.slots, rest)
            found = search.best(targets.taken(rows), any_will_do=True)
            if found.error > search.tol:
                needed = rest
                error = found.error
    together = " together" if len(needed) > 1 else ""
    return InfeasibleError(
        f"The network's edges cannot hold {kb.describe(needed)}{together}: the nearest "
        f"CPDs found are {error:.2g} off. Add an edge between the variables, or pass "
        "keep_structure=False."
    )
