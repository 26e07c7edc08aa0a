"""Derived variables in every question, against sums over the whole joint."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pgmpy.inference import VariableElimination

import kinteg_pgm as kp
from kinteg_pgm.inference import exact
from kinteg_pgm.inference.engines import derived as sums

STATES = {"age": [5, 0, 3, 1, 4, 2], "job": ["yes", "no"], "zone": list("dcba")}
DERIVED = {
    "side": pd.Series(list("wwee"), pd.Index(list("abcd"), name="zone")),
    "band": pd.Series(list("yymmoo"), pd.RangeIndex(6, name="age")),
    "half": pd.Series([0, 0, 0, 1, 1, 1], pd.RangeIndex(6, name="age")),
}
NAMES = [*STATES, *DERIVED]


def series(values, **states):
    index = pd.MultiIndex.from_product(states.values(), names=states)
    return pd.Series(np.ravel(values), index)


def example(seed=0):
    """A model, and its joint as rows with the probability `p`."""
    rng = np.random.default_rng(seed)
    first = rng.uniform(1, 9, (6, 2))
    first[[1, 3], 0] = 0  # the band "y" has no job
    second = rng.dirichlet(np.ones(4), 2) * first.sum(axis=0)[:, None]
    tables = {
        "work": series(first, age=STATES["age"], job=STATES["job"]),
        "home": series(second, job=STATES["job"], zone=STATES["zone"]),
    }
    kb = kp.KnowledgeBase(tables, state_names=STATES, derived=DERIVED)
    joint = np.einsum("aj,jz,j->ajz", first, second, 1 / first.sum(axis=0))
    rows = series(joint / joint.sum(), **STATES).rename("p").reset_index()
    for name, labels in DERIVED.items():
        rows[name] = rows[labels.index.name].map(labels)
    return kp.min_relative_entropy(kb, tol=1e-11), rows


def agreeing(rows, evidence):
    return rows[(rows[list(evidence)] == pd.Series(evidence, dtype=object)).all(axis=1)]


def expected(rows, asked, evidence, index):
    sums = agreeing(rows, evidence).groupby(asked).p.sum()
    return (sums / sums.sum()).reindex(index, fill_value=0)


def questions(rows, count):
    rng = np.random.default_rng(1)
    for _ in range(count):
        names = [NAMES[i] for i in rng.permutation(len(NAMES))]
        row = rows.sample(weights="p", random_state=rng).iloc[0]
        evidence = {name: row[name] for name in names[: rng.integers(4)]}
        yield names[3 : rng.integers(4, 7)], evidence


@pytest.mark.parametrize("in_parts", [False, True])
def test_exact_answers_are_sums_over_the_joint(in_parts, monkeypatch):
    if in_parts:
        monkeypatch.setattr(sums, "_FEW_CELLS", 1)
        monkeypatch.setattr(sums, "_MOST_CELLS", 6)
    model, rows = example()
    for asked, evidence in questions(rows, 40):
        found = model.table(asked, evidence)
        truth = expected(rows, asked, evidence, found.index)
        assert np.allclose(found, truth, atol=1e-9)
        assert model.diagnostics is None
        mode = model.map_query(asked, evidence)
        assert list(mode) == asked
        best = agreeing(rows, evidence | mode).p.sum()
        total = agreeing(rows, evidence).p.sum()
        assert best / total == pytest.approx(truth.max())
        share = model.log_partition(evidence) - model.log_partition()
        assert share == pytest.approx(np.log(total), abs=1e-9)


def test_whole_answers_list_derived_variables():
    model, rows = example()
    assert model.variables == model.kb.variables == NAMES
    assert model.state_names["band"] == model.kb.state_names["band"] == list("oym")
    assert "derived from" in repr(model)
    evidence = {"half": 0, "zone": "c"}
    marginals = model.marginal_tables(evidence)
    assert list(marginals) == ["age", "job", "side", "band"]
    for name, found in marginals.items():
        assert np.allclose(found, expected(rows, name, evidence, found.index))
    best = rows.loc[agreeing(rows, evidence).p.idxmax(), list(marginals)].to_dict()
    assert model.map_query(evidence=evidence) == best
    assert kp.SimulatedAnnealing(model).map_query(None, evidence, seed=0) == best


@pytest.mark.parametrize("source", [lambda model: model, kp.GibbsSampler])
def test_samples_have_derived_columns(source):
    model, rows = example()
    evidence = {"half": 1, "zone": "b"}
    drawn = source(model).sample(4000, evidence, seed=0)
    assert list(drawn) == NAMES
    assert len(agreeing(drawn, evidence)) == 4000
    for name, labels in DERIVED.items():
        assert drawn[name].tolist() == labels[drawn[labels.index.name]].tolist()
    found = drawn.age.value_counts(normalize=True)
    assert np.allclose(found, expected(rows, "age", evidence, found.index), atol=0.03)


@pytest.mark.parametrize("kind", [kp.GibbsSampler, kp.MetropolisSampler])
def test_chains_count_derived_cells_themselves(kind):
    model, rows = example()
    sampler = kind(model)
    for asked, evidence in questions(rows, 6):
        found = sampler.query(asked, evidence, seed=0).values.ravel()
        errors = sampler.diagnostics.standard_error
        assert list(errors.index.names) == asked
        assert errors.max() < 0.002
        truth = expected(rows, asked, evidence, errors.index)
        assert (abs(found - truth) <= 5 * errors + 1e-3).all()
    sampler.sample(5000, {"zone": "a"}, seed=0)
    table = sampler.diagnostics.table.probability
    assert table["side", "w"] == 1
    assert table["band", "o"] == pytest.approx(table["age", 4] + table["age", 5])
    assert set(sampler.diagnostics.draws) == set(NAMES) - {"zone"}


def test_a_sampled_log_partition_takes_derived_evidence():
    model, _ = example()
    truth = model.log_partition({"band": "m"})
    model.memory_limit = 0
    assert model.log_partition({"band": "m"}, seed=0) == pytest.approx(truth, abs=0.05)


def test_rows_may_give_a_variable_or_one_derived_from_it():
    model, rows = example()
    data = pd.DataFrame(
        [
            (2, "no", "a", "m", 0),
            (None, "no", "a", "m", None),
            (None, None, "b", "m", 1),
            (4, None, None, None, 1),
            (2, "no", "a", "o", None),
            (2, None, "a", "o", None),
        ],
        columns=["age", "job", "zone", "band", "half"],
        dtype=object,
    )
    given = [row.dropna().to_dict() for _, row in data.iterrows()]
    truth = [agreeing(rows, evidence).p.sum() for evidence in given]
    assert np.allclose(np.exp(model.log_probability(data)), truth)

    found = model.predict_probability(data[:4])
    for i, name in itertools.product(range(4), ["age", "job", "side", "half"]):
        states = model.state_names[name]
        shares = found.loc[i, [f"{name}_{state}" for state in states]]
        assert np.allclose(shares, expected(rows, name, given[i], states))
    only_job = model.predict_probability(rows[["age", "zone"]])
    assert list(only_job) == ["job_yes", "job_no"]


def test_errors_name_derived_variables():
    model, _ = example()
    for source in (model, kp.GibbsSampler(model)):
        with pytest.raises(kp.InfeasibleError, match=r"band='y', half=1 .* of 'age'"):
            source.query("job", {"half": 1, "band": "y"})
        with pytest.raises(kp.InfeasibleError, match="age=0, band='o'"):
            source.sample(1, {"age": 0, "band": "o"})
        with pytest.raises(kp.InfeasibleError, match=r"job='yes', band='y' .*'work'"):
            source.query("side", {"job": "yes", "band": "y"})
    with pytest.raises(kp.InputError, match=r"no variable 'bend'.*'band'"):
        model.query("bend")
    with pytest.raises(kp.InputError, match=r"'band' has no state 'x'.*'o', 'y', 'm'"):
        model.query("job", {"band": "x"})
    with pytest.raises(kp.InputError, match="'band' is both asked for"):
        model.query("band", {"band": "y"})
    with pytest.raises(kp.InputError, match="'band' is derived from 'age'"):
        kp.GibbsSampler(model, blocks=[["band", "job"]])


def test_exports_tie_each_derived_variable_to_its_source(tmp_path):
    model, _ = example()
    truth = model.table("band", {"side": "e"}).to_numpy()
    network = model.to_pgmpy()
    assert network.check_model()
    found = VariableElimination(network).query(["band"], {"side": "e"})
    assert np.allclose(found.normalize(inplace=False).values, truth)
    assert set(model.to_pgmpy(derived=False)) == set(STATES)
    edges = set(map(frozenset, model.markov_graph().edges))
    assert edges == set(map(frozenset, network.edges))

    kp.write_uai(model, tmp_path / "m.uai", {"side": "e"})
    read = kp.read_uai(tmp_path / "m.uai", tmp_path / "m.uai.evid")
    assert np.allclose(read.table(NAMES.index("band")), truth)


def test_evidence_on_a_derived_variable_needs_no_new_plan(monkeypatch):
    model, _ = example()
    first = model.table("job", {"band": "y"})
    monkeypatch.setattr(exact, "plan", None)
    assert not model.table("job", {"band": "o", "side": "e"}).equals(first)


def test_many_zones_cost_no_dense_table():
    rng = np.random.default_rng(0)
    zones = pd.RangeIndex(40_000, name="zone")
    incomes = pd.RangeIndex(5000, name="income")
    by_zone = rng.dirichlet(np.ones(len(zones)), 2) / 2
    by_income = rng.dirichlet(np.ones(len(incomes)), 2) / 2
    tables = [
        series(by_zone, job=[0, 1], zone=zones),
        series(by_income, job=[0, 1], income=incomes),
    ]
    derived = {
        "tract": pd.Series(zones // 10, zones),
        "rich": pd.Series(incomes // 2500, incomes),
    }
    model = kp.min_relative_entropy(kp.KnowledgeBase(tables, derived=derived))
    by_tract = by_zone.reshape(2, -1, 10).sum(axis=2)
    by_wealth = by_income.reshape(2, 2, -1).sum(axis=2)
    tracemalloc.start()
    try:
        assert np.allclose(model.table(["job", "tract"]), by_tract.ravel())
        truth = 2 * by_tract.T @ by_wealth
        assert np.allclose(model.table(["tract", "rich"]), truth.ravel())
        mode = model.map_query(["zone", "tract"])
        assert mode["tract"] == mode["zone"] // 10 == by_zone.sum(axis=0).argmax() // 10
        with pytest.raises(kp.TooLargeError, match="derived=False"):
            model.to_pgmpy()
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
