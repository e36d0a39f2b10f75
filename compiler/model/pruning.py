"""A model with parameters taken out: those that are set to 0, and those that have no effect."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from covaria.compiler.model.definition import Model, OmegaBlock
from covaria.compiler.model.dependence import dependents
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import expressions, names, rewritten, substituted


def at_zero(model: Model, parameters: Collection[str], keep: Collection[str] = ()) -> Model:
    """The model with these parameters at 0, less the terms that this empties.

    A term that reads any of `keep` stays in the text.
    """
    zeros = dict.fromkeys(parameters, Number(0.0))

    def change(expr: Expr) -> Expr:
        if zeros.keys().isdisjoint(names(expr)):
            return expr
        return rewritten(substituted(expr, zeros), lambda node: _simpler(node, keep))

    return _without(model.mapped(change), zeros)


def pruned(model: Model) -> Model:
    """Less the parameters that reach no state, dose or endpoint, and all that reads them."""
    plain = expanded(model)
    needed = {name for expr in plain.observed for name in names(expr)}
    while more := {*_read_for(plain.statements, needed)} - needed:
        needed |= more
    for alike in (etas for block in model.omegas for etas in zip(*block.sets, strict=True)):
        needed.update(alike if needed.intersection(alike) else ())
    idle = {*(theta.name for theta in model.thetas), *model.etas} - needed
    gone = idle | dependents(model.statements, idle)
    return _without(replace(model, statements=tuple(_less(model.statements, gone))), idle)


def _read_for(statements: Iterable[Statement], needed: set[str]) -> Iterator[str]:
    """Each assignment that is needed also gives its own target, which shows a branch in use."""
    for statement in statements:
        match statement:
            case Assign(target, value) if not isinstance(target, Name) or target.name in needed:
                yield from (*names(target), *names(value))
            case If(condition, then, otherwise):
                if inside := [*_read_for((*then, *otherwise), needed)]:
                    yield from (*inside, *names(condition))


def _less(statements: Iterable[Statement], gone: set[str]) -> Iterator[Assign | If]:
    for statement in statements:
        match statement:
            case Assign(target) if not (isinstance(target, Name) and target.name in gone):
                yield statement
            case If(_, then, otherwise):
                then, otherwise = (tuple(_less(branch, gone)) for branch in (then, otherwise))
                if then or otherwise:
                    yield replace(statement, then=then, otherwise=otherwise)


def _without(model: Model, parameters: Collection[str]) -> Model:
    """The text reads none of them any more."""
    read = [*expressions(model.statements), *model.observed]
    used = {name for expr in read for name in names(expr)}
    blocks = (_part(block, parameters) for block in model.omegas)
    return replace(
        model,
        thetas=tuple(theta for theta in model.thetas if theta.name not in parameters),
        omegas=tuple(block for block in blocks if block.etas),
        covariates=tuple(name for name in model.covariates if name in used),
        priors=tuple(p for p in model.priors if not any(name in parameters for name in p.names)),
    )


def _part(block: OmegaBlock, gone: Collection[str]) -> OmegaBlock:
    kept = [i for i, eta in enumerate(block.etas) if eta not in gone]
    etas, *same = (tuple(names[i] for i in kept) for names in block.sets)
    start = tuple(tuple(block.start[i][j] for j in kept) for i in kept)
    labels = tuple(label for i, label in enumerate(block.labels) if i in kept)
    labels = labels if any(labels) else ()
    return replace(block, etas=etas, start=start, same=tuple(same), labels=labels)


def _simpler(node: Expr, keep: Collection[str]) -> Expr:
    match node:
        case Call("+" | "-", (rest, Number(0))) | Call("+", (Number(0), rest)):
            return rest
        case Call("*", (rest, Number(1)) | (Number(1), rest)):
            return rest
        case _ if any(name in keep for name in names(node)):
            return node
        case Call("*", (Number(0), _) | (_, Number(0))) | Call("log", (Number(1),)):
            return Number(0.0)
        case Call("^", (_, Number(0))) | Call("exp", (Number(0),)):
            return Number(1.0)
    return node
