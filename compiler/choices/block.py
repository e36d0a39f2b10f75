"""The `choices` block as it is written: named alternatives, and etas to leave out or to join."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from math import isfinite, prod

from covaria.compiler import limits
from covaria.compiler.errors import Position, Refusal
from covaria.compiler.text.constants import evaluate, items
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, Name

Label = int | float | str | bool
_FORMS = 'Write name <- c("one", "other"), optional(eta.ka) or correlated(eta.cl, eta.v).'


@dataclass(frozen=True, order=True)
class Edit:
    """`peripherals = 1`, or `eta.ka = TRUE`. It replaces an earlier edit of the same name."""

    name: str
    value: str
    nested: bool = field(default=False, compare=False)
    """It adds an entry of omega, so the model without it is this one with that entry at 0."""

    @classmethod
    def entry(cls, name: str) -> "Edit":
        return cls(name, "TRUE", nested=True)

    def __str__(self) -> str:
        return self.name if self.nested else f"{self.name} = {self.value}"


Edits = tuple[Edit, ...]
"""Sorted: a value for each named choice, and the optional etas and covariances that are in."""


def named_part(edits: Edits) -> Edits:
    return tuple(edit for edit in edits if not edit.nested)


def label_text(label: Label) -> str:
    return str(label).upper() if isinstance(label, bool) else str(label)


def label_texts(values: Mapping[str, Label]) -> dict[str, str]:
    return {name: label_text(value) for name, value in values.items()}


@dataclass(frozen=True)
class Declared:
    named: Mapping[str, tuple[Label, ...]]
    optional: tuple[str, ...]
    correlated: tuple[tuple[str, ...], ...]
    places: Mapping[str, Position]
    at: Position

    @property
    def pairs(self) -> list[tuple[str, str]]:
        return [pair for etas in self.correlated for pair in combinations(etas, 2)]


def read_declared(block: Block) -> Declared:
    named: dict[str, tuple[Label, ...]] = {}
    lines: dict[str, list[tuple[str, ...]]] = {"optional": [], "correlated": []}
    places: dict[str, Position] = {}
    for statement in block.statements:
        match statement:
            case Assign(Name(name), value):
                if name in named or name in RESERVED:
                    cause = f"{name} is {'a choice already' if name in named else 'reserved'}"
                    raise Refusal(cause, "Choose another name.", statement.at)
                named[name], places[name] = _values(name, value), statement.at
            case Call(function, (_, *_) as etas, ()) if function in lines:
                lines[function].append(_etas(statement, lines[function]))
                places |= {expression_text(eta): eta.at for eta in etas}
            case _:
                raise Refusal("this line declares no choice", _FORMS, statement.at)
    if not places:
        raise Refusal("the choices block is empty", f"Remove it. {_FORMS}", block.at)
    if prod(map(len, named.values())) > limits.FORMS:
        cause = f"the named choices have over {limits.FORMS:,} combinations"
        raise Refusal(cause, "List fewer, and search the rest from the winner.", block.at)
    optional = tuple(eta for line in lines["optional"] for eta in line)
    return Declared(named, optional, tuple(lines["correlated"]), places, block.at)


def _values(name: str, expr: Expr) -> tuple[Label, ...]:
    labels: list[Label] = []
    for value in items(evaluate(expr)):
        if isinstance(value, float) and isfinite(value):
            labels.append(int(value) if value.is_integer() else value)
        elif isinstance(value, str | bool):
            labels.append(value)
        else:
            labels.clear()
            break
    if len({(isinstance(label, str), isinstance(label, bool)) for label in labels}) != 1:
        remedy = 'Write numbers (0:2), texts (c("one", "other")), or c(FALSE, TRUE).'
        raise Refusal(f"{name} needs one or more values of one kind", remedy, expr.at)
    if len(set(labels)) < len(labels):
        raise Refusal(f"the values of {name} repeat", "List each once.", expr.at)
    return tuple(labels)


def _etas(line: Call, earlier: list[tuple[str, ...]]) -> tuple[str, ...]:
    found: list[str] = []
    for eta in line.args:
        if not isinstance(eta, Name):
            raise Refusal(f"{expression_text(eta)} is not the name of an eta", _FORMS, eta.at)
        if any(eta.name in etas for etas in (*earlier, found)):
            cause = f"{eta.name} is listed twice in {line.function}()"
            raise Refusal(cause, "List it once.", eta.at)
        found.append(eta.name)
    if line.function == "correlated" and len(found) < 2:
        raise Refusal("correlated() needs two etas or more", _FORMS, line.at)
    return tuple(found)
