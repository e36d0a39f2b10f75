"""The per-user cache of compiled code. Entries are named by content and never change."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("COVARIA_CACHE") or user_cache_path("covaria", appauthor=False))


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def cached(name: str, build: Callable[[], bytes]) -> bytes:
    """The entry of that name, built first if it is absent or damaged.

    Entries hold machine code, so each is stored behind a checksum.
    """
    path = cache_root() / name
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    content = build()
    draft = path.with_name(f"draft-{os.urandom(8).hex()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(hashlib.sha256(content).digest() + content)
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        _warn_once(path.parent, error.strerror)
    return content


@cache
def _warn_once(folder: Path, reason: str | None) -> None:
    logging.getLogger("covaria").warning(
        f"Cannot write to the cache {folder} ({reason}), so every run compiles afresh. "
        "Set COVARIA_CACHE to a folder that can be written."
    )
