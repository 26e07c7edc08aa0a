"""The marginals that stand in for the joint distribution in a linear program."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.layout import Layout, Scope
from ...core.regions import Regions
from ...fitting.junction import junction_tree

Array = np.ndarray

# Of an entry of the matrix, with its indices, their copies and those that HiGHS makes.
BYTES_PER_ENTRY = 200


class Clusters(NamedTuple):
    """Sets of variables, and the pairs of them that must agree on what they share."""

    layout: Layout
    homes: Array
    """For each table, a cluster that holds it."""
    pairs: Array
    """Two rows of clusters."""
    shared: Layout
    """For each pair, the variables on which it agrees."""
    is_tree: bool
    """If so, marginals that agree are those of a joint distribution."""

    @property
    def entries(self) -> int:
        """Roughly, those of the matrix."""
        sizes = self.layout.sizes
        return int(sizes[self.homes].sum() + sizes[self.pairs].sum())


def tree_clusters(tables: Layout, most_entries: float) -> Clusters | None:
    """The cliques of a junction tree, if they are small enough."""
    cards = [card if held else 1 for card, held in zip(tables.cards, tables.tables_of)]
    if not any(tables.scopes):
        return local_clusters(tables.cards, tables.scopes)._replace(is_tree=True)
    tree = junction_tree(Layout(cards, tables.scopes), most_entries)
    if tree is None:
        return None
    parents = np.array(tree.parents)
    children = np.flatnonzero(parents >= 0)
    clusters = Clusters(
        Layout(tables.cards, tree.cliques),
        np.array(tree.homes),
        np.array([children, parents[children]]),
        Layout(tables.cards, [tree.separators[c] for c in children]),
        is_tree=True,
    )
    return clusters if clusters.entries <= most_entries else None


def local_clusters(cards: Sequence[int], scopes: Sequence[Scope]) -> Clusters:
    """Local consistency: a cluster for each table, with the scope given for it."""
    layout = Layout(cards, dict.fromkeys(scopes))
    regions = Regions(layout)
    later = np.flatnonzero(~regions.is_first_link)
    return Clusters(
        layout,
        np.array([layout.place[scope] for scope in scopes]),
        regions.table_of_link[np.array([later, later - 1])],
        Layout(cards, [regions.links.scopes[k] for k in later]),
        is_tree=False,
    )
