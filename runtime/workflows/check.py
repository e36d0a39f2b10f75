"""What Covaria makes of a spec, without fitting or recording anything."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from covaria.compiler.model.describe import describe
from covaria.runtime.data.summary import summarise
from covaria.runtime.display import Part, Shown, Table, Verbatim, fields
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File
from covaria.runtime.runs.request import Options, Request
from covaria.runtime.search.listing import scope_lines
from covaria.runtime.workflows.kinds import declared_kind, function


@dataclass(frozen=True, repr=False)
class Checked(Shown):
    kind: str
    model: Mapping[str, str]
    data: Sequence[tuple[str, str]] = ()
    plan: Sequence[str] = ()
    """Lines about the search or the study."""

    def to_dict(self) -> dict[str, Any]:
        return vars(self)

    def parts(self) -> Iterator[Part]:
        yield fields("Model", dict(self.model))
        yield Table("Data", (), "<<", self.data)
        yield Verbatim("\n".join(self.plan))
        yield f"No fault was found. `covaria run` would run this as `covaria {self.kind}`."


def check(spec: File, **options: Unpack[Options]) -> Checked:
    """Checks the spec and its data, and says what was understood."""
    request = Request.of(spec, options)
    kind, model = declared_kind(request.spec), describe(request.spec.model)
    model["method"] = request.spec.control.est
    if kind == "study":
        return Checked(kind, model, plan=function("workflows.study:outline")(request))
    inputs = Inputs.of(request, search=kind == "scm")
    data = summarise(inputs.dataset, inputs.spec.model)
    data += [("left out", f"{len(r.lines):,} ({r.reason})") for r in inputs.uninformative]
    return Checked(kind, model, data, scope_lines(inputs.scope) if inputs.plan else ())
