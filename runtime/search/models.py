"""An attempt as a model of its own, which prints as spec text."""

from collections.abc import Iterable

from covaria.compiler.model.definition import Model, Theta
from covaria.compiler.model.edit import with_start, with_term, with_thetas
from covaria.compiler.model.pruning import at_zero
from covaria.compiler.search.shapes import contribution
from covaria.runtime.search.results import Attempt
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.terms import Term


def model_of(attempt: Attempt) -> Model:
    """The model with the attempt's relations in its text, starting at the attempt's estimates."""
    structure = attempt.structure
    terms = [structure.terms[relation] for relation in attempt.relations]
    model = written_in(structure.problem.model, terms, structure.dropped(attempt.variant))
    return with_start(model, attempt.result.estimates)


def base_model(model: Model, scope: Scope, more: Iterable[Term] = ()) -> Model:
    """With the relations that a search starts from in its text, and then `more`."""
    terms = [scope.terms[relation] for relation in sorted(scope.start)]
    dropped = [scope.terms[r] for r in scope.plan.written if r not in scope.start]
    return written_in(model, [*terms, *more], dropped)


def written_in(model: Model, terms: Iterable[Term], dropped: Iterable[Term]) -> Model:
    """The model with these terms in its text, and those others out of it."""
    if coefficients := [name for term in dropped for name in term.start]:
        model = at_zero(model, coefficients, keep=model.start)  # an idle theta would be refused
    for term in terms:
        for effect, piece in zip(term.effects, term.pieces, strict=True):
            start = term.start[effect.name]
            theta = Theta(effect.name, start, effect.lower, effect.upper, term.held)
            added = contribution(effect.name, piece.expr, effect.proportional)
            model = with_term(with_thetas(model, [theta]), effect.parameter, added)
    return model
