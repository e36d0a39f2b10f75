"""The warfarin example as a recorded run, for the tests of the API and the commands."""

import shutil
import time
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


def slow_search(registry, pipe):
    """Sends the count of fits after each is recorded, and flushes as often as it can."""

    def progress(doing, done, total=None):
        pipe.send(done)
        time.sleep(0.015)

    writer.FLUSH_SECONDS = writer._LONGEST_PAUSE = 0.03
    covaria.scm(SPECS / SPEC, set=[NO_FILES], registry=registry, progress=progress)
