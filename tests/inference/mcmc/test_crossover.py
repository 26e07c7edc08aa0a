import numpy as np

from kinteg_pgm.core.potential import Potential
from kinteg_pgm.inference.mcmc.crossover import cross_with_all, cross_with_likeliest

# Three separate pairs. Each gains from being (1, 1), and the last gains most.
PAIRS = Potential.from_tables(
    [2] * 6, [((2 * k, 2 * k + 1), np.diag([0.0, k + 1.0])) for k in range(3)]
)
BEST = np.array([1, 1, 0, 0, 0, 0], np.uint16)
STATES = np.array([[0, 0, 1, 1, 0, 0], [0, 1, 0, 0, 1, 1]], np.uint16).T


def test_each_cluster_comes_from_the_state_that_is_best_there():
    assert cross_with_all(PAIRS, BEST, STATES, n_jobs=1).tolist() == [1] * 6


def test_only_the_likeliest_state_gives_clusters():
    assert cross_with_likeliest(PAIRS, BEST, STATES).tolist() == [1, 1, 0, 0, 1, 1]
