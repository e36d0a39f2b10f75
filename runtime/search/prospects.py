"""Which pairs of named choices are worth a fit, going by the fits that were made.

Let the truth lie at a u + b v from the current model, where u and v are two added parts and a and b
are positive. With information I, their scores are s = I (a, b), so a s_u + b s_v is positive: if
the two pay together, at least one of them lowers the OFV alone, if only by little.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from covaria.runtime.search.moves import named_values
from covaria.runtime.search.results import Candidate
from covaria.runtime.search.state import Search
from covaria.runtime.search.variant import Variant

SIGN = 1.0
"""Of OFV. Two parts whose scores have a correlation of -0.9 gain twenty times what either does."""


@dataclass(frozen=True)
class Prospects:
    search: Search
    tests: Mapping[Variant, Candidate]
    """Of all the current variant's neighbours."""
    refined: float
    """What etas, covariances and relations have gained in the search."""

    def poor(self, pairs: Mapping[Variant, Sequence[Variant]]) -> dict[Variant, str]:
        """Those to leave out, with the reason. Each comes with the neighbours that lead to it."""
        here, known = self.search.variant, self.search.best_fits.known
        named = [v for v in pairs if len(named_values(here, v)) > 1 and v not in known]
        fitted = {v: [other for other in known if other.has_form_of(v)] for v in named}
        new = {v: [half for half in pairs[v] if half in self.tests] for v in named if not fitted[v]}
        found = {v: self._outrun(fitted[v]) for v in named if fitted[v]} | self._beyond_limit(new)
        return {variant: reason for variant, reason in found.items() if reason}

    def _beyond_limit(self, new: Mapping[Variant, Sequence[Variant]]) -> dict[Variant, str]:
        """A form that is new to the search is costly to fit. Of many, only the likeliest are."""
        most = self.search.scope.plan.settings.max_pairs
        if len(new) <= most:
            return {}
        doubts = {pair: self._doubt(halves) for pair, halves in new.items()}
        likely = [pair for pair, doubt in doubts.items() if not doubt]
        likely.sort(key=lambda pair: max(map(self._loss, new[pair])))
        doubts |= dict.fromkeys(likely[most:], "the changes of others lost less alone")
        over = f"there are more than {most} new pairs (maxPairs), and "
        return {pair: over + doubt for pair, doubt in doubts.items() if doubt}

    def _outrun(self, relatives: Sequence[Variant]) -> str:
        """It would lose even if etas and relations gave it twice what they have given so far."""
        behind = min(map(self._score, relatives)) - self._score(self.search.variant)
        if behind <= 2 * self.refined + self.search.scope.table.n_subjects:
            return ""
        return f"it was fitted with other etas or relations, and is {behind:.0f} behind"

    def _doubt(self, halves: Sequence[Variant]) -> str:
        if any(half in self._skipping for half in halves):
            return "one of its changes skips a smaller one"
        return "" if any(map(self._promising, halves)) else "neither change alone shows any promise"

    def _promising(self, half: Variant) -> bool:
        """One that takes parameters away, or exchanges them, need only come close."""
        names, delta = self.search.charges.names, self.tests[half].delta_ofv
        if delta is not None and names(half) > names(self.search.variant):
            return delta > SIGN
        return self._loss(half) < self.search.scope.table.n_subjects

    def _loss(self, half: Variant) -> float:
        """A test that failed says nothing against its change."""
        return 0.0 if self.tests[half].decision == "failed" else -self.tests[half].gain

    def _score(self, variant: Variant) -> float:
        return self.search.best_fits.known[variant].ofv + self.search.charges.total(variant)

    @cached_property
    def _skipping(self) -> dict[Variant, Variant]:
        return skipping(self.search, [*self.tests])


def skipping(search: Search, neighbours: Sequence[Variant]) -> dict[Variant, Variant]:
    """Each form that adds parameters to another, which itself has more than the current one."""
    here, names = search.variant, search.charges.names
    larger = [v for v in neighbours if not v.has_form_of(here) and len(names(v)) > len(names(here))]
    return {one: other for one in larger for other in larger if names(other) < names(one)}
