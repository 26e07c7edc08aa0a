"""The commands that fill a grid: estimation and simulation."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...core.errors import InputError, check_count
from ..options import Json, Seed, Texts
from ..output import Output
from . import options
from .files import check_outputs, choose_grid, read_image, write_picture

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

At = Annotated[
    Texts,
    options.vector_option(
        "The index of a cell. It can be repeated. [default: the whole grid]"
    ),
]
Realizations = Annotated[
    int, typer.Option("--realizations", "-n", help="How many to draw.")
]
Servo = Annotated[
    float, typer.Option(help="How strongly to hold the transitions; 0 is off.")
]
Jobs = Annotated[int, typer.Option(help="Threads; -1 is all cores.")]


def estimate(
    image: options.ImageFile,
    data: options.RequiredDataFile,
    at: At = None,
    output: options.OutputFile = None,
    picture: options.Picture = None,
    shape: options.Shape = None,
    origin: options.Origin = None,
    spacing: options.Spacing = None,
    proportion: options.Proportion = None,
    neighbours: options.Neighbours = None,
    radius: options.Radius = None,
    image_shape: options.ImageShape = None,
    variable: options.Variable = None,
    data_variable: options.DataVariable = None,
    as_json: Json = False,
) -> None:
    """Facies probabilities from the nearest data, at some cells or over the grid."""
    from ... import facies

    if bool(at) == bool(output or picture):
        raise InputError(
            "Give either --at, to print some cells, "
            "or --output or --picture, for the whole grid."
        )
    check_outputs(picture, output)
    codes = read_image(image, image_shape, variable)
    grid = choose_grid(image, codes, shape, origin, spacing)
    known = grid.read_data(data, data_variable)
    settings = _settings(proportion, neighbours, radius)

    results = Output(as_json)
    if at:
        places = [options.parse_vector("--at", text, int) for text in at]
        table = facies.estimate(codes, places, known, **settings)
        table = table.rename(columns="P({})".format).reset_index()
        results.add_table("places", table.rename_axis(columns=None))
    else:
        maps = facies.estimate_grid(codes, grid.shape, known, **settings)
        shares = _image_proportions(codes)
        shares["estimate"] = [probabilities.mean() for probabilities in maps]
        results.add_table("proportions", shares)
        if output:
            grid.write(output, maps, [f"P({code})" for code in shares["facies"]])
        if picture:
            write_picture(picture, codes, probabilities=maps, data=known)
    results.print()


def simulate(
    image: options.ImageFile,
    data: options.DataFile = None,
    realizations: Realizations = 1,
    seed: Seed = None,
    output: options.OutputFile = None,
    picture: options.Picture = None,
    shape: options.Shape = None,
    origin: options.Origin = None,
    spacing: options.Spacing = None,
    proportion: options.Proportion = None,
    servo: Servo = 1.0,
    neighbours: options.Neighbours = None,
    radius: options.Radius = None,
    n_jobs: Jobs = -1,
    image_shape: options.ImageShape = None,
    variable: options.Variable = None,
    data_variable: options.DataVariable = None,
    as_json: Json = False,
) -> None:
    """Draw realisations that keep the hard data, and write each as a column."""
    from ... import facies

    check_outputs(picture, output)
    codes = read_image(image, image_shape, variable)
    grid = choose_grid(image, codes, shape, origin, spacing)
    known = grid.read_data(data, data_variable)
    count = check_count("--realizations", realizations, 1)
    settings = _settings(proportion, neighbours, radius)

    drawn = facies.simulate(
        codes, grid.shape, known, count, seed, servo=servo, n_jobs=n_jobs, **settings
    )
    if output:
        grid.write(output, drawn, [f"realization_{i + 1}" for i in range(count)])
    if picture:
        write_picture(picture, codes, realizations=drawn, data=known)

    text = f"Realisations: {count:,} of shape {grid.shape}. Hard data: {len(known):,}."
    if not output and not picture:
        text += " Add --output or --picture to keep them."
    summary = {"realizations": count, "shape": grid.shape, "data": len(known)}
    shares = _image_proportions(codes)
    shares["realizations"] = [(drawn == code).mean() for code in shares["facies"]]

    results = Output(as_json)
    results.add("simulation", text, summary)
    results.add_table("proportions", shares)
    results.print()


def _settings(
    proportion: Texts, neighbours: int | None, radius: int | None
) -> dict[str, Any]:
    """The keywords that estimation and simulation share."""
    proportions = options.parse_proportions(proportion)
    return {"proportions": proportions, "neighbours": neighbours, "radius": radius}


def _image_proportions(image: "np.ndarray") -> "pd.DataFrame":
    """A row for each facies, in the order of their codes."""
    import pandas as pd

    shares = pd.Series(image.ravel()).value_counts(normalize=True).sort_index()
    return shares.rename_axis("facies").reset_index(name="image")
