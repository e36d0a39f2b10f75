"""Forward, backward and over choices: one loop, with a criterion and a rule for what to test."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from covaria.compiler.search.relation import Relation
from covaria.runtime.search.any_change import AnyChange
from covaria.runtime.search.full import admitted, by_shape, join
from covaria.runtime.search.results import Action, Candidate, Phase, Ranked
from covaria.runtime.search.state import MOST_REPEATS, Search
from covaria.runtime.search.variant import Tested, is_removal

_FIRST = {"forward": "strongest", "backward": "weakest"}


class ScopeRule(Protocol):
    def to_test(self, search: Search) -> Sequence[Tested]:
        """The changes of the next step. With none, the phase ends."""

    def after(self, search: Search, tests: Sequence[Candidate], moved: bool) -> None: ...


@dataclass
class Everything:
    """Tests every relation that can enter or leave, until a step changes nothing."""

    done: bool = False

    def to_test(self, search: Search) -> list[Relation]:
        if self.done:
            return []
        if search.phase == "forward":
            return search.entering(search.scope.candidates)
        return sorted(filter(search.scope.stand_ins, search.relations - search.scope.kept))

    def after(self, search: Search, tests: Sequence[Candidate], moved: bool) -> None:
        self.done = not moved


@dataclass
class Reduced(Everything):
    """SCM+: the first step's weak candidates wait until nothing else enters."""

    aside: set[Relation] = field(default_factory=set)

    def to_test(self, search: Search) -> list[Relation]:
        active = [relation for relation in super().to_test(search) if relation not in self.aside]
        if not active:
            active, self.aside = search.entering(sorted(self.aside)), set()
        return active

    def after(self, search: Search, tests: Sequence[Candidate], moved: bool) -> None:
        super().after(search, tests, moved)
        limit = search.criterion.p_values.forward
        if search.step == 1 and moved:
            for test in tests:
                if test.decision == "rejected" and (test.p or 0.0) > limit:
                    self.aside.add(test.relation)
                    reason = f"p = {test.p:.3g} in the first step: it waits until no other enters"
                    search.decide(test.relation, "set_aside", reason, limit)


def forward(search: Search) -> None:
    rule = Reduced() if search.scope.plan.settings.scope_reduction else Everything()
    _loop(search, "forward", rule)


def backward(search: Search) -> None:
    search.phase, search.step = "backward", 0
    scope = search.scope
    joining = dict.fromkeys(scope.included, "it is listed in includedRelations")
    if scope.plan.settings.search_type == "backward":
        for relation in by_shape(search, scope.candidates):
            joining.setdefault(relation, "a backward search starts with all candidates")
    join(search, joining, admitted(search, joining), "model that starts the backward phase")
    _loop(search, "backward", Everything())


def over_choices(search: Search) -> list[Ranked]:
    """Returns every variant that has a valid fit, the final one first."""
    settings = search.scope.plan.settings
    whole = settings.search_type == "exhaustive" or search.scope.size <= settings.enumerated
    _loop(search, "single", AnyChange("exhaustive" if whole else "single", paired=not whole))
    for relation in search.scope.pool:
        if not search.scope.has_place(relation, search.variant.edits):
            search.decide(relation, "excluded", f"the selected variant has no {relation.parameter}")
    ranking = [
        Ranked(fit.relations, fit.ofv + search.charges.total(variant), fit=fit)
        for variant, fit in search.best_fits.known.items()
    ]
    final = search.best_fits.known.get(search.variant)
    return sorted(ranking, key=lambda entry: (entry.fit is not final, entry.score))


def _loop(search: Search, phase: Phase, rule: ScopeRule) -> None:
    search.phase, search.step = phase, 0
    most = None if phase == "backward" else search.scope.plan.settings.max_steps
    while search.step != most and (changes := rule.to_test(search)):
        search.step += 1
        before = search.variant
        tests = _step(search, changes)
        rule.after(search, tests, search.variant != before)


def _step(search: Search, changes: Sequence[Tested]) -> list[Candidate]:
    forward = search.phase == "forward"
    tests, threshold = _tests(search, changes), search.threshold(forward)
    first = _first(search, tests)
    if first is None:
        search.report(tests)
        search.decide(None, "failed", "no candidate of this step has a valid fit", threshold)
        return tests
    reason = f"the {_FIRST.get(search.phase, 'best')} of {len(tests)} tested: "
    reason += search.criterion.evidence(first, forward)
    if first.gain > 0:
        index = tests.index(first)
        first = tests[index] = replace(first, decision="dropped" if first.removes else "added")
        search.current = first.fit
    search.report(tests)
    search.decide(first.change, first.decision, reason, threshold)
    if isinstance(first.change, Relation):
        for other in sorted((search.relations ^ {*first.parent.relations}) - {first.change}):
            action: Action = "dropped" if forward else "included"
            search.decide(other, action, f"it changes places with {first.change}", threshold)
    return tests


def _tests(search: Search, changes: Sequence[Tested]) -> list[Candidate]:
    """A change gets no credit for a lower basin: the step is then made again from there."""
    leaving = [change for change in changes if is_removal(change, search.variant)]
    others = [change for change in changes if not is_removal(change, search.variant)]
    for repeat in range(MOST_REPEATS + 2):
        tests = _removals(search, leaving)
        tests += search.additions(search.current, others)
        first = _first(search, tests)
        if repeat > MOST_REPEATS or not first or first.removes or first.gain <= 0:
            break
        if not search.changed_basin(search.current, first.fit, first.change):
            break
    return tests


def _removals(search: Search, changes: Sequence[Tested]) -> list[Candidate]:
    """Of the ways down from each, the one that costs least."""
    stand_ins = search.scope.stand_ins
    ways = {c: stand_ins(c) if isinstance(c, Relation) else [None] for c in changes}
    lower = [(c, r) for c in changes if isinstance(c, Relation) for r in ways[c] if r]
    tests = search.removals([change for change in changes if None in ways[change]])
    tests += search.replacements(lower)
    own = [[test for test in tests if test.change == change] for change in changes]
    return [search.criterion.first(each, forward=False) or each[0] for each in own]


def _first(search: Search, tests: Sequence[Candidate]) -> Candidate | None:
    if search.phase in _FIRST:
        return search.criterion.first(tests, search.phase == "forward")
    return search.criterion.best(tests)
