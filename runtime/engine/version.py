"""The engine's version: any edit to the numerical code outdates compiled code and stored fits."""

from pathlib import Path

from covaria.compiler.cache import digest, source_digest
from covaria.compiler.native.build import generator_version

_HERE = Path(__file__).parent
ENGINE = digest(source_digest(_HERE, _HERE.parent / "estimate"), generator_version())
