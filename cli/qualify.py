"""The commands that say how far a final model's estimates can be trusted."""

from typing import Annotated

from typer import Argument, Option

import covaria
from covaria.cli.options import Json, Registry, Restart, Run, Scheduler, Seed, Workers
from covaria.cli.running import perform


def sir(
    run: Run,
    samples: Annotated[int, Option(metavar="N", help="Draws in each round.")] = 2000,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    restart: Restart = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Give intervals by sampling importance resampling.

    \b
    covaria sir last
    """
    perform("sir", run, json, workers, scheduler, restart, registry, samples=samples, seed=seed)


def profile(
    run: Run,
    parameter: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only this parameter. Repeatable.")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    restart: Restart = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Give intervals by likelihood profile.

    \b
    covaria profile last --parameter tcl --parameter eta.cl
    """
    perform("profile", run, json, workers, scheduler, restart, registry, parameters=parameter or ())


def influence(
    run: Run,
    workers: Workers = None,
    scheduler: Scheduler = None,
    restart: Restart = False,
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Fit a run's final model without each subject in turn.

    \b
    covaria influence last
    """
    perform("influence", run, json, workers, scheduler, restart, registry)


def compare(
    runs: Annotated[
        list[str], Argument(metavar="RUN RUN...", help="The others are set beside the first.")
    ],
    json: Json = False,
    registry: Registry = None,
) -> None:
    """Set the final models of several runs in one table.

    \b
    covaria compare 3f2a 91c0 last
    """
    from covaria.cli.terminal import present, working

    with working():
        present(covaria.compare(*runs, registry=registry), json)


COMMANDS = [sir, profile, influence, compare]
