"""The options that say how to read table files, and the reading."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..core.errors import InputError
from .options import Texts, parse_pairs

if TYPE_CHECKING:
    from ..knowledge.base import KnowledgeBase

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="CSV, TSV or xlsx tables: long form or crosstabs."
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

    def knowledge_base(
        self,
        files: list[Path],
        weights: str | None,
        state_names: Texts,
        has_prior: bool = False,
    ) -> "KnowledgeBase":
        from ..io.tables import read_tables

        numbers = _parse_weights(weights)
        states = _parse_state_names(state_names)
        rename = self._renames()
        if rename and has_prior:  # a name that only the prior has is no mistake
            rename = self._used_in(files, rename)
        return read_tables(
            files, rename, weights=numbers, state_names=states, **self._format()
        )

    def prior(self, files: list[Path], kb: "KnowledgeBase") -> Any:
        """A saved model, or tables by name that are spelled as in `kb`."""
        from ..io.saved import is_saved, load
        from ..io.tables import read_table_files

        if len(files) == 1 and is_saved(files[0]):
            return load(files[0])
        tables = read_table_files(files, self._renames(), like=kb, **self._format())
        return {table.name: table for table in tables}

    def _renames(self) -> dict[str, str]:
        return parse_pairs("--rename", self.rename, "OLD=NEW")

    def _used_in(self, files: list[Path], rename: dict[str, str]) -> dict[str, str]:
        from ..io.tables import read_table_files
        from ..io.tables.spelling import key

        tables = read_table_files(files, **self._format())
        present = {key(name) for table in tables for name in table.variables}
        return {old: new for old, new in rename.items() if key(old) in present}

    def _format(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "across": self.across,
            "ignore": self.ignore,
            "decimal": self.decimal,
            "encoding": self.encoding,
        }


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
