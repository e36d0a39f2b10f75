"""Quick runs in a loop. Opening the file takes several times as long as a small fit.

So once a few runs have followed each other closely, the next ones leave their journals to be
moved in together: within a second, at the end of the process, or by whoever reads first.
"""

import atexit
import logging
import threading
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic

from covaria.registry.errors import RegistryError
from covaria.registry.ingest import recover
from covaria.registry.records import Fit

SECONDS = 1.0
RUNS_BEFORE_A_LOOP = 3


@dataclass(eq=False)
class Streak:
    path: Path
    length: int = 0
    ended: float = field(default_factory=monotonic)
    keys: set[str] | None = None
    """Those of all setups in the registry, once they have been read."""
    fits: dict[str, list[Fit]] = field(default_factory=dict)
    """What `Reader.fits_with` would give for the latest key."""
    _due: bool = False

    @property
    def is_loop(self) -> bool:
        return self.length >= RUNS_BEFORE_A_LOOP

    def extend(self) -> None:
        """Call it when a run's journal is closed and released."""
        if self.is_loop and not self._due:
            self._flush_soon()
        self.length, self.ended = self.length + 1, monotonic()

    def _flush_soon(self) -> None:
        def in_time() -> None:
            self._flush()
            atexit.unregister(at_exit)

        def at_exit() -> None:
            timer.cancel()
            timer.join()  # The process aborts if Python ends while a thread is in DuckDB.
            self._flush()

        self._due, timer = True, threading.Timer(SECONDS, in_time)
        timer.daemon = True
        timer.start()
        atexit.register(at_exit)

    def _flush(self) -> None:
        self._due = False
        try:
            if self.path.exists():
                recover(self.path)
        except (RegistryError, OSError) as error:
            self.length, self.keys, self.fits = 0, None, {}
            logging.getLogger("covaria").warning(f"The latest runs are still in journals. {error}")


_latest = Streak(Path())


def streak(path: Path) -> Streak:
    """The one that a run in this registry would go on with."""
    global _latest
    if _latest.path != path or monotonic() > _latest.ended + SECONDS or not path.exists():
        _latest = Streak(path)
    return _latest
