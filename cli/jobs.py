"""The commands that run a spec. Each imports what it needs, so that `--help` stays quick."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import covaria
from covaria.cli.options import (
    Data,
    Json,
    Registry,
    Restart,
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
        from covaria.runtime.runs.outputs import output_of_request, table_paths
        from covaria.runtime.runs.request import Request

        for path in filter(None, [*(table_paths(out) if out else ()), out_model]):
            request = Request.of(spec, {"data": data, "set": set or (), "registry": registry})
            output_of_request(path, request, start)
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
    """Run a spec's search of covariates, choices or both.

    \b
    covaria scm specs/warfarin.model --set scm.pVal.bck=0.001 --workers 4
    """,
)


def save(result: "RunResult", out: Path | None, out_model: Path | None) -> None:
    from covaria.cli.terminal import say

    written = result.write(out, out_model)
    if written:
        say(f"Wrote {', '.join(map(str, written))}.")


COMMANDS = [run, fit, scm]
