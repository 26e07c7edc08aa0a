"""The prior and its weight for noisy tables, where the user has chosen no weight.

A pilot fit is drawn firmly towards the prior or, without one, towards independence. The
fit itself is drawn gently towards the pilot. That damps the noise as much as one firm
fit would, and biases strong associations far less (iterated Tikhonov regularisation).
"""

import numpy as np

from ..core.potential import Potential
from ..knowledge.statements.measuring import Measured
from ..knowledge.table_set import TableSet

# Times a table's total over its noise. A count then moves by this many standard
# deviations for each nat that it is from the prior. Weights from half to twice these
# are about as accurate.
_WEIGHT_PER_PRECISION = 1.0
PILOT_FIRMNESS = 3.0  # times that weight


def weight_from_noise(table_set: TableSet) -> float:
    """The prior's weight; 0 without noisy tables. The noisiest table sets it."""
    errors = [each.measurements.errors.min() for each in _noisy(table_set)]
    return _WEIGHT_PER_PRECISION / max(errors) if errors else 0.0


def independence(table_set: TableSet) -> Potential | None:
    """The product of the noisy tables' one-way margins, which are far less noisy.

    Shrinking towards it keeps rare cells rare, where a uniform prior would swell them.
    Without weight it would change nothing, as the tables fix these margins anyway.
    """
    cards = table_set.domain.cards
    sums: dict[int, np.ndarray] = {}
    precisions: dict[int, float] = {}
    for noisy in filter(lambda each: each.is_full, _noisy(table_set)):
        own = noisy.measurements
        table = own.shares.reshape([cards[v] for v in noisy.scope])
        for axis, v in enumerate(noisy.scope):
            precision = cards[v] / table.size / own.errors[0] ** 2
            margin = np.moveaxis(table, axis, 0).reshape(cards[v], -1).sum(axis=1)
            sums[v] = sums.get(v, 0) + precision * margin
            precisions[v] = precisions.get(v, 0) + precision
    tables = [((v,), np.log(_positive(sums[v], precisions[v]))) for v in sums]
    return Potential.from_tables(cards, tables) if tables else None


def _noisy(table_set: TableSet) -> list[Measured]:
    """In an order that does not depend on the order given."""
    places = sorted(table_set.statements, key=table_set.slots.__getitem__)
    statements = [table_set.statements[place] for place in places]
    return [each for each in statements if getattr(each.statement, "noise", None)]


def _positive(weighted_sum: np.ndarray, precision: float) -> np.ndarray:
    """The mean where it is well above its error, and a fraction of that error below."""
    mean = weighted_sum / precision
    return (mean + np.sqrt(mean**2 + 1 / (4 * precision))) / 2
