"""The commands that read and keep the record."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import covaria
from covaria.cli.jobs import FinalSpec, Tables, save
from covaria.cli.options import Json, Registry, Run, Workers


def sql(
    query: Annotated[str, Argument(metavar="QUERY", help="One SELECT statement.")],
    format: Annotated[Literal["table", "csv", "json"], Option(help="How to print.")] = "table",
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Query the registry, read-only.

    The main views are runs, fits, estimates, candidates, decisions, failures, replicates and
    study_metrics.

    \b
    covaria sql "select relation, delta_ofv, p, decision from candidates"
    covaria sql "describe fits"
    """
    from covaria.cli.rows import print_rows
    from covaria.runtime.review.audit import answer

    print_rows(answer(query, registry), "json" if json else format)


def runs(
    tag: Annotated[str | None, Option(metavar="NAME", help="Only runs with this tag.")] = None,
    limit: Annotated[int | None, Option(metavar="N", min=1, help="Only the latest N.")] = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """List the recorded runs, the latest first.

    \b
    covaria runs --limit 10
    """
    from covaria.cli.rows import print_rows, print_runs
    from covaria.runtime.review.audit import listed_runs

    rows = listed_runs(tag, limit, registry)
    if json:
        print_rows(rows, "json")
    else:
        print_runs(rows)


def show(
    run: Run = "last",
    out: Tables = None,
    out_model: FinalSpec = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Show a recorded run's result, provenance and notes.

    \b
    covaria show 3f2a --out-model final.model
    """
    from covaria.cli.terminal import print_json, print_parts, working
    from covaria.runtime.results.intervals import side_by_side

    with working():
        result = covaria.show(run, registry=registry)
        if json:
            print_json(result.to_dict() | {"provenance": result.stored.provenance})
        else:
            print_parts([*result.parts(), side_by_side(result.stored), *result.provenance()])
        save(result, out, out_model)


def why(
    run: Run,
    relation: Annotated[
        str,
        Argument(
            metavar="RELATION",
            help='"cl ~ power(wt)"; "cl ~ wt" for every shape; a choice, or an optional eta.',
        ),
    ],
    scenario: Annotated[int, Option(metavar="N", help="In a study: the scenario.")] = 1,
    replicate: Annotated[int | None, Option(metavar="N", help="In a study: one replicate.")] = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Explain how a search decided on a relation or a choice.

    \b
    covaria why last "cl ~ power(wt)"
    covaria why last peripherals
    """
    from covaria.cli.terminal import present

    found = covaria.why(run, relation, scenario=scenario, replicate=replicate, registry=registry)
    present(found, json)


def diff(first: Run, second: Run, json: Json = False, registry: Registry = None) -> None:
    """Show what differed between two runs.

    \b
    covaria diff 3f2a last
    """
    from covaria.cli.terminal import present

    present(covaria.diff(first, second, registry=registry), json)


def replay(
    run: Run,
    tolerance: Annotated[
        float, Option(metavar="X", min=0, help="The difference allowed in any number.")
    ] = 0.0,
    workers: Workers = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Compute a run again from the registry alone, and compare.

    Exits with status 1 on a mismatch.

    \b
    covaria replay last
    """
    from covaria.cli.terminal import present, working

    with working() as progress:
        found = covaria.replay(
            run, tolerance=tolerance, workers=workers, registry=registry, progress=progress
        )
    present(found, json)


def verify(
    digest: Annotated[
        str | None, Option(metavar="HEX", help="An earlier digest, which the chain must hold.")
    ] = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Check every row against the hash chain, and print its digest.

    Exits with status 1 if a row was edited or deleted.

    \b
    covaria verify
    """
    from covaria.cli.terminal import present

    present(covaria.verify(digest, registry=registry), json)


def export(
    out: Annotated[
        Path | None,
        Option("--out", metavar="PATH", help="A new file or folder; covaria_export if not given."),
    ] = None,
    format: Annotated[
        Literal["duckdb", "parquet", "csv"] | None,
        Option(help="If not given, duckdb for a name that ends in .duckdb, else parquet."),
    ] = None,
    subject_data: Annotated[bool, Option(help="Whether to include subject-level data.")] = True,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Write a snapshot of the registry, or its views as files.

    \b
    covaria export --out submission.duckdb
    covaria export --out tables --format csv --no-subject-data
    """
    out = out or Path("covaria_export" + ".duckdb" * (format == "duckdb"))
    covaria.export(out, format, subject_data=subject_data, registry=registry)
    holds = "It holds subject data; --no-subject-data leaves those out."
    said = f"Wrote {out}. {holds}" if subject_data else f"Wrote {out}, without subject data."
    _done(said, {"out": str(out), "subject_data": subject_data}, json)


def note(
    run: Run,
    text: Annotated[str, Argument(metavar="TEXT")],
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Add a note to a run.

    \b
    covaria note last "Agreed with the clinical team."
    """
    run_id = covaria.note(run, text, registry=registry)
    _done(f"Noted on run {run_id}.", {"run": run_id}, json)


def tag(
    run: Run,
    name: Annotated[str, Argument(metavar="NAME")],
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Add a tag to a run.

    \b
    covaria tag last submitted
    """
    run_id = covaria.tag(run, name, registry=registry)
    _done(f"Tagged run {run_id}.", {"run": run_id}, json)


def _done(message: str, value: object, json: bool) -> None:
    from covaria.cli.terminal import print_json, say

    if json:
        print_json(value)
    else:
        say(message)


COMMANDS = [runs, show, why, diff, sql, replay, verify, export, note, tag]
