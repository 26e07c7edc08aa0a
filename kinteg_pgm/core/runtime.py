"""How work runs: compilation, threads or a cluster, seeds and progress bars."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, TypeVar

import numba
import numpy as np

from .errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
Seed = int | np.random.Generator | np.random.SeedSequence | None

_worker = threading.local()


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile with Numba, without the GIL, and keep the machine code on disk where that is possible."""
    # Not full fastmath, which assumes that there are no infinities: a zero is -inf here.
    options |= {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc", "nsz"},
    }
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def bare_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing. It counts no references, so slices cost nothing in inner loops."""
    return kernel(function, _nrt=False)


def routine(function: Callable[..., Any], **options: Any) -> Any:
    """A bare kernel that only other kernels call."""
    return kernel(
        function, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options
    )


def subroutine(function: Callable[..., Any]) -> Any:
    """A routine that is inlined into its callers."""
    return routine(function, forceinline=True)


@contextmanager
def building() -> Iterator[None]:
    """Pause the cycle collector while many small objects are made, which it would scan again and again in vain."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def generator(seed: Seed) -> np.random.Generator:
    """The random generator for a user's seed."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise InputError(
            f"seed is {seed!r}; give a whole number from 0, a Generator or None."
        ) from None


def on_threads(
    task: Callable[[Item], Result], items: Sequence[Item], n_jobs: int = -1
) -> list[Result]:
    """Map over this process's threads. A call costs microseconds, where joblib's costs milliseconds."""
    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise InputError(
            f"n_jobs is {n_jobs!r}; give a number of threads, or -1 for all cores."
        )
    if (
        len(items) < 2
        or (threads := _thread_count(n_jobs)) == 1
        or getattr(_worker, "busy", False)
    ):
        return [task(item) for item in items]
    return list(_pool(threads, os.getpid()).map(task, items))


def on_workers(
    task: Callable[[Item], Result], items: Sequence[Item], n_jobs: int = -1
) -> list[Result]:
    """Map over the backend of `joblib.parallel_config`, or else threads. Tasks must return their effects."""
    import joblib

    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False) or getattr(_worker, "busy", False):
        return on_threads(task, items, n_jobs)
    return list(
        joblib.Parallel(n_jobs=n_jobs)(
            joblib.delayed(_alone)(task, item) for item in items
        )
    )


def progress(
    description: str, show: bool, total: float | None = None, unit: str = "it"
) -> Any:
    """A bar on standard error that appears once a run has taken two seconds, in a terminal or a notebook."""
    watched = "ipykernel" in sys.modules or (
        sys.stderr is not None and sys.stderr.isatty()
    )
    if not show or not watched or getattr(_worker, "busy", False):
        return _NoBar()
    from tqdm import tqdm

    return tqdm(
        desc=description,
        total=total,
        unit=unit,
        delay=2,
        leave=False,
        unit_scale=total is None,
    )


class _NoBar(nullcontext):
    """Even a disabled tqdm takes longer to make than a small fit does."""

    def __enter__(self) -> "_NoBar":
        return self

    def update(self, steps: float = 1) -> None:
        pass


def _thread_count(n_jobs: int) -> int:
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


@cache
def _cores() -> int:
    import joblib

    return int(joblib.cpu_count())


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """One pool per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(
        threads, initializer=setattr, initargs=(_worker, "busy", True)
    )


def _alone(task: Callable[[Item], Result], item: Item) -> Result:
    """Run a task on a worker whose neighbours already fill the other cores."""
    _worker.busy = True
    try:
        return task(item)
    finally:
        _worker.busy = False
