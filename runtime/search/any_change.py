"""What each step of a search over choices tests, and what waits.

Fits of other forms take most of a search's time, and the larger the form the more. So those that
are unlikely to be taken wait until no other change helps. The search ends only once the final
variant has been tested against all of its neighbours.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from covaria.compiler.choices.block import Edits
from covaria.runtime.search.exhaustive import fit_all
from covaria.runtime.search.moves import named_values, neighbours, pairs
from covaria.runtime.search.prospects import Prospects, skipping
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
    tests: dict[Variant, Candidate] = field(default_factory=dict)
    """Of the current variant's neighbours."""
    waiting: list[Variant] = field(default_factory=list)
    """Those that are still to be tested."""
    behind: dict[Edits, float] = field(default_factory=dict)
    """What values of named choices lost, less what other values have gained since."""
    refined: float = 0.0
    """What etas, covariances and relations have gained so far."""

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
            self.tests[test.fit.variant] = test
            if values := named_values(test.parent.variant, test.fit.variant):
                self.behind[values] = 0.0 if test.decision == "failed" else -test.gain
        if moved:
            (taken,) = (test for test in tests if test.decision in ("added", "dropped"))
            gain = 0.0 if search.variant.has_form_of(taken.parent.variant) else taken.gain
            self.refined += taken.gain - gain
            self.behind = {k: loss - gain for k, loss in self.behind.items() if loss >= gain}
            self.tests, self.waiting = {}, []
        stuck = self.phase == "single" and self.paired
        self.phase = "single" if moved or self.waiting else "pair" if stuck else None

    def _singles(self, search: Search) -> list[Variant]:
        if self.waiting:
            waited, self.waiting = self.waiting, []
            return waited
        found = neighbours(search.scope, search.variant)
        reasons = dict(self._unlikely(search, found)) if self.paired else {}
        self.waiting = [*reasons] if len(reasons) < len(found) else []
        for variant in self.waiting:
            _set_aside(search, variant, f"{reasons[variant]}: it waits until no other change helps")
        return [variant for variant in found if variant not in self.waiting]

    def _unlikely(self, search: Search, found: list[Variant]) -> Iterator[tuple[Variant, str]]:
        """A form that skips a smaller one would win by making up for etas that are still missing,
        and slow every fit until it left again. A form with fewer parameters never waits."""
        here, names, skips = search.variant, search.charges.names, skipping(search, found)
        for variant in found:
            lost = named_values(here, variant) in self.behind
            if lost and len(names(variant)) >= len(names(here)):
                yield variant, "it did not help when it was last tested"
            elif variant in skips:
                yield variant, f"it has the parameters of {Move(here, skips[variant])}, and more"

    def _pairs(self, search: Search) -> list[Variant]:
        found = pairs(search.scope, search.variant)
        reasons = Prospects(search, self.tests, self.refined).poor(found)
        for variant, reason in reasons.items():
            _set_aside(search, variant, reason)
        return [variant for variant in found if variant not in reasons]


def _set_aside(search: Search, variant: Variant, reason: str) -> None:
    search.decide(tested(search.variant, variant), "set_aside", reason)
