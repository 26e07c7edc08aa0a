"""Belief propagation, the guides that it gives, and blocks for slow variables."""

import numpy as np
import pytest

from kinteg_pgm.core.potential import Potential
from kinteg_pgm.inference.mcmc import Mixture, Run, Scheme, Settings
from kinteg_pgm.inference.mcmc.beliefs import Propagation
from kinteg_pgm.inference.mcmc.chains import Chains
from kinteg_pgm.inference.mcmc.guides import Guides
from kinteg_pgm.inference.mcmc.moves import Moves
from tests.reference import model_of, table, weights_of


def beliefs(ups, spins):
    """One start for each chance that every spin is up."""
    return np.tile([1 - np.array(ups), ups], (spins, 1))


def ferromagnet(spins, coupling):
    rng = np.random.default_rng(0)
    pairs = (rng.choice(spins, 2, replace=False).tolist() for _ in range(5 * spins))
    edges = {tuple(sorted(pair)) for pair in pairs}
    tables = [(edge, coupling * np.eye(2)) for edge in edges]
    return Potential.from_tables([2] * spins, tables)


def switching(potential, starts):
    """Chains that have each reached a mode, and moves with switches."""
    propagation = Propagation(potential.layout)
    modes = propagation.search(potential.values, starts)
    switches = Guides(propagation, potential.values, modes).switches(potential.values)
    moves = Moves(potential, Scheme())
    rng = np.random.default_rng(0)
    chains = Chains(rng.integers(2, size=(len(potential.cards), 256)), rng)
    chains.advance(moves, 100)
    return chains, moves.replace(switches=switches)


@pytest.mark.parametrize("seed", range(5))
def test_propagation_is_exact_on_a_tree(seed):
    rng = np.random.default_rng(seed)
    cards = rng.integers(2, 5, 7)
    factors = []
    for scope in [(0, 1, 2), (2, 3), (1, 4, 5), (6,)]:
        values = rng.gamma(1, size=cards[list(scope)])
        values.flat[0] = 0
        factors.append(table(scope, values / values.max()))
    potential = model_of(factors).potential
    starts = np.vstack([rng.dirichlet(np.ones(card), 70).T for card in cards])
    modes = Propagation(potential.layout).search(potential.values, starts)

    weights = weights_of(factors)
    margins = [
        np.moveaxis(weights, v, 0).reshape(cards[v], -1).sum(1) for v in range(7)
    ]
    truth = np.concatenate(margins) / weights.sum()
    assert pytest.approx(truth[None], abs=1e-4) == modes.shares.T
    assert modes.log_weights[0] == pytest.approx(np.log(weights.sum()), abs=1e-4)


def test_independent_variables_have_one_mode():
    potential = Potential.from_tables([2, 2], [((0,), np.log([0.3, 0.7]))])
    modes = Propagation(potential.layout).search(potential.values, beliefs([0.1], 2))
    assert modes.shares.ravel() == pytest.approx([0.3, 0.7, 0.5, 0.5])


def test_starts_between_two_modes_make_no_third():
    """Just past the phase transition, they leave the middle slowly."""
    potential = ferromagnet(600, 0.205)
    starts = beliefs([0.1, 0.45, 0.49, 0.51, 0.55, 0.9], 600)
    modes = Propagation(potential.layout).search(potential.values, starts)
    assert len(modes.log_weights) == 2
    assert modes.shares[::2].mean(axis=0).sum() == pytest.approx(1, abs=0.02)


def test_chains_neither_stick_nor_alternate_between_equal_modes():
    """Candidates are nearly perfect here, so every switch could be accepted."""
    chains, moves = switching(ferromagnet(300, 0.8), beliefs([0.1, 0.9], 300))
    is_up = chains.advance(moves, 200, 1).mean(axis=1) > 0.5
    assert (is_up[1:] != is_up[:-1]).mean() > 0.5
    assert (is_up[4:] != is_up[:-4]).mean() == pytest.approx(0.5, abs=0.03)


def test_hubs_are_drawn_before_their_leaves():
    """Drawn last, as they are numbered, they would leave no candidate acceptable."""
    hubs = range(400, 420)
    spokes = [((leaf, hubs[leaf % 20]), 2.0 * np.eye(2)) for leaf in range(400)]
    ties = [((u, v), 0.2 * np.eye(2)) for u in hubs for v in hubs if u < v]
    potential = Potential.from_tables([2] * 420, spokes + ties)
    chains, moves = switching(potential, beliefs([0.1, 0.9], 420))
    chains.advance(moves, 50)
    assert chains.accepted[-1] > 0.3


@pytest.mark.parametrize(("leak", "is_blocked"), [(0, True), (0.3, False)])
def test_only_slow_variables_get_a_block(leak, is_blocked):
    """Two variables share their last state, among others that make jumps rare."""
    rng = np.random.default_rng(0)
    pair = np.array([[2, 1, leak], [1, 2, leak], [leak, leak, 2]])
    factors = [table([0, 1], pair)]
    factors += [table([v], rng.dirichlet([5, 5, 5])) for v in range(2, 22)]
    mixture = Mixture(np.full((66, 1), 1 / 3), np.ones(1))
    run = Run(model_of(factors).potential, rng, Settings(), Scheme(), mixture)
    record = run.estimate([(0,)])
    assert record.moves == ["gibbs", *["blocks"] * is_blocked, "jumps"]
    error = record.summary.mean[2] - pair[2].sum() / pair.sum()
    assert abs(error) < 4 * record.summary.standard_error[2]
