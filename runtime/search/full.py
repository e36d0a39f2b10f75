"""The full model: every candidate at once, and nothing selected."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from covaria.compiler.search.relation import Relation, relations_text
from covaria.runtime.search.listing import STRONG, term_correlation
from covaria.runtime.search.scope import Scope
from covaria.runtime.search.state import Search
from covaria.runtime.search.variant import Variant


def full(search: Search) -> None:
    search.phase, search.step = "full", 0
    joining = dict.fromkeys(
        by_shape(search, search.scope.pool), "the full model has all candidates"
    )
    join(search, joining, admitted(search, joining), "full model")


def by_shape(search: Search, relations: Iterable[Relation]) -> list[Relation]:
    """In the order in which a pair's shapes have a claim to its one place."""
    order = list(search.scope.plan.shapes)
    return sorted(relations, key=lambda relation: order.index(relation.shape))


def admitted(search: Search, relations: Iterable[Relation]) -> Variant:
    """The current variant with each of these that it has room for. The others are recorded."""
    model = search.relations
    for relation in relations:
        if search.scope.admits(model, relation):
            model |= {relation}
        elif model.isdisjoint(search.scope.ladder(relation) or [relation]):
            rivals = relations_text(sorted(r for r in model if r.pair == relation.pair))
            search.decide(relation, "excluded", f"the model already has {rivals}")
    return search.variant.plus(*model)


def join(search: Search, reasons: dict[Relation, str], variant: Variant, role: str) -> None:
    """Moves to a variant whose new relations enter without a test."""
    before = search.relations
    if variant != search.variant:
        search.current = search.fit(variant, role)
    for relation in sorted(search.relations - before):
        search.decide(relation, "included", reasons[relation])


def inseparable(scope: Scope, model: Iterable[Relation]) -> Iterator[str]:
    """A sentence for each parameter, on terms that its other terms largely predict."""
    for _, relations in groupby(sorted(model), lambda relation: relation.parameter):
        terms = [scope.terms[relation] for relation in relations]
        owned = [(term.relation, e) for term in terms if not term.held for e in term.effects]
        if not owned:
            continue
        r, widened = term_correlation([effect for _, effect in owned], scope.table), {}
        for i, (relation, _) in enumerate(owned):
            others = np.array([other.pair != relation.pair for other, _ in owned])
            shared = r[i, others] @ np.linalg.lstsq(r[others][:, others], r[i, others])[0]
            if shared >= STRONG**2:
                widened[relation] = max(1 - shared, 1e-6) ** -0.5
        if widened:
            yield (
                f"The covariates of {relations_text(widened)} are too correlated to separate well. "
                f"Each one's interval is up to {max(widened.values()):.1f} times as wide as it "
                "would be alone, so keep one of them, or read them together."
            )
