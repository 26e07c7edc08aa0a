import itertools

import numpy as np
import pytest
from scipy.special import logsumexp

from kinteg_pgm.inference.mcmc import Settings
from kinteg_pgm.inference.mcmc.mixtures import mixture_of_tables
from kinteg_pgm.inference.mcmc.partition import (
    annealed_importance_sampling,
    bridge_sampling,
)
from tests.reference import model_of, random_factors


def bridged(potential, rng, settings):
    layout = potential.layout
    tables = layout.normalised(np.exp(potential.values))
    mixture = mixture_of_tables(layout, tables, rng, steps=5)
    return bridge_sampling(potential, mixture, rng, settings)


@pytest.mark.parametrize("estimator", [bridged, annealed_importance_sampling])
@pytest.mark.parametrize("zeros", [0, 0.1])
def test_each_estimator_is_within_its_stated_error(estimator, zeros):
    rng = np.random.default_rng(0)
    potential = model_of(random_factors(rng, 6, 8, zeros)).potential
    states = np.array(list(itertools.product(*map(range, potential.cards)))).T
    value, error = estimator(potential, rng, Settings())
    assert error < 0.1
    assert abs(value - logsumexp(potential.log_weight(states))) < 4 * error
