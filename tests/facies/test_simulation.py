import joblib
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import kinteg_pgm as kp
from kinteg_pgm import facies
from kinteg_pgm.facies import drawing, simulation
from kinteg_pgm.facies.path import multiple_grids, search, spiral
from tests.benchmarks.facies import sample, statistics


def check(image, drawn, data):
    codes = np.unique(image)
    shares, transitions = (
        np.mean(part, axis=0)
        for part in zip(*(statistics(grid, codes) for grid in drawn))
    )
    assert all((drawn[:, *cell] == code).all() for cell, code in data.items())
    assert shares == pytest.approx(statistics(image, codes)[0], abs=0.03)
    assert transitions == pytest.approx(statistics(image, codes)[1], abs=0.05)
    assert len({grid.tobytes() for grid in drawn}) == len(drawn)


@pytest.mark.parametrize(
    ("name", "count"),
    [("dunes_3facies.SGEMS", 20), ("ti_strebelle.sgems", 20), ("concrete.gslib", 2)],
)
def test_published_images(data, name, count):
    image = facies.read_grid(data / "ti" / name)
    known = sample(image[0], count, np.random.default_rng(0))
    check(image[0], facies.simulate(image, image.shape[1:], known, 20, seed=0), known)


def test_three_dimensions():
    rng = np.random.default_rng(0)
    image = (gaussian_filter(rng.normal(size=(30, 40, 50)), (1, 2, 3)) > 0.01).astype(
        np.int8
    )
    known = sample(image, 5, rng)
    drawn = facies.simulate(image, image.shape, known, 6, seed=0)
    assert drawn.shape == (6, 30, 40, 50) and drawn.dtype == np.int8
    check(image, drawn, known)


def test_a_lone_cell_follows_the_estimate(image):
    data = {
        cell: image[3:, 5:][cell] for cell in np.ndindex(3, 3) if cell != (1, 1)
    } | {(0, 1): 4, (1, 0): -1}
    expected = facies.estimate(image, [(1, 1)], data).iloc[0]
    drawn = facies.simulate(image, (3, 3), data, 4000, seed=0)[:, 1, 1]
    assert [(drawn == code).mean() for code in expected.index] == pytest.approx(
        expected.tolist(), abs=0.03
    )


def test_data_shape_their_surroundings(image):
    drawn = facies.simulate(image, (30, 30), {(13, 17): 4}, 300, seed=0)
    beside = facies.transitions(image)[0, 1][1, 1]
    assert (drawn[:, 13, 18] == 4).mean() == pytest.approx(beside, abs=0.1)


def test_direction_is_kept():
    drawn = facies.simulate(
        np.tile([5, 5, 6, 6, 7, 7], (40, 10)), (20, 40), realizations=5, seed=0
    )
    assert ((drawn[..., 2:] - drawn[..., :-2]) % 3 == 1).mean() > 0.9


@pytest.mark.parametrize("servo", [0, 1])
def test_target_proportions(image, servo):
    drawn = facies.simulate(
        image, (80, 80), None, 20, 0, proportions={9: 0.2, -1: 0.3, 4: 0.5}, servo=servo
    )
    assert [(drawn == code).mean() for code in (9, -1, 4)] == pytest.approx(
        [0.2, 0.3, 0.5], abs=0.03
    )


def test_one_seed_gives_one_result_however_the_work_is_shared(image, monkeypatch):
    data = {(3, 4): 4, (20, 9): 9}
    expected = facies.simulate(image, (24, 20), data, 5, seed=1, n_jobs=1)
    assert (facies.simulate(image, (24, 20), data, 5, seed=2) != expected).any()
    for module in (drawing, simulation):
        monkeypatch.setattr(module, "CELLS_AT_ONCE", 100)
    again = facies.simulate(
        image[None], (1, 24, 20), dict(reversed(data.items())), 3, seed=1, n_jobs=3
    )
    np.testing.assert_array_equal(again[:, 0], expected[:3])
    with joblib.parallel_config(backend="loky"):
        np.testing.assert_array_equal(
            facies.simulate(image, (24, 20), data, 5, seed=1, n_jobs=2), expected
        )


def test_the_path_and_its_neighbours():
    grid, offsets = (3, 7, 10), spiral((3, 7, 10), 3, np.ones(3))
    path, found = (
        np.concatenate(list(multiple_grids(grid, 4))),
        np.zeros((210, 5), np.int32),
    )
    assert sorted(path) == list(range(210))
    search(np.zeros(grid, bool), path, offsets, found)
    cells = np.transpose(np.unravel_index(path, grid))
    for i, row in enumerate(found):
        squares = np.sort(((cells[:i] - cells[i]) ** 2).sum(axis=1))
        assert (offsets[row[row > 0]] ** 2).sum(axis=1).tolist() == squares[
            squares <= 9
        ][:5].tolist()


def test_degenerate_cases(image):
    assert (facies.simulate(np.full((4, 4), 7), (5, 6), seed=0) == 7).all()
    assert facies.simulate([[3]], (1, 1)).tolist() == [[[3]]]
    assert facies.simulate(image, (1, 2), {(0, 0): 4, (0, 1): 9}).tolist() == [[[4, 9]]]
    assert facies.simulate(image, (2, 3), realizations=0).shape == (0, 2, 3)
    assert (
        facies.simulate(np.eye(2, dtype=bool), (9, 9), {(1, 1): True}, seed=0).dtype
        == bool
    )
    many = np.random.default_rng(0).integers(8, size=(10, 10)).repeat(4, 0).repeat(4, 1)
    assert len(np.unique(facies.simulate(many, (3, 3), None, 50, seed=0))) == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": 5}, "shape is 5"),
        ({"shape": np.array(5)}, "shape is"),
        ({"shape": (0, 5)}, "at least 1"),
        ({"shape": (2, 5, 5)}, "shows nothing along"),
        ({"shape": (10**6, 10**6)}, "limit"),
        ({"realizations": 10**12}, "fewer at a time"),
        ({"realizations": 1.5}, "whole number"),
        ({"data": [(1, 1)]}, "give a dict"),
        ({"data": {1: 4}}, r"\(y, x\)"),
        ({"data": {(1, 1): 4, (0, 1, 1): 4}}, "one length"),
        ({"data": {(1, 1): 5}}, r"\(1, 1\) has the facies 5.*-1, 4, 9"),
        ({"data": {(1, 1): "sand"}}, "sand"),
        ({"data": {(-1, 1): 4}}, r"\(-1, 1\) is outside"),
        ({"data": {(1, 5): 4}}, r"\(1, 5\) is outside"),
        ({"proportions": [0.5, 0.5]}, "-1, 4, 9"),
        ({"proportions": {-1: 0.5, 4: 0.5, 9: 0.5}}, "sum 1"),
        ({"neighbours": 0}, "neighbours is 0"),
        ({"radius": -1}, "radius is -1"),
        ({"servo": -1}, "servo is -1"),
        ({"tol": 0}, "tol is 0"),
        ({"seed": "a"}, "seed is 'a'"),
    ],
)
def test_bad_input(image, options, message):
    with pytest.raises(kp.KintegError, match=message):
        facies.simulate(image, **{"shape": (5, 5)} | options)
