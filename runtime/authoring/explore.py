"""A page about a spec's data, before any fit."""

from pathlib import Path
from typing import Unpack

from covaria.runtime.report.data_sections import data_items
from covaria.runtime.report.document import Report
from covaria.runtime.report.page import section
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File
from covaria.runtime.runs.outputs import output_of_request
from covaria.runtime.runs.request import Options, Request


def explore(spec: File, out: File | None = None, **options: Unpack[Options]) -> Report:
    """Tables and figures of the data, written to `out` if that is given. Nothing is recorded."""
    request = Request.of(spec, options)
    inputs = Inputs.of(request, search=bool(request.spec.search))
    made = Report(
        f"Data: {Path(inputs.dataset.source.name).name}",
        "",
        lambda: section("Data", data_items(inputs)),
        lambda path: output_of_request(path, request),
    )
    if out is not None:
        made.save(out)
    return made
