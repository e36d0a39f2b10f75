"""The warfarin example as a recorded run, for the tests of the API and the commands."""

import multiprocessing
import shutil
import time
from contextlib import suppress
from pathlib import Path

import pytest

import covaria
from covaria.registry import writer

SPECS = Path(__file__).parents[1] / "specs"
SPEC = Path("warfarin.model")
NO_FILES = "scm.saveModels=FALSE"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A working directory that holds the example, and will hold the registry."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("COVARIA_REGISTRY", raising=False)
    for name in ("warfarin.model", "warfarin.csv"):
        shutil.copy(SPECS / name, name)
    return tmp_path


def rows(query, **options):
    return covaria.sql(query, **options).to_numpy().tolist()


def findings(search):
    """All that a search found, without ids and times."""
    found = search.to_dict()
    models = [(found[role]["estimates"], found[role]["se"]) for role in ("base", "final")]
    return found["selected"], found["candidates"], found["decisions"], models


def killed(least, pause, job, spec, **options):
    """Kills a run `pause` seconds after its `least`-th report of progress, and gives the last."""
    quick = "forkserver" in multiprocessing.get_all_start_methods()
    context = multiprocessing.get_context("forkserver" if quick else "spawn")
    workflows = (f"covaria.runtime.workflows.{name}" for name in ("search", "study"))
    context.set_forkserver_preload([*workflows, "pytest"])
    ours, theirs = context.Pipe(False)
    process = context.Process(target=_reporting, args=(theirs, job, spec), kwargs=options)
    process.start()
    theirs.close()
    reports = [ours.recv() for _ in range(least)]
    time.sleep(pause)
    process.kill()
    process.join()
    with suppress(EOFError, BrokenPipeError):
        while True:
            reports.append(ours.recv())
    return reports[-1]


def _reporting(pipe, job, spec, **options):
    """Goes slowly, and flushes as often as it can."""

    def progress(doing, done, total=None):
        pipe.send(done)
        time.sleep(0.015)

    writer.FLUSH_SECONDS = writer._LONGEST_PAUSE = 0.03
    job(spec, progress=progress, **options)
