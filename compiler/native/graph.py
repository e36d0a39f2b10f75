"""Straight-line code as a graph of three-address statements in which equal terms are one node."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

TRIGONOMETRY = ("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
ARITHMETIC: dict[str, Callable[..., float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
}


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    graph: Graph
    index: int
    """Arguments come before their users."""
    op: str
    args: tuple[Node, ...] = ()
    value: float | None = None
    static: bool = True
    """Constant for as long as a subject's covariates are."""
    estimated: bool = False
    """Depends on a theta, an eta or a relation."""

    def __add__(self, other: Term) -> Node:
        return self.graph.apply("add", self, other)

    def __sub__(self, other: Term) -> Node:
        return self.graph.apply("sub", self, other)

    def __mul__(self, other: Term) -> Node:
        return self.graph.apply("mul", self, other)

    def __truediv__(self, other: Term) -> Node:
        return self.graph.apply("div", self, other)

    def __pow__(self, other: Term) -> Node:
        return self.graph.apply("pow", self, other)

    def __lt__(self, other: Term) -> Node:
        return self.graph.apply("lt", self, other)

    def __le__(self, other: Term) -> Node:
        return self.graph.apply("le", self, other)

    def __gt__(self, other: Term) -> Node:
        return self.graph.apply("lt", other, self)

    def __rsub__(self, other: float) -> Node:
        return self.graph.apply("sub", other, self)

    def __rtruediv__(self, other: float) -> Node:
        return self.graph.apply("div", other, self)

    def __neg__(self) -> Node:
        return self.graph.apply("neg", self)

    __radd__ = __add__
    __rmul__ = __mul__

    def call(self, op: str) -> Node:
        return self.graph.apply(op, self)

    def equals(self, other: Term) -> Node:
        return self.graph.apply("eq", self, other)

    def choose(self, then: Term, otherwise: Term) -> Node:
        return self.graph.apply("select", self, then, otherwise)


Term = Node | float


class Graph:
    def __init__(self) -> None:
        self._nodes: dict[object, Node] = {}
        self.names: dict[Node, str] = {}
        self.meanings: dict[Node, tuple[str, tuple[Node, ...]]] = {}
        """The function and arguments that a node stands for, whatever the steps to it."""
        self.zero, self.one = self.node(0.0), self.node(1.0)

    def node(self, term: Term) -> Node:
        if isinstance(term, Node):
            return term
        value = float(term) + 0.0  # which makes -0 the same as 0
        return self._nodes.setdefault(
            value.hex(), Node(self, len(self._nodes), "number", (), value)
        )

    def leaf(self, name: str, *, static: bool = False, estimated: bool = False) -> Node:
        node = Node(self, len(self._nodes), "leaf", (), None, static, estimated)
        self._nodes[node], self.names[node] = node, name
        return node

    def meaning(self, node: Node, function: str, *terms: Term) -> Node:
        args = tuple(map(self.node, terms))
        if node.args and all(arg.index < node.index for arg in args):
            self.meanings.setdefault(node, (function, args))
        return node

    def total(self, terms: Iterable[Node]) -> Node:
        return sum(terms, self.zero)

    def apply(self, op: str, *terms: Term) -> Node:
        args = tuple(map(self.node, terms))
        if op in ("add", "mul"):
            args = tuple(sorted(args, key=lambda a: (a.value is None, not a.static, a.index)))
        if (simpler := self._simplified(op, args)) is not None:
            return simpler
        static, estimated = all(a.static for a in args), any(a.estimated for a in args)
        fresh = Node(self, len(self._nodes), op, args, None, static, estimated)
        return self._nodes.setdefault((op, args), fresh)

    def _simplified(self, op: str, args: tuple[Node, ...]) -> Node | None:
        values = [a.value for a in args]
        if op in ARITHMETIC and None not in values:
            return self.node(ARITHMETIC[op](*values))
        a, b = args[0], args[-1]
        match op, *values:
            case ("add", 0, _) | ("mul", 1, _):
                return b
            case ("sub", _, 0) | ("div", _, 1) | ("mul", 0, _) | ("div", 0, _):
                return a
            case ("sub", 0, _) | ("mul", -1, _):
                return -b
            case "neg", _ if a.op == "neg":
                return a.args[0]
            case "select", condition, _, _ if condition is not None or args[1] is b:
                return args[1] if condition else b
            case "pow", _, float(exponent) if exponent.is_integer() and abs(exponent) <= 16:
                return self._power(a, int(exponent))
            # The next two gather parameters, so that `prepare` does their arithmetic once.
            case "div", _, _ if b.static and b.estimated and not a.static:
                return a * (1 / b)
            case "mul", _, _ if a.static and a.estimated and b.op == "mul" and not b.static:
                return (a * b.args[0]) * b.args[1] if b.args[0].static else None
        return None

    def _power(self, base: Node, exponent: int) -> Node:
        if exponent < 0:
            return self._power(1 / base, -exponent)
        if exponent == 0:
            return self.one
        half = self._power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half


def ancestors(roots: Iterable[Node], stop: Callable[[Node], bool] | None = None) -> list[Node]:
    """The roots and all they are computed from, arguments first, not looking behind `stop`."""
    seen, stack = set(), list(roots)
    while stack:
        if (node := stack.pop()) not in seen:
            seen.add(node)
            if not (stop and stop(node)):
                stack += node.args
    return sorted(seen, key=lambda node: node.index)


def substitute(roots: Sequence[Node], changes: Mapping[Node, Node]) -> list[Node]:
    new = dict(changes)
    for node in ancestors(roots, changes.__contains__):
        if node not in new:
            new[node] = (
                node.graph.apply(node.op, *(new[a] for a in node.args)) if node.args else node
            )
            if node in node.graph.names and new[node].args:
                node.graph.names.setdefault(new[node], node.graph.names[node])
            if (meant := node.graph.meanings.get(node)) and all(a in new for a in meant[1]):
                node.graph.meaning(new[node], meant[0], *(new[a] for a in meant[1]))
    return [new[root] for root in roots]


def affine(root: Node, variables: list[Node], fixed: Callable[[Node], bool]) -> list[Node] | None:
    """The coefficients of `variables` and then the constant, if `root` is affine in them.

    `fixed` says which nodes may stand in a coefficient.
    """
    graph = root.graph
    forms: dict[Node, list[Node]] = {}
    for node in ancestors([root], fixed):
        parts = [forms[a] for a in node.args if a in forms]
        if fixed(node):
            forms[node] = [graph.zero] * len(variables) + [node]
        elif node in variables:
            forms[node] = [graph.node(node is v) for v in variables] + [graph.zero]
        elif node.op in ("add", "sub", "neg"):
            forms[node] = [graph.apply(node.op, *terms) for terms in zip(*parts, strict=True)]
        elif node.op in ("mul", "div") and fixed(node.args[1]):
            forms[node] = [graph.apply(node.op, term, node.args[1]) for term in parts[0]]
        elif node.op == "mul" and fixed(node.args[0]):
            forms[node] = [node.args[0] * term for term in parts[1]]
        elif node.op == "select" and fixed(node.args[0]):
            forms[node] = [node.args[0].choose(*pair) for pair in zip(*parts[1:], strict=True)]
        else:
            return None
    return forms[root]
