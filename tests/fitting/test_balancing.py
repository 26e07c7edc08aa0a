"""Two margins under a dense prior, against plain iterative scaling."""

import numpy as np
import pandas as pd
import pytest

import kinteg_pgm as kp


def trips(seed, shape=(130, 90)):
    rng = np.random.default_rng(seed)
    origins = pd.Index([f"z{i}" for i in rng.permutation(shape[0])], name="origin")
    ends = pd.Index(rng.permutation(shape[1]), name="end")
    prior = rng.gamma(0.5, size=shape) * (rng.random(shape) < 0.7)
    prior *= np.exp(rng.normal(0, 3, shape[1]))
    rows = pd.Series(rng.gamma(1, 100, shape[0]), origins)
    columns = pd.Series(rng.gamma(1, size=shape[1]), ends)
    columns *= rows.sum() / columns.sum()
    return pd.DataFrame(prior, origins, ends), rows, columns


def fitted(prior, rows, columns, **options):
    model = kp.min_relative_entropy(kp.KnowledgeBase([rows, columns]), prior, **options)
    matrix = model.table(["origin", "end"]).unstack()
    return matrix.loc[rows.index, columns.index].to_numpy()


def by_scaling(prior, rows, columns):
    matrix = prior.to_numpy(copy=True)
    for _ in range(500):
        for axis, margin in [(1, rows), (0, columns)]:
            sums = np.maximum(matrix.sum(axis=axis), 1e-300)
            matrix *= np.expand_dims(margin.to_numpy() / margin.sum() / sums, axis)
    return matrix


@pytest.fixture
def no_general_solver(monkeypatch):
    monkeypatch.delattr("kinteg_pgm.integration.entropy.Solver")


@pytest.mark.parametrize("seed", range(4))
def test_a_matrix_is_that_of_iterative_scaling(seed, no_general_solver):
    prior, rows, columns = trips(seed)
    if seed % 2:
        prior.iloc[3] = prior.iloc[:, 5] = 0
        rows.iloc[[3, 4]] = columns.iloc[[5, 6]] = 0
    before = prior.copy()
    found = fitted(prior, rows, columns)
    assert np.allclose(found, by_scaling(prior, rows, columns), rtol=3e-4, atol=0)
    assert prior.equals(before)


def test_a_large_matrix_is_read_back_whole(no_general_solver):
    prior, rows, columns = trips(1, (700, 650))
    rows.iloc[4] = 0
    found = fitted(prior, rows, columns)
    assert np.allclose(found, by_scaling(prior, rows, columns), rtol=3e-4, atol=0)


def test_neither_order_nor_form_nor_threads_matter(no_general_solver):
    prior, rows, columns = trips(0, (1000, 900))
    found = fitted(prior, rows, columns)
    for other in [prior.T, prior.iloc[::-1, ::-1], [prior.stack()]]:
        assert np.array_equal(fitted(other, rows, columns, n_jobs=1), found)


def test_the_model_does_not_follow_later_changes_to_the_prior():
    prior, rows, columns = trips(0)
    model = kp.min_relative_entropy(kp.KnowledgeBase([rows, columns]), prior)
    prior.iloc[:, :40] = 0
    assert model.report.max_error <= 1e-6
    assert np.allclose(model.table("end"), columns / columns.sum(), atol=1e-6)


def test_an_empty_row_is_named():
    prior, rows, columns = trips(0)
    prior.loc["z7"] = 0
    with pytest.raises(kp.InfeasibleError, match="origin='z7'"):
        fitted(prior, rows, columns)


@pytest.mark.parametrize("share", [0.5, 0.4])
def test_forced_zeros_and_conflicts_are_left_to_the_general_solver(share):
    prior, rows, columns = trips(0)
    prior.iloc[:60, 40:] = 0
    rows.iloc[:60] *= rows.iloc[60:].sum() / rows.iloc[:60].sum()
    odds = share / (1 - share)
    columns.iloc[:40] *= odds * columns.iloc[40:].sum() / columns.iloc[:40].sum()
    columns *= rows.sum() / columns.sum()
    # Halves with equal sums look like two tables in one, but shares are never totals.
    found = fitted(prior, rows / rows.sum(), columns / columns.sum())
    assert not found[60:, :40].any()
    assert found[:60].sum() == pytest.approx((0.5 + share) / 2, abs=1e-5)
