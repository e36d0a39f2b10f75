"""The lasso: all candidates at once, under a penalty on their standardised coefficients.

After Ribbing, Nyberg, Caster and Jonsson (2007), with the adaptive weights of Zou (2006).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf, sqrt

import numpy as np

from covaria.compiler.relation import Relation
from covaria.runtime.data.table import Floats, Integers
from covaria.runtime.search.criterion import penalty_of
from covaria.runtime.search.fitter import Request, Subset, Task
from covaria.runtime.search.results import Attempt, Candidate, Purpose, Ranked
from covaria.runtime.search.selection import select, winner
from covaria.runtime.search.state import DeadEnd, Search

PATH_RANGE = 100
"""The largest penalty over the smallest."""
REFINEMENTS = 6
ZERO = 1e-6
"""A standardised coefficient under this is out of the model."""


def lasso(search: Search) -> list[Ranked]:
    search.phase, search.step = "lasso", 1
    path = _plan_path(search)
    choice = search.scope.plan.settings.lasso_select
    fits = search.optima.fitter.run([path.follow()])[0]
    if choice != "cv":
        search.optima.fitter.run([path.refine(fits)])
    models = {penalty: path.support(fits[penalty]) for penalty in sorted(fits, reverse=True)}
    scores = _cross_validated(path) if choice == "cv" else _information(search, models, choice)
    ranking = [
        Ranked(tuple(sorted(model)), scores[penalty], penalty if penalty < inf else None)
        for penalty, model in models.items()
        if penalty in scores
    ]
    if len(ranking) < min(2, 1 + len(path.penalties)):
        failed = next(
            attempt for attempt in reversed(search.optima.fitter.attempts) if attempt.cause
        )
        raise DeadEnd("lasso's path", failed)
    best = winner(ranking)
    measure = "cross-validated OFV" if choice == "cv" else "OFV with the BIC's penalty"
    reason = f"the lowest {measure} of {len(ranking)} points on the lasso's path: {best.score:.3f}"
    select(search, best, reason, best.penalty)
    return ranking


@dataclass(frozen=True)
class _Path:
    search: Search
    model: frozenset[Relation]
    spread: Mapping[str, float]
    """The standard deviation of each penalised coefficient's term."""
    weights: Mapping[str, float]
    penalties: Sequence[float]

    def follow(self, subset: Subset | None = None) -> Task[dict[float, Attempt]]:
        """The fits that converged, by penalty. At an infinite one no candidate is in."""
        last = self.search.current
        if subset:
            reason = f"base model, {subset.label}"
            request = Request(self.search.model, last.result.estimates, reason)
            last = yield request._replace(purpose="training", subset=subset)
        fits = {} if last.cause else {inf: last}
        last = self.search.current if last.cause else last
        for penalty in self.penalties:
            fit = yield self._request(penalty, last, subset)
            if not fit.cause:
                fits[penalty] = last = fit
        return fits

    def refine(self, fits: dict[float, Attempt]) -> Task[None]:
        """Adds fits between neighbours that differ by several relations, to find the order."""
        for _ in range(REFINEMENTS):
            for low, high in pairwise(sorted(fits)):
                if len(self.support(fits[low]) ^ self.support(fits[high])) > 1:
                    penalty = sqrt(low * high) if high < inf else 2 * low
                    fit = yield self._request(penalty, fits[low])
                    if fit.cause:
                        return
                    fits[penalty] = fit

    def validate(self, training: Subset, held_out: Subset) -> Task[dict[float, float]]:
        """The OFV of the subjects held out, by penalty."""
        scores = {}
        for penalty, fit in (yield from self.follow(training)).items():
            reason = f"lasso at a penalty of {penalty:g}, {held_out.label}"
            request = Request(frozenset(fit.relations), fit.result.estimates, reason)
            scores[penalty] = (yield request._replace(purpose="validation", subset=held_out)).ofv
        return scores

    def support(self, fit: Attempt) -> frozenset[Relation]:
        estimates, terms = fit.result.estimates, self.search.scope.terms
        return self.search.model | {
            relation
            for relation in frozenset(fit.relations) - self.search.model
            if any(
                abs(estimates[name]) * self.spread[name] > ZERO for name in terms[relation].start
            )
        }

    def _request(self, penalty: float, origin: Attempt, subset: Subset | None = None) -> Request:
        """A part of the subjects bears its share of the penalty."""
        start = dict.fromkeys(self.weights, 0.0) | dict(origin.result.estimates)
        reason, scale = f"lasso at a penalty of {penalty:g}", penalty
        if subset:
            reason += f", {subset.label}"
            scale *= subset.problem.table.n_subjects / self.search.scope.table.n_subjects
        weights = {name: scale * weight for name, weight in self.weights.items()}
        purpose: Purpose = "training" if subset else "penalised"
        return Request(self.model, start, reason, purpose=purpose, penalty=weights, subset=subset)


def _plan_path(search: Search) -> _Path:
    scope, settings = search.scope, search.scope.plan.settings
    singles = _one_shape_each(search)
    model = search.model | {test.relation for test in singles}
    effects = [effect for test in singles for effect in scope.terms[test.relation].effects]
    weights = spread = {e.name: _spread(e.term, scope.table.starts) for e in effects}
    if settings.lasso_adaptive:
        full = search.fit(model, "full model, which weighs the adaptive lasso").result.estimates
        weights = {name: sd / max(abs(full[name]) * sd, ZERO) for name, sd in spread.items()}
    top = max((_entry_penalty(search, test, weights) for test in singles), default=0.0)
    # Two digits, so that rounding errors in the fits above do not move the path.
    top = float(f"{top:.2g}")
    steps = np.geomspace(top, top / PATH_RANGE, settings.lasso_steps).tolist() if top else []
    return _Path(search, model, spread, weights, steps)


def _one_shape_each(search: Search) -> list[Candidate]:
    """Each pair in the shape that does best alone: the lasso cannot tell near copies apart."""
    tests = search.additions(search.current, search.scope.pool)
    kept: list[Candidate] = []
    while tests:
        best = search.criterion.first(tests, forward=True) or tests[0]
        kept.append(best)
        model = search.model | {test.relation for test in kept}
        tests = [test for test in tests if search.scope.admits(model, test.relation)]
    return kept


def _entry_penalty(search: Search, single: Candidate, weights: Mapping[str, float]) -> float:
    """The OFV's slope at 0, if it is quadratic: twice the gain over the size of the estimate."""
    estimates, names = single.fit.result.estimates, search.scope.terms[single.relation].start
    if single.delta_ofv is None or single.delta_ofv <= 0:
        return 0.0
    return 2 * single.delta_ofv / max(ZERO, sum(weights[k] * abs(estimates[k]) for k in names))


def _spread(term: Floats, starts: Integers) -> float:
    """The standard deviation, with every subject counting alike."""
    sizes = np.diff(starts)
    weights = np.repeat(1 / sizes, sizes)
    variance = np.average((term - np.average(term, weights=weights)) ** 2, weights=weights)
    return float(f"{variance**0.5:.10g}")


def _cross_validated(path: _Path) -> dict[float, float]:
    fitter, count = path.search.optima.fitter, path.search.scope.plan.settings.lasso_folds
    problem = fitter.problem
    # By sorted ID: the file's order does not matter, and copies of a subject stay together.
    names, index = np.unique(problem.table.subjects, return_inverse=True)
    fold = np.random.default_rng(problem.control.seed).permutation(names.size)[index] % count

    def subset(label: str, members: Integers) -> Subset:
        table = problem.table
        return Subset(label, problem.with_table(table.take(members)), table.rows_of(members))

    tasks = [
        path.validate(
            subset(f"without fold {k + 1} of {count}", np.flatnonzero(fold != k)),
            subset(f"on fold {k + 1} of {count}", np.flatnonzero(fold == k)),
        )
        for k in np.unique(fold).tolist()
    ]
    folds = fitter.run(tasks)
    totals = {p: sum(scores.get(p, inf) for scores in folds) for p in (inf, *path.penalties)}
    return {penalty: total for penalty, total in totals.items() if total < inf}


def _information(
    search: Search, models: Mapping[float, frozenset[Relation]], choice: str
) -> dict[float, float]:
    """Each model on the path is refitted without the penalty, whose shrinkage would bias BIC."""
    cost, distinct = penalty_of(choice, search.scope.table) or 0.0, dict.fromkeys(models.values())
    outcomes = search.optima.fitter.run([search.optima.find(m, search.current) for m in distinct])
    scores = {
        model: fit.ofv + cost * sum(search.scope.terms[r].df for r in model - search.model)
        for model, (fit, valid) in zip(distinct, outcomes, strict=True)
        if valid
    }
    return {penalty: scores[model] for penalty, model in models.items() if model in scores}
