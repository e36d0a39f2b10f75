"""The commands that put a model to use: simulated data, and exposures under any regimen."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from covaria.cli.options import (
    Data,
    Json,
    Registry,
    Restart,
    Run,
    Scheduler,
    Seed,
    Set,
    Start,
    Workers,
)
from covaria.cli.running import perform


def simulate(
    spec: Annotated[
        str, Argument(metavar="SPEC|RUN", help="A .model file, or a run.", show_default=False)
    ],
    out: Annotated[Path, Option("--out", metavar="FILE", help="The CSV file to write.")],
    data: Data = None,
    set: Set = None,
    start: Start = None,
    replicates: Annotated[int, Option(metavar="N", help="Data sets, numbered in REP.")] = 1,
    variable: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Adds a variable, state or eta as a column. Repeatable."),
    ] = None,
    censor: Annotated[
        bool, Option("--censor", help="Censors at the limits that the data's CENS rows show.")
    ] = False,
    loq: Annotated[
        list[str] | None,
        Option(metavar="[ENDPOINT=]LIMIT", help="Censors below this limit. Repeatable."),
    ] = None,
    seed: Seed = None,
    workers: Workers = None,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Write the data's rows with PRED, IPRED and simulated DV.

    A run is simulated at its final estimates, and a spec at its starting values.

    \b
    covaria simulate last --out simulated.csv --replicates 100 --variable cl --loq 0.5
    covaria simulate specs/warfarin.model --out simulated.csv --seed 7
    """
    from covaria.cli.terminal import print_json, say, working
    from covaria.runtime.workflows.simulate import save_simulation

    try:
        limits = {text.rpartition("=")[0]: float(text.rpartition("=")[2]) for text in loq or ()}
    except ValueError:
        raise BadParameter("give a number, or ENDPOINT=NUMBER", param_hint="--loq") from None
    with working():
        rows, run = save_simulation(
            spec,
            out,
            data=data,
            set=set or (),
            start=start,
            replicates=replicates,
            variables=variable or (),
            censor=censor,
            loq=limits,
            seed=seed,
            workers=workers,
            registry=registry,
        )
    if json:
        values = "estimates" if run else "starting values"
        print_json({"out": str(out), "rows": rows, "run": run, "values": values})
    else:
        say(f"Wrote {rows:,} rows to {out}.")


def exposure(
    run: Run,
    design: Annotated[
        Path | None,
        Option(metavar="FILE", help="New regimens: design, population and scenarios blocks."),
    ] = None,
    subjects: Annotated[
        int | None, Option(metavar="N", help="How many to simulate under each regimen.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN[=CUTS]", help="Subgroups: SEX, or EGFR=30,60. Repeatable."),
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help='Counts who reach it: "ctrough > 2". Repeatable.'),
    ] = None,
    uncertainty: Annotated[
        int, Option(metavar="N", help="Draws of the parameters, for confidence intervals.")
    ] = 0,
    of: Annotated[
        str | None, Option(metavar="NAME", help="A variable, in place of the first endpoint.")
    ] = None,
    window: Annotated[
        tuple[float, float] | None,
        Option(metavar="FROM TO", help="In place of the last dosing interval."),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", metavar="FILE", help="Writes each subject's row as CSV.")
    ] = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    restart: Restart = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Give AUC, Cmax and Ctrough, as dosed or under new regimens.

    \b
    covaria exposure last --by sex --out exposures.csv
    covaria exposure last --design doses.model --target "ctrough > 2" --uncertainty 500
    """
    whom = {"design": design, "subjects": subjects, "uncertainty": uncertainty, "seed": seed}
    what = {"by": by or (), "target": target or (), "of": of, "window": window, "out": out}
    perform("exposure", run, json, workers, scheduler, restart, registry, **whom, **what)


COMMANDS = [exposure, simulate]
