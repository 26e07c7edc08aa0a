"""A few hard statements that provably cannot hold together."""

from collections.abc import Iterator

import numpy as np

from ...core.layout import Layout
from ...core.potential import Potential, log
from ...core.zeros import FOUND, Zeros
from ...inference import exact
from ..table_set import TableSet
from .clusters import BYTES_PER_ENTRY, Clusters, local_clusters, tree_clusters
from .cone import NO_TABLE, Cone, cone_of
from .constraints import Constraints
from .highs import Program
from .relevance import sweep_ranks

Array = np.ndarray

# An error message is worth a few seconds. These count the entries of matrices.
_MOST_TREE_ENTRIES = 10**6
_MOST_SPENT_ENTRIES = 3 * 10**6  # of all programs, in the search and in the filter
_ENTRIES_PER_PROGRAM = 3000  # setting one up takes as long as solving so many
_FEW_SUSPECTS = 50  # whose certificate takes no longer than testing their halves
_PASS_SECONDS = 1.0  # of finding the conditions that zeros leave possible
_LEGAL_STATES = 20  # to draw where that pass is too costly

_ROUND_OFF = 1e-9  # relative; a smaller disagreement is no contradiction
_NOISE = 1e-12  # of the largest multiplier, under which one is really 0


def contradiction(
    table_set: TableSet,
    prior_zeros: Potential | None = None,
    memory_limit: float = exact.MEMORY_LIMIT,
) -> list[int] | None:
    """The slots of a few hard statements that cannot hold together.

    A hard conditional needs its condition to be possible, unless the explicit zeros
    of other statements, or of the prior, already rule that out.

    Parameters
    ----------
    table_set : TableSet
        Of its soft statements, only the zeros of `otherwise` count.
    prior_zeros : Potential, optional
        On the same variables. Its zeros hold too.
    memory_limit : float, default 2 GB
        The bytes that a program on a junction tree may use.

    Returns
    -------
    list of int, or None
        None if no proof was found. None of the statements can be left out of the
        proof, unless they are too many to try each.
    """
    constraints, slots = _hard_constraints(table_set)
    if not len(slots):
        return None
    if prior_zeros is not None and prior_zeros.has_zeros:
        constraints = _with_prior(constraints, prior_zeros)
    search = _Search(constraints, len(slots), memory_limit)
    suspects = search.bisected(_in_sweep_order(constraints.layout, len(slots)))
    if suspects is None:
        return None
    return slots[search.shortened(suspects)].tolist() or None


def can_hold(constraints: Constraints, clusters: Clusters) -> bool:
    """Whether marginals on the clusters obey the constraints, in the sense above."""
    needed = _needed_groups(constraints, exact.MEMORY_LIMIT)
    cone = cone_of(constraints, clusters, prune=True)
    return _program(cone, _floors(cone, needed)).is_feasible()


def _hard_constraints(table_set: TableSet) -> tuple[Constraints, Array]:
    """The statements that have anything hard, with their slots."""
    stated = Constraints.stated(table_set)
    own = stated.measurements
    is_hard = stated.layout.per_table(own.forbidden, np.logical_or)
    is_hard[stated.table_of_group[own.weights == np.inf]] = True
    slots = np.flatnonzero(is_hard)
    lows = np.where(own.hard, own.lows, 0)
    highs = np.where(own.hard, own.highs, 1)
    return stated.between(lows, highs).only(slots), slots


def _with_prior(constraints: Constraints, prior: Potential) -> Constraints:
    zeros = prior.values == -np.inf
    has_zeros = prior.layout.per_table(zeros, np.logical_or)
    scopes = [prior.layout.scopes[j] for j in np.flatnonzero(has_zeros)]
    forbidden = zeros[prior.layout.per_cell(has_zeros)]
    return constraints.with_zeros(Layout(prior.cards, scopes), forbidden)


def _in_sweep_order(layout: Layout, count: int) -> Array:
    """The first tables, such that those which share variables are close together."""
    ranks = sweep_ranks(layout).tolist()
    keys = [sorted([-ranks[v] for v in scope]) for scope in layout.scopes[:count]]
    return np.array(sorted(range(count), key=keys.__getitem__))


class _Search:
    """Proofs from some of the first `count` tables, and from all that follow them."""

    def __init__(
        self, constraints: Constraints, count: int, memory_limit: float
    ) -> None:
        self._constraints = constraints
        self._count = count
        self._most_entries = min(_MOST_TREE_ENTRIES, memory_limit / BYTES_PER_ENTRY)
        # These are settled once, so that leaving a statement out never adds a demand.
        self._needed = _needed_groups(constraints, memory_limit)
        self._spent = 0

    def bisected(self, suspects: Array) -> Array | None:
        """A proof, from within a half of the suspects where there is one.

        Presolve tests many statements quickly, but it leaves no certificate.
        """
        if len(suspects) <= _FEW_SUSPECTS:
            return self.proof(suspects)
        if all(program.is_feasible() for program in self._programs(suspects)):
            return None
        quarter = len(suspects) // 4
        for half in (
            suspects[: 2 * quarter],
            suspects[2 * quarter :],
            suspects[quarter:-quarter],
        ):
            if self._spent > _MOST_SPENT_ENTRIES:
                break
            found = self.bisected(half)
            if found is not None:
                return found
        return self.proof(suspects)

    def proof(self, suspects: Array) -> Array | None:
        """Those of the suspects that a certificate uses."""
        for cone, needed in self._cones(suspects):
            multipliers = _certificate(cone, np.zeros_like(needed))
            if multipliers is None and needed.any():
                multipliers = _certificate(cone, needed)
            if multipliers is not None:
                used = np.setdiff1d(cone.owners[multipliers != 0], [NO_TABLE])
                return np.sort(suspects)[used[used < len(suspects)]]
        return None

    def shortened(self, suspects: Array) -> Array:
        """The deletion filter: each is left out in turn, for good if a proof stays."""
        if len(suspects) * _ENTRIES_PER_PROGRAM > _MOST_SPENT_ENTRIES:
            return suspects
        self._spent = 0
        for suspect in suspects[::-1]:
            if self._spent > _MOST_SPENT_ENTRIES:
                break
            if suspect in suspects:
                shorter = self.proof(suspects[suspects != suspect])
                suspects = suspects if shorter is None else shorter
        return suspects

    def _programs(self, suspects: Array) -> Iterator[Program]:
        for cone, needed in self._cones(suspects):
            yield _program(cone, _floors(cone, needed))

    def _cones(self, suspects: Array) -> Iterator[tuple[Cone, Array]]:
        """Local consistency and then a junction tree, with the groups they need."""
        always = np.arange(self._count, len(self._constraints.layout))
        tables = np.append(np.sort(suspects), always)
        if not len(tables):
            return
        constraints = self._constraints.only(tables)
        layout = constraints.layout
        needed = self._needed[np.isin(self._constraints.table_of_group, tables)]

        def cone_on(clusters: Clusters) -> Cone:
            self._spent += clusters.entries + layout.size + _ENTRIES_PER_PROGRAM
            return cone_of(constraints, clusters, prune=False)

        yield cone_on(local_clusters(layout.cards, layout.scopes)), needed
        tree = tree_clusters(layout, self._most_entries)
        if tree is not None:
            yield cone_on(tree), needed


def _floors(cone: Cone, needed: Array) -> Array:
    """In a cone, a mass that can be positive can be 1 or more."""
    floors = np.zeros(cone.matrix.shape[1])
    floors[cone.masses[needed]] = 1
    floors[-1] = 1
    return floors


def _program(cone: Cone, floors: Array) -> Program:
    highs = np.where(cone.is_equation, 0, np.inf)
    return Program(cone.matrix, np.zeros(len(highs)), highs, floors)


def _certificate(cone: Cone, needed: Array) -> Array | None:
    """Multipliers of the rows whose sum no point of the cone obeys.

    They are checked here, as HiGHS may mistake a very rare condition for none.
    """
    floors = _floors(cone, needed)
    ray = _program(cone, floors).certificate()
    if ray is None or not ray.any():
        return None
    ray /= np.abs(ray).max()
    ray[(np.abs(ray) < _NOISE) | (~cone.is_equation & (ray < 0))] = 0
    # Every point has `combined @ x >= 0`, which negative coefficients make impossible.
    combined = cone.matrix.T @ ray
    gap = -combined @ floors
    excess = np.maximum(combined, 0)
    if needed.any():
        sizes = abs(cone.matrix)
        is_round_off = (excess <= _ROUND_OFF * (sizes.T @ np.abs(ray))).all()
        is_proof = is_round_off and excess.sum() < gap * sizes.data.min() / 2
    else:
        is_proof = excess.sum() < gap  # as no column exceeds the total
    return ray if is_proof and gap > _ROUND_OFF else None


def _needed_groups(constraints: Constraints, memory_limit: float) -> Array:
    """The conditions that must be possible.

    Zeros under a condition do not excuse it: P(a|b) = 0 contradicts P(a|b) = 1.
    """
    own = constraints.measurements
    needed = own.conditional & (own.weights == np.inf)
    if not needed.any() or not constraints.zeros.any():
        return needed

    def possible(zeros: Array) -> Array:
        cells = _possible_cells(constraints.layout, ~zeros, memory_limit)
        return own.group_sums @ cells > 0

    is_possible = possible(constraints.zeros)
    in_doubt = np.append(needed & ~is_possible, False)[own.cell_groups]
    if (in_doubt & constraints.zeros).any():
        is_possible |= possible(constraints.zeros & ~in_doubt)
    return needed & is_possible


def _possible_cells(layout: Layout, allowed: Array, memory_limit: float) -> Array:
    """Cells that certainly have a legal state; all of them, within exact reach."""
    possible = np.zeros(layout.size, bool)
    # A plan needs every variable, also those that only soft statements have.
    whole = Layout(layout.cards, [*layout.scopes, *layout.singles().scopes])
    plan = exact.plan(whole, _PASS_SECONDS, memory_limit)
    if plan is not None:
        done = exact.run(plan, np.pad(log(allowed), (0, whole.size - layout.size)))
        if done.log_partition == -np.inf:
            return possible
        return done.marginals()[: layout.size] > 0
    zeros = Zeros(layout, allowed)
    rng = np.random.default_rng(0)
    for _ in range(_LEGAL_STATES):
        status, states = zeros.solve(rng)
        if status != FOUND:
            break
        possible[layout.locate(states[:, None])] = True
    return possible
