import gzip
import os
import random
from pathlib import Path

import duckdb
import pytest
from registry_samples import END, EVERY_TYPE, RUN, fit, record, select

import covaria
from covaria.registry import database
from covaria.registry.errors import Busy, RegistryError
from covaria.registry.journal import Journal
from covaria.registry.tables import TABLES


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.duckdb"


def left_behind(path, *groups, run_id="0" * 12):
    journal = Journal(path, run_id)
    for group in groups:
        journal.append(group)
    [segment] = journal.close()
    journal.release()
    return segment


def test_any_changed_byte_of_a_journal_loses_only_its_own_group(path):
    segment = left_behind(path, [RUN], [fit(1), fit(2)], [fit(3)], [END])
    content, (whole, _) = segment.path.read_bytes(), segment.rows()
    rng, every = random.Random(1), {text for texts in whole.values() for text in texts}
    for place in range(len(content)):
        changed = bytearray(content)
        changed[place] = rng.choice([x for x in b"\0\n 07a\xff" if x != content[place]])
        segment.path.write_bytes(changed)
        tables, lost = segment.rows()
        kept = {text for texts in tables.values() for text in texts}
        assert kept <= every and len(kept) >= (2 if content[place] == ord("\n") else 3)
        assert lost or every - kept <= {TABLES[type(END)].text(END)} or place > len(content) - 150


def test_a_damaged_journal_is_told_of_and_kept_and_stops_nothing(path, caplog):
    earlier = record(path, RUN, END)
    segment = left_behind(path, [RUN], [fit(1)], [fit(2)], [END])
    segment.path.write_bytes(segment.path.read_bytes().replace(b'"ofv":99.0', b'"ofv":19.0'))
    assert select(path, "SELECT ofv FROM fits") == [(98.0,)]
    assert "damaged at line 4" in caplog.text and segment.kept.exists()
    statuses = dict(select(path, "SELECT run_id, status FROM runs"))
    assert statuses == {earlier: "completed", segment.run_id: "interrupted"}
    assert "damaged" in repr(covaria.show(segment.run_id, registry=path))
    assert covaria.verify(registry=path).ok


def test_a_journal_of_the_first_release_is_taken_in(path):
    lines = [
        b"%b %b\n\n" % (TABLES[type(r)].name.encode(), TABLES[type(r)].text(r)) for r in (RUN, END)
    ]
    Path(f"{path}.{'0' * 12}.1.journal").write_bytes(b"".join(lines))
    assert select(path, "SELECT status FROM runs") == [("completed",)]


def test_a_damaged_file_is_called_so_and_left_as_it_is(path):
    record(path, *EVERY_TYPE)
    content, told = path.read_bytes(), 0
    flipped = [
        content[:at] + bytes([content[at] ^ 255]) + content[at + 1 :]
        for at in range(100, len(content), len(content) // 12)
    ]
    for changed in [content[: len(content) // 2], *flipped]:
        path.write_bytes(changed)
        try:
            said = " ".join(covaria.verify(registry=path).faults)
        except RegistryError as error:
            said = str(error)
        assert path.read_bytes() == changed
        assert not said or "damaged" in said  # A free block holds nothing to damage.
        told += bool(said)
    assert told > 6


@pytest.mark.parametrize(
    "error",
    [
        duckdb.IOException('IO Error: Cannot open file "r": Der Prozess kann nicht zugreifen'),
        UnicodeDecodeError("utf-8", 'Cannot open file "r": 另一个程序'.encode("gbk"), 22, 23, ""),
    ],
)
def test_a_file_that_windows_holds_is_known_in_any_language(path, monkeypatch, error):
    record(path, RUN, END)

    def held(*_, **__):
        raise error

    monkeypatch.setattr(database, "_spare", [])
    monkeypatch.setattr(duckdb, "connect", held)
    with pytest.raises(Busy), database.opened(path, patience=0):
        pass


def test_an_old_registry_that_cannot_be_written_is_read_and_left_as_it_is(path, monkeypatch):
    content = gzip.decompress(Path(__file__).with_name("format1.duckdb.gz").read_bytes())
    path.write_bytes(content)
    monkeypatch.setattr(os, "access", lambda file, _: file != path)
    assert covaria.verify(registry=path).ok
    assert path.read_bytes() == content and list(path.parent.iterdir()) == [path]


def test_a_view_that_was_changed_in_the_file_changes_no_answer(path):
    record(path, *EVERY_TYPE)
    with duckdb.connect(path) as connection:
        connection.execute("CREATE OR REPLACE VIEW candidates AS SELECT 1.0 AS ofv")
    assert covaria.sql("SELECT ofv FROM candidates", registry=path)["ofv"].tolist() == [98.0]
