"""Whatever a spec declares: a study, else a search, else a fit."""

from typing import Unpack

from covaria.compiler.errors import Refusal
from covaria.runtime.results.run import RunResult
from covaria.runtime.runs.location import File
from covaria.runtime.runs.request import Options, Request
from covaria.runtime.runs.session import recorded
from covaria.runtime.workflows.kinds import declared_kind, perform


def run(spec: File, **options: Unpack[Options]) -> RunResult:
    """Runs a study if the spec has one, else its search, else a fit."""
    request = Request.of(spec, options)
    try:
        kind = declared_kind(request.spec)
    except Refusal:
        with recorded("unknown", request):
            raise
    return perform(kind, request)
