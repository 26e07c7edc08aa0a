"""Small cases of statements, with known answers."""

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.readwrite import BIFReader

import kinteg_pgm as kp
from tests.reference import full_table, table

STUDY = kp.Table(table("DT", [[95, 5], [10, 90]]), given=["D"])


def mre(statements, state_names=None, derived=None, **options):
    kb = kp.KnowledgeBase(statements, state_names=state_names, derived=derived)
    return kp.min_relative_entropy(kb, **options)


def series(name, counts):
    return pd.Series(counts).rename_axis(name)


def rates(model):
    """Prevalence, sensitivity and false positives."""
    joint = full_table(model)
    return [joint[1].sum(), joint[1, 1] / joint[1].sum(), joint[0, 1] / joint[0].sum()]


def test_a_study_and_an_exact_prevalence():
    model = mre([STUDY, kp.Table(table("D", [0.99, 0.01]), exact=True)])
    assert model.table("D", {"T": 1})[1] == pytest.approx(0.153846, abs=1e-6)


def test_two_studies_leave_the_prevalence_alone():
    other = kp.Table(table("DT", [[95, 5], [40, 160]]), given=["D"])
    found = rates(mre([STUDY, other, table("D", [990, 10])]))
    assert found == pytest.approx([0.01, 0.833333, 0.05], abs=1e-6)
    assert rates(mre([STUDY, other])) == pytest.approx([0.5, 0.833333, 0.05], abs=1e-6)


def test_a_study_and_the_rate_of_positives():
    model = mre([STUDY, kp.Probability({"T": 1}, equals=0.08)])
    assert rates(model) == pytest.approx([0.035294, 0.9, 0.05], abs=2e-6)


def test_a_study_in_conflict_with_both_margins():
    model = mre([STUDY, table("D", [990, 10]), table("T", [700, 300])])
    assert rates(model) == pytest.approx([0.01076, 0.90108, 0.27057], abs=1e-5)


@pytest.mark.parametrize("name", ["asia", "child", "alarm", "insurance", "hepar2"])
def test_a_networks_cpds_give_it_back(data, name):
    network = BIFReader(str(data / "bif" / f"{name}.bif")).get_model()
    truth, model = kp.Model.from_pgmpy(network), mre(network.cpds)
    rows = truth.sample(300, seed=0)
    assert model.log_probability(rows) == pytest.approx(
        truth.log_probability(rows), abs=1e-5
    )
    for variable, expected in truth.marginal_tables().items():
        assert model.table(variable).to_dict() == pytest.approx(
            expected.to_dict(), abs=1e-6
        )


def test_a_new_cpd_in_a_network(data):
    network = BIFReader(str(data / "bif" / "asia.bif")).get_model()
    old = network.get_cpds("dysp")
    values = [[0.5, 0.99, 0.3, 0.0], [0.5, 0.01, 0.7, 1.0]]
    new = TabularCPD("dysp", 2, values, old.variables[1:], [2, 2], old.state_names)
    model = mre([new], prior=network)
    network.add_cpds(new)
    assert full_table(model) == pytest.approx(
        full_table(kp.Model.from_pgmpy(network)), abs=1e-9
    )


def test_suppressed_cells_share_the_rest_as_the_prior_does():
    partial = kp.Table(series("A", [500, np.nan, np.nan]), total=1000)
    model = mre([partial], prior=table("A", [1, 1, 3]))
    assert full_table(model) == pytest.approx([0.5, 0.125, 0.375], abs=1e-6)


def test_a_table_of_adults():
    ages = series("age", {"child": 600, "adult": 1400})
    jobs = series("job", {"yes": 900, "no": 500})
    model = mre([ages, kp.Table(jobs, where={"age": "adult"}, otherwise="none")])
    expected = {"yes": 900, "no": 500, "none": 600}
    assert (2000 * model.table("job")).to_dict() == pytest.approx(expected, abs=0.01)
    assert model.table("job", {"age": "child"}).tolist() == [0, 0, 1]
    alone = mre(
        [kp.Table(jobs, where={"age": "adult"}, otherwise="none")], {"age": ages.index}
    )
    assert alone.table("age").tolist() == pytest.approx([0.5, 0.5])
    with pytest.raises(kp.InputError, match="otherwise"):
        mre([ages, kp.Table(jobs, where={"age": "adult"})])


def test_other_age_bands():
    ages = series("age", {"0-15": 200, "16-24": 100, "25-64": 700})
    bands = series("age", {"0-15": "0-24", "16-24": "0-24", "25-64": "25-64"})
    jobs = pd.DataFrame([[60, 240], [490, 210]], ["0-24", "25-64"], ["yes", "no"])
    model = mre(
        [ages, jobs.rename_axis(index="band", columns="job")], None, {"band": bands}
    )
    assert model.table("age")["0-15"] == pytest.approx(0.2, abs=1e-6)
    assert model.table("job", {"age": "0-15"})["yes"] == pytest.approx(0.2, abs=1e-5)


@pytest.mark.parametrize(
    ("between", "expected"), [((0.2, 0.3), 0.3), ((0.4, 0.7), 0.5), ((0.5, 1), 0.5)]
)
def test_a_range(between, expected):
    model = mre([kp.Probability({"A": 1}, between=between)], {"A": [0, 1]})
    assert full_table(model)[1] == pytest.approx(expected, abs=1e-6)


def test_jayness_die():
    model = mre([kp.Mean("die", 4.5)], {"die": range(1, 7)})
    expected = [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749]
    assert full_table(model) == pytest.approx(expected, abs=1e-5)


def test_an_exact_table_overrules_a_large_one_but_no_exact_one():
    small, large = kp.Table(table("A", [30, 70]), exact=True), table("A", [5000, 5000])
    assert full_table(mre([small, large]))[0] == pytest.approx(0.3, abs=1e-9)
    with pytest.raises(kp.InfeasibleError, match="'small', 'large'"):
        mre(
            {
                "small": small,
                "large": kp.Table(large, exact=True),
                "b": table("B", [1, 2]),
            }
        )


def test_a_soft_table_gives_way_to_an_exact_zero():
    exact = kp.Table(table("A", [0, 30, 70]), exact=True)
    model = mre([exact, table("AB", [[5, 5], [10, 30], [25, 25]])])
    assert full_table(model).ravel() == pytest.approx([0, 0, 0.075, 0.225, 0.35, 0.35])


def test_noisy_counts():
    first = kp.Table(table("A", [300, 700]), noise=10)
    second = kp.Table(table("A", [400, 600]), noise=20)
    assert full_table(mre([first, second]))[0] == pytest.approx(0.32, abs=0.005)
    assert full_table(mre([first, second], prior_weight=0))[0] == pytest.approx(0.32)
    negative = kp.Table(series("A", [-20, 620, 400]), noise=50)
    assert full_table(mre([negative])).min() > 1e-4


def test_a_small_survey_beside_a_heavy_prior():
    model = mre([table("A", [4, 1])], prior_weight=1000)
    assert full_table(model)[0] == pytest.approx(0.501493, abs=1e-6)
