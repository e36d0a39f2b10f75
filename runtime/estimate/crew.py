"""Runs an engine function over all subjects, on several threads once that pays.

Each subject's result depends on nothing but that subject, so it is the same on any number.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Generic, TypeVar

from covaria.compiler.settings.control import cores
from covaria.runtime.engine.library import engine
from covaria.runtime.engine.state import BATCH
from covaria.runtime.engine.struct import Struct

S = TypeVar("S", bound=Struct)

WORTH_SHARING = 1.5e-3
"""Seconds for one call; waking a thread takes about 0.1 ms."""
SHARES_PER_THREAD = 8


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="covaria")


class Crew(Generic[S]):
    """`hire` makes a struct for one thread: its own scratch, and results shared with the others."""

    def __init__(self, function: str, hire: Callable[[], S], subjects: int, threads: int) -> None:
        self._function, self._hire, self._subjects = engine(function), hire, subjects
        self._threads = min(threads or cores(), subjects)
        self.members = [hire()]
        self._heavy = False

    def run(self, **fields: object) -> None:
        while self._heavy and len(self.members) < self._threads:
            self.members.append(self._hire())
        for member in self.members:
            for name, value in fields.items():
                setattr(member, name, value)
        if len(self.members) == 1:
            started = time.perf_counter()
            self._function(self.members[0].address, 0, self._subjects)
            self._heavy = time.perf_counter() - started > WORTH_SHARING
            return
        size = BATCH * -(-self._subjects // (BATCH * SHARES_PER_THREAD * self._threads))
        shares = iter(range(0, self._subjects, size))
        helpers = [_pool().submit(self._work, m, shares, size) for m in self.members[1:]]
        self._work(self.members[0], shares, size)
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    def _work(self, member: S, shares: Iterator[int], size: int) -> None:
        for first in shares:
            self._function(member.address, first, min(first + size, self._subjects))
