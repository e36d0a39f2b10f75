"""Data as bytes: what is hashed, stored with a run and read again by a replay."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from os import PathLike
from os.path import relpath
from pathlib import Path
from typing import TYPE_CHECKING

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.text.decoding import decoded, encoding_of
from covaria.runtime.data.limits import check_size
from covaria.runtime.data.sheet import Reading, listed

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True, eq=False)
class Source:
    """A file's exact bytes, or a data frame as Parquet. The content alone decides the format."""

    name: str
    content: bytes
    path: Path | None = None
    origin: str = ""
    """Where `content` is what a run stored: the hash of the file that the run read."""
    readings: list[Reading] = field(default_factory=list)
    """Added by `read_sheet`."""

    @cached_property
    def sha256(self) -> str:
        return self.origin or sha256(self.content).hexdigest()

    def stored(self) -> "Source":
        """As much of it as was read, for a run to store."""
        if not self.readings or any(reading.whole for reading in self.readings):
            return Source(self.name, self.content) if self.origin else self
        from covaria.runtime.data.extract import extract

        return Source(self.name, extract(self.readings))


def source_of(data: "Source | PathLike[str] | str | DataFrame") -> Source:
    if isinstance(data, Source):
        return data
    if isinstance(data, PathLike | str):
        return _read(Path(data))
    from covaria.runtime.data.typed import frame_bytes

    return Source("DataFrame", frame_bytes(data))


def path_from(folder: Path, file: Path) -> str:
    """How a spec or a stream in this folder names the file."""
    try:
        return Path(relpath(file.resolve(), folder.resolve())).as_posix()
    except ValueError:  # On Windows, no relative path leads to another drive.
        return file.resolve().as_posix()


def data_text(source: Source, encoding: str | None) -> tuple[str, str]:
    """The text, and the encoding that it was in."""
    encoding = encoding or encoding_of(source.content)
    remedy = 'Save the file as UTF-8, or name its encoding in the data block: encoding <- "cp1250".'
    return decoded(source.content, encoding, source.name, remedy), encoding


def chosen_sheet(
    source: Source, wanted: str | None, names: Collection[str], likely: Sequence[str]
) -> str:
    """Of a workbook's sheets or a SAS file's members: the one that is named, or the only likely."""
    if wanted in names or (not wanted and len(likely) == 1):
        return wanted or likely[0]
    cause = f"there is no sheet {wanted}" if wanted else "several sheets could be the data"
    remedy = f'Name one in the data block, as sheet <- "...". They are {listed(likely)}.'
    raise Refusal(cause, nearest(wanted or "", names) + remedy, Position(source.name))


def _read(path: Path) -> Source:
    at = Position(str(path))
    try:
        if not path.is_file():
            beside = [file.name for file in path.parent.glob("*") if file.is_file()]
            remedy = nearest(path.name, beside) + "A path in a spec is relative to that spec."
            raise Refusal("there is no such data file", remedy, at)
        check_size(str(path), size=path.stat().st_size)
        return Source(str(path), path.read_bytes(), path)
    except OSError as error:
        remedy = "Check its permissions, and close it in other programs."
        raise Refusal(f"the data file cannot be read: {error.strerror}", remedy, at) from None
