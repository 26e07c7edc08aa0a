"""The `kinteg` command. Its modules import the library only inside commands, so that --help is quick."""

import re
import sys

import typer

from ..core.errors import KintegError
from . import demo, facies, models, tables

app = typer.Typer(
    help="One joint distribution from many small, conflicting tables.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for _command in (
    demo.demo,
    tables.check,
    tables.integrate,
    models.query,
    models.sample,
    models.population,
):
    app.command()(_command)
app.add_typer(facies.app, name="facies")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="kinteg")
    except KintegError as error:
        message = re.sub(
            r'\b(zeros|solver)="(\w+)"', r"--\1 \2", " ".join(str(error).splitlines())
        )
        message = message.replace(" The error's .model is the best so far.", "")
        print(
            "kinteg: " + re.sub(r"\b(state_names|memory_limit)\b", _as_option, message),
            file=sys.stderr,
        )
        sys.exit(1)


def _as_option(match: re.Match[str]) -> str:
    return "--" + match[0].replace("_", "-")
