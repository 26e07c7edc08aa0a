"""Each move must leave the target invariant: exact draws stay exact after it."""

import numpy as np
import pandas as pd
import pytest

from kinteg_pgm.inference.mcmc.beliefs import Modes, Propagation
from kinteg_pgm.inference.mcmc.chains import Chains
from kinteg_pgm.inference.mcmc.grouping import choose_blocks, order_of
from kinteg_pgm.inference.mcmc.guides import Guides
from kinteg_pgm.inference.mcmc.mixtures import Mixture
from kinteg_pgm.inference.mcmc.moves import Moves, Scheme
from kinteg_pgm.inference.mcmc.tempering import heat
from tests.reference import (
    cards_of,
    joint_of,
    largest_z,
    model_of,
    random_factors,
    table,
)

CHAINS = 40_000
LIMIT = 4.8  # standard errors, for the worst of up to a few thousand cells
NO_SINGLES = np.empty(0, np.uint32)


def mixture(potential, rng):
    shares = np.vstack(
        [rng.dirichlet(np.full(card, 3), 70).T for card in potential.cards]
    )
    return Mixture(shares, rng.dirichlet(np.ones(70)))


def proposals(potential, rng):
    return {
        v: rng.dirichlet(np.ones(card), card)
        for v, card in enumerate(potential.cards)
        if v != 1
    }


def switches(potential, rng, lag=0):
    """Made-up modes with unequal chances, which is harder than fixed points are."""
    moves = Moves(potential, Scheme())
    propagation = Propagation(potential.layout)
    one = propagation.search(potential.values, mixture(potential, rng).shares)
    messages = one.messages[:, :1] + rng.normal(0, 0.3, (len(one.messages), 3))
    shares = one.shares[:, :1] * rng.lognormal(0, 0.4, (len(one.shares), 3))
    shares = np.array([potential.layout.singles().normalised(s) for s in shares.T]).T
    modes = Modes(messages, shares, np.array([0.0, -1, -2]))
    earlier = potential.values + rng.normal(0, lag, potential.layout.size)
    found = Guides(propagation, earlier, modes).switches(potential.values)
    return moves.replace(switches=found, visits=NO_SINGLES)


MOVES = {
    "switches": switches,
    "gibbs": lambda p, rng: Moves(p, Scheme()),
    "random gibbs": lambda p, rng: Moves(p, Scheme(random_scan=True)),
    "metropolis": lambda p, rng: Moves(p, Scheme({}, random_scan=True)),
    "hastings": lambda p, rng: Moves(p, Scheme(proposals(p, rng))),
    "given blocks": lambda p, rng: Moves(
        p, Scheme(), [order_of(p.layout, [0, 2]), order_of(p.layout, [1, 2, 3])]
    ).replace(visits=NO_SINGLES),
    "grown blocks": lambda p, rng: Moves(
        p, Scheme(), choose_blocks(p, 9)[0] or [order_of(p.layout, [0, 1])]
    ).replace(visits=NO_SINGLES),
    "jumps": lambda p, rng: Moves(p, Scheme(), (), mixture(p, rng)).replace(
        visits=NO_SINGLES
    ),
}


def factors_of(kind):
    rng = np.random.default_rng(5)
    if kind == "many states":
        # Contexts too many for one permutation, and rows longer than one vector.
        shapes = {
            (0, 1): (19, 2),
            (0, 2, 3): (19, 3, 3),
            (1, 2): (2, 3),
            (1, 3): (2, 3),
        }
        return [
            table(scope, rng.gamma(1, size=shape) * (rng.random(shape) > 0.1))
            for scope, shape in shapes.items()
        ]
    return random_factors(rng, 6, 12, 0.1, most_states=2 if kind == "bits" else 3)


def error_after(factors, make_moves, sweeps=4):
    model = model_of(factors)
    rng = np.random.default_rng(1)
    starts, _ = model.draw(CHAINS, rng)
    chains = Chains(starts, rng)
    moves = make_moves(model.potential, rng)
    chains.take_rungs(np.zeros(moves.rungs, int))
    chains.advance(moves, sweeps)
    assert (chains.states != starts).any(axis=0).mean() > 0.02
    return largest_z(
        pd.DataFrame(chains.states.T), joint_of(factors), cards_of(factors)
    )


@pytest.mark.parametrize("kind", ["bits", "mixed", "many states"])
@pytest.mark.parametrize("move", MOVES)
def test_invariance(move, kind):
    assert error_after(factors_of(kind), MOVES[move]) < LIMIT


@pytest.mark.parametrize("kind", ["bits", "mixed", "many states"])
def test_switches_follow_a_model_that_has_changed(kind):
    def lagging(potential, rng):
        return switches(potential, rng, lag=0.3)

    assert error_after(factors_of(kind), lagging, 32) < LIMIT


def test_tempering_with_soft_zeros():
    def tempered(potential, rng):
        return Moves(potential, Scheme()).replace(
            heat=heat(np.array([[1, 0.7, 0.3, 0]]), soften=True)
        )

    assert error_after(factors_of("mixed"), tempered, 100) < LIMIT


@pytest.mark.parametrize("kind", ["bits", "mixed", "many states"])
def test_a_slightly_hot_sampler_fails(kind):
    def wrong(potential, rng):
        return Moves(potential, Scheme()).replace(
            heat=heat(np.array([[0.75]]), soften=False)
        )

    assert error_after(factors_of(kind), wrong) > LIMIT


def test_a_jump_with_the_wrong_density_fails():
    def wrong(potential, rng):
        moves = MOVES["jumps"](potential, rng)
        return moves.replace(
            jumps=moves.jumps._replace(logs=moves.jumps.logs * np.float32(1.5))
        )

    assert error_after(factors_of("mixed"), wrong, 30) > LIMIT
