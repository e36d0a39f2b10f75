"""The per-user cache of compiled code. Entries are named by content and never change."""

import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    root = Path(os.environ.get("COVARIA_CACHE") or user_cache_path("covaria", appauthor=False))
    root.mkdir(parents=True, exist_ok=True)
    return root


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()


def source_digest(*folders: Path) -> str:
    """A hash of the Python files in these folders, so that an edit outdates what they built."""
    files = [file for folder in folders for file in sorted(folder.glob("*.py"))]
    return digest(*(file.read_text(encoding="utf-8") for file in files))


def cached(name: str, build: Callable[[], bytes]) -> bytes:
    """The entry of that name, built first if it is absent or damaged.

    Entries hold machine code, so each is stored behind a checksum.
    """
    path = cache_root() / name
    stored = path.read_bytes() if path.exists() else b""
    if hashlib.sha256(stored[32:]).digest() == stored[:32]:
        return stored[32:]
    content = build()
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(hashlib.sha256(content).digest() + content)
    os.replace(draft.name, path)
    return content
