"""The kinds of run. `run`, `show`, `replay` and `report` know them only through this table."""

import json
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from covaria.registry.reader import Reader
from covaria.registry.records import Run
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.location import AnyRun, File, read_run

if TYPE_CHECKING:
    from covaria.compiler.spec import Spec
    from covaria.runtime.runs.request import Request


class Kind(NamedTuple):
    """By name, so that reading a run back loads neither the engine nor the figures."""

    perform: str
    """Takes a `Request`, records the run and returns its result."""
    result: str
    """The result's class, a `RunResult`."""
    report: str = "report.contents:findings"
    """Takes the result and the `Contents`, and gives its sections. Those of a run with a parent
    stand in the parent's report."""


OF_ONE_MODEL = "bootstrap of one model"
"""A run whose options have a `form` takes that row in place of its kind's."""
KINDS = {
    "fit": Kind("workflows.fit:perform", "results.fit:FitRun", "report.model_page:of_fit"),
    "scm": Kind(
        "workflows.search:perform", "results.search:SearchRun", "report.model_page:of_search"
    ),
    "study": Kind(
        "workflows.study:perform", "results.study:StudyRun", "report.study_sections:of_study"
    ),
    "vpc": Kind("workflows.vpc:perform", "workflows.vpc:VpcRun", "report.vpc_sections:of_vpc"),
    "calibrate": Kind(
        "workflows.calibrate:perform",
        "results.calibrate:CalibrationRun",
        "report.trust_sections:of_calibration",
    ),
    "bootstrap": Kind(
        "workflows.bootstrap:perform",
        "results.bootstrap:BootstrapRun",
        "report.trust_sections:of_bootstrap",
    ),
    OF_ONE_MODEL: Kind("workflows.bootstrap:of_one_model", "results.intervals:IntervalsRun"),
    "sir": Kind("workflows.sir:perform", "results.intervals:IntervalsRun"),
    "profile": Kind("workflows.profile:perform", "results.intervals:IntervalsRun"),
    "influence": Kind(
        "workflows.influence:perform",
        "results.influence:InfluenceRun",
        "report.influence_section:of_influence",
    ),
    "exposure": Kind(
        "workflows.exposure:perform",
        "workflows.exposure:ExposureRun",
        "report.exposure_section:of_exposure",
    ),
    "simulate": Kind("workflows.simulate:perform", "workflows.simulate:SimulationRun"),
}


def show(run: AnyRun = "last", *, registry: File | None = None) -> RunResult:
    """A recorded run's result, as the run itself returned it."""
    with read_run(run, registry) as (reader, run_id):
        return recall(reader, run_id)


def kind_of(run: Run) -> Kind | None:
    return KINDS.get(json.loads(run.options or "{}").get("form", run.kind))


def recall(reader: Reader, run_id: str) -> RunResult:
    kind = kind_of(reader.rows(Run, run_id)[0])
    return cast(RunResult, (function(kind.result) if kind else RunResult).recall(reader, run_id))


def perform(kind: str, request: "Request") -> RunResult:
    return cast(RunResult, function(KINDS[request.options.get("form", kind)].perform)(request))


def declared_kind(spec: "Spec") -> str:
    return "study" if spec.study else "scm" if spec.search else "fit"


def function(name: str) -> Any:
    """`module:function`, of a module under `runtime`."""
    return resolve_name(f"covaria.runtime.{name}")
