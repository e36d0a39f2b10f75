"""The `scenarios` block: named values, and the other blocks with those values put in."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import isfinite, prod
from typing import NamedTuple

from covaria.compiler.choices.block import Label
from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.text.constants import Value, evaluate, items, literal
from covaria.compiler.text.overrides import substitute
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Block, Call, Expr, Name, Tilde
from covaria.compiler.text.walk import assigned, expressions, flattened, names

MOST_SCENARIOS = 10_000
_DEFINING = ("ini", "model", "truthIni", "truthModel", "population")


class Level(NamedTuple):
    """One value of a factor, and how results show it."""

    label: Label
    value: Expr


Factors = Mapping[str, Level]


def read_scenarios(blocks: Sequence[Block]) -> list[Factors]:
    """The `scenario()` lines, crossed with the grid of named values. The last varies fastest."""
    block = next((block for block in blocks if block.name == "scenarios"), Block("scenarios", ()))
    axes: list[list[Factors]] = []
    listed: list[Factors] = []
    for statement in block.statements:
        match statement:
            case Assign(Name(name), value):
                axes.append([{name: level} for level in _levels(value)])
            case Call("scenario", (), given) if given:
                if listed and listed[0].keys() != dict(given).keys():
                    remedy = f"Give each of them {', '.join(listed[0])}."
                    raise Refusal("the scenarios name different values", remedy, statement.at)
                listed.append({name: _level(evaluate(value)) for name, value in given})
            case _:
                remedy = "Write n <- c(40, 80) for a grid, or scenario(n = 40, dose = 100)."
                raise Refusal("this line gives no scenarios", remedy, statement.at)
    axes = [listed, *axes] if listed else axes
    _check(axes, block, [other for other in blocks if other is not block])
    return [{k: v for part in parts for k, v in part.items()} for parts in product(*axes)]


def with_factors(blocks: Iterable[Block], factors: Factors) -> tuple[Block, ...]:
    return substitute(blocks, {name: level.value for name, level in factors.items()})


def _names_read(block: Block) -> set[str]:
    return {name for expr in expressions(block.statements) for name in names(expr)}


def _levels(expr: Expr) -> list[Level]:
    value = evaluate(expr)
    if isinstance(value, dict):
        return [Level(label, literal(entry)) for label, entry in value.items()]
    if not items(value):
        raise Refusal("this factor has no values", "Give one or more.", expr.at)
    return [_level(item) for item in items(value)]


def _level(value: Value) -> Level:
    match value:
        case str() | bool():
            return Level(value, literal(value))
        case float() if isfinite(value):
            return Level(int(value) if value.is_integer() else value, literal(value))
    return Level(expression_text(literal(value)), literal(value))


def _defined(blocks: Iterable[Block]) -> set[str]:
    """Parameters, variables and covariates, which a factor of the same name would hide."""
    lines = [line for b in blocks if b.name in _DEFINING for line in flattened(b.statements)]
    drawn = {name for line in lines if isinstance(line, Tilde) for name in names(line.left)}
    return drawn | set(assigned(lines))


def _check(axes: list[list[Factors]], block: Block, others: list[Block]) -> None:
    if prod(map(len, axes)) > MOST_SCENARIOS:
        raise Refusal(f"there are over {MOST_SCENARIOS:,} scenarios", "List fewer.", block.at)
    factors = [name for axis in axes for name in axis[0]]
    read, defined = set().union(*map(_names_read, others)), _defined(others)
    for name in factors:
        at = next((s.at for s in block.statements if name in assigned([s])), block.at)
        if factors.count(name) > 1 or name in defined:
            raise Refusal(f"{name} is defined twice", "Give the factor a name of its own.", at)
        if name not in read:
            remedy = f"{nearest(name, read - {*factors})}Use it in another block, or remove it."
            raise Refusal(f"no block uses {name}, so its scenarios would be the same", remedy, at)
    for axis in axes:
        if len({frozenset(part.items()) for part in axis}) < len(axis):
            cause = f"the values of {', '.join(axis[0])} repeat"
            raise Refusal(cause, "List each scenario once.", block.at)
