import os
import random
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import psutil
import pytest
import threadpoolctl
from recorded_runs import killed
from study_specs import study_text

import covaria
from covaria.registry.records import Metric
from covaria.runtime.runs import replicates
from covaria.runtime.study.pool import WorkersLost, open_pool

STUDY = study_text(
    design="subjects <- n; dose(100); sample(1, 6, 16)",
    scenarios="n <- c(12, 20)",
    study='failures <- "count"; replicates <- 25',
)
UNGUARDED = """
import covaria
def report(doing, done, total):
    print(done, flush=True)
covaria.study("a.model", workers=2, progress=report, registry="a.duckdb")
"""


def outcome(run):
    query = "SELECT scenario, replicate, ofv FROM fits WHERE run_id = '{}' ORDER BY ALL"
    fits = covaria.sql(query.format(run.run), registry=run.stored.registry)
    return run.stored.rows(Metric), run.diagnostics.to_csv(), run.replicates.to_csv(), fits.to_csv()


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return outcome(
        covaria.study(STUDY, workers=1, registry=tmp_path_factory.mktemp("one") / "a.duckdb")
    )


def test_two_workers_and_batches_give_the_result_of_one(alone, tmp_path, monkeypatch):
    monkeypatch.setattr(replicates, "FEWEST_BATCHES", 11)
    assert outcome(covaria.study(STUDY, workers=2, registry=tmp_path / "a.duckdb")) == alone


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address and its two workers, all on loopback."""
    distributed = pytest.importorskip("distributed")
    file = str(tmp_path / "scheduler.json")
    closed = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", "--no-nanny", "--nthreads", "1", "--local-directory", str(tmp_path)]
    environment = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "5s"}
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", "dask", *words, *closed, "--scheduler-file", file],
            env=environment,
        )
        for words in (["scheduler", "--port", "0"], worker, worker)
    ]
    try:
        with distributed.Client(scheduler_file=file, timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address, processes
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_gives_the_result_of_one_and_other_losses_are_told(
    alone, cluster, tmp_path, monkeypatch, capfd
):
    (address, (scheduler, *workers)), registry = cluster, tmp_path / "a.duckdb"

    def kill_midway(_, done, total):
        if done == total // 2:
            workers[0].kill()

    run = covaria.study(STUDY, scheduler=address, progress=kill_midway, registry=registry)
    assert [worker.poll() is None for worker in workers] == [False, True]
    assert outcome(run) == alone
    with monkeypatch.context() as patch:
        patch.setattr(replicates, "VERSIONS", "Covaria 0")
        with pytest.raises(covaria.Refusal, match="but this machine has Covaria 0"):
            covaria.study(STUDY, scheduler=address, restart=True, registry=registry)
    monkeypatch.setattr("covaria.runtime.study.cluster.PATIENCE", 1.0)
    with pytest.raises(WorkersLost, match="last worker"), open_pool(None, address, 9) as pool:
        assert list(pool([int])) == [0]
        workers[1].kill()
        list(pool([int]))
    capfd.readouterr()
    with pytest.raises(WorkersLost, match="scheduler"), open_pool(None, address, 9) as pool:
        threading.Timer(0.1, scheduler.kill).start()
        list(pool([int]))
    assert "Traceback" not in capfd.readouterr().err


def test_a_study_killed_twenty_times_keeps_what_it_reported_and_ends_the_same(alone, tmp_path):
    chance, registry = random.Random(1), tmp_path / "a.duckdb"
    for _ in range(20):
        moment = chance.randint(1, 3), chance.uniform(0, 0.04)
        acknowledged = killed(*moment, covaria.study, STUDY, workers=1, registry=registry)
        assert covaria.verify(registry=registry).ok
        query = "SELECT count(DISTINCT (scenario, replicate)) AS n FROM replicates"
        assert covaria.sql(query, registry=registry).n[0] >= acknowledged
    resumed = covaria.study(STUDY, workers=1, registry=registry)
    assert resumed.to_dict()["reused_replicates"] > 0
    assert outcome(resumed) == alone


def test_workers_start_from_an_unguarded_script_and_end_with_it(tmp_path):
    (tmp_path / "a.model").write_text(STUDY)
    (tmp_path / "a.py").write_text(UNGUARDED)
    command = [sys.executable, "a.py"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        assert [process.stdout.readline() for _ in range(3)] == ["0\n", "1\n", "2\n"]
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.stdout.read()  # ends when the last process that holds the pipe does
    assert len(workers) >= 2


INTERRUPTED = """
import os, signal, time
from covaria.runtime.study.pool import open_pool
def tasks():
    yield int
    time.sleep(0.03)  # The workers are importing.
    try:
        os.killpg(0, signal.SIGINT)
        time.sleep(60)
    finally:
        time.sleep(0.5)
try:
    with open_pool(2, None, 9) as pool:
        list(pool(tasks()))
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.skipif(os.name == "nt", reason="process groups are POSIX")
def test_ctrl_c_as_workers_start_prints_no_traceback():
    default = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    done = subprocess.run(
        [sys.executable, "-c", INTERRUPTED],
        capture_output=True,
        text=True,
        start_new_session=True,
        preexec_fn=default,
    )
    assert (done.stdout, done.stderr) == ("interrupted\n", "")


def test_the_first_compilation_ends_with_the_process_that_asked(tmp_path):
    script = "from covaria.runtime.engine.library import engine; engine('evaluate')"
    environment = os.environ | {"COVARIA_CACHE": str(tmp_path)}
    with psutil.Popen(
        [sys.executable, "-c", script], env=environment, stderr=subprocess.PIPE
    ) as process:
        while not process.children():
            time.sleep(0.01)
        process.terminate()
        assert process.stderr.read() == b""  # One that finished would complain of the broken pipe.


def test_workers_have_one_thread_each_and_their_loss_is_explained():
    with pytest.raises(WorkersLost, match="again to resume"), open_pool(2, None, 9) as pool:
        (libraries,) = pool([threadpoolctl.threadpool_info])
        assert all(library["num_threads"] == 1 for library in libraries)
        list(pool([lambda: os._exit(1)]))


def test_tasks_are_taken_only_as_results_are():
    tasks = (lambda n=n: n for n in range(1000))
    with open_pool(2, None, 9) as pool:
        assert next(pool(tasks)) == 0
    assert len(list(tasks)) > 980
