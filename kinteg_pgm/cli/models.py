"""The commands that use a saved model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..core.errors import InputError, quoted
from . import options
from .options import Given, Json, MemoryLimit, Query, Seed, Texts
from .output import Output

if TYPE_CHECKING:
    import pandas as pd

    from ..model.model import Model

ModelFile = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="From `kinteg integrate -o`, or a .uai file."),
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
    names: Annotated[
        Texts,
        typer.Argument(
            metavar="[VARIABLE]...", help="By default, each variable alone."
        ),
    ] = None,
    query: Query = None,
    given: Given = None,
    memory_limit: MemoryLimit = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Show the distribution of some variables, given evidence."""
    model, output = _load(path, memory_limit), Output(as_json)
    evidence, asked = (
        options.evidence(model, given),
        options.variables(model, (names or []) + (query or [])),
    )
    if asked:
        output.query(model, asked, evidence, seed)
    else:
        output.marginals(model, evidence, seed)
    output.print()


def sample(
    path: ModelFile,
    size: Annotated[int, typer.Option("--size", "-n", help="The number of rows.")] = 10,
    given: Given = None,
    output: RowsFile = None,
    raw: Raw = False,
    memory_limit: MemoryLimit = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Draw random rows."""
    model = _load(path, memory_limit, output)
    _deliver(
        model.sample(size, options.evidence(model, given), seed), output, raw, as_json
    )


def population(
    path: ModelFile,
    size: Annotated[
        int | None,
        typer.Option("--size", "-n", help="[default: the tables' common total]"),
    ] = None,
    output: RowsFile = None,
    raw: Raw = False,
    memory_limit: MemoryLimit = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Make individuals whose tables match the model's as closely as whole numbers allow."""
    import kinteg_pgm as kp

    model = _load(path, memory_limit, output)
    if size is None:
        totals = sorted({round(total) for total in model.kb.totals}) if model.kb else []
        if len(totals) != 1 or totals[0] < 2:
            raise InputError(
                f"The model's tables have no common count (their totals are [{quoted(totals)}]). Give --size."
            )
        size = totals[0]
    _deliver(kp.population(model, size, seed), output, raw, as_json)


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


def _deliver(rows: "pd.DataFrame", path: Path | None, raw: bool, as_json: bool) -> None:
    from ..io.rows import write_rows, write_text

    if path:
        write_rows(rows, path, raw)
        output = Output(as_json)
        output.add(
            "written",
            f"Wrote {len(rows):,} rows to {path}",
            {"rows": len(rows), "path": str(path)},
        )
        output.print()
    elif as_json:
        print(
            rows.rename(columns=str).to_json(
                orient="records", default_handler=str, date_format="iso"
            )
        )
    else:
        write_text(rows, sys.stdout, raw)
