"""Moving rows into the database. A segment that is offered twice enters once."""

import json
from collections.abc import Sequence
from pathlib import Path

from duckdb import DuckDBPyConnection

from covaria.registry import database
from covaria.registry.chain import Chain
from covaria.registry.journal import Segment, abandoned
from covaria.registry.records import Data, Ending, Record
from covaria.registry.tables import BY_NAME, TABLES

_NO_SEGMENT = 0
_RECOVERY_PATIENCE = 2.0


def ingest(path: Path, segments: Sequence[Segment], patience: float, ended: bool = False) -> None:
    """`ended` says that these runs' processes are gone, so a run with no ending was interrupted."""
    if not segments:
        return
    with database.opened(path, patience, write=True) as connection:
        for segment in segments:
            _add_segment(connection, segment)
        for run_id in sorted({segment.run_id for segment in segments}) if ended else ():
            if _any(connection, "runs WHERE run_id = ? AND status = 'running'", run_id):
                _add_record(connection, run_id, Ending("interrupted", None, {}))
        connection.execute("CHECKPOINT")  # Closing would hide a failure, and leave a .wal file.
    for segment in segments:
        segment.path.unlink()


def recover(path: Path) -> None:
    """Takes in the journals that killed or delayed runs left behind."""
    with abandoned(path) as segments:
        if segments and path.exists():
            with database.opened(path, _RECOVERY_PATIENCE):
                pass  # Opening to write could change a file that turns out to be no registry.
        ingest(path, segments, _RECOVERY_PATIENCE, ended=True)


def append(path: Path, run_id: str, record: Record) -> None:
    """Adds one row to a run that the registry already has."""
    with database.opened(path, write=True) as connection:
        _add_record(connection, run_id, record)


def _add_record(connection: DuckDBPyConnection, run_id: str, record: Record) -> None:
    table = TABLES[type(record)]
    chain = Chain(connection.begin())
    chain.append(run_id, _NO_SEGMENT, table, [table.text(record)])
    chain.commit()


def _add_segment(connection: DuckDBPyConnection, segment: Segment) -> None:
    run_id, number = segment.run_id, segment.number
    if _any(connection, "stored_links WHERE run_id = ? AND segment = ?", run_id, number):
        return
    chain = Chain(connection.begin())
    for name, texts in segment.rows().items():
        if BY_NAME[name].record is Data:
            by_hash = {json.loads(text)["sha256"]: text for text in texts}
            stored = "stored_data WHERE sha256 = ?"
            texts = [text for key, text in by_hash.items() if not _any(connection, stored, key)]
        if texts:
            chain.append(run_id, number, BY_NAME[name], texts)
    chain.commit()


def _any(connection: DuckDBPyConnection, rows: str, *values: object) -> bool:
    return bool(connection.execute(f"SELECT 1 FROM {rows} LIMIT 1", values).fetchall())
