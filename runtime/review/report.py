"""A recorded run's report, which needs only the registry."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Unpack

from covaria.registry.errors import Rejected
from covaria.registry.reader import Reader
from covaria.registry.records import Run
from covaria.runtime.analysis.comparisons import ComparisonOptions, Comparisons
from covaria.runtime.analysis.panels import AFTER_DOSE, TIME, Settings
from covaria.runtime.report.contents import Contents, DiagnosticOptions, unfinished
from covaria.runtime.report.document import Report
from covaria.runtime.report.page import Section
from covaria.runtime.results.fit import ModelRun
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import AnyRun, File, read_run
from covaria.runtime.runs.outputs import output_of_run
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.stored import OF_EVERY_RUN
from covaria.runtime.workflows.kinds import KINDS, function, kind_of, recall


def report(
    run: AnyRun = "last",
    out: File | None = None,
    *,
    prediction_corrected: bool | None = None,
    time_after_dose: bool | None = None,
    all_subjects: bool = False,
    registry: File | None = None,
    **comparisons: Unpack[ComparisonOptions],
) -> Report:
    """The report of a fit, a search or a study, written to `out` if that is given.

    A run that examines another stands for it. The first two keywords are options of the visual
    predictive check, which None leaves to the data. `comparisons` are those of `relevance`.
    """
    axis = None if time_after_dose is None else AFTER_DOSE if time_after_dose else TIME
    wanted = DiagnosticOptions(Settings(x=axis, corrected=prediction_corrected), all_subjects)
    asked = Comparisons.of(comparisons)
    with read_run(run, registry) as (reader, named):
        result = recall(reader, reader.rows(Run, named)[0].parent_run_id or named)
        latest = [recall(reader, child) for child in reader.children(result.run)]
        for shown in (result, *latest):
            reader.require_unchanged(shown.run, *OF_EVERY_RUN, *shown.RECORDS)
        digest, request = reader.digest(result.run), _request(reader, result)
    kinds = [*KINDS]
    children = sorted(latest, key=lambda c: (kinds.index(c.stored.run.kind), c.run != named))
    inputs = fitted = None
    if request and isinstance(result, ModelRun):
        inputs = Inputs.of(request, search=result.stored.run.kind == "scm")
        fitted = Fitted.of(inputs, result.final.fit, result.stored)
    contents = Contents(result, children, _sections, digest, inputs, fitted, asked, wanted)
    output = partial(output_of_run, stored=result.stored)
    made = Report(contents.title, result.run, contents.sections, output)
    if out is not None:
        made.save(out)
    return made


def _sections(result: RunResult, contents: Contents) -> Iterator[Section]:
    kind = kind_of(result.stored.run)
    sections = function(kind.report) if kind and type(result) is not RunResult else unfinished
    yield from sections(result, contents)


def _request(reader: Reader, result: RunResult) -> Request | None:
    """None if the run fitted no model, or the registry is a copy without its data."""
    if isinstance(result, ModelRun):
        with suppress(Rejected):
            return Request.again(reader, result.stored)
    return None
