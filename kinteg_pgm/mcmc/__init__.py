"""Markov chain Monte Carlo, on integer variables."""

from .annealing import Schedule, anneal
from .jumps import Mixture
from .moves import Scheme
from .partition import estimate_log_partition
from .run import STANDARD_ERROR, Record, Run, Settings

__all__ = [
    "STANDARD_ERROR",
    "Mixture",
    "Record",
    "Run",
    "Schedule",
    "Scheme",
    "Settings",
    "anneal",
    "estimate_log_partition",
]
