"""Whatever a spec declares: a study, else a search, else a fit."""

from typing import Unpack

from covaria.compiler.errors import Refusal
from covaria.runtime.workflows.kinds import declared_kind, perform
from covaria.runtime.workflows.location import File
from covaria.runtime.workflows.request import Options, Request
from covaria.runtime.workflows.result import RunResult
from covaria.runtime.workflows.session import recorded


def run(spec: File, **options: Unpack[Options]) -> RunResult:
    """Runs a study if the spec has one, else its search, else a fit."""
    request = Request.of(spec, options)
    try:
        kind = declared_kind(request.spec)
    except Refusal:
        with recorded("unknown", request):
            raise
    return perform(kind, request)
