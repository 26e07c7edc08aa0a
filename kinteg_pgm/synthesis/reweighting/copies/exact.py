"""An integer program for the few zones where the search misses an exact table."""

from typing import Any

import numpy as np
from scipy import sparse

from ....core.errors import ConvergenceError, InfeasibleError, KintegError, quoted
from ....fitting.weighting.kinds import matrix_of
from ..design import Design
from .rows import Rows
from .seed import Seed
from .state import Zones, bench_for, find_weights

Array = np.ndarray

_MOST_NODES = 1000  # of the branch and bound; unlike a time limit, it is repeatable
_GAP = 0.9  # ten times the fewest changes will do
_INFEASIBLE = 2  # SciPy's status
_UNWEIGHTED = 100.0  # the cost of a record that the fit left out, against 1
_MOST_ZONES = 100  # that change for one shared count


def mend(design: Design, seed: Seed, zones: Zones, rows: Rows) -> None:
    """Change as few copies as will meet all exact counts."""
    exact = np.flatnonzero(rows.is_exact)
    sums = design.problem.sums[exact]
    reach = design.problem.reach[exact]
    lows = np.floor(rows.fitted[exact])
    highs = np.ceil(rows.fitted[exact])
    is_own = np.diff(reach.indptr) == 1
    while True:
        totals = sums @ zones.totals.ravel()
        missed = np.flatnonzero((totals < lows) | (totals > highs))
        if not len(missed):
            return
        # A zone's own counts come first, and may upset those that it shares.
        row = missed[is_own[missed].argmax()]
        within = reach[[row]].indices
        chosen = within[
            np.argsort(-zones.totals[within, 0], kind="stable")[:_MOST_ZONES]
        ]
        binding = np.flatnonzero(
            (reach[:, chosen].sum(axis=1) > 0) & (is_own | ~is_own[row])
        )
        choices = [_Choices(seed, zones, zone, sums[binding]) for zone in chosen]
        result = _solve(choices, (lows - totals)[binding], (highs - totals)[binding])
        if result.x is None:
            is_proof = result.status == _INFEASIBLE and is_own[row]
            raise _failure(design, exact[binding], chosen[0], is_proof)
        added, removed = result.x.round().astype(int).reshape(2, -1)
        ends = np.cumsum([len(each.costs) for each in choices])
        for each, changes in zip(choices, np.split(added - removed, ends[:-1])):
            each.apply(changes)


class _Choices:
    """A zone's records, in classes that some rows cannot tell apart."""

    def __init__(
        self, seed: Seed, zones: Zones, zone: int, sums: sparse.csr_array
    ) -> None:
        sample = seed.sample
        width = zones.totals.shape[1]
        pool = zones.pools[zone]
        self._picks = zones.picks[zones.starts[zone] : zones.starts[zone + 1]]
        self._totals = zones.totals[zone]
        self._copies = np.bincount(self._picks, minlength=len(sample.old))
        bench = bench_for(seed, zones)
        find_weights(seed, zones, zone, bench)
        records = np.arange(seed.starts[pool], seed.starts[pool + 1])
        excess = (self._copies - bench.weights)[records]
        self._records = records = records[np.argsort(excess, kind="stable")]
        left = matrix_of(sample.kinds.left, width)[sample.lefts[records]]
        self._columns = (
            left + matrix_of(sample.kinds.right, width)[sample.rights[records]]
        )
        effects = sums[:, zone * width : (zone + 1) * width] @ self._columns.T
        signatures = effects[np.flatnonzero(np.diff(effects.indptr))].toarray().T
        _, firsts, self._classes = np.unique(
            signatures, axis=0, return_index=True, return_inverse=True
        )
        self.effects = effects[:, firsts]
        self.held = np.bincount(self._classes, self._copies[records])
        has_weight = np.bincount(self._classes, bench.weights[records]) > 0
        self.costs = np.where(has_weight, 1, _UNWEIGHTED)

    def apply(self, changes: Array) -> None:
        """Add to the records that are owed most, and take from those owed least."""
        copies = self._copies
        for place in np.flatnonzero(changes):
            own = self._records[self._classes == place]
            if changes[place] > 0:
                np.add.at(copies, np.resize(own, changes[place]), 1)
            else:
                np.subtract.at(copies, own.repeat(copies[own])[changes[place] :], 1)
        self._picks[:] = np.arange(len(copies)).repeat(copies)
        self._totals[:] = copies[self._records] @ self._columns


def _solve(choices: list[_Choices], lows: Array, highs: Array) -> Any:
    """The variables are the copies to add of each class, and then those to remove."""
    from scipy.optimize import LinearConstraint, milp  # slow to import

    effects = sparse.hstack([each.effects for each in choices])
    ones = [sparse.coo_array(np.ones((1, len(each.costs)))) for each in choices]
    sizes = sparse.block_diag(ones)
    costs = np.concatenate([each.costs for each in choices])
    held = np.concatenate([each.held for each in choices])
    return milp(
        np.append(costs, 0 * costs),
        integrality=1,
        bounds=(0, np.append(np.full(len(held), np.inf), held)),
        constraints=[
            LinearConstraint(sparse.hstack([effects, -effects]), lows, highs),
            LinearConstraint(sparse.hstack([sizes, -sizes]), 0, 0),
        ],
        options={"node_limit": _MOST_NODES, "mip_rel_gap": _GAP},
    )


def _failure(design: Design, rows: Array, zone: int, is_proof: bool) -> KintegError:
    place = design.geography.describe(zone)
    problem = f"No whole records{place and ' in '}{place}"
    names = quoted(design.names_of(rows))
    remedy = "Let one give way: a table that is not exact does."
    if is_proof:
        return InfeasibleError(f"{problem} meet {names}, though weights do. {remedy}")
    return ConvergenceError(f"{problem} were found that meet {names}. {remedy}")
