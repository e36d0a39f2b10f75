"""Where tasks run: in this process, in local worker processes or on a Dask cluster."""

import gc
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from multiprocessing import Pipe, resource_tracker
from operator import call, methodcaller
from threading import Thread, current_thread, main_thread
from typing import Any, Protocol, TypeVar

from covaria.compiler.errors import Refusal

T = TypeVar("T")

TASKS_AHEAD = 4  # for each worker: enough to keep it busy behind a slow task


class WorkersLost(RuntimeError):
    """The workers cannot finish. What they had finished is recorded."""


class Pool(Protocol):
    def __call__(self, tasks: Iterable[Callable[[], T]], /) -> Iterator[T]:
        """The results, in the order of the tasks. Only a few tasks are taken in advance."""


def open_pool(
    workers: int | None, scheduler: str | None, most: int
) -> AbstractContextManager[Pool]:
    """`workers` defaults to the usable cores, and never exceeds `most`."""
    if workers is not None and workers < 1:
        raise Refusal(f"workers is {workers}", "Give 1 or more.")
    if scheduler:
        return _cluster(scheduler)
    if workers is None:
        from loky import cpu_count  # It knows a container's quota too.

        workers = cpu_count()
    count = min(workers, most)
    return _processes(count) if count > 1 else _here()


@contextmanager
def _here() -> Iterator[Pool]:
    with _one_thread():
        yield partial(map, call)


def _one_thread() -> Any:
    """More BLAS threads would compete with the other workers, and change a sum's last digit."""
    import numpy  # noqa: F401  (only libraries that are loaded can be limited)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)


@cache
def _prepare_worker() -> None:
    gc.set_threshold(100_000)  # Fits leave no cycles, and a collection visits every module.
    _one_thread()


def _work(task: Callable[[], T]) -> T:
    _prepare_worker()
    return task()


def _in_order(
    submit: Callable[..., Any],
    result: Callable[[Any], T],
    workers: Callable[[], int],
    tasks: Iterable[Callable[[], T]],
) -> Iterator[T]:
    running: deque[Any] = deque()
    for task in tasks:
        running.append(submit(_work, task))
        while len(running) > TASKS_AHEAD * workers():
            yield result(running.popleft())
    while running:
        yield result(running.popleft())


@contextmanager
def _processes(count: int) -> Iterator[Pool]:
    from loky import BrokenProcessPool, ProcessPoolExecutor

    lifeline, held = Pipe(duplex=False)
    executor = ProcessPoolExecutor(count, initializer=_serve, initargs=(lifeline,))
    try:
        with lifeline, held:
            try:
                yield partial(
                    _in_order, _sheltered()(executor.submit), methodcaller("result"), lambda: count
                )
            finally:
                executor.shutdown(kill_workers=sys.exception() is not None)
    except BrokenProcessPool as error:
        raise WorkersLost(
            "A worker process was killed, perhaps for lack of memory. "
            "Run the same command again to resume, with fewer workers if need be."
        ) from error


@contextmanager
def _sheltered() -> Iterator[None]:
    """Puts Ctrl-C off. A worker that starts meanwhile inherits the mask, and never sees one."""
    if sys.platform == "win32" or current_thread() is not main_thread():
        yield
        return
    resource_tracker.ensure_running()  # Starting it lifts the mask.
    caught = []
    handler = signal.signal(signal.SIGINT, lambda number, _: caught.append(number))
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        signal.signal(signal.SIGINT, handler)
        if caught:
            signal.raise_signal(signal.SIGINT)


def _serve(lifeline: Any) -> None:
    """Leave Ctrl-C to the coordinator, and end when it does, even if it is killed."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Pool]:
    try:
        from covaria.runtime.study.cluster import Lost, connected
    except ImportError:
        raise Refusal("a scheduler needs Dask", 'Run: pip install "covaria[dask]"') from None
    try:
        with connected(address) as cluster:
            yield partial(_in_order, cluster.submit, cluster.result, cluster.threads)
    except Lost as error:
        raise WorkersLost(f"{error} Run the same command again to resume.") from error
