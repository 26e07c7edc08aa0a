import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

from kinteg_pgm.core.layout import Layout
from kinteg_pgm.core.potential import Potential
from kinteg_pgm.inference import exact


def random_tables(rng, cards, scopes, scale, zeros):
    shapes = [[cards[v] for v in scope] for scope in scopes]
    return [
        (
            s,
            np.where(
                rng.random(shape) < zeros, -np.inf, scale * rng.normal(size=shape)
            ),
        )
        for s, shape in zip(scopes, shapes)
    ]


def check_against_brute_force(cards, tables, make_plan):
    potential = Potential.from_tables(cards, tables)
    rng = np.random.default_rng(0)
    logs = np.zeros(cards)
    for scope, values in tables:
        logs = logs + values.reshape(
            [card if v in scope else 1 for v, card in enumerate(cards)]
        )
    plan = make_plan(potential)
    layout = potential.layout
    done = exact.run(plan, potential.values)
    if logs.max() == -np.inf:
        assert done.log_partition == -np.inf
        return plan
    assert done.log_partition == pytest.approx(logsumexp(logs), rel=1e-12, abs=1e-12)
    joint = np.exp(logs - logsumexp(logs))
    rows = exact.run(plan, potential.values).draw(4000, rng)
    marginals = done.marginals()
    expected = np.concatenate(
        [np.einsum(joint, range(len(cards)), scope).ravel() for scope in layout.scopes]
    )
    assert marginals == pytest.approx(expected, abs=1e-10)
    assert logs[tuple(rows)].min() > -np.inf
    assert np.abs(layout.tally(rows) / 4000 - expected).max() < 5 * 0.5 / 4000**0.5
    mode = exact.run(plan, potential.values, maximise=True).draw(1, rng)
    assert logs[tuple(mode[:, 0])] == pytest.approx(logs.max(), rel=1e-12)
    return plan


@given(st.integers(0, 10**6), st.sampled_from([1, 400]), st.sampled_from([0, 0.15]))
def test_any_structure_with_zeros_and_extreme_values(seed, scale, zeros):
    rng = np.random.default_rng(seed)
    cards = rng.integers(1, 5, rng.integers(1, 9)).tolist()
    scopes = [
        tuple(sorted(rng.permutation(len(cards))[: rng.integers(1, 5)].tolist()))
        for _ in range(rng.integers(1, 12))
    ]
    check_against_brute_force(
        cards,
        random_tables(rng, cards, scopes, scale, zeros),
        lambda p: exact.plan(p.layout),
    )


@pytest.mark.parametrize(("scale", "zeros"), [(1, 0), (1, 0.03), (400, 0), (400, 0.03)])
def test_matrix_products(scale, zeros):
    cards = [3, 2, 4, 3, 3, 2, 3, 4, 3, 3, 2]
    rng = np.random.default_rng(1)
    tables = random_tables(
        rng, cards, [*itertools.combinations(range(11), 2), (0, 5, 9)], scale, zeros
    )
    plan = check_against_brute_force(cards, tables, lambda p: exact.plan(p.layout))
    assert any(stage.product for stage in plan.stages)


@pytest.mark.parametrize("seed", range(4))
def test_listed_states(seed):
    cards = [3] * 10
    rng = np.random.default_rng(seed)
    tables = random_tables(
        rng, cards, list(itertools.combinations(range(10), 2)), 5, 0.13
    )
    plan = check_against_brute_force(
        cards,
        tables,
        lambda p: exact.enumerate_states(p.layout, p.values > -np.inf, None, 1e9),
    )
    assert plan.states.shape[1] < 3**10 / 50


def test_the_papers_huge_case_is_priced_without_the_joint():
    layout = Layout([3] * 20, itertools.combinations(range(20), 2))
    assert exact.plan(layout).bytes < 3e8 < 8 * 3**20
    assert exact.plan(layout, memory_limit=1e7) is None
    assert exact.plan(layout, seconds=1e-3) is None
    assert exact.plan(Layout([3] * 35, itertools.combinations(range(35), 2))) is None


def test_a_tree_takes_room_in_proportion_to_its_size():
    small, large = (
        exact.plan(Layout([3] * n, [(v // 3, v) for v in range(1, n)])).cells
        for n in (500, 5000)
    )
    assert large < 10.5 * small
