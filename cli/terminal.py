"""Results go to standard output. Messages, progress and questions go to standard error."""

import json
import logging
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from typing import TYPE_CHECKING

import typer

from covaria.runtime.display import WIDTH, Part, Shown, as_text, printable
from covaria.runtime.runs.facts import jsonable

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 1.0


def present(result: Shown, as_json: bool) -> None:
    """Prints a result, and exits with status 1 unless it is ok."""
    if as_json:
        print_json(result.to_dict())
    else:
        print_parts(result.parts())
    if not result.ok:
        raise typer.Exit(1)


def print_json(value: object) -> None:
    print(json.dumps(jsonable(value), indent=2, default=str))


def print_parts(parts: Iterable[Part], width: int = WIDTH) -> None:
    print(as_text(parts, shutil.get_terminal_size().columns if sys.stdout.isatty() else width))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def confirm(plan: str) -> bool:
    """Without a terminal there is nobody to ask, and the answer is yes."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return True
    say(plan)
    return typer.confirm("Run this search?", default=True, err=True)


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


class Bar:
    """Appears at a terminal once the work has proved to be long."""

    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._due = stack, monotonic() + _QUIET_SECONDS
        self._progress: Progress | None = None

    def __call__(self, doing: str, done: int, total: int | None = None, /) -> None:
        if self._progress is None and monotonic() > self._due and sys.stderr.isatty():
            self._progress = self._stack.enter_context(_progress())
            self._progress.add_task(doing, completed=done, total=total)
        if self._progress:
            task = self._progress.task_ids[0]
            self._progress.update(task, description=doing, completed=done, total=total)


@contextmanager
def working() -> Iterator[Bar]:
    """Shows the work's messages and progress, and says what Ctrl-C has left."""
    logger, messages = logging.getLogger("covaria"), _Messages()
    logger.setLevel(logging.INFO)
    logger.addHandler(messages)
    try:
        with ExitStack() as stack:
            yield Bar(stack)
    except KeyboardInterrupt:
        say("Interrupted. The registry keeps what had finished, and the same command resumes.")
        raise typer.Exit(130) from None
    finally:
        logger.removeHandler(messages)


def _progress() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
