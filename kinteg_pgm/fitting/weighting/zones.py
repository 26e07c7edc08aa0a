"""Newton's method for each zone's own rows, while the shared multipliers stay put."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.runtime import bare_kernel, routine, subroutine
from .kinds import Kinds
from .newton import MOST_STEPS, MOST_TRIALS, Loss, next_length, respond
from .oracle import Work, add_multiple, curvature, weigh

Array = np.ndarray

_RUNAWAY = 1e7  # radii, past which a multiplier shows that hard rows cannot hold


class Links(NamedTuple):
    """A link is a row's part in one zone. A zone's own rows come before the shared."""

    zones: Array
    """Where each zone's links start."""
    own: Array
    """How many of them are of rows that no other zone has."""
    rows: Array
    starts: Array
    columns: Array
    values: Array

    @classmethod
    def of(cls, sums: sparse.csr_array, is_shared: Array, width: int) -> Links:
        """From [row, place]."""
        rows = np.arange(sums.shape[0]).repeat(np.diff(sums.indptr))
        zones, columns = np.divmod(sums.indices.astype(np.intp), width)
        order = np.argsort(2 * zones + is_shared[rows], kind="stable")
        rows = rows[order]
        zones = zones[order]
        starts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(zones, prepend=-1))
        rows = rows[starts]
        zones = zones[starts]
        count = sums.shape[1] // width
        return cls(
            zones=zones.searchsorted(np.arange(count + 1)),
            own=np.bincount(zones[~is_shared[rows]], minlength=count),
            rows=rows,
            starts=np.append(starts, len(order)),
            columns=columns[order],
            values=sums.data[order],
        )


class State(NamedTuple):
    """All zones of a stage. Threads write to it, each for its own zones."""

    pools: Array
    scales: Array
    centres: Array
    """[zone, column]: the multipliers that the stage starts from."""
    tolerances: Array
    noises: Array
    """What round-off may add to the tolerance. It counts only after a step."""
    increments: Array
    """For each row, the multiplier that the stage adds."""

    # Results:
    multipliers: Array
    totals: Array
    errors: Array
    """The largest share of a row in the zone's gradient; infinite if it failed."""
    pending: Array
    """For each own row of a zone with shared ones, the step that it would take next."""
    sums: Array
    """For each link."""
    bends: Array
    """[zone, shared, shared]: the curvature that is left once its own rows adjust."""
    responses: Array
    """[zone, shared, own]: how they adjust to a shared multiplier."""


class Scratch(NamedTuple):
    """One thread's arrays: two by columns, and the rest by a zone's links."""

    work: Work
    hessian: Array
    row: Array
    factor: Array
    gradient: Array
    added: Array
    step: Array
    origin: Array
    bracket: Array


@bare_kernel
def solve_zones(
    kinds: Kinds, links: Links, loss: Loss, state: State, zones: Array, scratch: Scratch
) -> None:
    for zone in zones:
        state.errors[zone] = _solve(kinds, links, loss, state, zone, scratch)
        if links.zones[zone] + links.own[zone] < links.zones[zone + 1]:
            _factorise(kinds, links, loss, state, zone, scratch)
            _eliminate(links, state, zone, scratch)


@routine
def _solve(
    kinds: Kinds, links: Links, loss: Loss, state: State, zone: int, scratch: Scratch
) -> float:
    rows = links.rows[links.zones[zone] :][: links.own[zone]]
    step = scratch.step[: len(rows)]
    tolerance = state.tolerances[zone]
    error = _evaluate(kinds, links, loss, state, zone, scratch)
    if error <= tolerance:
        return error
    for steps in range(MOST_STEPS):
        _factorise(kinds, links, loss, state, zone, scratch)
        for i, row in enumerate(rows):
            scratch.origin[i] = state.increments[row]
            step[i] = -scratch.gradient[i]
            if not abs(scratch.origin[i]) < _RUNAWAY * loss.radii[row]:
                return np.inf
        _forward(scratch.factor, step)
        _backward(scratch.factor, step)
        fall = -_dot(step, scratch.gradient)
        scratch.bracket[0] = 0
        scratch.bracket[1] = np.inf
        length = 1.0
        for _ in range(MOST_TRIALS):
            for i, row in enumerate(rows):
                state.increments[row] = scratch.origin[i] + length * step[i]
            error = _evaluate(kinds, links, loss, state, zone, scratch)
            if error <= tolerance + state.noises[zone]:
                return error
            tried = length
            slope = _dot(step, scratch.gradient) / fall
            length = next_length(tried, slope, scratch.bracket, steps)
            if length == tried:
                break
        else:
            return np.inf
    return np.inf


@routine
def _evaluate(
    kinds: Kinds, links: Links, loss: Loss, state: State, zone: int, scratch: Scratch
) -> float:
    """Find the totals and the gradient, and return the zone's error."""
    first = links.zones[zone]
    multipliers = state.multipliers[zone]
    for column in range(len(multipliers)):
        multipliers[column] = state.centres[zone, column]
    for link in range(first, links.zones[zone + 1]):
        increment = state.increments[links.rows[link]]
        for entry in range(links.starts[link], links.starts[link + 1]):
            multipliers[links.columns[entry]] += increment * links.values[entry]
    totals = state.totals[zone]
    weigh(
        kinds, state.pools[zone], state.scales[zone], multipliers, scratch.work, totals
    )
    for link in range(first, links.zones[zone + 1]):
        state.sums[link] = _sum_of(links, link, totals)
    error = 0.0
    for i in range(links.own[zone]):
        row = links.rows[first + i]
        total = state.sums[first + i]
        scratch.gradient[i], _, own = respond(
            loss, row, state.increments[row], total, 0.0
        )
        error = max(error, own)
    return error


@routine
def _factorise(
    kinds: Kinds, links: Links, loss: Loss, state: State, zone: int, scratch: Scratch
) -> None:
    """Cholesky's steps for the own rows, which leave the others' Schur complement."""
    curvature(kinds, state.pools[zone], scratch.work, scratch.hessian)
    first = links.zones[zone]
    own = links.own[zone]
    factor = scratch.factor
    for i in range(links.zones[zone + 1] - first):
        link = first + i
        scratch.row[:] = 0
        for entry in range(links.starts[link], links.starts[link + 1]):
            source = scratch.hessian[links.columns[entry]]
            add_multiple(source, links.values[entry], scratch.row)
        line = factor[i]
        for j in range(i + 1):
            line[j] = _sum_of(links, first + j, scratch.row)
        bend = line[i]
        _forward(factor, line[: min(i, own)])
        for j in range(min(i, own), i + 1):
            line[j] -= _dot(line[: min(i, own)], factor[j])
        if i < own:
            row = links.rows[link]
            added = respond(loss, row, state.increments[row], state.sums[link], bend)[1]
            line[i] = 1 / np.sqrt(max(line[i], 0.0) + added)


@routine
def _eliminate(links: Links, state: State, zone: int, scratch: Scratch) -> None:
    """What the shared rows need to know of a zone whose own rows follow them."""
    own = links.own[zone]
    first = links.zones[zone] + own
    factor = scratch.factor
    pending = scratch.gradient[:own]
    _forward(factor, pending)
    for i in range(links.zones[zone + 1] - first):
        line = factor[own + i]
        # As if the zone had taken one more step, which squares its error.
        state.sums[first + i] -= _dot(pending, line)
        for j in range(i + 1):
            state.bends[zone, i, j] = state.bends[zone, j, i] = line[own + j]
        response = state.responses[zone, i, :own]
        for j in range(own):
            response[j] = -line[j]
        _backward(factor, response)
    _backward(factor, pending)
    for j in range(own):
        state.pending[links.rows[first - own + j]] = -pending[j]


@subroutine
def _forward(factor: Array, vector: Array) -> None:
    """Solve with a lower triangle, whose diagonal is stored as its inverse."""
    for i in range(len(vector)):
        vector[i] = (vector[i] - _dot(vector[:i], factor[i])) * factor[i, i]


@subroutine
def _backward(factor: Array, vector: Array) -> None:
    """The same with its transpose."""
    for i in range(len(vector) - 1, -1, -1):
        vector[i] *= factor[i, i]
        add_multiple(factor[i, :i], -vector[i], vector)


@subroutine
def _dot(short: Array, long: Array) -> float:
    total = 0.0
    for i in range(len(short)):
        total += short[i] * long[i]
    return total


@subroutine
def _sum_of(links: Links, link: int, by_column: Array) -> float:
    total = 0.0
    for entry in range(links.starts[link], links.starts[link + 1]):
        total += links.values[entry] * by_column[links.columns[entry]]
    return total
