"""Options that several commands share, and how their text becomes labels."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..core.errors import InputError, quoted

if TYPE_CHECKING:
    from ..model.model import Model

Texts = list[str] | None
Query = Annotated[
    Texts,
    typer.Option(
        "--query", "-q", metavar="VARIABLE", help="Repeat it for a joint table."
    ),
]
Given = Annotated[
    Texts,
    typer.Option(
        "--given", "-g", metavar="VARIABLE=STATE", help="Evidence. It can be repeated."
    ),
]
Seed = Annotated[int | None, typer.Option(help="For results that can be repeated.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
MemoryLimit = Annotated[
    float | None, typer.Option(help="Bytes for exact inference. [default: 2e9]")
]


def pairs(option: str, texts: Texts, form: str) -> dict[str, str]:
    """NAME=VALUE, split at the first equals sign."""
    found: dict[str, str] = {}
    for text in texts or ():
        name, sign, value = text.partition("=")
        if not sign or found.setdefault(name, value) != value:
            raise InputError(
                f"{option} is {text!r}; write {form}, and give each name once."
            )
    return found


def label(text: str, labels: Iterable[Any]) -> Any:
    """The label that is written so, or failing that, so but for case and outer spaces. Else the text itself."""
    from ..io.tables.spelling import key

    written = {str(each): each for each in labels}
    close = [each for name, each in written.items() if key(name) == key(text)]
    return written.get(text, close[0] if len(close) == 1 else text)


def variables(model: "Model", texts: Texts) -> list[Any]:
    return [label(text, model.variables) for text in texts or ()]


def evidence(model: "Model", texts: Texts) -> dict[Any, Any]:
    """Names and states may hold equals signs too, so the split is at the first that ends a variable's name."""
    found: dict[Any, Any] = {}
    for text in texts or ():
        splits = [
            (label(text[:i], model.variables), text[i + 1 :])
            for i, sign in enumerate(text)
            if sign == "="
        ]
        if not splits:
            raise InputError(
                f"--given is {text!r}; write VARIABLE=STATE, with one of {quoted(model.variables, 40)}."
            )
        name, state = next(
            (split for split in splits if split[0] in model.domain.index), splits[0]
        )
        state = label(state, model.domain.state_names.get(name, ()))
        if found.setdefault(name, state) != state:
            raise InputError(
                f"--given has both {found[name]!r} and {state!r} for {name!r}; keep one."
            )
    return found
