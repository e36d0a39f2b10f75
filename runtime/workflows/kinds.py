"""The kinds of run. `run`, `show`, `replay` and `diff` know them only through this table."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple, cast

from covaria.registry.reader import Reader
from covaria.runtime.workflows.result import RunResult
from covaria.runtime.workflows.stored import Stored

if TYPE_CHECKING:
    from covaria.runtime.workflows.request import Request


class Kind(NamedTuple):
    """Functions by name, so that reading a run back never loads the engine."""

    perform: str
    """Takes a `Request`, records the run and returns its `RunResult`."""
    recall: str
    """Takes a `Reader` and the id of a run that finished, and returns the same result."""


KINDS = {
    "fit": Kind("fit:perform", "fit_result:recall"),
    "scm": Kind("search:perform", "search_result:recall"),
    "study": Kind("study:perform", "study:recall"),
}


def perform(kind: str, request: "Request") -> RunResult:
    return cast(RunResult, resolve_name(f"{__package__}.{KINDS[kind].perform}")(request))


def recall(reader: Reader, run_id: str) -> RunResult:
    [(kind, status)] = reader.connection.execute(
        "SELECT kind, status FROM runs WHERE run_id = ?", [run_id]
    ).fetchall()
    if kind in KINDS and (status == "completed" or kind in ("fit", "scm")):
        return cast(RunResult, resolve_name(f"{__package__}.{KINDS[kind].recall}")(reader, run_id))
    return RunResult(Stored.read(reader, run_id))
