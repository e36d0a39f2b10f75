"""What keeps the whole suite quick."""

import gc

import pytest
from threadpoolctl import threadpool_limits


def pytest_collection_finish():
    """As the `covaria` command does. Idle threads spin, and each sweep visits all libraries."""
    threadpool_limits(1)
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture
def undrawn(monkeypatch):
    """Pages without their images, for a test of words whose figures another test draws."""
    monkeypatch.setattr("covaria.runtime.report.document.Figures.unchanged", lambda *_: b"")
