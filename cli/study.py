"""The commands that run many searches: a study, and the calibration or bootstrap of a search."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
from covaria.cli.running import perform

Replicates = Annotated[int, Option(metavar="N", help="How many data sets to make.")]
Strata = Annotated[
    list[str] | None,
    Option(metavar="COLUMN", help="Keeps subjects within the levels of this column. Repeatable."),
]


def study(
    spec: Spec,
    data: Data = None,
    set: Set = None,
    replicates: Annotated[
        int | None, Option(metavar="N", help="In place of study.replicates.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    restart: Restart = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Run a spec's simulation study.

    Stored replicates are reused, so the same command resumes it and a larger number extends it.

    \b
    covaria study specs/selection-study.model --replicates 1000
    covaria study specs/selection-study.model --scheduler tcp://head-node:8786
    """
    set = [*(set or ()), *([] if replicates is None else [f"study.replicates={replicates}"])]
    perform("study", spec, json, workers, scheduler, restart, registry, data=data, set=set)


def calibrate(
    run: Run,
    replicates: Replicates = 1000,
    target: Annotated[float, Option(metavar="RATE", help="The family-wise rate to hold.")] = 0.05,
    permutation: Annotated[
        bool | None,
        Option(help="Null data by permutation alone, or by simulation alone; else both."),
    ] = None,
    strata: Strata = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    restart: Restart = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Estimate how often a search selects false and true relations.

    \b
    covaria calibrate last
    covaria calibrate last --permutation --target 0.1
    """
    options = {"replicates": replicates, "strata": strata or (), "seed": seed}
    null = {"target": target, "permutation": permutation}
    perform("calibrate", run, json, workers, scheduler, restart, registry, **options, **null)


def bootstrap(
    run: Run,
    replicates: Replicates = 1000,
    strata: Strata = None,
    final: Annotated[
        bool, Option("--final", help="Of a search, fits only its final model again.")
    ] = False,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    restart: Restart = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Repeat a fit or a whole search on resampled subjects.

    \b
    covaria bootstrap last --strata sex
    """
    options = {"replicates": replicates, "strata": strata or (), "seed": seed, "final": final}
    perform("bootstrap", run, json, workers, scheduler, restart, registry, **options)


def replicate(
    run: Run,
    out: Annotated[Path, Option("--out", metavar="FILE", help="The CSV file to write.")],
    scenario: Annotated[int, Option(metavar="N", help="From 1.")] = 1,
    replicate: Annotated[int, Option(metavar="N", help="From 1.")] = 1,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Write the data of a study's replicate, drawn from its seed.

    \b
    covaria replicate last --scenario 2 --replicate 17 --out odd.csv
    """
    from covaria.cli.terminal import print_json, say, working
    from covaria.runtime.review.replicate_data import save_replicate

    with working():
        save_replicate(run, scenario, replicate, out, registry)
    say(f"Wrote {out}.")
    if json:
        print_json({"out": str(out)})


COMMANDS = [study, calibrate, bootstrap, replicate]
