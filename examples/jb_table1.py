"""Table 1 of Janzura and Bocek: rebuild a sample from its pair tables, and score it.

    python examples/jb_table1.py [RECORDS.csv] [--columns N] [--rows N] [--smoothing X]

The scores are on random triples and quadruples of columns. Without a file it uses the
1996 American National Election Studies, which statsmodels ships.
"""

import argparse

import numpy as np
import pandas as pd

import kinteg_pgm as kp

# The bands of the paper's table, with their upper ends.
BANDS = {"<0.05": 0.05, "<0.1": 0.1, "<0.15": 0.15, "<0.2": 0.2, "more": np.inf}
SET_SIZES = (3, 4)
SETS = 100  # of each size, so that a count of sets is a percentage


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("path", nargs="?", help="a CSV file with a row for each record")
    parser.add_argument("--columns", type=int, help="use only the first so many")
    parser.add_argument(
        "--rows", type=int, default=50_000, help="to simulate; the paper drew 1,500"
    )
    parser.add_argument("--smoothing", type=float, default=1.0)
    return parser.parse_args()


def survey() -> pd.DataFrame:
    """The election study, with each column of more than two values cut into thirds."""
    from statsmodels.datasets import anes96

    records = anes96.load_pandas().data.drop(columns="logpopul")
    for name, column in records.items():
        if column.nunique() > 2:
            records[name] = pd.qcut(column, 3, labels=False, duplicates="drop")
    return records


def scores(records: pd.DataFrame, simulated: pd.DataFrame, size: int) -> pd.DataFrame:
    """For random sets of columns, the paper's H(simulated, data) and total variation.

    H is infinite where the data has an empty cell. Such cells are left out, which
    flatters a poor model.
    """
    rng = np.random.default_rng(size)  # the same sets for every method
    scopes = []
    for _ in range(SETS):
        chosen = rng.choice(records.shape[1], size, replace=False)
        scopes.append(list(records.columns[chosen]))

    data_tables = kp.KnowledgeBase.from_data(records, scopes).factors
    simulated_tables = kp.KnowledgeBase.from_data(simulated, scopes).factors
    rows = []
    for data_table, simulated_table in zip(data_tables, simulated_tables):
        p = simulated_table.values
        q = data_table.values
        both = (p > 0) & (q > 0)
        statistic = (p[both] * np.log(p[both] / q[both])).sum()
        rows.append({"statistic": statistic, "variation": np.abs(p - q).sum() / 2})
    return pd.DataFrame(rows)


def summary(found: pd.DataFrame) -> dict[str, float]:
    """One line of the table."""
    bands = pd.cut(found["statistic"], [-np.inf, *BANDS.values()], labels=list(BANDS))
    variation = round(found["variation"].mean(), 3)
    return {**bands.value_counts(sort=False), "mean total variation": variation}


def main() -> None:
    arguments = parse_arguments()
    if arguments.path:
        records = pd.read_csv(arguments.path, dtype=str, keep_default_na=False)
    else:
        records = survey()
    records = records.iloc[:, : arguments.columns]

    singles = kp.KnowledgeBase.from_data(records, 1)
    pairs = kp.KnowledgeBase.from_data(records, 2, arguments.smoothing)
    models = {
        "independence": kp.min_relative_entropy(singles),
        "barycenter": kp.barycenter(pairs),
        "minimum relative entropy": kp.min_relative_entropy(pairs, seed=0),
    }

    lines = {}
    for name, model in models.items():
        simulated = model.sample(arguments.rows, seed=1)
        for size in SET_SIZES:
            if size <= records.shape[1]:
                lines[name, size] = summary(scores(records, simulated, size))
    table = pd.DataFrame.from_dict(lines, orient="index")
    print(
        f"{len(records):,} records, {len(pairs)} pair tables. "
        "Per cent of sets in each band of the paper's statistic:\n"
    )
    print(table.rename_axis(["method", "set size"]).to_string())


if __name__ == "__main__":
    main()
