"""Compiles the engine with numba, and prints its object code in hexadecimal.

It runs in a process of its own, where numba can be told to leave optimisation to the end: it would
otherwise optimise each function again inside every caller.
"""

import gc
import os
from collections.abc import Callable
from threading import Event, Thread


def export() -> bytes:
    from covaria.compiler.native.machine import object_code
    from covaria.runtime.engine import (
        chains,
        decoder,
        exposure,
        jit,
        marginal,
        predict,
        quadratic,
        self_test,
    )

    modules = [text for _, text in jit.MODULES.values()]
    entries: list[Callable[..., None]] = [marginal.evaluate, predict.predict, chains.sample]
    entries += [exposure.expose, quadratic.step, decoder.decode, self_test.try_out]
    names = {jit.MODULES[entry][0]: entry.__name__ for entry in entries}
    return object_code(*modules, exported=names)


def _end_with_reader(done: Event) -> None:
    """A write fails once the process that asked has gone, even if it was killed."""
    try:
        while not done.wait(0.1):
            os.write(1, b"\n")
    except OSError:
        os._exit(1)


if __name__ == "__main__":
    gc.disable()  # collecting numba's short-lived objects takes a fifth of the time
    done = Event()
    watcher = Thread(target=_end_with_reader, args=(done,), daemon=True)
    watcher.start()
    code = export()
    done.set()
    watcher.join()
    print(code.hex())
