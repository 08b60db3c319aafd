"""The `pysurr` program: finds its commands and turns errors into messages and exit statuses."""

import gc
import io
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from cosim.errors import InputError, RunError


def command_names() -> list[str]:
    return sorted(path.stem for path in Path(__file__).with_name("commands").glob("[a-z]*.py"))


def _app(names: list[str]) -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in names:
        app.command(name)(import_module(f"pysurr.cli.commands.{name}").command)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("pysurr"))
        raise typer.Exit


def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Turn slow FMUs into fast, checked surrogates, and co-simulate them."""


def _fail(message: object, status: int) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    gc.set_threshold(50_000)  # importing makes many objects and no garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # to end compilers and remove drafts, as after Ctrl-C
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows has no Ω
        sys.stdout.reconfigure(errors="backslashreplace")
    names = command_names()
    try:
        _app([name for name in names if name in sys.argv[1:2]] or names)(prog_name="pysurr")
    except InputError as error:
        _fail(error, 2)
    except (RunError, OSError) as error:
        _fail(error, 1)
    finally:
        gc.freeze()  # or Python searches all that was imported for garbage, several times, on its way out
