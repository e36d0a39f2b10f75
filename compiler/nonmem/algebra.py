"""Expressions that are built without their zeros and ones, and their derivatives."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce

from covaria.compiler.errors import Refusal
from covaria.compiler.text.functions import OPERATORS
from covaria.compiler.text.syntax import Call, Expr, Name, Number
from covaria.compiler.text.walk import rewritten

ZERO, ONE = Number(0.0), Number(1.0)
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
LOGIC = ("&&", "||", "!")


def call(function: str, *args: Expr | float) -> Expr:
    return _simpler(Call(function, tuple(a if isinstance(a, Expr) else Number(a) for a in args)))


def total(terms: Iterable[Expr]) -> Expr:
    start: Expr = ZERO
    return reduce(lambda a, b: call("+", a, b), terms, start)


def simplified(expr: Expr, values: Mapping[str, Expr] = {}) -> Expr:
    """The expression with these names replaced. Arithmetic such as log(2) stays as written."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Name) and node.name in values:
            return replace(values[node.name], at=node.at)
        return _simpler(node)

    return rewritten(expr, change)


def truth(function: str, *values: float) -> float:
    apply = OPERATORS[function].value
    assert apply
    return float(apply(*values))


def _simpler(expr: Expr) -> Expr:
    match expr:
        case Call(function, (Number(a), Number(b))) if function in (*COMPARISONS, *LOGIC):
            return Number(truth(function, a, b))
        case Call("!", (Number(a),)):
            return Number(truth("!", a))
        case Call("-", (Number(a),)):
            return Number(0.0 - a)
        case Call("&&", (Number(a), other) | (other, Number(a))):
            return other if a else ZERO
        case Call("||", (Number(a), other) | (other, Number(a))):
            return ONE if a else other
        case Call("ifelse", (test, yes, no)) if isinstance(test, Number) or yes == no:
            return no if test == ZERO else yes
        case Call("*" | "/", (Number(0), _)) | Call("*", (_, Number(0))):
            return ZERO
        case Call("exp", (Number(0),)):
            return ONE
        case Call("+", (Number(0), other)) | Call("+" | "-", (other, Number(0))):
            return other
        case Call("*", (Number(1), other)) | Call("*" | "/" | "^", (other, Number(1))):
            return other
        case Call("^", (Number(1), _)) | Call("sqrt", (Number(1),)):
            return ONE
        case Call("-", (Number(0), other)):
            return call("-", other)
        case Call("+", (first, Call("-", (second,)))):
            return call("-", first, second)
    return expr


_ROOT_2PI = math.sqrt(2 * math.pi)
_PARTIALS: dict[tuple[str, int], Callable[..., tuple[Expr | float, ...]]] = {
    ("+", 2): lambda a, b: (1, 1),
    ("*", 2): lambda a, b: (b, a),
    ("/", 2): lambda a, b: (call("/", 1, b), call("-", call("/", a, call("^", b, 2)))),
    ("^", 2): lambda a, b: (
        call("*", b, call("^", a, call("-", b, 1))),
        call("*", call("^", a, b), call("log", a)),
    ),
    ("-", 1): lambda a: (-1,),
    ("-", 2): lambda a, b: (1, -1),
    ("exp", 1): lambda a: (call("exp", a),),
    ("log", 1): lambda a: (call("/", 1, a),),
    ("log10", 1): lambda a: (call("/", 1, call("*", a, call("log", 10))),),
    ("sqrt", 1): lambda a: (call("/", 0.5, call("sqrt", a)),),
    ("abs", 1): lambda a: (call("ifelse", call("<", a, 0), -1, 1),),
    ("sin", 1): lambda a: (call("cos", a),),
    ("cos", 1): lambda a: (call("-", call("sin", a)),),
    ("phi", 1): lambda a: (call("/", call("exp", call("*", -0.5, call("^", a, 2))), _ROOT_2PI),),
    ("min", 2): lambda a, b: (call("<=", a, b), call(">", a, b)),
    ("max", 2): lambda a, b: (call(">=", a, b), call("<", a, b)),
    **dict.fromkeys([(function, 2) for function in (*COMPARISONS, *LOGIC)], lambda a, b: (0, 0)),
}
"""sympy knows these too, but takes longer to import than a whole run may."""


def slope(expr: Expr, slopes: Mapping[str, Expr]) -> Expr:
    """The derivative of an expression, given those of the names in it. Other names have none."""
    if not isinstance(expr, Call):
        return slopes.get(expr.name, ZERO) if isinstance(expr, Name) else ZERO
    inner = [slope(arg, slopes) for arg in expr.args]
    if all(part == ZERO for part in inner):
        return ZERO
    rule = _PARTIALS.get((expr.function, len(inner)))
    if rule is None:
        cause = f"{expr.function}() of a value that depends on EPS is not supported"
        raise Refusal(cause, "Write Y as a prediction plus multiples of EPS.", expr.at)
    return total(call("*", *pair) for pair in zip(rule(*expr.args), inner, strict=True))
