"""Rare cells, rare evidence and strong classes, beyond exact reach."""

import numpy as np
import pandas as pd
import pytest

import kinteg_pgm as kp
from kinteg_pgm.core.layout import Layout
from kinteg_pgm.core.potential import Potential
from kinteg_pgm.fitting.losses import exactly
from kinteg_pgm.fitting.oracles import LogLinear
from kinteg_pgm.fitting.stochastic.check import Check
from kinteg_pgm.fitting.stochastic.goal import Goal
from kinteg_pgm.fitting.stochastic.learner import Learner
from kinteg_pgm.fitting.stochastic.tolerance import Tolerance
from kinteg_pgm.inference.mcmc import Mixture, Run, Scheme, Settings, Shares
from kinteg_pgm.inference.mcmc.counting import count
from tests.reference import (
    clustered_records,
    conditional_gaps,
    model_of,
    records_with_a_rare_group,
    table,
    tolerance,
)


def forced(kb, seed=0, **options):
    return kp.min_relative_entropy(kb, solver="stochastic", seed=seed, **options)


def test_a_rare_group_keeps_its_conditional():
    """Case 54, narrower and forced. The benchmark has it at full size."""
    records = records_with_a_rare_group(np.random.default_rng(0), 200_000, 7)
    kb = kp.KnowledgeBase.from_data(records)
    model = forced(kb)
    truth = (records[1][records[0] == 2] == 0).mean()
    assert model.table(1, {0: 2})[0] == pytest.approx(truth, abs=0.02)
    for given in kb.factors:
        gaps = np.abs(model.query(given.variables).values - given.values)
        assert (gaps < tolerance(given.values, len(records))).all()


@pytest.mark.parametrize(("smoothing", "weight"), [(1, 0), (0, 1)])
def test_conditionals_on_rare_evidence_agree_with_exact(data, smoothing, weight):
    records = pd.read_csv(data / "records" / "soybean.csv").iloc[:, 21:29]
    kb = kp.KnowledgeBase.from_data(records, smoothing=smoothing)
    models = (
        kp.min_relative_entropy(kb, prior_weight=weight),
        forced(kb, prior_weight=weight),
    )
    joints = [model.query(list(records)).values for model in models]
    assert conditional_gaps(*joints, 0.001, np.random.default_rng(0), 200).max() < 0.05


def test_a_given_tol_is_tighter_for_rare_cells():
    kb = kp.KnowledgeBase([table("AB", [[0.5, 0.3], [0.199, 0.001]])])
    report = forced(kb, tol=0.01).report
    assert report.tolerances.max() == pytest.approx(0.01)
    assert report.tolerances.min() < 0.001


@pytest.mark.parametrize(("miss", "passes"), [(0, True), (1.02, False)])
def test_the_check_passes_no_cell_that_is_just_out_of_tolerance(miss, passes):
    rng = np.random.default_rng(0)
    targets = np.array([0.99, 0.01])
    model = LogLinear(Layout([2], [(0,)]))
    learner = Learner(
        model, Goal(exactly(targets, targets > 0), 0), targets, rng, 1, True
    )
    learner.theta = np.log(targets + miss * tolerance(targets, 2000) * [-1, 1])
    check = Check(Tolerance(0.015, np.full(2, 2000)))
    for _ in range(30):
        run = Run(learner.potential, rng, Settings(), Scheme())
        assert check(run, learner, seconds=1).converged == passes


def test_an_exact_answer_states_the_error_of_its_fit(tmp_path):
    records = clustered_records(np.random.default_rng(0), 3000, [3] * 5, 4, 0.7)
    kb = kp.KnowledgeBase.from_data(records, smoothing=1)
    question = ([0, 1], {2: 1, 3: 0})
    exact = kp.min_relative_entropy(kb)
    truth = exact.table(*question)
    assert exact.diagnostics is None
    scores = []
    for seed in range(4):
        model = forced(kb, seed, tol=0.005)
        scores.append(
            (model.table(*question) - truth) / model.diagnostics.standard_error
        )
    assert 0.3 < np.sqrt(np.mean(np.square(scores))) < 1.5

    of_fit = model.diagnostics.standard_error
    kp.save(model, tmp_path / "model.kinteg")
    loaded = kp.load(tmp_path / "model.kinteg")
    loaded.table(*question)
    assert loaded.diagnostics.standard_error.equals(of_fit)
    loaded.memory_limit = 0
    loaded.table(*question, seed=0)
    assert (loaded.diagnostics.standard_error > 0.7 * of_fit).all()


@pytest.fixture(scope="module")
def diagnosis():
    """The exact model and a sampled one, of diseases down to one in a billion."""
    rng = np.random.default_rng(0)
    factors = [table(["disease"], 10.0 ** -np.array([0, 1, 3, 6, 9]))]
    for i in range(6):
        factors.append(table(["disease", f"sign{i}"], rng.dirichlet([2, 2], 5)))
    sampled = model_of(factors)
    sampled.memory_limit = 0
    return model_of(factors), sampled


@pytest.mark.parametrize("asked", [["disease"], ["sign1", "disease"]])
def test_sampled_answers_are_right_in_proportion(diagnosis, asked):
    exact, sampled = diagnosis
    truth = exact.table(asked, {"sign0": 1})
    found = sampled.table(asked, {"sign0": 1}, seed=0)
    errors = sampled.diagnostics.standard_error
    assert (np.abs(found - truth) < 4.5 * errors).all()
    assert (errors < 0.15 * truth).all()
    counted = kp.GibbsSampler(exact).query(asked, {"sign0": 1}, burn_in=100, seed=0)
    assert counted.values.min() == 0


def test_rows_with_different_evidence_share_a_run(diagnosis):
    exact, sampled = diagnosis
    rows = exact.sample(40, seed=0).drop(columns="disease").astype(float)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.5)
    truth = exact.predict_probability(rows).to_numpy()
    found = sampled.predict_probability(rows, seed=0)
    assert found.to_numpy() == pytest.approx(truth, rel=0.3)
    assert found.to_numpy() == pytest.approx(truth, abs=0.04)
    sampled.n_jobs = 1
    assert found.equals(sampled.predict_probability(rows, seed=0))


def test_chains_switch_between_modes_that_no_jump_leaves():
    """A sparse ferromagnet. By symmetry, a field on one spin gives its modes' odds."""
    rng = np.random.default_rng(0)
    spins = 600
    edges = {tuple(sorted(rng.choice(spins, 2, replace=False))) for _ in range(3000)}
    tables = [(edge, 0.35 * np.eye(2)) for edge in edges]
    field = ((0,), np.log([0.3, 0.7]))
    potential = Potential.from_tables([2] * spins, [*tables, field])
    shares = np.tile([[0.8, 0.2], [0.2, 0.8]], (spins, 1))
    mixture = Mixture(shares, np.array([0.5, 0.5]))
    record = Run(potential, rng, Settings(), Scheme(), mixture).estimate([(0,)])
    assert record.moves == ["gibbs", "switches"]
    assert abs(record.summary.mean[0] - 0.3) < 4 * record.summary.standard_error[0]


@pytest.mark.parametrize("draws", [1, 33, 70])
def test_counting_by_masks_agrees_with_a_tally(draws):
    layout = Layout([2, 3, 40, 300], [(0,), (3,), (0, 1), (0, 1, 2), (1, 3)])
    cards = np.array(layout.cards)[:, None]
    states = np.random.default_rng(0).integers(cards, size=(draws, 4, 64), dtype="u2")
    pooled = np.zeros(layout.size, np.float32)
    by_lane = np.zeros((layout.size, 5), np.float32)
    count(layout, states, pooled)
    count(layout, states, by_lane)
    assert np.array_equal(pooled, layout.tally(np.hstack(list(states))))
    assert np.array_equal(by_lane[:, 4], layout.tally(states[:, :, 4].T))


def test_trapped_boosts_still_give_an_unseen_state_its_magnitude():
    counted = Shares(np.array([0.6, 0.4, 0]), np.array([0.002, 0.002, 0]))
    trapped = Shares(np.array([0.5, 0.5, 1e-7]), np.array([0.002, 0.002, 1e-9]))
    means, errors = counted.mended(trapped, Layout([3], [(0,)]), 0.002)
    assert means == pytest.approx([0.6, 0.4, 1e-7])
    assert errors[2] == pytest.approx(1e-7)
