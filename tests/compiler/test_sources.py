import ast
from importlib.util import find_spec
from pathlib import Path

from covaria.compiler.sources import imported


def parsed_imports(module):
    for node in ast.walk(ast.parse(Path(find_spec(module).origin).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name.startswith("covaria."))
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("covaria."):
            if find_spec(node.module).submodule_search_locations:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            else:
                yield node.module


def test_every_import_that_python_sees_is_followed():
    modules = imported("covaria.runtime.runs.batch")
    assert {"covaria.runtime.engine.walker", "covaria.compiler.native.emit"} <= modules
    assert {name for module in modules for name in parsed_imports(module)} <= modules
