"""The kinds of run. `run`, `show`, `replay` and `diff` know them only through this table."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from covaria.registry.reader import Reader
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.location import File, read
from covaria.runtime.runs.stored import Stored

if TYPE_CHECKING:
    from covaria.compiler.spec import Spec
    from covaria.runtime.runs.request import Request


class Kind(NamedTuple):
    """Functions by name, so that reading a run back never loads the engine."""

    perform: str
    """Takes a `Request`, records the run and returns its `RunResult`."""
    recall: str
    """Takes a `Reader` and the id of a run that finished, and returns the same result."""
    in_part: bool = False
    """`recall` also takes a run that did not finish."""


KINDS = {
    "fit": Kind("workflows.fit:perform", "results.fit:recall", in_part=True),
    "scm": Kind("workflows.search:perform", "results.search:recall", in_part=True),
    "study": Kind("workflows.study:perform", "results.study:StudyRun.recall"),
    "calibrate": Kind("workflows.calibrate:perform", "results.calibrate:CalibrationRun.recall"),
    "bootstrap": Kind("workflows.bootstrap:perform", "results.bootstrap:BootstrapRun.recall"),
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
    """`module:function`, of a module under `runtime`."""
    return resolve_name(f"covaria.runtime.{name}")
