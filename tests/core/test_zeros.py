import itertools

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kinteg_pgm.core.layout import Layout
from kinteg_pgm.core.zeros import FOUND, IMPOSSIBLE, UNDECIDED, Zeros


def legal_states(layout, allowed, tables):
    states = np.array(list(itertools.product(*map(range, layout.cards)))).T
    for j in tables:
        states = states[
            :, layout.table(allowed, j)[tuple(states[list(layout.scopes[j])])]
        ]
    return states


@settings(max_examples=150)
@given(st.integers(0, 10**6))
def test_search_and_blame_agree_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    scopes = [
        tuple(sorted(rng.permutation(6)[: rng.integers(2, 4)].tolist()))
        for _ in range(12)
    ]
    layout = Layout(rng.integers(2, 4, 6).tolist(), scopes)
    allowed = rng.random(layout.size) > 0.33
    constraints = Zeros(layout, allowed)
    legal = legal_states(layout, allowed, range(12))
    status, state = constraints.solve(rng)
    assert status == (FOUND if legal.size else IMPOSSIBLE)
    if status == FOUND:
        assert (state == legal.T).all(axis=1).any()
        assert constraints.blame({}) is None
        return
    culprits, _ = constraints.blame({})
    assert not legal_states(layout, allowed, culprits).size
    assert all(
        legal_states(layout, allowed, set(culprits) - {j}).size for j in culprits
    )


def test_none_found_is_not_impossible():
    pigeons = Layout([11] * 12, itertools.combinations(range(12), 2))
    apart = np.tile(~np.eye(11, dtype=bool).ravel(), len(pigeons))
    assert (
        Zeros(pigeons, apart).solve(np.random.default_rng(0), failures=1000)[0]
        == UNDECIDED
    )
