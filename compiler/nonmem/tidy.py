"""A translated stream as a person would write it: the same model under telling names."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import count, zip_longest
from math import sqrt

from covaria.compiler.model.definition import Model
from covaria.compiler.model.priors import is_prior
from covaria.compiler.nonmem.liveness import own_reads
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.syntax import (
    Assign,
    Block,
    Call,
    Expr,
    If,
    Name,
    Number,
    Statement,
    Tilde,
)
from covaria.compiler.text.walk import (
    assigned,
    assignments,
    carried,
    expressions,
    flattened,
    mapped,
    names,
    nodes,
    operands,
    rewritten,
    substituted,
)

Statements = tuple[Statement, ...]

_PLUMBING = re.compile(r"MU_[0-9]+|S[0-9C]+|Y")
"""Variables that only NONMEM needs."""
_NUMBERED = re.compile(r"(THETA|ETA|SIGMA)[0-9.]+")


def tidied(blocks: Iterable[Block], model: Model, kept: Collection[str] = ()) -> tuple[Block, ...]:
    """`model` is what the blocks declare. The variables `kept` keep their names."""
    named = {block.name: block for block in blocks}
    ini, code = named["ini"].statements, named["model"].statements
    code = _without_copies(code, kept)
    ini, code = _with_occasions(ini, code, model)
    ini, code = _with_deviations(ini, code)
    code, new = _named_by_copies(code, model, kept)
    taken = {*RESERVED, *assigned(code), *_uses(code), *new.values(), *model.states}
    for old, word in _suggestions(code, model):
        if old not in new:
            free = (word + (str(n) if n > 1 else "") for n in count(1))
            new[old] = next(name for name in free if name not in taken)
            taken.add(new[old])
    ini, code = tuple(_declaration(line, new) for line in ini), _renamed(code, new)
    changed = {"ini": Block("ini", ini), "model": Block("model", tuple(_merged(code)))}
    return tuple((named | changed).values())


def _uses(code: Iterable[Statement]) -> Counter[str]:
    return Counter(name for expr in expressions(code) for name in names(expr))


def _renamed(code: Iterable[Statement], new: Mapping[str, str]) -> Statements:
    values = {old: Name(name) for old, name in new.items()}
    return mapped(code, lambda expr: substituted(expr, values))


def _copies(code: Sequence[Statement], kept: Collection[str]) -> Iterator[tuple[Assign, str, str]]:
    """The lines `copy <- source`, where neither name changes afterwards."""
    settings, remembered = Counter(assigned(code)), carried(expressions(code))
    for i, statement in enumerate(code):
        match statement:
            case Assign(Name(copy), Name(source)) if settings[copy] == 1:
                if copy not in (*kept, *remembered) and source not in assigned(code[i:]):
                    yield statement, copy, source


def _without_copies(code: Statements, kept: Collection[str]) -> Statements:
    for line, copy, source in reversed(list(_copies(code, kept))):
        if _PLUMBING.fullmatch(copy):
            code = _renamed([other for other in code if other != line], {copy: source})
    return code


def _named_by_copies(
    code: Statements, model: Model, kept: Collection[str]
) -> tuple[Statements, dict[str, str]]:
    """`TVCL <- THETA1` makes TVCL the theta, unless an error model would then bound it."""
    uses, errors = _uses(code), _uses(code[-1:])
    signed = {theta.name for theta in model.thetas if theta.lower < 0}
    new = {
        source: copy
        for _, copy, source in _copies(code, kept)
        if _NUMBERED.fullmatch(source) and uses[source] == 1
        if not (copy in errors and source in signed)
    }
    lines = [Assign(Name(copy), Name(source)) for source, copy in new.items()]
    return tuple(s for s in code if not (isinstance(s, Assign) and _bare(s) in lines)), new


def _bare(line: Assign) -> Assign:
    return replace(line, label="")


def _suggestions(code: Statements, model: Model) -> Iterator[tuple[str, str]]:
    """After the variable that first reads it: tcl, cl.wt for an effect of WT, and eta.cl."""
    seen: set[str] = set()
    for line in assignments(code):
        target = names(line.target)[-1:] or ["start"]
        word = re.sub(r"^tv(?=[a-z])", "", target[0].lower())
        for name in filter(_NUMBERED.fullmatch, names(line.value)):
            column = _beside(line.value, name, model.covariates)
            if name.startswith("SIGMA"):
                yield name, name.lower()
            elif name.startswith("THETA"):
                yield name, f"{word}.{column}" if word in seen and column else f"t{word}"
                seen.add(word)
            elif name.startswith("ETA"):
                yield name, f"eta.{word}"


def _beside(value: Expr, theta: str, columns: Collection[str]) -> str | None:
    """The column in the smallest part of an expression that holds both."""
    parts = (names(node) for node in nodes(value))
    found = [[n for n in part if n in columns] for part in parts if theta in part]
    return next((part[0].lower() for part in reversed(found) if part), None)


def _declaration(line: Statement, new: Mapping[str, str]) -> Statement:
    """Its comment keeps the name that it had."""
    if not isinstance(line, Assign | Tilde) or is_prior(line):
        return _renamed([line], new)[0]
    left = line.target if isinstance(line, Assign) else line.left
    olds = names(left)
    parts = zip_longest(olds, line.label.split(";", len(olds) - 1), fillvalue="")
    label = "; ".join(f"{old * (old in new)} {text.strip()}".strip() for old, text in parts)
    if isinstance(line, Assign):
        return Assign(Name(new.get(names(left)[0], names(left)[0])), line.value, label)
    return _renamed([replace(line, label=label)], new)[0]


def _with_deviations(ini: Statements, code: Statements) -> tuple[Statements, Statements]:
    """`prop(sqrt(SIGMA1))` becomes `prop(prop.sd)`."""
    uses, new = _uses(code), dict[str, Name]()

    def term(node: Expr) -> Expr:
        match node:
            case Call("add" | "prop" as kind, (Call("sqrt", (Name(name),)),)):
                if name.startswith("SIGMA") and uses[name] == 1:
                    return Call(kind, (new.setdefault(name, Name(f"{kind}.sd")),))
        return node

    def line(statement: Statement) -> Statement:
        match statement:
            case Assign(Name(name), Call(kind, (*_, Number(variance))), label) if name in new:
                sd: Expr = Number(float(f"{sqrt(variance):.9g}"))
                label = ": ".join(filter(None, [f"the root of {name}", label]))
                return Assign(new[name], Call(kind, (sd,)) if kind == "fix" else sd, label)
        return statement

    code = (*code[:-1], *mapped(code[-1:], lambda expr: rewritten(expr, term)))
    return tuple(map(line, ini)), code


def _with_occasions(
    ini: Statements, code: Statements, model: Model
) -> tuple[Statements, Statements]:
    """Sets of SAME etas, each read only under its own `if (OCC == k)`, become one set `| OCC`."""
    for block in (block for block in model.omegas if block.same):
        tests = [set(_guards(code, set(etas), None)) for etas in block.sets]
        found = [test.pop() if len(test) == 1 else None for test in tests]
        columns = {test.args[0] for test in found if test}
        if None in found or len(set(found)) < len(found) or len(columns) > 1:
            continue
        if (column := columns.pop()) in [Name(name) for name in model.covariates]:
            new = {
                old: eta for etas in block.same for old, eta in zip(etas, block.etas, strict=True)
            }
            code = _renamed(code, new)
            ini = tuple(
                replace(s, given=column) if isinstance(s, Tilde) and _declares(s, block.etas) else s
                for s in ini
                if not (isinstance(s, Tilde) and _declares(s, new))
            )
    return ini, code


def _declares(line: Tilde, etas: Collection[str]) -> bool:
    return any(Name(eta) in operands(line.left, "+") for eta in etas)


def _guards(code: Iterable[Statement], etas: set[str], test: Call | None) -> Iterator[Call | None]:
    """For each reading of these etas, the nearest `name == number` around it."""
    for statement in code:
        if own_reads(statement) & etas:
            yield test
        if isinstance(statement, If):
            yield from _guards(statement.then, etas, _equality(statement.condition) or test)
            yield from _guards(statement.otherwise, etas, test)


def _equality(condition: Expr) -> Call | None:
    match condition:
        case Call("==", (Name(), Number())):
            return condition
    return None


def _merged(code: Iterable[Statement]) -> list[Statement]:
    """Neighbouring `if`s as one, where they share their condition or their lines."""
    done: list[Statement] = []
    for statement in code:
        joined = None
        if isinstance(statement, If):
            then, otherwise = (tuple(_merged(b)) for b in (statement.then, statement.otherwise))
            statement = If(statement.condition, then, otherwise)
            joined = done and isinstance(done[-1], If) and _joined(done[-1], statement)
        done[len(done) - bool(joined) :] = [joined or statement]
    return done


def _joined(first: If, second: If) -> If | None:
    if first.otherwise or second.otherwise or own_reads(first) & set(assigned([first])):
        return None
    if first.condition == second.condition:
        return If(first.condition, first.then + second.then)
    bodies = [
        [_bare(s) if isinstance(s, Assign) else s for s in flattened(b.then)]
        for b in (first, second)
    ]
    match first.condition, second.condition:
        case Call("==" | "%in%", (name, listed)), Call("==", (other, Number() as value)):
            values = (
                listed.args if isinstance(listed, Call) and listed.function == "c" else (listed,)
            )
            distinct = value not in values and all(isinstance(v, Number) for v in values)
            if name == other and distinct and bodies[0] == bodies[1]:
                return If(Call("%in%", (name, Call("c", (*values, value)))), first.then)
    return None
