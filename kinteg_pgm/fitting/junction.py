"""A junction tree, from an elimination order."""

from typing import NamedTuple

from ..core.layout import Layout, Scope
from ..inference.exact import Plan
from ..inference.exact.order import Order, small_order


class JunctionTree(NamedTuple):
    """Maximal cliques. A root has the parent -1 and an empty separator."""

    cliques: list[Scope]
    parents: list[int]
    separators: list[Scope]
    homes: list[int]
    """For each table, a clique that holds it."""
    order: Order

    def plan(self, layout: Layout) -> Plan:
        """A plan along this tree, for tables that lie within its cliques."""
        return Plan(layout, layout.without_constants(), self.order)


def junction_tree(layout: Layout, most_cells: float) -> JunctionTree | None:
    """A tree whose cliques together have at most `most_cells`, if one is found."""
    scopes = layout.without_constants()
    order = small_order(layout.cards, scopes, most_cells, most_cells)
    if not order:
        return None
    cliques: list[Scope] = []
    separators: list[frozenset[int]] = []
    home: dict[int, int] = {}  # of each variable, where it is summed out
    sender: dict[frozenset[int], int] = {}
    for v, others in order:
        clique = others | {v}
        if clique in sender:  # it lies within the clique that sent that message
            home[v] = sender.pop(clique)
            separators[home[v]] = others
        else:
            home[v] = len(cliques)
            cliques.append(tuple(sorted(clique)))
            separators.append(others)
        sender[others] = home[v]
    rank = {v: i for i, (v, _) in enumerate(order)}

    def holder(scope: Scope | frozenset[int]) -> int:
        return home[min(scope, key=rank.__getitem__)]

    # Cliques with one separator form a path, so that no clique has very many children.
    parents = []
    sibling: dict[frozenset[int], int] = {}
    for c, separator in enumerate(separators):
        parents.append(sibling.get(separator, holder(separator)) if separator else -1)
        sibling[separator] = c
    return JunctionTree(
        cliques,
        parents,
        [tuple(sorted(separator)) for separator in separators],
        [holder(scope) if scope else 0 for scope in scopes],
        order,
    )
