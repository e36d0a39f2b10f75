"""The formulas of `model.families` in the graph, and the records of rows that are not normal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf

from covaria.compiler.model.families import Family, formula
from covaria.compiler.native import layout
from covaria.compiler.native.graph import Node
from covaria.compiler.native.special import FUNCTIONS, expit
from covaria.compiler.text.syntax import Call, Expr, Name, Number

HEAVIEST = 1e100
"""A weight beyond this belongs to an outcome that is certain, and so carries no information."""


def lowered(text: str, values: Mapping[str, Node]) -> Node:
    graph = next(iter(values.values())).graph

    def value(expr: Expr) -> Node:
        match expr:
            case Number(number):
                return graph.node(number)
            case Name(name):
                return values[name]
            case Call("-", (Number(1), chance)):
                return _complement(value(chance))
            case Call(function, args):
                operands = [*map(value, args)]
                return graph.meaning(FUNCTIONS[function](*operands), function, *operands)
        raise AssertionError(f"a family's formula holds {expr}")

    return value(formula(text))


def _complement(chance: Node) -> Node:
    """Subtraction would make a chance of 0 from a logit of 37."""
    match chance.graph.meanings.get(chance):
        case "expit", (logit,):
            return expit(-logit)
    return 1 - chance


@dataclass(frozen=True)
class Density:
    """An endpoint's family, with its parameters in the graph."""

    family: Family
    parameters: tuple[Node, ...]
    applies: Node
    """1 on the rows that have this family, and 0 on those that are normal."""

    def deviance(self, record: Sequence[Node], dv: Node) -> Node:
        """From the record that the row would have if it were normal."""
        values = self._values(record, dv)
        jacobian = 0.0 if self.family.mean else record[layout.JACOBIAN]
        return lowered(self.family.valid.formula, values).choose(values["deviance"] + jacobian, inf)

    def record(self, record: Sequence[Node], dv: Node) -> list[Node]:
        """All the fields up to `layout.CORRELATIONS`."""
        values, zero = self._values(record, dv), dv.graph.zero
        pairs = [[lowered(part, values) for part in pair] for pair in self.family.information]
        (first, second), weights = zip(*[*pairs, [zero, zero]][:2], strict=True)
        own = first, second, self.deviance(record, dv)
        shared = [self.applies.choose(a, b) for a, b in zip(own, record, strict=False)]
        weighed = [(weight < HEAVIEST).choose(weight, 0) for weight in weights]
        return [*shared, *record[len(shared) :], self.applies, *weighed]

    def _values(self, record: Sequence[Node], dv: Node) -> dict[str, Node]:
        values = dict(zip(self.family.parameters, self.parameters, strict=True))
        values |= {"DV": dv, "residual": record[layout.RESIDUAL]}
        values["variance"] = record[layout.VARIANCE]
        return values | {"deviance": lowered(self.family.deviance, values)}
