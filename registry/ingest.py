"""Moving rows into the database. A segment that is offered twice enters once."""

import json
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection

from covaria.registry import database
from covaria.registry.chain import Chain
from covaria.registry.errors import DAMAGED
from covaria.registry.journal import SEGMENT_BYTES, Segment, abandoned, any_abandoned
from covaria.registry.records import Data, Ending, Failure, Record
from covaria.registry.tables import BY_NAME, TABLES

_NO_SEGMENT = 0
_RECOVERY_PATIENCE = 2.0
_RECOVERING = threading.Lock()
_AMONG = "IN (SELECT unnest(string_split(?, ' ')))"


def ingest(path: Path, segments: Sequence[Segment], patience: float) -> None:
    if segments:
        with database.opened(path, patience, write=True) as connection:
            damaged = _add_segments(connection, segments)
        _remove(segments, damaged)


def recover(path: Path) -> None:
    """Takes in the journals that killed or delayed runs left behind.

    The file is locked before them, so no reader passes over a journal that is on its way in.
    """
    with _RECOVERING:
        if not any_abandoned(path):
            return
        # Opening to write could change a file that turns out to be no registry.
        with database.opened(path, _RECOVERY_PATIENCE, write=not path.exists()):
            pass
        with (
            database.opened(path, _RECOVERY_PATIENCE, write=True) as connection,
            abandoned(path) as segments,
        ):
            _remove(segments, _add_segments(connection, segments, ended=True))


def append(path: Path, run_id: str, record: Record) -> None:
    """Adds one row to a run that the registry already has."""
    with database.opened(path, write=True) as connection:
        _add_records(connection, [run_id], record)


def _add_segments(
    connection: DuckDBPyConnection, segments: Sequence[Segment], ended: bool = False
) -> list[Segment]:
    """Returns those that are damaged. With `ended`, a run that has no ending was interrupted."""
    runs, damaged = " ".join({segment.run_id for segment in segments}), list[Segment]()
    entered = f"SELECT DISTINCT run_id, segment FROM stored_links WHERE run_id {_AMONG}"
    known = set(connection.execute(entered, [runs]).fetchall())
    data: set[str] = set()
    for batch in _batches(segment for segment in segments if segment[1:] not in known):
        chain = Chain(connection.begin())
        for segment in batch:
            for name, texts in _rows(segment, damaged).items():
                if BY_NAME[name].record is Data:
                    texts = list(_new_data(connection, texts, data))
                if texts:
                    chain.append(segment.run_id, segment.number, BY_NAME[name], texts)
        chain.commit()
    if ended:
        query = f"SELECT run_id FROM runs WHERE run_id {_AMONG} AND status = 'running' ORDER BY 1"
        running = [run_id for (run_id,) in connection.execute(query, [runs]).fetchall()]
        _add_records(connection, running, Ending("interrupted", None, {}))
    connection.execute("CHECKPOINT")  # Closing would hide a failure, and leave a .wal file.
    return damaged


def _batches(segments: Iterable[Segment]) -> Iterator[list[Segment]]:
    """Each is one transaction."""
    batch, size = list[Segment](), 0
    for segment in segments:
        batch.append(segment)
        size += segment.path.stat().st_size
        if size > SEGMENT_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _rows(segment: Segment, damaged: list[Segment]) -> dict[str, list[bytes]]:
    """A run that has lost rows says so, and does not count as completed."""
    tables, lost = segment.rows()
    if lost:
        damaged.append(segment)
        message = (
            f"The journal of run {segment.run_id} is damaged at line {lost[0]}, and the rows there "
            "are lost. Run it again: what is whole will be reused."
        )
        failures = TABLES[Failure]
        tables.setdefault(failures.name, []).append(failures.text(Failure(DAMAGED, message)))
        logging.getLogger("covaria").warning(f"{message} The file is kept as {segment.kept.name}.")
    if any(other.run_id == segment.run_id for other in damaged):
        tables.pop(TABLES[Ending].name, None)
    return tables


def _new_data(
    connection: DuckDBPyConnection, texts: list[bytes], seen: set[str]
) -> Iterator[bytes]:
    for text in texts:
        if (key := json.loads(text)["sha256"]) not in seen:
            seen.add(key)
            if not connection.execute(
                "SELECT 1 FROM stored_data WHERE sha256 = ?", [key]
            ).fetchall():
                yield text


def _add_records(connection: DuckDBPyConnection, runs: Sequence[str], record: Record) -> None:
    if runs:
        table, chain = TABLES[type(record)], Chain(connection.begin())
        for run_id in runs:
            chain.append(run_id, _NO_SEGMENT, table, [table.text(record)])
        chain.commit()


def _remove(segments: Sequence[Segment], damaged: Sequence[Segment]) -> None:
    for segment in segments:
        if segment in damaged:
            segment.path.replace(segment.kept)
        else:
            segment.path.unlink()
