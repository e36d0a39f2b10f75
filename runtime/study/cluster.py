"""A Dask cluster, whose workers and scheduler may go at any time."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

from distributed import Client, KilledWorker

from covaria.compiler.errors import Refusal

CONNECT_SECONDS = 10
PATIENCE = 20.0
"""Seconds to wait after the last worker has gone, in which one that is restarted comes back."""
_LOGS = logging.getLogger("distributed").handlers


class Lost(Exception):
    """The cluster cannot finish."""


class Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address = client, address
        self._staffed_at: float | None = None
        """When a worker was last seen. The wait for the first has no end, as a queue's has none."""

    def threads(self) -> int:
        """Asked again and again, since a job queue adds workers while the study runs."""
        with self._reaching():
            threads: int = sum(self._client.nthreads().values())
        if threads:
            self._staffed_at = monotonic()
        elif self._staffed_at is not None and monotonic() > self._staffed_at + PATIENCE:
            raise Lost(f"The last worker of {self._address} has gone, perhaps at its time limit.")
        return max(1, threads)

    def submit(self, *call: Callable[..., object]) -> Any:
        with self._reaching():
            return self._client.submit(*call, pure=False)

    def result(self, future: Any) -> Any:
        while True:
            with self._reaching(), suppress(TimeoutError):
                return future.result(timeout=PATIENCE / 4)
            self.threads()

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise Lost("One task ended several workers, perhaps for lack of memory.") from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError | CancelledError):
                raise
            raise Lost(f"The scheduler at {self._address} was lost.") from error


@contextmanager
def connected(address: str) -> Iterator[Cluster]:
    for log in _LOGS:
        log.addFilter(_without_traceback)
    try:
        with _client(address) as client:
            if not client.nthreads():
                logging.getLogger("covaria").info(f"Waiting for workers to join {address}.")
            yield Cluster(client, address)
    finally:
        for log in _LOGS:
            log.removeFilter(_without_traceback)


def _without_traceback(record: logging.LogRecord) -> bool:
    """Dask logs one for each call that a loss breaks."""
    return not record.exc_info


def _client(address: str) -> Client:
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Refusal(
            f"no Dask scheduler answers at {address}: {error}",
            "Start one with `dask scheduler`, and give the address that it prints.",
        ) from None
