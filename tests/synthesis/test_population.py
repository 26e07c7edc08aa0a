import itertools

import numpy as np
import pandas as pd
import pytest
from pgmpy.factors.discrete import TabularCPD
from pgmpy.models import DiscreteBayesianNetwork

import kinteg_pgm as kp
from kinteg_pgm.io.tables import read_table_files
from tests import reference
from tests.reference import clustered_records, table

CYCLES = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0), (1, 4)]


def fitted(records, scopes):
    return kp.min_relative_entropy(kp.KnowledgeBase.from_data(records, scopes))


def counts(rows, scope):
    return rows[list(scope)].astype(object).value_counts()


def worst(people, records, scopes):
    """A cell's largest distance from the records' count, scaled to the population."""
    scaled = [
        (counts(people, s), counts(records, s) * len(people) / len(records))
        for s in scopes
    ]
    return max(found.sub(wanted, fill_value=0).abs().max() for found, wanted in scaled)


def worst_against(people, joint, cards, scopes):
    """The same against a joint, and infinite if anyone is impossible."""
    found = reference.frequencies(people, cards)
    errors = [
        np.abs(reference.margin(found - joint, cards, scope)).max() * len(people)
        for scope in scopes
    ]
    return np.inf if found[joint == 0].any() else max(errors)


def tied_records(rng, size):
    """Zones within regions, and copies, so only two variables can change alone."""
    records = clustered_records(rng, size, [60, 6, 4, 3], concentration=0.7)
    records[4], records[5], records[6] = records[0] // 10, records[1], records[0]
    return records


SHAPES = {
    "cycles": (lambda rng: clustered_records(rng, 20_000, [10, 8, 6, 5, 4, 7]), CYCLES),
    "all pairs": (
        lambda rng: clustered_records(rng, 5000, [3] * 7),
        list(itertools.combinations(range(7), 2)),
    ),
    "order three": (
        lambda rng: clustered_records(rng, 5000, [4, 3, 5, 3, 2]),
        [(0, 1, 2), (1, 2, 3), (0, 3, 4)],
    ),
    "zones": (
        lambda rng: clustered_records(rng, 10_000, [200, 6, 2, 4]),
        [(0, 1, 2), (0, 3), (1, 3)],
    ),
    "sparse": (
        lambda rng: clustered_records(rng, 1000, [9, 8, 7, 6], concentration=0.3),
        list(itertools.combinations(range(4), 2)),
    ),
    "ties": (
        lambda rng: tied_records(rng, 2000),
        [(0, 4), (0, 1), (4, 2), (1, 5), (5, 3), (2, 3), (0, 6)],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_counts_come_back_exactly_and_scale_within_one(shape):
    make, scopes = SHAPES[shape]
    records = make(np.random.default_rng(0))
    model = fitted(records, scopes)
    assert worst(kp.population(model, len(records), 1), records, scopes) == 0
    for size, bound in [
        (7, 2),
        (777, 1),
    ]:  # seven may be too few to be within one everywhere
        people = kp.population(model, size, 1)
        assert len(people) == size
        assert worst(people, records, scopes) < bound
        assert np.isfinite(model.log_probability(people)).all()


def test_belgium(data):
    folder = data / "marginals" / "Belgium"
    files = sorted(folder.glob("Contrainte*"))
    kb = kp.read_tables(files, {"gender": "sex"})
    prior = read_table_files(folder / "BelgiqueConting.txt", like=kb)
    people = kp.population(kp.min_relative_entropy(kb, prior), 476_835, 0)

    def beside_people(file):
        given = pd.read_csv(file, sep="\t", dtype=str).rename(columns={"gender": "sex"})
        *variables, count = given.columns
        found = people.groupby(variables, observed=False).size()
        return given[count].astype(int).to_numpy(), found.loc[
            pd.MultiIndex.from_frame(given[variables])
        ].to_numpy()

    for file in files:
        np.testing.assert_array_equal(*beside_people(file))
    given, found = beside_people(folder / "BelgiqueConting.txt")
    assert not found[given == 0].any()


def test_probabilities_and_an_odd_size():
    factors = [table("AB", [[0.3, 0], [0.2, 0.5]]), table("BC", [[0.1, 0.4], [0, 0.5]])]
    people = kp.population(kp.min_relative_entropy(kp.KnowledgeBase(factors)), 1001, 0)
    assert len(people) == 1001
    assert (
        worst_against(
            people,
            reference.joint_of(factors),
            reference.cards_of(factors),
            ["AB", "BC"],
        )
        < 1
    )


@pytest.mark.parametrize("method", [kp.min_relative_entropy, kp.barycenter])
def test_conflicting_tables_give_way_to_the_model(method):
    factors = [
        table("AB", [[30, 10], [20, 40]]),
        table("BC", [[10, 20], [50, 20]]),
        table("AC", [[25, 35], [30, 10]]),
    ]
    model = method(kp.KnowledgeBase([*factors, table("AB", [[25, 25], [25, 25]])]))
    people, cards = kp.population(model, 5000, 0), reference.cards_of(factors)
    assert (
        worst_against(people, reference.full_table(model), cards, ["AB", "BC", "AC"])
        < 1
    )


@pytest.mark.parametrize("seed", range(12))
def test_markov_networks(seed):
    factors = reference.random_factors(
        np.random.default_rng(seed), 6, 6, zeros=0.25, least_states=1
    )
    people, scopes = (
        kp.population(reference.network(factors), 500, seed),
        [f.variables for f in factors],
    )
    assert (
        worst_against(
            people, reference.joint_of(factors), reference.cards_of(factors), scopes
        )
        < 1
    )


def test_a_bayesian_network():
    network = DiscreteBayesianNetwork([("rain", "wet")])
    network.add_cpds(
        TabularCPD("rain", 2, [[0.8], [0.2]]),
        TabularCPD("wet", 2, [[0.9, 0], [0.1, 1]], ["rain"], [2]),
    )
    assert counts(kp.population(network, 100, 0), ["rain", "wet"]).to_dict() == {
        (0, 0): 72,
        (1, 1): 20,
        (0, 1): 8,
    }


def test_the_closest_where_no_population_fits():
    # Four people cannot show four fair bits to be independent in pairs.
    factors = [
        table(scope, np.ones((2, 2))) for scope in itertools.combinations("ABCD", 2)
    ]
    model = kp.min_relative_entropy(kp.KnowledgeBase(factors))
    with pytest.warns(UserWarning, match="misses 1 of them.*by up to 1[.]"):
        people = kp.population(model, 4, 0)
    assert people.attrs["largest_miss"] == 1
    rows = list(itertools.product(range(2), repeat=4))

    def squared_error(rows):
        pairs = itertools.combinations(np.array(rows, int).T, 2)
        return sum(
            np.square(np.bincount(2 * a + b, minlength=4) - 1).sum() for a, b in pairs
        )

    assert (
        squared_error(people)
        == min(map(squared_error, itertools.combinations(rows, 4)))
        > 0
    )


def z_scores(model, size, joint, cards, runs):
    found = np.array(
        [
            reference.frequencies(kp.population(model, size, seed), cards)
            for seed in range(runs)
        ]
    )
    return np.abs(found.mean(axis=0) - joint) / (
        found.std(axis=0, ddof=1) / np.sqrt(runs) + 1e-12
    )


@pytest.mark.parametrize(("size", "runs"), [(1, 400), (7, 300), (3001, 200)])
def test_no_bias_in_the_joint(size, runs):
    ab, bc = np.array([[30.0, 10], [20, 40]]), np.array([[10.0, 40], [35, 15]])
    model = kp.min_relative_entropy(
        kp.KnowledgeBase([table("AB", ab), table("BC", bc)])
    )
    joint = ab[:, :, None] * bc / bc.sum(axis=1, keepdims=True) / 100
    assert z_scores(model, size, joint, dict.fromkeys("ABC", 2), runs).max() < 4


def test_no_bias_against_a_prior_with_rare_cells_and_zeros():
    prior = np.array([[50, 1, 0], [2, 30, 1], [0, 0.5, 5]])[:, :, None] * [
        [1, 1],
        [1, 4],
        [6, 1],
    ]
    a, b, c = (
        np.array([600.0, 350, 50]),
        np.array([580.0, 360, 60]),
        np.array([400.0, 600]),
    )
    joint = prior.copy()
    for _ in range(2000):
        for variable, margin in zip("ABC", (a, b, c)):
            scale = margin / 1000 / reference.margin(joint, "ABC", variable)
            joint *= reference.spread(scale, variable, {"A": 3, "B": 3, "C": 2})
    kb = kp.KnowledgeBase([table("A", a), table("B", b), table("C", c)])
    model = kp.min_relative_entropy(kb, table("ABC", prior))
    assert z_scores(model, 5000, joint, {"A": 3, "B": 3, "C": 2}, 200).max() < 4


def test_a_rare_state_survives_rounding_in_many_zones():
    model = kp.min_relative_entropy(
        kp.KnowledgeBase([table("ZA", np.tile([1.0, 49], (1000, 1)))])
    )
    people = kp.population(
        model, 10_000, 0
    )  # 0.2 people in each zone, which is nearest to none
    assert abs((people.A == 0).sum() - 200) < 4 * np.sqrt(1000 * 0.2 * 0.8)


@pytest.mark.parametrize("size", [3000, 20_000])
def test_case_52_rare_kinds_keep_their_share_in_small_zones_too(size):
    zones = np.sort(np.random.default_rng(0).gamma(1, size=1000))
    shares = np.outer(zones / zones.sum(), [0.01, 0.49, 0.5])
    tables = [table("ZA", shares), table("ZB", shares)]
    model = kp.min_relative_entropy(kp.KnowledgeBase(tables))
    found = []
    for seed in range(20):
        people = kp.population(model, size, seed)
        assert people.attrs["largest_miss"] == 0
        rare = people[people.A == 0]
        assert abs(len(rare) - size / 100) <= 1
        found.append([(rare.Z.astype(int) < 700).sum(), (rare.B == 1).sum()])
    expected = [size * shares[:700, 0].sum(), size * 0.01 * 0.49]
    errors = np.std(found, axis=0, ddof=1) / np.sqrt(len(found))
    assert (np.abs(np.mean(found, axis=0) - expected) < 4 * errors).all()


def test_those_who_fill_a_rare_cell_keep_its_associations():
    zones = table("ZA", np.tile([0.2, 19.8], (1000, 1)))
    model = kp.min_relative_entropy(
        kp.KnowledgeBase([zones]), table("AB", [[0.8, 0.2], [0.2, 0.8]])
    )
    people = pd.concat(kp.population(model, 20_000, seed) for seed in range(10))
    rare = people[people.A == 0]
    assert abs((rare.B == 0).mean() - 0.8) < 4 * np.sqrt(0.8 * 0.2 / len(rare))


def test_a_joint_too_large_to_list():
    records, scopes = (
        clustered_records(np.random.default_rng(0), 2000, [4] * 40),
        list(itertools.pairwise(range(40))),
    )
    assert worst(kp.population(fitted(records, scopes), 2000, 0), records, scopes) == 0


def test_beyond_exact_reach():
    records = clustered_records(np.random.default_rng(0), 3000, [3] * 6)
    model = fitted(records, CYCLES)
    model.memory_limit = 0
    assert worst(kp.population(model, 3000, 0), records, CYCLES) == 0
    assert model.plan is None and model.diagnostics is None
    assert [len(kp.population(model, size, 0)) for size in (0, 1)] == [0, 1]


def test_beyond_exact_reach_without_tables():
    factors = reference.random_factors(np.random.default_rng(1), 5, 6)
    people = kp.population(reference.model_of(factors, memory_limit=0), 1000, 0)
    joint, cards = reference.joint_of(factors), reference.cards_of(factors)
    assert (
        worst_against(people, joint, cards, [f.variables for f in factors]) < 8
    )  # a sample's would be about 30


@pytest.fixture(scope="module")
def model():
    ages = pd.Series({"young": 30, "old": 70}).rename_axis("age")
    return kp.min_relative_entropy(
        kp.KnowledgeBase([pd.Series({2: 50, 1: 50}).rename_axis("zone"), ages])
    )


@pytest.mark.parametrize("size", [0, 1, 7, np.int32(100)])
def test_the_frame(model, size):
    people = kp.population(model, size)
    assert people.index.equals(pd.RangeIndex(size))
    assert {
        name: list(column.cat.categories) for name, column in people.items()
    } == model.state_names
    assert list(people) == ["zone", "age"]


def test_rows_are_in_random_order(model):
    old = (kp.population(model, 10_000, 0).age == "old").to_numpy()
    assert abs(np.corrcoef(old[1:], old[:-1])[0, 1]) < 0.04
    assert abs(old[:2000].mean() - 0.7) < 0.04


def test_one_seed_gives_the_same_rows_on_any_threads():
    model = fitted(clustered_records(np.random.default_rng(0), 1000, [3] * 6), CYCLES)
    first = kp.population(model, 100_001, 5)
    model.n_jobs = 1
    assert kp.population(model, 100_001, 5).equals(first)
    assert not kp.population(model, 100_001, 6).equals(first)


@pytest.mark.parametrize("size", [-1, 2.5, "10", None, True])
def test_bad_sizes(model, size):
    with pytest.raises(kp.InputError, match="size"):
        kp.population(model, size)


def test_other_refusals(model):
    for size in (10**9, 10**18):
        with pytest.raises(kp.TooLargeError, match="population"):
            kp.population(model, size)
    with pytest.raises(kp.TooLargeError, match="size is"):
        kp.population(model, 10**5000)
    with pytest.raises(kp.InputError, match="seed"):
        kp.population(model, 10, "a")
    with pytest.raises(kp.InputError):
        kp.population(model.kb, 10)
