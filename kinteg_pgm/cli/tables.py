"""The commands that read table files."""

from pathlib import Path
from typing import Annotated, Any

import typer

from ..core.errors import InputError, check_choice
from . import options
from .options import Given, Json, MemoryLimit, Query, Seed, Texts
from .output import Output, records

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


def check(
    files: Files,
    weights: Weights = None,
    rename: Rename = None,
    state_names: States = None,
    count: Count = None,
    across: Across = None,
    ignore: Ignore = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Show how tables were read, and where they disagree."""
    from ..knowledge.display import number

    reading = {
        "count": count,
        "across": across,
        "ignore": ignore,
        "decimal": decimal,
        "encoding": encoding,
    }
    kb, output = (
        _read(files, weights, rename, state_names, reading, []),
        Output(as_json),
    )
    conflicts = kb.conflicts()
    output.add("tables", repr(kb), records(kb.overview().reset_index()))
    output.add("variables", kb.domain.overview().to_string(), kb.state_names)
    listed = f"Conflicts, worst first\n{conflicts.to_string(index=False, max_rows=40, float_format=number)}"
    output.add(
        "conflicts",
        listed if len(conflicts) else "The tables agree on all shared variables.",
        records(conflicts),
    )
    output.print()


def integrate(
    files: Files,
    query: Query = None,
    given: Given = None,
    method: Annotated[
        str, typer.Option(help="mre (minimum relative entropy) or barycenter.")
    ] = "mre",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Save the model there.")
    ] = None,
    weights: Weights = None,
    prior: Annotated[
        list[Path] | None, typer.Option(help="mre: a table file or a saved model.")
    ] = None,
    zeros: Annotated[
        str | None,
        typer.Option(help="mre: keep, or relax if a zero is only unobserved."),
    ] = None,
    tol: Annotated[
        float | None, typer.Option(help="mre: the largest error of a cell.")
    ] = None,
    solver: Annotated[
        str | None,
        typer.Option(help="mre: auto, scaling, lbfgs, newton or stochastic."),
    ] = None,
    minimax: Annotated[
        bool, typer.Option("--minimax", help="barycenter: use the minimax weights.")
    ] = False,
    rename: Rename = None,
    state_names: States = None,
    count: Count = None,
    across: Across = None,
    ignore: Ignore = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    memory_limit: MemoryLimit = None,
    seed: Seed = None,
    as_json: Json = False,
) -> None:
    """Build one model from tables, query it, and show how far each table moved."""
    import kinteg_pgm as kp

    check_choice("--method", method, ["mre", "barycenter"])
    own: dict[str, dict[str, Any]] = {
        "mre": {"prior": prior, "zeros": zeros, "tol": tol, "solver": solver},
        "barycenter": {"minimax": minimax or None},
    }
    for name in (
        name
        for other in own.keys() - {method}
        for name, value in own[other].items()
        if value is not None
    ):
        raise InputError(
            f"--{name} does not apply to --method {method}. Leave one of them out."
        )
    if output and output.suffix.lower() in (".csv", ".tsv", ".txt", ".xlsx", ".uai"):
        raise InputError(
            f"--output is {output}, but a saved model is no {output.suffix} file. Name it *.kinteg."
        )
    if given and not query:
        raise InputError("--given needs a --query. Name the variable to ask about.")
    if output and any(
        output.exists() and output.samefile(file)
        for file in files + (prior or [])
        if file.exists()
    ):
        raise InputError(
            f"--output is {output}, which is also an input. Choose another file."
        )
    reading = {
        "count": count,
        "across": across,
        "ignore": ignore,
        "decimal": decimal,
        "encoding": encoding,
    }
    kb = _read(files, weights, rename, state_names, reading, prior or [])
    settings: dict[str, Any] = {
        name: value
        for name, value in (own["mre"] | {"memory_limit": memory_limit}).items()
        if value is not None
    }
    if prior:
        settings["prior"] = _prior(prior, kb, rename, reading)
    if method == "mre":
        model = kp.min_relative_entropy(kb, seed=seed, **settings)
    else:
        model = kp.barycenter(kb, "minimax" if minimax else None, seed=seed, **settings)
    results = Output(as_json)
    if query:
        results.query(
            model, options.variables(model, query), options.evidence(model, given), seed
        )
    assert model.report is not None
    results.report(model.report)
    if output:
        kp.save(model, output)
    results.print()


def _read(
    files: list[Path],
    weights: str | None,
    rename: Texts,
    states: Texts,
    reading: dict,
    prior: list[Path],
) -> Any:
    from ..io.tables import read_table_files, read_tables
    from ..io.tables.spelling import key

    try:
        numbers = (
            None
            if weights is None
            else [float(weight) for weight in weights.split(",")]
        )
    except ValueError:
        raise InputError(
            f"--weights is {weights!r}; give a number for each table, such as 1,2,1."
        ) from None
    declared: dict[Any, list[str]] = {
        name: text.split(",")
        for name, text in options.pairs("--state-names", states, "VARIABLE=A,B").items()
    }
    renamed = options.pairs("--rename", rename, "OLD=NEW")
    if renamed and prior:  # a name that only the prior has is no mistake
        present = {
            key(name)
            for table in read_table_files(files, **reading)
            for name in table.variables
        }
        renamed = {old: new for old, new in renamed.items() if key(old) in present}
    return read_tables(
        files, renamed, weights=numbers, state_names=declared or None, **reading
    )


def _prior(paths: list[Path], kb: Any, rename: Texts, reading: dict) -> Any:
    from ..io.saved import is_saved, load
    from ..io.tables import read_table_files

    if len(paths) == 1 and is_saved(paths[0]):
        return load(paths[0])
    return {
        t.name: t
        for t in read_table_files(
            paths, options.pairs("--rename", rename, "OLD=NEW"), like=kb, **reading
        )
    }
