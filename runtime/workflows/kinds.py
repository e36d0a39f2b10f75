"""The kinds of run. `run`, `show`, `replay` and `diff` know them only through this table."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from covaria.registry.reader import Reader
from covaria.runtime.workflows.location import File, read
from covaria.runtime.workflows.result import RunResult
from covaria.runtime.workflows.stored import Stored

if TYPE_CHECKING:
    from covaria.compiler.spec import Spec
    from covaria.runtime.workflows.request import Request


class Kind(NamedTuple):
    """Functions by name, so that reading a run back never loads the engine."""

    perform: str
    """Takes a `Request`, records the run and returns its `RunResult`."""
    recall: str
    """Takes a `Reader` and the id of a run that finished, and returns the same result."""
    in_part: bool = False
    """`recall` also takes a run that did not finish."""


KINDS = {
    "fit": Kind("fit:perform", "fit_result:recall", in_part=True),
    "scm": Kind("search:perform", "search_result:recall", in_part=True),
    "study": Kind("study:perform", "study_result:StudyRun.recall"),
    "calibrate": Kind("calibrate:perform", "calibrate_result:CalibrationRun.recall"),
    "bootstrap": Kind("bootstrap:perform", "bootstrap_result:BootstrapRun.recall"),
}


def show(run: str = "last", *, registry: File | None = None) -> RunResult:
    """A recorded run's result, as the run itself returned it."""
    with read(registry) as reader:
        return recall(reader, reader.resolve(run))


def recall(reader: Reader, run_id: str) -> RunResult:
    query = "SELECT kind, status FROM runs WHERE run_id = ?"
    [(name, status)] = reader.connection.execute(query, [run_id]).fetchall()
    if (kind := KINDS.get(name)) and (status == "completed" or kind.in_part):
        return cast(RunResult, function(kind.recall)(reader, run_id))
    return RunResult(Stored.read(reader, run_id))


def perform(kind: str, request: "Request") -> RunResult:
    return cast(RunResult, function(KINDS[kind].perform)(request))


def declared_kind(spec: "Spec") -> str:
    return "study" if spec.study else "scm" if spec.search else "fit"


def function(name: str) -> Any:
    """`module:function`, of this package."""
    return resolve_name(f"{__package__}.{name}")
