"""The table of commands, and how each way of ending becomes an exit status."""

import atexit
import io
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated

import typer

from covaria import __version__
from covaria.cli import authoring, doses, jobs, qualify, record, relevance, report, study

_MODULES = jobs, authoring, study, doses, qualify, record, relevance, report
COMMANDS: list[Callable[..., None]] = [each for module in _MODULES for each in module.COMMANDS]


def _version(asked: bool) -> None:
    if asked:
        print(f"covaria {__version__}")
        raise typer.Exit


def covaria(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Population PK fits, covariate searches and simulation studies, all recorded.

    \b
    covaria init data.csv                write a first spec
    covaria run data.model               fit it, or run its search or study
    covaria why last "cl ~ power(wt)"    explain a decision
    """


def _app(arguments: list[str]) -> typer.Typer:
    """Only a command that is named gets its options: all of them take a sixth of `--help`."""
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(covaria)
    for command in COMMANDS:
        whole = command.__name__ in arguments or not arguments  # A shell that completes gives none.
        app.command(command.__name__, help=command.__doc__)(command if whole else lambda: None)
    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        # Windows would otherwise write to a file or pipe in a code page that lacks most letters.
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    # The matrices are small, and these threads would only be slow to start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    statuses: list[object] = []
    atexit.register(_leave, statuses)  # The first to be registered is the last to run.
    try:
        execute(sys.argv[1:])
    except SystemExit as ending:
        statuses.append(ending.code)
        raise


def _leave(statuses: list[object]) -> None:
    """Saves Python from taking 600 modules apart. If the output fails, it does, and says so."""
    with suppress(OSError):
        match statuses:
            case [int(status)]:
                for stream in filter(None, (sys.stdout, sys.stderr)):
                    stream.flush()
                os._exit(status)


def execute(arguments: list[str]) -> None:
    """Exits with 0 when done, 1 if the job failed, 2 if input was refused and 130 on Ctrl-C."""
    try:
        _app(arguments)(arguments, prog_name="covaria")
    except Exception as error:
        if not type(error).__module__.startswith("covaria."):
            raise
        from covaria.compiler.errors import Refusal
        from covaria.runtime.display import printable

        print(printable(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, Refusal) else 1)
