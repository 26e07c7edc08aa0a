"""How far a stochastic fit may miss: by less than the tables' own sampling did."""

from typing import NamedTuple

import numpy as np

from ..statistics import Statistics

Array = np.ndarray

LARGEST_SAMPLE = 100_000  # the cost grows with it, and few tables are known better
# A fit's error is about a tenth of its tolerance. That of this sample then leaves a
# conditional on evidence of probability 0.001 with a standard error under 0.01.
_AIM = 50_000
_MOST_VARIANCE = 0.25  # of a share
_LEAST_MASS = 1e-300


class Tolerance(NamedTuple):
    """A cell may be off by its standard error in a sample, and by `tol` at most."""

    tol: float
    sizes: Array
    """For each cell, the size of its sample; in a conditional, that of its row."""
    largest: float = LARGEST_SAMPLE
    """No sample of the whole population counts as larger."""
    aim: float = _AIM
    """Where that is cheap, a fit goes on as if no sample were smaller."""

    @classmethod
    def given(cls, tol: float, cells: int) -> Tolerance:
        """That of the sample in which a share of one half has the error `tol`."""
        size = _MOST_VARIANCE / tol**2
        return cls(tol, np.full(cells, size), max(size, LARGEST_SAMPLE), aim=0)

    @property
    def polished(self) -> Tolerance:
        return self._replace(sizes=np.maximum(self.sizes, self.aim))

    def of(self, marginals: Array, statistics: Statistics | None = None) -> Array:
        """The tolerance of each cell, and then of each row, around some marginals."""
        variances = marginals * (1 - marginals)
        cells = _standard_errors(variances, np.minimum(self.sizes, self.largest))
        cells = np.minimum(cells, self.tol)
        if statistics is None:
            return cells

        # A row is a share of its condition, whose sample is a part of a larger one.
        masses = np.maximum(statistics.masses(marginals), _LEAST_MASS)
        means = statistics.expected(marginals)[statistics.cells :]
        variances = statistics.second_moments(marginals) - means**2
        sizes = (statistics.sums != 0).multiply(self.sizes).max(axis=1).toarray()
        own = np.minimum(_standard_errors(variances, sizes / masses), self.tol * masses)
        rows = np.maximum(own, _standard_errors(variances, self.largest))
        return np.concatenate([cells, rows])


def _standard_errors(variances: Array, sizes: Array | float) -> Array:
    """One more case stands in for those that the sample was too small to show."""
    return np.sqrt((np.maximum(variances, 0) + 1 / sizes) / sizes)
