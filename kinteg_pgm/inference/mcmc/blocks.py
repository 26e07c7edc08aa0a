"""Gibbs updates of whole blocks (JB 6.2).

Each chain sums the block out, given the rest, and draws it back in reverse order. A
step sums out one variable, and the block's variables that it still depends on are its
parents. Its table in the scratch space is [parents' joint state, state, lane], and its
message follows that.
"""

from typing import NamedTuple

import numpy as np

from ...core.lanes import (
    LANES,
    fetch,
    floats,
    gather,
    integers,
    lane_numbers,
    load,
    maximum,
    store,
    where,
)
from ...core.runtime import routine
from .energies import accumulate, local_energies
from .numerics import log, uniform
from .sites import CARD, VARIABLE, Scratch, Sites

Array = np.ndarray

# The columns of a step: a site with the tables that have no other variable of the
# block, the number of the parents' joint states, the table's start in the scratch space
# in vectors, bounds in `operands`, and the parents' bounds in `strides`.
SITE, CONTEXTS, WORK, OPERANDS, OPERANDS_END, PARENTS, PARENTS_END = range(7)

# An operand is a table with several of the block's variables, or an earlier message.
# Its columns are its start and size, its start in `cells`, and the bounds in `strides`
# of its variables outside the block.
OPERAND_COLUMNS = 5
START, SIZE, CELLS, OUTSIDE, OUTSIDE_END = range(OPERAND_COLUMNS)
MESSAGE = 0  # in place of the size

# Far below a zero, yet so far from float32's limit that sums of messages stay finite.
_LOWEST_MESSAGE = -1e33


class Blocks(NamedTuple):
    """Blocks as the kernels read them."""

    bounds: Array  # of each block's steps
    steps: Array
    operands: Array
    cells: Array  # for each cell of a step's table, the operand's cell
    strides: Array  # rows of variable and stride


@routine
def update_block(
    model: Sites,
    blocks: Blocks,
    block: int,
    states: Array,
    generators: Array,
    beta: float,
    floor: float,
    scratch: Scratch,
) -> None:
    """Draw one block from its conditional, given all other variables."""
    steps = blocks.steps[blocks.bounds[block] : blocks.bounds[block + 1]]
    for i in range(len(steps)):
        _sum_out(model, blocks, steps[i], states, beta, floor, scratch)

    sums = scratch.tables
    for i in range(len(steps) - 1, -1, -1):
        site = model.sites[steps[i, SITE]]
        card = site[CARD]
        context = integers(0)
        for k in range(steps[i, PARENTS], steps[i, PARENTS_END]):
            context += load(states, blocks.strides[k, 0] * LANES) * blocks.strides[k, 1]
        place = (context * card + steps[i, WORK]) * LANES + lane_numbers()
        threshold = uniform(generators) * gather(sums, place + (card - 1) * LANES)
        chosen = integers(0)
        for state in range(1, card):
            below = gather(sums, place + (state - 1) * LANES)
            chosen = where(below <= threshold, state, chosen)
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
    """Leave running sums of weights in a step's table, and their logs as a message."""
    card = model.sites[step[SITE], CARD]
    contexts = step[CONTEXTS]
    work = scratch.tables
    table = work[step[WORK] * LANES :]

    # The site's own tables are the same in every context.
    local_energies(model, np.uint32(step[SITE]), states, floor, scratch)
    for context in range(contexts):
        for state in range(card):
            energy = load(scratch.energies, state * LANES) * beta
            store(table, (context * card + state) * LANES, energy)

    for i in range(step[OPERANDS], step[OPERANDS_END]):
        operand = blocks.operands[i]
        start = operand[START]
        size = operand[SIZE]
        cells = blocks.cells[operand[CELLS] :]
        outside = integers(0)
        for k in range(operand[OUTSIDE], operand[OUTSIDE_END]):
            outside += load(states, blocks.strides[k, 0] * LANES) * blocks.strides[k, 1]
        for cell in range(contexts * card):
            if size == MESSAGE:
                value = load(work, (start + cells[cell]) * LANES)
            elif operand[OUTSIDE] == operand[OUTSIDE_END]:  # the same for all chains
                entry = model.values[np.uint32(start + cells[cell])]
                value = floats(max(entry, floor) * beta)
            else:
                entries = fetch(model.values, start, size, outside + cells[cell])
                value = maximum(entries, floor) * beta
            store(table, cell * LANES, load(table, cell * LANES) + value)

    message = table[contexts * card * LANES :]
    largest = floats(-np.inf)
    for context in range(contexts):
        top, total = accumulate(table, context * card * LANES, card, 1.0)
        store(message, context * LANES, top + log(total))
        largest = maximum(largest, top)
    # Messages are kept near 0, so that long blocks lose no digits.
    for context in range(contexts):
        shifted = load(message, context * LANES) - largest
        store(message, context * LANES, maximum(shifted, _LOWEST_MESSAGE))
