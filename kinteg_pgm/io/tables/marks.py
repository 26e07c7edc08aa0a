"""What a file's cells may hold besides counts, because of what is stated about them."""

import re
from collections.abc import Collection
from typing import NamedTuple

from .numbers import is_number
from .spelling import key

_MINUS = re.compile(r"\s*[-\u2212](?=[\d.,])")
# A dash is not among them: many offices print it for zero.
_UNKNOWN = re.compile(r"|\.+|:|\*+|\?|[xc]|\([xdsc]\)|\[[xc]\]|n/?a|nan|<=? ?\d+")


class Marks(NamedTuple):
    """By default, only counts."""

    missing: Collection[str] | None = None
    """If cells may be unknown, the keys of any marks for that besides the usual."""
    negative: bool = False
    given: Collection[str] = ()
    """The keys of the variables that the table is conditional on."""
    is_rough: bool = False
    """Whether totals need not be the sums of the cells shown."""
    own_totals: bool = False
    """Whether the file's totals are wanted, instead of its cells."""
    are_figures: bool = False
    """Whether each number stands alone, as a mean does. None is then a sum."""

    def is_unknown(self, text: str) -> bool:
        if self.missing is None:
            return False
        return key(text) in self.missing or bool(_UNKNOWN.fullmatch(key(text)))

    def unsigned(self, text: str) -> str:
        minus = self.negative and _MINUS.match(text)
        return text[minus.end() :] if minus else text

    def is_number(self, text: str) -> bool:
        return is_number(self.unsigned(text))


COUNTS = Marks()
