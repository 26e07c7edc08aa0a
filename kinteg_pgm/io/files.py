"""Reading and replacing whole files, with errors that a user can act on."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..core.errors import InputError, TooLargeError

MAX_BYTES = 500_000_000
"""The largest file that is read whole. Parsing it takes several times that memory."""

FilePath = str | os.PathLike[str]

_BYTE_ORDER_MARK = "\ufeff"


def as_path(path: FilePath) -> Path:
    """A user's path, checked and with `~` expanded."""
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"Expected the path of a file, not {path!r:.80}.")
    return Path(os.path.expanduser(path))


def check_bytes(size: int, what: str) -> None:
    """Refuse a file before it is read."""
    if size > MAX_BYTES:
        raise TooLargeError(
            f"{what} has {size:,} bytes, and the limit is {MAX_BYTES:,}. "
            "Split it into smaller files."
        )


def read_bytes(path: FilePath) -> bytes:
    path = as_path(path)
    try:
        check_bytes(path.stat().st_size, str(path))
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Give the path of a readable file."
        ) from None


def read_text(
    path: FilePath,
    encoding: str | None = None,
    encoding_option: str = "encoding",
    remedy: str = "",
) -> str:
    """A file's text, without a byte-order mark, and with each line end as a line feed.

    The encoding is UTF-8 by default. Messages call it `encoding_option`, since only
    some commands have a flag for it. `remedy` replaces the advice to give it.
    """
    content = read_bytes(path)
    encoding = encoding or "utf-8"
    remedy = remedy or (
        f"Save it as UTF-8 text, or give its {encoding_option}, "
        "such as 'cp1252' (Windows) or 'utf-16' (Unicode text)."
    )
    try:
        text = content.decode(encoding)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        byte = content[error.start]
        raise InputError(
            f"{path}, line {line}: the byte {byte:#04x} is not {encoding} text. "
            f"{remedy}"
        ) from None
    except LookupError, TypeError, ValueError:
        raise InputError(
            f"{encoding_option} is {encoding!r}; "
            "give a name such as 'utf-8', 'cp1252' or 'utf-16'."
        ) from None
    if "\0" in text:
        raise InputError(
            f"{path} has zero bytes in it, so it is not {encoding} text. {remedy}"
        )
    text = text.removeprefix(_BYTE_ORDER_MARK)
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """A path to write to, whose file replaces `path` in one step if the block succeeds.

    It has the same extension, so writers that go by that work. An existing file keeps
    its permissions, and a new one gets those that its folder gives.
    """
    # Write through a link, as open() does.
    target = Path(os.path.realpath(as_path(path)))
    if os.path.exists(target) and not os.path.isfile(target):
        raise InputError(
            f"Cannot write {path}: it is a folder or a device. Give the path of a file."
        )
    # Not from tempfile, whose files and folders are private. On Windows a file stays
    # so after it is moved out of such a folder.
    draft = target.with_name(f".kinteg-{uuid.uuid4().hex}{as_path(path).suffix}")
    try:
        # The draft of a private file is private too, and its owner can write it.
        mode = target.stat().st_mode | 0o600 if target.exists() else 0o666
        draft.touch(mode, exist_ok=False)
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check the folder and its space."
        ) from None
