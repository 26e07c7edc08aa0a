"""Numbers as people write them, with either decimal mark."""

import re

GAPS = " '\u2019\u00a0\u2009\u202f"
OTHER = {".": ",", ",": "."}
NUMBER = {
    mark: re.compile(
        rf"\s*\+?(?:(?:\d+|[1-9]\d{{0,2}}(?:[{other}{GAPS}]\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
        r"(?:[eE][-+]?\d+)?(?:\s?%)?\s*"
    )
    for mark, other in OTHER.items()
}


def is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in NUMBER.values())
