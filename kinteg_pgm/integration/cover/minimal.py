"""From quick methods to thorough ones, until a cover meets a lower bound."""

from collections.abc import Sequence

from ...core.layout import Scope
from ...knowledge.base import KnowledgeBase, check_knowledge_base
from .result import Cover
from .search import first_fit, greedy, improve
from .structure import counting_bound, parts, peel


def minimal_cover(kb: KnowledgeBase) -> Cover:
    """Partition the tables into the fewest families in which no two tables share a variable.

    The problem is NP-hard, so the effort is limited, by counts and never by the clock. The cover is always valid,
    its `lower_bound` is always true, and `optimal` says whether they meet. Neither the families nor their order
    depend on the order of the tables.

    References
    ----------
    Janzura and Bocek, "A method for knowledge integration", section 4.3.

    Examples
    --------
    >>> import pandas as pd
    >>> records = pd.DataFrame({name: [0, 1] for name in "ABCDEF"})
    >>> cover = minimal_cover(KnowledgeBase.from_data(records, scopes=2))
    >>> len(cover.families), cover.optimal
    (5, True)
    """
    check_knowledge_base(kb)
    homes, bound = _cover(kb.layout.scopes)
    families: dict[int, list[int]] = {}
    for home, index in zip(homes, kb.order.tolist()):
        families.setdefault(home, []).append(index)
    return Cover(list(families.values()), bound)


def _cover(scopes: Sequence[Scope]) -> tuple[list[int], int]:
    """Each table's family, and a lower bound."""
    homes, bound = greedy(scopes), counting_bound(scopes)
    if max(homes) < bound:
        return homes, bound
    easy = peel(scopes, bound)
    hard = [
        (part, [scopes[j] for j in part])
        for part in parts(scopes, set(range(len(scopes))).difference(easy))
    ]
    bound = target = max([bound, *(counting_bound(own) for _, own in hard)])
    placed: dict[int, int] = {}
    for part, own in hard:
        homes, bound = _cover_part(own, target, bound)
        target = max(
            target, max(homes) + 1
        )  # parts share families, so none need do better than the worst
        placed.update(zip(part, homes))
    return first_fit(scopes, placed, easy), bound


def _cover_part(
    scopes: Sequence[Scope], target: int, bound: int
) -> tuple[list[int], int]:
    homes = greedy(scopes)
    if max(homes) >= target:
        homes = improve(scopes, homes, target)
    if max(homes) >= target:
        from .cliques import (
            solve,  # networkx and PuLP are slow to import, and seldom needed
        )

        return solve(scopes, homes, bound)
    return homes, bound
