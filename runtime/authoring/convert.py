"""A model in the other language."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.fortran.stream import stream_text
from covaria.compiler.model.definition import Model
from covaria.compiler.nonmem.tidy import tidied
from covaria.compiler.settings.data import ROW_CMT
from covaria.compiler.settings.table import written
from covaria.compiler.spec import Spec, read_spec, stream_spec, translated
from covaria.compiler.text.printer import block_text, wrapped
from covaria.compiler.text.syntax import Block
from covaria.runtime.data.load import load_data
from covaria.runtime.data.source import path_from
from covaria.runtime.display import Part, Shown
from covaria.runtime.exchange.items import items_of
from covaria.runtime.exchange.rows import StreamRows
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import AnyRun, File, names_a_run
from covaria.runtime.runs.outputs import check_new, output_of_request, output_path, save_text
from covaria.runtime.runs.request import Request
from covaria.runtime.search.models import base_model
from covaria.runtime.workflows.final import final_model


@dataclass(frozen=True, repr=False)
class Converted(Shown):
    files: Sequence[Path]
    notes: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        return {"files": [str(file) for file in self.files], "notes": list(self.notes)}

    def parts(self) -> Iterator[Part]:
        yield from self.notes
        yield f"Wrote {', '.join(map(str, self.files))}."


def convert(
    spec: File | AnyRun,
    out: File,
    *,
    data: File | None = None,
    set: Sequence[str] = (),
    start: File | None = None,
    registry: File | None = None,
) -> Converted:
    """Writes the model in the language that the name `out` calls for, with the same OFV.

    A .model spec is made of a control stream or a PsN configuration. A .ctl or .mod stream, with
    its data beside it, is made of a spec or of a run's final model.
    """
    to_stream = Path(out).suffix.lower() in (".ctl", ".mod")
    if not isinstance(spec, str | os.PathLike) or names_a_run(spec):
        if data or set or start or not to_stream:
            cause = "a run becomes a control stream as it is, with its own data and estimates"
            raise Refusal(cause, "Name a .ctl file, and leave out --data, --set and --start.")
        run = str(spec) if isinstance(spec, os.PathLike) else spec
        fitted = final_model(run, registry).fitted
        return _to_stream(fitted.inputs, fitted.model, Path(out))
    request = Request.of(spec, {"data": data, "set": tuple(set), "start": start})
    if to_stream:
        inputs = Inputs.of(request)
        model = base_model(inputs.spec.model, inputs.scope) if inputs.plan else inputs.spec.model
        left_out = ["The search is left out: this is its base model."] * bool(inputs.spec.search)
        return _to_stream(inputs, model, Path(out), left_out)
    return _to_spec(request, out, data, start)


def _to_stream(inputs: Inputs, model: Model, out: Path, notes: Sequence[str] = ()) -> Converted:
    paths = [output_path(path) for path in (out, out.with_name(f"{out.stem}_data.csv"))]
    for path in paths:  # It may be one of NONMEM's own.
        check_new(path)
    rows = StreamRows(inputs.problem, model, notes=list(notes))
    items, title = items_of(rows, paths[1].name), f"From {Path(inputs.spec.file).name}"
    text, header = stream_text(rows.model, inputs.problem.control, items, title)
    save_text(paths[1], rows.text(header))
    save_text(out, text)
    return Converted(paths, items.notes)


def _to_spec(request: Request, out: File, data: File | None, start: File | None) -> Converted:
    stream = request.spec.stream
    if not stream:
        remedy = "To make one of it, end the name in .ctl or .mod."
        raise Refusal("this is not a control stream", remedy, Position(request.file))
    path = output_of_request(out, request, start)
    if path.suffix.lower() != ".model":  # which also keeps NONMEM's own files safe
        raise Refusal(f"{path} is no name for a spec", "End it in .model, or for a stream in .ctl.")
    notes = [*stream.notes, *["The stream's $SIMULATION is left out."] * bool(stream.unfit)]
    heading = [f"Converted from {Path(request.file).name}.", *notes]
    lines = "".join(f"# {' '.join(line.split())}\n" for line in heading)
    text = lines + _spec_text(_specialised(request), data, path)
    read_spec(text, str(path))
    return Converted([save_text(path, text)], notes)


def _specialised(request: Request) -> Spec:
    """Where the data observe one compartment only, the spec need not choose among them."""
    spec = request.spec
    if ROW_CMT in spec.model.covariates:
        with suppress(Refusal):
            table = load_data(request.source(), spec.model, spec.data).table
            observed = np.unique(table.covariate(ROW_CMT).values[table.events["scored"]])
            if observed.size == 1:
                stream = translated(request.spec_text, spec.file, {ROW_CMT: float(observed[0])})
                return stream_spec(stream, spec.file, request.overrides)
    return spec


def _spec_text(spec: Spec, data: File | None, out: Path) -> str:
    file = path_from(out.resolve().parent, Path(data or spec.data_path or ""))
    settings = replace(spec.data, file=file)
    if ROW_CMT not in spec.model.covariates:
        settings = replace(settings, default_observation=1)
    targets = spec.search.targets if spec.search else ()
    blocks = {block.name: block for block in tidied(spec.blocks, spec.model, targets)}
    blocks |= {"data": Block("data", written(settings))}
    blocks |= {"control": Block("control", written(spec.control))}
    return wrapped("".join(map(block_text, blocks.values())))
