"""On a real Dask cluster of processes on loopback."""

import os
import threading
import time

import dask.dataframe
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster

import kinteg_pgm as kp
from tests.reference import clustered_records, model_of, table

RECORDS = clustered_records(np.random.default_rng(0), 3000, [3] * 4)
RING = model_of([table([v, (v + 1) % 400], [[3, 1], [1, 2]]) for v in range(400)])


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as connected:
        yield connected


def tasks_done(client):
    return sum(
        client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    )


def realisations():
    image = (np.add.outer(np.arange(40) // 4, np.arange(40) // 7) % 2) ^ (
        np.random.default_rng(0).random((40, 40)) < 0.05
    )
    return kp.facies.simulate(image, (24, 24), {(3, 3): 1}, realizations=500, seed=0)


@pytest.mark.parametrize(
    "job",
    [
        lambda: kp.GibbsSampler(RING).sample(2000, chains=256, seed=0),
        lambda: kp.bootstrap(
            kp.KnowledgeBase.from_data(RECORDS),
            [0],
            {1: 0},
            records=RECORDS,
            replicates=20,
            seed=0,
        ),
        realisations,
    ],
    ids=["chains", "bootstrap", "facies"],
)
def test_the_cluster_gives_what_threads_give(client, job):
    before = tasks_done(client)
    with joblib.parallel_config(backend="dask"):
        spread = job()
    assert tasks_done(client) > before and np.array_equal(spread, job())


def test_a_worker_that_dies_changes_nothing(client):
    def job():
        return kp.GibbsSampler(RING).sample(
            512, chains=256, burn_in=60_000, thin=1, seed=0
        )

    victim = min(client.run(os.getpid).values())
    killed = threading.Event()

    def kill_once_busy():
        while not any(client.processing().values()):
            time.sleep(0.01)
        os.kill(victim, 9)
        killed.set()

    threading.Thread(target=kill_once_busy, daemon=True).start()
    with joblib.parallel_config(backend="dask"):
        spread = job()
    assert killed.is_set() and spread.equals(job())


def test_a_dask_dataframe_is_tallied_by_partition(client):
    records = (
        RECORDS.sort_values(0, ignore_index=True)
        .astype({1: str})
        .assign(gaps=lambda df: df[2].where(df[3] > 0))
        .rename(columns=str)
    )
    found, expected = (
        kp.KnowledgeBase.from_data(df, smoothing=1)
        for df in (dask.dataframe.from_pandas(records, 7), records)
    )
    assert found.state_names == expected.state_names and np.array_equal(
        found.probabilities, expected.probabilities
    )
