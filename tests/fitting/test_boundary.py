"""Zeros that the tables force without showing them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import kinteg_pgm as kp
from tests.reference import full_table, margin, table


def possible_states(cards, scopes, given):
    """One linear program: scale a solution up until every possible state holds 1."""
    matrix = kp.marginalisation_matrix(len(cards), cards, scopes).toarray()
    size = matrix.shape[1]
    equations = np.hstack([matrix, matrix, -given[:, None]])
    costs = np.concatenate([-np.ones(size), np.zeros(size + 1)])
    bounds = [(0, 1)] * size + [(0, None)] * (size + 1)
    found = linprog(costs, A_eq=equations, b_eq=0 * given, bounds=bounds)
    return (found.x[:size] > 0.5).reshape(cards, order="F")


@pytest.mark.parametrize("seed", range(12))
def test_the_support_is_that_of_a_linear_program(seed):
    rng = np.random.default_rng(seed)
    cards = [2, 3, 2, 3, 2]
    scopes = list(itertools.combinations(range(5), 2))
    counts = rng.multinomial(14, np.full(72, 1 / 72)).reshape(cards)
    factors = [table(scope, margin(counts, range(5), scope)) for scope in scopes]
    given = np.concatenate([factor.values.ravel("F") for factor in factors])
    found = full_table(kp.min_relative_entropy(kp.KnowledgeBase(factors)))
    assert np.array_equal(found > 0, possible_states(cards, scopes, given))


def test_one_count_in_a_thousand_million_is_no_zero():
    joint = np.full((2, 2, 2), 1e9 / 6).round()
    joint[0, 0, 0] = joint[1, 1, 1] = 1
    scopes = itertools.combinations(range(3), 2)
    factors = [table(scope, margin(joint, range(3), scope)) for scope in scopes]
    found = full_table(kp.min_relative_entropy(kp.KnowledgeBase(factors)))
    assert found[0, 0, 0] == pytest.approx(1e-9, rel=0.05)


def test_listed_states_keep_every_record_and_lose_those_that_vanish(data):
    records = pd.read_csv(data / "records" / "soybean.csv").iloc[:, 11:23]
    kb = kp.KnowledgeBase.from_data(records)
    model = kp.min_relative_entropy(kb)
    assert np.isfinite(model.log_probability(records)).all()
    shown = kp.barycenter(kb).sample(20_000, seed=0)  # it has only the zeros that show
    logs = model.log_probability(shown)
    assert np.isinf(logs).any() and logs[np.isfinite(logs)].min() > np.log(1e-10)
