"""Records with missing values, beside the same records with missing as a state."""

import time

import numpy as np
import pandas as pd

import kinteg_pgm as kp

from .harness import DATA, duration, row, run_all


def soybean():
    path = DATA / "records" / "soybean.csv"
    return pd.read_csv(path, na_values="?", keep_default_na=False).iloc[:, :35]


def cpu_seconds(records):
    start = time.process_time()
    kp.min_relative_entropy(kp.KnowledgeBase.from_data(records), seed=0, n_jobs=1)
    return time.process_time() - start


def compare(name, records):
    missing = cpu_seconds(records)
    as_state = cpu_seconds(records.fillna("?"))
    row(name, duration(missing), duration(as_state), f"{missing / as_state:.2g}")


def blanked(records, rng):
    return records.mask(rng.random(records.shape) < 0.05)


def soybean_35_attributes(rng):
    compare("Soybean, 35 attributes", soybean())


def soybean_13_blanked(rng):
    compare("Its first 13, with 5% blanked", blanked(soybean().iloc[:, :13], rng))


def soybean_13_blanked_beside_its_own_marks(rng):
    records = blanked(soybean().iloc[:, :13].fillna("unknown"), rng)
    compare("The same, with its own `?` as a state", records)


if __name__ == "__main__":
    # Load the compiled code of both solvers.
    few = blanked(soybean().iloc[:, :8], np.random.default_rng(0))
    for solver in ("auto", "stochastic"):
        kp.min_relative_entropy(kp.KnowledgeBase.from_data(few), solver=solver, seed=0)
    row("All pairs, in CPU time", "Missing", "Missing as a state", "Ratio")
    row(*["---"] * 4)
    run_all(
        [
            soybean_13_blanked,
            soybean_13_blanked_beside_its_own_marks,
            soybean_35_attributes,
        ]
    )
