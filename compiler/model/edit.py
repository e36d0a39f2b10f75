"""Edits of a checked model. Each returns a new model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from covaria.compiler.errors import NOWHERE, Position, Refusal
from covaria.compiler.model.definition import Model, OmegaBlock, Theta
from covaria.compiler.model.dependence import affected, dependents, reads
from covaria.compiler.model.lincmt import expanded
from covaria.compiler.model.outcomes import as_expit, link_of
from covaria.compiler.model.parameters import check_parameter
from covaria.compiler.text.functions import RESERVED
from covaria.compiler.text.syntax import Assign, Call, Expr, If, Name, Number, Statement
from covaria.compiler.text.walk import assigned, expressions, factors, flattened, names, substituted

Statements = tuple[Assign | If, ...]


def with_start(model: Model, estimates: Mapping[str, float]) -> Model:
    """The model starting from these values. Names that it lacks are ignored."""
    values = {name: float(estimates.get(name, start)) for name, start in model.start.items()}

    def moved(block: OmegaBlock) -> OmegaBlock:
        at = {place: values[name] for name, place in block.entries.items()}
        size = range(len(block.etas))
        matrix = np.array([[at[max(i, j), min(i, j)] for j in size] for i in size])
        if np.linalg.det(matrix) <= 1e-10 * matrix.diagonal().prod():
            # An estimate may lie on the boundary, but `ini` takes only what is positive definite.
            matrix += np.diag(1e-9 * matrix.diagonal() + 1e-12 * np.diagonal(block.start))
        return replace(block, start=tuple(map(tuple, matrix.tolist())))

    thetas = tuple(replace(theta, start=values[theta.name]) for theta in model.thetas)
    return replace(model, thetas=thetas, omegas=tuple(map(moved, model.omegas)))


def with_thetas(model: Model, thetas: Iterable[Theta]) -> Model:
    """The model with these thetas added, or put in place of those of the same name."""
    merged = {theta.name: theta for theta in (*model.thetas, *thetas)}
    for name in merged.keys() - {theta.name for theta in model.thetas}:
        if name in _defined(model):
            raise Refusal(f"the model already uses the name {name}", "Rename it in the model.")
    covariates = tuple(name for name in model.covariates if name not in merged)
    return replace(model, thetas=tuple(merged.values()), covariates=covariates)


def with_joined(model: Model, etas: Iterable[str], occasion: str | None = None) -> Model:
    """The model with the blocks of these etas as one. Those that are fixed or have a prior stay."""
    named, held = set(etas), {name for prior in model.priors for name in prior.names}
    joining = [
        block
        for block in model.omegas
        if not (block.fixed or block.same)
        and block.occasion == occasion
        and named & {*block.etas}
        and not held & {*block.etas}
    ]
    if len(joining) < 2:
        return model
    names = tuple(eta for block in joining for eta in block.etas)
    least = min(np.linalg.eigvalsh(block.start)[0] for block in joining)
    start = np.full((len(names),) * 2, 0.01 * least / len(names))  # `ini` reads a 0 as no entry
    for block in joining:
        at = [names.index(eta) for eta in block.etas]
        start[np.ix_(at, at)] = block.start
    labels = tuple(label for block in joining for label in block.labels or [""] * len(block.etas))
    matrix = tuple(map(tuple, start.tolist()))
    joined = OmegaBlock(names, matrix, occasion=occasion, labels=labels if any(labels) else ())
    blocks = (joined if b is joining[0] else b for b in model.omegas if b not in joining[1:])
    return replace(model, omegas=tuple(blocks))


def with_term(model: Model, parameter: str, term: Expr, at: Position = NOWHERE) -> Model:
    """The model with a parameter multiplied by exp(term), or with the term inside its expit.

    An outcome's logit or log has the term added. The term reads thetas and data columns. Any other
    name in it counts as a column until `with_thetas` declares it.
    """
    check_parameter(model, parameter, at)
    term, covariates = _with_columns(model, term)
    statements = model.statements
    scaled = Assign(Name(parameter), Call("*", (Name(parameter), Call("exp", (term,)))))
    linked = link_of(model, parameter)
    if linked:
        scaled = Assign(Name(parameter), Call("+", (Name(parameter), term)))
    if not linked and _only_rescaled(statements, parameter):
        random = {*model.etas, *dependents(statements, set(model.etas))}
        statements = _at_origins(statements, parameter, term, random)
        if any(theta.name == parameter for theta in model.thetas):
            statements = (scaled, *statements)
    else:
        setting = (i for i, s in enumerate(statements) if parameter in assigned([s]))
        end = 1 + max(setting, default=-1)
        _check_final(model, parameter, end, at)
        statements = (*statements[:end], scaled, *statements[end:])
    return replace(model, statements=statements, covariates=covariates)


def _defined(model: Model) -> set[str]:
    return {*model.start, *model.states, *assigned(model.statements), *RESERVED}


def _with_columns(model: Model, term: Expr) -> tuple[Expr, tuple[str, ...]]:
    """Columns keep the model's spelling, and take another case where a variable has their name."""
    columns = {name.lower(): name for name in model.covariates}
    defined, spelling = _defined(model), {}
    for name in names(term):
        if name not in RESERVED and name not in model.start:
            free = [word for word in (name, name.upper(), name.lower()) if word not in defined]
            if not free:
                raise Refusal(f"{name} is both a column and a variable", "Rename the variable.")
            spelling[name] = Name(columns.setdefault(name.lower(), free[0]))
    return substituted(term, spelling), tuple(sorted(columns.values()))


def _only_rescaled(statements: Statements, parameter: str) -> bool:
    """Whether every assignment starts afresh or multiplies, so that a factor carries through."""
    own = Name(parameter)
    derived = dependents(statements, {parameter}) | {parameter}
    for statement in affected(statements, {parameter}):
        mentions = sum(name in derived for name in names(statement.value))
        if statement.target == own and (mentions != 1 or own not in factors(statement.value)):
            return False
    return not any(
        isinstance(s, If) and derived & reads(s.condition) and parameter in assigned([s])
        for s in flattened(statements)
    )


def _at_origins(
    statements: Iterable[Statement], parameter: str, term: Expr, random: set[str]
) -> Statements:
    edited: list[Assign | If] = []
    for statement in statements:
        match statement:
            case If(_, then, otherwise):
                then, otherwise = (
                    _at_origins(b, parameter, term, random) for b in (then, otherwise)
                )
                edited.append(replace(statement, then=then, otherwise=otherwise))
            case Assign(target, value):
                origin = target == Name(parameter) and parameter not in names(value)
                edited.append(
                    replace(statement, value=_shifted(value, term, random)) if origin else statement
                )
    return tuple(edited)


def _shifted(value: Expr, term: Expr, random: set[str]) -> Expr:
    """The term joins the exp() or expit() that holds the eta, where the value has such a factor.

    An expit() with no eta is the parameter's scale only if it stands alone: beside other factors
    it is a covariate's curve, such as maturation.
    """
    value = as_expit(value)
    parts = [part for part in factors(value) if not isinstance(part, Number)]
    exps, expits = (
        [part for part in parts if isinstance(part, Call) and part.function == link]
        for link in ("exp", "expit")
    )
    chosen = [part for part in exps + expits if random & reads(part)]
    chosen += exps + expits * (len(parts) == 1)
    return _inside(value, chosen[0], term) if chosen else Call("*", (value, Call("exp", (term,))))


def _inside(value: Expr, factor: Expr, term: Expr) -> Expr:
    """Follows the numerators of a product down to the factor."""
    assert isinstance(value, Call)
    first, *rest = value.args
    if value is factor:
        return replace(value, args=(Call("+", (first, term)), *rest))
    if any(part is factor for part in factors(first)):
        return replace(value, args=(_inside(first, factor, term), *rest))
    return replace(value, args=(first, _inside(rest[0], factor, term)))


def _check_final(model: Model, parameter: str, end: int, at: Position) -> None:
    """A factor on the final value must reach everything that reads the parameter."""
    plain = expanded(model)
    early = list(affected(plain.statements[:end], {parameter}))
    later = [*expressions(plain.statements[end:]), *plain.observed]
    read = {Name(name) for expr in later for name in reads(expr)} - {Name(parameter)}
    if any(isinstance(s.target, Call) or s.target in read for s in early):
        cause = f"{parameter} cannot take a relation: it is used, and then changed"
        raise Refusal(cause, "Give each of its values a name of its own.", at)
