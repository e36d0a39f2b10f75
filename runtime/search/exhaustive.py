"""The exhaustive search: every subset of the candidates, smaller ones first."""

from collections.abc import Iterator

from covaria.runtime.search.moves import neighbours
from covaria.runtime.search.results import Attempt, Ranked
from covaria.runtime.search.retries import Found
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
    select(search, best, reason, search.threshold(forward=False))
    return sorted(ranking, key=lambda entry: (entry is not best, entry.score))


def fit_all(search: Search) -> Iterator[Found]:
    """Every other variant, the nearest first, each from the best of its neighbours before it."""
    best_fits, base = search.best_fits, search.current
    seen, layer = {base.variant}, [Found(base, True)]
    while layer:
        parents: dict[Variant, list[Attempt]] = {}
        for fit, valid in layer:
            for variant in neighbours(search.scope, fit.variant):
                if variant not in seen:
                    parents.setdefault(variant, []).extend([fit] * valid)
        seen.update(parents)
        tasks = [
            best_fits.find(variant, min(near or [base], key=lambda fit: fit.ofv), candidate=True)
            for variant, near in parents.items()
        ]
        layer = best_fits.fitter.run(tasks)
        yield from layer


def _ranking(search: Search) -> list[Ranked]:
    base, found, total = search.current, [*fit_all(search)], search.charges.total
    fits = [base, *(fit for fit, valid in found if valid)]
    search.lost = 1 + len(found) - len(fits)
    return [Ranked(f.relations, f.ofv + (total(f.variant) - total(base.variant))) for f in fits]


def _changed_basin(search: Search, best: Ranked) -> bool:
    """Whether any relation of the best subset owes its place to a lower basin."""
    known, variant = search.best_fits.known, search.variant.plus(*best.relations)
    return any(
        search.changed_basin(known[variant.minus(relation)], known[variant], relation)
        for relation in sorted(set(best.relations) - search.relations)
        if variant.minus(relation) in known
    )
