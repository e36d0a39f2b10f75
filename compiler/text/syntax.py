"""The syntax tree of a spec. Positions serve messages and take no part in equality."""

from __future__ import annotations

from dataclasses import dataclass, field

from covaria.compiler.errors import NOWHERE, Position


@dataclass(frozen=True)
class Syntax:
    at: Position = field(default=NOWHERE, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True)
class Number(Syntax):
    value: float


@dataclass(frozen=True)
class Text(Syntax):
    value: str


@dataclass(frozen=True)
class Name(Syntax):
    name: str


@dataclass(frozen=True)
class Call(Syntax):
    """A function or an operator: `a + b` is `Call("+", (a, b))`, `-a` is `Call("-", (a,))`.

    Operators have one spelling: `+ - * / ^ < <= > >= == != && || !` and `~`.
    """

    function: str
    args: tuple[Expr, ...] = ()
    keywords: tuple[tuple[str, Expr], ...] = ()


Expr = Number | Text | Name | Call


@dataclass(frozen=True)
class Assign(Syntax):
    """`target <- value`.

    In a checked model the target is a `Name`, or `Call(kind, (Name(state),))` with kind one of
    `d/dt`, `initial` (written `state(0)`), `f`, `alag`, `rate` and `dur`.
    """

    target: Expr
    value: Expr
    label: str = ""


@dataclass(frozen=True)
class If(Syntax):
    condition: Expr
    then: tuple[Statement, ...]
    otherwise: tuple[Statement, ...] = ()


@dataclass(frozen=True)
class Tilde(Syntax):
    """`left ~ right | given`: an eta, an endpoint, a relation or a distribution."""

    left: Expr
    right: Expr
    given: Expr | None = None
    label: str = ""


Statement = Assign | If | Tilde | Call


@dataclass(frozen=True)
class Block(Syntax):
    name: str
    statements: tuple[Statement, ...]
