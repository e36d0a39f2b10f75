"""The commands that write, check and translate a spec."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import covaria
from covaria.cli.options import (
    Data,
    Json,
    Registry,
    Run,
    Set,
    Spec,
    Start,
)


def check(
    spec: Spec,
    data: Data = None,
    set: Set = None,
    start: Start = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Check a spec and its data, and say what was understood.

    Nothing is fitted or recorded.

    \b
    covaria check specs/warfarin.model
    """
    from covaria.cli.terminal import present, working

    with working():
        checked = covaria.check(spec, data=data, set=set or (), start=start, registry=registry)
        present(checked, json)


def convert(
    spec: Annotated[
        Path, Argument(metavar="FILE", help="A spec, a stream, a PsN configuration, or a run.")
    ],
    out: Annotated[Path, Option("--out", metavar="FILE", help="A .model, .ctl or .mod file.")],
    data: Data = None,
    set: Set = None,
    start: Start = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Convert a NONMEM control stream to a spec, or back.

    \b
    covaria convert run106.ctl --out run106.model --start run106.ext
    covaria convert last --out final.ctl
    """
    from covaria.cli.terminal import present, working

    with working():
        done = covaria.convert(spec, out, data=data, set=set or (), start=start, registry=registry)
        present(done, json)


def tables(
    run: Run,
    out: Annotated[Path, Option("--out", metavar="FOLDER", help="A new folder.")],
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Write a fit's NONMEM files: $TABLE, .ext, .phi and .cov.

    \b
    covaria tables last --out run106
    """
    from covaria.cli.terminal import present, working

    with working():
        present(covaria.tables(run, out, registry=registry), json)


def compile(
    spec: Spec,
    format: Annotated[
        Literal["numpy", "latex", "native"],
        Option(help="A Python module, equations, or the kernels that fits run."),
    ] = "numpy",
    data: Data = None,
    set: Set = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Print a spec's model and relations as code or as equations.

    \b
    covaria compile specs/warfarin.model
    covaria compile specs/warfarin.model --format latex
    """
    from covaria.cli.terminal import print_json

    code = covaria.compile(spec, format=format, data=data, set=set or ())
    if json:
        print_json({"code": code})
    else:
        print(code, end="")


def init(
    data: Annotated[Path, Argument(metavar="DATA", help="A data file.", show_default=False)],
    out: Annotated[
        Path | None, Option("--out", metavar="FILE", help="In place of DATA's name with .model.")
    ] = None,
    set: Set = None,
    choices: Annotated[
        bool, Option("--choices", help="Writes the usual PK models, for a search among them.")
    ] = False,
    json: Json = False,
) -> None:
    """Write a first spec, with starting values from the data.

    \b
    covaria init study.csv
    covaria init study.csv --choices
    covaria init study.csv --set 'data.rename=c(DV = "conc")' --out base.model
    """
    from covaria.cli.terminal import print_json

    path = covaria.init(data, out, set=set or (), choices=choices)
    if json:
        print_json({"out": str(path)})
    else:
        print(f"Wrote {path}. Read it, then: covaria run {path}")


COMMANDS = [init, check, compile, convert, tables]
