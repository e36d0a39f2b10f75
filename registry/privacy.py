"""A registry holds subjects' data, so nobody may read it who may not read those.

Its files are made for their owner alone, who may then share them. Windows has no such modes: there,
a file takes the permissions of its folder.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from covaria.registry.errors import Rejected

PRIVATE = 0o600


def touch(path: Path, registry: Path) -> None:
    """Makes a companion of the registry, such as a journal, for the same readers."""
    path.touch(PRIVATE)
    with suppress(OSError):  # It stays private if there is no registry yet, or not in our group.
        like = registry.stat()
        if like.st_gid == path.stat().st_gid:
            path.chmod(like.st_mode & 0o666 | PRIVATE)


def restrict(registry: Path, data: Path) -> None:
    """Closes the registry and its companions to those who cannot read this file."""
    if os.name != "posix" or not registry.exists():
        return
    names = [name for name in os.listdir(registry.parent) if name.startswith(f"{registry.name}.")]
    companions = [registry.parent / n for n in names if n.endswith((".journal", ".wal"))]
    for path in (registry, *companions):
        with suppress(FileNotFoundError):  # A journal goes once it is taken in.
            _restrict(path, data.resolve())


def _restrict(path: Path, data: Path) -> None:
    found = path.stat()
    if not found.st_mode & 0o077:
        return
    gates = [(folder, stat.S_IXOTH) for folder in data.parents if folder not in path.parents]
    mode = stat.S_IMODE(found.st_mode)
    for gate, bit in [(data, stat.S_IROTH), *gates]:
        about = gate.stat()
        if not about.st_mode & bit:
            same_group = about.st_gid == found.st_gid and about.st_mode & bit << 3
            mode &= 0o770 if same_group else 0o700
    if mode != stat.S_IMODE(found.st_mode):
        try:
            path.chmod(mode)
        except PermissionError:
            raise Rejected(
                f"{path} can be read by people who cannot read {data}.\n"
                "Name a registry of your own with --registry."
            ) from None
