"""The set cover over cliques of the disjointness graph. Tables with equal scopes count as one, needed several times."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations, islice

import networkx as nx

from ...core.layout import Scope
from .programs import Clique, cover_prices, dearest_clique, fewest_cliques

MOST_SCOPES = 120
MOST_CLIQUES = 1_000
_ROUNDS = 30
_SLACK = 1e-4  # well above the solver's tolerances, so that a bound stays true when rounded up


def solve(
    scopes: Sequence[Scope], homes: list[int], bound: int
) -> tuple[list[int], int]:
    """A cover and a lower bound, neither worse than the one given."""
    needs = Counter(scopes)
    if len(needs) > MOST_SCOPES:
        return homes, bound
    count = max(homes) + 1
    cliques = _maximal_cliques(list(needs))
    listed = len(cliques) <= MOST_CLIQUES
    if not listed:
        families = [
            tuple(sorted(s for s, home in zip(scopes, homes) if home == f))
            for f in range(count)
        ]
        cliques, bound = _generate(needs, families, bound)
    if bound < count:
        chosen, least = fewest_cliques(needs, cliques)
        if listed:  # otherwise `least` holds only for the cliques that were generated
            bound = max(bound, _rounded_up(least))
        if 0 < len(chosen) < count:
            homes = _partition(scopes, chosen)
    return homes, bound


def _maximal_cliques(scopes: list[Scope]) -> list[Clique]:
    """All of them, or one more than `MOST_CLIQUES`."""
    graph = nx.empty_graph(len(scopes))
    graph.add_edges_from(
        (i, j)
        for i, j in combinations(graph, 2)
        if set(scopes[i]).isdisjoint(scopes[j])
    )
    found = islice(nx.find_cliques(graph), MOST_CLIQUES + 1)
    return sorted(tuple(sorted(scopes[i] for i in clique)) for clique in found)


def _generate(
    needs: Counter[Scope], families: list[Clique], bound: int
) -> tuple[list[Clique], int]:
    """Column generation: add cliques that are worth more than 1 at the prices of the relaxed set cover."""
    cliques = set(families)
    for _ in range(_ROUNDS):
        prices = cover_prices(needs, sorted(cliques))
        total = sum(prices[scope] * need for scope, need in needs.items())
        if _rounded_up(total) <= bound:
            break
        ranked = sorted(needs, key=lambda scope: -prices[scope] / len(scope))
        tried = {_filled([first, *ranked]) for first in ranked}
        new = {
            clique
            for clique in tried
            if sum(prices[scope] for scope in clique) > 1 + _SLACK
        }
        if not new:
            dearest, most = dearest_clique(prices)
            bound = max(
                bound, _rounded_up(total / max(most, 1))
            )  # no family is worth more than `most`
            new = {_filled([*dearest, *ranked])}
        if new <= cliques or bound == len(families):
            break
        cliques |= new
    return sorted(cliques), bound


def _filled(scopes: list[Scope]) -> Clique:
    """The maximal clique that takes each scope in turn, if it fits."""
    clique, taken = [], set[int]()
    for scope in scopes:
        if taken.isdisjoint(scope):
            clique.append(scope)
            taken.update(scope)
    return tuple(sorted(clique))


def _partition(scopes: Sequence[Scope], chosen: list[Clique]) -> list[int]:
    """Give each table one of the cliques with its scope, and number those that are used."""
    places = {
        scope: iter([f for f, clique in enumerate(chosen) if scope in clique])
        for scope in set(scopes)
    }
    numbers: dict[int, int] = {}
    return [numbers.setdefault(next(places[scope]), len(numbers)) for scope in scopes]


def _rounded_up(value: float) -> int:
    return math.ceil(max(value, 0) - _SLACK)
