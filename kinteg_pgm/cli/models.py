"""The commands that use a saved model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import InputError, quoted
from .options import (
    Given,
    Json,
    MemoryLimit,
    NoBounds,
    Query,
    Seed,
    Texts,
    parse_evidence,
    parse_variables,
)
from .output import Output

if TYPE_CHECKING:
    import pandas as pd

    from ..model.model import Model

ModelFile = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="From `kinteg integrate -o`, or a .uai file."),
]
Variables = Annotated[
    Texts,
    typer.Argument(metavar="[VARIABLE]...", help="By default, each variable alone."),
]
SampleSize = Annotated[int, typer.Option("--size", "-n", help="The number of rows.")]
PopulationSize = Annotated[
    int | None,
    typer.Option("--size", "-n", help="[default: the tables' common total]"),
]
RowsFile = Annotated[
    Path | None,
    typer.Option("--output", "-o", help="A .csv, .tsv or .xlsx file. [default: print]"),
]
Raw = Annotated[
    bool,
    typer.Option(
        "--raw", help="In CSV, put no apostrophe before labels that look like formulas."
    ),
]


def query(
    path: ModelFile,
    names: Variables = None,
    query: Query = None,
    given: Given = None,
    no_bounds: NoBounds = False,
    memory_limit: MemoryLimit = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Show the distribution of some variables, given evidence."""
    model = _load(path, memory_limit)
    evidence = parse_evidence(model, given)
    variables = parse_variables(model, (names or []) + (query or []))
    results = Output(as_json, with_bounds=not no_bounds)
    if variables:
        results.add_query(model, variables, evidence, seed)
    else:
        results.add_marginals(model, evidence, seed)
    results.print()


def sample(
    path: ModelFile,
    size: SampleSize = 10,
    given: Given = None,
    output: RowsFile = None,
    raw: Raw = False,
    memory_limit: MemoryLimit = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Draw random rows."""
    model = _load(path, memory_limit, output)
    rows = model.sample(size, parse_evidence(model, given), seed)
    _write_or_print(rows, output, raw, as_json)


def population(
    path: ModelFile,
    size: PopulationSize = None,
    output: RowsFile = None,
    raw: Raw = False,
    memory_limit: MemoryLimit = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Make individuals whose tables match the model's as closely as integers allow."""
    import kinteg_pgm as kp

    model = _load(path, memory_limit, output)
    if size is None:
        size = _common_total(model)
    rows = kp.population(model, size, seed)
    _write_or_print(rows, output, raw, as_json)


def _load(
    path: Path, memory_limit: float | None, output: Path | None = None
) -> "Model":
    import kinteg_pgm as kp

    model = kp.read_uai(path) if path.suffix.lower() == ".uai" else kp.load(path)
    if output and output.exists() and output.samefile(path):
        raise InputError(
            f"--output is {output}, which is the model itself. Choose another file."
        )
    if memory_limit is not None:
        model.memory_limit = memory_limit
    return model


def _common_total(model: "Model") -> int:
    totals = sorted({round(total) for total in _counts_of_everyone(model)})
    # A total of 1 is that of probabilities, which count nobody.
    if len(totals) != 1 or totals[0] <= 1:
        raise InputError(
            "The model's tables have no common count "
            f"(their totals are [{quoted(totals)}]). Give --size."
        )
    return totals[0]


def _counts_of_everyone(model: "Model") -> list[float]:
    """The totals of the tables of the whole population; of exact ones, if any."""
    from ..knowledge.samples import hard, population_totals

    if not model.kb:
        return []
    table_set = model.kb.table_set
    if not table_set.statements:
        return table_set.totals.tolist()
    totals = population_totals(table_set)
    counted = totals > 0
    exact = counted & hard(table_set)
    return totals[exact if exact.any() else counted].tolist()


def _write_or_print(
    rows: "pd.DataFrame", path: Path | None, raw: bool, as_json: bool
) -> None:
    from ..io.rows import write_rows, write_text

    if path:
        write_rows(rows, path, raw)
        results = Output(as_json)
        text = f"Wrote {len(rows):,} rows to {path}"
        results.add("written", text, {"rows": len(rows), "path": str(path)})
        results.print()
    elif as_json:
        rows = rows.rename(columns=str)
        print(rows.to_json(orient="records", default_handler=str, date_format="iso"))
    else:
        write_text(rows, sys.stdout, raw)
