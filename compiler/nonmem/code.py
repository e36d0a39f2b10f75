"""Abbreviated code to a syntax tree, in NONMEM's own names."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.nonmem.parser import number, parse
from covaria.compiler.nonmem.records import Line, Record
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement

VERBATIM = "verbatim Fortran"
"""Like CALL and EXIT, it stands in the tree as a call of that name."""

_SPELLING = {".EQ.": "==", ".EQN.": "==", ".NE.": "!=", ".NEN.": "!=", "/=": "!=", "**": "^"}
_SPELLING |= {".LT.": "<", ".LE.": "<=", ".GT.": ">", ".GE.": ">="}
_SPELLING |= {".AND.": "&&", ".OR.": "||", ".NOT.": "!"}
_PROTOCOLS = {"ONCE": 1, "IND": 1, "IR": 1, "NEW": 0, "OBS": 0, "NON": -2, "ADD": -2, "LAG": -2}
"""The words that stand for a value of CALLFL in a phrase such as (ONCE PER IR)."""


@dataclass(frozen=True)
class Loop(If):
    """DO WHILE."""


@dataclass
class _Open:
    """A block whose end is still to come."""

    kind: str
    condition: Expr
    at: Position
    then: list[Statement] = field(default_factory=list)
    otherwise: list[Statement] | None = None

    @property
    def body(self) -> list[Statement]:
        return self.then if self.otherwise is None else self.otherwise


def operator(word: str) -> str:
    return _SPELLING.get(word, word)


def read_code(records: Iterable[Record], replaced: Callable[[Line], str]) -> tuple[Statement, ...]:
    """The code of all records of one kind, which NM-TRAN joins."""
    blocks = [_Open("", Number(1), Position())]
    for line in _joined(line for record in records for line in record.lines):
        text = line.text.strip().upper()
        if text.startswith('"'):
            blocks[-1].body.append(Call(VERBATIM, at=line.at))
        elif text.startswith("("):
            blocks[-1].body.extend(_protocol(text, line.at))
        else:
            _add(parse([line._replace(text=replaced(line))], "line"), blocks, line)
    if blocks[1:]:
        word, end = ("DO WHILE", "ENDDO") if blocks[-1].kind == "loop" else ("IF", "ENDIF")
        raise Refusal(f"this {word} is never closed", f"Add {end}.", blocks[-1].at)
    return tuple(blocks[0].body)


def _joined(lines: Iterable[Line]) -> Iterator[Line]:
    """The lines that hold code, with those that & continues as one."""
    begun: list[Line] = []
    for line in lines:
        text = line.text.rstrip()
        if text:
            begun.append(line._replace(text=text.removesuffix("&")))
        if text and not text.endswith("&"):
            parts = [begun[0].text, *(part.text.lstrip().removeprefix("&") for part in begun[1:])]
            yield begun[0]._replace(text=" ".join(parts))
            begun = []
    if begun:
        raise Refusal("no line follows this &", "Finish the statement.", begun[-1].at)


def _protocol(text: str, at: Position) -> Iterator[Statement]:
    given = re.search(r"CALLFL *= *(-?[012])\b", text)
    values = [value for word, value in _PROTOCOLS.items() if re.search(rf"\b{word}", text)]
    if given or values:
        yield Assign(Name("CALLFL"), Number(float(given[1] if given else values[0])), at=at)
    elif not re.search("EVERY|EVENT|COMRES", text):
        raise Refusal("this is not a calling protocol", "Write CALLFL=-1, 0 or 1.", at)


def _add(tree: Any, blocks: list[_Open], line: Line) -> None:
    kind, inner, at = tree.data, blocks[-1], line.at
    if kind in ("assign", "command", "guarded"):
        inner.body.append(_statement(tree, line))
        return
    if kind in ("alternative", "otherwise", "closing", "loop_end"):
        fits = ("loop",) if kind == "loop_end" else ("opening", "alternative")
        continues = kind in ("alternative", "otherwise")
        if inner.kind not in fits or (continues and inner.otherwise is not None):
            raise Refusal("no open block belongs to this line", "Remove it, or open one.", at)
        if not continues:
            _close(blocks)
            return
        inner.otherwise = []
    if kind != "otherwise":
        blocks.append(_Open(kind, _expression(tree.children[0], at, len(blocks)), at))


def _close(blocks: list[_Open]) -> None:
    """An ELSEIF is an IF inside an ELSE, and one ENDIF closes both."""
    block = blocks.pop()
    kind = Loop if block.kind == "loop" else If
    branches = tuple(block.then), tuple(block.otherwise or ())
    blocks[-1].body.append(kind(block.condition, *branches, at=block.at))
    if block.kind == "alternative":
        _close(blocks)


def _statement(tree: Any, line: Line) -> Statement:
    (first, *rest), at = tree.children, line.at
    if tree.data == "command":
        word = re.match(r"CALL\s*\w*|INCLUDE(?:\s+NONMEM_RESERVED)?|[A-Z]+", first)
        assert word
        return Call(" ".join(word[0].split()), at=at)
    if tree.data == "guarded":
        return If(_expression(first, at, 0), (_statement(rest[0], line),), at=at)
    return Assign(_expression(first, at, 0), _expression(rest[0], at, 0), line.comment, at=at)


def _expression(tree: Any, at: Position, depth: int) -> Expr:
    if depth >= limits.NESTING:
        raise limits.too_deep(at)
    first, *rest = tree.children
    if tree.data == "binary":
        sides = _expression(first, at, depth + 1), _expression(rest[1], at, depth + 1)
        return Call(operator(str(rest[0])), sides, at=sides[0].at)
    here = replace(at, column=first.column)
    if tree.data == "name":
        return Name(str(first), at=here)
    if tree.data == "number":
        return Number(number(first, here), at=here)
    args = tuple([_expression(arg, at, depth + 1) for arg in rest])
    return args[0] if first == "+" else Call(operator(str(first)), args, at=here)
