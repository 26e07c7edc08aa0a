"""What a statement says about some of its variables, and what two such views share.

A view splits the cells of those variables into *parts*, each of which has a share of
its *group*. A part is as fine as the statement's rows allow: one cell for a full
table, and a band of cells for a table of a derived variable.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ...fitting.measurements import NOWHERE, Measurements
from .conflict import Figures

Array = np.ndarray


@dataclass(frozen=True, eq=False)
class Form:
    """A view without its figures. Many statements may have the same one."""

    cell_parts: Array
    part_groups: Array
    complete: Array
    """For each group, whether its parts are all of it."""
    impossible: Array
    """The cells that the statement rules out."""
    scores: Array | None = None
    """A mean's value in each cell. Each of its parts is a group."""

    @cached_property
    def key(self) -> tuple[bytes, ...]:
        """Equal for equal forms."""
        arrays = [self.cell_parts, self.part_groups, self.complete, self.impossible]
        scores = [] if self.scores is None else [self.scores]
        return tuple(array.tobytes() for array in arrays + scores)

    @property
    def says_nothing(self) -> bool:
        """As a conditional does of its condition: no group has two parts."""
        return self.scores is None and len(self.part_groups) == len(self.complete)


class Shared(NamedTuple):
    """The quantities that two forms both determine."""

    cell_quantities: Array
    blocks: Array
    """For each quantity, the distribution that it is a share of."""
    first: Figures
    second: Figures
    """Both are [view, quantity]."""


def form_of(own: Measurements, targets: Array, size: int) -> tuple[Form, Array]:
    """A table's form, and each row's part, where its cells add to `size` `targets`."""
    possible = ~own.forbidden
    rows = own.cell_rows[possible]
    targets = targets[possible]
    cell_pieces, row_pieces = _pieces(targets, size, rows, len(own.groups))
    groups = np.where(rows >= 0, own.cell_groups[possible], NOWHERE)
    piece_groups = _common(cell_pieces[targets], groups, cell_pieces.max() + 1)
    is_part = piece_groups >= 0
    parts = _numbered(is_part)
    part_groups, stated = pd.factorize(piece_groups[is_part])
    is_lost = parts[cell_pieces[targets]] < 0
    form = Form(
        cell_parts=parts[cell_pieces],
        part_groups=part_groups,
        complete=~np.isin(stated, own.cell_groups[possible][is_lost]),
        impossible=np.bincount(targets, minlength=size) == 0,
    )
    return form, parts[row_pieces]


def form_of_mean(own: Measurements) -> tuple[Form, Array]:
    """A mean's form on all its variables, and each row's part."""
    parts = np.arange(len(own.groups))
    nothing = np.zeros(len(own.scores), bool)
    complete = np.ones(len(parts), bool)
    return Form(own.cell_rows, parts, complete, nothing, own.scores), parts


def figures_of(own: Measurements, row_parts: Array, size: float) -> Figures:
    """The figure of each part, from a statement with this sample size."""
    used = row_parts >= 0

    def sums(by_row: Array) -> Array:
        return np.bincount(row_parts[used], by_row[used])

    sizes = np.zeros(row_parts.max() + 1)
    sizes[row_parts[used]] = size * (own.sizes / own.sizes.sum())[own.groups[used]]
    return Figures(
        sums(own.shares), sums(own.lows), sums(own.highs), sizes, sums(own.errors**2)
    )


def shared_shares(a: Form, first: Figures, b: Form, second: Figures) -> Shared:
    """The finest events that are made of both forms' parts.

    Each is taken as a share of all those that have its group in both forms.
    """
    size = len(a.cell_parts)
    cells = np.tile(np.arange(size), 2)
    others = np.where(b.cell_parts < 0, NOWHERE, b.cell_parts + len(a.part_groups))
    count = len(a.part_groups) + len(b.part_groups)
    cell_pieces, part_pieces = _pieces(
        cells, size, np.append(a.cell_parts, others), count
    )
    pieces = cell_pieces.max() + 1
    groups = []
    for form in (a, b):
        cell_groups = np.append(form.part_groups, NOWHERE)[form.cell_parts]
        possible = ~form.impossible
        groups.append(_common(cell_pieces[possible], cell_groups[possible], pieces))
    is_known = (groups[0] >= 0) & (groups[1] >= 0)
    pairs = (groups[0] * len(b.complete) + groups[1])[is_known]
    _, blocks, counts = np.unique(pairs, return_inverse=True, return_counts=True)
    is_known[is_known] = counts[blocks] > 1
    blocks = pd.factorize(blocks[counts[blocks] > 1])[0]
    quantities = _numbered(is_known)
    own, others = np.split(quantities[part_pieces], [len(a.part_groups)])
    return Shared(
        quantities[cell_pieces],
        blocks,
        _as_shares(a, first, own, blocks),
        _as_shares(b, second, others, blocks),
    )


def shared_means(a: Form, first: Figures, b: Form, second: Figures) -> Shared:
    """The means of the first form that the second determines."""
    assert a.scores is not None
    count = len(a.part_groups)
    parts = len(b.part_groups)
    described = b.cell_parts >= 0
    owners = b.cell_parts[described]
    part_means = _common(owners, a.cell_parts[described], parts)
    if b.scores is None:
        levels, scores = pd.factorize(a.scores)
        part_levels = _common(owners, levels[described], parts)
        part_means[part_levels < 0] = NOWHERE
    else:
        part_means[owners[(a.scores != b.scores)[described]]] = NOWHERE

    # All of a mean's cells must be in such parts, and in one group.
    part_groups = np.where(part_means >= 0, b.part_groups, NOWHERE)
    cell_groups = np.append(part_groups, NOWHERE)[b.cell_parts]
    inside = (a.cell_parts >= 0) & ~b.impossible
    is_known = _common(a.cell_parts[inside], cell_groups[inside], count) >= 0
    quantities = np.append(_numbered(is_known), NOWHERE)
    part_quantities = quantities[part_means]
    used = np.flatnonzero(part_quantities >= 0)
    used = used[part_quantities[used].argsort(kind="stable")]
    second = _columns(second, used)
    if b.scores is None:
        second = _as_means(second, scores[part_levels[used]], part_quantities[used])
    first = _columns(first, np.flatnonzero(is_known))
    return Shared(quantities[a.cell_parts], np.arange(is_known.sum()), first, second)


@np.errstate(divide="ignore", invalid="ignore")
def _as_shares(form: Form, parts: Figures, quantities: Array, blocks: Array) -> Figures:
    """Sum parts into quantities, and condition on any block that is not a group."""
    values, lows, highs, sizes, variances = (
        _sums(array, quantities, len(blocks)) for array in parts
    )
    sizes /= np.bincount(quantities + 1, minlength=len(blocks) + 1)[1:]
    part_blocks = np.append(blocks, NOWHERE)[quantities]
    group_blocks = _common(form.part_groups, part_blocks, len(form.complete))
    is_group = np.isin(blocks, group_blocks[form.complete])

    def of_block(array: Array) -> Array:
        return _sums(array, blocks, len(blocks))[:, blocks]

    masses = np.where(is_group, 1, of_block(values))
    masses[masses <= 0] = np.nan
    least = lows.clip(0)
    most = highs.clip(0)
    is_range = (of_block(highs - lows) > 0) & ~is_group
    lowest = np.nan_to_num(least / (least + of_block(most) - most), nan=1)
    highest = np.nan_to_num(most / (most + of_block(least) - least), nan=0)
    return Figures(
        values / masses,
        np.where(is_range, lowest + 0 * masses, lows / masses),
        np.where(is_range, highest + 0 * masses, highs / masses),
        sizes * masses,
        variances / masses**2,
    )


@np.errstate(divide="ignore", invalid="ignore")
def _as_means(parts: Figures, scores: Array, quantities: Array) -> Figures:
    """The means of the parts' scores, with ranges and variances to first order."""

    def sums(array: Array) -> Array:
        return _sums(array, quantities, quantities.max(initial=NOWHERE) + 1)

    masses = sums(parts.values)
    masses[masses <= 0] = np.nan
    means = sums(parts.values * scores) / masses
    distances = np.abs(scores - means[:, quantities])
    slack = sums(distances * (parts.highs - parts.lows) / 2) / masses
    of_parts = parts.values / parts.sizes + parts.variances
    variances = sums(distances**2 * of_parts) / masses**2
    no_sample = np.full(means.shape, np.inf)
    return Figures(means, means - slack, means + slack, no_sample, variances)


def _pieces(cells: Array, size: int, sets: Array, count: int) -> tuple[Array, Array]:
    """Merge sets that meet in a cell. Gives the piece of each cell and of each set."""
    from scipy.sparse.csgraph import connected_components  # slow to import

    used = sets >= 0
    edges = (cells[used], size + sets[used])
    graph = sparse.csr_array((np.ones(used.sum()), edges), (size + count,) * 2)
    _, pieces = connected_components(graph, directed=False)
    return pieces[:size], pieces[size:]


def _common(owners: Array, values: Array, count: int) -> Array:
    """For each owner, the value that all its members have, or else `NOWHERE`."""
    common = np.full(count, NOWHERE)
    common[owners] = values
    common[owners[common[owners] != values]] = NOWHERE
    return common


def _numbered(chosen: Array) -> Array:
    return np.where(chosen, chosen.cumsum() - 1, NOWHERE)


def _sums(array: Array, owners: Array, count: int) -> Array:
    """[view, member] to [view, owner]."""
    sums = np.zeros((len(array), count + 1))
    np.add.at(sums.T, owners, array.T)
    return sums[:, :count]


def _columns(figures: Figures, chosen: Array) -> Figures:
    return Figures(*(array[:, chosen] for array in figures))
