"""A formula for a parameter's whole factor, taken apart into a term for each coefficient."""

import re
from collections.abc import Mapping

from covaria.compiler.text.syntax import Call, Expr, Name, Number
from covaria.compiler.text.walk import names

Linear = dict[str, Expr]
"""What each coefficient multiplies. Under "" stands the part without one."""

_ZERO, _ONE = Number(0.0), Number(1.0)


class NotLinear(Exception):
    pass


def coefficients(expr: Expr) -> list[str]:
    """beta, or beta1, beta2 and so on, in the order in which they first appear."""
    return [name for name in dict.fromkeys(names(expr)) if re.fullmatch(r"beta[0-9]*", name)]


def taken_apart(factor: Expr) -> tuple[Linear, bool] | None:
    """The terms of exp(sum of beta * term), or else of 1 + beta * term, and whether the second.

    In the second, one coefficient at most may act in each branch of ifelse().
    """
    for proportional in (False, True):
        try:
            terms = _proportional(factor) if proportional else _logarithm(factor)
        except NotLinear:
            continue
        if terms.pop("", _ZERO) == _ZERO:
            return terms, proportional
    return None


def _proportional(expr: Expr) -> Linear:
    match expr:
        case Call("ifelse", (test, yes, no)) if not coefficients(test):
            return _chosen(test, _proportional(yes), _proportional(no))
    terms = _linear(expr)
    if terms.pop("", _ZERO) != _ONE or len(terms) > 1:
        raise NotLinear
    return terms


def _logarithm(expr: Expr) -> Linear:
    match expr:
        case Number(1):
            return {}
        case Call("exp", (inner,)):
            return _linear(inner)
        case Call("^", (base, power)) if not coefficients(base):
            return _scaled(_linear(power), "*", Call("log", (base,)))
        case Call("*" | "/" as symbol, (left, right)):
            return _joined(_logarithm(left), "+" if symbol == "*" else "-", _logarithm(right))
        case Call("ifelse", (test, yes, no)) if not coefficients(test):
            return _chosen(test, _logarithm(yes), _logarithm(no))
    raise NotLinear


def _linear(expr: Expr) -> Linear:
    match expr:
        case _ if not coefficients(expr):
            return {} if expr == _ZERO else {"": expr}
        case Name(name):
            return {name: _ONE}
        case Call("-", (operand,)):
            return _joined({}, "-", _linear(operand))
        case Call("+" | "-" as symbol, (left, right)):
            return _joined(_linear(left), symbol, _linear(right))
        case Call("*" | "/" as symbol, (left, right)) if not coefficients(right):
            return _scaled(_linear(left), symbol, right)
        case Call("*", (left, right)) if not coefficients(left):
            return _scaled(_linear(right), "*", left)
        case Call("ifelse", (test, yes, no)) if not coefficients(test):
            return _chosen(test, _linear(yes), _linear(no))
    raise NotLinear


def _scaled(terms: Linear, symbol: str, by: Expr) -> Linear:
    return {
        name: by if (term, symbol) == (_ONE, "*") else Call(symbol, (term, by))
        for name, term in terms.items()
    }


def _joined(left: Linear, symbol: str, right: Mapping[str, Expr]) -> Linear:
    joined = dict(left)
    for name, term in right.items():
        alone = term if symbol == "+" else Call("-", (term,))
        joined[name] = Call(symbol, (left[name], term)) if name in left else alone
    return joined


def _chosen(test: Expr, yes: Linear, no: Linear) -> Linear:
    return {
        name: Call("ifelse", (test, yes.get(name, _ZERO), no.get(name, _ZERO))) for name in yes | no
    }
