import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from registry_samples import END, EVERY_TYPE, RUN, fit, record, select

from covaria.registry.errors import Rejected
from covaria.registry.query import views
from covaria.registry.reader import reading
from covaria.registry.records import Data, Fact, Fit
from covaria.registry.tables import TABLES
from covaria.registry.verify import verify


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it's a registry.duckdb"


def test_every_record_comes_back_and_shows_in_a_view(path):
    run = record(path, *EVERY_TYPE)
    assert {type(row) for row in EVERY_TYPE} == set(TABLES)
    with reading(path) as reader:
        assert {kind: reader.rows(kind, run) for kind in TABLES} == {
            kind: [row for row in EVERY_TYPE if type(row) is kind] for kind in TABLES
        }
        for view in views(reader.connection):
            assert reader.column(f"SELECT DISTINCT run_id FROM {view}") == [run]
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_fit_ids_join_across_runs_and_replicates(path):
    first = record(path, *EVERY_TYPE)
    second = record(path, RUN, fit(2, scenario=1, replicate=7), fit(2, scenario=1, replicate=8))
    query = "SELECT fit_id, se FROM estimates JOIN fits USING (fit_id) WHERE name = 'eta.v'"
    assert dict(select(path, query + " AND ofv = 98")) == {
        f"{first}-2": 0.5,
        f"{second}-1-7-2": None,
        f"{second}-1-8-2": None,
    }
    with reading(path) as reader:
        assert [row.replicate for row in reader.rows(Fit, second, replicate=range(8))] == [7]


def test_numbers_that_are_not_finite_are_null(path):
    estimates = {"a": math.inf, "b": np.float64(2), "c": 3, "d": -0.0}
    record(path, RUN, fit(np.int64(1), ofv=math.nan, estimates=estimates))
    assert select(path, "SELECT ofv FROM fits") == [(None,)]
    assert select(path, "SELECT value FROM estimates ORDER BY name") == [(None,), (2,), (3,), (0,)]
    with reading(path) as reader:
        assert verify(reader.connection).ok


@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.text(), st.floats(allow_nan=False, allow_infinity=False)), min_size=50)
)
def test_any_text_and_number_is_stored_exactly(tmp_path_factory, pairs):
    path = tmp_path_factory.mktemp("any") / "r.duckdb"
    rows = [fit(1, message=text, ofv=x, start={text: x}, relations=(text,)) for text, x in pairs]
    run = record(path, *rows)
    with reading(path) as reader:
        assert reader.rows(Fit, run) == rows
        assert verify(reader.connection).ok


def test_a_file_name_that_is_not_unicode_does_not_block_the_journal(path):
    record(path, RUN, Fact("file", "caf\udce9"))
    assert select(path, "SELECT value FROM facts") == [("caf?",)]


def test_data_is_stored_once(path):
    for _ in range(2):
        record(path, RUN, Data("abc", b"1"), Data("abc", b"1"))
    assert select(path, "SELECT count(*) FROM stored_data") == [(1,)]


def test_runs_are_named_by_id_prefix_or_last(path):
    def later(days, **more):
        return RUN._replace(started_at=RUN.started_at.replace(day=1 + days), **more)

    latest, first = record(path, later(1), END), record(path, RUN, END)
    child = record(path, later(2, kind="bootstrap", parent_run_id=first), END)
    record(path, later(3), END._replace(status="refused"))
    with reading(path) as reader:
        assert reader.resolve("last") == latest
        assert reader.resolve(first) == reader.resolve(first[:8].upper()) == first
        assert reader.children(first) == [child]
        for name in ("zz", "", "%"):
            with pytest.raises(Rejected, match="no run"):
                reader.resolve(name)
