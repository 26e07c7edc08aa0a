"""Bounds, against known answers and a linear program on the whole joint."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import kinteg_pgm as kp
from kinteg_pgm.knowledge.bounds import bounds_of_cells


def table(names, values):
    values = np.array(values, float)
    index = pd.MultiIndex.from_product(map(range, values.shape), names=list(names))
    return pd.Series(values.ravel(), index)


def ends(bounds):
    return bounds.lower, bounds.upper


def near(*values, tol=1e-6):
    return pytest.approx(values, abs=tol)


def test_case_47():
    kb = kp.KnowledgeBase([table("A", [30, 70]), table("B", [40, 60])])
    assert ends(kb.bounds({"A": 1, "B": 1})) == near(0.3, 0.6)
    assert ends(kb.bounds({"B": 1}, {"A": 1})) == near(3 / 7, 6 / 7)
    tables = [table("AB", [[30, 10], [20, 40]]), table("BC", [[5, 45], [40, 10]])]
    bounds = kp.KnowledgeBase(tables).bounds({"C": 0}, given={"A": 0})
    assert repr(bounds) == "Bounds(lower=0, upper=0.375, sharp=True)"


def test_cells_come_in_the_order_of_the_models_table():
    rng = np.random.default_rng(0)
    tables = [table(names, rng.integers(1, 30, (3, 3))) for names in ("ab", "bc", "cd")]
    kb = kp.KnowledgeBase([each.iloc[::-1] for each in tables])
    model = kp.min_relative_entropy(kb, tol=1e-10)
    lower, upper, sharp = bounds_of_cells(
        kb.table_set, model.report.marginals, ["c", "a"], {"b": 1}
    )
    assert sharp.all()
    for i, (c, a) in enumerate(model.table(["c", "a"], {"b": 1}).index):
        assert ends(kb.bounds({"a": a, "c": c}, {"b": 1})) == near(lower[i], upper[i])


def test_case_48(data):
    adult = pd.read_csv(data / "records" / "adult.csv")
    adult["married"] = adult["marital-status"] == 0
    scopes = [(name, "sex", "education-num") for name in ("married", "income>50K")]
    kb = kp.KnowledgeBase.from_data(adult, scopes)
    bounds = kb.bounds({"income>50K": 1}, {"married": True})
    assert ends(bounds) == near(0.10193, 0.51249, tol=1e-5)
    assert bounds.sharp


CARDS = {"a": 3, "b": 2, "c": 4, "d": 2, "e": 2}
JOINT = pd.DataFrame(product(*map(range, CARDS.values())), columns=list(CARDS))
BANDS = pd.Series([0, 0, 1, 1], pd.RangeIndex(4, name="c"))
JOINT["band"] = JOINT["c"].map(BANDS)


def holds(event):
    inside = np.ones(len(JOINT), bool)
    for name, labels in event.items():
        inside &= JOINT[name].isin(np.atleast_1d(labels)).to_numpy()
    return inside


def random_event(rng, names):
    counts = {name: JOINT[name].nunique() for name in names}
    return {
        name: rng.permutation(count)[: rng.integers(1, count)].tolist()
        for name, count in counts.items()
    }


def random_statement(rng, truth, kind, exact):
    """A statement, and its rows: (values, group, the range if it has one)."""
    x, y, z = rng.permutation(list(CARDS))[:3].tolist()
    everyone = holds({})
    if kind in ("probability", "range"):
        event, given = random_event(rng, [x, y]), random_event(rng, [z])
        group = holds(given)
        values = holds(event) & group
        share = truth @ values / (truth @ group)
        if kind == "probability":
            n = None if exact else 300
            statement = kp.Probability(event, given, equals=share, n=n)
            return statement, [(values, group, None)]
        span = (max(share - 0.1, 0), min(share + 0.05, 1))
        return kp.Probability(event, given, between=span), [(values, group, span)]
    if kind == "mean":
        group = holds({y: 0})
        values = JOINT[x].to_numpy() * group
        mean = truth @ values / (truth @ group)
        error = None if exact else 0.05
        statement = kp.Mean(x, mean, given={y: 0}, standard_error=error)
        return statement, [(values, group, None)]
    names = ["band", x if x != "c" else y] if kind == "coarse" else [x, y]
    where = {z: 0} if kind == "where" else {}
    people = pd.Series(1000 * truth * holds(where))
    counts = people.groupby([JOINT[name] for name in names]).sum()
    cells = [holds({**dict(zip(names, cell)), **where}) for cell in counts.index]
    rows = [(cell, holds(where), None) for cell in cells]
    options = {"where": where or None, "exact": exact}
    if kind == "conditional":
        options["given"] = [x]
        groups = [holds({x: cell[0]}) for cell in counts.index]
        rows = [(cell, group, None) for cell, group in zip(cells, groups)]
    elif kind == "partial":
        options["total"] = 1000
        counts.iloc[:2] = np.nan
        rows = rows[2:]
    elif kind == "rounded":
        options.update(rounded=20, total=1000)
        counts = (counts / 20).round() * 20
        spans = [((count - 10) / 1000, (count + 10) / 1000) for count in counts]
        rows = [(cell, everyone, span) for cell, span in zip(cells, spans)]
    elif kind == "noisy":
        options.update(noise=10, exact=False)
        counts += rng.normal(0, 10, len(counts))
    return kp.Table(counts, **options), rows


KINDS = ["probability", "range", "mean", "conditional", "partial", "rounded"]
KINDS += ["where", "coarse", "noisy", "table", "table", "table"]


def random_mix(seed):
    """Odd seeds conflict, and every third has zeros."""
    rng = np.random.default_rng(seed)
    possible = ~(holds({"a": 2, "d": 1}) & (seed % 3 == 0))
    truth = rng.gamma(0.3, size=len(JOINT)) * possible
    statements = []
    rows = []
    for kind in rng.choice(KINDS, rng.integers(3, 10)):
        exact = kind == "range" or rng.random() < 0.3
        seen = truth
        if seed % 2 and not exact:
            seen = truth * rng.gamma(2, size=len(truth))
        statement, own = random_statement(rng, seen / seen.sum(), kind, exact)
        statements.append(statement)
        rows += own
    # These name every variable, and say nothing.
    statements += [kp.Probability({name: 0}, between=(0, 1)) for name in CARDS]
    states = {name: range(count) for name, count in CARDS.items()}
    kb = kp.KnowledgeBase(statements, state_names=states, derived={"band": BANDS})
    return kb, rows, rng


def on_the_whole_joint(rows, fitted, event, given):
    equations = [holds(given)]
    inequalities = [np.zeros(len(JOINT))]
    for values, group, span in rows:
        share = fitted @ values / (fitted @ group)
        if span is None:
            equations.append(values - share * group)
        else:
            inequalities.append(min(span[0], share) * group - values)
            inequalities.append(values - max(span[1], share) * group)
    costs = 1.0 * (holds(event) & holds(given))
    program = {
        "A_ub": inequalities,
        "b_ub": np.zeros(len(inequalities)),
        "A_eq": equations,
        "b_eq": np.eye(len(equations))[0],
        "options": {"primal_feasibility_tolerance": 1e-9, "presolve": False},
    }
    return linprog(costs, **program).fun, -linprog(-costs, **program).fun


# The later seeds miss a range, or have conditionals that settle slowly.
@pytest.mark.parametrize("seed", [*range(9), 25, 26, 33, 36, 56, 57, 75])
def test_random_mixes_agree_with_a_program_on_the_whole_joint(seed):
    kb, rows, rng = random_mix(seed)
    model = kp.min_relative_entropy(kb, tol=1e-8)
    fitted = model.table(list(CARDS)).sort_index().to_numpy()
    for asked, observed in [(1, 0), (2, 0), (1, 1), (3, 1)]:
        names = rng.permutation(
            ["a", "b", rng.choice(["c", "band"]), "d", "e"]
        ).tolist()
        event = random_event(rng, names[:asked])
        given = random_event(rng, names[asked : asked + observed])
        lower, upper = on_the_whole_joint(rows, fitted, event, given)
        bounds = kb.bounds(event, given)
        assert bounds.sharp
        assert ends(bounds) == near(lower, upper)
    outer = kb.bounds(event, given, method="outer")
    assert not outer.sharp
    assert outer.lower <= lower + 1e-6 and outer.upper >= upper - 1e-6


def test_bounds_from_a_fit_that_cannot_be_refined_are_outer(monkeypatch):
    monkeypatch.setattr("kinteg_pgm.knowledge.bounds.queries._FINE_TOLERANCES", ())
    tables = [table("A", [30, 70]), table("A", [50, 50]), table("B", [40, 60])]
    bounds = kp.KnowledgeBase(tables, weights=[3, 1, 1]).bounds({"A": 1, "B": 1})
    assert not bounds.sharp
    assert bounds.lower < 0.25 and bounds.upper > 0.6
    assert ends(bounds) == near(0.25, 0.6, tol=1e-5)


def test_conflicting_tables_are_fitted_first():
    tables = [table("A", [30, 70]), table("A", [50, 50]), table("B", [40, 60])]
    kb = kp.KnowledgeBase(tables, weights=[3, 1, 1])
    assert ends(kb.bounds({"A": 1, "B": 1})) == near(0.25, 0.6, tol=1e-9)


def test_a_kept_zero_is_a_zero():
    tables = [table("AB", [[0, 40], [10, 50]]), table("A", [80, 20])]
    kb = kp.KnowledgeBase([*tables, table("B", [60, 40])])
    cell = {"A": 0, "B": 0}
    assert ends(kb.bounds(cell)) == (0, 0)
    assert ends(kb.bounds(cell, zeros="relax")) == near(0.23196, 0.23196, tol=1e-5)
    with pytest.raises(kp.InfeasibleError, match="no probability"):
        kb.bounds({"A": 0}, given=cell)


def test_a_conditional_leaves_its_condition_free():
    study = kp.Table(table("DT", [[95, 5], [10, 90]]), given=["D"])
    assert ends(kp.KnowledgeBase([study]).bounds({"T": 1})) == near(0.05, 0.9)
    prevalence = kp.Probability({"D": 1}, between=(0.01, 0.1))
    bounds = kp.KnowledgeBase([study, prevalence]).bounds({"D": 1}, {"T": 1})
    assert ends(bounds) == near(2 / 13, 2 / 3)


def test_a_conditional_limits_its_child_even_if_nothing_else_has_its_parent():
    study = kp.Table(table("DT", [[60, 40], [30, 70]]), given=["D"])
    follows = kp.Table(table("TU", [[9, 0], [0, 9]]), given=["T"])
    assert ends(kp.KnowledgeBase([study, follows]).bounds({"U": 1})) == near(0.4, 0.7)


def test_an_event_on_many_variables():
    links = [table([i, i + 1], [[0.895, 0.005], [0.005, 0.095]]) for i in range(40)]
    kb = kp.KnowledgeBase(links)
    bounds = kb.bounds(dict.fromkeys(range(1, 41), 0), given={0: 0})
    assert ends(bounds) == near(1 - 40 * 0.005 / 0.9, 0.895 / 0.9)
    assert bounds.sharp


def test_tables_far_from_the_event_cost_nothing():
    links = [table([i, i + 1], [[45, 5], [5, 45]]) for i in range(300)]
    kb = kp.KnowledgeBase(links)
    bounds = kb.bounds({150: 1, 153: 1}, method="sharp", memory_limit=10**5)
    assert ends(bounds) == near(0.35, 0.5)


def test_many_zones_have_frechets_bounds():
    people = np.random.default_rng(0).integers(1, 30, (700, 2, 2))
    by_a, by_b = people.sum(axis=2), people.sum(axis=1)
    kb = kp.KnowledgeBase([table("za", by_a), table("zb", by_b)])
    least = np.maximum(by_a[:, 1] - by_b[:, 0], 0)
    most = np.minimum(by_a[:, 1], by_b[:, 1])
    extremes = np.array([least, most])
    both = {"a": 1, "b": 1}
    assert ends(kb.bounds(both)) == near(*extremes.sum(axis=1) / people.sum())
    among_b = extremes.sum(axis=1) / by_b[:, 1].sum()
    assert ends(kb.bounds({"a": 1}, {"b": 1})) == near(*among_b)
    assert ends(kb.bounds(both, {"z": 7})) == near(*extremes[:, 7] / people[7].sum())


def test_a_tiny_zone_among_many_has_its_own_bounds():
    people = np.random.default_rng(0).integers(1000, 30_000, (700, 2, 2))
    people[7] = [[30, 10], [20, 60]]
    tables = [table("za", people.sum(2)), table("zb", people.sum(1))]
    for each in (tables, [*tables, table("ab", people.sum(0))]):
        bounds = kp.KnowledgeBase(each).bounds({"a": 1, "b": 1}, {"z": 7})
        assert ends(bounds) == near(1 / 4, 7 / 12)


def test_outer_bounds_follow_a_chain():
    links = [table([i, i + 1], [[48, 2], [2, 48]]) for i in range(5)]
    outer = kp.KnowledgeBase(links).bounds({0: 1, 5: 1}, method="outer")
    assert ends(outer) == near(0.4, 0.5)


@pytest.fixture(scope="module")
def all_pairs():
    rng = np.random.default_rng(0)
    flips = rng.random((2000, 18)) < 0.3
    records = pd.DataFrame(flips ^ (rng.random((2000, 1)) < 0.5)).astype(int)
    return records, kp.KnowledgeBase.from_data(records)


def test_wide_problems_get_outer_bounds(all_pairs):
    records, kb = all_pairs
    event = {0: 1, 1: 1, 2: 1}
    bounds = kb.bounds(event, memory_limit=10**7)
    pairs = [records[[i, j]].all(axis=1).mean() for i, j in combinations(event, 2)]
    assert not bounds.sharp
    assert bounds.lower < records[list(event)].all(axis=1).mean() < bounds.upper
    assert bounds.upper <= min(pairs) + 1e-9
    with pytest.raises(kp.TooLargeError, match='method="auto"'):
        kb.bounds(event, method="sharp", memory_limit=10**7)


@pytest.mark.parametrize(
    ("second", "exact"), [([300, 700], (0.3, 0.6)), ([500, 500], (0.2, 0.6))]
)
def test_sampled_marginals_give_outer_bounds(second, exact):
    kb = kp.KnowledgeBase(
        [table("A", [300, 700]), table("A", second), table("B", [400, 600])]
    )
    report = kp.min_relative_entropy(kb).report
    sampled = report.marginals + np.tile([0.005, -0.005], 3)
    lower, upper, sharp = bounds_of_cells(
        kb.table_set, sampled, ["A", "B"], margin=0.01
    )
    assert not sharp.any()
    assert lower[3] <= exact[0] + 1e-9 and upper[3] >= exact[1] - 1e-9
    assert (lower[3], upper[3]) == near(*exact, tol=0.04)


@pytest.mark.parametrize(
    ("event", "options", "message"),
    [
        ({}, {}, "event is empty"),
        ("A", {}, "give a dict"),
        ({"Z": 0}, {}, "no variable 'Z'"),
        ({"A": 5}, {}, "states are 0, 1"),
        ({"A": []}, {}, "lists no label"),
        ({"A": 0}, {"given": {"A": [0, "x"]}}, "'x'"),
        ({"A": 0}, {"method": "quick"}, "choose one of"),
        ({"A": 0}, {"zeros": "drop"}, "choose one of"),
    ],
)
def test_bad_input(event, options, message):
    with pytest.raises(kp.InputError, match=message):
        kp.KnowledgeBase([table("A", [30, 70])]).bounds(event, **options)


def test_variables_with_one_state():
    kb = kp.KnowledgeBase([table("AK", [[30], [70]]), table("L", [5])])
    assert ends(kb.bounds({"A": 1, "L": 0}, {"K": 0})) == near(0.7, 0.7)
    assert ends(kb.bounds({"L": 0})) == near(1, 1)
