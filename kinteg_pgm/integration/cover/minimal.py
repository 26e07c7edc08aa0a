"""From quick methods to thorough ones, until a cover meets a lower bound."""

from collections.abc import Sequence

from ...core.layout import Layout, Scope
from ...knowledge.base import KnowledgeBase, check_knowledge_base
from .result import Cover
from .search import family_count, first_fit, greedy, improve
from .structure import components, counting_bound, easy_tables


def minimal_cover(kb: KnowledgeBase) -> Cover:
    """Partition the tables into the fewest families in which none share a variable.

    The problem is NP-hard, so the effort is limited, by counts and never by the clock.
    Neither the families nor their order depend on the order of the tables.

    Parameters
    ----------
    kb
        The knowledge base whose tables to partition. Any statement counts as a table
        over its variables, and a derived variable as its source.

    Returns
    -------
    Cover
        It is always valid, its `lower_bound` is always true, and `optimal` says
        whether the two meet.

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
    colouring, bound = _colour(kb.layout)
    families: dict[int, list[int]] = {}
    for family, index in zip(colouring, kb.order.tolist()):
        families.setdefault(family, []).append(index)
    return Cover(list(families.values()), bound)


def _colour(layout: Layout) -> tuple[list[int], int]:
    """Each table's family, and a lower bound on the number of families."""
    scopes = layout.scopes
    colouring = greedy(scopes)
    bound = counting_bound(scopes)
    if family_count(colouring) <= bound:
        return colouring, bound

    easy = easy_tables(layout, bound)
    hard = set(range(len(scopes))).difference(easy)
    parts = list(components(layout, hard))
    scopes_of_parts = [[scopes[j] for j in part] for part in parts]
    bound = max([bound, *map(counting_bound, scopes_of_parts)])

    target = bound
    placed: dict[int, int] = {}
    for part, part_scopes in zip(parts, scopes_of_parts):
        colouring, bound = _colour_component(part_scopes, target, bound)
        placed.update(zip(part, colouring))
        # The components share the families, so none need do better than the worst.
        target = max(target, family_count(colouring))
    return first_fit(scopes, placed, easy), bound


def _colour_component(
    scopes: Sequence[Scope], target: int, bound: int
) -> tuple[list[int], int]:
    """Stop at the first method that needs no more than `target` families."""
    colouring = greedy(scopes)
    if family_count(colouring) > target:
        colouring = improve(scopes, colouring, target)
    if family_count(colouring) > target:
        from .cliques import solve  # networkx and PuLP are slow to import

        return solve(scopes, colouring, bound)
    return colouring, bound
