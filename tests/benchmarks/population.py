"""Synthetic populations beside humanleague. Run with `python -m tests.benchmarks.population`."""

import time
from pathlib import Path

import humanleague
import numpy as np
import pandas as pd

import kinteg_pgm as kp
from kinteg_pgm.io.tables import read_table_files
from tests.reference import clustered_records

BELGIUM = (
    Path(__file__).resolve().parents[3] / "shared" / "data" / "marginals" / "Belgium"
)
CARDS = [10, 8, 6, 5, 4, 7]
CHAIN = [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5)]
CYCLES = [*CHAIN, (0, 5), (1, 4)]


def timed(task, repeats=3):
    """The median seconds over seeds, and each seed's result."""
    seconds, results = [], []
    for seed in range(repeats):
        start = time.perf_counter()
        results.append(task(seed))
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), results


def tally(rows, scope):
    shape = [CARDS[v] for v in scope]
    cells = np.ravel_multi_index([rows[v].to_numpy(int) for v in scope], shape)
    return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)


def compare(name, size, scopes, peer=True):
    """Print each method's time from tables to a population, and its worst cell. Returns the times."""
    records = clustered_records(np.random.default_rng(0), size, CARDS)
    kb, tables = (
        kp.KnowledgeBase.from_data(records, scopes),
        [tally(records, scope) for scope in scopes],
    )

    def of_rows(rows):
        return [tally(rows, scope) for scope in scopes]

    def of_joint(joint):
        return [np.einsum(joint, range(len(CARDS)), scope) for scope in scopes]

    methods = {
        "population": (
            lambda seed: kp.population(kp.min_relative_entropy(kb), size, seed),
            of_rows,
        ),
        "plain sample": (
            lambda seed: kp.min_relative_entropy(kb).sample(size, seed=seed),
            of_rows,
        ),
    }
    if peer:  # its result is the joint's counts, so it is spared making rows
        methods["humanleague"] = (
            lambda _: humanleague.qis([np.array(s) for s in scopes], tables)[0],
            of_joint,
        )
    times = {}
    for method, (task, tables_of) in methods.items():
        times[method], results = timed(task)
        error = max(
            np.abs(a - b).max()
            for result in results
            for a, b in zip(tables_of(result), tables)
        )
        print(
            f"{name}, {size:,} people, {method}: {times[method]:.3f} s, worst cell off by {error}"
        )
    return times


def belgium():
    files, prior = sorted(BELGIUM.glob("Contrainte*")), BELGIUM / "BelgiqueConting.txt"
    kb = kp.read_tables(files, {"gender": "sex"})
    model = kp.min_relative_entropy(kb, read_table_files(prior, like=kb))
    seconds, populations = timed(lambda seed: kp.population(model, 476_835, seed))

    def beside(people, file):
        given = pd.read_csv(file, sep="\t", dtype=str).rename(columns={"gender": "sex"})
        *variables, count = given.columns
        found = (
            people.groupby(variables, observed=False)
            .size()
            .loc[pd.MultiIndex.from_frame(given[variables])]
        )
        return given[count].to_numpy(int), found.to_numpy()

    error = max(
        np.abs(np.subtract(*beside(people, file))).max()
        for people in populations
        for file in files
    )
    illegal = sum(
        found[given == 0].sum()
        for given, found in (beside(people, prior) for people in populations)
    )
    print(
        f"Belgium, 476,835 people: {seconds:.3f} s, worst cell off by {error}, {illegal} in the prior's zeros"
    )


def main():
    records = clustered_records(np.random.default_rng(0), 1000, CARDS)
    kp.population(
        kp.min_relative_entropy(kp.KnowledgeBase.from_data(records, CYCLES)), 1000, 0
    )  # compiles
    belgium()
    small = compare("Seven crosstabs", 100_000, CYCLES)
    large = compare("Seven crosstabs", 1_000_000, CYCLES, peer=False)
    print(
        f"A million people take {large['population'] / small['population']:.1f} times as long as 100,000"
    )
    chain = compare("Chain", 100_000, CHAIN)
    print(
        f"On the chain, {chain['humanleague'] / chain['population']:.1f} times humanleague's speed"
    )


if __name__ == "__main__":
    main()
