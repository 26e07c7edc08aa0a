import numpy as np
import pytest
from scipy.ndimage import gaussian_filter


@pytest.fixture(scope="session")
def image():
    """Bodies that are longer along x, with codes that are not 0, 1, 2."""
    field = gaussian_filter(np.random.default_rng(0).normal(size=(90, 90)), (1.5, 3))
    codes = np.array([9, -1, 4])[np.digitize(field, np.quantile(field, [0.5, 0.75]))]
    codes.flags.writeable = False
    return codes
