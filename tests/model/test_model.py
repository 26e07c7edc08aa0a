import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork
from pgmpy.readwrite import BIFReader

import kinteg_pgm as kp
from kinteg_pgm.core.potential import Potential
from tests import reference
from tests.reference import (
    cards_of,
    full_table,
    joint_of,
    margin,
    model_of,
    random_factors,
    table,
)


@given(st.integers(0, 10**6), st.sampled_from([0, 0.3]))
def test_every_question_against_brute_force(seed, zeros):
    rng = np.random.default_rng(seed)
    factors = random_factors(rng, 6, 8, zeros, least_states=1)
    model, names, joint = model_of(factors), list(cards_of(factors)), joint_of(factors)
    observed, *asked = rng.permutation(names)[:4].tolist()
    conditional = joint * reference.spread(
        np.arange(joint.shape[names.index(observed)]) == 0,
        [observed],
        cards_of(factors),
    )
    evidence, expected = (
        {observed: 0},
        margin(conditional / conditional.sum(), names, asked),
    )
    assert model.query(asked, evidence).values == pytest.approx(expected, abs=1e-12)
    assert model.marginals(evidence)[asked[0]].values == pytest.approx(
        margin(expected, asked, asked[:1]), abs=1e-12
    )
    assert expected[tuple(model.map_query(asked, evidence).values())] == pytest.approx(
        expected.max()
    )
    mode = model.map_query(evidence=evidence) | evidence
    assert conditional[tuple(mode[v] for v in names)] == pytest.approx(
        conditional.max()
    )
    assert model.log_partition() == pytest.approx(
        np.log(reference.weights_of(factors).sum())
    )
    rows = model.sample(20, seed=seed)
    assert model.log_probability(rows) == pytest.approx(
        np.log(joint[tuple(rows[v].astype(int) for v in names)])
    )
    partial = np.log(
        margin(joint, names, asked)[tuple(rows[v].astype(int) for v in asked)]
    )
    assert model.log_probability(rows[asked]) == pytest.approx(partial, abs=1e-10)


def test_evidence_that_makes_a_wide_model_narrow():
    rng = np.random.default_rng(0)
    factors = [
        table(pair, rng.random((3, 3)) + 0.5)
        for pair in itertools.combinations(range(30), 2)
    ]
    model, evidence = model_of(factors), {v: v % 3 for v in range(3, 30)}
    reduced = [
        f.reduce(
            [(v, evidence[v]) for v in f.variables if v in evidence], inplace=False
        )
        for f in factors
        if f.variables[0] < 3
    ]
    assert model.query([0, 1, 2], evidence).values == pytest.approx(joint_of(reduced))
    assert model.plan is None and model.diagnostics is None
    assert (model.sample(5, evidence, seed=0)[29] == 2).all()


def test_beyond_exact_reach_answers_say_how_good_they_are():
    factors = random_factors(np.random.default_rng(3), 7, 18, 0.1)
    exact, model = model_of(factors), model_of(factors, memory_limit=0)
    answer = model.query([2, 0], {1: 0}, seed=0)
    errors = model.diagnostics.standard_error.to_numpy().reshape(answer.values.shape)
    assert (
        np.abs(answer.values - exact.query([2, 0], {1: 0}).values)
        <= 4.5 * errors + 1e-4
    ).all() and errors.max() < 0.002
    estimate = model.log_partition(seed=0)
    assert (
        0 < estimate.standard_error < 0.03
        and abs(estimate - exact.log_partition()) < 4 * estimate.standard_error
    )
    with pytest.warns(UserWarning, match="best state found"):
        mode = model.map_query(seed=0)
    assert mode == exact.map_query() and not mode.exact and exact.map_query().exact


@given(st.integers(0, 10**6), st.sampled_from([0, 0.2]))
def test_the_gibbs_form(seed, zeros):
    factors = random_factors(np.random.default_rng(seed), 4, 4, zeros)
    model, cards = model_of(factors), cards_of(factors)
    vacuum = {v: card - 1 for v, card in cards.items()}
    terms = {
        scope: term.to_numpy().reshape([cards[v] for v in scope])
        for scope, term in model.interactions(vacuum).items()
    }
    assert joint_of(
        [table(scope, np.exp(term)) for scope, term in terms.items()]
    ) == pytest.approx(joint_of(factors))
    for scope, term in terms.items():
        assert all(
            np.isin(term.take(-1, axis).round(12), [0, -np.inf]).all()
            for axis in range(len(scope))
        )
        assert all(
            model.markov_graph().has_edge(*pair)
            for pair in itertools.combinations(scope, 2)
        )


def test_states_are_matched_by_label_across_factors():
    first = DiscreteFactor(["A"], [2], [1, 3], {"A": ["yes", "no"]})
    model = model_of([first, DiscreteFactor(["A"], [2], [1, 2], {"A": ["no", "yes"]})])
    assert model.table("A").to_dict() == pytest.approx({"yes": 0.4, "no": 0.6})
    assert first.values.tolist() == [1, 3]


def test_the_export_does_not_underflow_in_pgmpy():
    model = model_of(
        [table([v, v + 1], [[3e-9, 1e-9], [1e-9, 2e-9]]) for v in range(45)]
    )
    network = model.to_pgmpy()
    assert network.check_model()
    answer = VariableElimination(network).query(
        [0], elimination_order=list(range(45, 0, -1)), show_progress=False
    )
    assert answer.normalize(inplace=False).values == pytest.approx(
        model.query([0]).values
    )


def test_huge_logarithms_that_cancel_survive_every_export(tmp_path):
    plain = model_of([table(pair, [[1, 2], [3, 5]]) for pair in ("AB", "BC", "AC")])
    gauge = np.array([[900.0, 900], [-900, -900]])
    tables = [*plain.potential.tables(), ((0, 1), gauge), ((0, 2), -gauge)]
    model = kp.Model(plain.domain, Potential.from_tables([2, 2, 2], tables))
    kp.write_uai(model, tmp_path / "model.uai")
    as_prior = kp.min_relative_entropy(kp.KnowledgeBase([plain.query(["B"])]), model)
    assert joint_of(model.to_pgmpy().factors) == pytest.approx(full_table(plain))
    for other in (kp.read_uai(tmp_path / "model.uai"), as_prior):
        assert full_table(other) == pytest.approx(full_table(plain))


def test_other_pgmpy_models():
    factors = [table("AB", [[1, 2], [3, 4]]), table("BC", [[5, 1], [2, 2]])]
    network = reference.network(factors)
    for other in (network.to_junction_tree(), network.to_factor_graph()):
        assert full_table(kp.Model.from_pgmpy(other)) == pytest.approx(
            joint_of(factors)
        )
    bare = DiscreteBayesianNetwork([("A", "B")])
    bare.add_cpds(TabularCPD("B", 2, [[0.2, 0.7], [0.8, 0.3]], ["A"], [2]))
    with pytest.raises(kp.InputError, match=r"no CPD for \['A'\]"):
        kp.Model.from_pgmpy(bare)
    bare.add_cpds(
        TabularCPD("A", 2, [[0.5], [0.5]]),
        TabularCPD("B", 2, [[0.9, 0.1], [0.2, 0.8]], ["A"], [2]),
    )
    with pytest.raises(kp.InputError, match=r"CPD of 'B' sums to .* transposed"):
        kp.GibbsSampler(bare)


def test_predict_probability_equals_pgmpys(data):
    network = BIFReader(str(data / "bif" / "asia.bif")).get_model()
    model = kp.Model.from_pgmpy(network)
    rows = model.sample(30, seed=0)[["xray", "smoke", "dysp"]].astype(object)
    found, expected = model.predict_probability(rows), network.predict_probability(rows)
    assert set(found) == set(expected) and found[
        expected.columns
    ].to_numpy() == pytest.approx(expected.to_numpy())
    rows.loc[0, "smoke"] = None
    shares = model.predict_probability(rows)["smoke_yes"]
    assert shares[0] == pytest.approx(
        model.table("smoke", rows.loc[0].dropna().to_dict())["yes"]
    )
    assert shares[1:].tolist() == pytest.approx(
        (rows["smoke"][1:] == "yes").astype(float).tolist()
    )


def test_impossible_rows_have_no_probability():
    model = model_of([table("AB", [[1, 0], [0, 3]]), table("BC", [[1, 1], [1, 1]])])
    rows = pd.DataFrame({"A": [0, 0, 1], "B": [1, 1, 1], "C": [0, None, None]})
    assert model.log_probability(rows).tolist() == pytest.approx(
        [-np.inf, -np.inf, np.log(0.75)]
    )
    with pytest.raises(kp.InfeasibleError, match="A=0, B=1"):
        model.predict_probability(rows)


@pytest.mark.parametrize(
    ("question", "error", "message"),
    [
        (lambda m: m.query([]), kp.InputError, "at least one"),
        (lambda m: m.query([0, 0]), kp.InputError, "each once"),
        (lambda m: m.query([0], {0: 1}), kp.InputError, "both asked for and given"),
        (lambda m: m.query([0], [1]), kp.InputError, "give a dict"),
        (lambda m: m.sample(-1), kp.InputError, "size is -1"),
        (lambda m: m.sample(2.5), kp.InputError, "size is 2.5"),
        (lambda m: m.sample(1, seed="x"), kp.InputError, "seed is 'x'"),
        (
            lambda m: m.log_probability(pd.DataFrame({0: [7]})),
            kp.InputError,
            "no state 7",
        ),
        (
            lambda m: m.predict_probability(pd.DataFrame({"0": [1], 1: [1]})),
            kp.InputError,
            "columns '0', which",
        ),
        (lambda m: m.query(range(50)), kp.TooLargeError, "fewer variables"),
        (lambda m: m.sample(10**12), kp.TooLargeError, "in parts"),
        (
            lambda m: kp.GibbsSampler(m).sample(1, chains=10**12),
            kp.TooLargeError,
            "fewer chains",
        ),
    ],
)
def test_bad_questions(question, error, message):
    with pytest.raises(error, match=message):
        question(model_of([table([v], [1, 2]) for v in range(50)]))


def test_results_print_with_labels_as_text():
    risky = pd.Series([3, 7], pd.Index(["<script>", "=1+1"], name="<b>"))
    kb = kp.KnowledgeBase({"<i>": risky})
    model = kp.min_relative_entropy(kb)
    sampler = kp.GibbsSampler(model)
    sampler.sample(10, seed=0)
    for shown in (kb, model, model.report, sampler.diagnostics):
        assert "&lt;" in shown._repr_html_() and not any(
            tag in shown._repr_html_() for tag in ("<script>", "<b>", "<i>")
        )
        assert "<i>" in repr(shown) or "=1+1" in repr(shown)


def test_a_model_can_go_to_another_process():
    model = kp.barycenter(kp.KnowledgeBase(random_factors(np.random.default_rng(0))))
    assert (
        pickle.loads(pickle.dumps(model))
        .sample(9, seed=1)
        .equals(model.sample(9, seed=1))
    )
