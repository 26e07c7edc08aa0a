"""The options that say how to read table files, and the reading."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..core.errors import InputError
from .options import Texts, parse_pairs

if TYPE_CHECKING:
    from ..io.tables.loading import Loaded
    from ..io.tables.options import Options
    from ..knowledge.base import KnowledgeBase

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        help="CSV, TSV or xlsx tables, or a TOML file of tables and statements.",
    ),
]
Weights = Annotated[
    str | None,
    typer.Option(metavar="W,W,...", help="One for each table. [default: their totals]"),
]
Rename = Annotated[
    Texts,
    typer.Option(metavar="OLD=NEW", help="For a variable that files name differently."),
]
States = Annotated[
    Texts,
    typer.Option(
        metavar="VARIABLE=A,B,...", help="All states, where files list different ones."
    ),
]
Count = Annotated[
    Texts,
    typer.Option(metavar="COLUMN", help="The column of counts, where that is unclear."),
]
Across = Annotated[
    str | None,
    typer.Option(
        metavar="VARIABLE", help="The one across a crosstab that does not name it."
    ),
]
Ignore = Annotated[
    Texts, typer.Option(metavar="NAME", help="A column or sheet to skip.")
]
Decimal = Annotated[
    str | None,
    typer.Option(metavar=".|,", help="The decimal mark, where that is unclear."),
]
Encoding = Annotated[
    str | None,
    typer.Option(help="Of the files, such as cp1252 or utf-16. [default: utf-8]"),
]


@dataclass
class Reader:
    """The options that apply both to the tables and to the prior, as typed."""

    rename: Texts
    count: Texts
    across: str | None
    ignore: Texts
    decimal: str | None
    encoding: str | None

    def load(
        self,
        files: list[Path],
        weights: str | None,
        state_names: Texts,
        has_prior: bool = False,
    ) -> "Loaded":
        from ..io.tables.loading import load_files

        numbers = _parse_weights(weights)
        states = _parse_state_names(state_names)
        return load_files(files, self._options(), numbers, states, has_prior)

    def prior(self, files: list[Path], kb: "KnowledgeBase") -> Any:
        from ..io.tables.loading import load_prior

        return load_prior(files, self._options(), kb)

    def _options(self) -> "Options":
        from ..io.tables.options import checked_options

        rename = parse_pairs("--rename", self.rename, "OLD=NEW")
        return checked_options(
            rename, self.count, self.across, self.ignore, self.decimal, self.encoding
        )


def _parse_weights(text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        return [float(weight) for weight in text.split(",")]
    except ValueError:
        raise InputError(
            f"--weights is {text!r}; give a number for each table, such as 1,2,1."
        ) from None


def _parse_state_names(texts: Texts) -> dict[Any, list[str]] | None:
    if not texts:
        return None
    pairs = parse_pairs("--state-names", texts, "VARIABLE=A,B")
    return {name: states.split(",") for name, states in pairs.items()}
