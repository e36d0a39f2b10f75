"""Compiles the engine with numba, and writes its object code to the file named as the argument.

It runs in a process of its own, where numba can be told to leave optimisation to the end: it would
otherwise optimise each function again inside every caller.
"""

import gc
import sys
from pathlib import Path

from covaria.compiler.native.machine import object_code


def export() -> bytes:
    from covaria.runtime.engine import chains, chart, jit, marginal, predict, quadratic

    modules = [text for _, text in jit.MODULES.values()]
    entries = marginal.evaluate, predict.predict, chains.sample, quadratic.step, chart.decode
    names = {jit.MODULES[entry][0]: entry.__name__ for entry in entries}
    return object_code(*modules, exported=names)


if __name__ == "__main__":
    gc.disable()  # collecting numba's short-lived objects takes a fifth of the time
    Path(sys.argv[1]).write_bytes(export())
