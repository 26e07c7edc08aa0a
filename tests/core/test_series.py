"""Both engines' exp and log, against NumPy's."""

import numba
import numpy as np
import pytest

from kinteg_pgm.core.lanes import LANES, load, store
from kinteg_pgm.inference.exact import kernels
from kinteg_pgm.inference.mcmc import numerics


def on_doubles(function, values):
    compiled = numba.njit(lambda x: function(x))
    return np.array([compiled(value) for value in values])


def on_lanes(function, values):
    @numba.njit
    def in_place(array):
        for first in range(0, len(array), LANES):
            store(array, first, function(load(array, first)))

    results = values.copy()
    in_place(results)
    return results


def test_exp_in_double_precision():
    x = np.append(-np.geomspace(1e-12, 700, 1000), [0, -800, -np.inf])
    assert on_doubles(kernels._exp, x) == pytest.approx(np.exp(x), rel=1e-13, abs=0)


def test_log_in_double_precision():
    x = np.geomspace(1e-300, 1e300, 1000)
    *found, of_zero = on_doubles(kernels._log, [*x, 0.0])
    assert found == pytest.approx(np.log(x), rel=1e-15)
    assert of_zero == -np.inf


def test_exp_on_lanes():
    x = np.append(-np.geomspace(1e-6, 86, 1021), [0, -200, -np.inf]).astype(np.float32)
    assert on_lanes(numerics.exp, x) == pytest.approx(np.exp(x), rel=1e-5, abs=0)


def test_log_on_lanes():
    x = np.geomspace(1, 1e30, 1024, dtype=np.float32)
    assert on_lanes(numerics.log, x) == pytest.approx(np.log(x), rel=1e-6)
