"""Runs an engine function over all subjects, on several threads once that pays.

Each subject's result depends on nothing but that subject, so it is the same on any number.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from covaria.compiler.settings.control import cores
from covaria.runtime.engine.library import engine
from covaria.runtime.engine.state import BATCH
from covaria.runtime.engine.struct import Struct

WORTH_SHARING = 1.5e-3
"""Seconds for one call; waking a thread takes about 0.1 ms."""
SHARES_PER_THREAD = 8


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="covaria")


class Threads:
    """Each thread has a copy of the struct: its own scratch, and results shared with the others."""

    def __init__(self, function: str, struct: Struct, threads: int) -> None:
        self._function, self._subjects = engine(function), struct.sizes["subject"]
        self._threads = min(threads or cores(), self._subjects)
        self._structs = [struct]
        self._heavy = False

    def run(self, **fields: object) -> None:
        while self._heavy and len(self._structs) < self._threads:
            self._structs.append(self._structs[0].for_thread())
        for struct in self._structs:
            struct.set(fields)
        if len(self._structs) == 1:
            started = time.perf_counter()
            self._function(self._structs[0].address, 0, self._subjects)
            self._heavy = time.perf_counter() - started > WORTH_SHARING
            return
        size = BATCH * -(-self._subjects // (BATCH * SHARES_PER_THREAD * self._threads))
        shares = iter(range(0, self._subjects, size))
        others = [_pool().submit(self._work, s, shares, size) for s in self._structs[1:]]
        self._work(self._structs[0], shares, size)
        for other in others:
            if not other.cancel():
                other.result()

    def _work(self, struct: Struct, shares: Iterator[int], size: int) -> None:
        for first in shares:
            self._function(struct.address, first, min(first + size, self._subjects))
