"""Syntax trees and models as spec text that parses back to the same thing."""

import re
from collections.abc import Iterable, Iterator
from math import inf

from covaria.compiler.model import Endpoint, Model, OmegaBlock, Theta
from covaria.compiler.syntax import (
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
from covaria.compiler.walk import compartments

_LEVELS = ("~", "||", "&&", "!", "< <= > >= == !=", "+ -", "* /", "%% %in% %/%", ":", "", "^", "$")
_BINDING = {symbol: level for level, row in enumerate(_LEVELS) for symbol in row.split()}
_SIGN, _ATOM = _LEVELS.index(""), len(_LEVELS)
_PLAIN_NAME = re.compile(r"(?!(if|else|function)\Z)([^\W\d]|\.(?!\d))[\w.]*")
_ESCAPED = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


def expression_text(expr: Expr) -> str:
    return _text(expr, 0)


def statement_text(statement: Statement) -> str:
    return "\n".join(_lines([statement], ""))


def block_text(block: Block) -> str:
    return "\n".join([_name(block.name) + "({", *_lines(block.statements, "  "), "})", ""])


def model_text(model: Model) -> str:
    """The `ini` and `model` blocks."""
    return "".join(map(block_text, model_blocks(model)))


def model_blocks(model: Model) -> tuple[Block, Block]:
    thetas = [statement for theta in model.thetas for statement in _theta(theta)]
    written = list(compartments(model.statements))
    states = [state for state in model.states if state in written]
    order = [Call("cmt", (Name(state),)) for state in states if states != written]
    return (
        Block("ini", (*thetas, *map(_omega, model.omegas))),
        Block("model", (*order, *model.statements, *map(endpoint_line, model.endpoints))),
    )


def endpoint_line(endpoint: Endpoint) -> Tilde:
    """An endpoint as the `~` line that declares it."""
    terms: list[Expr] = []
    transform = endpoint.transform
    if endpoint.add and transform in ("lnorm", "logitNorm"):
        terms.append(Call(transform, (endpoint.add, *endpoint.transform_args)))
    elif endpoint.add:
        terms.append(Call("add", (endpoint.add,)))
    if endpoint.prop and endpoint.power:
        terms.append(Call("pow", (endpoint.prop, endpoint.power)))
    elif endpoint.prop:
        terms.append(Call("prop", (endpoint.prop,)))
    if transform in ("boxCox", "yeoJohnson"):
        terms.append(Call(transform, endpoint.transform_args))
    if endpoint.combined1:
        terms.append(Call("combined1"))
    named = None if endpoint.name == default_name(endpoint.prediction) else Name(endpoint.name)
    return Tilde(endpoint.prediction, _sum(terms), named)


def default_name(prediction: Expr) -> str:
    """The name of an endpoint whose line gives none after `|`."""
    return prediction.name if isinstance(prediction, Name) else expression_text(prediction)


def _theta(theta: Theta) -> list[Statement]:
    values = [theta.lower, theta.start, theta.upper]
    if theta.upper == inf:
        values = values[:2] if theta.lower != (0 if theta.residual else -inf) else values[1:2]
    value: Expr = Number(theta.start)
    if theta.fixed or len(values) > 1:
        value = Call("fix" if theta.fixed else "c", tuple(map(Number, values)))
    label = [Call("label", (Text(theta.label),))] if theta.label else []
    return [Assign(Name(theta.name), value), *label]


def _omega(block: OmegaBlock) -> Tilde:
    triangle = tuple(Number(block.start[row][column]) for row, column in block.entries.values())
    value: Expr = triangle[0]
    if block.fixed or len(triangle) > 1:
        value = Call("fix" if block.fixed else "c", triangle)
    occasion = Name(block.occasion) if block.occasion else None
    return Tilde(_sum([Name(eta) for eta in block.etas]), value, occasion)


def _sum(terms: list[Expr]) -> Expr:
    return Call("+", (_sum(terms[:-1]), terms[-1])) if terms[1:] else terms[0]


def _lines(statements: Iterable[Statement], indent: str) -> Iterator[str]:
    lines: list[str] = []
    for statement in statements:
        match statement:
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
            name = function if function == "d/dt" else _name(function)
            text, level = f"{name}({', '.join(parts)})", _ATOM
    return text if level >= least else f"({text})"


def _name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else f"`{name}`"


def _key(key: str) -> str:
    return key if _PLAIN_NAME.fullmatch(key) else _text(Text(key), 0)
