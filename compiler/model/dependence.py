"""Which of a model's values depend on which names."""

from collections.abc import Iterable, Iterator, Set

from covaria.compiler.text.functions import DOSE_FUNCTIONS
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Statement

LINCMT_AMOUNTS = "linCmt()"
"""Stands among the names for what linCmt() reads."""


def reads(expr: Expr) -> set[str]:
    """The names whose values an expression needs; `tad(depot)` does not read the depot.

    Nor does `previous(x)` read x: like a column, it is given before the row's statements run.
    """
    match expr:
        case Name(name):
            return {name}
        case Call("linCmt"):
            return {LINCMT_AMOUNTS}
        case Call(function, args) if function not in (*DOSE_FUNCTIONS, "previous"):
            return set().union(*[reads(arg) for arg in args])
    return set()


def affected(statements: Iterable[Statement], sources: Set[str]) -> Iterator[Assign]:
    """The assignments whose value, or whose branch, depends on any of these names."""
    return _affected(statements, set(sources), sources, False)


def dependents(statements: Iterable[Statement], sources: Set[str]) -> set[str]:
    """The variables that depend on any of these names, at some point."""
    return {a.target.name for a in affected(statements, sources) if isinstance(a.target, Name)}


def _affected(
    statements: Iterable[Statement], live: set[str], sources: Set[str], guarded: bool
) -> Iterator[Assign]:
    for statement in statements:
        match statement:
            case If(condition, then, otherwise):
                inside, other = guarded or not live.isdisjoint(reads(condition)), set(live)
                yield from _affected(then, live, sources, inside)
                yield from _affected(otherwise, other, sources, inside)
                live |= other
            case Assign(target, value) if guarded or not live.isdisjoint(reads(value)):
                live.update([target.name] if isinstance(target, Name) else [])
                yield statement
            case Assign(Name(name)) if name not in sources:
                live.discard(name)
