"""A list in which each whole stands next to its parts, read as an outline.

Single matches prove little in a long list of one variable. A shift-reduce parser weighs
them together: it takes the states in turn, and each either adds up the last few that
have no whole yet, or joins them. A beam keeps the likeliest outlines so far.
"""

import math
from typing import NamedTuple

import numpy as np

from .chance import tolerance

_BEAM = 16  # outlines; a false match is found out at the next whole
_WHOLES = 0.1  # of the states, as expected before any is seen
_LENGTHS = 8  # numbers of parts, among which those of one list vary
_DEVIATIONS = 3  # of the noise, that fit within the tolerance
_MOST_STATES = 5000  # which take about a second
_MOST_SLICES = 12  # with more, each match is proof enough


class Branch(NamedTuple):
    whole: int
    parts: list[int]


class _Outline(NamedTuple):
    """A stack of the states without a whole, which shares its past with others."""

    score: float
    """The log of its odds against a list without sums."""
    state: int
    """The one on top."""
    parts: list[int]
    below: _Outline | None
    before: _Outline | None
    """As it was one state earlier."""


def is_suited(lines: np.ndarray) -> bool:
    """Of values as [state, slice]. Unknown cells would leave the sizes short."""
    states, slices = lines.shape
    is_small = states <= _MOST_STATES and slices <= _MOST_SLICES
    return is_small and not np.isnan(lines).any()


def outline(sizes: np.ndarray, slices: int, unit: float) -> tuple[float, list[Branch]]:
    """The log odds of the likeliest, and its wholes, inner ones first."""
    states = list(range(len(sizes)))
    noises = [0, tolerance(0, slices, unit) / _DEVIATIONS]
    best = max(
        (
            _parsed(order, sizes.tolist(), unit, noise)
            for order in (states, states[::-1])
            for noise in noises
        ),
        key=lambda each: each.score,
    )
    branches = []
    step: _Outline | None = best
    while step:
        if step.parts:
            branches.append(Branch(step.state, sorted(step.parts)))
        step = step.before
    return best.score, branches[::-1]


def _parsed(
    order: list[int], sizes: list[float], unit: float, noise: float
) -> _Outline:
    beam = [_Outline(0, order[0], [], None, None)]
    for state in order[1:]:
        steps = []
        for last in beam:
            steps.append(
                _Outline(last.score + math.log1p(-_WHOLES), state, [], last, last)
            )
            steps += _reductions(last, state, sizes, unit, noise)
        beam = sorted(steps, key=lambda each: -each.score)[:_BEAM]
    return beam[0]


def _reductions(
    last: _Outline, whole: int, sizes: list[float], unit: float, noise: float
) -> list[_Outline]:
    """The ways in which a state adds up the top of the stack."""
    found = []
    parts = []
    lacking = sizes[whole]
    rest: _Outline | None = last
    while rest and lacking > 0:
        parts.append(rest.state)
        lacking -= sizes[rest.state]
        rest = rest.below
        # With this deviation, an exact match has the probability 1.
        deviation = max(noise * math.sqrt(len(parts) + 1), unit / math.sqrt(math.tau))
        if abs(lacking) < (2 * _DEVIATIONS * deviation if noise else unit / 2):
            density = math.exp(-((lacking / deviation) ** 2) / 2) / deviation
            prior = _WHOLES / _LENGTHS / math.sqrt(math.tau)
            gain = math.log(prior * density * sizes[whole])
            found.append(_Outline(last.score + gain, whole, parts[:], rest, last))
    return found
