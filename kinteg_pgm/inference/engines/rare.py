"""Rare cells of a sampled answer, which counts get wrong in proportion or miss."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from ...core.lanes import LANES
from ...core.layout import Layout, Scope
from ...core.potential import Evidence, Potential
from ..mcmc import Aim, Mixture, Record, Settings, Shares, Umbrella
from ..mcmc.run import STANDARD_ERROR

Array = np.ndarray

_RELATIVE_ERROR = 0.1  # so that a probability's first digit is right
_MOST_HELD = 128  # joint states that are held in turn, each for a round at least
_HELD_SECONDS = 2.0  # for the further rounds of them all


def mend_rare_cells(
    record: Record,
    scopes: Sequence[Scope],
    potential: Potential,
    mixture: Mixture | None,
    evidence: Evidence,
    rng: np.random.Generator,
    settings: Settings,
) -> None:
    """Put better estimates into the record, for single variables or for one table."""
    is_one_way = all(len(scope) == 1 for scope in scopes)
    is_ordinary = all(v < len(potential.cards) for scope in scopes for v in scope)
    if not scopes or not is_ordinary or not (is_one_way or len(scopes) == 1):
        return
    summary = record.summary
    tables = Layout(summary.layout.cards, scopes)
    cells = summary.layout.cells_of(tables)
    counted = Shares(summary.mean[cells], summary.standard_error[cells])
    is_doubtful = counted.doubts(STANDARD_ERROR) > _RELATIVE_ERROR
    held = math.prod(tables.shape(0)[:-1])
    if not is_doubtful.any() or held > _MOST_HELD:
        return

    umbrella = Umbrella(potential, mixture, settings)
    starts = np.resize(record.draws[-1].T, (LANES, len(potential.cards))).T
    firsts = Layout(potential.cards, [scope[:1] for scope in scopes])
    aim = Aim(relative=_RELATIVE_ERROR, variables=[v for (v,) in firsts.scopes])
    found = umbrella.marginals([evidence], aim, rng, starts)
    boosted = Shares(*np.array(found)[:, 0, potential.layout.cells_of(firsts)])
    for length in range(1, len(scopes[0])):
        boosted = _extended(boosted, umbrella, scopes[0][: length + 1], evidence, rng)
    mended = counted.mended(boosted, tables, STANDARD_ERROR)
    summary.mean[cells], summary.standard_error[cells] = mended


def _extended(
    known: Shares,
    umbrella: Umbrella,
    scope: Scope,
    evidence: Evidence,
    rng: np.random.Generator,
) -> Shares:
    """From the table without its last variable, by holding each of its cells fixed."""
    *held, last = scope
    singles = umbrella.singles
    states = product(*[range(singles.cards[v]) for v in held])
    rows = [{**evidence, **dict(zip(held, own))} for own in states]
    seconds = _HELD_SECONDS / len(rows)
    aim = Aim(relative=_RELATIVE_ERROR, variables=[last], seconds=seconds)
    found = np.array(umbrella.marginals(rows, aim, rng))
    means, errors = found[:, :, singles.spans[last]]
    before, its_errors = np.array(known)[:, :, None]
    errors = np.hypot(before * errors, its_errors * means)
    return Shares((before * means).ravel(), errors.ravel())
