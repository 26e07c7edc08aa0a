"""A mode from pruned states has the weight that elimination finds."""

from itertools import combinations

import numpy as np
import pytest
from pgmpy.models import DiscreteMarkovNetwork

import kinteg_pgm as kp
from kinteg_pgm.core.potential import Potential, log
from kinteg_pgm.inference import exact
from kinteg_pgm.inference.exact.pruning import pruned_mode
from tests.reference import joint_of, margin, model_of, table


def eliminated(potential):
    done = exact.run(exact.plan(potential.layout), potential.values, maximise=True)
    if done.log_partition == -np.inf:
        return None
    return done.draw(1, np.random.default_rng(0))[:, 0]


def random_potential(seed):
    """Strong fields, and tables with ties or zeros."""
    rng = np.random.default_rng(seed)
    cards = rng.integers(1, 5, 14).tolist()
    tables = [((v,), rng.normal(0, 3, card)) for v, card in enumerate(cards)]
    for _ in range(20):
        scope = tuple(sorted(rng.choice(14, rng.integers(2, 4), False).tolist()))
        logs = rng.normal(0, 1.5, [cards[v] for v in scope])
        tables.append((scope, logs + log(rng.random(logs.shape) > 0.1 * (seed % 2))))
    if seed % 3 == 0:
        tables = [(scope, logs.round()) for scope, logs in tables]
    return Potential.from_tables(cards, tables)


def test_pruning_never_loses_the_mode():
    pruned = 0
    for seed in range(200):
        potential = random_potential(seed)
        states = pruned_mode(potential, eliminated)
        if states is not None:
            both = np.column_stack([states, eliminated(potential)])
            found, best = potential.log_weight(both)
            assert found == pytest.approx(best, abs=1e-9)
            pruned += 1
    assert pruned > 100


def test_an_easy_mode_is_proved_beyond_exact_reach():
    rng = np.random.default_rng(0)
    planted = rng.integers(2, size=60)
    factors = [table([v], np.eye(2)[planted[v]] + 1) for v in range(60)]
    for pair in combinations(range(60), 2):
        values = rng.uniform(0.9, 1, (2, 2))
        values[tuple(planted[list(pair)])] = 1
        factors.append(table(pair, values))
    network = DiscreteMarkovNetwork(list(combinations(range(60), 2)))
    network.add_factors(*factors)
    model = kp.Model.from_pgmpy(network)
    mode = model.map_query()
    assert model.plan is None and mode.exact
    assert [mode[v] for v in range(60)] == planted.tolist()


@pytest.mark.parametrize("seed", range(12))
def test_states_that_zeros_force_keep_their_place_in_an_answer(seed, monkeypatch):
    monkeypatch.setattr("kinteg_pgm.inference.engines.exact.PLANNING_PER_TABLE", 0)
    rng = np.random.default_rng(seed)
    copies = [table([v, v + 1], np.eye(3)[::-1]) for v in range(2)]
    others = [table(s, rng.gamma(1, size=(3, 3))) for s in [(1, 3), (3, 4), (2, 4)]]
    model = model_of(copies + others)
    state = int(rng.integers(3))
    joint = joint_of(copies + others)[state]
    asked = rng.choice([1, 2, 3, 4], rng.integers(1, 5), replace=False).tolist()
    expected = margin(joint / joint.sum(), [1, 2, 3, 4], asked)
    assert np.allclose(model.query(asked, {0: state}).values, expected)
    assert model.marginals({0: state})[2].values[state] == 1
