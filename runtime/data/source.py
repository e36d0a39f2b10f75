"""Data as bytes: what is hashed, stored with a run and read again by a replay."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.runtime.data import limits

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Source:
    """A file's exact bytes, or a data frame as Parquet. The content alone decides the format."""

    name: str
    content: bytes

    @cached_property
    def sha256(self) -> str:
        return sha256(self.content).hexdigest()


def source_of(data: "Source | PathLike[str] | str | DataFrame") -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, PathLike | str):
        return _read(Path(data))
    from covaria.runtime.data.typed import frame_bytes

    return Source("DataFrame", frame_bytes(data))


def check_size(file: str, *, size: int = 0, rows: int = 0, columns: int = 0) -> None:
    for count, limit, unit in [
        (size, limits.FILE_BYTES, "bytes"),
        (rows, limits.ROWS, "rows"),
        (columns, limits.COLUMNS, "columns"),
        (rows * columns, limits.CELLS, "cells"),
    ]:
        if count > limit:
            cause = f"the data has {count:,} {unit}, and the limit is {limit:,}"
            raise Refusal(cause, "Save only the rows and columns that are needed.", Position(file))


def _read(path: Path) -> Source:
    at = Position(str(path))
    try:
        if not path.is_file():
            beside = [file.name for file in path.parent.glob("*") if file.is_file()]
            remedy = nearest(path.name, beside) + "A path in a spec is relative to that spec."
            raise Refusal("there is no such data file", remedy, at)
        check_size(str(path), size=path.stat().st_size)
        return Source(str(path), path.read_bytes())
    except OSError as error:
        remedy = "Check its permissions, and close it in other programs."
        raise Refusal(f"the data file cannot be read: {error.strerror}", remedy, at) from None
