import numpy as np
import pandas as pd
import pytest

from kinteg_pgm.core.errors import InputError
from kinteg_pgm.knowledge.sources import as_table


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
        ({"None": 1, "Some": 1, "All": 3}, ("None", "Some", "All")),
        ({"None": 10, "Some": 20, "All": 0}, ("None", "Some", "All")),
        ({"None": 10, "Some": 20, "All": 5, "Total": 35}, ("None", "Some", "All")),
        ({"None": 0.3, "Some": 0.2, "All": 0.5}, ("None", "Some", "All")),
        ({"a": 0.3, "b": 0.7, "All": 1}, ("a", "b")),
        ({"a": 10, "b": 20, "c": 30}, ("a", "b", "c")),
        ({"a": 10, "All other": 10}, ("a", "All other")),
        ({"All ages": 30, "young": 10, "old": 20}, ("young", "old")),
        ({"a": 33, "b": 33, "c": 33, " TOTAL": 100}, ("a", "b", "c")),
    ],
)
def test_a_total_needs_both_the_label_and_the_sum(counts, kept):
    table = as_table(pd.Series(counts).rename_axis("v"))
    assert table.states == (kept,)
    assert table.values.tolist() == [counts[state] for state in kept]


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"None": 30, "Some": 20, "All": 51}, "a total or a state"),
        ({"No": 30, "All": 30}, "a total or a state"),
        ({"A": 300, "B": 200, "Total": 505}, "holds 505, .* add up to 500"),
        ({"A": 300, "B": 200, "All ages": 505}, "holds 505, .* add up to 500"),
        ({"A": 30, "B": 20, "Subtotal": 50, "C": 10}, "Subtotals must be removed"),
    ],
)
def test_doubtful_totals_are_errors(counts, message):
    with pytest.raises(InputError, match=message):
        as_table(pd.Series(counts).rename_axis("v"))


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
