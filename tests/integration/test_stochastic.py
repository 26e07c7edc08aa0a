import itertools

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import kinteg_pgm as kp
from tests.reference import clustered_records, table, tolerance


def check_against_exact(kb, **options):
    exact = kp.min_relative_entropy(kb, **options)
    model = kp.min_relative_entropy(kb, solver="stochastic", seed=0, **options)
    truth = np.concatenate(model.exact.marginals(model.kb.layout.scopes, {}))
    assert (np.abs(truth - exact.report.marginals) < model.report.tolerances).all()
    assert (
        np.abs(model.report.marginals - truth) < 5 * model.report.standard_errors + 3e-4
    ).all()
    return model, exact


@pytest.mark.parametrize(
    ("name", "columns"), [("nltcs_train", slice(None)), ("soybean", slice(18, 35))]
)
def test_forced_on_real_tables(data, name, columns):
    records = pd.read_csv(data / "records" / f"{name}.csv").iloc[:, columns]
    model, exact = check_against_exact(kp.KnowledgeBase.from_data(records))
    sampler, truth = kp.GibbsSampler(model), model.log_partition()
    model.memory_limit = 0
    estimate = model.log_partition(seed=0)
    assert abs(estimate - truth) < 4 * estimate.standard_error < 0.1
    for asked, given in [(0, 3), (9, 2), (5, 14)]:
        variables, evidence = (
            [records.columns[asked]],
            {records.columns[given]: records.iloc[:, given].mode()[0]},
        )
        gaps = np.abs(
            sampler.query(variables, evidence, seed=0).values
            - exact.query(variables, evidence).values
        )
        assert (gaps < 0.01 + 3 * sampler.diagnostics.standard_error).all()


def test_forced_on_conflicting_tables_with_weights_a_prior_and_triples():
    records = clustered_records(
        np.random.default_rng(0), 30_000, [3] * 7, concentration=1
    )
    scopes = [*itertools.combinations(range(6), 2), (0, 2, 4)]
    tables = [
        records.sample(200 * (1 + i % 3), random_state=i)
        .value_counts(list(s))
        .unstack(fill_value=0)
        + 1
        for i, s in enumerate(scopes)
    ]
    model, _ = check_against_exact(
        kp.KnowledgeBase(tables), prior=records.value_counts([1, 5, 6]) + 1
    )
    assert model.report.max_error > 0.03 and not model.report.consistent


def test_conflicting_pairs_beyond_exact_reach():
    """Where no cycle binds, the optimum is that of the pairs that agree."""
    records = clustered_records(np.random.default_rng(0), 100_000, [3] * 24)
    scopes = list(itertools.combinations(range(24), 2))
    samples = (records.sample(2000, random_state=i) for i in range(len(scopes)))
    counts = [pd.crosstab(own[u], own[v]) for own, (u, v) in zip(samples, scopes)]
    model = kp.min_relative_entropy(kp.KnowledgeBase(counts), seed=0)
    assert model.report.standard_errors is not None and not model.report.consistent

    singles = cp.Variable((24, 3))
    pairs = [cp.Variable((3, 3)) for _ in scopes]
    agree = [cp.sum(singles, axis=1) == 1]
    for pair, (u, v) in zip(pairs, scopes):
        agree += [
            cp.sum(pair, axis=1) == singles[u],
            cp.sum(pair, axis=0) == singles[v],
        ]
    shares = np.vstack(counts) / 2000
    likelihood = cp.sum(cp.multiply(shares, cp.log(cp.vstack(pairs))))
    cp.Problem(cp.Maximize(likelihood), agree).solve()
    rows = model.sample(200_000, seed=1)
    for pair, (u, v) in zip(pairs, scopes):
        found = np.bincount(3 * rows[u].astype(int) + rows[v].astype(int)) / len(rows)
        assert (abs(found - pair.value.ravel()) < tolerance(found, 2000)).all()


def test_forced_on_tables_that_have_no_joint():
    tables = [table(scope, [[5, 45], [45, 5]]) for scope in ("AB", "BC", "AC")]
    check_against_exact(
        kp.KnowledgeBase([*tables, table("CD", [[30, 10], [20, 40]])], [1, 3, 1, 2])
    )


def test_forced_on_relaxed_zeros():
    tables = [
        table("AB", [[50, 0], [0, 50]]),
        table("BC", [[40, 0], [0, 60]]),
        table("AC", [[0, 30], [70, 0]]),
    ]
    check_against_exact(kp.KnowledgeBase(tables), zeros="relax")


@pytest.mark.parametrize(
    ("name", "width", "smoothing"),
    [("soybean", 35, 0), ("mushroom", 23, 1)],
)
def test_fresh_rows_match_real_tables_beyond_exact_reach(data, name, width, smoothing):
    records = pd.read_csv(data / "records" / f"{name}.csv").iloc[:, :width]
    kb = kp.KnowledgeBase.from_data(records, smoothing=smoothing)
    model = kp.min_relative_entropy(kb, seed=0)
    rows = model.sample(max(50_000, 60 * len(records)), seed=1)
    for given, found in zip(kb.factors, kp.KnowledgeBase.from_data(rows).factors):
        gaps = np.abs(given.values - found.values)
        assert (gaps < tolerance(given.values, len(records))).all()
        assert not found.values[given.values == 0].any()
    rng = np.random.default_rng(0)
    triples = [tuple(rng.choice(records.columns, 3, replace=False)) for _ in range(100)]
    pairs = zip(
        *(
            kp.KnowledgeBase.from_data(frame, triples).factors
            for frame in (records, rows)
        )
    )
    assert np.mean([np.abs(a.values - b.values).sum() / 2 for a, b in pairs]) < 0.025
    assert model.report.consistent and "standard_error" in model.report.tables


def test_real_tables_from_separate_samples_that_have_no_joint(data):
    records = pd.read_csv(data / "records" / "soybean.csv").iloc[:, 20:27]
    pairs = map(list, itertools.combinations(records.columns, 2))
    samples = (
        records.astype("category").sample(1000, replace=True, random_state=i)
        for i in itertools.count()
    )
    kb = kp.KnowledgeBase(
        [
            own.groupby(pair, observed=False).size() + 0.1
            for pair, own in zip(pairs, samples)
        ]
    )
    exact = kp.min_relative_entropy(kb)
    model = kp.min_relative_entropy(kb, solver="stochastic", seed=0)
    for factor in kb.factors:
        best, found = (each.query(factor.variables).values for each in (exact, model))
        assert (np.abs(found - best) < tolerance(best, 1000)).all()


def test_one_seed_gives_one_fit_on_any_number_of_threads():
    kb = kp.KnowledgeBase.from_data(
        clustered_records(np.random.default_rng(0), 2000, [3] * 8)
    )
    first, second = (
        kp.min_relative_entropy(kb, solver="stochastic", seed=3, n_jobs=n, tol=0.005)
        for n in (1, 2)
    )
    assert np.array_equal(first.potential.values, second.potential.values)


def test_a_fit_that_is_cut_short_raises():
    kb = kp.KnowledgeBase.from_data(
        clustered_records(np.random.default_rng(0), 2000, [3] * 12, concentration=0.2)
    )
    with pytest.raises(kp.ConvergenceError) as caught:
        kp.min_relative_entropy(kb, solver="stochastic", seed=0, tol=0.004, max_iter=1)
    assert caught.value.model.report.max_error > 0.004
