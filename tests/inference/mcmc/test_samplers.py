import itertools
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from pgmpy.readwrite import BIFReader

import kinteg_pgm as kp
from kinteg_pgm.inference.mcmc import run
from tests import reference
from tests.reference import (
    cards_of,
    joint_of,
    largest_z,
    model_of,
    random_factors,
    table,
)


def ferromagnet(size, coupling, field=0.0):
    pairs = [
        table(pair, np.exp(coupling * np.eye(2)))
        for pair in itertools.combinations(range(size), 2)
    ]
    return model_of([*pairs, table([0], [1, np.exp(field)])])


@pytest.mark.parametrize(
    "make",
    [
        kp.GibbsSampler,
        kp.MetropolisSampler,
        lambda network: kp.GibbsSampler(network, [[0, 1], [1, 3, 4]], "random"),
        lambda network: kp.MetropolisSampler(
            network, [[0.1, 0.7, 0.2], [0.3, 0.1, 0.6], [0.5, 0.4, 0.1]]
        ),
        lambda network: kp.MetropolisSampler(
            network, lambda _, state: {(state + 1) % 3: 0.8, (state + 2) % 3: 0.2}
        ),
        lambda network: kp.MetropolisSampler(
            network, {2: pd.DataFrame(0.5 - np.eye(3) / 2, [2, 0, 1], [2, 0, 1])}
        ),
    ],
)
@pytest.mark.parametrize("zeros", [0, 0.15])
def test_default_rows_follow_the_conditional_distribution(make, zeros):
    factors = random_factors(np.random.default_rng(4), 5, 8, zeros, least_states=3)
    sampler = make(reference.network(factors))
    joint = joint_of(factors) * (np.arange(3) == 0)
    rows = sampler.sample(30_000, {4: 0}, seed=0)
    assert largest_z(rows, joint / joint.sum(), cards_of(factors), inflation=1.5) < 4.5
    assert sampler.diagnostics.converged


def test_metropolis_is_not_periodic_on_fair_bits_and_takes_one_state():
    sampler = kp.MetropolisSampler(
        model_of([table("A", [1, 1]), table("B", [1])]), scan="systematic"
    )
    assert (
        sampler.sample(4000, chains=1, burn_in=0, thin=20, seed=0)["A"] == 0
    ).mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    "proposal", [[[1, 0]], [[0.5, 0.6], [1, 0]], "uniform", {"A": [[2, -1], [0, 1]]}]
)
def test_bad_proposals(proposal):
    with pytest.raises(kp.InputError, match="proposal for 'A'"):
        kp.MetropolisSampler(model_of([table("A", [1, 1])]), proposal)


def test_given_settings_are_run_as_given_and_judged():
    sampler = kp.GibbsSampler(ferromagnet(30, 2))
    assert len(sampler.sample(1001, chains=10, burn_in=7, thin=3, seed=0)) == 1001
    found = sampler.diagnostics
    assert (found.chains, found.burn_in, found.thin, found.sweeps, found.moves) == (
        10,
        7,
        3,
        7 + 101 * 3,
        ["gibbs"],
    )
    assert not found.converged
    assert found.r_hat > 2


def test_one_frozen_chain_is_not_converged():
    sampler = kp.GibbsSampler(ferromagnet(30, 2))
    sampler.sample(500, chains=1, burn_in=50, thin=1, seed=0)
    assert not sampler.diagnostics.converged
    assert len(sampler.diagnostics.frozen) == 30


def test_stronger_moves_weigh_two_far_modes():
    sampler = kp.GibbsSampler(ferromagnet(30, 0.6, field=np.log(3)))
    assert sampler.query([7], seed=0).values[1] == pytest.approx(0.75, abs=4 * 0.002)
    assert "tempering" in sampler.diagnostics.moves


def test_chains_that_cannot_mix_raise(monkeypatch):
    monkeypatch.setattr(run, "_MOST_RUNGS", 3)
    monkeypatch.setattr(run, "_LEAST_SWEEPS", 0)
    monkeypatch.setattr(run.Moves, "seconds", 0.005)
    with pytest.raises(kp.ConvergenceError, match="R-hat") as caught:
        kp.GibbsSampler(ferromagnet(40, 2, field=1)).sample(10, seed=0)
    assert not caught.value.diagnostics.converged


def test_impossible_evidence_names_what_is_at_fault():
    model = model_of(
        [
            table("AB", np.eye(2)),
            table("BC", np.eye(2)),
            table("CD", [[1, 0], [1, 1]]),
            table("E", [1, 1]),
        ]
    )
    for ask in (
        kp.GibbsSampler(model).marginals,
        lambda evidence: kp.SimulatedAnnealing(model).map_query(None, evidence),
    ):
        with pytest.raises(
            kp.InfeasibleError,
            match=r"evidence A=0, C=1 is impossible.*"
            r"on \('A', 'B'\), \('B', 'C'\) rule",
        ):
            ask({"A": 0, "C": 1, "E": 0})


def test_no_legal_state_found_is_not_called_impossible():
    pigeons = model_of(
        [table(pair, 1 - np.eye(11)) for pair in itertools.combinations(range(12), 2)]
    )
    with pytest.raises(kp.ConvergenceError, match="none was ruled out"):
        kp.GibbsSampler(pigeons).sample(1, seed=0)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("chains", [4, 128])
def test_diagnostics_agree_with_arviz(chains):
    import arviz

    sampler = kp.GibbsSampler(
        model_of([table([v, v + 1], np.exp(2 * np.eye(2))) for v in range(30)])
    )
    sampler.sample(256_000, chains=chains, burn_in=200, thin=1, seed=0)
    draws = sampler.diagnostics.to_arviz()
    ours = sampler.diagnostics.table.xs(1, level="state")
    assert ours["r_hat"].to_numpy() == pytest.approx(
        arviz.rhat(draws, method="split").to_array().to_numpy(), abs=1e-9
    )
    for column, theirs in [
        ("ess", arviz.ess(draws, method="mean")),
        ("standard_error", arviz.mcse(draws)),
    ]:
        ratios = ours[column].to_numpy() / theirs.to_array().to_numpy()
        assert np.median(ratios) == pytest.approx(1, abs=0.15)
        assert 0.45 < ratios.min() < ratios.max() < 2.2


def test_stated_errors_cover_the_truth():
    model = model_of([table([v, v + 1], [[5, 1], [1, 3]]) for v in range(9)])
    sampler = kp.GibbsSampler(model)
    truth = model.query([4]).values[0]
    scores = [
        (sampler.query([4], seed=s).values[0] - truth)
        / sampler.diagnostics.standard_error.iloc[0]
        for s in range(100)
    ]
    assert abs(np.mean(scores)) < 0.4
    assert 0.75 < np.std(scores) < 1.3


def largest_miss(model, evidence, sampler):
    found = sampler(model).marginals(evidence, seed=0)
    exact = model.marginals(evidence)
    return max(np.abs(found[v].values - exact[v].values).max() for v in exact)


@pytest.mark.parametrize("sampler", [kp.GibbsSampler, kp.MetropolisSampler])
@pytest.mark.parametrize("name", ["asia", "child", "alarm", "insurance", "hepar2"])
def test_published_networks(data, name, sampler):
    model = kp.Model.from_pgmpy(
        BIFReader(str(data / "bif" / f"{name}.bif")).get_model()
    )
    assert largest_miss(model, None, sampler) < 0.01


@pytest.mark.parametrize(
    "name",
    [
        "DBN_11",
        "Grids_11",
        "Grids_12",
        "ObjectDetection_74",
        "Promedus_24",
        "Segmentation_12",
    ],
)
def test_competition_instances(data, name):
    path = data / "uai" / f"{name}.uai"
    assert (
        largest_miss(
            kp.read_uai(path), kp.read_uai_evidence(f"{path}.evid"), kp.GibbsSampler
        )
        < 0.01
    )


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_an_endless_run():
    script = (
        "import signal, pandas as pd, kinteg_pgm as kp\n"
        # A shell's background jobs inherit an ignored SIGINT.
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "table = pd.Series([1, 2]).rename_axis('A')\n"
        "sampler = kp.GibbsSampler(kp.barycenter(kp.KnowledgeBase([table])))\n"
        "sampler.sample(1, burn_in=10**6, thin=1)\n"
        "print(flush=True)\n"
        "sampler.sample(1, burn_in=10**14, thin=1)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        try:
            process.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.5)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=60)[1]
        finally:
            process.kill()
