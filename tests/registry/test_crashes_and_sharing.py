import random
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from registry_samples import END, RUN, fit, record, select

import covaria
from covaria.registry import ingest, writer
from covaria.registry.errors import Rejected
from covaria.registry.journal import Journal
from covaria.registry.reader import reading
from covaria.registry.verify import verify

WRITER = """
import sys, time
from pathlib import Path
from registry_samples import END, RUN, fit
from covaria.registry import writer

writer.FLUSH_SECONDS = writer._LONGEST_PAUSE = 0.01
with writer.Writer(Path(sys.argv[1])) as run:
    run.add(RUN)
    for pair in range(int(sys.argv[2])):
        run.add(fit(2 * pair), fit(2 * pair + 1))
        print(run.run_id, 2 * pair + 2, flush=True)
        time.sleep(0.003)
    run.add(END)
"""
HOLDER = """
import sys, duckdb
held = duckdb.connect(sys.argv[1], read_only=True)
print(flush=True)
input()
"""


def started(code, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        cwd=Path(__file__).parents[1],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def faults(path):
    with reading(path) as reader:
        return verify(reader.connection).faults


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.duckdb"


def test_a_killed_writer_keeps_what_it_acknowledged(path):
    moments = random.Random(1)
    for _ in range(6):
        process = started(WRITER, path, 10**6)
        first = process.stdout.readline()
        time.sleep(moments.uniform(0, 0.25))
        process.kill()
        run, acknowledged = (first + process.stdout.read()).split()[-2:]
        process.communicate()
        [(kept, distinct)] = select(
            path, f"SELECT count(*), count(DISTINCT fit_id) FROM fits WHERE run_id = '{run}'"
        )
        assert kept == distinct and kept - int(acknowledged) in (0, 2)
    assert select(path, "SELECT status, count(*) FROM runs GROUP BY 1") == [("interrupted", 6)]
    assert faults(path) == ()


@pytest.mark.parametrize("rest", [b"", bytes(9) + b"}\n\n"])
def test_rows_that_were_cut_short_count_for_nothing(path, rest):
    journal = Journal(path, "0" * 12)
    journal.append([RUN, fit(1)])
    journal.append([fit(2), fit(3)])
    [segment] = journal.close()
    journal.release()
    segment.path.write_bytes(segment.path.read_bytes()[:-20] + rest)
    assert select(path, "SELECT ofv FROM fits") == [(99.0,)]
    assert list(path.parent.iterdir()) == [path]


def test_a_segment_that_outlives_its_commit_enters_once(path):
    journal = Journal(path, "0" * 12)
    journal.append([RUN, fit(1), END])
    [segment] = journal.close()
    content = segment.path.read_bytes()
    ingest.ingest(path, [segment], patience=1)
    segment.path.write_bytes(content)
    journal.release()
    assert select(path, "SELECT runs.status FROM fits JOIN runs USING (run_id)") == [("completed",)]


def test_four_writers_and_a_polling_reader_lose_no_row(path):
    processes = [started(WRITER, path, 150) for _ in range(4)]
    seen = set()
    while any(process.poll() is None for process in processes):
        try:
            seen |= set(select(path, "SELECT status FROM runs"))
        except Rejected as error:
            assert "no registry" in str(error)
        time.sleep(0.02)
    assert [(process.communicate(), process.returncode)[1] for process in processes] == [0] * 4
    assert ("running",) in seen and ("interrupted",) not in seen
    assert select(path, "SELECT count(*) FROM fits GROUP BY run_id") == [(300,)] * 4
    assert faults(path) == ()


def test_a_reader_that_holds_the_file_only_delays_recording(path, monkeypatch, caplog):
    record(path, RUN, END)
    monkeypatch.setattr(writer, "CLOSE_SECONDS", 0.05)
    monkeypatch.setattr(ingest, "_RECOVERY_PATIENCE", 0.05)
    holder = started(HOLDER, path)
    holder.stdout.readline()
    record(path, RUN, fit(1), END)
    assert "safe in its journal" in caplog.text
    assert select(path, "SELECT count(*) FROM runs") == [(1,)]
    for ask in (covaria.show, partial(covaria.export, path.with_name("copy.duckdb"))):
        with pytest.raises(covaria.RegistryError, match="latest runs cannot be added"):
            ask(registry=path)
    holder.communicate("\n")
    assert select(path, "SELECT status FROM runs") == [("completed",)] * 2
    assert select(path, "SELECT count(*) FROM fits") == [(1,)]


def test_a_process_does_not_end_in_the_middle_of_moving_journals_in(tmp_path):
    script = """
import pathlib, threading, time
from covaria.registry import streak

begun = threading.Event()

def recover(path):
    if not begun.is_set():
        begun.set()
        time.sleep(0.3)
        print("moved")

streak.recover, streak.SECONDS = recover, 0.01
streak.Streak(pathlib.Path(), length=streak.RUNS_BEFORE_A_LOOP).extend()
begun.wait()
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (ended.returncode, ended.stdout.strip()) == (0, b"moved")
