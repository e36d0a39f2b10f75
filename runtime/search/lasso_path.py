"""The lasso's path: all candidates at once, with a bound on their standardised sum."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from covaria.compiler.search.relation import Relation
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.estimate.job import Bound
from covaria.runtime.search.fitter import FitRequest, Subset, Task
from covaria.runtime.search.results import Attempt, Candidate, Purpose
from covaria.runtime.search.state import Search
from covaria.runtime.search.variant import Variant

PATH_RANGE = 50
"""The largest bound over the smallest."""
ZERO = 1e-6
"""A standardised coefficient under this is out of the model."""


@dataclass(frozen=True)
class Path:
    search: Search
    variant: Variant
    spread: Mapping[str, float]
    """The standard deviation of each bounded coefficient's term."""
    weights: Mapping[str, float]
    bounds: Sequence[float]

    def follow(self, subset: Subset | None = None) -> Task[dict[float, Attempt]]:
        """The fits that converged, by bound. At 0 no candidate is in."""
        last = self.search.current
        if subset:
            reason = f"base model, {subset.label}"
            request = FitRequest(self.search.variant, last.result.estimates, reason)
            last = yield request._replace(purpose="training", subset=subset)
        fits = {} if last.cause else {0.0: last}
        last = self.search.current if last.cause else last
        for bound in self.bounds:
            fit = yield self._request(bound, last, subset)
            if not fit.cause:
                fits[bound] = last = fit
        return fits

    def entered(self, fit: Attempt) -> list[Relation]:
        """The candidates that the bound leaves in, the largest standardised effect first."""
        estimates, terms = fit.result.estimates, self.search.scope.terms
        sizes = {
            relation: max(
                abs(estimates[name]) * self.spread[name] for name in terms[relation].start
            )
            for relation in fit.relations
            if relation not in self.search.relations
        }
        return sorted((r for r in sizes if sizes[r] > ZERO), key=lambda r: -sizes[r])

    def shrunk(self, fit: Attempt) -> FitRequest:
        """A fit of the path, without the candidates that it leaves at 0."""
        assert fit.job.bound
        variant, estimates = self.search.variant.plus(*self.entered(fit)), fit.result.estimates
        reason = f"the lasso's estimates at a bound of {fit.job.bound.total:g}"
        return FitRequest(variant, estimates, reason, purpose="penalised", bound=fit.job.bound)

    def _request(self, total: float, origin: Attempt, subset: Subset | None = None) -> FitRequest:
        start = dict.fromkeys(self.weights, 0.0) | dict(origin.result.estimates)
        reason = f"lasso at a bound of {total:g}" + (f", {subset.label}" if subset else "")
        purpose: Purpose = "training" if subset else "penalised"
        bound = Bound(self.weights, total)
        return FitRequest(self.variant, start, reason, purpose=purpose, bound=bound, subset=subset)


def plan_path(search: Search) -> Path:
    scope, settings = search.scope, search.scope.plan.settings
    singles = _one_shape_each(search)
    variant = search.variant.plus(*(test.relation for test in singles))
    effects = [effect for test in singles for effect in scope.terms[test.relation].effects]
    weights = spread = {e.name: _spread(e.term, scope.table.starts) for e in effects}
    if settings.lasso_adaptive:
        full = search.fit(variant, "full model, which weighs the adaptive lasso").result.estimates
        weights = {name: sd / max(abs(full[name]) * sd, ZERO) for name, sd in spread.items()}
    top = sum(_size(search, test, weights) for test in singles)
    # Two digits, so that rounding errors in the fits above do not move the path.
    top = float(f"{top:.2g}")
    steps = np.geomspace(top / PATH_RANGE, top, settings.lasso_steps).tolist() if top else []
    return Path(search, variant, spread, weights, steps)


def _one_shape_each(search: Search) -> list[Candidate]:
    """Each pair in the shape that does best alone: the lasso cannot tell near copies apart."""
    by_pair: dict[tuple[str, str], list[Candidate]] = {}
    for test in search.additions(search.current, search.scope.pool):
        by_pair.setdefault(test.relation.pair, []).append(test)
    kept = []
    for tests in by_pair.values():
        model = search.relations
        while tests := [test for test in tests if search.scope.admits(model, test.relation)]:
            kept.append(search.criterion.first(tests, forward=True) or tests[0])
            model |= {kept[-1].relation}
    return kept


def _size(search: Search, single: Candidate, weights: Mapping[str, float]) -> float:
    """What a relation would add to the sum, at its estimate alone."""
    estimates, names = single.fit.result.estimates, search.scope.terms[single.relation].start
    return sum(weights[name] * abs(estimates[name]) for name in names) if single.delta_ofv else 0.0


def _spread(term: Floats, starts: Integers) -> float:
    """The standard deviation, with every subject counting alike."""
    sizes = np.diff(starts)
    weights = np.repeat(1 / sizes, sizes)
    variance = np.average((term - np.average(term, weights=weights)) ** 2, weights=weights)
    return float(f"{variance**0.5:.10g}")
