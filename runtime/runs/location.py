"""Where the registry is, how a run is named, and how trouble with either reaches the user."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from covaria.compiler.errors import Refusal
from covaria.registry.errors import Rejected
from covaria.registry.reader import Reader, reading
from covaria.runtime.runs.stored import Stored

File = str | os.PathLike[str]


class Recorded(Protocol):
    stored: Stored


AnyRun = str | Recorded
"""A run's id, a unique start of it, `last`, or the result that the run returned."""


def registry_path(given: File | None = None) -> Path:
    return Path(given or os.environ.get("COVARIA_REGISTRY") or "covaria.duckdb").resolve()


@contextmanager
def read(registry: File | None) -> Iterator[Reader]:
    with refusing(), reading(registry_path(registry)) as reader:
        yield reader


@contextmanager
def read_run(run: AnyRun, registry: File | None) -> Iterator[tuple[Reader, str]]:
    """A reader, and the run's id. A result knows its own registry."""
    with read(registry or (None if isinstance(run, str) else run.stored.registry)) as reader:
        yield reader, reader.resolve(id_of(run))


def id_of(run: AnyRun) -> str:
    return run if isinstance(run, str) else run.stored.run_id


def names_a_run(given: File) -> bool:
    """Where a spec or a run may stand, a file of that name goes first."""
    looks_like_one = re.fullmatch("last|[0-9a-f]+", os.fspath(given), re.IGNORECASE)
    return bool(looks_like_one) and not os.path.isfile(given)


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        raise Refusal(str(error)) from None
