"""Habits of nlmixr2's users, rewritten in the plain language before a model is checked."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from covaria.compiler.errors import Refusal
from covaria.compiler.model.dependence import reads
from covaria.compiler.text.parser import parse_expression
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement, Text
from covaria.compiler.text.walk import (
    assigned,
    assignments,
    expressions,
    mapped,
    names,
    nodes,
    rewritten,
    substituted,
)

_TRANSIT = """sumDoses(ifelse(tad(x) > 0, bio * podo(x) * ktr *
  (1e-10 * exp(-ktr * tad(x)) + exp(n * log(ktr * tad(x)) - ktr * tad(x) - lgamma(n + 1))), 0))"""
"""The outflow of n transit compartments (Savic et al. 2007, with the exact factorial).

No step has a small relative error on a power of time that starts from nothing, hence the 1e-10.
"""


def plain(written: Sequence[Statement], taken: Collection[str]) -> tuple[Statement, ...]:
    """`taken` holds the names of the parameters and states."""
    targets = {statement.target for statement in assignments(written)}
    return _recoded(tuple(_spelt_out(written, targets)), taken)


def _spelt_out(statements: Iterable[Statement], targets: set[Expr]) -> Iterator[Statement]:
    for statement in statements:
        match statement:
            case If(_, then, otherwise):
                then, otherwise = (tuple(_spelt_out(b, targets)) for b in (then, otherwise))
                yield replace(statement, then=then, otherwise=otherwise)
            case Assign(Call("d/dt", (state,)), value):
                yield replace(statement, value=_transit(value, state, targets))
            case Assign(Call("mtime", (Name() as time,), ())):
                yield replace(statement, target=time)  # the solver finds the times of jumps itself
            case _:
                yield statement


def _transit(rate: Expr, state: Expr, targets: set[Expr]) -> Expr:
    def change(node: Expr) -> Expr:
        if not (isinstance(node, Call) and node.function == "transit"):
            return node
        inner = (n for arg in node.args for n in nodes(arg))
        if node.keywords or len(node.args) not in (2, 3) or Call("tad", (state,)) in inner:
            remedy = "Write transit(n, mtt) or transit(n, mtt, bio)."
            raise Refusal("transit() does not take these arguments", remedy, node.at)
        if targets.isdisjoint(Call(f, (state,)) for f in "fF"):
            cause = "each dose would count twice: as a bolus, and again through transit()"
            raise Refusal(cause, f"Add f({''.join(names(state))}) <- 0.", node.at)
        formula = parse_expression(_TRANSIT.replace("ktr", "((n + 1) / mtt)"))
        formula = rewritten(formula, lambda part: replace(part, at=node.at))
        given = zip(("x", "n", "mtt", "bio"), (state, *node.args, Number(1)), strict=False)
        return substituted(formula, dict(given))

    return rewritten(rate, change)


def _recoded(written: tuple[Statement, ...], taken: Collection[str]) -> tuple[Statement, ...]:
    """`WT <- WT / 70` reads the column, which another letter case then keeps apart: `wt / 70`."""
    defined, seen = {*taken, *assigned(written)}, set(taken)
    done: list[Statement] = []
    for statement in written:
        for name in dict.fromkeys(assigned([statement])):
            free = [word for word in (name.lower(), name.upper()) if word not in defined]
            if name not in seen and free and _reads_first(statement, name):
                column = Name(free[0], at=statement.at)
                if isinstance(statement, If) and not _is_factor(statement, name):
                    done.append(Assign(Name(name, at=statement.at), column, at=statement.at))
                statement = _reading(statement, {name: column})
            seen.add(name)
        done.append(statement)
    return tuple(done)


def _reads_first(statement: Statement, name: str) -> bool:
    """Whether the first value of a variable, or the condition around it, reads its own name."""
    first = next(s for s in assignments([statement]) if s.target == Name(name))
    return name in reads(first.value) | reads(next(expressions([statement])))


def _is_factor(branch: If, name: str) -> bool:
    return name in names(branch.condition) and Text in map(type, nodes(branch.condition))


def _reading(statement: Statement, column: dict[str, Name]) -> Statement:
    """The column stands in an assignment's value, or in the conditions of a chain of `else if`."""
    match statement:
        case If(condition, _, otherwise):
            if len(otherwise) == 1 and isinstance(otherwise[0], If):
                otherwise = (_reading(otherwise[0], column),)
            return replace(statement, condition=substituted(condition, column), otherwise=otherwise)
    return mapped([statement], lambda expr: substituted(expr, column))[0]
