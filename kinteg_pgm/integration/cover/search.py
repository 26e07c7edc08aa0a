"""Good covers without proof: a greedy colouring, and a tabu search that improves it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain

import numpy as np

from ...core.errors import MAX_CELLS
from ...core.layout import Scope
from ...core.runtime import kernel
from .structure import degrees

Array = np.ndarray

# The attempt to drop one family ends after either.
_MOVES_PER_TABLE = 2_000  # so that a small problem soon goes on to the exact method
_MOST_FAMILIES_EXAMINED = 100_000_000  # so that Ctrl-C is heard within seconds

_NONE = -1  # no table, or no family

# The generator of `drand48`, so that every machine finds the same cover.
_MULTIPLIER = 0x5DEECE66D
_INCREMENT = 11
_STATE_MASK = 2**48 - 1
_WEAK_BITS = 16  # the lowest, whose periods are short


def family_count(colouring: Iterable[int]) -> int:
    return max(colouring) + 1


def greedy(scopes: Sequence[Scope]) -> list[int]:
    """Place the tables with the most overlaps first.

    Ties go by scope, which keeps the pattern of a lattice.
    """
    degree = degrees(scopes)

    def priority(j: int) -> tuple[int, Scope]:
        return -sum([degree[v] for v in scopes[j]]), scopes[j]

    return first_fit(scopes, {}, sorted(range(len(scopes)), key=priority))


def first_fit(
    scopes: Sequence[Scope], placed: dict[int, int], others: Iterable[int]
) -> list[int]:
    """Keep the families of the `placed` tables. Give each other the first with room."""
    colouring = [0] * len(scopes)
    families_of: dict[int, int] = defaultdict(int)  # a set of bits for each variable
    for j in chain(placed, others):
        if j in placed:
            family = placed[j]
        else:
            taken = 0
            for v in scopes[j]:
                taken |= families_of[v]
            lowest_free_bit = ~taken & (taken + 1)
            family = lowest_free_bit.bit_length() - 1
        colouring[j] = family
        for v in scopes[j]:
            families_of[v] |= 1 << family
    return colouring


def improve(scopes: Sequence[Scope], colouring: list[int], target: int) -> list[int]:
    """Drop one family after another, until `target` remain or an attempt fails."""
    starts = np.array([0, *accumulate(map(len, scopes))])
    # Number the variables afresh, since these scopes may have only a few of them.
    all_members = list(chain.from_iterable(scopes))
    variables, members = np.unique(all_members, return_inverse=True)
    best = np.array(colouring)
    while True:
        families = int(best.max())  # one fewer than now
        if families < target or len(variables) * families > MAX_CELLS:
            break
        trial = best.copy()
        owners = np.full((len(variables), families), _NONE, np.int32)
        waiting = np.empty_like(best)
        moves = min(_MOVES_PER_TABLE * len(scopes), _MOST_FAMILIES_EXAMINED // families)
        if not _tabu_search(starts, members, trial, owners, waiting, moves):
            break
        _, best = np.unique(trial, return_inverse=True)  # a family may have emptied
    return best.tolist()


@kernel
def _tabu_search(
    starts: Array,
    members: Array,
    colouring: Array,
    owners: Array,
    waiting: Array,
    moves: int,
) -> bool:
    """Move the last family's tables into the others. Returns whether all found room.

    A waiting table enters the family where it evicts least, but not the one that it
    just left. Among pairs, the evictions follow a Kempe chain. `owners[v, f]` is the
    table of family `f` that has variable `v`.
    """
    families = owners.shape[1]
    queued = 0
    for j in range(len(colouring)):
        if colouring[j] < families:
            _set_owner(starts, members, owners, j, colouring[j], j)
        else:
            waiting[queued] = j
            queued += 1

    state = 0
    next_random_move = len(colouring)
    for move in range(moves):
        state, place = _random_below(state, queued)
        state, family = _random_below(state, families)
        j = waiting[place]
        if move == next_random_move:  # to leave a cycle or a dead end
            next_random_move += len(colouring)
        else:
            family = _cheapest_family(starts, members, owners, j, colouring[j], family)
        if family == _NONE:
            continue

        queued -= 1
        waiting[place] = waiting[queued]
        for at in range(starts[j], starts[j + 1]):
            # As int64, so that `_set_owner` is compiled only once.
            evicted = np.int64(owners[members[at], family])
            if evicted != _NONE:
                _set_owner(starts, members, owners, evicted, family, np.int64(_NONE))
                waiting[queued] = evicted
                queued += 1
        _set_owner(starts, members, owners, j, family, j)
        colouring[j] = family
        if queued == 0:
            return True
    return False


@kernel
def _cheapest_family(
    starts: Array, members: Array, owners: Array, j: int, tabu: int, family: int
) -> int:
    """The first family after `family` with room for table `j`.

    Failing that, the one where a single, narrowest table is in the way, if any.
    """
    families = owners.shape[1]
    choice = _NONE
    narrowest = len(members)
    for _ in range(families):
        family = family + 1 if family + 1 < families else 0
        blocker = _NONE
        several = False
        for at in range(starts[j], starts[j + 1]):
            owner = owners[members[at], family]
            # Without branches, which the processor could not predict.
            several |= (owner >= 0) & (blocker >= 0) & (owner != blocker)
            blocker = owner if owner >= 0 else blocker
        if blocker < 0:
            return family
        width = starts[blocker + 1] - starts[blocker]
        if not several and family != tabu and width < narrowest:
            choice = family
            narrowest = width
    return choice


@kernel
def _set_owner(
    starts: Array, members: Array, owners: Array, j: int, family: int, owner: int
) -> None:
    """Give the variables of table `j`, within a family, to `owner`."""
    for at in range(starts[j], starts[j + 1]):
        owners[members[at], family] = owner


@kernel
def _random_below(state: int, limit: int) -> tuple[int, int]:
    """The generator's next state, and a number from 0 to below `limit`."""
    state = (state * _MULTIPLIER + _INCREMENT) & _STATE_MASK
    return state, (state >> _WEAK_BITS) % limit
