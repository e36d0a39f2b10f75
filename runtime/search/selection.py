"""A model that was chosen whole, recorded like the steps of a stepwise search."""

from collections.abc import Sequence
from dataclasses import replace

from covaria.compiler.search.relation import relations_text
from covaria.runtime.search.criterion import TIE
from covaria.runtime.search.results import Candidate, Ranked
from covaria.runtime.search.state import Search
from covaria.runtime.search.variant import Variant


def winner(ranking: Sequence[Ranked]) -> Ranked:
    """The lowest score. Ties go to the smaller model, then to its text."""
    lowest = min(entry.score for entry in ranking)
    tied = [entry for entry in ranking if entry.score <= lowest + TIE]
    return min(tied, key=lambda entry: (len(entry.relations), relations_text(entry.relations)))


def select(search: Search, chosen: Ranked, reason: str, threshold: float | None) -> None:
    """Moves to the chosen model, and tests each relation by its presence or absence there."""
    search.current = search.fit(Variant(chosen.relations, search.variant.edits), "selected model")
    inside = sorted(search.relations - search.scope.start)
    removals = search.removals(inside)
    tests = {test.relation: _as_added(test) for test in removals}
    for parent in [search.current, *(t.fit for t in removals if t.decision != "failed")]:
        untested = [relation for relation in search.scope.pool if relation not in tests]
        relations = [r for r in untested if search.scope.admits(parent.relations, r)]
        tests |= {test.relation: test for test in search.additions(parent, relations)}
    search.report([tests[relation] for relation in sorted(tests)])
    for relation in inside:
        search.decide(relation, "added", reason, threshold)
    if not inside:
        search.decide(None, "rejected", reason, threshold)


def _as_added(test: Candidate) -> Candidate:
    if test.decision == "failed":
        return test
    return replace(test, fit=test.parent, parent=test.fit, decision="added")
