"""The ways in which a spec lists relations, their starting values and an analyst's overrides."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf, isfinite
from typing import Any

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.search.relation import level_text, read_relation
from covaria.compiler.search.shapes import CENTER, STATISTICS, check_formula
from covaria.compiler.settings.table import read_settings, setting
from covaria.compiler.text.constants import arguments, evaluate, items, literal, number
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Number, Text
from covaria.compiler.text.walk import names, substituted

_NA = Name("NA")
_NUMBERS = {"est": "value", "lower": "lower", "upper": "upper"}


@dataclass(frozen=True)
class Init:
    """A coefficient's entry in `inits`."""

    value: float = setting("est", 0.0, "The starting value.")
    lower: float = setting("lower", -inf, "The lower bound.")
    upper: float = setting("upper", inf, "The upper bound.")
    fixed: bool = setting("fixed", False, "Holds the coefficient of a fixed relation at est.")
    formulas: tuple[tuple[str, tuple[Expr, ...] | Expr], ...] = ()
    """Those of the three numbers that read the covariate's statistics, or differ by coefficient."""

    def of(self, coefficient: int, statistics: Mapping[str, float]) -> "Init":
        """For one of a relation's coefficients, from 0."""
        values, found = {name: Number(x) for name, x in statistics.items()}, dict[str, Any]()
        for attribute, given in self.formulas:
            for formula in given[coefficient:][:1] if isinstance(given, tuple) else [given]:
                found[attribute] = number(substituted(formula, values))
        return replace(self, **found)


@dataclass(frozen=True)
class Entry:
    """Relations as written. Without shapes, the covariate's kind and `shapes` decide them."""

    parameter: str
    covariate: str
    shapes: tuple[str, ...]
    written: Expr
    level: str = ""
    starts: Mapping[str, Init] = field(default_factory=dict)
    reason: str = ""
    center: float | None = None

    @property
    def at(self) -> Position:
        return self.written.at

    def __str__(self) -> str:
        return expression_text(self.written) + (f" ({self.reason})" if self.reason else "")


def read_starts(expr: Expr) -> dict[str, Init]:
    """`list(power = 0.75, lin = list(est = 0, lower = -1, upper = 1))`."""
    match expr:
        case Name("NULL"):
            return {}
        case Call("list" | "c", (), keywords):
            return {shape: _start(value) for shape, value in keywords}
    raise Refusal("inits must be a list by shape", "Write list(power = 0.75).", expr.at)


def read_entries(expr: Expr) -> tuple[Entry, ...]:
    """A relation, runSCM's `list(var =, covar =)` or data frame, or a list of those."""
    match expr:
        case Name("NULL"):
            return ()
        case Call("list" | "c", args, ()):
            return tuple(entry for arg in args for entry in read_entries(arg))
        case Call("list" | "c", ()):
            return (_pair(expr),)
        case Call("data.frame", ()):
            return tuple(map(_pair, _rows(expr)))
        case Call("~", (left, Call("*", (coefficient, right)))):
            (entry,) = read_entries(Call("~", (left, right), at=expr.at))
            held = dict.fromkeys(entry.shapes, Init(number(coefficient), fixed=True))
            return (replace(entry, starts=held, written=expr),)
    relation = read_relation(expr)
    return (Entry(relation.parameter, relation.covariate, (relation.shape,), expr, relation.level),)


def read_overrides(expr: Expr) -> tuple[Entry, ...]:
    """`list(cl ~ power(wt), reason = "...")`, or a list of those."""
    match expr:
        case Name("NULL"):
            return ()
        case Call("list" | "c", args, ()):
            return tuple(entry for arg in args for entry in read_overrides(arg))
        case Call("list" | "c", (_, *_) as args, (("reason", Text(reason)),)) if reason.strip():
            entries = read_entries(Call("list", args))
            return tuple(replace(entry, reason=reason) for entry in entries)
    remedy = 'Write list(cl ~ power(wt), reason = "why it is forced").'
    raise Refusal("an override needs a relation and a reason", remedy, expr.at)


def _start(expr: Expr) -> Init:
    match expr:
        case Call("list" | "c", (), keywords):
            given = {"est" if key == "init" else key: value for key, value in keywords}
            formulas = {
                a: f for k, a in _NUMBERS.items() if k in given and (f := _formulas(given[k]))
            }
            plain = {k: v for k, v in given.items() if _NUMBERS.get(k) not in formulas}
            start = read_settings(Init, [Assign(Name(k), v, at=v.at) for k, v in plain.items()])
            start = replace(start, formulas=tuple(formulas.items()))
        case _:
            start = Init(number(expr))
    if not start.formulas and not (
        isfinite(start.value) and start.lower <= start.value <= start.upper
    ):
        raise Refusal("this start is outside its bounds", "Keep lower <= est <= upper.", expr.at)
    return start


def _formulas(expr: Expr) -> tuple[Expr, ...] | Expr | None:
    """None for a plain number."""
    known = (CENTER.name, *STATISTICS)
    each = expr.args if isinstance(expr, Call) and expr.function == "c" else None
    if each is None and set(known).isdisjoint(names(expr)):
        return None
    for formula in each or [expr]:
        check_formula(formula, "this start or bound", known)
    return each or expr


def _pair(call: Call) -> Entry:
    given = arguments(call, ["var", "covar", "shapes", "shape", "level", "inits", "center"])
    words = {key: _words(given[key]) for key in ("var", "covar", "shapes", "shape") if key in given}
    if len(words.get("var", ())) != 1 or len(words.get("covar", ())) != 1:
        remedy = 'Write list(var = "cl", covar = "wt", shapes = "power").'
        raise Refusal("a pair needs one var and one covar", remedy, call.at)
    level = given.get("level", Text(""))
    if not isinstance(level, Text | Number):
        raise Refusal("level must be one level", 'Write level = "female".', call.at)
    shapes = words.get("shapes", ()) + words.get("shape", ())
    starts = read_starts(given.get("inits", Name("NULL")))
    (parameter,), (covariate,) = words["var"], words["covar"]
    center = None if given.get("center", _NA) in (_NA, Name("NULL")) else number(given["center"])
    return Entry(parameter, covariate, shapes, call, level_text(level.value), starts, "", center)


def _rows(frame: Call) -> list[Call]:
    columns = {key: _cells(value) for key, value in frame.keywords if key != "stringsAsFactors"}
    length = max(map(len, columns.values()), default=0)
    if any(len(column) not in (1, length) for column in columns.values()):
        raise Refusal("these columns differ in length", "Give them one length.", frame.at)
    rows = (
        tuple((key, column[row % len(column)]) for key, column in columns.items())
        for row in range(length)
    )
    return [Call("list", (), row, at=frame.at) for row in rows]


def _cells(column: Expr) -> list[Expr]:
    match column:
        case Call("c", parts, ()):
            return [cell for part in parts for cell in _cells(part)]
    return [column] if column == _NA else [*map(literal, items(evaluate(column)))]


def _words(expr: Expr) -> tuple[str, ...]:
    values = items(evaluate(expr))
    if not all(isinstance(value, str) for value in values):
        raise Refusal(f"{expression_text(expr)} is not a name", "Write it in quotes.", expr.at)
    return tuple(map(str, values))
