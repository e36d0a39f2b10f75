"""Where the registry is, and how its refusals reach the user."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from covaria.compiler.errors import Refusal
from covaria.registry.errors import Rejected
from covaria.registry.reader import Reader, reading

File = str | os.PathLike[str]


def registry_path(given: File | None = None) -> Path:
    return Path(given or os.environ.get("COVARIA_REGISTRY") or "covaria.duckdb").resolve()


@contextmanager
def read(registry: File | None) -> Iterator[Reader]:
    with refusing(), reading(registry_path(registry)) as reader:
        yield reader


@contextmanager
def refusing() -> Iterator[None]:
    try:
        yield
    except Rejected as error:
        raise Refusal(str(error)) from None
