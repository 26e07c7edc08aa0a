"""Small cases with known answers, of the kinds on which other tools go wrong."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import DiscreteFactor
from pgmpy.inference import VariableElimination

import kinteg_pgm as kp
from kinteg_pgm.inference import exact
from tests.reference import clustered_records, full_table, model_of, table

AB, BC = np.array([[30, 10], [20, 40]]), np.array([[5, 45], [40, 10]])
CLASH = [
    table("AB", [[50, 0], [0, 50]]),
    table("BC", [[40, 0], [0, 60]]),
    table("AC", [[0, 30], [70, 0]]),
]
both_methods = pytest.mark.parametrize(
    "method", [kp.barycenter, kp.min_relative_entropy]
)
exact_solvers = pytest.mark.parametrize("solver", ["auto", "lbfgs", "newton"])


def mre(tables, weights=None, **options):
    return kp.min_relative_entropy(kp.KnowledgeBase(tables, weights), **options)


def labelled(variables, values, *states):
    return DiscreteFactor(
        variables, np.shape(values), values, dict(zip(variables, map(list, states)))
    )


@both_methods
@pytest.mark.parametrize(
    "tables",
    [
        [table("AB", AB), table("BC", BC)],
        [table("BC", BC), table("AB", AB)],
        [table("BA", AB.T), table("BC", BC)],
        [table("AB", AB), labelled(["B", "C"], BC[::-1], [1, 0], [0, 1])],
        [table("AB", AB), table("BC", BC * 1.01)],
        [table("AB", AB / 100), table("BC", BC / 100)],
    ],
)
def test_a_chain_of_two_tables_however_it_is_listed(method, tables):
    kb = kp.KnowledgeBase(tables)
    model = method(kb)
    assert model.query(["C"], {"A": 0}).get_value(C=0) == pytest.approx(0.275, abs=1e-9)
    assert kb.conflicts().empty and model.report.consistent and model.report.converged


@both_methods
@pytest.mark.parametrize("labels", [(1, 2), (1, 0)])
@pytest.mark.parametrize(
    "names", [("A", "B", "C"), (2, 0, 1), ((0, 0), (0, 1), (1, 0))]
)
def test_evidence_is_a_label_and_never_an_index(method, labels, names):
    a, b, c = names
    model = method(
        kp.KnowledgeBase(
            [labelled([a, b], AB, labels, labels), labelled([b, c], BC, labels, labels)]
        )
    )
    answer = model.query([c], {a: labels[0]})
    assert answer.state_names == {c: list(labels)} and answer.values[
        0
    ] == pytest.approx(0.275)
    assert set(model.sample(50, {a: labels[0]}, seed=0)[a]) == {labels[0]}


def test_weights_on_one_variable():
    kb = kp.KnowledgeBase([table("A", [30, 70]), table("A", [50, 50])], [3, 1])
    assert full_table(kp.min_relative_entropy(kb))[0] == pytest.approx(0.35, abs=1e-9)
    assert full_table(kp.barycenter(kb))[0] == pytest.approx(
        0.3**0.75 / (0.3**0.75 + 0.7**0.75)
    )


@pytest.mark.parametrize("solver", ["auto", "scaling", "lbfgs", "newton"])
def test_a_conflicting_triangle_in_any_order(solver):
    tables = [
        (table("AB", AB), 1),
        (table("BC", [[10, 20], [50, 20]]), 2),
        (table("AC", [[25, 35], [30, 10]]), 1),
    ]
    expected = [0.06849, 0.19096, 0.12362, 0.09202, 0.06118, 0.05798, 0.32382, 0.08193]
    models = [
        mre(*zip(*order), solver=solver) for order in itertools.permutations(tables)
    ]
    assert full_table(models[0]).ravel() == pytest.approx(expected, abs=1e-5)
    assert all(
        np.array_equal(full_table(model), full_table(models[0])) for model in models
    )
    report = models[0].report
    assert (
        report.converged
        and not report.consistent
        and report.tables["divergence"].min() > 1e-3
    )


@exact_solvers
def test_tables_that_agree_in_pairs_and_have_no_joint(solver):
    model = mre(
        [table(scope, [[5, 45], [45, 5]]) for scope in ("AB", "BC", "AC")],
        solver=solver,
    )
    assert full_table(model).ravel() == pytest.approx([0, *[1 / 6] * 6, 0], abs=1e-6)
    assert model.report.converged and not model.report.consistent


def test_scaling_names_a_solver_that_can_handle_them():
    with pytest.raises(kp.ConvergenceError, match="lbfgs") as caught:
        mre(
            [table(scope, [[5, 45], [45, 5]]) for scope in ("AB", "BC", "AC")],
            solver="scaling",
        )
    assert not caught.value.model.report.converged


@both_methods
def test_zeros_that_leave_no_state(method):
    with pytest.raises(kp.InfeasibleError, match="'A x B', 'B x C', 'A x C'"):
        method(kp.KnowledgeBase([*CLASH, table("CD", [[0, 30], [20, 50]])]))


@exact_solvers
def test_those_zeros_relaxed(solver):
    model = mre(CLASH, zeros="relax", solver=solver)
    expected = [0.15721, 0.12057, 0, 0.12943, 0.17612, 0, 0.21277, 0.20390]
    assert full_table(model).ravel() == pytest.approx(expected, abs=1e-5)
    assert model.report.tables["relaxed_mass"].iloc[0] == pytest.approx(
        0.12943 + 0.17612, abs=2e-5
    )


@pytest.mark.parametrize("zeros", ["keep", "relax"])
def test_a_prior_whose_zeros_meet_a_filled_cell(zeros):
    with pytest.raises(kp.InfeasibleError, match=r"A=1.* table 'A x B'.* the prior"):
        mre([table("AB", AB)], prior=table("AC", [[1, 2], [0, 0]]), zeros=zeros)


def test_a_prior_that_already_fits_comes_back():
    joint = np.random.default_rng(0).dirichlet(np.ones(8)).reshape(2, 2, 2)
    tables = [
        table("AB", joint.sum(2)),
        table("BC", joint.sum(0)),
        table("AC", joint.sum(1)),
    ]
    assert full_table(mre(tables, prior=table("ABC", joint))) == pytest.approx(
        joint, abs=1e-14
    )


@both_methods
def test_an_empty_zone(method):
    model = method(
        kp.KnowledgeBase(
            {
                "zones": table("AB", [[30, 10], [0, 0], [20, 40]]),
                "other": table("BC", BC),
            }
        )
    )
    assert model.query(["A"]).values == pytest.approx([0.4, 0, 0.6])
    with pytest.raises(kp.InfeasibleError, match=r"A=1 is impossible.*'zones'"):
        model.query(["B"], {"A": 1, "C": 0})


@pytest.mark.parametrize("value", [-1, np.nan, np.inf])
def test_a_bad_cell(value):
    with pytest.raises(kp.InputError, match=rf"'bad' has {value}.* A=1, B=0"):
        kp.KnowledgeBase(
            {"good": table("BC", BC), "bad": table("AB", [[1, 2], [value, 4]])}
        )


def test_an_empty_table_and_a_repeated_variable():
    with pytest.raises(kp.InputError, match="'bad' is zero in every cell"):
        kp.KnowledgeBase({"bad": table("AB", np.zeros((2, 2)))})
    with pytest.raises(kp.InputError, match=r"'bad' has the variables \['A', 'A'\]"):
        kp.KnowledgeBase({"bad": pd.DataFrame(AB).rename_axis(index="A", columns="A")})


@pytest.mark.parametrize("sampler", [kp.GibbsSampler, kp.MetropolisSampler])
@pytest.mark.parametrize("length", [3, 200])
def test_variables_that_are_all_equal(sampler, length):
    chains = sampler(
        mre([table([v, v + 1], [[30, 0], [0, 70]]) for v in range(length - 1)])
    )
    assert chains.query([0], seed=1).values[0] == pytest.approx(0.3, abs=4 * 0.002)
    rows = chains.sample(4000, chains=4, burn_in=5, thin=1, seed=1)
    assert (rows[0] == 0).mean() == pytest.approx(0.3, abs=4 * (0.21 / 4000) ** 0.5)
    assert (
        chains.query([length - 1], {0: 0}, seed=1).values.tolist() == [1, 0]
        and chains.diagnostics.converged
    )


def test_two_equal_factors_both_count():
    model = model_of([table("A", [1, 2]), table("A", [1, 2])])
    assert full_table(model) == pytest.approx([0.2, 0.8])
    answer = VariableElimination(model.to_pgmpy()).query(["A"], show_progress=False)
    assert answer.normalize(inplace=False).values == pytest.approx([0.2, 0.8])


def test_a_long_chain_with_much_evidence():
    model = mre([table([v, v + 1], [[45, 5], [5, 45]]) for v in range(1999)])
    evidence = {v: v // 2 % 2 for v in range(0, 2000, 2)}
    marginals = model.marginals(evidence)
    assert len(marginals) == 1000 and marginals[1999].values == pytest.approx(
        [0.1, 0.9]
    )
    assert np.allclose([marginals[v].values for v in range(1, 1999, 2)], 0.5)
    assert model.log_partition(evidence) - model.log_partition() == pytest.approx(
        np.log(0.5) + 999 * np.log(0.18)
    )


def test_unknown_variables_and_states():
    model = mre([table("AB", AB)])
    for question in (lambda: model.query(["Z"]), lambda: model.sample(1, {"Z": 0})):
        with pytest.raises(kp.InputError, match=r"'Z'.* 'A', 'B'"):
            question()
    with pytest.raises(kp.InputError, match=r"'B' has no state '0'.* 0, 1"):
        model.query(["A"], {"B": "0"})


def test_one_seed_gives_the_same_rows_on_any_number_of_threads():
    factors = [table([v, (v + 1) % 60], AB) for v in range(60)]
    for draw in (
        lambda n: kp.GibbsSampler(model_of(factors), n_jobs=n),
        lambda n: model_of(factors, n_jobs=n),
    ):
        rows = [draw(threads).sample(30_000, seed=5) for threads in (1, 1, 2, 3)]
        assert all(rows[0].equals(other) for other in rows[1:])
        assert not rows[0].equals(draw(1).sample(30_000, seed=6))


@exact_solvers
def test_a_zero_kept_and_relaxed(solver):
    tables = [
        table("AB", [[0, 40], [10, 50]]),
        table("A", [80, 20]),
        table("B", [60, 40]),
    ]
    assert full_table(mre(tables, solver=solver)).ravel() == pytest.approx(
        [0, 0.48914, 0.26835, 0.24251], abs=1e-5
    )
    relaxed = mre(tables, zeros="relax", solver=solver)
    assert full_table(relaxed).ravel() == pytest.approx(
        [0.23196, 0.37620, 0.12422, 0.26762], abs=1e-5
    )


def test_a_census_outweighs_a_survey():
    census = table("A", [3_000_000, 7_000_000])
    assert full_table(mre([census, table("A", [30, 20])]))[0] == pytest.approx(
        0.3000015, abs=1e-10
    )
    with pytest.raises(kp.InputError, match="Pass weights"):
        kp.KnowledgeBase([census, table("A", [0.6, 0.4])])


@pytest.mark.parametrize(
    "conditional",
    [
        table("ABCD", np.tile([[10, 20], [30, 40]], (2, 2, 1, 1))),
        table("AB", [[75, 25], [33.3, 66.7]]),
        table("AB", [[33.3, 33.3, 33.3], [10, 20, 70]]),
        table("AB", [[33, 33, 33], [50, 30, 20]]),
        table("AB", [[0.2, 0.7], [0.8, 0.3]]),
        table("AB", [[75, 25], [0, 0], [40, 60]]),
    ],
)
def test_a_conditional_table(conditional):
    with pytest.raises(kp.InputError, match=r"conditional.*given="):
        kp.KnowledgeBase([conditional])


def test_the_barycenter_smooths_and_says_so():
    kb = kp.KnowledgeBase(
        [table(scope, [[45, 5], [5, 45]]) for scope in ("AB", "BC", "CD")]
    )
    assert kp.min_relative_entropy(kb).report.max_error < 1e-12
    model = kp.barycenter(kb)
    assert model.query(["B", "C"]).values[0, 0] == pytest.approx(0.375)
    assert model.report.tables["max_error"].tolist() == pytest.approx(
        [0, 0.075, 0], abs=1e-12
    )
    assert not model.report.consistent


@pytest.mark.parametrize("tiny", [1e-7, 1e-9, 1e-12, 1e-15])
def test_a_tiny_cell_typed_to_escape_a_zero(tiny):
    model = mre([table("A", [tiny, 1000]), table("A", [600, 600])])
    assert full_table(model)[0] == pytest.approx(600 / 2200, abs=1e-9)
    model = mre([table("AB", [[tiny, 3 * tiny], [400, 600]]), table("A", [600, 600])])
    assert full_table(model)[0] == pytest.approx([150 / 2200, 450 / 2200], abs=1e-7)


def test_one_count_in_a_thousand_million():
    model = mre([table("A", [1, 999_999_999]), table("A", [5e8, 5e8])])
    assert full_table(model)[0] == pytest.approx(0.25, abs=1e-9)


@pytest.mark.parametrize("values", [[[10, 20], [20, 10]], [[5, 45], [45, 5]]])
def test_zeros_that_no_table_shows(values):
    model = mre([table(scope, values) for scope in ("AB", "BC", "AC", "CD")])
    joint = model.query(list("ABC")).values
    assert joint[0, 0, 0] == joint[1, 1, 1] == 0
    with pytest.raises(kp.InfeasibleError, match="A=0, B=0, C=0 is impossible"):
        model.query(["D"], {"A": 0, "B": 0, "C": 0})


def test_a_knowledge_base_as_the_prior_is_its_own_model():
    records = clustered_records(np.random.default_rng(0), 5000, [2] * 5, 2, 0.5)
    prior = kp.KnowledgeBase.from_data(records)
    model = mre([records[0].value_counts()], prior=prior)
    for name, column in records.items():
        assert model.table(name)[1] == pytest.approx(column.mean(), abs=2e-6)


def test_a_prior_that_lacks_an_empty_state():
    prior = labelled(["A"], [1, 3], "ab")
    model = mre([labelled(["A"], [5, 5, 0], "abc")], prior=prior)
    assert full_table(model).tolist() == pytest.approx([0.5, 0.5, 0])
    with pytest.raises(kp.InputError, match=r"different states for 'A'.* 'c'"):
        mre([labelled(["A"], [5, 5, 1], "abc")], prior=prior)


def test_every_plan_obeys_the_memory_limit(monkeypatch):
    sizes = []
    run = exact.run

    def watched(plan, *arguments, **options):
        sizes.append(plan.bytes)
        return run(plan, *arguments, **options)

    monkeypatch.setattr(exact, "run", watched)
    rng = np.random.default_rng(0)
    ladder = [(v, v + step) for v in range(150) for step in (1, 2)]
    factors = [table(s, rng.dirichlet(np.full(9, 0.6)).reshape(3, 3)) for s in ladder]
    tracemalloc.start()
    try:
        model = mre(factors, memory_limit=8e6)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.report.converged and max(sizes) <= 8e6 and peak < 5e7
