"""The `pysurr` program: finds its commands and turns errors into messages and exit statuses."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from cosim.errors import InputError, RunError
from pysurr.cli import commands

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for found in pkgutil.iter_modules(commands.__path__):
    app.command(found.name)(import_module(f"{commands.__name__}.{found.name}").command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("pysurr"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Turn slow FMUs into fast, checked surrogates, and co-simulate them."""


def _fail(message: object, status: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    try:
        app(prog_name="pysurr")
    except InputError as error:
        _fail(error, 2)
    except (RunError, OSError) as error:
        _fail(error, 1)
