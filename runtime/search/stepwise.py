"""Forward selection and backward elimination: one loop, with a criterion and a scope rule."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import log
from typing import Literal, Protocol

from covaria.compiler.search.relation import Relation
from covaria.runtime.search.full import admitted, by_shape, join
from covaria.runtime.search.results import Action, Candidate
from covaria.runtime.search.state import MOST_REPEATS, Search


class ScopeRule(Protocol):
    def to_test(self, search: Search) -> list[Relation]:
        """The relations of the next step. With none, the phase ends."""

    def after(self, search: Search, tests: Sequence[Candidate], moved: bool) -> None: ...


@dataclass
class Everything:
    """Tests every relation that can enter or leave, until a step changes nothing."""

    done: bool = False

    def to_test(self, search: Search) -> list[Relation]:
        if self.done:
            return []
        if search.phase == "forward":
            return search.admitted(search.scope.candidates)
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
            active, self.aside = search.admitted(sorted(self.aside)), set()
        return active

    def after(self, search: Search, tests: Sequence[Candidate], moved: bool) -> None:
        super().after(search, tests, moved)
        limit = search.criterion.p_values.forward
        if search.step == 1 and moved:
            for test in tests:
                if test.decision == "rejected" and (test.log_p or 0.0) > log(limit):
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


def _loop(search: Search, phase: Literal["forward", "backward"], rule: ScopeRule) -> None:
    search.phase, search.step = phase, 0
    most = search.scope.plan.settings.max_steps if phase == "forward" else None
    while search.step != most and (relations := rule.to_test(search)):
        search.step += 1
        before = search.relations
        tests = _step(search, relations, phase == "forward")
        rule.after(search, tests, search.relations != before)


def _additions(search: Search, relations: Sequence[Relation]) -> list[Candidate]:
    """A relation gets no credit for a change of basin: the step is then made again from there."""
    for _ in range(MOST_REPEATS + 1):
        tests = search.additions(search.current, relations)
        first = search.criterion.first(tests, forward=True)
        enters = first and (first.delta_ofv or 0.0) > first.critical
        if not (
            first and enters and search.changed_basin(search.current, first.fit, first.relation)
        ):
            return tests
    return search.additions(search.current, relations)


def _removals(search: Search, relations: Sequence[Relation]) -> list[Candidate]:
    """Of the ways down from each relation, the one that costs least."""
    ways = [(r, lower) for r in relations for lower in search.scope.stand_ins(r)]
    tests = search.removals([relation for relation, lower in ways if lower is None])
    tests += search.replacements([(relation, lower) for relation, lower in ways if lower])
    own = [[test for test in tests if test.relation == relation] for relation in relations]
    return [search.criterion.first(each, forward=False) or each[0] for each in own]


def _step(search: Search, relations: Sequence[Relation], forward: bool) -> list[Candidate]:
    criterion, threshold = search.criterion, search.criterion.threshold(forward)
    tests = _additions(search, relations) if forward else _removals(search, relations)
    first = criterion.first(tests, forward)
    if first is None or first.delta_ofv is None:
        search.report(tests)
        search.decide(None, "failed", "no candidate of this step has a valid fit", threshold)
        return tests
    reason = f"the {'strongest' if forward else 'weakest'} of {len(tests)} tested: "
    reason += criterion.evidence(first, forward)
    if first.delta_ofv > first.critical if forward else first.delta_ofv < first.critical:
        index, first = (
            tests.index(first),
            replace(first, decision="added" if forward else "dropped"),
        )
        tests[index], search.current = first, first.fit
    search.report(tests)
    search.decide(first.relation, first.decision, reason, threshold)
    for other in sorted((search.relations ^ {*first.parent.relations}) - {first.relation}):
        action: Action = "dropped" if forward else "included"
        search.decide(other, action, f"it changes places with {first.relation}", threshold)
    return tests
