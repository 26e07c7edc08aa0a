"""Minimum relative entropy on the whole joint, in decimals of 120 digits.

It shares nothing with the library: it follows a barrier's path in the primal.
"""

from decimal import Decimal, localcontext

import numpy as np

from tests.reference import cards_of, table, weights_of

ENTROPY = Decimal("1e-42")  # far below the least count, 1e-15 at a weight of 1e-9


def precise_compromise(factors, weights, keep_zeros=True):
    """Minimise the weighted KL(table || model), plus a trace of negative entropy."""
    cards = cards_of(factors)
    shape = list(cards.values())
    legal = np.flatnonzero((weights_of(factors) > 0) | (not keep_zeros))
    states = dict(zip(cards, np.unravel_index(legal, shape)))
    members, counts = [], []
    with localcontext(prec=120):
        for factor, weight in zip(factors, weights):
            own = [states[v] for v in factor.variables]
            cells = np.ravel_multi_index(own, factor.values.shape)
            values = [Decimal(value) for value in factor.values.ravel()]
            scale = Decimal(float(weight)) / Decimal(float(max(weights))) / sum(values)
            for cell in np.flatnonzero(factor.values):
                members.append(np.flatnonzero(cells == cell))
                counts.append(values[cell] * scale)
        p = np.full(len(legal), Decimal(1) / len(legal))
        for power in range(56):
            p = _centre(p, members, counts, Decimal(10) ** -power)
    joint = np.zeros(shape)
    joint.flat[legal] = p.astype(float)
    return joint


def _centre(p, members, counts, barrier):
    """Newton's method in proportion to p. Its sum is free, and tends to 1."""
    total = sum(counts) + barrier * (len(p) + len(counts))
    for _ in range(100):
        logs = np.array([Decimal(np.log(float(each))) for each in p])
        gradient = barrier - total * p - ENTROPY * p * logs
        hessian = np.diag(barrier + ENTROPY * p)
        for cell, count in zip(members, counts):
            shares = p[cell] / p[cell].sum()
            gradient[cell] += (count + barrier) * shares
            hessian[np.ix_(cell, cell)] += (count + barrier) * np.outer(shares, shares)
        step = _solve(hessian, gradient)
        p = p * (1 + step * min(1, Decimal("0.8") / max(-step.min(), Decimal("0.8"))))
        if abs(step).max() < (0.1 if barrier > 1e-50 else 1e-6):
            return p / p.sum()
    raise AssertionError("The reference did not converge.")


def _solve(matrix, right):
    system = np.column_stack([matrix, right])
    for i in range(len(right)):
        row = system[i] / system[i, i]
        system -= np.outer(system[:, i], row)
        system[i] = row
    return system[:, -1]


def extreme_problem(seed):
    """Tables with cells from 1e-15 to 1 or counts to 1e9, and weights to 1e9."""
    rng = np.random.default_rng(seed)
    shapes = [
        ({"A": 3}, ["A", "A"]),
        ({"A": 2, "B": 3}, ["AB", "A", "B"]),
        ({"A": 2, "B": 2, "C": 3}, ["AB", "BC", "B"]),
        ({"A": 2, "B": 2, "C": 2}, ["AB", "BC", "AC"]),
        ({"A": 3, "B": 2, "C": 3}, ["AB", "BC", "AC"]),
        (dict.fromkeys("ABCD", 2), ["AB", "BC", "AC", "CD", "AD", "BD"]),
        (dict.fromkeys("ABCD", 2), ["ABC", "CD", "AD"]),
    ]
    cards, scopes = shapes[seed % len(shapes)]
    kind = rng.integers(4)
    factors = []
    for scope in scopes:
        shape = [cards[v] for v in scope]
        ordinary = rng.gamma(1.0, size=shape) + 0.01
        rare = rng.random(shape) < 0.35
        rare.flat[ordinary.argmax()] = False
        values = [
            10 ** rng.uniform(-15, 0, shape),
            np.where(rare, 10.0 ** -rng.integers(6, 16), ordinary),
            np.round(10 ** rng.uniform(0, 9, shape)),
            np.where(rare, 0, ordinary),
        ][kind]
        factors.append(table(scope, values / values.sum()))
    spread = rng.choice([1, 4, 9])
    return factors, 10 ** rng.uniform(0, spread, len(factors))
