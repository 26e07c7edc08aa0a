"""The file of anything that is saved: a zip of one JSON description and flat arrays."""

import json
import zipfile
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np

from ...core.errors import InputError, KintegError, TooLargeError
from ..files import MAX_BYTES, FilePath, read_bytes, replacing
from .arrays import FLOATS, Arrays, Json, require

_ZIP_OVERHEAD = 10_000  # bytes, for the zip file's own entries
_LONGEST_CAUSE = 100  # characters, since an error can quote much of a damaged file
_QUICKEST = 1  # level of compression
# What a file that is cut short, altered or foreign makes the libraries raise.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class Container:
    """One kind of saved file."""

    format: str
    version: int
    description: str
    """The name of the JSON member."""
    origin: str
    """Where such files come from, for a user who has given another."""
    compressed: bool = False

    def write(self, path: FilePath, facts: Json, arrays: Mapping[str, Any]) -> None:
        description = {"format": self.format, "version": self.version, **facts}
        description["arrays"] = list(arrays)
        members = {self.description: json.dumps(description).encode()}
        for name, array in arrays.items():
            members[f"{name}.f8"] = np.asarray(array, FLOATS).tobytes()
        _check_size(sum(map(len, members.values())), "The model")
        method = zipfile.ZIP_DEFLATED if self.compressed else zipfile.ZIP_STORED
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            for name, content in members.items():
                # A bare ZipInfo has a fixed date, so one model always gives one file.
                archive.writestr(zipfile.ZipInfo(name), content, method, _QUICKEST)

    def read[Content](
        self, path: FilePath, build: Callable[[Json, Arrays], Content]
    ) -> Content:
        """Whatever goes wrong in `build` is put down to a damaged file."""
        content = read_bytes(path)
        try:
            with zipfile.ZipFile(BytesIO(content)) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
                _check_size(unpacked, str(path))
                description = json.loads(archive.read(self.description))
                require(description["format"] == self.format, "format")
                version = description["version"]
                require(version >= 1, "format")
                if version <= self.version:
                    return build(description, Arrays(archive, description["arrays"]))
        except _DAMAGE as error:
            raise self._damaged(path, error) from None
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{self.version}. Upgrade kinteg_pgm."
        )

    def holds(self, path: FilePath) -> bool:
        """Whether a file is meant as one of this kind. A workbook is a zip file too."""
        with suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
            return self.description in archive.namelist()
        return False

    def _damaged(self, path: FilePath, error: Exception) -> InputError:
        readable = isinstance(error, KintegError | zipfile.BadZipFile)
        cause = str(error) if readable else repr(error)
        return InputError(
            f"{path} is damaged, or is no saved model ({cause[:_LONGEST_CAUSE]}). "
            f"{self.origin}"
        )


def _check_size(size: int, what: str) -> None:
    if size > MAX_BYTES - _ZIP_OVERHEAD:
        raise TooLargeError(
            f"{what} holds {size:,} bytes, and a saved model may hold {MAX_BYTES:,}."
        )
