"""`kinteg facies`: scan a training image, estimate probabilities and simulate."""

import typer

from . import modelling, scanning

app = typer.Typer(
    help="Facies modelling from a training image in a GSLIB file. "
    "Vectors are written Y,X or Z,Y,X.",
    no_args_is_help=True,
)
app.command()(scanning.scan)
app.command()(scanning.transitions)
app.command()(modelling.estimate)
app.command()(modelling.simulate)
