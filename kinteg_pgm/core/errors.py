"""The errors that the library raises, and the checks that many modules share."""

import threading
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from itertools import islice
from numbers import Integral
from typing import Any, cast

MAX_CELLS = 100_000_000
"""The most cells of one table, or of all tables together: 800 MB for each copy."""

_LONGEST_NUMBER = 10**15  # a larger one is clearer as a power of ten
_LARGEST_COUNT = 2**62  # kernels count in 64 bits
_DIGITS_PER_BIT = 0.30102  # just under log10(2), so that "over" stays true

_on_command_line = threading.Event()


class KintegError(Exception):
    """Base of every error that the library raises on purpose."""


class InputError(KintegError, ValueError):
    """A table, file or argument is malformed or ambiguous."""


class InfeasibleError(KintegError):
    """Zeros or evidence provably leave no possible state."""


class TooLargeError(KintegError):
    """The request is past a size limit, or needs more memory than is free."""


class ConvergenceError(KintegError):
    """The tolerance was missed.

    Parameters
    ----------
    message : str
        What was missed, and the remedy.
    model : Model, optional
        The best fit so far, if a fit failed. It is kept as an attribute.
    diagnostics : Diagnostics, optional
        What the chains did, if they failed. It is kept as an attribute.
    """

    def __init__(
        self, message: str, model: Any = None, diagnostics: Any = None
    ) -> None:
        super().__init__(message)
        self.model = model
        self.diagnostics = diagnostics


def option(name: str, value: str | None = None) -> str:
    """An option for a message, as the user would type it: in Python, or as a flag."""
    if _on_command_line.is_set():
        flag = "--" + name.replace("_", "-")
        return flag if value is None else f"{flag} {value}"
    return name if value is None else f'{name}="{value}"'


def keyword(name: str, value: object = None) -> str:
    """An option of a statement, which the command takes as a key of a TOML file."""
    if _on_command_line.is_set():
        return f"the TOML key {name}" + ("" if value is None else f" = {value!r}")
    return f"{name}=" + ("" if value is None else repr(value))


def table_keyword(name: str, value: object = None) -> str:
    """The same, for a user who may not have met `Table` yet."""
    if _on_command_line.is_set():
        return keyword(name, value)
    return f"Table(..., {keyword(name, value)})"


@contextmanager
def command_line() -> Iterator[None]:
    """Within this, messages spell options as flags, on every thread."""
    _on_command_line.set()
    try:
        yield
    finally:
        _on_command_line.clear()


def quoted(items: Iterable[object], most: int = 12) -> str:
    """The first few items, for a message."""
    shown = [repr(item) for item in islice(items, most + 1)]
    if len(shown) > most:
        shown[most] = "..."
    return ", ".join(shown)


def check_cells(cells: int, what: str, remedy: str, limit: int = MAX_CELLS) -> None:
    """Refuse an array before it is allocated.

    `cells` must be a Python int, which cannot overflow.
    """
    if cells > limit:
        raise TooLargeError(
            f"{what} would have {_size(cells)} cells, and the limit is {limit:,}. "
            f"{remedy}"
        )


def within_memory[Call: Callable[..., Any]](call: Call) -> Call:
    """For a public call that can need more memory than a small machine has."""

    @wraps(call)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return call(*args, **kwargs)
        except MemoryError as error:
            raise TooLargeError(
                f"{call.__qualname__} ran out of memory ({error}). Ask for less at "
                "once, lower any memory_limit, or use a machine with more."
            ) from None

    return cast(Call, guarded)


def check_count(name: str, value: Any, least: int = 0) -> int:
    """An argument that must be a whole number. A float such as 1e6 is one."""
    if not _is_whole(value) or int(value) < least:
        raise InputError(
            f"{name} is {value!r}; give a whole number of at least {least}."
        )
    if int(value) > _LARGEST_COUNT:
        raise TooLargeError(f"{name} is {_size(int(value))}; give a smaller number.")
    return int(value)


def check_flag(name: str, value: Any) -> bool:
    """An argument that must be True or False. The text "no" would count as True."""
    is_scalar = value is None or getattr(value, "shape", ()) == ()
    if not is_scalar or value not in (True, False, None):
        raise InputError(f"{name} is {value!r}; give True or False.")
    return bool(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """An argument that must be one of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} is {value!r}; choose one of {quoted(choices)}.")


def check_labels(name: str, value: Any) -> list[Any]:
    """An argument that is one label or a list of them. A tuple is one label."""
    is_list = isinstance(value, Iterable) and not isinstance(value, str | tuple)
    labels = list(value) if is_list or value == () else [value]
    if not all(isinstance(label, Hashable) for label in labels):
        raise InputError(f"{name} is {value!r}; give one name or a list of names.")
    return labels


def is_among(label: Any, labels: Collection[Any]) -> bool:
    """Whether a user's value is one of some labels. A list or an array is none."""
    return isinstance(label, Hashable) and label in labels


def _is_whole(value: Any) -> bool:
    if isinstance(value, float):
        return value.is_integer()
    return isinstance(value, Integral) and not isinstance(value, bool)


def _size(cells: int) -> str:
    if cells < _LONGEST_NUMBER:
        return f"{cells:,}"
    exponent = int((cells.bit_length() - 1) * _DIGITS_PER_BIT)
    return f"over 10^{exponent}"
