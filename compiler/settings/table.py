"""Settings blocks. A frozen dataclass is the table: each field's type says what it accepts.

The types understood are bool, int, float, str, Literal, Expr (kept as written), tuple[X, ...],
Mapping[str, X] (a named list), another settings class (a named list with known names), and
X | None. A field with its own `read` may have any type.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from functools import cache
from math import inf, isinf
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from covaria.compiler.errors import NOWHERE, Position, Refusal, nearest
from covaria.compiler.text.constants import Value, evaluate, items, literal
from covaria.compiler.text.printer import expression_text, statement_text
from covaria.compiler.text.syntax import Assign, Call, Expr, Name, Statement, Text

S = TypeVar("S")
REQUIRED: Any = MISSING

_NOT_WORDS = ("NULL", "NA", "TRUE", "FALSE")
_LARGEST_WHOLE = 2**53
_WANTED = {bool: "TRUE or FALSE", int: "a whole number", float: "a number", str: "text in quotes"}


@dataclass(frozen=True)
class Setting:
    name: str
    default: Any
    help: str
    minimum: float = -inf
    maximum: float = inf
    above: float | None = None
    read: Callable[[Expr], Any] | None = None


def setting(
    name: str,
    default: Any,
    help: str,
    *,
    minimum: float = -inf,
    maximum: float = inf,
    above: float | None = None,
    read: Callable[[Expr], Any] | None = None,
) -> Any:
    """Declares a field. The limits hold for every number in it; `above` excludes its own value."""
    metadata = {"setting": Setting(name, default, help, minimum, maximum, above, read)}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def declared(cls: Any) -> dict[str, Setting]:
    """The settings of a class, by field name."""
    return {f.name: f.metadata["setting"] for f in fields(cls) if "setting" in f.metadata}


_kinds: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def read_settings(cls: type[S], statements: Iterable[Statement], at: Position = NOWHERE) -> S:
    """The settings that these `name <- value` lines give. `at` is where the block starts."""
    table = {entry.name: (attribute, entry) for attribute, entry in declared(cls).items()}
    kinds, values = _kinds(cls), {}
    for name, (value, place) in _assigned(statements).items():
        if name not in table:
            remedy = f"{nearest(name, table)}The settings here are {', '.join(table)}."
            raise Refusal(f"unknown setting {name}", remedy, place)
        attribute, entry = table[name]
        kind = kinds[attribute]
        values[attribute] = entry.read(value) if entry.read else _read(value, kind, entry)
    for attribute, entry in table.values():
        if entry.default is REQUIRED and attribute not in values:
            raise Refusal(f"{entry.name} is not set", f"Add it. {entry.help}", at)
    return cls(**values)


def resolved(settings: Any) -> dict[str, Any]:
    """Every setting by its name in a spec, defaults included, as values that JSON can hold."""
    table = declared(settings)
    return {entry.name: _plain(getattr(settings, name)) for name, entry in table.items()}


def written(settings: Any) -> tuple[Assign, ...]:
    """The lines that give these settings: one for each that is not at its default."""
    values = [(entry, getattr(settings, name)) for name, entry in declared(settings).items()]
    return tuple(
        Assign(Name(entry.name), value if isinstance(value, Expr) else literal(value))
        for entry, value in values
        if value != entry.default
    )


def reference(cls: Any) -> str:
    """The settings of a class as a Markdown table, for the manual."""
    rows = ["| setting | default | meaning |", "|---|---|---|"]
    for entry in declared(cls).values():
        default = "required"
        if entry.default is not REQUIRED:
            value = _plain(entry.default)
            shown = tuple(value) if isinstance(value, list) else value
            shown = entry.default if isinstance(entry.default, float) else shown  # Inf, not "Inf"
            default = "none" if value in (None, [], {}) else f"`{expression_text(literal(shown))}`"
        rows.append(f"| `{entry.name}` | {default} | {entry.help} |")
    return "\n".join(rows)


def _assigned(statements: Iterable[Statement]) -> dict[str, tuple[Expr, Position]]:
    """As in R, `pVal$fwd <- 0.01` sets one entry of a list."""
    given: dict[str, tuple[Expr, Position]] = {}
    for statement in statements:
        match statement:
            case Assign(Name(name), value):
                if name in given:
                    raise Refusal(f"{name} is set twice", "Keep one of them.", statement.at)
            case Assign(Call("$", (Name(name), Name(key))), entry):
                earlier = _entries(given[name][0], name) if name in given else {}
                value = Call("list", (), tuple((earlier | {key: entry}).items()), at=statement.at)
            case _:
                cause = f"{statement_text(statement).splitlines()[0]} is not a setting"
                raise Refusal(cause, "Write name <- value.", statement.at)
        given[name] = value, statement.at
    return given


def _entries(expr: Expr, name: str) -> dict[str, Expr]:
    match expr:
        case Call("c" | "list", (), keywords):
            return dict(keywords)
    raise Refusal(f"{name} must be a named list", "Write list(name = value, ...).", expr.at)


def _read(expr: Expr, kind: Any, entry: Setting) -> Any:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if NoneType in parts and expr == Name("NULL"):
            return None
        return expr if Call in parts else _read(expr, parts[0], entry)
    if origin in (Mapping, dict):
        entries = {} if expr == Name("NULL") else _entries(expr, entry.name)
        return {key: _read(value, parts[1], entry) for key, value in entries.items()}
    if isinstance(kind, type) and is_dataclass(kind):
        entries = _entries(expr, entry.name)
        lines = [Assign(Name(key), value, at=value.at) for key, value in entries.items()]
        return read_settings(kind, lines, expr.at)
    item_kind = parts[0] if origin is tuple else kind
    if isinstance(expr, Name) and (
        origin is Literal or (item_kind is str and expr.name not in _NOT_WORDS)
    ):
        expr = Text(expr.name, at=expr.at)  # a shell strips the quotes of --set
    if item_kind is str and isinstance(expr, Call) and not expr.function.isalpha():
        remedy = f"""Write it in quotes. In a shell, quote those too: '{entry.name}="a/b"'."""
        raise Refusal(f"{entry.name} must be {_WANTED[str]}", remedy, expr.at)
    if origin is tuple:
        return tuple(_scalar(item, item_kind, entry, expr.at) for item in items(evaluate(expr)))
    values = items(evaluate(expr))
    return _scalar(values[0] if len(values) == 1 else values, kind, entry, expr.at)


def _scalar(value: Value, kind: Any, entry: Setting, at: Position) -> Any:
    remedy = entry.help
    if get_origin(kind) is Literal:
        choices = {choice.lower(): choice for choice in get_args(kind)}
        if isinstance(value, str) and value.lower() in choices:
            return choices[value.lower()]
        wanted = "one of " + ", ".join(f'"{choice}"' for choice in choices.values())
        remedy = nearest(str(value), choices.values()) + remedy
    elif kind in (int, float) and isinstance(value, float):
        wanted = _broken_limit(value, kind, entry)
        if not wanted:
            return kind(value)
    elif type(value) is kind:
        return value
    else:
        wanted = _WANTED[kind]
    cause = f"{entry.name} must be {wanted}, not {expression_text(literal(value))}"
    raise Refusal(cause, remedy, at)


def _broken_limit(value: float, kind: type, entry: Setting) -> str:
    if kind is int and not (value.is_integer() and abs(value) <= _LARGEST_WHOLE):
        return _WANTED[int]
    if entry.above is not None and value <= entry.above:
        return f"above {entry.above:g}"
    if value < entry.minimum:
        return f"at least {entry.minimum:g}"
    return f"at most {entry.maximum:,.15g}" if value > entry.maximum else ""


def _plain(value: Any) -> Any:
    if isinstance(value, Expr):
        return expression_text(value)
    if is_dataclass(value):
        return resolved(value) if declared(value) else str(value)
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return expression_text(literal(value)) if isinstance(value, float) and isinf(value) else value
