"""The command line. Each command's file parses, calls the library and prints.

Command files import the library inside their functions, so that ``--help`` stays quick.
"""

import os
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from modulon.cli.common import complain, describe, exit_status

# Each name is a module of this package with a function `command`.
COMMANDS = (
    "hash",
    "commit",
    "prove",
    "verify",
    "devices",
    "selftest",
    "bench",
    "keygen",
    "keyset",
    "encrypt",
    "decrypt",
    "whichkey",
    "reencrypt",
    "delta",
    "search",
    "report",
    "limit",
    "identify",
    "asymptotics",
    "equivalent",
    "catalogue",
    "pcf",
    "recurrence",
    "shards",
    "directions",
)
# A term such as -n^6 is an argument of these, though it begins as an option does.
_TAKE_TERMS = ("limit", "identify", "asymptotics", "equivalent", "catalogue")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"modulon {version('modulon')}")
        raise typer.Exit


def _options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    show_traceback: Annotated[
        bool, typer.Option("--traceback", help="After an error, print where it was raised.")
    ] = False,
) -> None:
    """Exact arithmetic at hardware speed: commit, encrypt and search."""
    context.obj["traceback"] = show_traceback


def _application(words: Sequence[str] = COMMANDS) -> typer.Typer:
    """Make the program. To start sooner, only the commands among `words` get their options."""
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    for name in COMMANDS:
        command = import_module(f"modulon.cli.{name}").command
        # Left to itself, the list of commands cuts each summary at the end of a line.
        summary = (command.__doc__ or "").partition(".")[0] + "."
        settings: dict[str, object] = {}
        if name in _TAKE_TERMS:  # nor is the h of -cosh(1) a call for help
            asks = ["-h", "--help"] if "-h" in words else ["--help"]
            settings = {"ignore_unknown_options": True, "help_option_names": asks}
        register = app.command(name, short_help=summary, context_settings=settings)
        register(command if name in words else lambda: None)
    return app


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit: with 0; with 1 for bad input, 2 for bad usage or 70 for a bug."""
    try:
        _run(arguments)
    except SystemExit as stop:
        names = {thread.name for thread in threading.enumerate()}
        is_busy = names & {"modulon worker", "modulon compiler"}
        if arguments is None and stop.code and is_busy:
            # A thread that came back from a GPU's driver while Python shut down would abort it.
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(stop.code if isinstance(stop.code, int) else 1)
        raise


def _run(arguments: Sequence[str] | None) -> NoReturn:
    options = {"traceback": False}
    try:
        words = sys.argv[1:] if arguments is None else arguments
        _application(words)(args=words, prog_name="modulon", obj=options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if options["traceback"]:
            traceback.print_exception(error)
        complain(describe(error))
        sys.exit(exit_status(error))
    sys.exit(1)
