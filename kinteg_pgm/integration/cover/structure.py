"""What the overlaps alone tell: a lower bound, the tables that are easy, and the separate parts."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ...core.layout import Scope


def degrees(scopes: Iterable[Scope]) -> Counter[int]:
    """How many tables have each variable."""
    return Counter(chain.from_iterable(scopes))


def counting_bound(scopes: Sequence[Scope]) -> int:
    """A family holds at most `s // r` tables that have `r` of some `s` variables. Try the `s` busiest, for each `s`."""
    rank = {v: s for s, (v, _) in enumerate(degrees(scopes).most_common(), 1)}
    joining = Counter(
        pair
        for scope in scopes
        for pair in enumerate(sorted([rank[v] for v in scope]), 1)
    )
    tables: Counter[int] = Counter()
    bound = 1
    for (r, s), count in sorted(joining.items()):
        tables[r] += count
        bound = max(bound, -(-tables[r] // (s // r)))
    return bound


def peel(scopes: Sequence[Scope], count: int) -> list[int]:
    """Tables that always find room in `count` families, if they are placed after all others and in this order."""
    tables_of = _tables_of(scopes, range(len(scopes)))
    peeled: list[int] = []
    candidates = set(range(len(scopes)))
    while easy := sorted(
        j for j in candidates if sum([len(tables_of[v]) - 1 for v in scopes[j]]) < count
    ):
        peeled += easy
        for j in easy:
            for v in scopes[j]:
                tables_of[v].remove(j)
        touched = {v for j in easy for v in scopes[j]}
        candidates = {j for v in touched for j in tables_of[v]}
    return peeled[::-1]


def parts(scopes: Sequence[Scope], tables: set[int]) -> Iterator[list[int]]:
    """The given tables, in groups that share no variable."""
    tables_of, unseen = _tables_of(scopes, tables), set(tables)
    for first in sorted(tables):
        if first in unseen:
            unseen.remove(first)
            part = [first]
            for j in part:
                for v in scopes[j]:
                    reached = tables_of.pop(v, set()) & unseen
                    unseen -= reached
                    part.extend(reached)
            yield sorted(part)


def _tables_of(scopes: Sequence[Scope], tables: Iterable[int]) -> dict[int, set[int]]:
    tables_of = defaultdict(set)
    for j in tables:
        for v in scopes[j]:
            tables_of[v].add(j)
    return tables_of
