import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader
from scipy.special import rel_entr

import kinteg_pgm as kp
from tests import reference
from tests.reference import (
    clustered_records,
    convex_compromise,
    frustrated,
    full_table,
    joint_of,
    margin,
    model_of,
    random_factors,
    table,
)

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def plain_scaling(prior, tables, sweeps=3000):
    joint, names = prior / prior.sum(), range(prior.ndim)
    for _, factor in itertools.product(range(sweeps), tables):
        found = margin(joint, names, factor.variables)
        ratio = np.divide(
            factor.values, found, out=np.zeros_like(found), where=found > 0
        )
        joint = joint * reference.spread(
            ratio, factor.variables, dict(enumerate(prior.shape))
        )
    return joint


@pytest.mark.parametrize("solver", ["auto", "scaling", "lbfgs", "newton"])
@pytest.mark.parametrize("seed", range(4))
def test_consistent_tables_with_a_prior(solver, seed):
    rng, shape = np.random.default_rng(seed), (2, 3, 2, 3, 2)
    prior = rng.gamma(1, size=shape) * (rng.random(shape) > 0.1)
    truth = rng.gamma(1, size=shape) * (prior > 0)
    tables = [
        table(s, margin(truth / truth.sum(), range(5), s))
        for s in [(0, 1, 2), (3, 1), (2, 3), (0, 3), (1,)]
    ]
    model = kp.min_relative_entropy(
        kp.KnowledgeBase(tables), table(range(5), prior), solver=solver
    )
    assert full_table(model) == pytest.approx(
        plain_scaling(prior, tables, 300), abs=2e-6
    )
    assert model.report.consistent and model.report.history["error"].iloc[-1] <= 1e-6


def check_compromise(factors, weights, zeros, **options):
    kb = kp.KnowledgeBase(factors, weights)
    joint, names = reference.weights_of(factors), reference.cards_of(factors)
    if zeros == "keep" and any(
        ((margin(joint, names, f.variables) == 0) & (f.values > 0)).any()
        for f in factors
    ):
        with pytest.raises(kp.InfeasibleError, match="relax"):
            kp.min_relative_entropy(kb)
    else:
        found = full_table(kp.min_relative_entropy(kb, zeros=zeros, **options))
        assert found == pytest.approx(
            convex_compromise(factors, weights, zeros == "keep"), abs=1e-4
        )


@pytest.mark.parametrize("seed", range(48))
def test_conflicts_against_a_convex_solver(seed):
    rng, share = np.random.default_rng(seed), [0, 0.15, 0.3][seed % 3]
    factors = (
        frustrated(rng, share) if seed % 8 < 4 else random_factors(rng, 4, 5, share)
    )
    weights = (
        1e6 ** rng.integers(2, size=len(factors))
        if seed % 4 > 1
        else rng.uniform(1, 5, len(factors))
    )
    check_compromise(factors, weights, ["keep", "relax"][seed % 2])


@given(st.integers(0, 10**6), st.sampled_from([1, 1e3, 1e6, 1e9]))
def test_two_tables_have_a_closed_form_at_any_weights(seed, weight):
    ab, bc = np.random.default_rng(seed).dirichlet(np.ones(9), 2).reshape(2, 3, 3)
    model = kp.min_relative_entropy(
        kp.KnowledgeBase([table("AB", ab), table("BC", bc)], [weight, 1])
    )
    b = (weight * ab.sum(0) + bc.sum(1)) / (weight + 1)
    assert full_table(model) == pytest.approx(
        np.einsum("ab,b,bc->abc", ab / ab.sum(0), b / bc.sum(1), bc), abs=1e-8
    )


def test_every_form_of_prior():
    factors = [table("AB", [[1, 2], [3, 1]]), table("BZ", [[1, 0, 4], [2, 2, 1]])]
    kb, prior = (
        kp.KnowledgeBase([table("A", [20, 80]), table("C", [60, 40])]),
        joint_of(factors),
    )
    expected = np.einsum(
        "abz,a,c->abcz", prior, [0.2, 0.8] / prior.sum((1, 2)), [0.6, 0.4]
    )
    for form in (
        factors,
        reference.network(factors),
        model_of(factors),
        table("ABZ", prior),
    ):
        assert full_table(kp.min_relative_entropy(kb, form)) == pytest.approx(
            expected, abs=1e-6
        )
    assert kb.variables == ["A", "C"]
    with pytest.raises(kp.InputError, match="different states for 'A'"):
        kp.min_relative_entropy(kb, table("A", [1, 1, 1]))


def test_rare_cells_are_right_in_proportion():
    joint = (
        np.random.default_rng(0).random((3, 3, 3))
        * np.array([1, 1, 1e-9])[:, None, None]
    )
    tables = [
        table(s, margin(joint / joint.sum(), range(3), s))
        for s in itertools.combinations(range(3), 2)
    ]
    expected = plain_scaling(np.ones((3, 3, 3)), tables, 100)[2].sum(1)
    assert kp.min_relative_entropy(kp.KnowledgeBase(tables)).query(
        [1], {0: 2}
    ).values == pytest.approx(expected / expected.sum(), abs=1e-4)


def test_a_missed_tolerance_raises_with_the_best_model():
    kb = kp.KnowledgeBase.from_data(
        clustered_records(np.random.default_rng(0), 2000, [3] * 6)
    )
    with pytest.raises(kp.ConvergenceError, match="max_iter") as caught:
        kp.min_relative_entropy(kb, max_iter=3)
    model = caught.value.model
    error = max(
        np.abs(model.query(f.variables).values - f.values).max() for f in kb.factors
    )
    assert not model.report.converged and 1e-6 < error == pytest.approx(
        model.report.max_error
    )


def test_a_solver_that_cannot_handle_the_size_names_one_that_can():
    rng = np.random.default_rng(0)
    with pytest.raises(kp.TooLargeError, match="stochastic"):
        kp.min_relative_entropy(
            kp.KnowledgeBase.from_data(clustered_records(rng, 5000, [3] * 40)),
            solver="lbfgs",
        )
    with pytest.raises(kp.TooLargeError, match="lbfgs"):
        kp.min_relative_entropy(
            kp.KnowledgeBase([table("AB", rng.random((100, 100)))]), solver="newton"
        )


def test_a_tree_of_ten_thousand_conflicting_tables():
    rng = np.random.default_rng(0)
    values = rng.dirichlet(np.full(4, 5), 9999).reshape(-1, 2, 2)
    model = kp.min_relative_entropy(
        kp.KnowledgeBase(
            [table([(v - 1) // 2, v], each) for v, each in enumerate(values, 1)]
        )
    )
    found = model.query([4999, 9999]).values
    assert found / found.sum(1, keepdims=True) == pytest.approx(
        values[-1] / values[-1].sum(1, keepdims=True)
    )
    assert len(model.report.history) == 1


def test_all_pairs_of_eleven_that_conflict_wildly():
    rng = np.random.default_rng(0)
    factors = [
        table(pair, rng.dirichlet(np.full(9, 0.6)).reshape(3, 3))
        for pair in itertools.combinations(range(11), 2)
    ]
    model = kp.min_relative_entropy(kp.KnowledgeBase(factors))
    # At the optimum, no single state can lower the loss.
    gains = sum(
        reference.spread(
            f.values / model.query(f.variables).values,
            f.variables,
            dict.fromkeys(range(11), 3),
        )
        for f in factors
    )
    assert gains.max() / len(factors) == pytest.approx(1, abs=1e-4)


def test_hundreds_of_separate_problems_without_a_joint():
    rng, scopes = np.random.default_rng(0), list(itertools.combinations(range(3), 2))
    parts = [
        [
            table([3 * k + v for v in s], rng.dirichlet(np.full(9, 0.6)).reshape(3, 3))
            for s in scopes
        ]
        for k in range(300)
    ]
    model = kp.min_relative_entropy(
        kp.KnowledgeBase([factor for part in parts for factor in part])
    )
    for k in range(0, 300, 60):
        found = model.query([3 * k, 3 * k + 1, 3 * k + 2]).values
        assert found == pytest.approx(
            convex_compromise(parts[k], [1, 1, 1], keep_zeros=True), abs=1e-4
        )


def test_the_papers_index_and_matrix():
    assert [kp.event_index([1, j, k], 3) for k in (1, 2, 3) for j in (1, 2, 3)] == [
        1,
        4,
        7,
        10,
        13,
        16,
        19,
        22,
        25,
    ]
    assert (kp.marginalisation_matrix(3, 3, 1)[[0]].indices + 1).tolist() == [
        1,
        4,
        7,
        10,
        13,
        16,
        19,
        22,
        25,
    ]
    shapes = [
        kp.marginalisation_matrix(n, 3, order).shape
        for n, order in [(3, 2), (5, 2), (10, 3)]
    ]
    assert shapes == [(27, 27), (90, 243), (3240, 59049)]
    with pytest.raises(kp.TooLargeError):
        kp.marginalisation_matrix(20, 3, 2)


@pytest.mark.parametrize(("variables", "order"), [(10, 2), (7, 3)])
def test_the_papers_matrix_takes_the_fit_to_the_tables(variables, order):
    kb = kp.KnowledgeBase.from_data(
        clustered_records(np.random.default_rng(0), 20_000, [3] * variables), order
    )
    joint = full_table(kp.min_relative_entropy(kb)).ravel("F")
    given = np.concatenate([factor.values.ravel("F") for factor in kb.factors])
    assert kp.marginalisation_matrix(variables, 3, order) @ joint == pytest.approx(
        given, abs=1e-6
    )


@pytest.mark.parametrize(
    ("name", "g_squared"),
    [("HairEyeColor", 6.76125), ("UCBAdmissions", 20.20428), ("Titanic", 116.58803)],
)
def test_against_rs_loglin(data, name, g_squared):
    counts = pd.read_csv(data / "marginals" / "R" / f"{name}.csv", index_col=0)
    counts = counts.set_index(list(counts.columns[:-1]))["Freq"]
    pairs = [
        counts.groupby(list(pair)).sum()
        for pair in itertools.combinations(counts.index.names, 2)
    ]
    model = kp.min_relative_entropy(kp.KnowledgeBase(pairs))
    fitted = model.table(counts.index.names).reindex(counts.index) * counts.sum()
    assert 2 * rel_entr(counts, fitted).sum() == pytest.approx(g_squared, abs=1e-4)
    if name == "HairEyeColor":
        assert fitted["Black", "Brown", "Male"] == pytest.approx(32.79244, abs=1e-3)
    if name == "Titanic":
        assert model.table("Age", {"Class": "Crew"})["Child"] == 0


def test_belgium(data):
    folder = data / "marginals" / "Belgium"
    kb = kp.read_tables(sorted(folder.glob("Contrainte*")), {"gender": "sex"})
    model = kp.min_relative_entropy(kb, kp.read_tables(folder / "BelgiqueConting.txt"))
    answer = model.table(
        "statut", {"com": "92094", "gener": "25.29", "sex": "Femmes"}
    ).to_dict()
    assert answer == pytest.approx(
        {"Chômeurs": 0.11057, "Inactifs": 0.22612, "Travailleurs": 0.66330}, abs=2e-5
    )


@pytest.mark.parametrize(
    ("name", "columns", "smoothing"),
    [
        ("nltcs_train", slice(None), 0),
        ("soybean", slice(18, 35), 0),
        ("soybean", slice(24, 35), 1),
    ],
)
def test_real_tables_at_the_boundary(data, name, columns, smoothing):
    kb = kp.KnowledgeBase.from_data(
        pd.read_csv(data / "records" / f"{name}.csv").iloc[:, columns],
        smoothing=smoothing,
    )
    model = kp.min_relative_entropy(kb)
    for factor in kb.factors:
        found = model.query(factor.variables).values
        assert (
            np.abs(found - factor.values)
            <= np.minimum(1e-6, 1e-4 * factor.values) + 1e-14
        ).all()


@pytest.mark.parametrize("name", ["asia", "child", "alarm", "insurance", "hepar2"])
def test_a_networks_families_give_it_back(data, name):
    network = BIFReader(str(data / "bif" / f"{name}.bif")).get_model()
    model, peer = (
        kp.min_relative_entropy(kp.KnowledgeBase.from_pgmpy(network)),
        VariableElimination(network),
    )
    rng = np.random.default_rng(0)
    for _, row in model.sample(8, seed=0).iterrows():
        names = rng.permutation(model.variables)[:6].tolist()
        expected = peer.query(names[:2], row[names[2:]].to_dict(), show_progress=False)
        assert model.query(
            expected.variables, row[names[2:]].to_dict()
        ).values == pytest.approx(expected.values, abs=1e-6)
