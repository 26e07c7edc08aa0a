"""Statements other than full tables: mixed, in long chains, nested and noisy."""

import time
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse

import kinteg_pgm as kp
from tests.benchmarks.harness import DATA, duration, once, row, run_all, warm, with_peak
from tests.reference import full_table, table

# Both sets have cycles. Noise swamps most cells of age, hours and country.
ADULT_PAIRS = {
    "small": [
        ("workclass", "occupation"),
        ("workclass", "income>50K"),
        ("education-num", "occupation"),
        ("education-num", "income>50K"),
        ("marital-status", "relationship"),
        ("marital-status", "sex"),
        ("marital-status", "income>50K"),
        ("relationship", "sex"),
        ("occupation", "sex"),
        ("race", "relationship"),
        ("race", "income>50K"),
        ("sex", "income>50K"),
    ],
    "large": [
        ("age", "marital-status"),
        ("age", "workclass"),
        ("workclass", "occupation"),
        ("education-num", "occupation"),
        ("education-num", "income>50K"),
        ("marital-status", "relationship"),
        ("marital-status", "income>50K"),
        ("relationship", "sex"),
        ("occupation", "sex"),
        ("race", "native-country"),
        ("race", "relationship"),
        ("hours-per-week", "income>50K"),
    ],
}


def fit(statements, derived=None):
    kb = kp.KnowledgeBase(statements, derived=derived)
    return kp.min_relative_entropy(kb, show_progress=False)


class Mixed:
    """Statements that one joint of ternary variables meets, also as linear constraints.

    Tables fix the conditions of the conditionals, so the answer has maximum entropy.
    """

    def __init__(self, rng, variables):
        self.states = np.indices([3] * variables).reshape(variables, -1)
        energy = sum(
            rng.normal(0, 0.5, (3, 3))[self.states[v], self.states[v - lag]]
            for v in range(variables)
            for lag in (1, 3)
        )
        self.joint = np.exp(energy) / np.exp(energy).sum()
        self.statements = []
        self.rows = []  # each has a least and a greatest expectation
        self.add_row(np.ones(len(self.joint)))
        for v in range(0, variables, 2):
            a, b, c, d, e = ((v + step) % variables for step in range(5))
            self.add_table(a, b)
            self.add_conditional(c, b)
            self.add_partial_table(a, d)
            self.add_range(b, e)
            self.add_mean(e, a)

    def add_row(self, scores, margin=0.0):
        mean = scores @ self.joint
        self.rows.append((scores, mean - margin, mean + margin))
        return mean

    def cell(self, a, i, b, k):
        return ((self.states[a] == i) & (self.states[b] == k)).astype(float)

    def counts(self, a, b):
        cells = np.bincount(3 * self.states[a] + self.states[b], 1000 * self.joint)
        return pd.DataFrame(cells.reshape(3, 3)).rename_axis(index=a, columns=b)

    def add_cells(self, a, b, cells):
        for i, k in cells:
            self.add_row(self.cell(a, i, b, k))

    def add_table(self, a, b):
        self.statements.append(kp.Table(self.counts(a, b)))
        self.add_cells(a, b, list(np.ndindex(3, 3))[1:])  # the sum gives the first

    def add_conditional(self, a, b):
        counts = self.counts(a, b)
        self.statements.append(kp.Table(counts, given=[b]))
        for i, k in np.ndindex(2, 3):
            share = counts.loc[i, k] / counts[k].sum()
            self.add_row(self.cell(a, i, b, k) - share * (self.states[b] == k))

    def add_partial_table(self, a, b):
        diagonal = self.counts(a, b).where(np.eye(3, dtype=bool))
        self.statements.append(kp.Table(diagonal, total=1000))
        self.add_cells(a, b, [(0, 0), (1, 1), (2, 2)])

    def add_range(self, a, b):
        share = self.add_row(self.cell(a, 0, b, 1), margin=0.002)
        between = (share - 0.002, share + 0.002)
        self.statements.append(kp.Probability({a: 0, b: 1}, between=between))

    def add_mean(self, a, b):
        part = self.states[b] == 2
        mean = np.average(self.states[a], weights=self.joint * part)
        self.statements.append(kp.Mean(a, mean, given={b: 2}))
        self.add_row((self.states[a] - mean) * part)

    def by_cvxpy(self):
        """The joint, or None if CVXPY's default solver fails."""
        import cvxpy as cp

        scores, lows, highs = map(np.array, zip(*self.rows))
        equal = lows == highs
        p = cp.Variable(len(self.joint))  # times the number of states, for scale
        means = sparse.csr_array(scores / p.size)
        ranges = means[~equal] @ p
        constraints = [
            means[equal] @ p == lows[equal],
            ranges >= lows[~equal],
            ranges <= highs[~equal],
        ]
        try:
            cp.Problem(cp.Maximize(cp.sum(cp.entr(p))), constraints).solve()
        except cp.SolverError:
            return None
        return None if p.value is None else p.value / p.size


def mixed_beside_cvxpy(rng):
    Mixed(rng, 6).by_cvxpy()  # for its imports
    problem = Mixed(rng, 10)
    ours, model = warm(partial(fit, problem.statements))
    theirs, joint = once(problem.by_cvxpy)
    result = f"CVXPY fails after {duration(theirs)}"
    if joint is not None:
        apart = np.abs(full_table(model).ravel() - joint).sum() / 2
        result = (
            f"{theirs / ours:.0f} times as fast as CVXPY's {duration(theirs)}; "
            f"the joints are {apart:.0e} apart in total variation"
        )
    name = f"{len(problem.statements)} mixed statements on 10 ternary variables"
    row(name, duration(ours), result)


def chain_of_conditionals(rng, length=10_000):
    steps = rng.dirichlet([2, 2, 2], (length, 3))
    statements = [
        kp.Table(table([v, v + 1], step), given=[v]) for v, step in enumerate(steps)
    ]
    fit(statements[:10])
    seconds, model = once(partial(fit, statements))
    expected = np.full(3, 1 / 3)
    for step in steps:
        expected = expected @ step
    error = np.abs(model.query([length]).values - expected).max()
    result = f"the last variable is within {error:.0e}"
    row(f"A chain of {length:,} conditionals", duration(seconds), result)


def nested_tables(rng, zones, conflict):
    """Zones by age and by car, and tracts by age and by job. Ten zones make a tract.

    In a conflict, each count of the tracts is off by up to one person.
    """
    shares = rng.dirichlet(np.full(4 * 3 * 2, 10), zones)
    people = rng.multinomial(rng.integers(200, 600, zones), shares)
    people = people.reshape(zones, 4, 3, 2)
    in_tracts = people.reshape(-1, 10, 4, 3, 2).sum(axis=1)

    def crosstab(counts, area, variable):
        if conflict and area == "tract":
            counts = counts + rng.integers(-1, 2, counts.shape)
        return pd.DataFrame(counts).rename_axis(index=area, columns=variable)

    tables = [
        crosstab(people.sum(axis=(2, 3)), "zone", "age"),
        crosstab(people.sum(axis=(1, 3)), "zone", "car"),
        crosstab(in_tracts.sum(axis=(2, 3)), "tract", "age"),
        crosstab(in_tracts.sum(axis=(1, 2)), "tract", "job"),
    ]
    tracts = pd.Series(np.arange(zones) // 10).rename_axis("zone")
    return tables, {"tract": tracts}


def zones_in_tracts(rng, zones=40_000):
    for kind, conflict in [("agreeing", False), ("conflicting", True)]:
        fit(*nested_tables(rng, 200, conflict))
        job = partial(fit, *nested_tables(rng, zones, conflict))
        seconds, megabytes, model = with_peak(job)
        result = f"{megabytes:,.0f} MB; cells moved by {model.report.max_error:.0e}"
        name = f"{zones:,} zones in {zones // 10:,} tracts, {kind}"
        row(name, duration(seconds), result)


def mean_variation(estimates, truths):
    distances = [
        np.abs(estimate / estimate.sum() - truth / truth.sum()).sum() / 2
        for estimate, truth in zip(estimates, truths)
    ]
    return np.mean(distances)


def by_mbi(pairs, noisy, noise):
    """The seconds of a second, compiled call with its defaults, and its tables."""
    import jax

    jax.config.update("jax_enable_x64", True)
    import mbi

    cards = {axis.name: len(axis) for counts in noisy for axis in counts.axes}
    domain = mbi.Domain(list(cards), list(cards.values()))
    measurements = [
        mbi.LinearMeasurement(counts.to_numpy().ravel(), pair, noise)
        for counts, pair in zip(noisy, pairs)
    ]
    estimator = mbi.estimation.MirrorDescent()
    for _ in range(2):
        start = time.perf_counter()
        found = estimator.estimate(domain, measurements)
        jax.block_until_ready(found.marginals)
    seconds = time.perf_counter() - start
    tables = [found.project(pair).datavector(flatten=False) for pair in pairs]
    return seconds, list(map(np.asarray, tables))


def noisy_adult_beside_mbi(rng):
    records = pd.read_csv(DATA / "records" / "adult.csv")
    for (size, pairs), noise in product(ADULT_PAIRS.items(), [20, 200]):
        true = [pd.crosstab(records[a], records[b]) for a, b in pairs]
        truths = [counts.to_numpy() for counts in true]
        noisy = [counts + rng.normal(0, noise, counts.shape) for counts in true]
        ours, model = warm(partial(fit, [kp.Table(t, noise=noise) for t in noisy]))
        fitted = [
            model.table(list(pair)).unstack().reindex_like(counts).to_numpy()
            for pair, counts in zip(pairs, true)
        ]
        logs = model.log_probability(records[list(model.variables)])
        theirs, estimates = by_mbi(pairs, noisy, noise)
        row(
            f"Twelve {size} pairs of adult, noise {noise}",
            duration(ours),
            f"{theirs / ours:.1f} times as fast as mbi's {duration(theirs)}; "
            f"total variation {mean_variation(fitted, truths):.4f}, "
            f"mbi {mean_variation(estimates, truths):.4f}; "
            f"{np.isneginf(logs).sum()} records have probability 0",
        )


if __name__ == "__main__":
    row("Job", "Time", "Result")
    row(*["---"] * 3)
    run_all(
        [
            mixed_beside_cvxpy,
            chain_of_conditionals,
            zones_in_tracts,
            noisy_adult_beside_mbi,
        ]
    )
