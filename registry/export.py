"""Handing over the record: a copy that stands alone, or one file for each view."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from duckdb import DuckDBPyConnection

from covaria.registry import database
from covaria.registry.csv_text import save_csv
from covaria.registry.database import literal
from covaria.registry.query import views
from covaria.registry.tables import TABLES

Format = Literal["duckdb", "parquet", "csv"]

_OF_NO_SUBJECT = {"failures": "fit_id IS NOT NULL", "subject_facts": "false"}
"""The rows that stay, of the views that hold subject-level data."""


def snapshot(source: DuckDBPyConnection, target: Path, subject_data: bool) -> None:
    """Rows that are left out never enter the copy, so its free blocks cannot hold them."""
    withheld = [t.name for t in TABLES.values() if t.withholdable and not subject_data]
    [(before,)] = source.execute("SELECT withheld FROM covaria_registry").fetchall()
    with database.drafted(target) as draft:
        with database.created(draft) as empty:
            marks = ", ".join(map(literal, sorted({*before, *withheld})))
            empty.execute(f"UPDATE covaria_registry SET withheld = [{marks}]")
        source.execute(f"ATTACH {literal(draft)} AS covaria_copy (READ_WRITE)")
        for name in ["stored_links", *(table.name for table in TABLES.values())]:
            if name not in withheld:
                source.execute(f"INSERT INTO covaria_copy.{name} SELECT * FROM {name}")
        source.execute("CHECKPOINT covaria_copy; DETACH covaria_copy")


def tables(source: DuckDBPyConnection, folder: Path, kind: Format, subject_data: bool) -> None:
    """Each view as a file, and in `data` each data file as it was stored, named by its hash."""
    folder.mkdir(0o700, parents=True, exist_ok=True)
    database.own_views(source)
    for view in views(source):
        selection = f"SELECT * FROM {view}"
        if view in _OF_NO_SUBJECT and not subject_data:
            selection += f" WHERE {_OF_NO_SUBJECT[view]}"
        file = folder / f"{view}.{kind}"
        if kind == "parquet":
            source.execute(f"COPY ({selection}) TO {literal(file)} (FORMAT parquet)")
        else:
            header = [column[0] for column in source.execute(selection).description]
            save_csv(file, header, map(flat, _fetched(source)))
    if subject_data:
        (folder / "data").mkdir(0o700)
        source.execute("SELECT sha256, content FROM stored_data")
        for sha256, content in _fetched(source, size=1):
            (folder / "data" / Path(sha256).name).write_bytes(content)


def flat(row: tuple[Any, ...]) -> list[object]:
    """Lists and maps become JSON, to fit in a cell."""
    return [
        json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, list | dict)
        else value
        for value in row
    ]


def _fetched(connection: DuckDBPyConnection, size: int = 5000) -> Iterator[tuple[Any, ...]]:
    while rows := connection.fetchmany(size):
        yield from rows
