"""A fit of a control stream, as the files that NONMEM would have written."""

import re
from collections.abc import Iterable
from pathlib import Path

from covaria.compiler.errors import Refusal
from covaria.compiler.nonmem.tables import read_tables
from covaria.runtime.authoring.convert import Converted
from covaria.runtime.data.source import path_from
from covaria.runtime.exchange.results import cov_lines, ext_lines, phi_lines, table_lines
from covaria.runtime.exchange.tables import TableItems
from covaria.runtime.runs.fitted import Fitted
from covaria.runtime.runs.location import AnyRun, File
from covaria.runtime.runs.outputs import check_new, check_writable, writing
from covaria.runtime.workflows.final import final_model


def tables(run: AnyRun, out: File, *, registry: File | None = None) -> Converted:
    """Writes the stream, its $TABLE files, and its .ext, .phi and .cov into a new folder."""
    folder = Path(out)
    check_new(folder, "Name a new folder.", folder=True)
    check_writable(folder)
    fitted = final_model(run, registry).fitted
    files, notes = _files(fitted, folder)
    with writing():
        folder.mkdir(parents=True, exist_ok=True)
        for name, lines in files.items():
            (folder / name).write_text("\n".join([*lines, ""]), encoding="utf-8")
    return Converted([folder / name for name in files], notes)


def _files(fitted: Fitted, folder: Path) -> tuple[dict[str, list[str]], list[str]]:
    spec, result, errors = fitted.inputs.spec, fitted.attempt.result, fitted.uncertainty
    if not spec.stream or spec.search:
        remedy = "Convert the run to a stream with `covaria convert`, and fit that."
        raise Refusal("this run is not the fit of a control stream", remedy)
    items, est, own = (
        TableItems(fitted, spec.stream),
        fitted.inputs.problem.control.est,
        Path(spec.file),
    )
    wanted = list(read_tables(spec.stream.records, items.n_etas))
    names = {name for table in wanted for pair in table.items for name in pair}
    values, starts = items.values({*names, "ID"}), items.table.starts
    phi = values["ID"][starts[:-1]], items.etas, items.covariances(), items.objective.subject_ofv
    parts: list[tuple[str, Iterable[str]]] = [
        (own.name, [_stream_text(fitted, folder)]),
        (f"{own.stem}.ext", ext_lines(spec.stream, est, result, errors)),
        (f"{own.stem}.phi", phi_lines(est, *phi)),
        *([(f"{own.stem}.cov", cov_lines(spec.stream, est, errors))] if errors.names else []),
        *((t.file, table_lines(i, t, values, starts)) for i, t in enumerate(wanted, 1)),
    ]
    files: dict[str, list[str]] = {}
    for name, lines in parts:
        files.setdefault(name, []).extend(lines)
    lacking = ", ".join(
        sorted({item for t in wanted for _, item in t.given(values)} - values.keys())
    )
    notes = [f"Left out of the tables, since Covaria has no such item: {lacking}."] * bool(lacking)
    return files, notes + [f"There is no .cov: {errors.message}."] * (not errors.names)


def _stream_text(fitted: Fitted, folder: Path) -> str:
    """As it was written, but for the way to its data, where those are still found."""
    text, data = fitted.inputs.request.spec_text.rstrip(), Path(fitted.inputs.dataset.source.name)
    if not data.is_file():
        return text
    opening = r"""(?im)^([ \t]*\$(?:DAT|INFI)\w*\s+)("[^"]*"|'[^']*'|[^\s;]+)"""
    return re.sub(opening, lambda found: f'{found[1]}"{path_from(folder, data)}"', text, count=1)
