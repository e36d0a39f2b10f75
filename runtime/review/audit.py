"""Querying, annotating, verifying and handing over the registry."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from covaria.compiler.errors import Refusal
from covaria.registry import export as exporting
from covaria.registry import verify as verifying
from covaria.registry.ingest import append
from covaria.registry.query import QueryResult, query
from covaria.registry.records import Note, now
from covaria.runtime.display import Part, Shown, Verbatim, counted, frame
from covaria.runtime.runs.location import AnyRun, File, read, read_run
from covaria.runtime.runs.outputs import check_new, check_writable
from covaria.runtime.runs.stored import user

if TYPE_CHECKING:
    from pandas import DataFrame

_MOST_FAULTS_SHOWN = 20
_RUNS = """
    WITH tags AS (
        SELECT run_id, list_sort(list(DISTINCT text)) AS tags FROM notes WHERE kind = 'tag'
        GROUP BY run_id
    ), finals AS (
        SELECT run_id, ofv FROM models JOIN fits USING (run_id, fit_id)
        WHERE role = 'final' AND replicate IS NULL
    )
    SELECT run_id, kind, status, started_at, seconds, spec_file, parent_run_id,
        coalesce(tags, []) AS tags, ofv
    FROM runs LEFT JOIN tags USING (run_id) LEFT JOIN finals USING (run_id)
    WHERE $tag IS NULL OR list_contains(tags, $tag)
    ORDER BY started_at DESC LIMIT $limit
"""


def sql(text: str, *, registry: File | None = None) -> "DataFrame":
    """The answer to a query, which can only read the registry."""
    rows = answer(text, registry)
    return frame(rows.values, rows.columns)


def answer(text: str, registry: File | None) -> QueryResult:
    with read(registry) as reader:
        return query(reader.connection, text)


def runs(
    *, tag: str | None = None, limit: int | None = None, registry: File | None = None
) -> "DataFrame":
    """The recorded runs, the latest first, with the OFV of each final model."""
    rows = listed_runs(tag, limit, registry)
    return frame(rows.values, rows.columns)


def listed_runs(tag: str | None, limit: int | None, registry: File | None) -> QueryResult:
    with read(registry) as reader:
        found = reader.connection.execute(_RUNS, {"tag": tag, "limit": limit})
        return QueryResult.of(found)


def note(run: AnyRun, text: str, *, registry: File | None = None) -> str:
    """Adds a note to a run, and returns the run's id. A note cannot be changed or removed."""
    return _annotate(run, "note", text, registry)


def tag(run: AnyRun, name: str, *, registry: File | None = None) -> str:
    """Adds a tag to a run, and returns the run's id."""
    return _annotate(run, "tag", name.strip(), registry)


def _annotate(run: AnyRun, kind: str, text: str, registry: File | None) -> str:
    if not text.strip():
        raise Refusal(f"the {kind} is empty", "Give its text.")
    with read_run(run, registry) as (reader, run_id):
        path = reader.path
    append(path, run_id, Note(kind, text, now(), user()))
    return run_id


class Verified(verifying.Verification, Shown):
    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, **vars(self)}

    def parts(self) -> Iterator[Part]:
        if self.faults:
            yield f"The registry was changed: {counted(len(self.faults), 'fault')}."
            yield Verbatim("\n".join(self.faults[:_MOST_FAULTS_SHOWN]))
        else:
            yield f"All {counted(self.rows, 'row')} match the hash chain."
            yield Verbatim(f"Digest {self.digest}")
            yield "Keep it elsewhere: `verify --digest` then shows that nothing was rewritten."
        if self.withheld:
            yield f"This copy leaves out subject-level data: {', '.join(self.withheld)}."


def verify(digest: str | None = None, *, registry: File | None = None) -> Verified:
    """Checks every row against the hash chain, and that the chain passes through `digest`."""
    with read(registry) as reader:
        return Verified(**vars(verifying.verify(reader.connection, digest)))


def export(
    out: File,
    format: exporting.Format | None = None,
    *,
    subject_data: bool = True,
    registry: File | None = None,
) -> Path:
    """Writes a snapshot (`duckdb`), or a folder of `parquet` or `csv` files. Overwrites nothing.

    Without `format`, a name that ends in .duckdb is a snapshot and any other a folder of Parquet.
    """
    target = Path(out)
    format = format or ("duckdb" if target.suffix == ".duckdb" else "parquet")
    if format not in ("duckdb", "parquet", "csv"):
        raise Refusal(f"unknown format {format}", "Use duckdb, parquet or csv.")
    check_new(target, folder=format != "duckdb")
    if not target.parent.is_dir():
        raise Refusal(f"there is no folder {target.parent}", "Make it first.")
    check_writable(target)
    with read(registry) as reader:
        reader.require_latest()
        if format == "duckdb":
            exporting.snapshot(reader.connection, target.resolve(), subject_data)
        else:
            exporting.tables(reader.connection, target.resolve(), format, subject_data)
    return target
