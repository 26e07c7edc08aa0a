"""Each choice within the solver, forced by itself, and the solver at the extremes."""

import itertools

import numpy as np
import pytest

import kinteg_pgm as kp
from kinteg_pgm.fitting.budget import Budget
from kinteg_pgm.fitting.curvature.preconditioner import hessians
from kinteg_pgm.fitting.losses import Loss
from kinteg_pgm.fitting.oracles import ExactOracle
from kinteg_pgm.fitting.problem import Problem
from kinteg_pgm.fitting.solver import Method, Solver
from kinteg_pgm.inference import exact
from tests.precise import extreme_problem, precise_compromise
from tests.reference import (
    cards_of,
    convex_compromise,
    frustrated,
    full_table,
    margin,
    random_factors,
    table,
)

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

METHODS = {
    "stages alone": Method(fast_path=False),
    "passes": Method(fast_path=False, hessians=("passes",)),
    "draws": Method(fast_path=False, hessians=("draws",)),
    "cliques": Method(fast_path=False, hessians=("cliques",)),
    "no Hessian": Method(fast_path=False, hessians=()),
    "newton": Method(newton=True, hessians=("passes",)),
    "sparse equations": Method(dense_equations=False),
}


def oracle_and_problem(kb):
    weights = kb.layout.per_cell(kb.weights[kb.order])
    allowed = np.ones(kb.layout.size, bool)
    problem = Problem(kb.layout, Loss(kb.probabilities, weights, allowed), {}, None)
    return ExactOracle(problem.model, exact.plan(problem.model.layout)), problem


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(8))
def test_each_method_against_a_convex_solver(method, seed):
    rng = np.random.default_rng(seed)
    share = 0.2 * (seed % 2)
    factors = frustrated(rng, share) if seed < 4 else random_factors(rng, 4, 6, share)
    weights = rng.uniform(1, 5, 6)
    kb = kp.KnowledgeBase(factors, weights)
    oracle, problem = oracle_and_problem(kb)
    fit = Solver(oracle, 1e-6, Budget(20_000), METHODS[method]).solve(problem)
    found = full_table(kp.Model(kb.domain, fit.potential))
    assert fit.converged
    assert found == pytest.approx(convex_compromise(factors, weights, False), abs=1e-4)


@pytest.mark.parametrize("way", ["passes", "states", "draws", "cliques"])
def test_each_hessian_against_the_whole_joint(way):
    rng = np.random.default_rng(0)
    oracle, problem = oracle_and_problem(kp.KnowledgeBase(frustrated(rng, 0)))
    states = np.indices([3] * 4, np.uint16).reshape(4, -1)
    if way == "states":
        oracle.plan = exact.Enumeration(oracle.model.layout, states)
    theta = rng.normal(0, 0.5, 54)
    indicators = np.eye(54)[oracle.model.tables.locate(states)].sum(axis=0)
    p = np.exp(indicators @ theta)
    covariance = np.cov(indicators.T, aweights=p, ddof=0)
    extra = np.full(54, 1e-3)
    marginals = oracle.evaluate(theta)[1]
    inverse = hessians(oracle, problem.cells)[way].inverse(theta, marginals, extra)
    right = rng.normal(size=54)
    expected = np.linalg.solve(covariance + np.diag(extra), right)
    assert inverse(right) == pytest.approx(expected, abs=20 if way == "draws" else 1e-5)


@pytest.mark.parametrize("seed", range(70))
def test_extreme_cells_counts_and_weights_against_120_digits(seed):
    factors, weights = extreme_problem(seed)
    expected = precise_compromise(factors, weights, keep_zeros=False)
    kb = kp.KnowledgeBase(factors, weights)
    found = full_table(kp.min_relative_entropy(kb, zeros="relax"))
    assert found == pytest.approx(expected, abs=2e-6)
    for factor in factors:
        ours, theirs = (
            margin(joint, cards_of(factors), factor.variables)[factor.values > 0]
            for joint in (found, expected)
        )
        assert ours == pytest.approx(theirs, rel=2e-4, abs=0)


@pytest.mark.parametrize("linked", [False, True])
def test_thousands_of_cells_with_relaxed_zeros_and_no_joint(linked):
    """Each triangle is a problem of its own, even if all of them share a variable."""
    rng = np.random.default_rng(0)
    shape = (3, 3)
    parts = []
    for _ in range(200):
        values = rng.gamma(0.6, size=(3, *shape)) * (rng.random((3, *shape)) > 0.2)
        values[:, 0, 0] += 0.1
        parts.append(values / values.sum(axis=(1, 2), keepdims=True))
    pairs = list(itertools.combinations(range(3), 2))
    if linked:
        stacked = np.array(parts) / len(parts)
        factors = [table([9, *pair], stacked[:, i]) for i, pair in enumerate(pairs)]
    else:
        factors = [
            table([3 * k + v for v in pair], values)
            for k, part in enumerate(parts)
            for pair, values in zip(pairs, part)
        ]
    model = kp.min_relative_entropy(kp.KnowledgeBase(factors), zeros="relax")
    for k in range(0, 200, 50):
        own = list(map(table, pairs, parts[k]))
        if linked:
            found = model.query([0, 1, 2], {9: k})
        else:
            found = model.query([3 * k, 3 * k + 1, 3 * k + 2])
        expected = precise_compromise(own, [1, 1, 1], keep_zeros=False)
        assert found.values == pytest.approx(expected, abs=1e-4 if linked else 1e-6)
