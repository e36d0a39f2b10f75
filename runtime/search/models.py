"""An attempt as a model of its own, which prints as spec text."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from covaria.compiler.model.definition import Model, Theta
from covaria.compiler.model.edit import with_start, with_term, with_thetas
from covaria.compiler.model.endpoints import endpoint_expressions, mapped_endpoint
from covaria.compiler.search.shapes import contribution
from covaria.compiler.text.syntax import Call, Expr, Number
from covaria.compiler.text.walk import expressions, mapped, names, rewritten, substituted
from covaria.runtime.search.results import Attempt
from covaria.runtime.search.terms import Term


def model_of(attempt: Attempt) -> Model:
    """The model with the attempt's relations in its text, starting at the attempt's estimates."""
    structure = attempt.structure
    terms = [structure.terms[relation] for relation in attempt.relations]
    model = written_in(structure.problem.model, terms, structure.dropped(attempt.variant))
    return with_start(model, attempt.result.estimates)


def written_in(model: Model, terms: Iterable[Term], dropped: Iterable[Term]) -> Model:
    """The model with these terms in its text, and those others out of it."""
    if coefficients := [name for term in dropped for name in term.start]:
        model = _without(model, coefficients)
    for term in terms:
        for effect, piece in zip(term.effects, term.pieces, strict=True):
            start = term.start[effect.name]
            theta = Theta(effect.name, start, effect.lower, effect.upper, term.held)
            added = contribution(effect.name, piece.expr, effect.proportional)
            model = with_term(with_thetas(model, [theta]), effect.parameter, added)
    return model


def _without(model: Model, coefficients: Collection[str]) -> Model:
    """The model with these thetas at 0, less the terms that this empties."""
    zeros = dict.fromkeys(coefficients, Number(0.0))

    def change(expr: Expr) -> Expr:
        if zeros.keys().isdisjoint(names(expr)):
            return expr
        return rewritten(substituted(expr, zeros), lambda node: _simpler(node, model.start))

    statements = mapped(model.statements, change)
    endpoints = tuple(mapped_endpoint(endpoint, change) for endpoint in model.endpoints)
    read = [*expressions(statements), *(e for end in endpoints for e in endpoint_expressions(end))]
    used = {name for expr in read for name in names(expr)}
    return replace(
        model,
        thetas=tuple(theta for theta in model.thetas if theta.name not in zeros),
        statements=statements,
        endpoints=endpoints,
        covariates=tuple(name for name in model.covariates if name in used),
    )


def _simpler(node: Expr, parameters: Collection[str]) -> Expr:
    match node:
        case Call("+" | "-", (rest, Number(0))) | Call("+", (Number(0), rest)):
            return rest
        case Call("*", (rest, Number(1)) | (Number(1), rest)):
            return rest
        case _ if any(name in parameters for name in names(node)):
            return node  # a parameter of `ini` that nothing used would be refused
        case Call("*", (Number(0), _) | (_, Number(0))) | Call("log", (Number(1),)):
            return Number(0.0)
        case Call("^", (_, Number(0))) | Call("exp", (Number(0),)):
            return Number(1.0)
    return node
