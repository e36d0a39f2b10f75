"""The exhaustive search: every subset of the candidates, smaller ones first."""

from collections.abc import Iterator

from covaria.runtime.search.results import Ranked
from covaria.runtime.search.selection import select, winner
from covaria.runtime.search.state import MOST_REPEATS, Search
from covaria.runtime.search.variant import Variant


def exhaustive(search: Search) -> list[Ranked]:
    """Under the likelihood-ratio test, a relation costs its critical value at pVal$bck."""
    search.phase, search.step = "exhaustive", 1
    base, ranking = search.variant, _ranking(search)
    for _ in range(MOST_REPEATS):
        if not _changed_basin(search, winner(ranking)):
            break
        search.current = search.fit(base, "base model")
        ranking = _ranking(search)
    best = winner(ranking)
    reason = f"the best of {len(ranking)} subsets, with a penalised OFV of {best.score:.3f}"
    select(search, best, reason, search.criterion.threshold(forward=False))
    return sorted(ranking, key=lambda entry: (entry is not best, entry.score))


def _ranking(search: Search) -> list[Ranked]:
    scope, best_fits, criterion = search.scope, search.best_fits, search.criterion
    cost = {r: criterion.critical(scope.terms[r].df, forward=False) for r in search.scope.pool}
    base, search.lost = search.current, 0
    ranking = [Ranked(base.relations, base.ofv)]
    for layer in _layers(search):
        tasks = [best_fits.find(m, best_fits.best_nested(m, base), candidate=True) for m in layer]
        for attempt in search.valid_fits(tasks):
            score = attempt.ofv + sum(cost.get(r, 0.0) for r in attempt.relations)
            ranking.append(Ranked(attempt.relations, score))
    return ranking


def _changed_basin(search: Search, best: Ranked) -> bool:
    """Whether any relation of the best subset owes its place to a lower basin."""
    known, variant = search.best_fits.known, search.variant.plus(*best.relations)
    return any(
        search.changed_basin(known[variant.minus(relation)], known[variant], relation)
        for relation in sorted(set(best.relations) - search.relations)
        if variant.minus(relation) in known
    )


def _layers(search: Search) -> Iterator[list[Variant]]:
    """The models with one candidate, with two, and so on."""
    relations, layer = search.scope.pool, [(search.variant, 0)]
    while layer := [
        (model.plus(relations[index]), index + 1)
        for model, first in layer
        for index in range(first, len(relations))
        if search.scope.admits(model.relations, relations[index])
    ]:
        yield [model for model, _ in layer]
