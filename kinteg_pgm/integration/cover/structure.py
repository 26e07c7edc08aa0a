"""What the overlaps alone tell: a lower bound, the easy tables, and the components."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ...core.layout import Layout, Scope


def degrees(scopes: Iterable[Scope]) -> Counter[int]:
    """How many tables have each variable."""
    return Counter(chain.from_iterable(scopes))


def counting_bound(scopes: Sequence[Scope]) -> int:
    """A lower bound on the number of families.

    A family holds at most `s // r` tables that each have `r` of some `s` variables.
    This tries the `s` variables with the most tables, for every `s` and `r`.
    """
    busiest = degrees(scopes).most_common()
    rank = {v: s for s, (v, _) in enumerate(busiest, 1)}
    # At (r, s): the tables whose r-th busiest variable is the s-th busiest of all.
    newcomers = Counter(
        r_and_s
        for scope in scopes
        for r_and_s in enumerate(sorted([rank[v] for v in scope]), 1)
    )
    tables_with: Counter[int] = Counter()  # by r, for the present s
    bound = 1
    for (r, s), count in sorted(newcomers.items()):
        tables_with[r] += count
        per_family = s // r
        bound = max(bound, (tables_with[r] + per_family - 1) // per_family)
    return bound


def easy_tables(layout: Layout, families: int) -> list[int]:
    """Tables that find room in that many families, if placed last and in this order.

    A table with fewer overlaps than there are families always fits. Setting it aside
    may make its neighbours easy too.
    """
    remaining = [set(tables) for tables in layout.tables_of]

    def overlaps(j: int) -> int:
        return sum([len(remaining[v]) - 1 for v in layout.scopes[j]])

    removed: list[int] = []
    candidates = set(range(len(layout)))
    while candidates:
        easy = sorted(j for j in candidates if overlaps(j) < families)
        removed += easy
        touched = set()
        for j in easy:
            for v in layout.scopes[j]:
                remaining[v].remove(j)
                touched.add(v)
        candidates = {j for v in touched for j in remaining[v]}
    return removed[::-1]


def components(layout: Layout, tables: set[int]) -> Iterator[list[int]]:
    """The given tables, in groups that share no variable."""
    unseen = set(tables)
    seen_variables = set()
    for first in sorted(tables):
        if first not in unseen:
            continue
        unseen.remove(first)
        component = [first]
        for j in component:  # it grows meanwhile, as the queue of a search
            for v in layout.scopes[j]:
                if v not in seen_variables:
                    seen_variables.add(v)
                    reached = unseen.intersection(layout.tables_of[v])
                    unseen -= reached
                    component.extend(reached)
        yield sorted(component)
