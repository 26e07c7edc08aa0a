"""The linear and integer programs, written with PuLP and solved by HiGHS."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pulp

from ...core.layout import Scope

Clique = tuple[Scope, ...]

_NODES = 50
# Names are padded with zeros because PuLP 3 orders the unknowns by name, and PuLP 4 by age.


def fewest_cliques(
    needs: Mapping[Scope, int], cliques: Sequence[Clique]
) -> tuple[list[Clique], float]:
    """The best set cover found, or none, and a lower bound on any from these cliques."""
    problem = pulp.LpProblem("cover", pulp.LpMinimize)
    uses = [
        problem.add_variable(f"use{i:05}", 0, cat="Integer")
        for i in range(len(cliques))
    ]
    problem += pulp.lpSum(uses)
    for scope, covering in _by_member(cliques, uses).items():
        problem += pulp.lpSum(covering) >= needs[scope]
    values, least = _solve(problem, uses)
    return [
        clique for clique, value in zip(cliques, values) for _ in range(round(value))
    ], least


def cover_prices(
    needs: Mapping[Scope, int], cliques: Sequence[Clique]
) -> dict[Scope, float]:
    """The dual of the relaxed set cover: the highest prices at which no clique costs more than 1."""
    problem = pulp.LpProblem("prices", pulp.LpMinimize)
    prices = {
        scope: problem.add_variable(f"price{i:05}", 0) for i, scope in enumerate(needs)
    }
    problem += pulp.lpSum(-need * prices[scope] for scope, need in needs.items())
    for clique in cliques:
        problem += pulp.lpSum(prices[scope] for scope in clique) <= 1
    values, _ = _solve(problem, prices.values())
    return {scope: max(value, 0.0) for scope, value in zip(needs, values)}


def dearest_clique(prices: Mapping[Scope, float]) -> tuple[list[Scope], float]:
    """The dearest disjoint scopes found, and an upper bound on the price of any."""
    problem = pulp.LpProblem("packing", pulp.LpMinimize)
    takes = [
        problem.add_variable(f"take{i:05}", cat="Binary") for i in range(len(prices))
    ]
    problem += pulp.lpSum(-price * take for price, take in zip(prices.values(), takes))
    for sharing in _by_member(prices, takes).values():
        problem += pulp.lpSum(sharing) <= 1
    values, least = _solve(problem, takes)
    return [scope for scope, value in zip(prices, values) if value > 0.5], -least


def _by_member(
    groups: Iterable[Iterable[Any]], unknowns: Iterable[Any]
) -> dict[Any, list[Any]]:
    """For each member, the unknowns of the groups that have it."""
    found = defaultdict(list)
    for group, unknown in zip(groups, unknowns):
        for member in group:
            found[member].append(unknown)
    return found


def _solve(
    problem: pulp.LpProblem, unknowns: Iterable[Any]
) -> tuple[list[float], float]:
    """The best values found, or zeros, and the proved bound on an integer minimum."""
    with suppress(
        KeyError
    ):  # PuLP 3 stores the values, then fails to name a stop at the node limit
        problem.solve(
            pulp.HiGHS(
                msg=False, gapRel=0, mip_max_nodes=_NODES, mip_pscost_minreliable=0
            )
        )
    # Ask HiGHS itself, since PuLP 3 and 4 report the outcome differently.
    info = problem.solverModel.getInfo()
    feasible = info.primal_solution_status == 2
    return [
        unknown.value() if feasible else 0.0 for unknown in unknowns
    ], info.mip_dual_bound
