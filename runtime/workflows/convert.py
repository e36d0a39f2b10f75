"""A model in the other language."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.nonmem.tidy import tidied
from covaria.compiler.nonmem.translate import translate
from covaria.compiler.settings.data import ROW_CMT
from covaria.compiler.settings.table import written
from covaria.compiler.spec import Spec, read_spec, stream_spec
from covaria.compiler.text.printer import block_text
from covaria.compiler.text.syntax import Block
from covaria.runtime.data.load import load_data
from covaria.runtime.display import Part, Shown
from covaria.runtime.runs.location import File, output_path, own_data, writing
from covaria.runtime.runs.request import Request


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
    spec: File,
    out: File,
    *,
    data: File | None = None,
    set: Sequence[str] = (),
    start: File | None = None,
) -> Converted:
    """Writes a NONMEM control stream as a spec that gives the same OFV."""
    request = Request.of(spec, {"data": data, "set": tuple(set), "start": start})
    stream = request.spec.stream
    if not stream:
        raise Refusal("this is not a control stream", "Name one.", Position(request.file))
    own = own_data(request.spec_text, request.file, request.overrides)
    path = output_path(out, request.file, data, start, *own)
    if path.suffix.lower() != ".model":  # which also keeps NONMEM's own files safe
        raise Refusal(f"{path} is no name for a spec", "End it in .model.")
    notes = [*stream.notes, *["The stream's $SIMULATION is left out."] * bool(stream.unfit)]
    heading = [f"Converted from {Path(request.file).name}.", *notes]
    lines = "".join(f"# {' '.join(line.split())}\n" for line in heading)
    text = lines + _spec_text(_specialised(request), data, path)
    read_spec(text, str(path))
    with writing():
        path.write_text(text, encoding="utf-8")
    return Converted([path], notes)


def _specialised(request: Request) -> Spec:
    """Where the data observe one compartment only, the spec need not choose among them."""
    spec = request.spec
    if ROW_CMT in spec.model.covariates:
        with suppress(Refusal):
            table = load_data(request.source(), spec.model, spec.data).table
            observed = np.unique(table.covariate(ROW_CMT).values[table.events["scored"]])
            if observed.size == 1:
                stream = translate(request.spec_text, spec.file, (), {ROW_CMT: float(observed[0])})
                return stream_spec(stream, spec.file, request.overrides)
    return spec


def _spec_text(spec: Spec, data: File | None, out: Path) -> str:
    file = Path(data or spec.data_path or "").resolve()
    with suppress(ValueError):  # on Windows, no relative path leads to another drive
        file = Path(os.path.relpath(file, out.resolve().parent))
    settings = replace(spec.data, file=file.as_posix())
    if ROW_CMT not in spec.model.covariates:
        settings = replace(settings, default_observation=1)
    targets = spec.search.targets if spec.search else ()
    blocks = {block.name: block for block in tidied(spec.blocks, spec.model, targets)}
    blocks |= {"data": Block("data", written(settings))}
    blocks |= {"control": Block("control", written(spec.control))}
    return "".join(map(block_text, blocks.values()))
