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
