"""The engine's answers carry the record of their run, or None if they are exact."""

import numpy as np
import pytest

import kinteg_pgm as kp
from kinteg_pgm.inference.engines import Engine
from tests.reference import table

EVIDENCE = {0: 1}
QUESTIONS = {
    "marginals": lambda engine: engine.marginals([(1, 2)], EVIDENCE, 0),
    "draw": lambda engine: engine.draw(20, EVIDENCE, 0),
    "mode": lambda engine: engine.mode(EVIDENCE, 0),
    "log_partition": lambda engine: engine.log_partition(EVIDENCE, 0),
}


@pytest.fixture
def model():
    tables = [table("AB", [[30, 10], [20, 40]]), table("BC", [[5, 45], [40, 10]])]
    return kp.barycenter(kp.KnowledgeBase(tables))


@pytest.mark.parametrize("name", QUESTIONS)
def test_only_an_exact_answer_has_no_record(model, name):
    exact, record = QUESTIONS[name](model.engine)
    assert record is None

    sampled, record = QUESTIONS[name](Engine(None, model.engine.sampled))
    assert record is not None
    assert np.shape(sampled) == np.shape(exact)

    model.memory_limit = 0
    unaffordable, record = QUESTIONS[name](model.engine)
    assert record is not None
    assert np.array_equal(unaffordable, sampled)


def test_settings_that_are_changed_later_reach_the_chains(model):
    plan = model.plan
    model.n_jobs = 1
    model.show_progress = False
    assert model.plan is plan

    model.memory_limit = 0
    settings = model.engine.sampled.settings
    assert (settings.n_jobs, settings.show_progress) == (1, False)
