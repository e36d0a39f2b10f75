"""Reading and rewriting syntax trees."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from typing import TypeVar

from covaria.compiler.errors import Position
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Statement, Tilde

S = TypeVar("S", bound=Statement)


def nodes(expr: Expr) -> Iterator[Expr]:
    """An expression and everything in it, in the order written."""
    pending = [expr]
    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, Call):
            pending += reversed([*node.args, *(value for _, value in node.keywords)])


def names(expr: Expr) -> list[str]:
    return [node.name for node in nodes(expr) if isinstance(node, Name)]


def flattened(statements: Iterable[Statement]) -> Iterator[Statement]:
    """Every statement, with those in branches after their `if`."""
    for statement in statements:
        yield statement
        if isinstance(statement, If):
            yield from flattened((*statement.then, *statement.otherwise))


def assignments(statements: Iterable[Statement]) -> list[Assign]:
    return [statement for statement in flattened(statements) if isinstance(statement, Assign)]


def assigned(statements: Iterable[Statement]) -> list[str]:
    """The variables that are set, once for each assignment."""
    return [s.target.name for s in assignments(statements) if isinstance(s.target, Name)]


def compartments(statements: Iterable[Statement]) -> dict[str, Position]:
    """The names in cmt() and d/dt lines, where each first stands."""
    found: dict[str, Position] = {}
    for statement in flattened(statements):
        match statement:
            case Call("cmt", (Name(name),)) | Assign(Call("d/dt", (Name(name),))):
                found.setdefault(name, statement.at)
    return found


def expressions(statements: Iterable[Statement]) -> Iterator[Expr]:
    """Every expression that the statements read."""
    for statement in flattened(statements):
        match statement:
            case Assign(_, value) | If(value):
                yield value
            case Tilde(left, right):
                yield from (left, right)
            case Call():
                yield statement


def carried(read: Iterable[Expr]) -> list[str]:
    """The names that previous() reads in these expressions."""
    calls = (node for expr in read for node in nodes(expr) if isinstance(node, Call))
    found = (name for call in calls if call.function == "previous" for name in names(call))
    return list(dict.fromkeys(found))


def rewritten(expr: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """The expression with `change` applied to each node, from the leaves up."""
    if isinstance(expr, Call):
        args = tuple([rewritten(arg, change) for arg in expr.args])
        keywords = tuple([(key, rewritten(value, change)) for key, value in expr.keywords])
        expr = Call(expr.function, args, keywords, at=expr.at)
    return change(expr)


def substituted(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    """The expression with these names replaced."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Name) and node.name in values:
            return replace(values[node.name], at=node.at)
        return node

    return rewritten(expr, change)


def mapped(statements: Iterable[S], change: Callable[[Expr], Expr]) -> tuple[S, ...]:
    """The statements with `change` applied to each whole expression that they read."""

    def one(statement: Statement) -> Statement:
        match statement:
            case Assign(_, value):
                return replace(statement, value=change(value))
            case If(condition, then, otherwise):
                branches = mapped(then, change), mapped(otherwise, change)
                return If(change(condition), *branches, at=statement.at)
            case Tilde(left, right):
                return replace(statement, left=change(left), right=change(right))
        call = change(statement)
        assert isinstance(call, Call)
        return call

    return tuple(map(one, statements))  # type: ignore[arg-type]


def operands(expr: Expr, operator: str) -> list[Expr]:
    """What a chain of one operator joins: the terms of a sum, for "+"."""
    match expr:
        case Call(function, (left, right)) if function == operator:
            return operands(left, operator) + operands(right, operator)
    return [expr]


def chained(operator: str, parts: Iterable[Expr]) -> Expr:
    """The other way. There must be a part."""
    return reduce(lambda left, right: Call(operator, (left, right)), parts)


def added(expr: Expr) -> list[Expr]:
    """The terms of a sum, less those that it subtracts."""
    match expr:
        case Call("+", (left, right)):
            return added(left) + added(right)
        case Call("-", (left, _)):
            return added(left)
    return [expr]


def factors(expr: Expr) -> list[Expr]:
    """The factors of a product, less its divisors."""
    match expr:
        case Call("*", (left, right)):
            return factors(left) + factors(right)
        case Call("/", (numerator, _)):
            return factors(numerator)
    return [expr]
