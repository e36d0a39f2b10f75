"""The nodes of a graph as sympy equations, in the model's own names."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce

import sympy

from covaria.compiler.native.derive import FORMULAS
from covaria.compiler.native.graph import Graph, Node
from covaria.compiler.symbolic.operations import (
    CONDITIONS,
    OPERATIONS,
    Formula,
    Literal,
    call,
    differential,
    number,
)

LONGEST, LONGEST_REPEATED = 60, 6
"""The operations in one equation, and in a part that is written out each time that it is used."""
SLOPE = "slope"
"""The meaning of a node that is the derivative of another with respect to an input."""


def _expit(x: Formula, low: Formula = 0, high: Formula = 1) -> Formula:
    low = 0 if low == number(0.0) else low
    return low + (high - low) * call("expit", x)


def _power(base: Formula, exponent: Formula) -> Formula:
    sign, size = exponent.as_coeff_Mul()
    if isinstance(size, Literal) and size.name.isdecimal():
        return base ** (sign * int(size.name))
    return call("power", base, exponent)


def _chained(name: str) -> Callable[..., Formula]:
    return lambda *args: reduce(partial(call, name), args)


_SAME = {"lt": "<", "le": "<=", "eq": "==", "absolute": "abs", "larger": "max"}
_SAME |= {"phi": "Φ", "log_phi": "log Φ", "log_gamma": "lgamma", "_box_cox": "boxCox"}
READINGS: dict[str, Callable[..., Formula]] = {
    **FORMULAS,
    **{name: partial(call, _SAME.get(name, name)) for name in (*OPERATIONS, *_SAME)},
    "same": lambda x: x,
    "*": operator.mul,
    "/": operator.truediv,
    "^": _power,
    "pow": _power,
    "min": _chained("min"),
    "max": _chained("max"),
    "expit": _expit,
}
"""Of the graph's operations, and of those meanings that read better than their operations."""


class Equations:
    """Each is a symbol and its formula, which reads inputs and the symbols above it.

    `named` holds the nodes that must have an equation. Other parts get one if they are long.
    """

    def __init__(self, graph: Graph, named: Mapping[Node, str], roots: Iterable[Node]) -> None:
        self.inputs: dict[Formula, Node] = {}
        self.formulas: dict[Formula, Formula] = {}
        self.of: dict[Node, Formula] = {}
        self._taken: set[str] = set()
        readings = _readings([*named, *roots])
        for leaf in sorted(
            (n for n in readings if n.op == "leaf"), key=lambda n: (not n.static, n.index)
        ):
            self.of[leaf] = self._symbol(graph.names[leaf])
            self.inputs[self.of[leaf]] = leaf
        symbols = {node: self._symbol(name) for node, name in named.items() if node.args}
        uses = Counter(arg for _, args in readings.values() for arg in set(args))
        sizes: Counter[Node] = Counter()
        for node, (function, args) in readings.items():
            if node.value is not None:
                self.of[node] = number(node.value)
            elif args:
                read = self._slope if function == SLOPE else READINGS[function]
                self.of[node] = _real(read(*(self.of[arg] for arg in args)))
                sizes[node] = (function != "same") + sum(sizes[arg] for arg in args)
                limit = (
                    LONGEST if uses[node] < 2 else 0 if node in graph.names else LONGEST_REPEATED
                )
                if node in symbols or (sizes[node] > limit and function not in CONDITIONS):
                    symbol = symbols.get(node) or self._symbol(graph.names.get(node, "part"), 1)
                    self.formulas[symbol], self.of[node], sizes[node] = self.of[node], symbol, 0

    def needed(self, formulas: Iterable[Formula]) -> set[Formula]:
        """The inputs and equations that these read, however indirectly."""
        found = {symbol for formula in formulas for symbol in formula.free_symbols}
        for symbol, formula in reversed(self.formulas.items()):
            if symbol in found:
                found |= formula.free_symbols
        return {symbol for symbol in found if symbol in self.inputs or symbol in self.formulas}

    def _slope(self, formula: Formula, along: Formula) -> Formula:
        slopes = {along: sympy.S.One}
        for symbol, known in self.formulas.items():
            if not known.free_symbols.isdisjoint(slopes):
                slopes[symbol] = differential(known, slopes)
        return differential(formula, slopes)

    def _symbol(self, name: str, count: int = 0) -> Formula:
        """A variable's earlier values are numbered."""
        while (free := f"{name}_{count}" if count else name) in self._taken:
            count += 1
        self._taken.add(free)
        return sympy.Symbol(free)


def _readings(roots: list[Node]) -> dict[Node, tuple[str, tuple[Node, ...]]]:
    """The function and arguments of every node that a reader meets, arguments first."""
    found = {}
    while roots:
        if (node := roots.pop()) not in found:
            meant = node.graph.meanings.get(node)
            found[node] = (
                meant
                if meant and (meant[0] in READINGS or meant[0] == SLOPE)
                else (node.op, node.args)
            )
            roots += found[node][1]
    return dict(sorted(found.items(), key=lambda item: item[0].index))


def _real(formula: Formula) -> Formula:
    """Sympy takes log(-1) and 1 / (x - x) for complex numbers."""
    return number(float("nan")) if formula.has(sympy.I, sympy.zoo, sympy.nan) else formula
