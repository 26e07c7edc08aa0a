"""Weights against published values, CVXPY and the fit of a model."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.special import kl_div

import kinteg_pgm as kp
from tests import households


def counts(variable, cells):
    return pd.Series(cells).rename_axis(variable)


def by_zone(variable, rows, zone="zone"):
    return pd.DataFrame(rows).rename_axis(index=zone, columns=variable)


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(3, size=(300, 3)), columns=list("abc"))
    frame["b"] = np.where(rng.random(300) < 0.3, frame["a"], frame["b"])
    return frame.assign(w=rng.uniform(1, 5, 300), income=rng.lognormal(3, 0.5, 300))


def total(fit, *columns):
    return fit.weights.groupby(list(columns)).sum().to_numpy()


def test_case_50_households_with_persons():
    kinds = ["111", "101", "210", "102", "021", "110", "212", "110"]
    homes = pd.DataFrame({"id": range(8), "type": [1] * 3 + [2] * 5})
    rows = [
        (i, k)
        for i, own in enumerate(kinds)
        for k, n in enumerate(own)
        for _ in range(int(n))
    ]
    fit = kp.reweight(
        homes,
        [counts("type", {1: 35, 2: 65})],
        members=pd.DataFrame(rows, columns=["id", "kind"]),
        member_tables=[counts("kind", [91, 65, 104])],
        on="id",
    )
    published = [8.9375, 23.4486, 2.6140, 25.8992, 14.3478, 11.0096, 2.7339, 11.0096]
    assert fit.weights.tolist() == pytest.approx(published, abs=1e-4)
    assert fit.report.consistent


def case_51():
    seed = np.array([[5, 7, 0], [3, 5, 4], [1, 4, 6]])
    homes = pd.DataFrame(
        np.argwhere(seed >= 0).repeat(seed.ravel(), 0), columns=["size", "workers"]
    )
    sizes = by_zone("size", [[4, 3, 3], [10, 20, 5], [8, 1, 1]])
    workers = by_zone("workers", [[3, 4, 3], [10, 15, 10], [2, 2, 6]])
    return homes, sizes, workers


def test_case_51_an_impossible_zone():
    homes, sizes, workers = case_51()
    fit = kp.reweight(homes, [sizes, workers])
    expected = np.array([[4, 3, 3], [10, 20, 5], [6, 2, 2]])
    assert fit.weights.groupby(homes["size"]).sum().T.to_numpy() == pytest.approx(
        expected
    )
    assert fit.report.zones["zone"].tolist() == [2]
    assert fit.report.cells["difference"].abs().max() == pytest.approx(2)
    whole = fit.synthesise(0)
    assert (pd.crosstab(whole.records["zone"], whole.records["size"]) == expected).all(
        axis=None
    )
    assert whole.report.zones["zone"].tolist() == [2]


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("seed", range(12))
def test_bounded_conflicts_agree_with_cvxpy(seed):
    rng = np.random.default_rng(seed)
    homes = pd.DataFrame({v: rng.permutation(np.arange(24) % 3) for v in "abc"})
    homes = homes.assign(id=range(24), w=rng.uniform(1, 3, 24))
    ids = np.arange(24).repeat(rng.integers(1, 4, 24))
    persons = pd.DataFrame({"id": ids, "p": rng.permutation(np.arange(len(ids)) % 3)})
    tracts = counts("zone", [0, 0, 1, 1])
    tables = {v: by_zone(v, rng.integers(0, 30, (4, 3)) + np.eye(4, 3)) for v in "ab"}
    tables["c"] = by_zone("c", rng.integers(5, 60, (2, 3)), "tract")
    of_persons = by_zone("p", rng.integers(5, 60, (4, 3)))
    importance = dict(zip("abcp", rng.uniform(0.3, 3, 4)))
    low, high = [(0.5, 2), (0, 3), (0.2, 50)][seed % 3]
    fit = kp.reweight(
        homes,
        tables,
        "w",
        members=persons,
        member_tables={"p": of_persons},
        on="id",
        derived={"tract": tracts},
        bounds=(low, high),
        importance=importance,
        zeros="relax",
    )

    sizes = np.average(
        [tables[v].sum(axis=1) for v in "ab"], 0, [importance[v] for v in "ab"]
    )
    old = np.outer(homes["w"] / homes["w"].sum(), sizes)
    weights = cp.Variable(old.shape)
    fitted = {v: weights.T @ np.eye(3)[homes[v]] for v in "abc"}
    fitted["c"] = np.eye(2)[tracts].T @ fitted["c"]
    fitted["p"] = weights.T @ pd.crosstab(persons["id"], persons["p"]).to_numpy()
    given = {
        name: table.to_numpy() for name, table in (tables | {"p": of_persons}).items()
    }
    loss = sum(importance[v] * cp.sum(cp.kl_div(given[v], fitted[v])) for v in fitted)
    hard = [cp.sum(weights, 0) == sizes, weights >= low * old, weights <= high * old]
    least = cp.Problem(cp.Minimize(loss), hard).solve("CLARABEL")
    assert fit.weights.to_numpy().sum(0) == pytest.approx(sizes)
    weights.value = fit.weights.to_numpy()
    assert loss.value == pytest.approx(least, rel=1e-6)

    same = [cp.abs(own - own.value) <= 1e-7 for own in fitted.values()]
    cp.Problem(cp.Minimize(cp.sum(cp.kl_div(weights, old))), hard + same).solve(
        "CLARABEL"
    )
    assert fit.weights.to_numpy() == pytest.approx(weights.value, abs=2e-3)
    ratios = fit.weights.to_numpy() / old
    assert (fit.report.min_ratio, fit.report.max_ratio) == pytest.approx(
        (ratios.min(), ratios.max())
    )
    assert low - 1e-12 <= ratios.min() <= ratios.max() <= high + 1e-12


A = counts("a", [200, 300, 500])
AB = by_zone("b", [[50, 30, 20], [10, 60, 30], [5, 15, 30]], "a")
STATEMENTS = {
    "conflict": [A, AB, counts("b", [10, 10, 30])],
    "exact": [kp.Table(A, exact=True), AB],
    "given": [kp.Table(AB, given="a")],
    "given and another margin": [kp.Table(AB, given="a"), counts("c", [1, 2, 7])],
    "two studies": [
        kp.Table(AB, given="a"),
        kp.Table(AB.iloc[::-1].set_axis(AB.index), given="a"),
    ],
    "given against a margin": [
        kp.Table(AB, given="a"),
        A,
        counts("b", [700, 200, 100]),
    ],
    "where": [
        A,
        kp.Table(counts("b", [6, 3, 1]), where={"a": [1, 2]}),
        counts("c", [100, 200, 700]),
        kp.Probability({"b": 0}, between=(0, 1)),
    ],
    "suppressed": [kp.Table(counts("a", [500, np.nan, np.nan]), total=1000)],
    "rounded": [
        kp.Table(counts("a", [600, 0, 400]), rounded=50, total=1000),
        counts("b", [100, 200, 700]),
    ],
    "probability": [A, kp.Probability({"b": 0}, {"a": 2}, equals=0.7)],
    "range": [A, kp.Probability({"b": [0, 1]}, between=(0.2, 0.3))],
    "slack range": [A, kp.Probability({"b": [0, 1]}, between=(0.2, 0.9))],
    "slack conditional range": [
        A,
        counts("c", [700, 200, 100]),
        kp.Probability({"b": 0}, {"a": 1}, between=(0.05, 0.9)),
    ],
    "sampled probability": [A, kp.Probability({"a": 0}, equals=0.5, n=500)],
    "mean": [A, kp.Mean("b", 1.5)],
    "mean with an error": [A, kp.Mean("a", 1.0, standard_error=0.02)],
    "means by group": [A, kp.Mean("b", counts("a", [0.5, 1.0, 1.7]))],
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements_mean_what_they_do_in_a_model(people, name):
    statements = STATEMENTS[name]
    fit = kp.reweight(people, statements, "w")
    prior = people.groupby(list("abc"))["w"].sum()
    used = kp.KnowledgeBase(
        [*statements, prior], weights=[1] * (len(statements) + 1)
    ).names
    assert len(used) == len(fit.report.tables) + 1
    mentioned = {
        v for v in "abc" if any(v in str(own).replace("mean", "") for own in used[:-1])
    }
    kb = kp.KnowledgeBase(statements, state_names=dict.fromkeys(mentioned, range(3)))
    model = kp.min_relative_entropy(kb, prior).table(list("abc")).sort_index()
    shares = total(fit, *(people[v] for v in "abc")) / fit.weights.sum()
    assert shares == pytest.approx(model.to_numpy(), abs=2e-5)


@pytest.mark.parametrize("tiny", [1e-7, 1e-9, 1e-15])
def test_a_tiny_count_gives_way(tiny):
    fit = kp.reweight(
        pd.DataFrame({"a": [0, 1]}),
        [counts("a", [tiny, 1000]), counts("a", [600, 600])],
    )
    assert fit.weights.tolist() == pytest.approx([300, 800])


def test_a_count_that_exact_tables_force_to_zero():
    homes = pd.DataFrame({"id": [0, 1], "size": [1, 2]})
    fit = kp.reweight(
        homes,
        [counts("size", {1: 70, 2: 30})],
        members=pd.DataFrame({"id": [0, 1, 1], "all": 0}),
        on="id",
        member_tables=[kp.Table(counts("all", [100]), exact=True)],
    )
    assert fit.weights.tolist() == pytest.approx([100, 0], abs=1e-4)


def test_noisy_counts_take_least_squares(people):
    first = kp.Table(counts("a", [-20, 620, 400]), noise=10)
    second = kp.Table(counts("a", [130, 470, 400]), noise=20)
    assert total(kp.reweight(people, [first, second]), people["a"]) == pytest.approx(
        [10, 590, 400]
    )


def test_a_part_that_no_table_counts_is_counted_by_its_own(people):
    people["job"] = people["b"].where(people["a"] > 0)
    jobs = kp.Table(counts("job", [300, 200, 100]), where={"a": [1, 2]})
    fit = kp.reweight(people, [counts("c", [300, 300, 400]), jobs])
    assert total(fit, people["job"]) == pytest.approx([300, 200, 100])
    assert fit.weights.sum() == pytest.approx(1000)


def test_means_of_a_numeric_column_by_zone_and_of_members(people):
    people["id"] = range(300)
    persons = people[["id"]].sample(700, replace=True, random_state=0)
    persons["age"] = np.random.default_rng(0).uniform(0, 90, 700)
    fit = kp.reweight(
        people,
        [
            by_zone("a", [[10, 20, 30], [300, 200, 100]]),
            kp.Mean("income", counts("zone", [20, 26])),
        ],
        members=persons,
        member_tables=[kp.Mean("age", counts("zone", [40, 48]))],
        on="id",
    )
    assert (
        people["income"] @ fit.weights / fit.weights.sum()
    ).tolist() == pytest.approx([20, 26])
    of_persons = fit.weights.to_numpy()[persons["id"]]
    assert persons["age"] @ of_persons / of_persons.sum(0) == pytest.approx([40, 48])
    assert sorted(fit.report.cells["fitted"])[-1] == pytest.approx(300)
    assert fit.population(0).groupby("zone")["income"].mean().tolist() == pytest.approx(
        [20, 26], abs=0.5
    )


def test_a_total_is_dropped_unless_records_have_that_state(people):
    table = by_zone("a", [[1371, 2634, 4005], [513, 289, 802], [77, 1190, 1267]])
    fit = kp.reweight(people, [table])
    assert total(fit, people["a"]) == pytest.approx(table.T.to_numpy())
    fit = kp.reweight(people[people["a"] < 2], [table])
    assert fit.weights.sum().tolist() == pytest.approx(table[2].tolist())


def test_shares_keep_the_old_sum_or_take_that_of_counts(people):
    shares = counts("b", [0.2, 0.3, 0.5])
    assert total(kp.reweight(people, [shares], "w"), people["b"]) == pytest.approx(
        shares * people["w"].sum()
    )
    assert total(kp.reweight(people, [shares, A], "w"), people["b"]) == pytest.approx(
        [200, 300, 500]
    )


def test_many_columns_and_many_states():
    rng = np.random.default_rng(0)
    people = pd.DataFrame(rng.integers(3, size=(8000, 30)))
    people["county"] = rng.integers(1000, size=len(people))
    truth = pd.Series(rng.lognormal(size=len(people)))
    tables = [truth.groupby(people[name]).sum() for name in people]
    tables.append(truth.groupby([people["county"], people[0]]).sum())
    fit = kp.reweight(people, tables)
    for table in tables:
        assert total(fit, *(people[v] for v in table.index.names)) == pytest.approx(
            table.to_numpy()
        )
    assert len(fit.population(0)) == pytest.approx(truth.sum(), abs=1)


def test_records_serve_only_their_own_region(people):
    regions = counts("zone", [0, 0, 1, 2])
    sizes = by_zone("a", [[1, 2, 3], [4, 5, 6], [7, 8, 9], [0, 0, 0]])
    fit = kp.reweight(people, [sizes], derived={"c": regions})
    assert fit.weights.groupby(people["c"]).sum().to_numpy() == pytest.approx(
        np.array([[6, 15, 0, 0], [0, 0, 24, 0], [0, 0, 0, 0]])
    )
    assert fit.weights_in([2]).equals(fit.weights[[2]])
    assert fit.total_weights.tolist() == pytest.approx(fit.weights.sum(axis=1).tolist())
    population = fit.population(0)
    assert (population["c"] == regions[population["zone"].astype(int)].to_numpy()).all()


def test_own_zones_hold_their_sizes_and_bound_the_weights_as_given(people):
    tables = [
        by_zone(v, rows, "c")
        for v, rows in zip(
            "ab", ([[30, 100, 200]] * 3, [[110] * 3, [100] * 3, [400] * 3])
        )
    ]
    fit = kp.reweight(people, tables, "w", bounds=(0.5, 2))
    assert (fit.weights / people["w"]).between(0.5 - 1e-12, 2 + 1e-12).all()
    out_of_reach = 2 * people["w"][people["c"] == 2].sum()
    assert total(fit, people["c"]) == pytest.approx([330, 315, out_of_reach])
    assert fit.report.zones["zone"].iloc[0] == 2


def test_zeros_are_kept_where_they_can_be():
    homes, sizes, workers = case_51()
    sizes.loc[0] = [10, 0, 0]  # none of these has two workers
    sizes.loc[1] = [30, 5, 0]
    workers.loc[1] = [2, 2, 31]
    kept, relaxed = (
        kp.reweight(homes, [sizes, workers], bounds=(0, 3), zeros=zeros)
        .weights.groupby(homes["size"])
        .sum()
        for zeros in ("keep", "relax")
    )
    assert kept.loc[2, 1] == 0
    assert relaxed.loc[2, 1] > 0.1
    assert kept[0].tolist() == pytest.approx(relaxed[0].tolist())
    assert kept.loc[0, 0] == pytest.approx(8.5)


def test_nothing_depends_on_order_or_threads_and_inputs_stay():
    given = households.country(np.random.default_rng(0), 30, 300, 2, 20)
    before = given["records"].copy()
    fit = kp.reweight(**given)
    shuffled = given | {
        "records": given["records"].sample(frac=1, random_state=0).iloc[:, ::-1],
        "members": given["members"].sample(frac=1, random_state=0),
        "tables": {
            k: t.iloc[::-1, ::-1].T for k, t in reversed(given["tables"].items())
        },
    }
    other = kp.reweight(**shuffled, n_jobs=1)
    pd.testing.assert_frame_equal(other.weights.sort_index(), fit.weights, rtol=1e-9)
    pd.testing.assert_frame_equal(
        other.population(3), fit.population(3), check_like=True
    )
    assert before.equals(given["records"])


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (
            {"tables": [counts("a", [1, 2, 3, 4])]},
            kp.InfeasibleError,
            "'a' has 4 for a=3, and no record",
        ),
        (
            {"tables": [counts("a", [1, 2])]},
            kp.InputError,
            "lacks a=2, which some records have",
        ),
        ({"tables": [counts("A", [1, 2, 3])]}, kp.InputError, "there is a column 'a'"),
        (
            {
                "tables": [
                    AB,
                    by_zone("a", [[1, 2, 3]]),
                    by_zone("b", np.ones((2, 3)) + 1),
                ]
            },
            kp.InputError,
            "lacks zone=1",
        ),
        ({"tables": [kp.Mean("incom", 3)]}, kp.InputError, "'incom'"),
        ({"tables": [kp.Mean("income", 3000)]}, kp.InputError, "its values run from"),
        (
            {"tables": [AB.div(AB.sum(axis=1), axis=0)]},
            kp.InputError,
            "looks conditional",
        ),
        ({"tables": []}, kp.InputError, "at least one table"),
        ({"member_tables": [A]}, kp.InputError, "Give those as members"),
        (
            {"members": pd.DataFrame({"a": [7]}), "on": "a"},
            kp.InputError,
            "an id of its own",
        ),
        ({"bounds": (2, 1)}, kp.InputError, "bounds is"),
        (
            {"bounds": (2, 3)},
            kp.InfeasibleError,
            "total of 1,000 records within the bounds",
        ),
        ({"importance": {"b": 2}}, kp.InputError, "importance has 'b'"),
        ({"weight": "x"}, kp.InputError, "no column 'x'"),
        (
            {
                "tables": {
                    "x": kp.Table(A, exact=True),
                    "y": kp.Table(counts("b", [300, 300, 400]), exact=True),
                    "z": kp.Probability({"a": 0}, equals=0.5),
                }
            },
            kp.InfeasibleError,
            "No weights meet 'x', 'z'",
        ),
        (
            {"tables": {"x": kp.Table(A, exact=True)}, "bounds": (0.9, 1.2)},
            kp.InfeasibleError,
            "'x' within the bounds",
        ),
    ],
)
def test_bad_input_is_named(people, change, error, message):
    with pytest.raises(error, match=message):
        kp.reweight(**{"records": people, "tables": [A], "weight": "w"} | change)


def test_missing_values_and_records_without_weight(people):
    people["a"] = people["a"].mask(people.index == 5)
    with pytest.raises(kp.InputError, match="missing for the record in the row 5"):
        kp.reweight(people, [A], "w")
    people.loc[5, "w"] = 0
    fit = kp.reweight(people, [counts("a", [1, 2, 3, 4])], "w", unfillable="report")
    assert fit.weights[5] == 0
    assert fit.report.zones.loc[0, "cell"] == (3,)


def test_the_survey(data):
    given = households.survey(data)
    fit = kp.reweight(**given)
    ratios = fit.weights / given["records"]["HHweight"]
    assert ratios.between(0.5 - 1e-12, 4 + 1e-12).all()
    persons = given["members"].join(
        fit.weights.set_axis(given["records"]["hhID"]), on="hhID"
    )
    deviance = 0
    for frame, key in (
        (given["records"].join(fit.weights), "tables"),
        (persons, "member_tables"),
    ):
        for name, table in given[key].items():
            fitted = frame.groupby(["SUBREGCluster", name])["weight"].sum().unstack()
            deviance += 2 * kl_div(table, fitted[table.columns]).sum(axis=None)
    assert fit.report.deviance == pytest.approx(deviance)
    assert deviance == pytest.approx(7004, rel=1e-3)
    assert {cell[1] for cell in fit.report.zones["cell"]} == {"other"}
    kish = fit.weights.sum() ** 2 / (fit.weights**2).sum()
    assert fit.report.effective_sample_size == pytest.approx(kish)


@pytest.mark.parametrize(
    ("axes", "message"),
    [
        ({"index": "Zone"}, "by 'Zone' and others are by 'zone'"),
        ({"columns": "vehicles"}, "'vehicles', which is no column. Name it as .*'b'"),
    ],
)
def test_a_misnamed_axis_is_no_zone(people, axes, message):
    first = by_zone("a", [[12, 25, 31], [40, 11, 23]])
    second = by_zone("b", [[22, 15, 31], [30, 21, 23]]).rename_axis(**axes)
    with pytest.raises(kp.InputError, match=message):
        kp.reweight(people, [first, second])


def test_a_zone_that_resembles_a_column_can_be_vouched_for(people):
    tables = [A, counts("income_band", {"low": 450, "high": 550})]
    with pytest.raises(kp.InputError, match=r"one of 'income'.*zones=.income_band"):
        kp.reweight(people, tables)
    fit = kp.reweight(people, tables, zones="income_band")
    assert fit.weights.sum().to_dict() == pytest.approx({"low": 450, "high": 550})


def test_a_margin_under_an_unknown_name_is_no_zone(people):
    with pytest.raises(kp.InputError, match="'vehicles', which is no column"):
        kp.reweight(people, [A, counts("vehicles", {"none": 450, "some": 550})])


@pytest.mark.parametrize("is_of_members", [False, True])
def test_other_tables_show_that_a_zone_is_no_total(people, is_of_members):
    rng = np.random.default_rng(0)
    first, second = (by_zone(v, rng.integers(10, 100, (40, 3))) for v in "ab")
    first = first.iloc[:, :2]
    first.iloc[2] = first.iloc[3:6].sum()
    people = people[people["a"] < 2].rename_axis("id").reset_index()
    with pytest.raises(kp.InputError, match="zone=2 seems to be the sum"):
        kp.reweight(people, [first])
    if is_of_members:
        fit = kp.reweight(people, second, members=people, member_tables=first, on="id")
    else:
        fit = kp.reweight(people, [first, second])
    assert fit.weights.shape[1] == 40


def test_numbers_match_their_text_from_a_file(people, tmp_path):
    (tmp_path / "t.csv").write_text("a\\b,0,1,2\n00,5,7,20\n01,11,3,9\n02,13,30,6\n")
    fit = kp.reweight(people.astype({"b": float}), kp.read_tables(tmp_path / "t.csv"))
    expected = [5, 7, 20, 11, 3, 9, 13, 30, 6]
    assert total(fit, people["a"], people["b"]) == pytest.approx(expected)
