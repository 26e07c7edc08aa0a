"""Covers, against exhaustive search and known chromatic indices."""

import dataclasses
import os
import random
import subprocess
import sys
from collections import Counter
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from kinteg_pgm.core.errors import InputError
from kinteg_pgm.integration.cover import (
    Cover,
    checked_families,
    cliques,
    minimal_cover,
    programs,
)
from kinteg_pgm.knowledge.base import KnowledgeBase
from kinteg_pgm.knowledge.domain import Domain

PETERSEN = list(nx.petersen_graph().edges)


def knowledge(scopes, names=None):
    """Tables of unequal weight, so that the layout's order is not the order given."""
    scopes = [tuple(scope) for scope in scopes]
    names = names or range(len(scopes))
    domain = Domain({v: [0, 1] for scope in scopes for v in scope})
    axes = [tuple(sorted(domain.index[v] for v in scope)) for scope in scopes]
    weights = [1 + (name * 0.618034) % 1 for name in names]
    return KnowledgeBase.from_arrays(
        domain, names, axes, [np.ones(2 ** len(a)) for a in axes], weights
    )


def assert_valid(scopes, families):
    assert sorted(i for family in families for i in family) == list(range(len(scopes)))
    for family in families:
        variables = [v for i in family for v in scopes[i]]
        assert 0 < len(variables) == len(set(variables))


def cover_of(scopes):
    scopes = list(scopes)
    cover = minimal_cover(knowledge(scopes))
    assert_valid(scopes, cover.families)
    assert 1 <= cover.lower_bound <= len(cover.families)
    return cover


def exhaustive(scopes):
    def fits(rest, families, most):
        if not rest:
            return True
        scope, room = set(rest[0]), [*families, set()][:most]
        options = (
            [*families[:f], used | scope, *families[f + 1 :]]
            for f, used in enumerate(room)
            if not used & scope
        )
        return any(fits(rest[1:], option, most) for option in options)

    return next(
        most
        for most in range(1, len(scopes) + 1)
        if fits(sorted(scopes, key=len)[::-1], [], most)
    )


def random_scopes(rng, variables, tables, widths):
    return [
        tuple(sorted(rng.sample(range(variables), rng.choice(widths))))
        for _ in range(tables)
    ]


def small_case(seed):
    rng = random.Random(seed)
    variables = rng.randint(4, 10)
    scopes = random_scopes(rng, variables, rng.randint(1, 10), [1, 2, 2, 3, 3, 4])
    scopes += rng.choices(scopes, k=rng.randint(0, 2))
    return scopes + [tuple(range(variables))] * (seed % 5 == 0)


def flower_snark(n):
    spokes = [(4 * i, 4 * i + k) for i in range(n) for k in (1, 2, 3)]
    rings = [
        [4 * i + 1 for i in range(n)],
        [4 * i + k for k in (2, 3) for i in range(n)],
    ]
    return spokes + [
        tuple(sorted(edge)) for ring in rings for edge in nx.cycle_graph(ring).edges
    ]


def test_small_cases_equal_exhaustive_search():
    for scopes in map(small_case, range(300)):
        cover = cover_of(scopes)
        assert len(cover.families) == cover.lower_bound == exhaustive(scopes), scopes


def test_set_cover_alone_equals_exhaustive_search():
    for scopes in map(small_case, range(40)):
        homes, bound = cliques.solve(scopes, list(range(len(scopes))), 1)
        assert_valid(
            scopes,
            [
                [j for j, home in enumerate(homes) if home == f]
                for f in range(max(homes) + 1)
            ],
        )
        assert max(homes) + 1 == bound == exhaustive(scopes), scopes


def test_generated_cliques_give_true_bounds_and_good_covers(monkeypatch):
    monkeypatch.setattr(cliques, "MOST_CLIQUES", 0)
    proved = 0
    for scopes in [PETERSEN, *map(small_case, range(30))]:
        homes, bound = cliques.solve(scopes, list(range(len(scopes))), 1)
        assert_valid(
            scopes,
            [
                [j for j, home in enumerate(homes) if home == f]
                for f in range(max(homes) + 1)
            ],
        )
        assert bound <= exhaustive(scopes) <= max(homes) + 1, scopes
        proved += bound == max(homes) + 1
    assert proved >= 28


def test_generated_cliques_prove_what_counting_cannot():
    # The seven lines of the Fano plane meet pairwise.
    # The chain only multiplies the cliques.
    fano = [tuple(sorted((i + step) % 7 for step in (0, 1, 3))) for i in range(7)]
    cover = cover_of([*fano, *[(v, v + 1) for v in range(6, 40)] * 3])
    assert len(cover.families) == cover.lower_bound == 7


def test_a_solver_stopped_at_its_node_limit_claims_nothing_false(monkeypatch):
    monkeypatch.setattr(programs, "_NODES", 0)
    scopes = list(combinations(range(8), 2))
    homes, bound = cliques.solve(scopes, list(range(len(scopes))), 1)
    assert_valid(
        scopes,
        [
            [j for j, home in enumerate(homes) if home == f]
            for f in range(max(homes) + 1)
        ],
    )
    assert bound <= 7


def test_an_unproved_cover_states_its_gap():
    # A snark needs 4 families, but even the relaxed set cover allows 3.
    cover = cover_of(flower_snark(21))
    assert (len(cover.families), cover.lower_bound, cover.gap, cover.optimal) == (
        4,
        3,
        1,
        False,
    )
    assert (
        str(cover).splitlines()[0]
        == "Cover of 4 families, lower bound 3, gap 1: not proved minimal"
    )


KNOWN = {
    "one table": ([(0, 1)], 1),
    "pairs of 35": (combinations(range(35), 2), 35),
    "pairs of 36": (combinations(range(36), 2), 35),
    "pairs of 200": (combinations(range(200), 2), 199),
    "triples of 20": (combinations(range(20), 3), 190),  # Baranyai's theorem
    "grid": (nx.grid_2d_graph(100, 100).edges, 4),
    "windows": ([(v, v + 1, v + 30, v + 31) for v in range(600) if v % 30 < 29], 4),
    "chain": (nx.path_graph(10_000).edges, 2),
    "odd cycle": (nx.cycle_graph(1_001).edges, 3),
    "star": (nx.star_graph(5_000).edges, 5_000),
    "Petersen graphs": (
        [(a + 10 * i, b + 10 * i) for i in range(1_000) for a, b in PETERSEN],
        4,
    ),
    "repeated pentagon": (list(nx.cycle_graph(5).edges) * 40, 100),
    "pairs of 9 with a tail": ([*combinations(range(9), 2), (8, 9), (9, 10)], 9),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_minimum_is_reached_and_proved(name):
    scopes, fewest = KNOWN[name]
    cover = cover_of(scopes)
    assert (len(cover.families), cover.lower_bound, cover.optimal) == (
        fewest,
        fewest,
        True,
    )


def test_all_pairs_of_six_are_five_perfect_matchings():
    records = pd.DataFrame({name: [0, 1] for name in "ABCDEF"})
    kb = KnowledgeBase.from_data(records, scopes=2)
    families = minimal_cover(kb).families
    assert [sorted(v for i in family for v in kb.scopes[i]) for family in families] == [
        list(range(6))
    ] * 5


def test_irregular_cases_need_no_more_than_the_busiest_variable():
    rng = random.Random(0)
    nearly_all = [
        pair for pair in combinations(range(36), 2) if rng.random() < 0.97
    ] + [(v,) for v in range(0, 36, 3)]
    for scopes in nearly_all, random_scopes(rng, 1_000, 5_000, [2, 3]):
        assert len(cover_of(scopes).families) == max(
            Counter(v for scope in scopes for v in scope).values()
        )


@pytest.mark.parametrize(
    "scopes", [PETERSEN * 3, list(combinations(range(12), 2)), small_case(5)]
)
def test_the_order_of_tables_changes_nothing(scopes):
    shuffled = random.Random(0).sample(range(len(scopes)), len(scopes))
    kb = knowledge([scopes[i] for i in shuffled], shuffled)
    families = minimal_cover(kb).families
    assert [[shuffled[i] for i in family] for family in families] == cover_of(
        scopes
    ).families
    firsts = [kb.slots[family].min() for family in families]
    assert firsts == sorted(firsts)


def test_the_hash_seed_changes_nothing_and_the_solver_is_loaded_only_if_needed():
    script = f"""
import sys, pandas as pd
from kinteg_pgm.integration.cover import minimal_cover
from kinteg_pgm.knowledge.base import KnowledgeBase
records = pd.DataFrame({{str(v): [0, 1] for v in range(10)}})
print(minimal_cover(KnowledgeBase.from_data(records, 2)).families)
assert not {{"pulp", "networkx"}} & set(sys.modules)
scopes = [(str(a), str(b)) for a, b in {PETERSEN}]
print(minimal_cover(KnowledgeBase.from_data(records, scopes)).families)
"""
    runs = [{**os.environ, "PYTHONHASHSEED": seed} for seed in "12"]
    first, second = (
        subprocess.check_output([sys.executable, "-c", script], env=env) for env in runs
    )
    assert first == second


def test_a_cover_is_frozen_and_shown_briefly():
    cover = Cover([[i] for i in range(1_000)], 1_000)
    headline, *rows = repr(cover).splitlines()
    assert (
        headline == "Cover of 1,000 families, lower bound 1,000, gap 0: proved minimal"
        and len(rows) < 30
    )
    assert headline in cover._repr_html_()
    with pytest.raises(dataclasses.FrozenInstanceError):
        cover.lower_bound = 1


def test_tables_in_place_of_a_knowledge_base_are_refused():
    with pytest.raises(InputError, match="give a KnowledgeBase"):
        minimal_cover([])


@pytest.fixture
def survey():
    index = {"ab": ["a", "b"], "bc": ["b", "c"], "cd": ["c", "d"]}
    cells = {
        name: pd.MultiIndex.from_product([[0, 1]] * 2, names=axes)
        for name, axes in index.items()
    }
    return KnowledgeBase({name: pd.Series([1, 2, 3, 4], cells[name]) for name in cells})


def test_a_users_cover_keeps_its_order(survey):
    assert checked_families(survey, Cover([[1], [2, 0]], 2)) == [[1], [2, 0]]
    assert checked_families(survey, np.array([[2], [0], [1]])) == [[2], [0], [1]]


@pytest.mark.parametrize(
    ("cover", "message"),
    [
        ([[0, 1], [2]], "'ab'.* and .*'bc'.* share the variable 'b'"),
        (Cover([[0], [1, 2]], 2), "'bc'.* and .*'cd'.* share the variable 'c'"),
        ([[0, 2]], "leaves out table 'bc'"),
        ([], "leaves out table 'ab'.* and 2 more"),
        ([[0, 2], [1], [0]], "'ab'.* in family 0 and again in 2"),
        ([[0, 2], [1], []], "Family 2 .* is empty"),
        *(
            ([[0, 2], [bad]], f"has {bad!r}; give indices")
            for bad in (3, -1, 1.0, True, "bc")
        ),
        ([0, 1, 0], "Family 0 of the cover is 0; give a list"),
        *((bad, "give a Cover or a list") for bad in (2, "minimal", {0: [0]})),
    ],
)
def test_a_bad_cover_is_refused(survey, cover, message):
    with pytest.raises(InputError, match=message):
        checked_families(survey, cover)
