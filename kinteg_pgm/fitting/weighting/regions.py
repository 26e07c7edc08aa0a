"""Newton's method for the rows that zones share, in many regions side by side.

Each trial solves every zone's own rows anew, so a hard zone takes its many steps alone.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.errors import check_cells
from ...core.runtime import on_threads
from .newton import MOST_STEPS, MOST_TRIALS, Loss, next_lengths, respond_all
from .oracle import padded_rows, work_for
from .problem import Problem
from .zones import Links, Scratch, State, solve_zones

Array = np.ndarray

_KINDS_IN_CALL = 500_000  # summed over zones: about a tenth of a second
# A bold attempt solves a zone only as well as its shared rows are met. Where all goes
# smoothly, the zone then takes no step of its own. Where not, the attempt soon ends.
_LOOSEST = 0.1
_INNER = 0.3
_BOLD_STEPS = 20
_BOLD_TRIALS = 8
_LEAST_ROOM = 0.01  # of the way to its pole, that a predicted multiplier leaves


class _Point(NamedTuple):
    """The shared rows' gradient and own curvature, and each region's error in them."""

    gradient: Array
    added: Array
    errors: Array


class Regions:
    """Solves one stage after another, for a problem whose rows are all counts."""

    def __init__(
        self, problem: Problem, centres: Array, is_bold: bool, n_jobs: int
    ) -> None:
        self._problem = problem
        self._is_bold = is_bold
        self._n_jobs = n_jobs
        self.of_zones = problem.regions
        self.of_rows = self.of_zones[problem.first_zones]
        self.count = int(self.of_zones.max()) + 1
        is_shared = np.diff(problem.reach.indptr) > 1
        self._shared = np.flatnonzero(is_shared)
        self._is_joint = self.largest(is_shared) > 0
        self._links = links = Links.of(problem.sums, is_shared, problem.width)
        shared = np.diff(links.zones) - links.own
        # [zone, place in the zone], padded with a row that is none.
        self._own_rows = self._padded(links.zones[:-1], links.own)
        self._shared_rows = self._padded(links.zones[:-1] + links.own, shared)
        zones, most_own = self._own_rows.shape
        most_shared = self._shared_rows.shape[1]
        check_cells(
            zones * most_shared * (most_shared + most_own),
            "The curvature of the controls that zones share",
            "Merge their states, or fit each of the larger areas by itself.",
        )
        self.state = State(
            pools=problem.pools,
            scales=problem.scales,
            centres=centres.copy(),
            tolerances=np.zeros(zones),
            noises=np.zeros(zones),
            increments=np.zeros(len(is_shared)),
            multipliers=centres.copy(),
            totals=np.zeros(problem.shape),
            errors=np.zeros(zones),
            pending=np.zeros(len(is_shared)),
            sums=np.zeros(len(links.rows)),
            bends=np.zeros((zones, most_shared, most_shared)),
            responses=np.zeros((zones, most_shared, most_own)),
        )

    @np.errstate(all="ignore")  # a trial that overflows is simply cut short
    def solve(
        self, loss: Loss, active: Array, tolerance: float, noises: Array
    ) -> Array:
        """Find the increments of the active regions, and return which failed."""
        self.state.noises[:] = noises[self.of_zones]
        loosest = _LOOSEST if self._is_bold else tolerance
        inner = np.where(self._is_joint, loosest, tolerance)
        failed = self._solve_zones(loss, active, inner) == np.inf
        active = active & self._is_joint & ~failed
        if not active.any():
            return failed
        point = self._respond(loss)
        for steps in range(_BOLD_STEPS if self._is_bold else MOST_STEPS):
            inner = (_INNER * point.errors).clip(tolerance, loosest)
            goals = tolerance + noises
            point, is_done, is_stuck = self._advance(
                loss, point, active, inner, goals, steps
            )
            failed |= is_stuck
            active &= ~is_done & ~is_stuck
            if not active.any():
                break
        return failed | active

    def _advance(
        self,
        loss: Loss,
        point: _Point,
        active: Array,
        inner: Array,
        goals: Array,
        steps: int,
    ) -> tuple[_Point, Array, Array]:
        """One step with its line search, and which regions are done or stuck."""
        step = self._step(point, active)
        fall = -self._slopes(step, point)
        if self._is_bold:
            self._move(loss, self.state.increments, self.state.pending, active)
        origin = self.state.increments.copy()
        has_slope = point.errors > goals  # or else only the zones' own rows are left
        lengths = np.ones(self.count)
        brackets = np.tile([0, np.inf], (self.count, 1))
        searching = active.copy()
        for _ in range(_BOLD_TRIALS if self._is_bold else MOST_TRIALS):
            self._move(loss, origin, step * lengths[self.of_rows], searching)
            own_errors = self._solve_zones(loss, searching, inner)
            point = self._respond(loss)
            is_done = np.maximum(point.errors, own_errors) <= goals
            is_broken = own_errors == np.inf
            slopes = np.where(is_broken, np.inf, self._slopes(step, point) / fall)
            tried = lengths.copy()
            next_lengths(tried, slopes, brackets, steps, lengths)
            searching &= (lengths != tried) & (is_broken | (has_slope & ~is_done))
            if not searching.any():
                break
        return point, is_done, searching

    def largest(self, by_row: Array) -> Array:
        """For each region, from 0."""
        found = np.zeros(self.count)
        np.maximum.at(found, self.of_rows, by_row)
        return found

    def _padded(self, firsts: Array, counts: Array) -> Array:
        places = np.arange(counts.max())
        links = np.where(places < counts[:, None], firsts[:, None] + places, -1)
        return np.append(self._links.rows, len(self.of_rows))[links]

    def _solve_zones(self, loss: Loss, active: Array, tolerances: Array) -> Array:
        """Returns the largest error of a zone in each region."""
        self.state.tolerances[:] = tolerances[self.of_zones]
        kinds = self._problem.kinds
        width = self._problem.width
        most = self._own_rows.shape[1] + self._shared_rows.shape[1]

        def solve(zones: Array) -> None:
            scratch = Scratch(
                work_for(kinds, width),
                padded_rows(width, width),
                padded_rows(1, width)[0],
                np.empty((most, most)),
                *np.empty((5, most + 2)),
            )
            solve_zones(kinds, self._links, loss, self.state, zones, scratch)

        zones = np.flatnonzero(active[self.of_zones])
        sizes = np.diff(kinds.starts[kinds.left.pools])[self.state.pools[zones]]
        calls = min(len(zones), 1 + int(sizes.sum()) // _KINDS_IN_CALL)
        on_threads(solve, np.array_split(zones, calls), self._n_jobs)
        has_overflowed = ~np.isfinite(self.state.bends[zones].sum(axis=(1, 2)))
        self.state.errors[zones[has_overflowed]] = np.inf
        errors = np.zeros(self.count)
        np.maximum.at(errors, self.of_zones, self.state.errors)
        return errors

    def _respond(self, loss: Loss) -> _Point:
        rows = self._shared
        increments = self.state.increments
        totals = np.bincount(self._links.rows, self.state.sums)
        found = np.empty((3, len(rows)))
        respond_all(loss, rows, increments, totals, found)
        errors = np.zeros(len(totals))
        gradient, added, errors[rows] = found
        return _Point(gradient, added, self.largest(errors))

    def _step(self, point: _Point, active: Array) -> Array:
        """Newton's step for the shared rows, and what it predicts for the others."""
        from scipy.sparse.linalg import splu  # slow to import

        is_active = active[self.of_rows[self._shared]]
        rows = self._shared[is_active]
        zones = np.flatnonzero(active[self.of_zones])
        shared_rows = self._shared_rows[zones]
        # Neighbours mostly share the same rows, and are added up first.
        firsts = np.flatnonzero(np.diff(shared_rows, axis=0, prepend=-1).any(axis=1))
        bends = np.add.reduceat(self.state.bends[zones], firsts)
        # Padding gets the first place, to which it adds only zeros.
        places = rows.searchsorted(shared_rows[firsts]) % len(rows)
        at = np.broadcast_to(places[:, :, None], bends.shape)
        diagonal = np.arange(len(rows))
        indices = (np.append(at, diagonal), np.append(at.swapaxes(1, 2), diagonal))
        hessian = sparse.csc_array((np.append(bends, point.added[is_active]), indices))
        factor = splu(hessian, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        step = np.zeros(len(self.of_rows) + 1)
        step[rows] = factor.solve(-point.gradient[is_active])
        own = np.einsum("zs,zso->zo", step[shared_rows], self.state.responses[zones])
        step[self._own_rows[zones]] = own
        return step[:-1]

    def _slopes(self, step: Array, point: _Point) -> Array:
        regions = self.of_rows[self._shared]
        return np.bincount(regions, step[self._shared] * point.gradient, self.count)

    def _move(self, loss: Loss, origin: Array, step: Array, regions: Array) -> None:
        """The zones' own rows must start short of their poles."""
        poles = np.where(loss.is_gaussian, -np.inf, -loss.firmness)
        poles[self._shared] = -np.inf
        least = (1 - _LEAST_ROOM) * poles + _LEAST_ROOM * origin
        moved = np.maximum(origin + step, least)
        np.copyto(self.state.increments, moved, where=regions[self.of_rows])
