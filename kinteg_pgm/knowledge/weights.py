"""How much each table counts where tables conflict."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from ..core.errors import InputError, quoted
from .labels import Label

Weights = Sequence[float] | Mapping[Label, float] | np.ndarray | None

_PROBABILITY_TOTAL = 1.05  # probabilities that were rounded for print sum to less


def table_weights(
    names: Sequence[Label], totals: np.ndarray, sizes: Mapping[int, float], given: Any
) -> np.ndarray:
    """Tables of counts weigh their totals. Tables of probabilities weigh the same.

    `sizes` has each statement's largest sample size, which is NaN if it is hard. Beside
    counts, the `given` weights need only name the tables of probabilities.
    """
    largest = totals.copy()
    largest[list(sizes)] = list(sizes.values())
    holds_shares = largest < _PROBABILITY_TOTAL
    holds_counts = largest >= _PROBABILITY_TOTAL
    is_dict = isinstance(given, Mapping) and len(given) > 0
    if is_dict and set(given) == set(compress(names, holds_shares)):
        given = {**dict(zip(names, totals)), **given}
    if given is not None:
        return checked_weights(names, given)
    if not holds_shares.any():
        return totals.copy()
    if not holds_counts.any():
        return np.where(holds_shares, totals / largest, totals)
    of_shares = names[int(holds_shares.argmax())]
    of_counts = names[int(holds_counts.argmax())]
    raise InputError(
        f"Table {of_shares!r} holds probabilities and {of_counts!r} has a sample size, "
        "so it is unclear how much each should count. Pass weights with the sample "
        f"size of each table of probabilities, as in {{{of_shares!r}: 1000}}."
    )


def checked_weights(names: Sequence[Label], weights: Any) -> np.ndarray:
    """A user's list or dict, as one positive number for each table."""
    if isinstance(weights, pd.Series) and not isinstance(weights.index, pd.RangeIndex):
        weights = weights.to_dict()
    if isinstance(weights, Mapping):
        weights = _in_order(names, weights)
    try:
        numbers = np.array(weights, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(
            f"weights is {weights!r}; give one number for each table."
        ) from None
    if numbers.shape != (len(names),):
        raise InputError(
            f"There are {numbers.size} weights for {len(names)} tables; "
            "give one for each."
        )
    valid = np.isfinite(numbers) & (numbers > 0)
    if not valid.all():
        i = int(valid.argmin())
        raise InputError(
            f"Table {names[i]!r} has the weight {numbers[i]}; "
            "give a finite one above 0."
        )
    return numbers


def _in_order(names: Sequence[Label], weights: Mapping[Label, Any]) -> list[Any]:
    unmatched = set(weights) ^ set(names)
    if unmatched:
        raise InputError(
            f"weights must name each table once ({quoted(names)}), "
            f"but differs in {quoted(sorted(unmatched, key=str))}."
        )
    return [weights[name] for name in names]
