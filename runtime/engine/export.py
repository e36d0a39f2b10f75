"""Compiles the engine with numba, and writes its object code to the file named as the argument.

It runs in a process of its own, where numba can be told to leave optimisation to the end: it would
otherwise optimise each function again inside every caller.
"""

import gc
import sys
from collections.abc import Callable
from pathlib import Path

from covaria.compiler.native.machine import object_code


def export() -> bytes:
    from covaria.runtime.engine import chains, decoder, jit, marginal, predict, quadratic, trial

    modules = [text for _, text in jit.MODULES.values()]
    entries: list[Callable[..., None]] = [marginal.evaluate, predict.predict, chains.sample]
    entries += [quadratic.step, decoder.decode, trial.try_out]
    names = {jit.MODULES[entry][0]: entry.__name__ for entry in entries}
    return object_code(*modules, exported=names)


if __name__ == "__main__":
    gc.disable()  # collecting numba's short-lived objects takes a fifth of the time
    Path(sys.argv[1]).write_bytes(export())
