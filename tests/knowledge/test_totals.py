import re

import numpy as np
import pandas as pd
import pytest

import kinteg_pgm as kp
from kinteg_pgm import KnowledgeBase, Table
from kinteg_pgm.core.errors import InputError
from kinteg_pgm.knowledge.sources import as_table
from tests.totals import outcomes


@pytest.fixture
def records():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            name: rng.choice(list(states), 500)
            for name, states in [("a", "pq"), ("b", "xyz"), ("c", "uv")]
        }
    )


@pytest.mark.parametrize(
    "options", [{}, {"margins_name": "Total"}, {"normalize": True}]
)
@pytest.mark.parametrize(("down", "across"), [("a", "b"), ("ac", "b"), ("a", "bc")])
def test_the_margins_of_a_crosstab_are_dropped(records, down, across, options):
    def table(margins):
        frame = pd.crosstab(
            [records[v] for v in down],
            [records[v] for v in across],
            margins=margins,
            **options,
        )
        return as_table(frame.round(3))

    assert table(True).states == table(False).states
    np.testing.assert_array_equal(table(True).values, table(False).values)


@pytest.mark.parametrize(
    ("counts", "kept"),
    [
        ({"None": 10, "Some": 20, "All": 5}, ("None", "Some", "All")),
        ({"Mother": 20, "Father": 5, "Both": 75}, ("Mother", "Father", "Both")),
        ({"None": 10, "Some": 20, "All": 0}, ("None", "Some", "All")),
        ({"None": 10, "Some": 20, "All": 5, "Total": 35}, ("None", "Some", "All")),
        ({"None": 0.3, "Some": 0.2, "All": 0.5}, ("None", "Some", "All")),
        ({"a": 0.3, "b": 0.7, "All": 1}, ("a", "b")),
        ({"a": 10, "b": 20, "c": 30}, ("a", "b", "c")),
        ({"a": 10, "All other": 10}, ("a", "All other")),
        ({"All ages": 30, "young": 10, "old": 20}, ("young", "old")),
        ({"a": 33, "b": 33, "c": 33, " TOTAL": 100}, ("a", "b", "c")),
        ({"A": 300, "B": 200, "Total": 504}, ("A", "B")),
        ({"A": 30, "B": 20, "Subtotal": 50, "C": 10}, ("A", "B", "C")),
        ({"a": 1000 / 6, "b": 1000 / 3, "c": 500}, ("a", "b", "c")),
        ({"q": 412_873, "r": 398_121, "s": 810_994}, ("q", "r")),
    ],
)
def test_which_states_of_one_variable_are_totals(counts, kept):
    table = as_table(pd.Series(counts).rename_axis("v"))
    assert table.states == (kept,)
    assert table.values.tolist() == [counts[state] for state in kept]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"None": 30, "Some": 20, "All": 51}, "'All' seems to be the sum"),
        ({"No": 30, "All": 30}, "'All' seems to be the sum"),
        ({"q": 531, "r": 469, "s": 1000}, "'s' seems to be the sum of 'q', 'r'"),
        ({"A": 300, "B": 200, "Total": 575}, "holds 575, .* add up to 500"),
        ({"A": 300, "B": 200, "Total": 425}, "holds 425, .* overlap"),
        ({"A": 300, "B": 200, "All": 575}, "holds 575, .* add up to 500"),
        ({"A": 300, "B": 200, "All ages": 540}, "holds 540, .* add up to 500"),
        (
            dict(zip("abcdefg", [5310, 4690, 10000, 2170, 1130, 3300, 9010])),
            "rest add up to 2.23 times 'c'",
        ),
        ({"Total": 5017, "A": 3011, "B": 2006, "18+": 4100}, "so '18\\+' must overlap"),
    ],
)
def test_doubtful_totals_are_errors(counts, message):
    with pytest.raises(InputError, match=message):
        as_table(pd.Series(counts).rename_axis("v"))
    stated = KnowledgeBase([Table(pd.Series(counts).rename_axis("v"))])
    assert stated.totals[0] == sum(counts.values())


def test_a_true_total_crosses_a_state_named_all():
    frame = pd.DataFrame(
        [[10, 4], [20, 1], [30, 5]], ["m", "f", "All"], ["Some", "All"]
    )
    table = as_table(frame.rename_axis(index="sex", columns="share"))
    assert table.states == (("m", "f"), ("Some", "All"))
    assert table.values.tolist() == [[10, 4], [20, 1]]


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1])
def test_bad_cells_beside_a_total_are_still_reported(bad):
    with pytest.raises(InputError, match="v='a'"):
        as_table(pd.Series({"a": bad, "b": 2, "Total": 3}).rename_axis("v"))


def states_of(table):
    return as_table(table).states


def test_no_random_table_is_misread():
    rng = np.random.default_rng(0)
    found = outcomes(rng, states_of, 400, [2, 3], [1000, 20_000], with_totals=True)
    assert found["misread"] == 0
    assert found["right"] > 10 * found["refused"]


@pytest.mark.parametrize("ways", [1, 2, 3])
def test_few_tables_without_totals_are_refused(ways):
    rng = np.random.default_rng(ways)
    found = outcomes(rng, states_of, 1000, [ways], [10, 100, 5000], with_totals=False)
    assert found["misread"] == 0
    assert found["refused"] < 10


@pytest.mark.parametrize("digits", [0, 9])
def test_shares_that_were_made_to_add_up_are_states(digits):  # case 52
    sizes = np.random.default_rng(0).integers(5, 400, 1000)
    frame = pd.DataFrame(np.outer(sizes, [0.01, 0.49, 0.5]).round(digits))
    assert as_table(frame.rename_axis(index="zone", columns="a")).values.shape[1] == 3


def areas(slices):
    """Forty districts in eight regions, as (name, level, counts)."""
    counts = np.random.default_rng(0).integers(500, 90_000, (40, slices))
    rows = [("land", 0, counts.sum(axis=0))]
    for region, own in enumerate(np.split(counts, [1, 4, 9, 11, 20, 26, 33])):
        rows.append((f"r{region}", 1, own.sum(axis=0)))
        rows += [(f"d{region}.{i}", 2, row) for i, row in enumerate(own)]
    return rows, counts.sum()


def frame_of(rows):
    frame = pd.DataFrame([row[2] for row in rows], [row[0] for row in rows])
    return frame.rename_axis(index="area", columns="b")


@pytest.mark.parametrize("slices", [1, 3, 30])
@pytest.mark.parametrize("listing", ["above", "below", "by level"])
def test_parent_areas_among_their_parts(slices, listing):
    rows, people = areas(slices)
    rows = {
        "above": rows,
        "below": rows[::-1],
        "by level": sorted(rows, key=lambda row: row[1]),
    }[listing]
    table = as_table(frame_of(rows))
    assert (len(table.states[0]), table.values.sum()) == (40, people)


@pytest.mark.parametrize("slices", [1, 3, 30])
@pytest.mark.parametrize("first", [0, 1])
def test_parent_areas_in_no_order_are_never_counted(slices, first):
    rows, people = areas(slices)
    rows = rows[first:]
    order = np.random.default_rng(1).permutation(len(rows))
    rows = [rows[i] for i in order]
    if first:  # without a grand total, only their place shows that regions are apart
        rows.sort(key=lambda row: row[1])
    try:
        assert as_table(frame_of(rows)).values.sum() == people
    except InputError as error:
        assert re.search(r"'(land|r\d)'", str(error))


@pytest.mark.parametrize("noise", [0, 2])
@pytest.mark.parametrize("step", [1, -1])
def test_an_outline_of_one_variable_with_only_children(noise, step):
    rng = np.random.default_rng(noise)

    def listed(depth):
        """The counts of an area and all within it, and how many are the smallest."""
        if not depth:
            return [int(rng.lognormal(8.5, 1))], 1
        least = 2 if depth == 3 else 1
        parts = [listed(depth - 1) for _ in range(rng.integers(least, 3 + 2 * depth))]
        counts = [count for own, _ in parts for count in own]
        return [sum(own[0] for own, _ in parts), *counts], sum(n for _, n in parts)

    for _ in range(5):
        counts, smallest = listed(3)
        moved = counts + rng.integers(-noise, noise + 1, len(counts))
        table = as_table(pd.Series(moved[::step]).rename_axis("area"))
        assert table.values.size == smallest


def test_another_table_shows_a_sum_to_be_chance():
    def by_zone(variable, rows):
        return pd.DataFrame(rows).rename_axis(index="zone", columns=variable)

    sexes = by_zone("sex", [[41, 52], [17, 20], [24, 32], [60, 71], [33, 90]])
    ages = by_zone("age", [[80, 13], [7, 30], [20, 36], [55, 76], [64, 59]])
    with pytest.raises(InputError, match="zone=0 seems to be the sum"):
        kp.KnowledgeBase([sexes])
    assert len(kp.KnowledgeBase([sexes, ages]).state_names["zone"]) == 5


def test_a_sure_sum_that_another_table_refutes_is_an_error():
    rng = np.random.default_rng(0)
    sexes = pd.DataFrame(rng.integers(1000, 4000, (40, 2)))
    ages = pd.DataFrame(rng.integers(1000, 4000, (40, 3)))
    sexes = sexes.rename_axis(index="zone", columns="sex")
    ages = ages.rename_axis(index="zone", columns="age")
    sexes.loc[7] = sexes.loc[5] + sexes.loc[6]
    with pytest.raises(InputError, match=r"zone=7 seems to be the sum .* kp.Table"):
        kp.KnowledgeBase([sexes, ages])
    assert len(kp.KnowledgeBase([Table(sexes), ages]).state_names["zone"]) == 40
    ages.loc[7] = ages.loc[5] + ages.loc[6]
    assert len(kp.KnowledgeBase([sexes, ages]).state_names["zone"]) == 39


def test_a_real_state_that_is_a_sum_is_not_dropped_unasked(data):
    records = pd.read_csv(data / "records" / "mushroom.csv")
    with pytest.raises(InputError, match="'n' seems to be the sum"):
        as_table(pd.crosstab(records["odor"], records["spore-print-color"]))
