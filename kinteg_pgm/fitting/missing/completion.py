"""The choice among the ways to complete tables."""

import numpy as np

from ...core.runtime import blas_threads
from ...inference import exact
from ..budget import Budget
from ..oracles import LogLinear, exact_oracle
from .gaps import ExactCompletion
from .imputation import under_classes
from .likelihood import Likelihood
from .records import Records

Array = np.ndarray

_QUICK_PASS_SECONDS = 2e-3  # so that a few hundred passes are not noticed
_QUICK_SECONDS = 1.0
_QUICK_STEPS = 1000
_MOST_QUICK_TABLES = 2000  # more take longer than that to plan
_TOLERANCE = 1e-6  # that of an exact fit


def exact_likelihood(
    records: Records,
    model: LogLinear,
    allowed: Array,
    budget: Budget,
    seconds: float,
    memory_limit: float,
) -> Likelihood | None:
    """None if a pass over the model, or one over the gaps, takes over `seconds`."""
    tree = exact.plan(model.layout, seconds, memory_limit)
    oracle = exact_oracle(model, allowed, tree, memory_limit)
    if oracle is None or oracle.plan.seconds > seconds:
        return None
    completion = ExactCompletion(model.layout, records, seconds, memory_limit)
    if completion.seconds > seconds:
        return None
    return Likelihood(records, oracle, completion, allowed, budget)


def quickly_completed(records: Records) -> Array:
    """Tables at the likelihood's optimum if that is cheap, or else near it."""
    if len(records.tables) <= _MOST_QUICK_TABLES:
        likelihood = exact_likelihood(
            records,
            LogLinear(records.tables),
            records.allowed(),
            Budget(_QUICK_STEPS, _QUICK_SECONDS),
            _QUICK_PASS_SECONDS,
            exact.MEMORY_LIMIT,
        )
        if likelihood:
            with blas_threads(1):
                return likelihood.maximise(_TOLERANCE).tables
    return under_classes(records)[0]
