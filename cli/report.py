"""The commands that draw: a run as one page, the data before any fit, and a predictive check."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import BadParameter, Option

import covaria
from covaria.cli.options import (
    Data,
    Json,
    Registry,
    Restart,
    Run,
    Scheduler,
    Seed,
    Set,
    Spec,
    Workers,
)
from covaria.cli.relevance import At, Band, Curve, Quantity, Reference, Regimen, comparisons

if TYPE_CHECKING:
    from covaria.runtime.report.document import Report

Page = Annotated[Path, Option("--out", metavar="FILE", help="The HTML file to write.")]
Figures = Annotated[
    Path | None, Option(metavar="FOLDER", help="Also saves each figure in this folder.")
]
OfFigures = Annotated[Literal["svg", "png", "pdf"], Option("--format", help="Of those figures.")]
Tables = Annotated[
    Path | None, Option(metavar="FOLDER", help="Also saves each table in this folder.")
]
OfTables = Annotated[
    Literal["csv", "docx", "tex"], Option("--table-format", help="Of those tables.")
]
Corrected = Annotated[
    bool | None,
    Option(
        "--prediction-corrected/--uncorrected",
        help="Of the visual predictive check. By default it is corrected if it pools unlike doses.",
    ),
]


def report(
    run: Run,
    out: Page,
    band: Band = (0.8, 1.25),
    at: At = None,
    reference: Reference = None,
    quantity: Quantity = None,
    regimen: Regimen = None,
    of: Curve = None,
    prediction_corrected: Corrected = None,
    time_after_dose: Annotated[
        bool | None,
        Option(
            "--time-after-dose/--time", help="That check's axis. By default it suits the doses."
        ),
    ] = None,
    all_subjects: Annotated[
        bool, Option("--all-subjects", help="Draws every subject's fit, however many there are.")
    ] = False,
    figures: Figures = None,
    format: OfFigures = "svg",
    tables: Tables = None,
    table_format: OfTables = "csv",
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Write a fit, a search or a study as one HTML page.

    \b
    covaria report last --out report.html
    covaria report last --out report.html --band 0.7 1.43 --figures figures --format png
    covaria report last --out report.html --tables tables --table-format docx
    """
    from covaria.cli.terminal import working

    with working():
        made = covaria.report(
            run,
            out,
            prediction_corrected=prediction_corrected,
            time_after_dose=time_after_dose,
            all_subjects=all_subjects,
            registry=registry,
            **comparisons(band, at, reference, quantity, regimen, of),
        )
        _save_parts(made, out, (figures, format), (tables, table_format), json)


def explore(
    spec: Spec,
    out: Page,
    data: Data = None,
    set: Set = None,
    figures: Figures = None,
    format: OfFigures = "svg",
    tables: Tables = None,
    table_format: OfTables = "csv",
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Draw a spec's data before any fit, as one HTML page.

    \b
    covaria explore specs/warfarin.model --out data.html
    """
    from covaria.cli.terminal import working

    with working():
        made = covaria.explore(spec, out, data=data, set=set or (), registry=registry)
        _save_parts(made, out, (figures, format), (tables, table_format), json)


def _save_parts(
    made: "Report",
    out: Path,
    figures: tuple[Path | None, str],
    tables: tuple[Path | None, str],
    json: bool,
) -> None:
    from covaria.cli.terminal import print_json, say
    from covaria.runtime.display import counted

    saved, words = {}, [str(out)]
    for noun, save, (folder, format) in (
        ("figure", made.save_figures, figures),
        ("table", made.save_tables, tables),
    ):
        paths = saved[f"{noun}s"] = save(folder, format) if folder else []
        words += [f"{counted(len(paths), noun)} in {folder}"] * bool(folder)
    say(f"Wrote {', and '.join(words)}.")
    if json:
        print_json({"run": made.run or None, "out": out, **saved})


def vpc(
    run: Run,
    by: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN",
            help="Stratifies by a column; a continuous one in quarters. Repeatable. Doses are "
            "then pooled, unless you add --by dosing.",
        ),
    ] = None,
    pooled: Annotated[
        bool, Option("--pooled", help="No strata. By default, unlike doses get their own.")
    ] = False,
    x: Annotated[
        str | None,
        Option(
            "--x",
            metavar="AXIS",
            help="time, tad, pred or a column. By default it suits the doses.",
        ),
    ] = None,
    bins: Annotated[
        str | None, Option(metavar="N|EDGES", help="How many, or their edges: 0,2,6,24.")
    ] = None,
    percentiles: Annotated[str, Option(metavar="LIST", help="Those to compare.")] = "5,50,95",
    prediction_corrected: Corrected = None,
    replicates: Annotated[int, Option(metavar="N", help="How many trials to simulate.")] = 1000,
    seed: Seed = None,
    out: Annotated[
        Path | None,
        Option(
            "--out", metavar="FILE", help="Writes the figure (.svg, .png, .pdf) or numbers (.csv)."
        ),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    restart: Restart = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Compare the data with trials simulated from a run's model.

    \b
    covaria vpc last --by sex --out vpc.png
    covaria vpc last --x tad --bins 0,2,6,12,24 --percentiles 10,50,90 --prediction-corrected
    """
    from covaria.cli.terminal import present, say, working

    edges = None if bins is None else int(bins) if bins.isdecimal() else _numbers(bins, "--bins")
    with working() as progress:
        result = covaria.vpc(
            run,
            out,
            by=by or (() if pooled else None),
            x=x,
            bins=edges,
            percentiles=_numbers(percentiles, "--percentiles"),
            prediction_corrected=prediction_corrected,
            replicates=replicates,
            seed=seed,
            workers=workers,
            scheduler=scheduler,
            restart=restart,
            registry=registry,
            progress=progress,
        )
    present(result, json)
    if out:
        say(f"Wrote {', '.join(map(str, result.paths(out)))}.")


def _numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise BadParameter("give numbers with commas between them", param_hint=option) from None


COMMANDS = [report, explore, vpc]
