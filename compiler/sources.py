"""What a module's results depend on: its own text, and that of every module it imports."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from covaria.compiler.cache import digest

# Parsing the files would add a tenth of a second to every command. A test holds this to the truth.
_IMPORT = re.compile(r"from (covaria\.[\w.]+) import (\([^)]*|.*)")


@cache
def source_digest(*modules: str) -> str:
    """Changes with any edit to these modules or to what they import, however lazily."""
    return digest(*(_text(name) for name in sorted(imported(*modules))))


def imported(*modules: str) -> set[str]:
    found, waiting = set(), set(modules)
    while waiting:
        found |= waiting
        waiting = {name for module in waiting for name in _imports(module)} - found
    return found


@cache
def _imports(module: str) -> list[str]:
    names = []
    for origin, listed in _IMPORT.findall(_text(module)):
        if _is_package(origin):
            names += [f"{origin}.{name}" for name in re.findall(r"(\w+)(?: as \w+)?", listed)]
        else:
            names.append(origin)
    return names


@cache
def _text(module: str) -> str:
    return _path(module).with_suffix(".py").read_text(encoding="utf-8")


@cache
def _is_package(module: str) -> bool:
    return _path(module).is_dir()


def _path(module: str) -> Path:
    _, part, *rest = module.split(".")
    return _folder(part).joinpath(*rest)


@cache
def _folder(part: str) -> Path:
    package = find_spec(f"covaria.{part}")
    assert package and package.origin
    return Path(package.origin).parent
