"""Tables of several parts of a population, and rounded tables without their total."""

import numpy as np
import pandas as pd
import pytest

import kinteg_pgm as kp


def counts(variable, **cells):
    return pd.Series(cells).rename_axis(variable)


AGES = counts("age", child=200, youth=100, adult=700)


def jobs(age, **options):
    return kp.Table(counts("job", yes=60, no=40), where={"age": age}, **options)


@pytest.mark.parametrize(
    "tables, message",
    [
        (
            [jobs("adult", otherwise="none"), jobs("youth", otherwise="none")],
            "everyone outside its part has job='none'",
        ),
        ([jobs("adult", otherwise="none"), jobs("child")], "go into one"),
        (
            [jobs("adult", otherwise="none"), jobs("adult", otherwise="na")],
            "otherwise='none' .* has 'na'",
        ),
        ([jobs("adult"), jobs("youth")], "nothing describes 'job' .*child"),
    ],
)
def test_parts_that_would_erase_people_or_give_them_jobs_are_refused(tables, message):
    with pytest.raises(kp.InputError, match=message):
        kp.KnowledgeBase([AGES, *tables])


def test_the_advice_on_several_parts_works():
    by_age = {"youth": counts("job", yes=5, no=5), "adult": counts("job", yes=4, no=3)}
    stacked = kp.Table(
        pd.concat(by_age, names=["age"]),
        given="age",
        where={"age": ["youth", "adult"]},
        otherwise="none",
    )
    model = kp.min_relative_entropy(kp.KnowledgeBase([AGES, stacked]))
    expected = {"yes": 0.45, "no": 0.35, "none": 0.2}
    assert model.table("job").to_dict() == pytest.approx(expected, abs=1e-6)


def test_parts_that_cover_everyone_need_no_otherwise():
    kb = kp.KnowledgeBase([AGES, jobs("adult"), jobs(["child", "youth"])])
    assert kp.min_relative_entropy(kb).table("job")["yes"] == pytest.approx(0.6)


def test_a_rounded_sum_is_not_taken_for_the_true_total():
    published = kp.Table(counts("m", a=100, b=5, c=5, d=5, e=5), rounded=5)
    found = kp.KnowledgeBase([published]).bounds({"m": "a"})
    expected = (97.5 / (97.5 + 4 * 7.5), 102.5 / (102.5 + 4 * 2.5))
    assert (found.lower, found.upper) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_true_counts_agree_with_their_own_rounding(seed):
    rng = np.random.default_rng(seed)
    size = rng.choice([2, 5, 40, 400])
    truth = pd.Series(np.floor(rng.lognormal(1, 2, size)) + np.eye(size)[0] * 10)
    truth = truth.rename_axis("m")
    published = kp.Table((truth / 5).round() * 5, rounded=5, exact=True)
    kb = kp.KnowledgeBase([published, kp.Table(truth, exact=True)])
    assert kp.min_relative_entropy(kb).report.max_error < 1e-6


def test_a_statement_is_no_prior_and_a_knowledge_base_no_model(tmp_path):
    kb = kp.KnowledgeBase([AGES])
    with pytest.raises(kp.InputError, match="Put it in a KnowledgeBase"):
        kp.min_relative_entropy(kb, prior=kp.Table(AGES))
    with pytest.raises(kp.InputError, match="Fit one"):
        kp.save(kb, tmp_path / "model.kinteg")
