"""The commands that take a spec. Each imports what it needs, so that `--help` stays quick."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import covaria
from covaria.cli.options import (
    Data,
    Json,
    Registry,
    Restart,
    Run,
    Scheduler,
    Set,
    Spec,
    Start,
    Workers,
)

if TYPE_CHECKING:
    from covaria.runtime.results.run import RunResult

Tables = Annotated[
    Path | None,
    Option(
        "--out",
        metavar="FILE",
        help="Writes each row's predictions and residuals as CSV, and beside it, in "
        "NAME_subjects.csv, each subject's etas and parameters.",
    ),
]
FinalSpec = Annotated[
    Path | None,
    Option("--out-model", metavar="FILE", help="Writes the final model and estimates as a spec."),
]


def _job(name: str, help: str) -> Callable[..., None]:
    def command(
        spec: Spec,
        data: Data = None,
        set: Set = None,
        start: Start = None,
        workers: Workers = None,
        scheduler: Scheduler = None,
        restart: Restart = False,
        out: Tables = None,
        out_model: FinalSpec = None,
        json: Json = False,
        registry: Registry = None,
    ) -> None:
        from covaria.cli.terminal import confirm, present, working
        from covaria.runtime.runs.location import registry_path
        from covaria.runtime.runs.outputs import output_path

        for path in filter(None, [out, out_model]):
            output_path(path, spec, data, start, registry_path(registry))
        with working() as progress:
            result = getattr(covaria, name)(
                spec,
                data=data,
                set=set or (),
                start=start,
                workers=workers,
                scheduler=scheduler,
                restart=restart,
                registry=registry,
                progress=progress,
                confirm=confirm,
            )
            try:
                present(result, json)
            finally:  # A fit that stopped short can go on from its saved model.
                if result.ok or result.has_estimates:
                    save(result, out, out_model)

    command.__name__, command.__doc__ = name, help
    return command


run = _job(
    "run",
    """Run what a spec declares: a study, else a search, else a fit.

    \b
    covaria run specs/warfarin.model
    covaria run pasted.R --data study.csv --set 'control.est="saem"'
    """,
)
fit = _job(
    "fit",
    """Fit a spec's model, with its fixed and forced relations.

    \b
    covaria fit specs/warfarin.model --out residuals.csv --out-model fitted.model
    covaria fit specs/warfarin.model --set control.maxOuterIterations=0 --json
    """,
)
scm = _job(
    "scm",
    """Run a spec's covariate search.

    \b
    covaria scm specs/warfarin.model --set scm.pVal.bck=0.001 --workers 4
    """,
)


def save(result: "RunResult", out: Path | None, out_model: Path | None) -> None:
    from covaria.cli.terminal import say

    written = result.write(out, out_model)
    if written:
        say(f"Wrote {', '.join(map(str, written))}.")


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
    """Write a control stream as a spec, or a spec or a run as a control stream.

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
    """Write the $TABLE, .ext, .phi and .cov files of a control stream's fit.

    \b
    covaria tables last --out run106
    """
    from covaria.cli.terminal import present, working

    with working():
        present(covaria.tables(run, out, registry=registry), json)


class CodeFormat(StrEnum):
    numpy = "numpy"
    latex = "latex"
    native = "native"


def compile(
    spec: Spec,
    format: Annotated[
        CodeFormat, Option(help="A Python module, equations, or the kernels that fits run.")
    ] = CodeFormat.numpy,
    data: Data = None,
    set: Set = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Print a spec's model, with its relations, as code or as equations.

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
