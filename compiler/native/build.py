"""The driver: model -> graph -> kernels -> machine code, cached by content."""

import json
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from covaria.compiler.cache import cached, digest
from covaria.compiler.model.definition import Model
from covaria.compiler.native.layout import Layout, Needs
from covaria.compiler.native.machine import Library, host, object_code
from covaria.compiler.sources import source_digest

if TYPE_CHECKING:
    from covaria.compiler.native.program import Program


@dataclass(frozen=True)
class CompiledModel:
    layout: Layout
    library: Library
    code_hash: str
    """Of the generated LLVM text, which is the same on every machine."""


def program(model: Model, targets: tuple[str, ...], needs: Needs) -> "Program":
    # A warm run does without these.
    from covaria.compiler.native.program import Program
    from covaria.compiler.native.system import System

    return Program(System(model, targets), needs)


@lru_cache(maxsize=64)
def compile_model(model: Model, targets: tuple[str, ...], needs: Needs) -> CompiledModel:
    """`targets` may take relations. Starting values and bounds are data, not code."""

    def build() -> bytes:
        from covaria.compiler.native.emit import module_text

        kernels = program(model, targets, needs)
        text = module_text(kernels)
        header = json.dumps([asdict(kernels.layout), digest(text)])
        return header.encode() + b"\n" + object_code(text)

    names = [(theta.name, theta.fixed) for theta in model.thetas], model.etas, model.states
    content = repr((names, model.statements, model.endpoints, targets, needs))
    return _loaded(cached(f"model-{digest(content, source_digest(__name__), *host())}", build))


@lru_cache(maxsize=64)
def _loaded(entry: bytes) -> CompiledModel:
    """Models that differ only in their values share it."""
    header, code = entry.split(b"\n", 1)
    fields, code_hash = json.loads(header)
    layout = Layout(**{name: _frozen(value) for name, value in fields.items()})
    return CompiledModel(layout, Library(code), code_hash)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
