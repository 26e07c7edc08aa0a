"""Numbers as people write them, with either decimal mark."""

import re

DECIMAL_MARKS = (".", ",")

_OTHER_MARK = {".": ",", ",": "."}
# Spaces of four widths, and the Swiss apostrophe in two forms.
_GROUP_SEPARATORS = " \u00a0\u2009\u202f'\u2019"


def _pattern(mark: str) -> re.Pattern[str]:
    separator = f"[{_OTHER_MARK[mark]}{_GROUP_SEPARATORS}]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{separator}\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)"
    exponent = r"(?:[eE][-+]?\d+)?"
    percent = r"(?:\s?%)?"
    return re.compile(rf"\s*\+?{digits}{exponent}{percent}\s*")


NUMBER = {mark: _pattern(mark) for mark in DECIMAL_MARKS}
"""For each decimal mark, the numbers of at least 0 that are written with it."""


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in NUMBER.values())


def parse_numbers(texts: list[str], mark: str) -> list[float]:
    """The values of texts that match `NUMBER[mark]`. A percent sign is ignored."""
    dropped = _OTHER_MARK[mark] + _GROUP_SEPARATORS + "%"
    # Translating one long text is quicker than translating many short ones.
    plain = ";".join(texts).translate(str.maketrans(mark, ".", dropped))
    return [float(text.strip()) for text in plain.split(";")]
