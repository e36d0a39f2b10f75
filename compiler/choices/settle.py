"""A block with each choice at one of its values: an `if` on choices becomes one of its branches."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from difflib import get_close_matches

from covaria.compiler.choices.block import Label, label_text
from covaria.compiler.errors import Refusal
from covaria.compiler.text.constants import evaluate, items, literal, number
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Block, Call, Expr, If, Name, Statement, Text
from covaria.compiler.text.walk import expressions, mapped, names, nodes, substituted

_COMPARISONS = ("==", "!=", "%in%")
_MISSPELT = 0.85
_TRUTHS = (literal(False), literal(True))


def settled(block: Block, values: Mapping[str, Label]) -> Block:
    literals = {name: literal(value) for name, value in values.items()}
    return replace(block, statements=tuple(_statements(block.statements, literals)))


def check_comparisons(block: Block, named: Mapping[str, tuple[Label, ...]]) -> None:
    """A misspelt text would never match. One that is far from all values was merely pruned."""
    for node in (node for expr in expressions(block.statements) for node in nodes(expr)):
        match node:
            case Call(f, (Name(name), other) | (other, Name(name))) if f in _COMPARISONS:
                known = [*map(label_text, named.get(name, ()))]
                for text in (n for n in nodes(other) if isinstance(n, Text)):
                    near = get_close_matches(text.value.lower()[:100], known, 1, _MISSPELT)
                    if near and text.value not in known and _stem(text.value) != _stem(near[0]):
                        cause = f'{name} has no value "{text.value}"'
                        raise Refusal(cause, f"Did you mean {near[0]}? Correct it.", text.at)


def _stem(text: str) -> str:
    return text.rstrip("0123456789")


def _statements(written: Iterable[Statement], values: Mapping[str, Expr]) -> Iterator[Statement]:
    for statement in written:
        if not isinstance(statement, If):
            yield from mapped([statement], lambda expr: _value(expr, values))
            continue
        condition = _condition(statement.condition, values)
        if condition in _TRUTHS and condition != statement.condition:
            taken = statement.then if condition == _TRUTHS[True] else statement.otherwise
            yield from _statements(taken, values)
        else:
            then, otherwise = (
                tuple(_statements(branch, values))
                for branch in (statement.then, statement.otherwise)
            )
            yield If(condition, then, otherwise, at=statement.at)


def _value(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    if values.keys().isdisjoint(names(expr)) or not isinstance(expr, Call):
        return substituted(expr, values)
    if expr.function == "ifelse" and len(expr.args) == 3:
        condition = _condition(expr.args[0], values)
        if condition in _TRUTHS:
            return _value(expr.args[1 if condition == _TRUTHS[True] else 2], values)
    if expr.function in _COMPARISONS and _is_constant(expr, values):
        return _condition(expr, values)
    keywords = tuple((key, _value(value, values)) for key, value in expr.keywords)
    return replace(expr, args=tuple(_value(arg, values) for arg in expr.args), keywords=keywords)


def _condition(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """TRUE or FALSE if the choices decide it, or else what the data have still to decide."""
    if values.keys().isdisjoint(names(expr)):
        return expr
    match expr:
        case Call("&&" | "||" as operator, args):
            parts, decisive = [_condition(arg, values) for arg in args], operator == "||"
            left = [part for part in parts if part not in _TRUTHS]
            if _TRUTHS[decisive] in parts or not left:
                return _TRUTHS[decisive == (_TRUTHS[decisive] in parts)]
            return left[0] if len(left) == 1 else replace(expr, args=tuple(left))
        case Call("!", (inner,)):
            part = _condition(inner, values)
            return _TRUTHS[part == _TRUTHS[0]] if part in _TRUTHS else replace(expr, args=(part,))
        case _ if not _is_constant(expr, values):
            return _value(expr, values)
        case Call(operator, (left_side, right_side)) if operator in _COMPARISONS:
            return _TRUTHS[_compared(expr, left_side, right_side, values) != (operator == "!=")]
    return _TRUTHS[bool(number(_value(expr, values)))]


def _compared(whole: Call, left: Expr, right: Expr, values: Mapping[str, Expr]) -> bool:
    one, others = evaluate(_value(left, values)), items(evaluate(_value(right, values)))
    several = isinstance(one, tuple) or (len(others) != 1 and whole.function != "%in%")
    if several or any(isinstance(one, str) != isinstance(other, str) for other in others):
        cause = f"{expression_text(whole)} compares values of different kinds"
        remedy = "Compare a choice with one of its values, or with several by %in%."
        raise Refusal(cause, remedy, whole.at)
    return one in others


def _is_constant(expr: Expr, values: Mapping[str, Expr]) -> bool:
    """Functions such as tad() have no names in them, and are no constants."""
    bare = any(isinstance(node, Call) and not node.args for node in nodes(expr))
    return not bare and all(name in values or name in ("TRUE", "FALSE") for name in names(expr))
