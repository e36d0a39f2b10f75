"""A run's journal: numbered files beside the registry, which hold rows until it has them.

Each line is a table's name, a space and a row's text. An empty line ends the rows that were added
together; rows after the last empty line were cut short by a crash, and count for nothing.
"""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from locket import LockError, lock_file

from covaria.registry.privacy import touch
from covaria.registry.records import Record
from covaria.registry.tables import TABLES

_SEGMENT_BYTES = 8_000_000


class Segment(NamedTuple):
    """One file of a journal. It enters the registry whole or not at all."""

    registry: Path
    run_id: str
    number: int

    @property
    def path(self) -> Path:
        return Path(f"{self.registry}.{self.run_id}.{self.number}.journal")

    def begin(self) -> FileIO:
        touch(self.path, self.registry)
        return FileIO(self.path, "a")

    def rows(self) -> dict[str, list[bytes]]:
        tables = defaultdict(list)
        written = self.path.read_bytes().partition(b"\0")[0]  # A power cut can leave zeros.
        for line in written.rpartition(b"\n\n")[0].split(b"\n"):
            if line:
                table, _, text = line.partition(b" ")
                tables[table.decode()].append(text)
        return tables


class Journal:
    """It has a segment at all times and is locked before its first, so a crash always shows."""

    def __init__(self, registry: Path, run_id: str) -> None:
        self._turn = threading.Lock()
        self._current = Segment(registry, run_id, 1)
        self._torn = False
        with ExitStack() as lock:
            lock.enter_context(_locked(registry, run_id))
            self._file = self._current.begin()
            self.release = lock.pop_all().close

    def append(self, records: Iterable[Record]) -> None:
        lines = []
        for record in records:
            table = TABLES[type(record)]
            lines += [table.name.encode(), b" ", table.text(record), b"\n"]
        rest = memoryview(b"".join([*lines, b"\n"]))
        with self._turn:
            if self._torn or self._file.tell() > _SEGMENT_BYTES:
                self._begin_segment()
            self._torn = True
            while rest:
                rest = rest[self._file.write(rest) :]
            self._torn = False

    def cut(self) -> list[Segment]:
        """All that was appended so far. Later rows go to a new segment."""
        with self._turn:
            if self._file.tell():
                self._begin_segment()
            return _segments(self._current.registry, self._current.run_id)[:-1]

    def close(self) -> list[Segment]:
        self._file.close()
        return _segments(self._current.registry, self._current.run_id)

    def _begin_segment(self) -> None:
        following = self._current._replace(number=self._current.number + 1)
        finished, self._file = self._file, following.begin()
        self._current, self._torn = following, False
        finished.close()


@contextmanager
def abandoned(registry: Path) -> Iterator[list[Segment]]:
    """The segments whose processes have ended, locked for the caller."""
    with ExitStack() as locks:
        segments = []
        for run_id in sorted({segment.run_id for segment in _segments(registry)}):
            with suppress(LockError):
                locks.enter_context(_locked(registry, run_id))
                segments += _segments(registry, run_id)
        yield segments


@contextmanager
def _locked(registry: Path, run_id: str) -> Iterator[None]:
    path = Path(f"{registry}.{run_id}.lock")
    with ExitStack() as held:
        held.enter_context(lock_file(str(path), timeout=0, retry_period=0))
        try:
            yield
        finally:
            held.close()
            with suppress(OSError):  # Windows keeps a file that another process has just opened.
                if not _segments(registry, run_id):
                    path.unlink()


def _segments(registry: Path, run_id: str = "[0-9a-f]{12}") -> list[Segment]:
    pattern = re.compile(rf"{re.escape(registry.name)}\.({run_id})\.(\d+)\.journal")
    found = filter(None, map(pattern.fullmatch, os.listdir(registry.parent)))
    return sorted(Segment(registry, name[1], int(name[2])) for name in found)
