"""How work runs: compilation, threads or a cluster, seeds and progress bars."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any, ClassVar

import numba
import numpy as np

from .errors import InputError, check_flag
from .fingerprint import fingerprint

Seed = int | np.random.Generator | np.random.SeedSequence | None

_worker = threading.local()


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compile with Numba, without the GIL, and keep the code on disk if possible."""
    # Full fastmath assumes that there are no infinities, and a zero is -inf here.
    options |= {
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc", "nsz"},
    }
    # The cache's files are named after the function.
    function.__qualname__ += "_" + fingerprint(function.__module__)
    if getattr(numba.config, "BOUNDSCHECK", False):
        function.__qualname__ += "_checked"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(function)


def bare_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that allocates nothing and counts no references, so slices are free."""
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
    """Pause the cycle collector, which would scan many new objects again and again."""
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
    except TypeError, ValueError:
        raise InputError(
            f"seed is {seed!r}; give a whole number from 0, a Generator or None."
        ) from None


def on_threads[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], n_jobs: int = -1
) -> list[Result]:
    """Map over this process's threads, which starts far quicker than joblib does."""
    _check_jobs(n_jobs)
    if len(items) < 2 or _is_worker() or _thread_count(n_jobs) == 1:
        return [task(item) for item in items]
    threads = _thread_count(n_jobs)
    return list(_pool(threads, os.getpid()).map(task, items))


def on_workers[Item, Result](
    task: Callable[[Item], Result], items: Sequence[Item], n_jobs: int = -1
) -> list[Result]:
    """Map over the backend of `joblib.parallel_config`, or else over threads.

    Tasks must return their effects, since they may run in another process.
    """
    import joblib

    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False) or _is_worker():
        return on_threads(task, items, n_jobs)
    return list(
        joblib.Parallel(n_jobs=n_jobs)(
            joblib.delayed(_alone)(task, item) for item in items
        )
    )


def blas_threads(n_jobs: int) -> AbstractContextManager:
    """Within this, BLAS uses at most so many threads. With -1 it is left alone."""
    _check_jobs(n_jobs)
    if n_jobs == -1:
        return nullcontext()
    return _BlasLimit(_thread_count(n_jobs))


class _BlasLimit:
    """BLAS has one setting for the process, so the least of all limits holds."""

    _lock = threading.Lock()
    _limits: ClassVar[list[int]] = []  # of the calls that are running
    _usual: ClassVar[dict[Any, int]] = {}  # each library's own setting
    _applied: ClassVar[dict[Any, int]] = {}

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def __enter__(self) -> None:
        with self._lock:
            self._limits.append(self._threads)
            self._apply()

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._limits.remove(self._threads)
            self._apply()
            if not self._limits:
                self._usual.clear()

    def _apply(self) -> None:
        for library in _blas_libraries("scipy.linalg" in sys.modules):
            path = library.filepath
            if path not in self._usual:
                self._usual[path] = self._applied[path] = library.num_threads
            wanted = min([self._usual[path], *self._limits])
            if wanted != self._applied[path]:
                library.set_num_threads(wanted)
                self._applied[path] = wanted


@cache
def _blas_libraries(with_scipy: bool) -> list[Any]:
    """Finding them takes milliseconds, so it is done again only once SciPy's loads."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def progress(
    description: str, show: bool, total: float | None = None, unit: str = "it"
) -> Any:
    """A bar that appears after two seconds, in a terminal or a notebook."""
    watched = "ipykernel" in sys.modules or (
        sys.stderr is not None and sys.stderr.isatty()
    )
    if not check_flag("show_progress", show) or not watched or _is_worker():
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

    def __enter__(self) -> _NoBar:
        return self

    def update(self, steps: float = 1) -> None:
        pass


def _is_worker() -> bool:
    """Whether this thread's neighbours already fill the other cores."""
    return getattr(_worker, "busy", False)


def _check_jobs(n_jobs: int) -> None:
    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise InputError(
            f"n_jobs is {n_jobs!r}; give a number of threads, or -1 for all cores."
        )


def _thread_count(n_jobs: int) -> int:
    _check_jobs(n_jobs)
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


def _alone[Item, Result](task: Callable[[Item], Result], item: Item) -> Result:
    """Run a task on a worker whose neighbours already fill the other cores."""
    _worker.busy = True
    try:
        return task(item)
    finally:
        _worker.busy = False
