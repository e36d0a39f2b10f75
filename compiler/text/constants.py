"""The value of a constant expression: a number, a text, a vector or a named list."""

from collections.abc import Iterable, Iterator
from itertools import count
from math import floor, inf, isinf, isnan
from typing import TypeAlias, TypeVar

from covaria.compiler import limits
from covaria.compiler.errors import Refusal, nearest
from covaria.compiler.text.functions import CONSTANTS, PLAIN, is_plain
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Call, Expr, Name, Number, Text

T = TypeVar("T")
Value: TypeAlias = "float | str | bool | tuple[Value, ...] | dict[str, Value] | None"

_NAMES: dict[str, Value] = {**CONSTANTS, "T": True, "F": False, "Inf": inf, "NULL": None}
_VALUES = {name: f.value for name, f in PLAIN.items() if f.value}


def evaluate(expr: Expr) -> Value:
    """`c()`, `list()`, `seq()` and `a:b` give a tuple; with named entries, a dict."""
    return _value(expr, count())


def number(expr: Expr) -> float:
    """The value of an expression that must be one number."""
    values = numbers(expr)
    if len(values) != 1:
        raise Refusal(f"{expression_text(expr)} is not one number", "Write one.", expr.at)
    return values[0]


def numbers(expr: Expr) -> tuple[float, ...]:
    """The values of an expression that must be a number or a vector of them."""
    return _numbers(expr, count())


def items(value: Value) -> tuple[Value, ...]:
    """A value as a vector: as in R, one value is a vector of one, and NULL is empty."""
    return value if isinstance(value, tuple) else () if value is None else (value,)


def literal(value: Value) -> Expr:
    """The expression that evaluates to this value."""
    match value:
        case bool() | None:
            return Name({True: "TRUE", False: "FALSE", None: "NULL"}[value])
        case str():
            return Text(value)
        case tuple():
            flat = not any(isinstance(item, tuple | dict | None) for item in value)
            return Call("c" if flat else "list", tuple(map(literal, value)))
        case dict():
            return Call("list", (), tuple((key, literal(item)) for key, item in value.items()))
    return Number(float(value))


def arguments(call: Call, names: Iterable[str]) -> dict[str, Expr]:
    """A call's arguments by name, matched as R does: keywords first, then in order."""
    names, given = list(names), dict(call.keywords)
    usage = f"Write {call.function}({', '.join(names)})."
    for key, value in given.items():
        if key not in names:
            cause = f"{call.function}() has no argument {key}"
            raise Refusal(cause, nearest(key, names) + usage, value.at)
    free = [name for name in names if name not in given]
    if len(call.args) > len(free):
        raise Refusal(f"{call.function}() has too many arguments", usage, call.at)
    return given | dict(zip(free, call.args, strict=False))


def _value(expr: Expr, made: Iterator[int]) -> Value:
    """`made` counts the entries of every vector on the way, which bounds time and memory."""
    match expr:
        case Number(value) | Text(value):
            return value
        case Name(name) if name in _NAMES:
            return _NAMES[name]
        case Name(name):
            remedy = f'{nearest(name, _NAMES)}Write a number, or text in quotes: "{name}".'
            raise Refusal(f"{name} is not a constant", remedy, expr.at)
        case Call("c" | "list", args, keywords) if keywords:
            if args:
                raise Refusal("only some entries have names", "Name all or none.", expr.at)
            return {key: _value(value, made) for key, value in keywords}
        case Call("list", args):
            return tuple([_value(arg, made) for arg in args])
        case Call("c", args):
            return _vector((item for arg in args for item in items(_value(arg, made))), expr, made)
        case Call("seq" | ":"):
            return _vector(_sequence(expr), expr, made)
    return _applied(expr, made)


def _numbers(expr: Expr, made: Iterator[int]) -> tuple[float, ...]:
    values = items(_value(expr, made))
    found = tuple(float(value) for value in values if isinstance(value, float | bool))
    if len(found) < len(values):
        raise Refusal(f"{expression_text(expr)} is not a number", "Write a number.", expr.at)
    return found


def _vector(values: Iterable[T], expr: Expr, made: Iterator[int]) -> tuple[T, ...]:
    vector = []
    for value in values:
        if next(made) >= limits.VECTOR_LENGTH:
            cause = f"this needs vectors of more than {limits.VECTOR_LENGTH:,} values in all"
            raise Refusal(cause, "Use fewer.", expr.at)
        vector.append(value)
    return tuple(vector)


def _sequence(call: Call) -> Iterator[float]:
    given = {key: number(value) for key, value in arguments(call, ["from", "to", "by"]).items()}
    first, last = given.get("from", 1.0), given.get("to", inf)
    step = given.get("by", 1.0 if last >= first else -1.0)
    steps = (last - first) / step if step else inf
    if not 0 <= steps < inf or isinf(step):
        raise Refusal("this sequence never ends", "Write seq(from, to, by).", call.at)
    return (first + i * step for i in range(floor(steps + 1e-10) + 1))  # R's fuzz


def _applied(call: Call, made: Iterator[int]) -> Value:
    if call.function not in _VALUES:
        remedy = nearest(call.function, _VALUES) + "Write a number, c(...) or list(...)."
        raise Refusal(f"{expression_text(call)} is not a constant", remedy, call.at)
    if not is_plain(call):
        cause = f"{call.function}() does not take these arguments"
        raise Refusal(cause, "Check their number, and give them without names.", call.at)
    columns = [_numbers(arg, made) for arg in call.args]
    lengths = {len(column) for column in columns} - {1}
    if len(lengths) > 1:
        raise Refusal("these vectors differ in length", "Give them one length.", call.at)
    rows = ([column[i % len(column)] for column in columns] for i in range(max(lengths, default=1)))
    try:
        values = _vector((float(_VALUES[call.function](*row)) for row in rows), call, made)
        if any(map(isnan, values)):
            raise ValueError
    except (ArithmeticError, ValueError):
        cause = f"{expression_text(call)} has no finite value"
        raise Refusal(cause, "Check the arithmetic.", call.at) from None
    return values if lengths else values[0]
