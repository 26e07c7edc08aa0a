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
_PER_STATE = 2e-7  # seconds more, as classes are slow on variables with many states
_QUICK_PASSES = 500  # at the highest price
_QUICK_STEPS = 1000  # at any price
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
        seconds = _QUICK_PASS_SECONDS + _PER_STATE * sum(records.tables.cards)
        likelihood = exact_likelihood(
            records,
            LogLinear(records.tables),
            records.allowed(),
            Budget(_QUICK_STEPS, _QUICK_PASSES * seconds),
            seconds,
            exact.MEMORY_LIMIT,
        )
        if likelihood:
            with blas_threads(1):
                return likelihood.maximise(_TOLERANCE).tables
    return under_classes(records)[0]
