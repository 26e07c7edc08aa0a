"""Records with missing values, against a maximiser on the whole joint."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import kinteg_pgm as kp
from kinteg_pgm.fitting.missing import completion, gaps
from tests.reference import table


def likeliest(df, scopes, weights=None, smoothing=0.0, prior=1.0):
    """The joint of the log-linear model with the greatest observed-data likelihood."""
    cards = [int(df[name].max()) + 1 for name in df]
    states = np.indices(cards).reshape(len(cards), -1)
    weights = np.ones(len(df)) if weights is None else weights
    rows, inverse = np.unique(df.fillna(-1).to_numpy(int), axis=0, return_inverse=True)
    counts = np.bincount(inverse.ravel(), weights)
    fits = ((rows[:, :, None] == states) | (rows[:, :, None] < 0)).all(axis=1) * 1.0
    extra = np.full(states.shape[1], smoothing)
    for name, column in zip(df, states):
        seen = df[name].notna().to_numpy()
        margin = np.bincount(df[name][seen].astype(int), weights[seen])
        extra = extra * margin[column] / margin.sum()
    features = []
    for scope in scopes:
        axes = [df.columns.get_loc(name) for name in scope]
        shape = [cards[axis] for axis in axes]
        cells = np.ravel_multi_index(states[axes], shape)
        features.append(np.eye(np.prod(shape))[cells])
    features = np.hstack(features)

    def joint(theta):
        logs = features @ theta
        p = np.exp(logs - logs.max()) * np.ravel(prior)
        return p / p.sum()

    def loss(theta):
        p = joint(theta)
        total = counts.sum() + smoothing
        value = counts @ np.log(fits @ p) + extra @ np.log(p + 1e-300)
        completed = p * (counts / (fits @ p) @ fits) + extra
        return -value / total, (p - completed / total) @ features

    start = np.zeros(features.shape[1])
    found = minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-10})
    return joint(found.x).reshape(cards)


def joint_of(model, df):
    names = list(df)
    return (
        model.table(names).to_numpy().reshape([len(model.state_names[v]) for v in df])
    )


def records(rng, cards, size, zeros=False):
    """The first column is always seen, and decides how often the others are."""
    p = rng.dirichlet(np.ones(np.prod(cards))).reshape(cards)
    if zeros:
        p[0, 1] = 0
        p[:, 0, 1] = 0
    cells = rng.choice(p.size, size, p=p.ravel() / p.sum())
    values = np.array(np.unravel_index(cells, cards), float)
    chances = rng.uniform(0.05, 0.6, (len(cards) - 1, cards[0]))
    is_lost = rng.random(values[1:].shape) < chances[:, values[0].astype(int)]
    values[1:][is_lost] = np.nan
    return pd.DataFrame(values.T, columns=list("abcdefghijkl"[: len(cards)]))


def pairs(df):
    return list(itertools.combinations(df, 2))


@pytest.mark.parametrize("seed", range(24))
def test_the_fit_has_the_greatest_likelihood(seed):
    rng = np.random.default_rng(seed)
    df = records(rng, rng.integers(2, 4, 4), 600, zeros=seed % 2)
    scopes = [pairs(df), ["ab", "bc", "cd"], ["abc", "bcd", "ad"]][seed % 3]
    scopes = list(map(tuple, scopes))
    smoothing = 2.0 * (seed % 8 > 5)
    weights = rng.gamma(2, size=len(df)) if seed % 4 > 1 else None
    kb = kp.KnowledgeBase.from_data(df, scopes, smoothing, row_weights=weights)
    model = kp.min_relative_entropy(kb)
    expected = likeliest(df, scopes, weights, smoothing)
    assert joint_of(model, df) == pytest.approx(expected, abs=1e-5)
    assert model.report.consistent and kb.conflicts().empty


@pytest.mark.parametrize("size", [3, 12])
def test_large_gaps_get_a_junction_tree(size, monkeypatch):
    df = records(np.random.default_rng(size), [2, 3, 2, 3, 2], 800, zeros=True)
    monkeypatch.setattr(gaps, "_MOST_LISTED", size)
    model = kp.min_relative_entropy(kp.KnowledgeBase.from_data(df))
    assert joint_of(model, df) == pytest.approx(likeliest(df, pairs(df)), abs=1e-5)


@pytest.mark.parametrize("most_unsampled", [1, 32])
def test_the_stochastic_fit_is_near_the_exact_one(most_unsampled, monkeypatch):
    df = records(np.random.default_rng(1), [2, 3, 2, 3, 2], 3000, zeros=True)
    monkeypatch.setattr(gaps, "_MOST_UNSAMPLED", most_unsampled)
    kb = kp.KnowledgeBase.from_data(df)
    model = kp.min_relative_entropy(kb, solver="stochastic", seed=0)
    assert joint_of(model, df) == pytest.approx(likeliest(df, pairs(df)), abs=0.003)


@pytest.mark.parametrize("solver", ["auto", "stochastic"])
def test_a_prior_with_a_further_variable_shapes_the_completion(solver):
    rng = np.random.default_rng(2)
    df = records(rng, [2, 3, 2], 500)
    prior = rng.dirichlet(np.ones(24)).reshape(2, 2, 3, 2)
    kb = kp.KnowledgeBase.from_data(df, [("a", "b"), ("b", "c")])
    expected = likeliest(df, ["ab", "bc"], prior=prior.sum(axis=0))
    for given in (kb, kp.KnowledgeBase([kb])):
        model = kp.min_relative_entropy(
            given, table("Zabc", prior), solver=solver, seed=0
        )
        tolerance = 1e-5 if solver == "auto" else 0.005
        assert joint_of(model, df) == pytest.approx(expected, abs=tolerance)


def test_a_record_that_the_prior_rules_out_is_named():
    df = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, None]})
    prior = table("ab", [[1, 1], [0, 0]])
    with pytest.raises(kp.InfeasibleError, match="record has a=1"):
        kp.min_relative_entropy(kp.KnowledgeBase.from_data(df), prior)


def case_45():
    a = [0] * 1000 + [1] * 1000
    b = [0] * 800 + [1] * 200 + [0] * 30 + [1] * 270 + [None] * 700
    return pd.DataFrame({"a": a, "b": b})


@pytest.mark.parametrize("is_cheap", [True, False])
def test_case_45_however_the_tables_are_used(is_cheap, monkeypatch):
    if not is_cheap:
        monkeypatch.setattr(completion, "_MOST_QUICK_TABLES", 0)
    kb = kp.KnowledgeBase.from_data(case_45())
    other = kp.Table(table("c", [1, 3]), exact=True)
    nested = kp.KnowledgeBase([other, kp.KnowledgeBase({"survey": kb})])
    expected = [0.4, 0.1, 0.05, 0.45]
    for model in (
        kp.min_relative_entropy(kb),
        kp.min_relative_entropy(nested),
        kp.min_relative_entropy(kp.KnowledgeBase([other]), prior=kb),
    ):
        assert model.table(["a", "b"]).tolist() == pytest.approx(expected, abs=1e-6)
    barycenter = kp.barycenter(kb)
    assert barycenter.table("a").tolist() == pytest.approx([0.5, 0.5])
    assert barycenter.table(["a", "b"]).tolist() == pytest.approx(expected, abs=0.005)
    assert kb.totals.tolist() == [1300]


def test_case_46_smoothing_makes_an_unused_state_possible():
    df = pd.DataFrame({"a": pd.Categorical(list("xxy"), list("xyz")), "b": [0, 1, 1]})
    kb = kp.KnowledgeBase.from_data(df, smoothing=1, state_names={"b": [2, 1, 0]})
    assert kb.state_names["b"] == [2, 1, 0]
    joint = kp.min_relative_entropy(kb).table(["a", "b"])
    assert joint["z", 2] == pytest.approx(1 / 4 * 1 / 4 / 4, abs=1e-6)


def test_zeros_are_the_cells_that_no_record_needs():
    a = [0, 0, 1, 1, 2, 2]
    b = [0, None, 0, 1, None, None]
    df = pd.DataFrame({"a": a, "b": b})
    kb = kp.KnowledgeBase.from_data(df, state_names={"b": [0, 1, 2]})
    found = joint_of(kp.min_relative_entropy(kb), df)
    expected = np.array([[2, 0, 0], [1, 1, 0], [1, 1, 0]]) / 6
    assert found == pytest.approx(expected, abs=1e-6)
    assert np.array_equal(found == 0, expected == 0)


def test_stacked_surveys():
    rng = np.random.default_rng(3)
    df = pd.DataFrame(rng.integers(3, size=(900, 5)), columns=list("abcde"))
    df["b"] = (df.b > df.a) + (df.c > 1) * 1
    stacked = pd.concat(
        [df[:400][list("abc")], df[400:800][list("bcd")], df[800:][["e"]]]
    )
    kb = kp.KnowledgeBase.from_data(stacked)
    assert kb.names == ["a x b", "a x c", "b x c", "b x d", "c x d", "e"]
    expected = likeliest(stacked, ["ab", "ac", "bc", "bd", "cd", "e"])
    found = joint_of(kp.min_relative_entropy(kb), stacked)
    assert found == pytest.approx(expected, abs=1e-5)
    assert kp.KnowledgeBase.from_data(stacked, 4).names == [
        "a x b x c",
        "b x c x d",
        "e",
    ]
    with pytest.raises(kp.InputError, match="No record has all of 'a', 'd'"):
        kp.KnowledgeBase.from_data(stacked, [("a", "b"), ("a", "d")])


@pytest.mark.parametrize("is_complete", [True, False])
def test_a_row_weighs_as_so_many_records(is_complete):
    df = records(np.random.default_rng(4), [2, 3, 2], 200)
    df = df.dropna() if is_complete else df
    df["n"] = np.arange(len(df)) % 4
    plain = df[["a", "b", "c"]]
    expected = kp.KnowledgeBase.from_data(plain.loc[df.index.repeat(df.n)], smoothing=1)
    for frame, weights in [(df, "n"), (plain, df.n.tolist()), (plain, df.n[::-1])]:
        kb = kp.KnowledgeBase.from_data(frame, smoothing=1, row_weights=weights)
        assert kb.names == expected.names
        assert kb.totals == pytest.approx(expected.totals)
        assert kb.probabilities == pytest.approx(expected.probabilities)


def test_neither_order_nor_partitions_matter(monkeypatch):
    dd = pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(completion, "_MOST_QUICK_TABLES", 0)
    df = records(np.random.default_rng(5), [2, 3, 2], 300).assign(n=[1, 2, 3] * 100)
    found = [
        kp.min_relative_entropy(kp.KnowledgeBase.from_data(frame, row_weights="n"))
        for frame in (df, df.iloc[::-1, ::-1], dd.from_pandas(df, npartitions=3))
    ]
    first, *others = (model.table(["a", "b", "c"]).to_numpy() for model in found)
    assert np.abs(np.array(others) - first).max() < 1e-12


def test_a_completion_that_is_cut_short_raises():
    df = records(np.random.default_rng(6), [2, 3, 2], 300)
    with pytest.raises(kp.ConvergenceError) as caught:
        kp.min_relative_entropy(kp.KnowledgeBase.from_data(df), max_iter=3)
    assert not caught.value.model.report.converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"row_weights": "n"}, "no column 'n'"),
        ({"row_weights": [1, 2]}, "3 rows"),
        ({"row_weights": [1, -2, 1]}, "-2.0 in the row 1"),
        ({"row_weights": [1, 1, None]}, "nan in the row 2"),
        ({"row_weights": ["x", "y", "z"]}, "a number for each row"),
        ({"row_weights": pd.Series([1, 1, 1], [1, 2, 3])}, "index"),
        ({"row_weights": [0, 0, 1]}, "no values for 'b'"),
        ({"state_names": {"z": [0]}}, "state_names has 'z'"),
        ({"state_names": {"a": [0, 2]}}, "'a' has no state 1"),
    ],
)
def test_bad_options(options, message):
    df = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, None]})
    with pytest.raises(kp.InputError, match=message):
        kp.KnowledgeBase.from_data(df, **options)


def test_ten_records_in_ten_million_settle_a_conditional():
    df = pd.DataFrame({"a": [0, 0, 1, 1, 1], "b": [0, 1, 0, 1, None]})
    kb = kp.KnowledgeBase.from_data(df, row_weights=[8e6, 2e6, 1, 9, 1e7 - 10])
    found = kp.min_relative_entropy(kb).table(["a", "b"]).tolist()
    assert found == pytest.approx([0.4, 0.1, 0.05, 0.45], abs=1e-6)


def test_other_statements_keep_their_force_beside_incomplete_records():
    others = [
        kp.Probability({"c": 1}, between=(0.6, 0.7)),
        kp.Probability({"b": 1}, equals=0.2, n=500),
        kp.Mean("d", 1.5, standard_error=0.1),
        kp.Table(table("d", [30, -2, 70]), noise=5),
        kp.Table(table("ac", [[1, 3], [5, 5]]), given=["a"]),
    ]
    tallied = kp.KnowledgeBase.from_data(case_45())
    by_hand = table("ab", np.array([[0.4, 0.1], [0.05, 0.45]]) * 1300)
    found, expected = (
        kp.min_relative_entropy(kp.KnowledgeBase([*others, each])).table(list("abcd"))
        for each in (tallied, by_hand)
    )
    assert found.tolist() == pytest.approx(expected.tolist(), abs=1e-6)
