"""The compiled engine: built once for all models, then loaded from the cache without numba."""

import ctypes
import logging
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from covaria.compiler.cache import cached, digest
from covaria.compiler.native.machine import Library, host
from covaria.compiler.sources import source_digest

if TYPE_CHECKING:  # It runs in a process of its own, but is among this module's sources.
    from covaria.runtime.engine import export as export

Entry = Callable[[int, int, int], object]
"""Called with a struct's address and a range of subjects, which those without subjects ignore.
It releases the GIL."""

# numba's calling convention: pointers for the result and for an exception come first.
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 2)
_UNUSED = (ctypes.c_void_p * 1)()
_LOADING = threading.Lock()


def _build() -> bytes:
    logging.getLogger("covaria").info(
        "Compiling the engine for this machine. This happens once, and takes about 10 seconds."
    )
    environment = {k: v for k, v in os.environ.items() if not k.startswith("NUMBA_")}
    environment |= {"NUMBA_OPT": "0", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", "-m", f"{__package__}.export", f"{folder}/engine"]
        subprocess.run(command, env=environment, check=True)
        return Path(folder, "engine").read_bytes()


@cache
def _library() -> Library:
    key = digest(source_digest(__name__), version("numba"), *host())
    return Library(cached(f"engine-{key}", _build))


@cache
def engine(name: str) -> Entry:
    with _LOADING:
        return partial(_SIGNATURE(_library().address(name)), _UNUSED, _UNUSED)
