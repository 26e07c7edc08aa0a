"""Summing out a block of variables by a matrix product, without forming the clique."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np

from ...core.runtime import blas_threads
from . import kernels

Array = np.ndarray

_TINY = 1e-200  # a sum this small may have lost terms to underflow
_CELLS_AT_ONCE = 2**16  # of conditionals that are formed in full, to stay in cache
_LEAST_COLUMNS_AT_ONCE = 16  # so that the loops over them still fill their vectors
_SUMS_AT_ONCE = 10**9  # of a max-product; then Ctrl-C gets its turn
# Multiplications that outlast a slice of the scheduler. BLAS's threads spin while they
# wait for each other, so on a busy machine they make short products many times dearer.
_WORTH_THREADS = 2 * 10**8
_NEVER_THREADED = 2**18  # OpenBLAS keeps these to one thread by itself


class Product(NamedTuple):
    """`message[a, b] = log(sum(exp(left[c, a] + right[c, b]) for c))`.

    Each of c, a and b runs over the joint states of a block of variables.
    """

    blocks: tuple[tuple[int, ...], ...]  # the variables of c, a and b
    shapes: tuple[tuple[int, ...], ...]
    starts: tuple[int, int, int]  # of left, right and message in the workspace


class ProductPass:
    """One product, run forward on construction.

    BLAS multiplies probabilities. The few cells that underflow there are done again
    on logarithms.
    """

    def __init__(self, product: Product, work: Array, maximise: bool) -> None:
        self._product = product
        self._maximise = maximise
        c, a, b = map(math.prod, product.shapes)
        left, right, message = product.starts
        self._left = work[left : left + c * a].reshape(c, a)
        self._right = work[right : right + c * b].reshape(c, b)
        self._message = work[message : message + a * b].reshape(a, b)
        if maximise:
            self._max_product()
        else:
            with self._blas_threads():
                self._sum_product()

    def backward(self) -> None:
        """Given the message's marginal, leave the two factors with theirs."""
        a, b = self._underflowed
        mass = self._message[a, b]
        self._message[a, b] = 0
        ratios = np.maximum(self._sums, _TINY, out=self._sums)
        np.divide(self._message, ratios, out=ratios)
        with self._blas_threads():
            left = self._right_shares @ ratios.T
            right = self._left_shares @ ratios
        left *= self._left_shares
        right *= self._right_shares

        has_mass = mass > 0
        a = a[has_mass]
        b = b[has_mass]
        mass = mass[has_mass]
        for part, shares, _ in self._conditionals(a, b):
            kernels.scatter_columns(shares, mass[part], a[part], left)
            kernels.scatter_columns(shares, mass[part], b[part], right)
        self._left[:] = left
        self._right[:] = right

    def draw(self, rows: Array, rng: np.random.Generator) -> None:
        """Fill in the summed block, given the other two."""
        c_block, a_block, b_block = map(list, self._product.blocks)
        c_shape, a_shape, b_shape = self._product.shapes
        a = np.ravel_multi_index(tuple(rows[a_block]), a_shape)
        b = np.ravel_multi_index(tuple(rows[b_block]), b_shape)
        c = np.empty(len(a), np.uint32)
        for part, shares, _ in self._conditionals(a, b):
            states, count = shares.shape
            sums = shares.cumsum(axis=0).ravel()
            uniforms = rng.random(count)
            kernels.pick(sums, states, count, np.arange(count), uniforms, c[part])
        rows[c_block] = np.unravel_index(c, c_shape)

    def _blas_threads(self) -> AbstractContextManager:
        multiplications = len(self._left) * self._message.size
        is_short = _NEVER_THREADED < multiplications < _WORTH_THREADS
        return blas_threads(1 if is_short else -1)

    def _max_product(self) -> None:
        self._message[:] = -np.inf
        at_once = max(1, _SUMS_AT_ONCE // self._message.size)
        for first in range(0, len(self._left), at_once):
            part = slice(first, first + at_once)
            kernels.max_product(self._left[part], self._right[part], self._message)

    def _sum_product(self) -> None:
        self._left_shares, left_logs = _normalise_columns(self._left.copy())
        self._right_shares, right_logs = _normalise_columns(self._right.copy())
        self._sums = self._left_shares.T @ self._right_shares
        kernels.log_outer(self._sums, left_logs, right_logs, self._message)
        self._underflowed = self._find_underflow(left_logs, right_logs)
        a, b = self._underflowed
        for part, _, logs in self._conditionals(a, b):
            self._message[a[part], b[part]] = logs

    def _find_underflow(self, left_logs: Array, right_logs: Array) -> tuple[Array, ...]:
        """The indices a and b of the sums that are tiny without being true zeros."""
        nowhere = (np.empty(0, int),) * 2
        if self._sums.min() >= _TINY:
            return nowhere
        in_left = self._left > -np.inf
        in_right = self._right > -np.inf
        least_left = self._left.min(axis=0, where=in_left, initial=np.inf)
        least_right = self._right.min(axis=0, where=in_right, initial=np.inf)
        least_term = np.add.outer(least_left - left_logs, least_right - right_logs)
        doubtful = (least_term < math.log(_TINY)) & (self._sums < _TINY)
        if not doubtful.any():
            return nowhere
        terms = in_left.T.astype(np.float32) @ in_right.astype(np.float32)
        return np.divmod(np.flatnonzero(doubtful & (terms > 0)), doubtful.shape[1])

    def _conditionals(self, a: Array, b: Array) -> Iterator[tuple[slice, Array, Array]]:
        """Some cells of the message, worked out from logarithms, a part at a time.

        Gives the part, the summed block's conditional in each cell, and their values.
        """
        at_once = max(_LEAST_COLUMNS_AT_ONCE, _CELLS_AT_ONCE // len(self._left))
        for first in range(0, len(a), at_once):
            part = slice(first, first + at_once)
            table = np.empty((len(self._left), len(a[part])))
            kernels.add_columns(self._left, a[part], self._right, b[part], table)
            shares, logs = _normalise_columns(table, self._maximise)
            yield part, shares, logs


def _normalise_columns(table: Array, maximise: bool = False) -> tuple[Array, Array]:
    """Turn a log-table into shares, in place. Also gives the columns' log-totals."""
    logs = np.empty(table.shape[1])
    scratch = np.empty(kernels.CHUNK)
    kernels.eliminate(table.ravel(), logs, len(table), scratch, maximise)
    return table, logs
