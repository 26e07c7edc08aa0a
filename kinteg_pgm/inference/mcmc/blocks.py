"""Gibbs updates of whole blocks (JB 6.2): each chain sums the block out, given the rest, and draws it back."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.runtime import routine
from ..exact.order import Order
from .lanes import (
    LANES,
    fetch,
    floats,
    gather,
    integers,
    lane_numbers,
    load,
    log,
    maximum,
    store,
    uniform,
    where,
)
from .single import accumulate
from .sites import (
    CARD,
    END,
    FEW,
    TABLE,
    VARIABLE,
    Scratch,
    SiteLayout,
    Sites,
    local_energies,
)

Array = np.ndarray

# A step sums out one variable. Its table is [parents' states, state, lane], and its message follows it.
SITE, CONTEXTS, WORK, OPERANDS, OPERANDS_END, PARENTS, PARENTS_END = range(7)
# An operand is a table with several of the block's variables or, with size 0, an earlier message.
START, SIZE, CELLS, OUTSIDE, OUTSIDE_END = range(5)


class Blocks(NamedTuple):
    bounds: Array  # each block's steps
    steps: Array
    operands: Array
    cells: Array  # for each cell of a step's table, the operand's cell
    strides: Array  # rows of variable and stride


def compile_blocks(sites: SiteLayout, orders: Sequence[Order]) -> tuple[Blocks, int]:
    """The steps for blocks, each given as an elimination order, and the vectors of room that they need."""
    layout, cards = sites.layout, sites.layout.cards
    operands: list[tuple] = []
    strides: list[tuple[int, int]] = []
    variables: list[int] = []
    steps, cells, owners, own_terms = [], [], [], []
    listed, room = 0, 0

    def add_strides(scope: Sequence[int], keep: set[int]) -> tuple[int, int]:
        first = len(strides)
        strides.extend(
            (v, stride) for v, stride in _strides(scope, cards).items() if v in keep
        )
        return first, len(strides)

    for order in orders:
        rank = {v: i for i, (v, _) in enumerate(order)}
        messages: dict[int, list[tuple[int, int, Sequence[int]]]] = {
            v: [] for v in rank
        }
        work = 0
        for v, others in order:
            parents, shared = sorted(others), []
            for t in range(sites.sites[v, FEW], sites.sites[v, END]):
                j = sites.terms[t, TABLE]
                if len(inside := [rank[u] for u in layout.scopes[j] if u in rank]) == 1:
                    owners.append(len(variables))
                    own_terms.append(t)
                elif min(inside) == rank[v]:
                    shared.append(
                        (layout.offsets[j], layout.sizes[j], layout.scopes[j])
                    )
            first = len(operands)
            for start, size, scope in shared + messages[v]:
                operands.append(
                    (
                        start,
                        size,
                        listed,
                        *add_strides(scope, set(scope).difference(rank)),
                    )
                )
                cells.append(_cells([*parents, v], _strides(scope, cards), cards))
                listed += len(cells[-1])
            contexts = math.prod([cards[u] for u in parents])
            steps.append(
                (
                    len(variables),
                    contexts,
                    work,
                    first,
                    len(operands),
                    *add_strides(parents, set(parents)),
                )
            )
            variables.append(v)
            work += contexts * (cards[v] + 1)
            if parents:
                messages[min(parents, key=rank.__getitem__)].append(
                    (work - contexts, 0, parents)
                )
        room = max(room, work)
    table = np.array(steps, np.int32)
    table[:, SITE] += sites.add_sites(
        np.array(variables), np.array(owners, int), np.array(own_terms, int)
    )
    return Blocks(
        np.cumsum([0, *map(len, orders)]),
        table,
        np.array(operands, np.int32).reshape(-1, 5),
        np.concatenate([np.empty(0, int), *cells]).astype(np.int32),
        np.array(strides, np.int32).reshape(-1, 2),
    ), room


def _strides(scope: Sequence[int], cards: Sequence[int]) -> dict[int, int]:
    return {
        v: math.prod([cards[u] for u in scope[i + 1 :]]) for i, v in enumerate(scope)
    }


def _cells(
    clique: Sequence[int], strides: dict[int, int], cards: Sequence[int]
) -> Array:
    cells = np.zeros(1, int)
    for v in clique:
        cells = np.add.outer(cells, np.arange(cards[v]) * strides.get(v, 0)).ravel()
    return cells


@routine
def update_block(
    model: Sites, blocks: Blocks, block: int, states: Array, generators: Array,
    beta: float, floor: float, scratch: Scratch,
) -> None:  # fmt: skip
    steps, work = (
        blocks.steps[blocks.bounds[block] : blocks.bounds[block + 1]],
        scratch.tables,
    )
    for i in range(len(steps)):
        _sum_out(model, blocks, steps[i], states, beta, floor, scratch)
    for i in range(len(steps) - 1, -1, -1):
        site, context = model.sites[steps[i, SITE]], integers(0)
        for k in range(steps[i, PARENTS], steps[i, PARENTS_END]):
            context += load(states, blocks.strides[k, 0] * LANES) * blocks.strides[k, 1]
        place = (context * site[CARD] + steps[i, WORK]) * LANES + lane_numbers()
        threshold, chosen = (
            uniform(generators) * gather(work, place + (site[CARD] - 1) * LANES),
            integers(0),
        )
        for state in range(1, site[CARD]):
            chosen = where(
                gather(work, place + (state - 1) * LANES) <= threshold, state, chosen
            )
        store(states, site[VARIABLE] * LANES, chosen)


@routine
def _sum_out(
    model: Sites,
    blocks: Blocks,
    step: Array,
    states: Array,
    beta: float,
    floor: float,
    scratch: Scratch,
) -> None:
    """Leave running sums of the variable's weights for each state of its parents, and the log of their totals."""
    card, contexts, work = model.sites[step[SITE], CARD], step[CONTEXTS], scratch.tables
    table = work[step[WORK] * LANES :]
    local_energies(model, np.uint32(step[SITE]), states, floor, scratch)
    for context in range(contexts):
        for state in range(card):
            store(
                table,
                (context * card + state) * LANES,
                load(scratch.energies, state * LANES) * beta,
            )
    for o in range(step[OPERANDS], step[OPERANDS_END]):
        operand, outside = blocks.operands[o], integers(0)
        start, size, cells = (
            operand[START],
            operand[SIZE],
            blocks.cells[operand[CELLS] :],
        )
        for k in range(operand[OUTSIDE], operand[OUTSIDE_END]):
            outside += load(states, blocks.strides[k, 0] * LANES) * blocks.strides[k, 1]
        for cell in range(contexts * card):
            if size == 0:
                value = load(work, (start + cells[cell]) * LANES)
            elif operand[OUTSIDE] == operand[OUTSIDE_END]:
                value = floats(
                    max(model.values[np.uint32(start + cells[cell])], floor) * beta
                )
            else:
                value = (
                    maximum(
                        fetch(model.values, start, size, outside + cells[cell]), floor
                    )
                    * beta
                )
            store(table, cell * LANES, load(table, cell * LANES) + value)
    message, largest = table[contexts * card * LANES :], floats(-np.inf)
    for context in range(contexts):
        top, total = accumulate(table, context * card * LANES, card, 1.0)
        store(message, context * LANES, top + log(total))
        largest = maximum(largest, top)
    for context in range(contexts):  # so that long blocks lose no digits
        store(
            message,
            context * LANES,
            maximum(load(message, context * LANES) - largest, -1e33),
        )
