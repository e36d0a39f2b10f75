"""A run's journal: numbered files beside the registry, which hold rows until it has them.

Each line is a table's name, a space and a row's text. Rows that were added together are a group,
which ends with its checksum and an empty line. A last group that a crash cut short counts for
nothing. Release 0.1.0 wrote no checksums.
"""

import json
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from locket import LockError, lock_file

from covaria.registry.privacy import touch
from covaria.registry.records import Record
from covaria.registry.tables import BY_NAME, TABLES

SEGMENT_BYTES = 8_000_000
_CHECKSUM = b"crc32 %08x"
_NAME = re.compile(r"(.*)\.([0-9a-f]{12})\.(\d+)\.journal", re.DOTALL)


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

    @property
    def kept(self) -> Path:
        """Where it stays if it is damaged."""
        return self.path.with_suffix(".damaged")

    def rows(self) -> tuple[dict[str, list[bytes]], list[int]]:
        """Those of the groups that are whole, by table, and the first line of each other group."""
        tables, lost, line = defaultdict(list), [], 1
        groups = self.path.read_bytes().split(b"\n\n")
        for place, group in enumerate(groups, 1):
            # A power cut can leave zeros where the end of the file should be.
            cut = place == len(groups) or (place == len(groups) - 1 and b"\0\0" in group)
            rows = _checked(group) or (None if cut else _unchecked(group))
            for table, _, text in (row.partition(b" ") for row in rows or ()):
                tables[table.decode()].append(text)
            if rows is None and not cut:
                lost.append(line)
            line += group.count(b"\n") + 2
        return tables, lost


def _checked(group: bytes) -> list[bytes] | None:
    rows, _, last = group.rstrip(b"\n").rpartition(b"\n")
    return rows.split(b"\n") if rows and last.startswith(_CHECKSUM % crc32(rows)) else None


def _unchecked(group: bytes) -> list[bytes] | None:
    rows = [row for row in group.split(b"\n") if row]
    try:
        for table, _, text in (row.partition(b" ") for row in rows):
            if table.decode() not in BY_NAME or not isinstance(json.loads(text), dict):
                return None
    except ValueError:
        return None
    return rows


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
        tables = ((TABLES[type(record)], record) for record in records)
        rows = b"\n".join(table.name.encode() + b" " + table.text(row) for table, row in tables)
        rest = memoryview(b"%b\n%b\n\n" % (rows, _CHECKSUM % crc32(rows)) if rows else b"")
        with self._turn:
            if self._torn or self._file.tell() > SEGMENT_BYTES:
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
        runs = set()
        for run_id in sorted({segment.run_id for segment in _segments(registry)}):
            with suppress(LockError):
                locks.enter_context(_locked(registry, run_id))
                runs.add(run_id)
        yield [segment for segment in _segments(registry) if segment.run_id in runs]


def any_abandoned(registry: Path) -> bool:
    for run_id in {segment.run_id for segment in _segments(registry)}:
        with suppress(LockError), _locked(registry, run_id):
            return True
    return False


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


def _segments(registry: Path, run_id: str = "") -> list[Segment]:
    found = (_NAME.fullmatch(name) for name in os.listdir(registry.parent) if run_id in name)
    ours = (name for name in found if name and name[1] == registry.name)
    return sorted(Segment(registry, name[2], int(name[3])) for name in ours)
