"""Files that a command writes. None may overwrite an input."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from covaria.compiler.errors import Refusal
from covaria.registry.csv_text import save_csv
from covaria.runtime.runs.facts import FILES
from covaria.runtime.runs.location import File
from covaria.runtime.runs.stored import Stored

if TYPE_CHECKING:
    from covaria.runtime.runs.request import Request

Rows = tuple[Sequence[str], Iterable[Sequence[object]]]
"""A header, and what stands under it."""


class Unwritten(Exception):
    """An output file could not be written. Commands exit with status 1."""


@contextmanager
def writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or "an output file"
        raise Unwritten(f"Cannot write {where}: {error.strerror}.") from error


def save_text(path: Path, text: str) -> Path:
    with writing():
        path.write_text(text, encoding="utf-8")
    return path


def save_rows(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with writing():
        save_csv(path, header, rows)
    return path


def check_writable(path: Path, remedy: str = "Name a file in another folder.") -> None:
    """Of a file, or of a folder that may not exist yet."""
    place = next(found for found in (path.absolute(), *path.absolute().parents) if found.exists())
    if not os.access(place, os.W_OK):
        raise Refusal(f"there is no permission to write to {place}", remedy)


def check_new(path: Path, remedy: str = "Give a new name.", folder: bool = False) -> None:
    """Where a `folder` is to be written, an empty one may be there."""
    if path.exists() and not (folder and path.is_dir() and not any(path.iterdir())):
        raise Refusal(f"{path} exists, and is never overwritten", remedy)


def table_paths(out: File) -> tuple[Path, Path]:
    path = Path(out)
    return path, path.parent / f"{path.stem}_subjects{path.suffix}"


def output_path(given: File, *inputs: File | None) -> Path:
    """Refuses, before any work, a path that cannot be written or that names an input."""
    path = Path(given)
    if not path.parent.is_dir() or path.is_dir():
        raise Refusal(f"cannot write {path}", "Name a file in a folder that exists.")
    check_writable(path)
    for other in filter(None, inputs):
        if path.resolve() == Path(other).resolve() or _same_file(path, other):
            raise _an_input(path)
    return path


def output_of_request(given: File, request: "Request", *more: File | None) -> Path:
    """Of a command that is yet to read its spec's data."""
    data = request.data if isinstance(request.data, str | os.PathLike) else None
    own = (
        _own_data(request.spec_text, request.file, request.overrides)
        if Path(given).is_file()
        else []
    )
    return output_path(given, request.file, request.registry, data, *own, *more)


def output_of_run(given: File, stored: Stored) -> Path:
    """A run's inputs are also known by their content: their paths are relative to where it ran."""
    files = stored[FILES].values()
    run = stored.run
    path = output_path(given, stored.registry, run.spec_file, *(f.name for f in files))
    if not path.is_file():
        return path
    own = _own_data(run.spec_text, run.spec_file, run.overrides)
    elsewhere = not Path(run.spec_file).exists()
    if elsewhere and path.name in [file.name for file in own]:
        raise _an_input(path)
    output_path(path, *own)
    with writing():
        content = path.read_bytes()
    is_spec = content.decode("utf-8-sig", "replace") == run.spec_text
    if is_spec or sha256(content).hexdigest() in [file.sha256 for file in files]:
        raise _an_input(path)
    return path


def _own_data(text: str, file: str, overrides: Sequence[str]) -> list[Path]:
    """The data that a spec names, which stays an input when `--data` or `--set` names another.

    Also the control stream of a configuration.
    """
    from covaria.compiler.spec import read_spec

    found = []
    for changes in {(), tuple(overrides)}:
        with suppress(Refusal):
            spec = read_spec(text, file, changes)
            found += [spec.data_path, spec.stream and Path(spec.stream.records[0].at.file)]
    return [path for path in found if path]


def _same_file(path: Path, other: File) -> bool:
    """Through a hard link, or another case of its name."""
    return path.exists() and os.path.exists(other) and path.samefile(other)


def _an_input(path: Path) -> Refusal:
    return Refusal(f"writing {path} would overwrite an input", "Name another file.")
