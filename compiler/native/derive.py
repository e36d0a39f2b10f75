"""Derivatives: sympy differentiates each kind of statement, and the chain rule joins them."""

import json
import operator
from collections.abc import Callable, Mapping
from functools import cache, reduce
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from covaria.compiler.cache import cached, digest
from covaria.compiler.native.graph import TRIGONOMETRY, Node, ancestors
from covaria.compiler.sources import source_digest


def _function(name: str) -> Callable[..., Any]:
    return lambda *args: getattr(import_module("sympy"), name)(*args)


SYMBOLS = "ab"
FORMULAS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "pow": operator.pow,
    "log1p": lambda a: FORMULAS["log"](1 + a),
    "expm1": lambda a: FORMULAS["exp"](a) - 1,
    **{name: _function(name) for name in ("sqrt", "exp", "log", "erfc", *TRIGONOMETRY)},
}
"""Smooth operations. All others are steps, whose derivative is 0, or `select`."""

SINGULAR_AT_ZERO = ("pow", "sqrt")
"""A state is 0 before its first dose, where the slope of x^h must not turn 0 * inf into NaN."""

Tree: TypeAlias = "float | str | list[Any]"
"""A number, a symbol, or an operation and its arguments."""


class Rule(NamedTuple):
    text: str
    tree: Tree


@cache
def rule(op: str, arity: int, *positions: int) -> Rule:
    """The partial derivative of an operation with respect to the arguments at `positions`.

    It is kept in the cache, since importing sympy takes longer than compiling a model.
    """

    def build() -> bytes:
        symbols = import_module("sympy").symbols([*SYMBOLS[:arity]], real=True)
        formula = FORMULAS[op](*symbols)
        slope = formula.diff(*(symbols[p] for p in positions)) if positions else formula
        return json.dumps([str(slope), _tree(slope)]).encode()

    name = f"rule-{digest(op, str((arity, positions)), source_digest(__name__))}"
    return Rule(*json.loads(cached(name, build)))


def partial(node: Node, *positions: int) -> Node:
    slope = _lowered(rule(node.op, len(node.args), *positions).tree, node)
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


def _tree(formula: Any) -> Tree:
    if formula.is_Atom or formula.is_number:
        return str(formula) if formula.is_Symbol else float(formula)
    parts = [*map(_tree, formula.args)]
    if formula.is_Pow and formula.exp.is_Rational and formula.exp.q == 2:
        return ["pow", ["sqrt", parts[0]], float(formula.exp.p)]
    return [type(formula).__name__.lower(), *parts]


def _lowered(tree: Tree, node: Node) -> Node:
    """A formula in a and b, at the arguments of `node`."""
    if not isinstance(tree, list):
        return node.args[SYMBOLS.index(tree)] if isinstance(tree, str) else node.graph.node(tree)
    op, parts = tree[0], [_lowered(part, node) for part in tree[1:]]
    if len(parts) == 1:
        return parts[0].call(op)
    return reduce(lambda a, b: node.graph.apply(op, a, b), parts)
