"""Proofs that hard statements cannot hold together."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import kinteg_pgm as kp
from kinteg_pgm.core.potential import Potential, log
from kinteg_pgm.knowledge.bounds import contradiction


def table(names, values):
    values = np.array(values, float)
    index = pd.MultiIndex.from_product(map(range, values.shape), names=list(names))
    return pd.Series(values.ravel(), index)


def exact(names, values, **options):
    return kp.Table(table(names, values), exact=True, **options)


def blamed(statements, prior=None, **options):
    states = {"a": [0, 1], "b": [0, 1]}
    kb = kp.KnowledgeBase({**statements, "soft": table("ab", [[1, 2], [3, 4]])})
    assert kb.state_names.items() >= states.items()
    slots = contradiction(kb.table_set, prior, **options)
    return slots and {kb.names[kb.order[slot]] for slot in slots}


def a_given_b(share):
    return kp.Probability({"a": 1}, {"b": 1}, equals=share)


def test_case_42_two_exact_tables():
    statements = {"one": exact("a", [30, 70]), "bystander": exact("b", [1, 1])}
    assert blamed({**statements, "two": table("a", [5000, 5000])}) is None
    assert blamed({**statements, "two": exact("a", [5000, 5000])}) == {"one", "two"}


def test_ranges_and_means():
    low = kp.Probability({"a": 1}, between=(0.1, 0.3))
    assert blamed({"low": low, "mean": kp.Mean("a", 0.3)}) is None
    assert blamed({"low": low, "mean": kp.Mean("a", 0.30001)}) == {"low", "mean"}


def test_a_cycle_needs_the_junction_tree():
    cycle = {x + y: exact(x + y, [[5, 45], [45, 5]]) for x, y in combinations("abc", 2)}
    assert blamed({**cycle, "cd": exact("cd", [[1, 1], [1, 1]])}) == set(cycle)
    assert blamed(cycle, memory_limit=100) is None


@pytest.mark.parametrize("shares", [(0.3, 0.5), (0, 0.5), (0, 1)])
def test_conditionals_that_need_an_impossible_condition(shares):
    pair = {"one": a_given_b(shares[0]), "two": a_given_b(shares[1])}
    assert blamed(pair) == set(pair)
    assert blamed({**pair, "never": exact("b", [1, 0])}) is None


@pytest.mark.parametrize("rare", [1e-6, 1e-10, 1e-14])
def test_a_rare_condition_is_possible(rare):
    assert blamed({"b": exact("b", [1, rare]), "a": a_given_b(0.3)}) is None


def test_the_priors_zeros():
    prior = Potential.from_tables([2, 2], [((0, 1), log(np.eye(2)))])
    statements = {"a": exact("a", [3, 7]), "b": exact("b", [4, 6])}
    assert blamed(statements) is None
    assert blamed(statements, prior) == {"a", "b"}
    assert blamed({"a": a_given_b(0.3)}, prior) == {"a"}


def test_the_zeros_of_otherwise():
    jobs = pd.Series({"yes": 9, "no": 5}).rename_axis("job")
    statements = {
        "jobs": kp.Table(jobs, where={"a": 1}, otherwise="none"),
        "children": kp.Probability({"a": 0, "job": "yes"}, equals=0.1),
    }
    assert blamed(statements) == set(statements)


def test_a_long_chain_gives_a_short_proof():
    chain = {
        i: exact([f"x{i}", f"x{i + 1}"], [[9, 1], [2, 8]], given=[f"x{i}"])
        for i in range(300)
    }
    assert blamed(chain) is None
    # One step leaves P(1) up to 0.8, and two steps up to 0.66.
    high = kp.Probability({"x200": 1}, between=(0.7, 1))
    assert blamed({**chain, "high": high}) == {198, 199, "high"}
