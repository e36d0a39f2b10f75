"""A parser for a grammar. Its tables are cached, as they are slow to build."""

from io import BytesIO
from pathlib import Path
from typing import Any

import lark

from covaria.compiler.cache import cached, digest


def cached_parser(file: Path, code: str, **options: Any) -> lark.Lark:
    """`code` changes with the options, and with any class in them, which is stored by name."""
    grammar = file.read_text(encoding="utf-8")

    def build() -> bytes:
        tables = BytesIO()
        lark.Lark(grammar, parser="lalr", **options).save(tables)
        return tables.getvalue()

    name = f"grammar-{digest(grammar, lark.__version__, code)}"
    return lark.Lark.load(BytesIO(cached(name, build)))
