"""A model's statements as flat lines, with no more than NM-TRAN's abbreviated code allows.

It has no nested IF around an eta, no brackets in a condition, and few functions.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from typing import NamedTuple

from covaria.compiler.errors import NOWHERE, Position, Refusal
from covaria.compiler.text.constants import numbers
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import assigned, chained, names, operands, substituted

NATIVE = {name: name.upper() for name in ("exp", "log", "log10", "sqrt", "abs", "phi", "mod")}
NATIVE |= {name: name.upper() for name in ("sin", "cos", "tan", "asin", "acos", "atan")}
NATIVE |= {"trunc": "INT", "lgamma": "GAMLN", "lgammafn": "GAMLN", "pnorm": "PHI"}
ARITHMETIC = ("+", "-", "*", "/", "^")
OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
OWN = "?"
"""Starts the name of a variable that the model does not have."""

_DEFINITIONS = {
    ("log", 2): "log(x) / log(y)",
    ("log2", 1): "log(x) / log(2)",
    ("log1p", 1): "log(1 + x)",
    ("expm1", 1): "exp(x) - 1",
    ("pow", 2): "x^y",
    ("sinh", 1): "(exp(x) - exp(-x)) / 2",
    ("cosh", 1): "(exp(x) + exp(-x)) / 2",
    ("tanh", 1): "1 - 2 / (1 + exp(2 * x))",
    ("sign", 1): "(x > 0) - (x < 0)",
    ("min", 2): "ifelse(x < y, x, y)",
    ("max", 2): "ifelse(x > y, x, y)",
    ("floor", 1): "trunc(x) - (x < trunc(x))",
    ("ceil", 1): "trunc(x) + (x > trunc(x))",
    ("ceiling", 1): "ceil(x)",
    ("round", 1): "trunc(x + sign(x) / 2)",
    ("%%", 2): "mod(x, y) + ifelse(x * y < 0 && mod(x, y) != 0, y, 0)",
    ("logit", 1): "log(x / (1 - x))",
    ("logit", 3): "log((x - y) / (z - x))",
    ("expit", 1): "1 / (1 + exp(-x))",
    ("expit", 3): "y + (z - y) * expit(x)",
    ("erf", 1): "2 * phi(sqrt(2) * x) - 1",
    ("gamma", 1): "exp(lgamma(x))",
    ("gammafn", 1): "exp(lgamma(x))",
    ("lfactorial", 1): "lgamma(x + 1)",
    ("factorial", 1): "exp(lgamma(x + 1))",
}
_parsed = cache(parse_expression)

Guard = tuple[Call, ...]
"""Comparisons that must all hold."""


class GuardedLine(NamedTuple):
    guard: Guard
    target: str
    value: Expr

    @property
    def reads(self) -> set[str]:
        return {name for expr in (*self.guard, self.value) for name in names(expr)}


def formula(text: str, **values: Expr) -> Expr:
    return substituted(_parsed(text), values)


def untranslated(what: str, remedy: str, at: Position = NOWHERE) -> Refusal:
    return Refusal(f"{what} has no translation to NONMEM", remedy, at)


def flat(statements: Iterable[Statement]) -> list[GuardedLine]:
    """Of statements whose targets are all names."""
    flattener = _Flattener()
    flattener.add(statements, ())
    return flattener.lines


def needed(
    lines: Sequence[GuardedLine], wanted: Iterable[str]
) -> tuple[list[GuardedLine], set[str]]:
    """The lines that give these names their last values, and the names that those take as given."""
    live, kept = set(wanted), []
    for line in reversed(lines):
        if line.target in live:
            kept.append(line)
            live = (live if line.guard else live - {line.target}) | line.reads
    return kept[::-1], live


@dataclass
class _Flattener:
    lines: list[GuardedLine] = field(default_factory=list)
    known: set[str] = field(default_factory=set)
    numbers: Iterator[int] = field(default_factory=lambda: count(1))

    def add(self, statements: Iterable[Statement], guard: Guard) -> None:
        for statement in statements:
            match statement:
                case Assign(Name(name), Call("ifelse", (choice, yes, no))):
                    target = Name(name)
                    self.add([If(choice, (Assign(target, yes),), (Assign(target, no),))], guard)
                case Assign(Name(name), value):
                    self.set(guard, name, self.number(value, guard))
                case If(condition, then, otherwise):
                    test = self.test(condition, guard)
                    read = {name for comparison in test for name in names(comparison)}
                    if read.intersection(assigned([statement])):
                        test = self.flag([test], guard)
                    self.add(then, guard + test)
                    if otherwise:
                        self.add(otherwise, guard + self.opposite(test, guard))

    def set(self, guard: Guard, name: str, value: Expr) -> None:
        if guard and name not in self.known:  # NONMEM would keep the last row's value.
            place = len(self.lines)
            while place and self.lines[place - 1].guard:
                place -= 1
            self.lines.insert(place, GuardedLine((), name, Number(0.0)))
        self.known.add(name)
        self.lines.append(GuardedLine(guard, name, value))

    def variable(self, value: Expr, guard: Guard) -> Name:
        name = Name(f"{OWN}z{next(self.numbers)}")
        self.add([Assign(name, value)], guard)
        return name

    def number(self, expr: Expr, guard: Guard) -> Expr:
        match expr:
            case Number() | Name():
                return expr
            case Call("ifelse"):
                return self.variable(expr, guard)
            case Call("min" | "max" as extreme, (_, _, _, *_) as args):
                return self.number(chained(extreme, args), guard)
            case Call(function, args) if (function, len(args)) in _DEFINITIONS:
                text = _DEFINITIONS[function, len(args)]
                values = {
                    name: self.variable(arg, guard)
                    if isinstance(arg, Call) and names(_parsed(text)).count(name) > 1
                    else arg
                    for name, arg in zip("xyz", args, strict=False)
                }
                return self.number(formula(text, **values), guard)
            case Call(function, args) if function in (*NATIVE, *ARITHMETIC):
                return Call(function, tuple(self.number(arg, guard) for arg in args))
            case Call(function) if function in (*OPPOSITES, "&&", "||", "!", "%in%"):
                return self.flag([self.test(expr, guard)], guard)[0].args[0]
        what = f"{expr.function}()" if isinstance(expr, Call) else "this text"
        raise untranslated(what, "Write it another way.", expr.at)

    def test(self, expr: Expr, guard: Guard) -> Guard:
        match expr:
            case Call(symbol, args) if symbol in OPPOSITES:
                return (Call(symbol, tuple(self.number(arg, guard) for arg in args)),)
            case Call("&&", (left, right)):
                return self.test(left, guard) + self.test(right, guard)
            case Call("||"):
                return self.flag([self.test(part, guard) for part in operands(expr, "||")], guard)
            case Call("%in%", (item, listed)):
                item = self.number(item, guard)
                equal = [(Call("==", (item, Number(x))),) for x in numbers(listed)]
                return equal[0] if len(equal) == 1 else self.flag(equal, guard)
            case Call("!", (inner,)):
                return self.opposite(self.test(inner, guard), guard)
        return (Call("!=", (self.number(expr, guard), Number(0.0))),)

    def opposite(self, test: Guard, guard: Guard) -> Guard:
        (only,) = test if len(test) == 1 else self.flag([test], guard)
        return (Call(OPPOSITES[only.function], only.args),)

    def flag(self, tests: Iterable[Guard], guard: Guard) -> Guard:
        """One comparison, which holds if any of these tests does now."""
        flag = self.variable(Number(0.0), ())
        for test in tests:
            self.set(guard + test, flag.name, Number(1.0))
        return (Call("==", (flag, Number(1.0))),)
