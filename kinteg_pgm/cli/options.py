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
NoBounds = Annotated[
    bool, typer.Option("--no-bounds", help="Skip the range that the tables allow.")
]
MemoryLimit = Annotated[
    float | None, typer.Option(help="Bytes for exact inference. [default: 2e9]")
]


def parse_pairs(flag: str, texts: Texts, form: str) -> dict[str, str]:
    """Each NAME=VALUE, split at its first equals sign. `form` is for the message."""
    pairs: dict[str, str] = {}
    for text in texts or ():
        name, sign, value = text.partition("=")
        if not sign or pairs.get(name, value) != value:
            raise InputError(
                f"{flag} is {text!r}; write {form}, and give each name once."
            )
        pairs[name] = value
    return pairs


def parse_variables(model: "Model", texts: Texts) -> list[Any]:
    """The model's variables that the texts name."""
    return [_match_label(text, model.variables) for text in texts or ()]


def parse_evidence(model: "Model", texts: Texts) -> dict[Any, Any]:
    """Each VARIABLE=STATE, in the model's labels."""
    evidence: dict[Any, Any] = {}
    for text in texts or ():
        name, state_text = _split_assignment(model, text)
        state = _match_label(
            state_text, model.domain.with_derived.state_names.get(name, ())
        )
        if evidence.get(name, state) != state:
            raise InputError(
                f"--given has both {evidence[name]!r} and {state!r} for {name!r}; "
                "keep one."
            )
        evidence[name] = state
    return evidence


def _split_assignment(model: "Model", text: str) -> tuple[Any, str]:
    """Split at the first equals sign that ends a variable's name.

    Names and states may hold equals signs too.
    """
    if "=" not in text:
        raise InputError(
            f"--given is {text!r}; write VARIABLE=STATE, "
            f"with one of {quoted(model.variables, 40)}."
        )
    for i, character in enumerate(text):
        if character == "=":
            name = _match_label(text[:i], model.variables)
            if name in model.domain.with_derived.index:
                return name, text[i + 1 :]
    unknown, _, state = text.partition("=")  # the model will name the mistake
    return unknown, state


def _match_label(text: str, labels: Iterable[Any]) -> Any:
    """The label written as `text`, at least but for case and outer spaces.

    If there is none, the text itself.
    """
    from ..io.tables.spelling import Spellings

    return Spellings(labels).find(text)
