"""The event index and the marginalisation matrix of Li and Deutsch (section 4), in the paper's order."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from numbers import Integral

import numpy as np
from scipy import sparse

from ..core.errors import InputError, check_cells, check_count


def event_index(outcomes: Sequence[int], states: int | Sequence[int]) -> int:
    """Equation 8: an event's place among all events, with outcomes and places counted from 1.

    The first variable runs fastest. `states` is the number of states of every variable, or of each.

    Examples
    --------
    >>> event_index([1, 2, 1], 3)
    4
    """
    cards = _cards(len(outcomes), states)
    if not all(
        isinstance(k, Integral) and 1 <= k <= card for k, card in zip(outcomes, cards)
    ):
        raise InputError(
            f"The outcomes are {list(outcomes)}; each must be from 1 to its number of states, {cards}."
        )
    return 1 + sum((int(k) - 1) * math.prod(cards[:v]) for v, k in enumerate(outcomes))


def marginalisation_matrix(
    variables: int,
    states: int | Sequence[int],
    scopes: int | Iterable[Sequence[int]] = 2,
) -> sparse.csr_array:
    """The matrix of equation 1, which takes a joint distribution to its marginals.

    Column `event_index(event) - 1` belongs to an event. Rows run through `scopes` (an order, or tuples of
    variables counted from 0), and within each through its events in the same order.

    Examples
    --------
    >>> marginalisation_matrix(5, 3, 2).shape
    (90, 243)
    """
    cards = _cards(variables := check_count("variables", variables, 1), states)
    events = math.prod(cards)
    if isinstance(scopes, Integral):
        check_cells(
            math.comb(variables, check_count("scopes", scopes, 1)) * events, *_TOO_LARGE
        )
        scopes = combinations(range(variables), int(scopes))
    listed = [list(scope) for scope in scopes]  # type: ignore[union-attr]
    if not listed or not all(
        s and len(set(s)) == len(s) and set(s) <= set(range(variables)) for s in listed
    ):
        raise InputError(
            f"Give an order up to {variables}, or scopes of distinct variables from 0 to {variables - 1}."
        )
    check_cells(len(listed) * events, *_TOO_LARGE)
    outcomes, blocks = np.unravel_index(np.arange(events), cards, order="F"), []
    for scope in listed:
        shape = [cards[v] for v in scope]
        rows = np.ravel_multi_index([outcomes[v] for v in scope], shape, order="F")
        blocks.append(
            sparse.csr_array(
                (np.ones(events), (rows, np.arange(events))), (math.prod(shape), events)
            )
        )
    return sparse.vstack(blocks, format="csr")


_TOO_LARGE = (
    "The matrix's non-zero part",
    "min_relative_entropy does not need this matrix.",
)


def _cards(variables: int, states: int | Sequence[int]) -> list[int]:
    cards = list(states) if isinstance(states, Iterable) else [states] * variables
    if len(cards) != variables:
        raise InputError(
            f"states lists {len(cards)} numbers for {variables} variables; give one for each."
        )
    return [check_count("states", card, 1) for card in cards]
