"""Table 1 of Janzura and Bocek: rebuild a sample from its pair tables, and score random triples and quadruples.

    python examples/jb_table1.py [RECORDS.csv] [--columns N] [--rows N] [--smoothing X]

Without a file it uses the 1996 American National Election Studies, which statsmodels ships.
"""

import argparse

import numpy as np
import pandas as pd

import kinteg_pgm as kp

BANDS = {"<0.05": 0.05, "<0.1": 0.1, "<0.15": 0.15, "<0.2": 0.2, "more": np.inf}


def survey():
    from statsmodels.datasets import anes96

    raw = anes96.load_pandas().data.drop(columns="logpopul")
    return raw.apply(
        lambda column: (
            pd.qcut(column, 3, False, duplicates="drop")
            if column.nunique() > 2
            else column
        )
    )


def scores(records, rows, order, rng):
    """For 100 random sets of columns: the paper's H(simulated, data), and the total variation.

    H is infinite where the data has an empty cell. Such cells are left out, which flatters a poor model.
    """
    scopes = [
        [records.columns[i] for i in rng.choice(records.shape[1], order, replace=False)]
        for _ in range(100)
    ]
    found = []
    for data, drawn in zip(
        *(kp.KnowledgeBase.from_data(df, scopes).factors for df in (records, rows))
    ):
        p, q = drawn.values, data.values
        both = (p > 0) & (q > 0)
        found.append(
            {
                "statistic": (p[both] * np.log(p[both] / q[both])).sum(),
                "variation": np.abs(p - q).sum() / 2,
            }
        )
    return pd.DataFrame(found)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "path", nargs="?", help="a CSV file with one row for each record"
    )
    parser.add_argument("--columns", type=int, help="use only the first so many")
    parser.add_argument(
        "--rows", type=int, default=50_000, help="to simulate; the paper drew 1,500"
    )
    parser.add_argument("--smoothing", type=float, default=1.0)
    arguments = parser.parse_args()
    records = (
        pd.read_csv(arguments.path, dtype=str, keep_default_na=False)
        if arguments.path
        else survey()
    )
    records = records.iloc[:, : arguments.columns]
    pairs = kp.KnowledgeBase.from_data(records, 2, arguments.smoothing)
    models = {
        "independence": kp.min_relative_entropy(kp.KnowledgeBase.from_data(records, 1)),
        "barycenter": kp.barycenter(pairs),
        "minimum relative entropy": kp.min_relative_entropy(pairs, seed=0),
    }
    lines = {}
    for name, model in models.items():
        rows = model.sample(arguments.rows, seed=1)
        for order in (3, 4)[: max(0, records.shape[1] - 2)]:
            found = scores(records, rows, order, np.random.default_rng(order))
            bands = pd.cut(
                found["statistic"], [-np.inf, *BANDS.values()], labels=list(BANDS)
            ).value_counts(sort=False)
            lines[name, order] = {
                **bands,
                "mean total variation": round(found["variation"].mean(), 3),
            }
    print(
        f"{len(records):,} records, {len(pairs)} pair tables. Per cent of sets in each band of the paper's statistic:\n"
    )
    print(
        pd.DataFrame.from_dict(lines, orient="index")
        .rename_axis(["method", "set size"])
        .to_string()
    )


if __name__ == "__main__":
    main()
