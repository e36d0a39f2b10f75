"""Recording one run.

    with Writer(path) as writer:
        writer.add(Run(...))
        writer.add(*fits, *candidates, replicate)

`add` appends to the run's journal and returns at once. A thread moves the journal into the
database in short transactions, so a run never waits for a reader or for another run.
"""

import logging
import os
import threading
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Self

from covaria.registry.errors import Busy, RegistryError
from covaria.registry.ingest import ingest
from covaria.registry.journal import Journal
from covaria.registry.records import Record
from covaria.registry.streak import streak

FLUSH_SECONDS = 1.0
CLOSE_SECONDS = 10.0
_SHARE_OF_TIME = 0.03
_LONGEST_PAUSE = 15.0


class Writer:
    def __init__(self, path: Path) -> None:
        self.run_id = os.urandom(6).hex()
        self._path = path
        try:
            self._journal = Journal(path, self.run_id)
        except OSError as error:
            raise self._unwritable(error) from None
        self._closing = threading.Event()
        self._flusher = threading.Thread(target=self._flush_while_open, daemon=True)
        self._flusher.start()

    def add(self, *records: Record) -> None:
        """Once this returns, the records outlive the process. A kill keeps all or none of them."""
        try:
            self._journal.append(records)
        except OSError as error:
            raise self._unwritable(error) from None

    def close(self) -> None:
        self._closing.set()
        runs = streak(self._path)
        try:
            self._flusher.join()
            segments = self._journal.close()
            if not runs.is_loop:
                ingest(self._path, segments, CLOSE_SECONDS)
        except Busy:
            runs.length = 0
            logging.getLogger("covaria").warning(
                f"Another program holds {self._path}. Run {self.run_id} is safe in its journal "
                "beside that file, and the next command will add it."
            )
        finally:
            self._journal.release()
        runs.extend()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def _flush_while_open(self) -> None:
        pause = FLUSH_SECONDS
        while not self._closing.wait(pause):
            start = perf_counter()
            with suppress(RegistryError, OSError):  # The rows stay in the journal for `close`.
                ingest(self._path, self._journal.cut(), patience=0.2)
                cost = perf_counter() - start
                pause = min(max(FLUSH_SECONDS, cost / _SHARE_OF_TIME), _LONGEST_PAUSE)

    def _unwritable(self, error: OSError) -> RegistryError:
        return RegistryError(
            f"Cannot write beside {self._path}: {error.strerror}.\n"
            "What was recorded is kept. Make room, or name another file with --registry."
        )
