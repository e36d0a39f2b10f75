"""Wall time and peak memory of a process that is held to some cores."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from math import inf
from pathlib import Path
from time import perf_counter
from typing import Any

import psutil

COVARIA = Path(sys.executable).with_name("covaria")
SAMPLE_SECONDS = 0.02
REPEAT_SECONDS = 4
MOST_REPEATS = 5


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    """The peak resident memory of the largest process."""
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


@contextmanager
def pinned(cores: int) -> Iterator[None]:
    """Processes started meanwhile inherit the limit."""
    process = psutil.Process()
    usable = process.cpu_affinity()
    process.cpu_affinity(usable[-cores:])
    try:
        yield
    finally:
        process.cpu_affinity(usable)


def measure(
    words: Sequence[object],
    cores: int = 1,
    env: Mapping[str, str] | None = None,
    limit: float = inf,
    check: bool = True,
) -> Measured:
    """Raises TimeoutError once the process has run for `limit` seconds."""
    line, pipe, peak = [*map(str, words)], subprocess.PIPE, 0
    with pinned(cores):
        started = perf_counter()
        process = psutil.Popen(line, stdout=pipe, stderr=pipe, env={**os.environ, **(env or {})})
    with ThreadPoolExecutor(1) as waiter:
        ended = waiter.submit(lambda: (*process.communicate(), perf_counter()))
        while not wait([ended], SAMPLE_SECONDS).done:
            with suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    peak = max(peak, member.memory_info().rss)
                    if perf_counter() - started > limit:
                        member.kill()
    output, errors, finished = ended.result()
    if process.returncode and finished - started > limit:
        raise TimeoutError
    if process.returncode and check:
        raise RuntimeError(f"{' '.join(line)} failed:\n{(output + errors).decode()[-2000:]}")
    return Measured(finished - started, peak / 2**20, output.decode())


def here(work: Callable[[], object]) -> Measured:
    """A call in this process, whose memory says nothing of it."""
    with pinned(1):
        started = perf_counter()
        work()
        return Measured(perf_counter() - started, 0.0, "")


def repeated(run: Callable[[], Measured]) -> list[Measured]:
    """A few runs. The first may compile; work that takes long is run once."""
    runs = [run()]
    while len(runs) < MOST_REPEATS and sum(one.seconds for one in runs) < REPEAT_SECONDS:
        runs.append(run())
    return runs


def best(run: Callable[[], Measured]) -> Measured:
    return min(repeated(run), key=lambda one: one.seconds)


def job(
    *words: object, cores: int = 1, env: Mapping[str, str] | None = None, limit: float = inf
) -> Measured:
    """One fit, search or run of replicates, which reuses nothing from the registry."""
    return measure([COVARIA, *words, "--json", "--restart", "--workers", cores], cores, env, limit)
