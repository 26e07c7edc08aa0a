"""The linear and integer programs, written with PuLP and solved by HiGHS."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

import pulp

from ...core.layout import Scope

Clique = tuple[Scope, ...]

_NODES = 50  # of branch and bound; a limit in seconds would make answers vary
_FEASIBLE = 2  # HiGHS's kSolutionStatusFeasible


def fewest_cliques(
    demand: Mapping[Scope, int], cliques: Sequence[Clique]
) -> tuple[list[Clique], float]:
    """The best set cover found, if any, and a lower bound for these cliques."""
    problem = pulp.LpProblem("cover", pulp.LpMinimize)
    uses = _add_unknowns(problem, "use", len(cliques), "Integer")
    problem += pulp.lpSum(uses)
    for scope, covering in _by_member(cliques, uses).items():
        problem += pulp.lpSum(covering) >= demand[scope]
    values, least = _solve(problem, uses)
    chosen = []
    for clique, times in zip(cliques, values):
        chosen += [clique] * round(times)
    return chosen, least


def dual_prices(
    demand: Mapping[Scope, int], cliques: Sequence[Clique]
) -> dict[Scope, float]:
    """The dual of the relaxed set cover: the highest prices with no clique above 1."""
    problem = pulp.LpProblem("prices", pulp.LpMinimize)
    prices = dict(
        zip(demand, _add_unknowns(problem, "price", len(demand), "Continuous"))
    )
    problem += pulp.lpSum(-tables * prices[scope] for scope, tables in demand.items())
    for clique in cliques:
        problem += pulp.lpSum(prices[scope] for scope in clique) <= 1
    values, _ = _solve(problem, prices.values())
    return {scope: max(value, 0.0) for scope, value in zip(demand, values)}


def heaviest_clique(prices: Mapping[Scope, float]) -> tuple[list[Scope], float]:
    """The disjoint scopes with the highest price found, and an upper bound on any."""
    problem = pulp.LpProblem("packing", pulp.LpMinimize)
    takes = _add_unknowns(problem, "take", len(prices), "Binary")
    problem += pulp.lpSum(-price * take for price, take in zip(prices.values(), takes))
    for sharing in _by_member(prices, takes).values():
        problem += pulp.lpSum(sharing) <= 1
    values, least = _solve(problem, takes)
    chosen = [scope for scope, taken in zip(prices, values) if round(taken) == 1]
    return chosen, -least


def _add_unknowns(
    problem: pulp.LpProblem,
    name: str,
    count: int,
    kind: Literal["Continuous", "Integer", "Binary"],
) -> list[Any]:
    return [problem.add_variable(f"{name}{i}", 0, cat=kind) for i in range(count)]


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
    # No strong branching, whose work the limit on nodes would not bound.
    solver = pulp.HiGHS(
        msg=False, gapRel=0, mip_max_nodes=_NODES, mip_pscost_minreliable=0
    )
    problem.solve(solver)
    assert problem.solverModel
    info = problem.solverModel.getInfo()
    feasible = info.primal_solution_status == _FEASIBLE
    values = [unknown.value() if feasible else 0.0 for unknown in unknowns]
    return values, info.mip_dual_bound
