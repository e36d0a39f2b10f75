"""The compiled engine: built once for all models, then loaded from the cache without numba."""

import ctypes
import logging
import math
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

from covaria.compiler.cache import cached, digest
from covaria.compiler.native.machine import Library, host
from covaria.compiler.sources import source_digest
from covaria.runtime.engine.state import SelfTest
from covaria.runtime.engine.struct import CHECKED

if TYPE_CHECKING:  # It runs in a process of its own, but is among this module's sources.
    from covaria.runtime.engine import export as export

Entry = Callable[[int, int, int], None]
"""Called with a struct's address and a range of subjects, which those without subjects ignore.
It releases the GIL."""

# numba's calling convention: pointers for the result and for an exception come first.
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)
_NO_RESULT = (ctypes.c_void_p * 1)()
_LOADING = threading.Lock()


class _Error(ctypes.Structure):
    """The start of numba's `excinfo_t`: a pickle of the class, its arguments and the place."""

    _fields_ = (("pickle", ctypes.c_void_p), ("size", ctypes.c_int32))


def _build() -> bytes:
    logging.getLogger("covaria").info(
        "Compiling the engine for this machine. This happens once, and takes about 20 seconds."
    )
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-m", f"{__package__}.export"]
    done = subprocess.run(  # In a session of its own, Ctrl-C does not make it print a traceback.
        command, env=environment, stdout=subprocess.PIPE, check=True, start_new_session=True
    )
    return bytes.fromhex(done.stdout.split()[-1].decode())


def _entry(library: Library, name: str) -> Entry:
    function, error = _SIGNATURE(library.address(name)), (ctypes.c_void_p * 1)()

    def call(struct: int, first: int, last: int) -> None:
        if function(_NO_RESULT, error, struct, first, last) > 0:
            stored = _Error.from_address(error[0] or 0)
            kind, args, place = pickle.loads(ctypes.string_at(stored.pickle, stored.size))
            raise kind(*(args or ()), *(place or ()))

    return call


def _test(library: Library) -> None:
    self_test = SelfTest({})
    self_test.matrix[:], self_test.bank[0, :, 0] = [[4, 2], [2, 3]], [1, 5]
    _entry(library, "try_out")(self_test.address, 2, 1)
    if not math.isclose(self_test.answer, 120, rel_tol=1e-13):
        raise RuntimeError(
            f"the engine is wrong on this machine: it gave {self_test.answer} for 120"
        )


@cache
def _library() -> Library:
    key = digest(source_digest(__name__), version("numba"), str(CHECKED), *host())
    library = Library(cached(f"engine-{key}", _build))
    _test(library)
    return library


@cache
def engine(name: str) -> Entry:
    with _LOADING:
        return _entry(_library(), name)
