import contextlib
import random

import numpy as np
import pandas as pd
import pytest

from kinteg_pgm.core.errors import InputError, KintegError, TooLargeError
from kinteg_pgm.io.gslib import (
    hard_data,
    read_geometry,
    read_grid,
    read_points,
    write_grid,
    write_points,
)

BODY = "facies\n0\n1\n2\n3\n4\n5\n"


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "g.gslib").write_bytes(text.encode())
        return tmp_path / "g.gslib"

    return save


@pytest.mark.parametrize(
    ("name", "shape", "counts"),
    [
        ("ti_strebelle.sgems", (1, 250, 250), [45786, 16714]),
        ("dunes_3facies.SGEMS", (1, 114, 114), [6692, 3004, 3300]),
        ("concrete.gslib", (1, 292, 292), [0, 49100, 5669, 6770, 23725]),
        ("TI1_3D.SGEMS", (30, 60, 50), [47350, 42650]),
    ],
)
def test_published_grids(data, name, shape, counts):
    grid = read_grid(data / "ti" / name)
    assert (grid.shape, np.bincount(grid.ravel()).tolist()) == (shape, counts)


def test_published_points(data):
    points = read_points(data / "ti" / "B_WLCATsamples.sgems")
    assert (len(points), points.iloc[0].to_dict()) == (
        100,
        {"X": 211, "Y": 48, "Z": 0, "var": 2},
    )
    assert (
        hard_data(points, (300, 260))[48, 211]
        == hard_data(points, (1, 300, 260))[0, 48, 211]
        == 2
    )


@pytest.mark.parametrize(
    ("head", "shape", "origin", "spacing"),
    [
        ("3 2 1\n1\n", None, (0, 0, 0), (1, 1, 1)),
        ("3 2\r\n1\r\n", (2, 3), (0, 0, 0), (1, 1, 1)),
        ("3 2 1 5 4 1 10 20 30\n1\n", None, (30, 20, 10), (1, 4, 5)),
        ("SISIM\n1 3 2 1 10 20 30 5 4 1 1\n", None, (30, 20, 10), (1, 4, 5)),
        ("channels (3x2x1)\n1\n", None, (0, 0, 0), (1, 1, 1)),
        ("A free title\n1 column\n", (2, 3), (0, 0, 0), (1, 1, 1)),
        ("\n1\n", (1, 2, 3), (0, 0, 0), (1, 1, 1)),
    ],
)
def test_headers(save, head, shape, origin, spacing):
    path = save(head + BODY)
    assert read_grid(path, shape).tolist() == [[[0, 1, 2], [3, 4, 5]]]
    assert read_geometry(path, shape) == ((1, 2, 3), origin, spacing)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("title\n1\n" + BODY, {}, "line 1: 'title' does not give the grid's size"),
        ("3 2 1\n1\n" + BODY, {"shape": (3, 2)}, r"\(1, 2, 3\), but shape is \(3, 2\)"),
        ("3 3 1\n1\n" + BODY, {}, "6 rows .* needs 9"),
        ("3 2 1\n" + BODY, {}, "line 2: expected the number of columns"),
        ("3 2 1\n99\n" + BODY, {}, "99 columns"),
        ("3 2 1\n1\n" + BODY.replace("4", "4,0"), {}, "line 8: '4,0'"),
        ("3 2 1\n1\n" + BODY.replace("4", "inf"), {}, "line 8: 'inf'"),
        ("3 2 1\n1\n" + BODY.replace("4", "4 4"), {}, "line 8 has 2 values"),
        ("1 1 1\n2\na\nb\n0 1\n", {}, "columns 'a', 'b'"),
    ],
)
def test_messages(save, text, options, message):
    with pytest.raises(InputError, match=r"g\.gslib.*" + message):
        read_grid(save(text), **options)


def test_an_enormous_header(save):
    with pytest.raises(TooLargeError):
        read_grid(save("100000 100000 100000\n1\n" + BODY))


def test_grids_come_back_as_written(tmp_path):
    path, rng = tmp_path / "g", np.random.default_rng(0)
    write_grid(path, [[0, 1, 2], [3, 4, 5]], origin=(20, 10), spacing=2)
    assert path.read_text() == "3 2 1 2.0 2.0 1.0 10.0 20.0 0.0\n1\n" + BODY
    for stack in (rng.integers(3, size=(2, 3, 4, 5)), rng.random((2, 1, 4, 5))):
        write_grid(path, stack, ["sand", "clay"])
        np.testing.assert_array_equal(
            read_grid(path, variable="Clay"), stack[1], strict=True
        )
        np.testing.assert_array_equal(
            read_grid(path, variable=0), stack[0], strict=True
        )
    with pytest.raises(InputError, match="as many names"):
        write_grid(path, stack)


def test_points_come_back_as_written(tmp_path, save):
    points = pd.DataFrame({"x": [0.1, 2.5e-7], "y": [3, 4], "rock type": [1, np.nan]})
    write_points(tmp_path / "p", points)
    pd.testing.assert_frame_equal(read_points(tmp_path / "p"), points)
    with pytest.raises(InputError, match="'well' must hold only numbers"):
        write_points(tmp_path / "p", points.assign(well="A"))
    with pytest.raises(InputError, match="announces 3 points, but 1 follow"):
        read_points(save("3\n2\nx\ny\n1 2\n"))


def test_points_fall_in_the_nearest_cell():
    points = pd.DataFrame(
        {"X": [95, 124, 116], "Y": [50, 52, 52.4], "Z": [0, 1, 1], "f": [2, 0, 0]}
    )
    assert hard_data(points, (2, 3), (50, 100), (2, 10)) == {(0, 0): 2, (1, 2): 0}
    assert hard_data(
        points.assign(well=1), (2, 2, 3), (0, 50, 100), (1, 2, 10), "f"
    ) == {(0, 0, 0): 2, (1, 1, 2): 0}
    for bad, message in [
        (points.assign(X=[94, 124, 116]), r"Point 1 \(X=94, Y=50\) is outside"),
        (points.assign(Y=np.nan), "Point 1 .* is outside"),
        (points.assign(f=[2, 0, 1]), r"Point 3 .* the cell \(1, 2\) has 0"),
        (points.assign(f=0.5), "facies 0.5"),
        (points.assign(well=1), "pass its name as variable"),
    ]:
        with pytest.raises(InputError, match=message):
            hard_data(bad, (2, 3), (50, 100), (2, 10))


def test_damaged_files_raise_only_our_errors(save):
    rng = random.Random(0)
    pieces = [*" \n\n\t-.,e0²٣\x1c", "", "nan", "1e400", "9" * 5000, "(1x2x3)"]
    for _ in range(500):
        text = rng.choice(
            ["3 2 1 1 1 1 0 0 0\n1\n" + BODY, "2\n3\nx\ny\nf\n0 1 2\n1 1 0\n"]
        )
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 1, 3]) :]
        path = save(text)
        with contextlib.suppress(KintegError):
            read_grid(path)
        with contextlib.suppress(KintegError):
            hard_data(read_points(path), (2, 2))
