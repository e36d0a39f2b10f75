"""What Covaria makes of a spec, without fitting or recording anything."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from covaria.compiler.model.describe import describe
from covaria.runtime.authoring.beside_nonmem import (
    BesideNonmem,
    compared,
    results_beside,
    unused_dosing,
)
from covaria.runtime.display import Part, Shown, Table, Verbatim, fields
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File
from covaria.runtime.runs.request import Options, Request
from covaria.runtime.search.listing import scope_lines
from covaria.runtime.workflows.kinds import declared_kind


@dataclass(frozen=True, repr=False)
class Checked(Shown):
    kind: str
    model: Mapping[str, str]
    data: Sequence[tuple[str, str]] = ()
    plan: Sequence[str] = ()
    """Lines about the search or the study."""
    notes: Sequence[str] = ()
    """Where a run of this control stream differs from NONMEM's."""
    without_effect: Sequence[str] = ()
    nonmem: BesideNonmem | None = None
    """If its results lie beside the stream."""

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"nonmem": self.nonmem and self.nonmem._asdict()}

    def parts(self) -> Iterator[Part]:
        yield fields("Model", dict(self.model))
        yield Table("Data", (), "<<", self.data)
        yield Verbatim("\n".join(self.plan))
        yield Table(
            "Without effect", (), "<<", [line.split(": ", 1) for line in self.without_effect]
        )
        yield from self.notes
        yield from self.nonmem.parts() if self.nonmem else ()
        command = "" if self.kind == "simulate" else "`covaria run` would run this as "
        yield f"No fault was found. {command or 'This is for '}`covaria {self.kind}`."


def check(spec: File, **options: Unpack[Options]) -> Checked:
    """Checks the spec and its data, and says what was understood."""
    request = Request.of(spec, options)
    kind, model = declared_kind(request.spec), describe(request.spec.model)
    model["method"] = request.spec.control.est
    if kind == "study":
        from covaria.runtime.authoring.outline import outline

        return Checked(kind, model, plan=outline(request))
    stream = request.spec.stream
    fitted = not (stream and stream.unfit)
    inputs = Inputs.of(request, search=kind == "scm", need_dv=fitted)
    data, plan = inputs.summary(), scope_lines(inputs.scope) if inputs.plan else ()
    if not stream:
        return Checked(kind, model, data, plan)
    idle = [*stream.idle, *unused_dosing(inputs)]
    if stream.unfit:
        return Checked("simulate", model, data, plan, [*stream.notes, str(stream.unfit)], idle)
    ext = options.get("start") or results_beside(request.file)
    return Checked(
        kind, model, data, plan, stream.notes, idle, compared(request, ext) if ext else None
    )
