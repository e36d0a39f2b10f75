"""Derivatives: sympy differentiates each kind of statement, and the chain rule joins them."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from typing import Any

import sympy

from covaria.compiler.native.graph import TRIGONOMETRY, Node, ancestors

SYMBOLS = sympy.symbols("a b", real=True)

FORMULAS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "pow": operator.pow,
    "sqrt": sympy.sqrt,
    "log1p": lambda a: sympy.log(1 + a),
    "expm1": lambda a: sympy.exp(a) - 1,
} | {name: getattr(sympy, name) for name in ("exp", "log", "erfc", *TRIGONOMETRY)}
"""Smooth operations. All others are steps, whose derivative is 0, or `select`."""

SINGULAR_AT_ZERO = ("pow", "sqrt")
"""A state is 0 before its first dose, where the slope of x^h must not turn 0 * inf into NaN."""


@cache
def rule(op: str, arity: int, *positions: int) -> Any:
    """The partial derivative of an operation with respect to the arguments at `positions`."""
    return sympy.diff(FORMULAS[op](*SYMBOLS[:arity]), *(SYMBOLS[p] for p in positions))


def partial(node: Node, *positions: int) -> Node:
    slope = _lowered(rule(node.op, len(node.args), *positions), node)
    return slope.call("finite").choose(slope, 0) if node.op in SINGULAR_AT_ZERO else slope


def derivative(roots: list[Node], seeds: Mapping[Node, Node]) -> list[Node]:
    """The derivatives of `roots` along the direction in which each seed moves at its given rate."""
    slopes = dict(seeds)
    for node in ancestors(roots, seeds.__contains__):
        zero = node.graph.zero
        if node in seeds:
            continue
        if node.op == "select":
            slopes[node] = node.args[0].choose(*(slopes[a] for a in node.args[1:]))
        elif node.op in FORMULAS:
            moving = [(i, a) for i, a in enumerate(node.args) if slopes[a] is not zero]
            slopes[node] = node.graph.total(partial(node, i) * slopes[a] for i, a in moving)
        else:
            slopes[node] = zero
    return [slopes[root] for root in roots]


def _lowered(formula: Any, node: Node) -> Node:
    """A formula in a and b, at the arguments of `node`."""
    if formula.is_Symbol:
        return node.args[int(SYMBOLS.index(formula))]
    if formula.is_number:
        return node.graph.node(float(formula))
    parts = [_lowered(part, node) for part in formula.args]
    if formula.is_Add:
        return node.graph.total(parts)
    if formula.is_Mul:
        return math.prod(parts, start=node.graph.one)
    if formula.is_Pow and formula.exp.is_Rational and formula.exp.q == 2:
        return parts[0].call("sqrt") ** float(formula.exp.p)
    return reduce(operator.pow, parts) if formula.is_Pow else parts[0].call(type(formula).__name__)
