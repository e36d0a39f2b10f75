"""Syntax trees as spec text that parses back to the same thing."""

import re
from collections.abc import Iterable, Iterator

from covaria.compiler.text.syntax import (
    Assign,
    Block,
    Call,
    Expr,
    If,
    Name,
    Number,
    Statement,
    Text,
    Tilde,
)

_LEVELS = ("~", "||", "&&", "!", "< <= > >= == !=", "+ -", "* /", "%% %in% %/%", ":", "", "^", "$")
_BINDING = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_SIGN, _ATOM = _LEVELS.index(""), len(_LEVELS)
_PLAIN_NAME = re.compile(r"(?!(if|else|function)\Z)([^\W\d]|\.(?!\d))[\w.]*")
_PIECE = re.compile(r"""(?:"(?:\\.|[^"\\])*"|`[^`]*`|#.*|.)+?(?:(?<=[,+*&|-] )|$)""")
_ESCAPED = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


def expression_text(expr: Expr) -> str:
    return _text(expr, 0)


def statement_text(statement: Statement) -> str:
    return "\n".join(_lines([statement], ""))


def block_text(block: Block) -> str:
    return "\n".join([_name(block.name) + "({", *_lines(block.statements, "  "), "})", ""])


def wrapped(text: str, width: int = 96) -> str:
    """Printed blocks, with each long line broken after a comma or an operator."""
    lines = []
    for line in text.split("\n"):
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        first, *pieces = _PIECE.findall(line) or [""]
        lines.append(first)
        for piece in pieces:
            if len(lines[-1] + piece) > width:
                lines[-1:] = lines[-1].rstrip(), indent
            lines[-1] += piece
    return "\n".join(lines)


def _lines(statements: Iterable[Statement], indent: str) -> Iterator[str]:
    lines: list[str] = []
    for statement in statements:
        match statement:
            case If(condition, (Assign() as only,), ()):
                [line] = _lines([only], "")
                lines.append(f"{indent}if ({expression_text(condition)}) {line}")
            case If():
                lines += _branches(statement, indent)
            case Call("label") if lines and "#" not in lines[-1]:
                lines[-1] += "; " + expression_text(statement)
            case Call():
                lines.append(indent + expression_text(statement))
            case _:
                comment = f" # {statement.label}" if statement.label else ""
                lines.append(indent + _declaration(statement) + comment)
    return iter(lines)


def _branches(branch: If, indent: str, opening: str = "") -> list[str]:
    lines = [f"{indent}{opening}if ({expression_text(branch.condition)}) {{"]
    lines += _lines(branch.then, indent + "  ")
    match branch.otherwise:
        case (If() as chained,):
            return lines + _branches(chained, indent, "} else ")
        case (_, *_):
            lines += [indent + "} else {", *_lines(branch.otherwise, indent + "  ")]
    return [*lines, indent + "}"]


def _declaration(statement: Assign | Tilde) -> str:
    match statement:
        case Assign(Call("initial", (Name(state),)), value):
            return f"{_name(state)}(0) <- {_text(value, 0)}"
        case Assign(target, value):
            return f"{_text(target, 1)} <- {_text(value, 0)}"
    given = f" | {_text(statement.given, 2)}" if statement.given else ""
    return f"{_text(statement.left, 1)} ~ {_text(statement.right, 2)}{given}"


def _text(expr: Expr, least: int) -> str:
    """In brackets if the expression binds less tightly than `least`."""
    match expr:
        case Number(value):
            text = repr(float(value)).removesuffix(".0").replace("inf", "Inf")
            level = _SIGN if text.startswith("-") else _ATOM
        case Text(value):
            text, level = f'"{value.translate(_ESCAPED)}"', _ATOM
        case Name(name):
            text, level = _name(name), _ATOM
        case Call("-" | "!" as symbol, (operand,), ()):
            level = _SIGN if symbol == "-" else _BINDING["!"]
            text = symbol + _text(operand, level)
        case Call(symbol, (left, right), ()) if symbol in _BINDING or symbol.startswith("%"):
            level = _BINDING.get(symbol, _BINDING["%%"])
            chains = symbol not in ("^", "~") and level != _BINDING["=="]
            after = {"^": _SIGN, "~": _BINDING["&&"]}.get(symbol, level + 1)
            joint = symbol if symbol in ("^", ":", "$") else f" {symbol} "
            text = _text(left, level if chains else level + 1) + joint + _text(right, after)
        case Call(function, args, keywords):
            parts = [_text(arg, 0) for arg in args]
            parts += [f"{_key(key)} = {_text(value, 0)}" for key, value in keywords]
            if function == "c":  # nlmixr2 wants the category with no probability last
                parts = parts[len(args) :] + parts[: len(args)]
            name = function if function == "d/dt" else _name(function)
            text, level = f"{name}({', '.join(parts)})", _ATOM
    return text if level >= least else f"({text})"


def _name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"


def _key(key: str) -> str:
    return key if _PLAIN_NAME.fullmatch(key) else _text(Text(key), 0)
