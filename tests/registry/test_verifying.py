import shutil

import duckdb
import pytest
from registry_samples import EVERY_TYPE, RUN, fit, record

from covaria.registry.reader import reading
from covaria.registry.verify import verify


def verified(path, digest=None):
    with reading(path) as reader:
        return verify(reader.connection, digest)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "r.duckdb"
    record(path, *EVERY_TYPE)
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copy(original, tmp_path / "r.duckdb")


def tamper(path, statement):
    with duckdb.connect(path) as connection:
        connection.execute(statement)


@pytest.mark.parametrize(
    ("statement", "fault"),
    [
        ("UPDATE stored_fits SET ofv = nextafter(ofv, 0) WHERE fit = 2", "row 2 was edited"),
        ("UPDATE stored_fits SET estimates = MAP {'tv': 1} WHERE fit = 1", "row 1 was edited"),
        ("UPDATE stored_fits SET ofv = 'nan' WHERE fit = 3", "row 3 was edited"),
        ("UPDATE stored_candidates SET run_id = 'other'", "row 1 was edited"),
        ("UPDATE stored_data SET content = 'x'", "row 1 was edited"),
        ("DELETE FROM stored_fits WHERE fit = 3", "row 3 was deleted"),
        ("DELETE FROM stored_data", "row 1 was deleted"),
        ("INSERT INTO stored_notes FROM stored_notes", "edited or inserted"),
        ("INSERT INTO stored_notes (run_id, text) VALUES ('a', 'b')", "in no link"),
        ("UPDATE stored_links SET row_count = NULL WHERE link = 2", "Link 2"),
        ("DELETE FROM stored_setups; DELETE FROM stored_links WHERE link = 2", "Link 3"),
        (
            "DELETE FROM stored_fits; UPDATE covaria_registry SET withheld = ['stored_fits']",
            "row 1",
        ),
        ("DROP TABLE stored_metrics", "stored_metrics was dropped"),
    ],
)
def test_a_change_is_found(path, statement, fault):
    tamper(path, statement)
    assert fault in "\n".join(verified(path).faults)


def test_a_kept_digest_shows_that_the_end_was_cut_off(path):
    before = verified(path)
    assert before.ok and before.rows == len(EVERY_TYPE)
    run = record(path, RUN, fit(1))
    after = verified(path, before.digest)
    assert after.ok and after.digest != before.digest
    for table in ("runs", "fits", "links"):
        tamper(path, f"DELETE FROM stored_{table} WHERE run_id = '{run}'")
    assert verified(path).ok
    assert not verified(path, after.digest).ok
