"""The statements that a result depends on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from covaria.compiler.nonmem.algebra import simplified
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import carried, expressions, names


def own_reads(statement: Statement) -> set[str]:
    """The names that a statement reads, less those in its branches."""
    own = Assign(Name(""), statement.condition) if isinstance(statement, If) else statement
    return {name for expr in expressions([own]) for name in names(expr)}


def folded(statements: Iterable[Statement], values: Mapping[str, Expr]) -> Iterator[Statement]:
    """The statements with these names replaced, less the branches that this rules out."""
    for statement in statements:
        match statement:
            case If(condition, then, otherwise):
                condition = simplified(condition, values)
                branches = tuple(folded(then, values)), tuple(folded(otherwise, values))
                if isinstance(condition, Number):
                    yield from branches[not condition.value]
                else:
                    yield If(condition, *branches, at=statement.at)
            case Assign(target, value):
                if (value := simplified(value, values)) != target:
                    yield replace(statement, value=value)
            case _:
                yield statement


def needed(statements: Sequence[Statement], wanted: Iterable[str]) -> tuple[Statement, ...]:
    """Those that the states, the doses or the final values of these variables depend on."""
    at_end = set(wanted)
    while True:
        kept = _needed(statements, set(at_end))
        if at_end.issuperset(later := carried(expressions(kept))):
            return kept
        at_end.update(later)


def _needed(statements: Sequence[Statement], live: set[str]) -> tuple[Statement, ...]:
    """Changes `live` from the names that are read below to those that are read from above."""
    kept: list[Statement] = []
    for statement in reversed(statements):
        match statement:
            case Assign(Name(name)):
                if name not in live:
                    continue
                live.remove(name)
            case If(condition, then, otherwise):
                other = set(live)
                then, otherwise = _needed(then, live), _needed(otherwise, other)
                live |= other
                if not (then or otherwise):
                    continue
                statement = If(condition, then, otherwise, at=statement.at)
                if not then:
                    statement = If(Call("!", (condition,)), otherwise, at=statement.at)
        live |= own_reads(statement)
        kept.append(statement)
    return tuple(reversed(kept))
