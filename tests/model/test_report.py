import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kinteg_pgm as kp
from tests.reference import table

JOINT = np.random.default_rng(0).dirichlet(np.full(18, 8)).reshape(3, 2, 3)
AB = JOINT.sum(axis=2)
BAND = {"band": pd.Series(["low", "low", "high"], pd.Index([0, 1, 2], name="A"))}


def report_of(statements, **options):
    kb = kp.KnowledgeBase(statements, **options)
    return kp.min_relative_entropy(kb, prior_weight=0).report


def drawn(rng, size, shares):
    return rng.multinomial(size, shares.ravel() / shares.sum()).reshape(shares.shape)


def test_cells_are_in_each_tables_own_units():
    statements = {
        "census": kp.Table(table("A", [500, 250, 250]), exact=True),
        "poll": kp.Table(table("A", [70, np.nan, np.nan]), total=100),
        "study": kp.Table(table("BA", [[9, 1, 1], [1, 3, 3]]), given="A"),
        "range": kp.Probability({"A": 0}, between=(0.6, 0.7), n=10),
        "mean": kp.Mean("A", 1.0, standard_error=0.5),
    }
    report = report_of(statements)
    cells = report.cells.set_index("table")
    assert cells["difference"].abs().round(6).is_monotonic_decreasing
    poll = cells.loc["poll"].set_index("cell")["fitted"].to_dict()
    assert poll == pytest.approx({(0,): 50, ("(suppressed)",): 50}, abs=1e-3)
    figures = cells[["given", "fitted"]]
    assert figures.loc["range"].tolist() == pytest.approx([0.6, 0.5], abs=1e-5)
    assert figures.loc["mean"].tolist() == pytest.approx([1, 0.75], abs=1e-5)
    assert cells.loc["study", "difference"].abs().max() < 1e-3
    assert report.max_error == pytest.approx(0.2, abs=1e-5)


def test_two_samples_get_pearsons_test():
    first = np.array([[30, 10], [20, 40], [0, 0]])
    second = np.array([[100, 150], [90, 60], [0, 0]])
    report = report_of([table("AB", first), table("AC", second)])
    margins = [first.sum(axis=1)[:2], second.sum(axis=1)[:2]]
    expected = stats.chi2_contingency(margins, correction=False).pvalue
    assert report.p_value == pytest.approx(expected, rel=1e-3)
    assert report.kb.conflicts()["p_value"][0] == pytest.approx(expected)
    assert "unlikely" in repr(report) and "Totals run from 100" in repr(report)


def test_no_p_value_without_sample_sizes():
    shares = [table("A", [0.3, 0.7]), table("A", [0.5, 0.5])]
    assert np.isnan(report_of(shares).p_value)
    assert np.isnan(report_of(shares, weights=[3, 2]).p_value)
    assert report_of(shares, weights=[300, 200]).p_value < 1e-4
    assert kp.KnowledgeBase(shares).conflicts()["p_value"].isna().all()


def triangle(rng):
    scopes = ["BC", "AC", "AB"]
    return [table(s, drawn(rng, 400, JOINT.sum(axis=i))) for i, s in enumerate(scopes)]


def study_and_margins(rng):
    study = kp.Table(table("AB", drawn(rng, 300, AB)), given="A")
    known = kp.Table(table("A", AB.sum(axis=1)), exact=True)
    return [study, known, table("B", drawn(rng, 500, AB.sum(axis=0)))]


def study_and_joint(rng):
    study = kp.Table(table("AB", drawn(rng, 300, AB)), given="A")
    return [study, table("ABC", drawn(rng, 900, JOINT))]


def noisy_tables(rng):
    return [
        kp.Table(table("AB", rng.normal(5000 * AB, noise)), noise=noise)
        for noise in (10, 20)
    ]


def mean_and_table(rng):
    mean = rng.normal(AB.sum(axis=1) @ [0, 1, 2], 0.03)
    return [kp.Mean("A", mean, standard_error=0.03), table("AB", drawn(rng, 500, AB))]


@pytest.mark.parametrize(
    ("statements", "degrees", "pair"),
    [
        (triangle, 5, False),
        (study_and_margins, 1, False),
        (study_and_joint, 3, True),
        (noisy_tables, 5, True),
        (mean_and_table, 1, True),
    ],
)
def test_p_values_are_uniform_under_agreement(statements, degrees, pair):
    rng = np.random.default_rng(1)
    reports = [report_of(statements(rng)) for _ in range(40)]
    assert {report.degrees_of_freedom for report in reports} == {degrees}
    assert stats.kstest([r.p_value for r in reports], "uniform").pvalue > 0.01
    if pair:
        found = pd.concat([report.kb.conflicts() for report in reports])
        assert stats.kstest(found["p_value"], "uniform").pvalue > 0.01


@pytest.mark.parametrize(
    ("statement", "difference"),
    [
        (kp.Table(table("A", [50, 30, 20]), exact=True), 0.1),
        (kp.Table(table("A", [-5, 55, 50]), noise=5), 0.45),
        (kp.Table(table("A", [50, 30, 20]), rounded=10, total=100), 0.05),
        (kp.Table(table("A", [50, np.nan, np.nan]), total=100), 0.1),
        (pd.Series({"low": 50, "high": 50}).rename_axis("band"), 0.2),
        (kp.Table(table("AB", [[1, 1], [2, 1], [1, 2]]), given="A"), 0.25),
        (kp.Table(table("B", [30, 30]), where={"band": "low"}), 5 / 7 - 0.5),
        (kp.Probability({"B": 0}, {"A": 0}, between=(0.1, 0.6)), 0.15),
        (kp.Probability({"B": 0}, {"A": 0}, between=(0.1, 0.8)), None),
        (kp.Probability({"C": 0}, {"A": 0}, equals=0.1), None),
        (kp.Mean("A", 1.5), 0.6),
        (kp.Mean("B", 0.5, given={"A": 0}), 0.25),
        (kp.Mean("A", 0.9), None),
    ],
)
def test_statements_conflict_with_a_table_that_determines_them(statement, difference):
    joint = table("AB", [[30, 10], [20, 10], [10, 20]])
    kb = kp.KnowledgeBase([joint, statement, table("C", [40, 60])], derived=BAND)
    expected = [] if difference is None else [difference]
    assert kb.conflicts()["difference"].tolist() == pytest.approx(expected)


def test_each_study_is_listed_with_the_furthest():
    rows = [[[95, 5], [n, 100 - n]] for n in (10, 20, 40)]
    studies = {i: kp.Table(table("DT", own), given="D") for i, own in enumerate(rows)}
    found = kp.KnowledgeBase(studies).conflicts()
    assert found["difference"].tolist() == pytest.approx([0.3, 0.2])
    assert found["given"].tolist() == [{"D": 1}] * 2
    means = [kp.Mean("A", 1.0), kp.Mean("A", 1.5)]
    found = kp.KnowledgeBase(means, state_names={"A": [0, 1, 2]}).conflicts()
    assert found[["difference", "p_value"]].to_numpy().tolist() == [[0.5, 0]]


def true_statement(rng, people):
    """A random statement that holds among some weighted records."""
    first, second, third = rng.permutation([rng.choice(["A", "band"]), "B", "C"])
    first, second, third = str(first), str(second), str(third)
    label = people[third].iloc[rng.integers(len(people))]
    part = people[people[third] == label]
    counts = people.groupby([first, second])["n"].sum()
    own = part.groupby(first)["n"].sum()
    hidden = counts.mask(rng.permutation(len(counts)) < 2)
    means = (people["n"] * people["C"]).groupby(people["B"]).sum()
    share = own.iloc[0] / own.sum()
    choices = [
        counts,
        kp.Table(counts, given=first),
        kp.Table(own, where={third: label}),
        kp.Table(hidden, total=counts.sum()),
        kp.Table(hidden, total=counts.sum(), noise=3),
        kp.Probability({first: own.index[0]}, {third: label}, equals=share),
        kp.Mean("C", means / people.groupby("B")["n"].sum()),
    ]
    return choices[rng.integers(len(choices))]


def test_statements_of_one_population_never_conflict():
    cells = pd.MultiIndex.from_product(map(range, JOINT.shape), names=list("ABC"))
    people = pd.Series(1000 * JOINT.ravel(), cells)
    records = people.rename("n").reset_index()
    records["band"] = records["A"].map(BAND["band"])
    for rng in map(np.random.default_rng, range(25)):
        statements = [people, *(true_statement(rng, records) for _ in range(5))]
        assert kp.KnowledgeBase(statements, derived=BAND).conflicts().empty
