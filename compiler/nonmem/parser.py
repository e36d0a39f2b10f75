"""Lines of a record to parse trees, and a record's options."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import isinf
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, UnexpectedCharacters, UnexpectedToken

from covaria.compiler.errors import Position, Refusal, nearest
from covaria.compiler.nonmem.records import Line, Record, full_name
from covaria.compiler.sources import source_digest
from covaria.compiler.text.grammars import cached_parser


class Option(NamedTuple):
    name: str
    value: str
    """After `=`, or a list in brackets after the name; else empty."""
    at: Position

    def __str__(self) -> str:
        return "=".join(filter(None, [self.name, " ".join(self.value.split())]))


@cache
def _lark() -> Lark:
    grammar, code = Path(__file__).with_name("grammar.lark"), source_digest(__name__)
    return cached_parser(grammar, code, start=["line", "options", "estimates"])


def parse(lines: Sequence[Line], start: str) -> Any:
    text = "\n".join(line.text for line in lines)
    try:
        return _lark().parse(text if start == "options" else text.upper(), start=start)
    except UnexpectedCharacters as error:
        found, at = repr(error.char), place(lines, error)
    except UnexpectedToken as error:
        found = "end" if error.token.type == "$END" else repr(str(error.token)[:40])
        at = place(lines, error.token)
    remedy = "Look for a missing or extra operator, comma or bracket. A comment starts with ;."
    raise Refusal(f"syntax error: unexpected {found}", remedy, at)


def place(lines: Sequence[Line], token: Any) -> Position:
    return replace(lines[(token.line or 1) - 1].at, column=token.column or 0)


def number(text: str, at: Position) -> float:
    """A Fortran constant, whose exponent may follow a D."""
    value = float(text.upper().replace("D", "E"))
    if isinf(value) and "I" not in text.upper():
        raise Refusal("this number is too large", "Write a smaller one.", at)
    return value


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def words(records: Iterable[Record]) -> Iterator[Option]:
    """The options as written, with a list in brackets as one of its own unless `=` joins it."""
    for record in records:
        for option in parse(record.lines, "options").children:
            name, value = option.children
            yield Option(str(name), str(value or ""), place(record.lines, name))


def options(
    written: Iterable[Option], record: str, flags: Collection[str], valued: Collection[str]
) -> Iterator[Option]:
    """The options under their full names. The `=` before a value may be left out."""
    pending, known = list(written)[::-1], (*valued, *flags)
    while pending:
        word, value, at = pending.pop()
        name = full_name(word, known if value else (*flags, *valued), shortest=2)
        if name is None:
            remedy = nearest(word, known) + "If it only steers printing or numerics, remove it."
            raise Refusal(f"the option {word} of ${record} is not supported", remedy, at)
        if not value and pending and not pending[-1].value:
            follows = pending[-1].name.startswith("(") or name not in flags
            value = pending.pop().name if follows and name in valued else ""
        yield Option(name, unquoted(value), at)
