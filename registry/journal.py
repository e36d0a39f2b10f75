"""A run's journal: numbered files beside the registry, which hold rows until it has them.

Each line is a table's name, a space and a row's text. An empty line ends the rows that were added
together; rows after the last empty line were cut short by a crash, and count for nothing.
"""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from locket import LockError, lock_file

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

    def rows(self) -> dict[str, list[bytes]]:
        tables = defaultdict(list)
        for line in self.path.read_bytes().rpartition(b"\n\n")[0].split(b"\n"):
            if line:
                table, _, text = line.partition(b" ")
                tables[table.decode()].append(text)
        return tables


class Journal:
    """Holds a lock for as long as its process lives, which tells it from an abandoned journal."""

    def __init__(self, registry: Path, run_id: str) -> None:
        self.registry, self.run_id = registry, run_id
        self._lock_path = Path(f"{registry}.{run_id}.lock")
        self._lock = lock_file(str(self._lock_path), timeout=0, retry_period=0)
        self._lock.acquire()
        self._turn = threading.Lock()
        self._file: FileIO | None = None
        self._number = max((segment.number for segment in self._segments()), default=0)

    def append(self, records: Iterable[Record]) -> None:
        lines = []
        for record in records:
            table = TABLES[type(record)]
            lines += [table.name.encode(), b" ", table.text(record), b"\n"]
        rest = memoryview(b"".join([*lines, b"\n"]))
        with self._turn:
            if self._file is None:
                self._number += 1
                self._file = FileIO(Segment(self.registry, self.run_id, self._number).path, "x")
            try:
                while rest:
                    rest = rest[self._file.write(rest) :]
            finally:
                # Nothing may follow a write that was cut short.
                if rest or self._file.tell() > _SEGMENT_BYTES:
                    self._close_file()

    def finished_segments(self) -> list[Segment]:
        """All that was appended so far. Later rows go to a new segment."""
        with self._turn:
            self._close_file()
            return self._segments()

    def release(self) -> None:
        self._close_file()
        self._lock.release()
        if not self._segments():
            with suppress(OSError):  # Windows keeps a file that another process has just opened.
                self._lock_path.unlink()

    def _close_file(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _segments(self) -> list[Segment]:
        found = _beside(self.registry, rf"{self.run_id}\.(\d+)\.journal")
        return sorted(Segment(self.registry, self.run_id, int(number)) for number in found)


def abandoned(registry: Path) -> list[Journal]:
    """The journals whose processes have ended, locked for the caller."""
    journals = []
    for run_id in sorted(_beside(registry, r"([0-9a-f]{12})\.(?:lock|\d+\.journal)")):
        with suppress(LockError, PermissionError):
            journals.append(Journal(registry, run_id))
    return journals


def _beside(registry: Path, ending: str) -> set[str]:
    pattern = re.compile(rf"{re.escape(registry.name)}\.{ending}")
    return {found[1] for name in os.listdir(registry.parent) if (found := pattern.fullmatch(name))}
