"""Summing out a block of variables by a matrix product, without ever forming the clique."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from . import kernels

_TINY = 1e-200  # a sum this small may have lost terms to underflow
_CELLS_AT_ONCE = 2**18
_SUMS_AT_ONCE = 10**9  # then Ctrl-C gets its turn


class Product(NamedTuple):
    """`message[a, b] = log(sum(exp(left[c, a] + right[c, b]) for c))`, for three blocks of variables."""

    blocks: tuple[tuple[int, ...], ...]  # the variables of c, a and b
    shapes: tuple[tuple[int, ...], ...]
    starts: tuple[int, int, int]  # of left, right and message in the workspace


class ProductPass:
    """One product, run forward on construction."""

    def __init__(self, product: Product, work: np.ndarray, maximise: bool) -> None:
        c, a, b = map(math.prod, product.shapes)
        self.product, self.maximise = product, maximise
        self.left, self.right, self.message = (
            work[start : start + rows * columns].reshape(rows, columns)
            for start, (rows, columns) in zip(product.starts, ((c, a), (c, b), (a, b)))
        )
        if maximise:
            self.message[:], step = -np.inf, max(1, _SUMS_AT_ONCE // (a * b))
            for first in range(0, c, step):
                kernels.max_product(
                    self.left[first : first + step],
                    self.right[first : first + step],
                    self.message,
                )
            return
        self.left_shares, left_logs = _conditional(self.left.copy())
        self.right_shares, right_logs = _conditional(self.right.copy())
        self.sums = self.left_shares.T @ self.right_shares
        kernels.log_outer(self.sums, left_logs, right_logs, self.message)
        self.lost = self._underflowed(left_logs, right_logs)
        for part, _, logs in self._columns(*self.lost):
            self.message[self.lost[0][part], self.lost[1][part]] = logs

    def backward(self) -> None:
        """Given the message's marginal, leave their marginals in `left` and `right`."""
        a, b = self.lost
        mass = self.message[a, b]
        self.message[a, b] = 0
        ratios = np.divide(
            self.message, np.maximum(self.sums, _TINY, out=self.sums), out=self.sums
        )
        left, right = self.right_shares @ ratios.T, self.left_shares @ ratios
        left *= self.left_shares
        right *= self.right_shares
        a, b, mass = a[mass > 0], b[mass > 0], mass[mass > 0]
        for part, shares, _ in self._columns(a, b):
            np.add.at(left.T, a[part], (shares * mass[part]).T)
            np.add.at(right.T, b[part], (shares * mass[part]).T)
        self.left[:], self.right[:] = left, right

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> None:
        """Fill in the summed block, given the other two."""
        blocks, shapes = self.product.blocks, self.product.shapes
        a, b = (
            np.ravel_multi_index(tuple(rows[list(blocks[i])]), shapes[i])
            for i in (1, 2)
        )
        drawn = np.empty(len(a), np.uint32)
        for part, shares, logs in self._columns(a, b):
            count = len(logs)
            kernels.pick(
                shares.cumsum(axis=0).ravel(),
                len(shares),
                count,
                np.arange(count),
                rng.random(count),
                drawn[part],
            )
        rows[list(blocks[0])] = np.unravel_index(drawn, shapes[0])

    def _underflowed(
        self, left_logs: np.ndarray, right_logs: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """The cells whose sum is tiny without being a true zero."""
        if self.sums.min() < _TINY:
            possible = [table > -np.inf for table in (self.left, self.right)]
            least = (
                table.min(axis=0, where=mask, initial=np.inf) - logs
                for table, mask, logs in zip(
                    (self.left, self.right), possible, (left_logs, right_logs)
                )
            )
            if (
                doubtful := (np.add.outer(*least) < math.log(_TINY))
                & (self.sums < _TINY)
            ).any():
                return np.nonzero(
                    doubtful
                    & (
                        possible[0].T.astype(np.float32)
                        @ possible[1].astype(np.float32)
                        > 0
                    )
                )
        return (np.empty(0, int),) * 2

    def _columns(
        self, a: np.ndarray, b: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For some cells of the message, the summed block's conditional and the cell's value, from logarithms."""
        step = max(16, _CELLS_AT_ONCE // len(self.left))
        for first in range(0, len(a), step):
            part = slice(first, first + step)
            yield (
                part,
                *_conditional(
                    self.left.take(a[part], 1) + self.right.take(b[part], 1),
                    self.maximise,
                ),
            )


def _conditional(
    table: np.ndarray, maximise: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    logs = np.empty(table.shape[1])
    kernels.eliminate(
        table.ravel(), logs, len(table), np.empty(kernels.CHUNK), maximise
    )
    return table, logs
