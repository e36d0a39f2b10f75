"""The arguments and options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Spec = Annotated[
    Path, Argument(metavar="SPEC", help="A .model file, or a control stream.", show_default=False)
]
Run = Annotated[str, Argument(metavar="RUN", help="A run's id, a unique start of it, or last.")]
Data = Annotated[
    Path | None, Option("--data", metavar="FILE", help="The data, in place of the spec's file.")
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="BLOCK.NAME=VALUE", help="Changes one line of the spec. Repeatable."),
]
Start = Annotated[
    Path | None,
    Option("--start", metavar="FILE", help="Starts at the final estimates in NONMEM's .ext file."),
]
Workers = Annotated[
    int | None, Option("--workers", metavar="N", min=1, help="How many cores to work on.")
]
Scheduler = Annotated[
    str | None, Option("--scheduler", metavar="ADDRESS", help="Runs a study's replicates on Dask.")
]
Json = Annotated[bool, Option("--json", help="Prints the result as JSON.")]
Registry = Annotated[
    Path | None,
    Option("--registry", metavar="FILE", help="In place of $COVARIA_REGISTRY or covaria.duckdb."),
]
Seed = Annotated[int | None, Option(metavar="N", help="In place of control.seed.")]
Restart = Annotated[bool, Option("--restart", help="Reuses nothing that earlier runs stored.")]
