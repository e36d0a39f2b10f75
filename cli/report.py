"""The command that hands a run over as one page."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

import covaria
from covaria.cli.options import Json, Registry, Run


class Format(StrEnum):
    svg = "svg"
    png = "png"
    pdf = "pdf"


def report(
    run: Run,
    out: Annotated[Path, Option("--out", metavar="FILE", help="The HTML file to write.")],
    band: Annotated[
        tuple[float, float],
        Option(metavar="LOW HIGH", help="Ratios between these are not clinically relevant."),
    ] = (0.8, 1.25),
    prediction_corrected: Annotated[
        bool, Option("--prediction-corrected", help="Corrects the visual predictive check.")
    ] = False,
    time_after_dose: Annotated[
        bool, Option("--time-after-dose", help="Draws that check against the time after a dose.")
    ] = False,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also saves each figure in this folder.")
    ] = None,
    format: Annotated[Format, Option(help="Of those figures.")] = Format.svg,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Write a fit, a search or a study as one self-contained HTML page.

    \b
    covaria report last --out report.html
    covaria report last --out report.html --band 0.7 1.43 --figures figures --format png
    """
    from covaria.cli.terminal import print_json, say, working
    from covaria.runtime.display import counted

    with working():
        made = covaria.report(
            run,
            out,
            band=band,
            prediction_corrected=prediction_corrected,
            time_after_dose=time_after_dose,
            registry=registry,
        )
        saved = made.save_figures(figures, format) if figures else []
    more = f", and {counted(len(saved), 'figure')} in {figures}" * bool(figures)
    say(f"Wrote {out}{more}.")
    if json:
        print_json({"run": made.run, "out": out, "figures": saved})
