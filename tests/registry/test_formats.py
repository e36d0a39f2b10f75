import gzip
import sqlite3
from contextlib import closing
from pathlib import Path

import duckdb
import pytest
from registry_samples import EVERY_TYPE, RUN, record, select

from covaria.registry import database
from covaria.registry.errors import RegistryError, Rejected
from covaria.registry.reader import reading
from covaria.registry.verify import verify

DIGESTS = {
    1: "d1f20c8967a19afafc1cfc5ef0ed219c7c8787337451fc1ed8e24e5ff15dd763",
    2: "f9f8b7071f724827272e063c901d1187df8502f064eca1e0907b3ff4037ab258",
}
"""Of each format's fixture, which holds EVERY_TYPE as that format's release wrote it."""


@pytest.mark.parametrize("number", range(1, len(database.FORMATS) + 1))
def test_a_registry_of_each_format_opens_verifies_and_grows(tmp_path, number):
    path = tmp_path / "r.duckdb"
    packed = Path(__file__).with_name(f"format{number}.duckdb.gz")
    path.write_bytes(gzip.decompress(packed.read_bytes()))
    assert select(path, "SELECT ofv FROM candidates") == [(98.0,)]
    record(path, *EVERY_TYPE)
    with reading(path) as reader:
        assert verify(reader.connection, DIGESTS[number]).faults == ()


def test_the_file_has_the_storage_version_of_duckdb_1(tmp_path):
    record(tmp_path / "r.duckdb", *EVERY_TYPE)
    assert (tmp_path / "r.duckdb").read_bytes()[8:20] == b"DUCK" + (64).to_bytes(8, "little")


def with_next_format(monkeypatch, folder, statements):
    (folder / "next.sql").write_text(statements)
    monkeypatch.setattr(database, "FORMATS", [*database.FORMATS, folder / "next.sql"])


def stored(path, query):
    with duckdb.connect(path, read_only=True) as connection:
        return connection.execute(query).fetchall()


def test_a_migration_follows_a_backup_and_keeps_the_chain(tmp_path, monkeypatch):
    path, today = tmp_path / "r.duckdb", len(database.FORMATS)
    record(path, *EVERY_TYPE)
    with_next_format(monkeypatch, tmp_path, "ALTER TABLE stored_fits ADD COLUMN more DOUBLE;")
    assert select(path, "SELECT format FROM covaria_registry") == [(today + 1,)]
    with reading(path) as reader:
        digest = verify(reader.connection).digest
    monkeypatch.undo()
    [backup] = tmp_path.glob("*.backup")
    assert select(backup, "SELECT format, (SELECT count(*) FROM fits) FROM covaria_registry") == [
        (today, 3)
    ]
    with reading(backup) as reader:
        assert verify(reader.connection, digest).ok


def test_a_migration_that_fails_changes_nothing(tmp_path, monkeypatch):
    path = tmp_path / "r.duckdb"
    record(path, *EVERY_TYPE)
    with_next_format(monkeypatch, tmp_path, "DELETE FROM stored_fits; SELECT * FROM nowhere;")
    with pytest.raises(RegistryError):
        select(path, "SELECT 1")
    assert stored(path, "SELECT count(*) FROM fits") == [(3,)]


def newer(path):
    record(path, RUN)
    with duckdb.connect(path) as connection:
        connection.execute("UPDATE covaria_registry SET format = 99")


def other_duckdb(path):
    with duckdb.connect(path) as connection:
        connection.execute("CREATE TABLE runs (x INT)")


def other_sqlite(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE runs (x INT)")


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("r.duckdb", newer, "newer Covaria"),
        ("r.duckdb", other_duckdb, "not a Covaria registry"),
        ("r.db", other_sqlite, "not a Covaria registry"),
        ("r.csv", lambda path: path.write_text("ID,DV\n1,2\n"), "not a Covaria registry"),
        ("r.duckdb", Path.touch, "not a Covaria registry"),
    ],
)
def test_other_files_are_refused_untouched(tmp_path, name, make, cause):
    path = tmp_path / name
    make(path)
    before = path.read_bytes()
    with pytest.raises(Rejected, match=cause):
        select(path, "SELECT 1")
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]
