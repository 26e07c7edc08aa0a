import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination
from scipy.special import rel_entr

import kinteg_pgm as kp
from tests.reference import (
    aggregated,
    cards_of,
    clustered_records,
    full_table,
    joint_of,
    margin,
    random_factors,
    table,
)


@given(
    st.integers(0, 10**6),
    st.sampled_from([0, 0.3]),
    st.sampled_from(["uniform", "weights", "gamma"]),
)
def test_against_brute_force(seed, zeros, kind):
    rng = np.random.default_rng(seed)
    factors = random_factors(rng, 6, 6, zeros)
    kb = kp.KnowledgeBase(factors, rng.uniform(1, 9, 6) if kind == "weights" else None)
    families, names = kp.minimal_cover(kb).families, list(cards_of(factors))
    gamma = np.array([kb.weights[family].mean() for family in families])
    if kind == "gamma":
        gamma = rng.random(len(families)) * (np.arange(len(families)) != 1)
    model, joints = (
        kp.barycenter(kb, gamma if kind == "gamma" else None),
        [aggregated(kb, f) for f in families],
    )
    for family, joint, shown in zip(families, joints, model.aggregated):
        assert full_table(shown) == pytest.approx(
            joint, abs=1e-12
        ) and shown.log_partition() == pytest.approx(0, abs=1e-12)
        for i in family:
            assert margin(joint, names, factors[i].variables) == pytest.approx(
                factors[i].values, abs=1e-12
            )
    mean = np.prod(
        [joint**g for joint, g in zip(joints, gamma / gamma.sum())], axis=0
    ) * (joint_of(factors) > 0)
    assert model.gamma == pytest.approx(gamma / gamma.sum())
    assert full_table(model) == pytest.approx(mean / mean.sum(), abs=1e-12)


def test_the_papers_closed_form_and_pgmpys_inference_on_the_export():
    rng = np.random.default_rng(0)
    factors = [
        table(pair, rng.dirichlet(np.ones(9)).reshape(3, 3))
        for pair in itertools.combinations(range(6), 2)
    ]
    model, expected = (
        kp.barycenter(kp.KnowledgeBase(factors)),
        joint_of([table(f.variables, f.values**0.2) for f in factors]),
    )
    assert full_table(model) == pytest.approx(expected, abs=1e-12)
    answer = (
        VariableElimination(model.to_pgmpy())
        .query([4, 1], {0: 2}, show_progress=False)
        .normalize(inplace=False)
    )
    assert answer.values == pytest.approx(
        margin(expected[2], range(1, 6), answer.variables) / expected[2].sum(),
        abs=1e-12,
    )


def divergences(model):
    return np.array(
        [
            rel_entr(full_table(model), full_table(joint)).sum()
            for joint in model.aggregated
        ]
    )


@given(st.integers(0, 10**6), st.sampled_from([0, 0.2]))
def test_minimax_weights_satisfy_proposition_1(seed, zeros):
    model = kp.barycenter(
        kp.KnowledgeBase(random_factors(np.random.default_rng(seed), 4, 7, zeros)),
        "minimax",
    )
    found = divergences(model)
    assert found[model.gamma > 0] == pytest.approx(-model.log_partition(), abs=1e-6)
    assert found.max() <= -model.log_partition() + 1e-6


def test_minimax_weights_and_the_report_by_sampling():
    kb = kp.KnowledgeBase.from_data(
        clustered_records(np.random.default_rng(0), 500, [3] * 6, concentration=0.5),
        smoothing=1,
    )
    exact, sampled = (
        kp.barycenter(kb, "minimax"),
        kp.barycenter(kb, "minimax", seed=0, memory_limit=0),
    )
    found = sampled.report
    sampled.memory_limit = 1e9
    assert (
        divergences(sampled).max() - divergences(exact).max()
        < 0.01
        < divergences(kp.barycenter(kb)).max() - divergences(exact).max()
    )
    truth = kp.barycenter(kb, sampled.gamma).report.marginals
    assert (np.abs(found.marginals - truth) < 5 * found.standard_errors + 1e-4).all()


@pytest.mark.parametrize(
    "internal",
    [
        lambda model: model.report,
        lambda model: kp.population(model, 50, seed=0),
        lambda model: model.draw(10, seed=0),
        lambda model: model.to_pgmpy(),
    ],
    ids=["report", "population", "draw", "to_pgmpy"],
)
def test_internal_work_leaves_the_diagnostics_of_the_last_query(internal):
    tables = [table("AB", [[30, 10], [20, 40]]), table("BC", [[5, 45], [40, 10]])]
    model = kp.barycenter(kp.KnowledgeBase(tables), seed=0, memory_limit=0)
    model.query("C", {"A": 0}, seed=0)
    of_query = model.diagnostics
    assert of_query.standard_error.index.name == "C"
    internal(model)
    assert model.diagnostics is of_query
    assert model.report.standard_errors is not None

    model.memory_limit = 1e9
    model.query("C")
    assert model.diagnostics is None


@pytest.mark.parametrize("gamma", [[1], [1, -1], [0, 0], "equal", [1, np.nan]])
def test_bad_gamma(gamma):
    with pytest.raises(kp.InputError, match="gamma is"):
        kp.barycenter(kp.KnowledgeBase([table("A", [1, 2]), table("A", [2, 2])]), gamma)


def largest_gap(first, second, errors):
    return max(
        (
            np.abs(first[v].values - second[v].values) / (errors[v].to_numpy() + 2e-5)
        ).max()
        for v in first
    )


@pytest.mark.parametrize("smoothing", [1, 0])
def test_the_papers_experiment_agrees_across_seeds(data, smoothing):
    records = pd.read_csv(data / "records" / "soybean.csv").iloc[:, :35]
    model = kp.barycenter(kp.KnowledgeBase.from_data(records, smoothing=smoothing))
    assert len(model.kb) == 595 and len(model.families) == 35
    assert (
        model.sample(1500, seed=0).shape == (1500, 35) and model.diagnostics.converged
    )
    first, errors = model.marginals(seed=1), model.diagnostics.standard_error
    second = model.marginals(seed=2)
    assert (
        largest_gap(first, second, np.hypot(errors, model.diagnostics.standard_error))
        < 4.5
    )


@pytest.mark.parametrize(
    ("name", "columns"), [("nltcs_train", slice(None)), ("soybean", slice(18, 35))]
)
def test_chains_match_the_exact_engine_on_real_tables(data, name, columns):
    model = kp.barycenter(
        kp.KnowledgeBase.from_data(
            pd.read_csv(data / "records" / f"{name}.csv").iloc[:, columns]
        )
    )
    sampler = kp.GibbsSampler(model)
    assert (
        largest_gap(
            sampler.marginals(seed=0),
            model.marginals(),
            sampler.diagnostics.standard_error,
        )
        < 4.5
    )
    assert model.diagnostics is None
