"""What each step of a search over choices tests, and what waits.

Fits of other forms take most of a search's time, and the larger the form the more. So those that
are unlikely to be taken wait until no other change helps. The search ends only after a step that
tested them too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from covaria.compiler.choices.block import Edits, named_part
from covaria.runtime.search.exhaustive import fit_all
from covaria.runtime.search.moves import neighbours, pairs
from covaria.runtime.search.results import Candidate, Phase
from covaria.runtime.search.state import Search
from covaria.runtime.search.variant import Move, Tested, Variant, tested


@dataclass
class AnyChange:
    """The best single change until none helps, and then the best pair, which starts that again.

    A search that begins by fitting every variant has no use for pairs. Its single changes cost no
    fit, and show what each part of the winner is worth.
    """

    phase: Phase | None
    paired: bool
    losses: dict[Variant, float] = field(default_factory=dict)
    """Of the tests of the current variant. One that failed says nothing against its change."""
    behind: dict[Edits, float] = field(default_factory=dict)
    """What values of named choices lost, less what other values have gained since."""
    waiting: dict[Variant, str] = field(default_factory=dict)
    """The neighbours that are still to be tested, with the reason."""

    def to_test(self, search: Search) -> list[Tested]:
        if self.phase is None:
            return []
        search.phase = self.phase
        if self.phase == "exhaustive":
            variants = [fit.variant for fit, _ in fit_all(search)]
        else:
            variants = self._pairs(search) if self.phase == "pair" else self._singles(search)
        return [tested(search.variant, variant) for variant in variants]

    def after(self, search: Search, tests: Sequence[Candidate], moved: bool) -> None:
        for test in tests:
            loss = 0.0 if test.decision == "failed" else -test.gain
            self.losses[test.fit.variant] = loss
            if values := _values(test.parent.variant, test.fit.variant):
                self.behind[values] = loss
        if moved:
            (taken,) = (test for test in tests if test.decision in ("added", "dropped"))
            gain = 0.0 if search.variant.has_form_of(taken.parent.variant) else taken.gain
            self.behind = {k: loss - gain for k, loss in self.behind.items() if loss >= gain}
            self.losses, self.waiting = {}, {}
        stuck = self.phase == "single" and self.paired
        self.phase = "single" if moved or self.waiting else "pair" if stuck else None

    def _singles(self, search: Search) -> list[Variant]:
        if waited := list(self.waiting):
            self.waiting = {}
            return waited
        found = neighbours(search.scope, search.variant)
        waiting = dict(self._unlikely(search, found)) if self.paired else {}
        self.waiting = waiting if len(waiting) < len(found) else {}
        for variant, reason in self.waiting.items():
            change = tested(search.variant, variant)
            search.decide(change, "set_aside", f"{reason}: it waits until no other change helps")
        return [variant for variant in found if variant not in self.waiting]

    def _unlikely(self, search: Search, found: list[Variant]) -> Iterator[tuple[Variant, str]]:
        """A form that skips a smaller one would win by making up for etas that are still missing,
        and slow every fit until it left again. A form with fewer parameters never waits."""
        here, names = search.variant, search.charges.names
        forms = {variant: names(variant) for variant in found if not variant.has_form_of(here)}
        size = len(names(here))
        for variant, own in forms.items():
            between = (other for other, its in forms.items() if its < own and len(its) > size)
            if len(own) >= size and _values(here, variant) in self.behind:
                yield variant, "it did not help when it was last tested"
            elif smaller := next(between, None):
                yield variant, f"it has all the parameters of {Move(here, smaller)}, and more"

    def _pairs(self, search: Search) -> list[Variant]:
        """A form that is new to the search is costly to fit, so only the likeliest are tried."""
        found, most = pairs(search.scope, search.variant), search.scope.plan.settings.max_pairs
        fitted = {named_part(variant.edits) for variant in search.best_fits.known}
        new = [variant for variant in found if named_part(variant.edits) not in fitted]
        new.sort(key=lambda pair: max(self.losses.get(half, 0.0) for half in found[pair]))
        for variant in new[most:]:
            reason = f"it is not among the {most} pairs (maxPairs) whose changes lost least alone"
            search.decide(tested(search.variant, variant), "set_aside", reason)
        return [variant for variant in found if variant not in new[most:]]


def _values(parent: Variant, variant: Variant) -> Edits:
    """Of the named choices in which it differs."""
    return named_part(variant.minus(*parent.edits).edits)
