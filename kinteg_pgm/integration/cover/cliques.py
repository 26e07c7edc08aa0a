"""The set cover over cliques of the disjointness graph.

Tables with equal scopes count as one scope, whose `demand` is their number.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations, islice

import networkx as nx

from ...core.layout import Scope
from .programs import Clique, dual_prices, fewest_cliques, heaviest_clique
from .search import family_count

# These keep the programs to seconds. Past them, a cover may stay unproved.
MOST_SCOPES = 120
MOST_CLIQUES = 1_000  # with more, only the useful ones are generated
_MOST_ROUNDS = 30  # of column generation

_SLACK = 1e-4  # well above the solver's tolerances, so a bound rounded up stays true


def solve(
    scopes: Sequence[Scope], colouring: list[int], bound: int
) -> tuple[list[int], int]:
    """A cover and a lower bound, neither worse than the one given."""
    demand = Counter(scopes)
    if len(demand) > MOST_SCOPES:
        return colouring, bound
    families = family_count(colouring)
    cliques = _maximal_cliques(list(demand))
    all_listed = len(cliques) <= MOST_CLIQUES
    if not all_listed:
        cliques, bound = _generate_cliques(
            demand, _as_cliques(scopes, colouring), bound
        )
    if bound >= families:
        return colouring, bound

    chosen, least = fewest_cliques(demand, cliques)
    if all_listed:  # otherwise `least` holds only for the cliques that were generated
        bound = max(bound, _round_up(least))
    if 0 < len(chosen) < families:
        colouring = _as_colouring(scopes, chosen)
    return colouring, bound


def _maximal_cliques(scopes: list[Scope]) -> list[Clique]:
    """All of them, or one more than `MOST_CLIQUES`."""
    graph = nx.empty_graph(len(scopes))
    for i, j in combinations(range(len(scopes)), 2):
        if set(scopes[i]).isdisjoint(scopes[j]):
            graph.add_edge(i, j)
    found = islice(nx.find_cliques(graph), MOST_CLIQUES + 1)
    return sorted(tuple(sorted(scopes[i] for i in clique)) for clique in found)


def _generate_cliques(
    demand: Counter[Scope], cover: list[Clique], bound: int
) -> tuple[list[Clique], int]:
    """Column generation, from the cliques of a cover. Returns a lower bound too.

    Each round adds cliques that are worth more than 1 at the dual prices of the
    relaxed set cover.
    """
    cliques = set(cover)
    for _ in range(_MOST_ROUNDS):
        prices = dual_prices(demand, sorted(cliques))
        total = sum(prices[scope] * tables for scope, tables in demand.items())
        if _round_up(total) <= bound:
            break
        ranked = sorted(demand, key=lambda scope: -prices[scope] / len(scope))
        new = _greedy_columns(ranked, prices)
        if not new:
            heaviest, most = heaviest_clique(prices)
            # No family is worth more than `most`, and together they are worth `total`.
            bound = max(bound, _round_up(total / max(most, 1)))
            new = {_greedy_clique([*heaviest, *ranked])}
        if new <= cliques or bound == len(cover):
            break
        cliques |= new
    return sorted(cliques), bound


def _greedy_columns(ranked: list[Scope], prices: Mapping[Scope, float]) -> set[Clique]:
    """The cliques worth more than 1, among the greedy ones from each scope."""
    tried = {_greedy_clique([first, *ranked]) for first in ranked}
    return {
        clique
        for clique in tried
        if sum(prices[scope] for scope in clique) > 1 + _SLACK
    }


def _greedy_clique(scopes: list[Scope]) -> Clique:
    """The maximal clique that takes each scope in turn, if it fits."""
    clique = []
    taken: set[int] = set()
    for scope in scopes:
        if taken.isdisjoint(scope):
            clique.append(scope)
            taken.update(scope)
    return tuple(sorted(clique))


def _as_cliques(scopes: Sequence[Scope], colouring: list[int]) -> list[Clique]:
    families: list[list[Scope]] = [[] for _ in range(family_count(colouring))]
    for scope, family in zip(scopes, colouring):
        families[family].append(scope)
    return [tuple(sorted(family)) for family in families]


def _as_colouring(scopes: Sequence[Scope], cliques: list[Clique]) -> list[int]:
    """Give each table a clique with its scope, and number the cliques that are used."""
    free = {
        scope: [i for i, clique in enumerate(cliques) if scope in clique]
        for scope in set(scopes)
    }
    family_of_clique: dict[int, int] = {}
    colouring = []
    for scope in scopes:
        clique = free[scope].pop(0)
        if clique not in family_of_clique:
            family_of_clique[clique] = len(family_of_clique)
        colouring.append(family_of_clique[clique])
    return colouring


def _round_up(value: float) -> int:
    return math.ceil(max(value, 0) - _SLACK)
