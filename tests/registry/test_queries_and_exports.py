import csv
import io
import signal
import threading

import duckdb
import pytest
from registry_samples import EVERY_TYPE, NOON, record, select

from covaria.registry import export
from covaria.registry.csv_text import write_csv
from covaria.registry.errors import Rejected
from covaria.registry.query import query
from covaria.registry.reader import reading
from covaria.registry.records import Note
from covaria.registry.verify import verify


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("registry") / "r.duckdb"
    record(path, *EVERY_TYPE, Note("note", "=1+1", NOON))
    return path


def asked(path, text):
    with reading(path) as reader:
        return query(reader.connection, text)


@pytest.mark.parametrize(
    "text",
    [
        "DELETE FROM stored_fits",
        "COPY fits TO 'out.csv'",
        "COPY fits TO 'out.csv'; SELECT 1",
        "EXPLAIN ANALYZE COPY fits TO 'out.csv'",
        "ATTACH 'out.duckdb'",
        "COPY (PIVOT fits ON status) TO 'out.csv'",
        "SET enable_external_access = true; FROM 'other.csv'",
        "FROM 'other.csv'",
        "FROM read_text('other.csv')",
        "FROM glob('*')",
        "SELECT nothing FROM fits",
        "",
    ],
)
def test_a_query_changes_nothing_and_touches_no_other_file(path, tmp_path, monkeypatch, text):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.csv").write_text("a\n1\n")
    before = path.read_bytes()
    with pytest.raises(Rejected):
        asked(path, text)
    assert [file.name for file in tmp_path.iterdir()] == ["other.csv"]
    assert path.read_bytes() == before


def test_what_only_reads_is_allowed(path):
    assert asked(path, "SELECT count(*) AS n FROM fits;").dicts() == [{"n": 3}]
    assert ("ofv", "DOUBLE") in [row[:2] for row in asked(path, "DESCRIBE fits").values]
    assert asked(path, "SELECT now()").values[0][0].startswith("2")
    pivot = asked(path, "PIVOT (SELECT status FROM fits) ON status")
    assert pivot.dicts() == [{"converged": 2, "failed": 1}]


def test_ctrl_c_during_a_query_is_a_keyboard_interrupt(path):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), reading(path) as reader:
        threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
        query(reader.connection, "SELECT max(hash(range)) FROM range(100_000_000_000)")
    signal.signal(signal.SIGINT, before)


def test_text_cannot_become_a_formula():
    cells = ["=1+1", "+a", "-2+3", "@SUM(A1)", "\t=1", " =1", "a\r=1", "-2.5e3", -1.5, None, "a=b"]
    stream = io.StringIO(newline="")
    write_csv(stream, ["=head"], [[cell, float("nan")] for cell in cells])
    assert [row[0] for row in csv.reader(io.StringIO(stream.getvalue(), newline=""))] == [
        *("'=head", "'=1+1", "'+a", "'-2+3", "'@SUM(A1)", "'\t=1", "' =1", "a\n=1"),
        *("-2.5e3", "-1.5", "", "a=b"),
    ]


@pytest.mark.parametrize("subject_data", [True, False])
def test_a_snapshot_verifies_with_the_same_digest(path, tmp_path, subject_data):
    copy = tmp_path / "copy.duckdb"
    with reading(path) as reader:
        export.snapshot(reader.connection, copy, subject_data)
        digest = verify(reader.connection).digest
    assert list(tmp_path.iterdir()) == [copy]
    assert (b"SUBJECT-SECRET" in copy.read_bytes()) == subject_data
    assert select(copy, "FROM estimates ORDER BY ALL") == select(
        path, "FROM estimates ORDER BY ALL"
    )
    with reading(copy) as reader:
        found = verify(reader.connection)
    assert (found.ok, found.digest, bool(found.withheld)) == (True, digest, not subject_data)


@pytest.mark.parametrize("subject_data", [True, False])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_each_view_is_exported_as_a_file(path, tmp_path, kind, subject_data):
    with reading(path) as reader:
        export.tables(reader.connection, tmp_path, kind, subject_data)

    def column(name, view):
        with duckdb.connect() as connection:
            rows = connection.execute(f"SELECT {name} FROM '{tmp_path / view}.{kind}'").fetchall()
        return [value for (value,) in rows]

    assert column("ofv", "fits") == [99, 98, None]
    assert column("text", "notes")[1] == ("'=1+1" if kind == "csv" else "=1+1")
    assert ("line 3: SUBJECT-SECRET" in column("message", "failures")) == subject_data
    assert (tmp_path / "data" / "abc").exists() == subject_data


def test_a_query_sees_one_registry_and_leaves_the_next_run_free_to_write(path, tmp_path):
    record(tmp_path / "before.duckdb", *EVERY_TYPE)
    files = asked(path, "SELECT path FROM duckdb_databases() WHERE path IS NOT NULL")
    assert files.values == [(str(path),)]
    record(tmp_path / "after.duckdb", *EVERY_TYPE)
    assert select(tmp_path / "after.duckdb", "SELECT count(*) FROM fits") == [(3,)]
