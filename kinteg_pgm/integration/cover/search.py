"""Good covers without proof. A cover is held as `homes`: the number of each table's family."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

import numpy as np

from ...core.errors import MAX_CELLS
from ...core.layout import Scope
from ...core.runtime import kernel
from .structure import degrees

Array = np.ndarray

_MOVES_PER_TABLE = 2_000
_MOST_WORK = 100_000_000  # families looked at, in the attempt to drop one


def greedy(scopes: Sequence[Scope]) -> list[int]:
    """Place the tables with the most overlaps first. Ties go by scope, which keeps the pattern of a lattice."""
    degree = degrees(scopes)
    order = sorted(
        range(len(scopes)),
        key=lambda j: (-sum([degree[v] for v in scopes[j]]), scopes[j]),
    )
    return first_fit(scopes, {}, order)


def first_fit(
    scopes: Sequence[Scope], placed: dict[int, int], others: Iterable[int]
) -> list[int]:
    """Put each other table in the first family with room for it."""
    homes = [0] * len(scopes)
    families_of: dict[int, int] = defaultdict(int)  # a set of bits for each variable
    for j in chain(placed, others):
        taken = 0
        for v in scopes[j]:
            taken |= families_of[v]
        homes[j] = placed[j] if j in placed else (taken ^ (taken + 1)).bit_length() - 1
        for v in scopes[j]:
            families_of[v] |= 1 << homes[j]
    return homes


def improve(scopes: Sequence[Scope], homes: list[int], target: int) -> list[int]:
    """Drop the last family and rehouse its tables, until `target` families remain or an attempt fails."""
    starts = np.array([0, *accumulate(map(len, scopes))])
    variables, members = np.unique(
        list(chain.from_iterable(scopes)), return_inverse=True
    )
    best = np.array(homes)
    while (count := int(best.max())) >= target and len(variables) * count <= MAX_CELLS:
        trial, owners = best.copy(), np.full((len(variables), count), -1, np.int32)
        moves = min(_MOVES_PER_TABLE * len(scopes), _MOST_WORK // count)
        if not _rehouse(starts, members, trial, owners, np.empty_like(best), moves):
            break
        best = np.unique(trial, return_inverse=True)[1]
    return best.tolist()


@kernel
def _rehouse(
    starts: Array,
    members: Array,
    homes: Array,
    owners: Array,
    waiting: Array,
    moves: int,
) -> bool:
    """Tabu search: a waiting table enters the family where it evicts least, but not the one that it just left.

    `owners[v, f]` is the table of family `f` with variable `v`. Among pairs, the evictions follow a Kempe chain.
    """
    count, waits, random, next_kick = owners.shape[1], 0, 0, len(homes)
    for j in range(len(homes)):
        if homes[j] < count:
            _mark(starts, members, owners, j, homes[j], j)
        else:
            waiting[waits] = j
            waits += 1
    for move in range(moves):
        random = _next(random)
        place = (random >> 16) % waits
        j = waiting[place]
        random = _next(random)
        family = (random >> 16) % count
        if move == next_kick:  # a move at random, to leave a cycle or a dead end
            next_kick += len(homes)
        else:
            family = _cheapest(starts, members, owners, j, homes[j], family)
        if family < 0:
            continue
        waits -= 1
        waiting[place] = waiting[waits]
        for at in range(starts[j], starts[j + 1]):
            evicted = np.int64(owners[members[at], family])
            if evicted >= 0:
                _mark(starts, members, owners, evicted, family, np.int64(-1))
                waiting[waits] = evicted
                waits += 1
        _mark(starts, members, owners, j, family, j)
        homes[j] = family
        if waits == 0:
            return True
    return False


@kernel
def _cheapest(
    starts: Array, members: Array, owners: Array, j: int, tabu: int, family: int
) -> int:
    """Looking from `family` on, the first with room for table `j`, or with the narrowest sole table to evict, or -1."""
    count, choice, narrowest = owners.shape[1], -1, len(members)
    for _ in range(count):
        family = family + 1 if family + 1 < count else 0
        blocker, crowded = -1, False
        for at in range(starts[j], starts[j + 1]):
            owner = owners[members[at], family]
            crowded |= (owner >= 0) & (blocker >= 0) & (owner != blocker)
            blocker = owner if owner >= 0 else blocker
        if blocker < 0:
            return family
        width = starts[blocker + 1] - starts[blocker]
        if not crowded and family != tabu and width < narrowest:
            choice, narrowest = family, width
    return choice


@kernel
def _mark(
    starts: Array, members: Array, owners: Array, j: int, family: int, owner: int
) -> None:
    for at in range(starts[j], starts[j + 1]):
        owners[members[at], family] = owner


@kernel
def _next(random: int) -> int:
    """The 48-bit generator of `drand48`, so that every machine finds the same cover."""
    return (random * 0x5DEECE66D + 11) & 0xFFFFFFFFFFFF
