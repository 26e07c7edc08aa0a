"""`kinteg facies`: scan a training image, estimate facies probabilities and simulate."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..core.errors import InputError, check_count
from .options import Json, Seed, Texts, pairs
from .output import Output, records

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

app = typer.Typer(
    help="Facies modelling from a training image in a GSLIB file. Vectors are written Y,X or Z,Y,X.",
    no_args_is_help=True,
)


def _vector(help: str) -> Any:
    return typer.Option(metavar="[Z,]Y,X", help=help)


ImageFile = Annotated[
    Path, typer.Argument(metavar="IMAGE", help="The training image, as a GSLIB grid.")
]
ImageShape = Annotated[
    str | None, _vector("The image's size, if its header does not give it.")
]
Variable = Annotated[
    str | None, typer.Option(help="The image's column, if it has several.")
]
DataFile = Annotated[
    Path | None,
    typer.Option(help="Hard data: a GSLIB point set with x, y, perhaps z, and facies."),
]
DataVariable = Annotated[
    str | None, typer.Option(help="The data's column of facies, if there are several.")
]
Shape = Annotated[str | None, _vector("The grid's size. [default: the image's]")]
Origin = Annotated[
    str | None, _vector("The centre of the grid's first cell. [default: the image's]")
]
Spacing = Annotated[str | None, _vector("The size of a cell. [default: the image's]")]
Proportion = Annotated[
    Texts,
    typer.Option(
        metavar="FACIES=SHARE", help="A target proportion. Give one for each."
    ),
]
Neighbours = Annotated[
    int | None, typer.Option(help="How many known cells to use. [default: 8]")
]
Radius = Annotated[
    int | None,
    typer.Option(help="How many cells away to look. [default: half the image]"),
]
OutputFile = Annotated[
    Path | None, typer.Option("--output", "-o", help="A GSLIB file to write.")
]
Picture = Annotated[
    Path | None, typer.Option(help="A picture to write: .png, .pdf or .svg.")
]


@app.command()
def scan(
    image: ImageFile,
    offset: Annotated[
        Texts,
        _vector("A cell of the configuration. Repeat it. [default: a 3x3 square]"),
    ] = None,
    step: Annotated[int, typer.Option(help="Multiply the offsets by this.")] = 1,
    order: Annotated[int, typer.Option(help="Cells in each table.")] = 2,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A CSV file for the tables.")
    ] = None,
    picture: Picture = None,
    image_shape: ImageShape = None,
    variable: Variable = None,
    as_json: Json = False,
) -> None:
    """Fit a configuration's pair tables, and compare the fit with the joint that the image shows."""
    from .. import facies
    from ..integration.entropy import min_relative_entropy

    job, out = _Job(image, image_shape, variable, picture), Output(as_json)
    square = [
        (0,) * (len(job.image) > 1) + cell for cell in product((-1, 0, 1), repeat=2)
    ]
    given = [_numbers("--offset", text, int) for text in offset or ()] or square
    offsets = [
        tuple(check_count("--step", step, 1) * n for n in cell) for cell in given
    ]
    kb, joint = (
        facies.scan(job.image, offsets, order),
        facies.scan_joint(job.image, offsets),
    )
    model, alone = (
        min_relative_entropy(kb),
        min_relative_entropy(facies.scan(job.image, offsets, 1)),
    )
    assert model.report
    facts = {
        "offsets": offsets,
        "tables": len(kb),
        "placements": int(kb.totals[0]),
        "patterns": len(joint),
    }
    facts |= {
        "max_error": model.report.max_error,
        "divergence": max(0.0, facies.divergence(joint, model)),
    }
    facts |= {"divergence_of_independence": max(0.0, facies.divergence(joint, alone))}
    text = (
        "{tables} tables from {placements:,} placements of the offsets {offsets}\n"
        "The fit reproduces them to {max_error:.1e}.\n"
        "The scanned joint has {patterns:,} patterns. It is {divergence:.3f} nats from the fit, and "
        "{divergence_of_independence:.3f} from independence."
    )
    out.add("scan", text.format(**facts), facts)
    if output:
        _write_tables(output, kb)
    job.finish(out)


@app.command()
def transitions(
    image: ImageFile,
    lags: Annotated[int, typer.Option(help="The longest lag, in cells.")] = 10,
    image_shape: ImageShape = None,
    variable: Variable = None,
    as_json: Json = False,
) -> None:
    """Print the image's transition probabilities along each axis."""
    import pandas as pd

    from .. import facies

    out = Output(as_json)
    found = facies.transitions(
        _Job(image, image_shape, variable).image, check_count("--lags", lags, 1)
    )
    rows = [
        [axis, lag, code, *shares]
        for axis, reach in zip("xyz", found.reach[::-1].tolist())
        for lag in range(1, reach + 1)
        for code, shares in zip(
            found.facies.tolist(), found[tuple(lag * (name == axis) for name in "zyx")]
        )
    ]
    _add(
        out,
        "transitions",
        pd.DataFrame(
            rows, columns=["axis", "lag", "from", *(f"to {k}" for k in found.facies)]
        ),
    )
    out.print()


@app.command()
def estimate(
    image: ImageFile,
    data: Annotated[
        Path,
        typer.Option(
            help="Hard data: a GSLIB point set with x, y, perhaps z, and facies."
        ),
    ],
    at: Annotated[
        Texts,
        _vector("The index of a cell. It can be repeated. [default: the whole grid]"),
    ] = None,
    output: OutputFile = None,
    picture: Picture = None,
    shape: Shape = None,
    origin: Origin = None,
    spacing: Spacing = None,
    proportion: Proportion = None,
    neighbours: Neighbours = None,
    radius: Radius = None,
    image_shape: ImageShape = None,
    variable: Variable = None,
    data_variable: DataVariable = None,
    as_json: Json = False,
) -> None:
    """Facies probabilities from the nearest data, at some cells or over the grid."""
    from .. import facies

    if bool(at) == bool(output or picture):
        raise InputError(
            "Give either --at, to print some cells, or --output or --picture, for the whole grid."
        )
    job, out = (
        _Job(image, image_shape, variable, picture, output, shape, origin, spacing),
        Output(as_json),
    )
    known, options = (
        job.data(data, data_variable),
        _options(proportion, neighbours, radius),
    )
    if at:
        table = facies.estimate(
            job.image, [_numbers("--at", text, int) for text in at], known, **options
        )
        _add(
            out,
            "places",
            table.rename(columns="P({})".format)
            .reset_index()
            .rename_axis(columns=None),
        )
    else:
        maps = facies.estimate_grid(job.image, job.shape, known, **options)
        job.write(maps, [f"P({code})" for code in job.shares.index])
        job.compare(out, "estimate", [grid.mean() for grid in maps])
    job.finish(out, **({} if at else {"probabilities": maps, "data": known}))


@app.command()
def simulate(
    image: ImageFile,
    data: DataFile = None,
    realizations: Annotated[
        int, typer.Option("--realizations", "-n", help="How many to draw.")
    ] = 1,
    seed: Seed = None,
    output: OutputFile = None,
    picture: Picture = None,
    shape: Shape = None,
    origin: Origin = None,
    spacing: Spacing = None,
    proportion: Proportion = None,
    servo: Annotated[
        float, typer.Option(help="How strongly to hold the transitions; 0 is off.")
    ] = 1.0,
    neighbours: Neighbours = None,
    radius: Radius = None,
    n_jobs: Annotated[int, typer.Option(help="Threads; -1 is all cores.")] = -1,
    image_shape: ImageShape = None,
    variable: Variable = None,
    data_variable: DataVariable = None,
    as_json: Json = False,
) -> None:
    """Draw realisations that keep the hard data, and write each as a column."""
    from .. import facies

    job, out = (
        _Job(image, image_shape, variable, picture, output, shape, origin, spacing),
        Output(as_json),
    )
    known, count = (
        job.data(data, data_variable),
        check_count("--realizations", realizations, 1),
    )
    options = _options(proportion, neighbours, radius)
    drawn = facies.simulate(
        job.image, job.shape, known, count, seed, servo=servo, n_jobs=n_jobs, **options
    )
    job.write(drawn, [f"realization_{i + 1}" for i in range(count)])
    text = f"Realisations: {count:,} of shape {job.shape}. Hard data: {len(known):,}."
    facts = {"realizations": count, "shape": job.shape, "data": len(known)}
    out.add(
        "simulation",
        text
        + " Add --output or --picture to keep them." * (not output and not picture),
        facts,
    )
    job.compare(
        out, "realizations", [(drawn == code).mean() for code in job.shares.index]
    )
    job.finish(out, realizations=drawn, data=known)


@dataclass
class _Job:
    """A command's image, grid and files, as typed."""

    path: Path
    image_shape: str | None
    variable: str | None
    picture: Path | None = None
    output: Path | None = None
    grid_shape: str | None = None
    origin: str | None = None
    spacing: str | None = None

    def __post_init__(self) -> None:
        """Fail before the long work, not after it."""
        from ..facies.pictures import new_figure

        for path in filter(None, (self.picture, self.output)):
            if not path.expanduser().parent.is_dir():
                raise InputError(
                    f"Cannot write {path}: there is no folder {path.parent}. Create it first."
                )
        if (
            self.picture
            and self.picture.suffix[1:].lower()
            not in new_figure().canvas.get_supported_filetypes()
        ):
            raise InputError(
                f"--picture is {str(self.picture)!r}; end its name with .png, .pdf or .svg."
            )

    @cached_property
    def image(self) -> "np.ndarray":
        from ..facies import read_grid

        return read_grid(
            self.path,
            _numbers("--image-shape", self.image_shape, int) or None,
            self.variable,
        )

    @cached_property
    def shares(self) -> "pd.Series":
        import pandas as pd

        return pd.Series(self.image.ravel()).value_counts(normalize=True).sort_index()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (
            _numbers("--shape", self.grid_shape, int)
            or self.image.shape[len(self.image) == 1 :]
        )

    @cached_property
    def placement(self) -> dict[str, Any]:
        from ..facies import read_geometry

        own = read_geometry(self.path, self.image.shape)
        return {
            name: _numbers(f"--{name}", getattr(self, name), float)
            or getattr(own, name)
            for name in _PLACEMENT
        }

    def data(
        self, path: Path | None, variable: str | None
    ) -> dict[tuple[int, ...], int]:
        from ..facies import hard_data, read_points

        return (
            hard_data(
                read_points(path), self.shape, variable=variable, **self.placement
            )
            if path
            else {}
        )

    def write(self, grids: "np.ndarray", names: list[str]) -> None:
        from ..facies import write_grid

        if self.output:
            write_grid(self.output, grids, names, **self.placement)

    def compare(self, out: Output, name: str, shares: list[float]) -> None:
        table = self.shares.rename_axis("facies").reset_index(name="image")
        _add(out, "proportions", table.assign(**{name: shares}))

    def finish(self, out: Output, **shown: Any) -> None:
        from ..facies import plot
        from ..io.files import replacing

        if self.picture:
            with replacing(self.picture) as draft:
                plot(self.image, **shown).savefig(draft, dpi=130)
        out.print()


_PLACEMENT = ("origin", "spacing")


def _numbers(option: str, text: str | None, kind: type) -> tuple[Any, ...]:
    try:
        if text is None or text.count(",") in (1, 2):
            return () if text is None else tuple(map(kind, text.split(",")))
    except ValueError:
        pass
    raise InputError(
        f"{option} is {text!r}; write Y,X or Z,Y,X{' in whole numbers' * (kind is int)}, such as 20,30."
    )


def _options(
    proportion: Texts, neighbours: int | None, radius: int | None
) -> dict[str, Any]:
    given = pairs("--proportion", proportion, "FACIES=SHARE")
    try:
        shares = {int(code): float(share) for code, share in given.items()}
    except ValueError:
        raise InputError(
            f"--proportion is {proportion}; write FACIES=SHARE in numbers, such as 1=0.3."
        ) from None
    return {"proportions": shares or None, "neighbours": neighbours, "radius": radius}


def _add(out: Output, name: str, table: "pd.DataFrame") -> None:
    out.add(
        name, table.to_string(index=False, float_format="{:.4f}".format), records(table)
    )


def _write_tables(path: Path, kb: Any) -> None:
    """A row for each cell: the places of its offsets, their facies and the count."""
    import pandas as pd

    from ..io.files import replacing

    rows = [
        (*scope, *codes, round(share * kb.totals[i]))
        for i, scope in enumerate(kb.scopes)
        for codes, share in zip(
            product(*(kb.domain.labels[v] for v in scope)), kb.table(i).flat
        )
    ]
    columns = [
        f"{name}_{i + 1}"
        for name in ("offset", "facies")
        for i in range(len(kb.scopes[0]))
    ]
    with replacing(path) as draft:
        pd.DataFrame(rows, columns=[*columns, "count"]).to_csv(draft, index=False)
